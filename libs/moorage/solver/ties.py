"""Which of a gang's pods must share a topology domain, and which domains the pods placed so far have chosen.

The scorer searches within these ties and the binder verifies them. Neither needs more than the labels of a node.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from moorage.events.admissions import Grant, TopologyGrant
from moorage.events.facts import Node
from moorage.placement.index.domains import Path, above_nodes, path_of


@dataclass(eq=False)
class Team:
    """The pods whose domains are counted together: one pod set, or a leader and its workers."""

    topology: TopologyGrant
    # The pod set of its workers.
    pod_set_name: str
    # Positions in the gang. The workers are in rank order.
    workers: list[int] = field(default_factory=list)
    leader: int | None = None
    # The nodes of its pods that are not in the gang, because they run already.
    anchors: set[Path] = field(default_factory=set)

    @property
    def positions(self) -> list[int]:
        return self.workers if self.leader is None else [self.leader, *self.workers]

    def depth_of(self, level: str) -> int:
        """The depth of a level's domains. No level means the whole tree, whose depth is 0."""
        return self.topology.levels.index(level) + 1 if level else 0

    @property
    def depth(self) -> int:
        """The depth of its nodes."""
        return len(above_nodes(self.topology.levels)) + 1

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The depth and size of each layer of its slices, the outermost first."""
        return [(self.depth_of(each.topology), each.size) for each in self.topology.request.slices]


class Cell(NamedTuple):
    """Pods that must share one domain of this depth: a whole team, or one slice."""

    team: Team
    depth: int
    # 0 for a whole team, and then each layer of slices.
    layer: int
    number: int


class PodRank(NamedTuple):
    """A pod's place in its workload."""

    pod_set: int
    rank: int


class Ties:
    def __init__(self, nodes: Mapping[str, Node], grants: Sequence[Grant], pod_ranks: Sequence[PodRank]) -> None:
        """`pod_ranks` has one for each position in the gang."""
        self._nodes = nodes
        self._leaders: set[int] = set()
        self._teams = dict(self._form_teams(grants))
        # By position: its team, and its cells from the outermost in.
        self.team_of = [self._teams.get(pod_rank.pod_set) for pod_rank in pod_ranks]
        self.cells: list[tuple[Cell, ...]] = []
        self._cells: dict[tuple[int, int], tuple[Cell, ...]] = {}
        for position, (pod_rank, team) in enumerate(zip(pod_ranks, self.team_of, strict=True)):
            self.cells.append(self._cells_of(pod_rank))
            if team and pod_rank.pod_set in self._leaders and team.leader is None:
                team.leader = position
            elif team:
                team.workers.append(position)
        self.teams = [team for team in dict.fromkeys(self.team_of) if team]
        self.is_strict = any(self.cells)
        # The domain of each cell that has a pod on a node.
        self.chosen: dict[Cell, Path] = {}
        # For each pod that has been put, the cells that it was the first of.
        self._opened: list[list[Cell]] = []
        self._pods_on = Counter[str]()
        self._paths: dict[Team, dict[str, Path | None]] = {team: {} for team in self._teams.values()}

    def anchor(self, pod_rank: PodRank, node: str) -> None:
        """Counts a pod that is not in the gang. Call this before any `put`."""
        if (team := self._teams.get(pod_rank.pod_set)) and (path := self.path(team, node)):
            team.anchors.add(path)
            self._pods_on[node] += 1
            for cell in self._cells_of(pod_rank):
                self.chosen.setdefault(cell, path[: cell.depth])

    def path(self, team: Team, node: str) -> Path | None:
        paths = self._paths[team]
        if node not in paths:
            paths[node] = path_of(self._nodes.get(node), team.topology.levels)
        return paths[node]

    def allows(self, position: int, node: str) -> bool:
        if not (cells := self.cells[position]):
            return True
        path, within = self.path(cells[0].team, node), self.within(position)
        return path is not None and path[: len(within)] == within

    def within(self, position: int) -> Path:
        """The domain that other pods have tied this one to. It is the whole tree if they have not."""
        for cell in reversed(self.cells[position]):
            if cell in self.chosen:
                return self.chosen[cell]
        return ()

    def open_cells(self, position: int) -> list[Cell]:
        """Those whose domain this pod would be the first to choose, from the outermost in."""
        return [cell for cell in self.cells[position] if cell not in self.chosen]

    def put(self, position: int, node: str) -> None:
        self._pods_on[node] += 1
        self._opened.append(opened := self.open_cells(position))
        for cell in opened:
            self.chosen[cell] = (self.path(cell.team, node) or ())[: cell.depth]

    def pop(self, node: str) -> None:
        self._pods_on[node] -= 1
        for cell in self._opened.pop():
            del self.chosen[cell]

    def likeness(self, node: str) -> Hashable:
        """The same for nodes that the ties cannot tell apart."""
        return node if self._pods_on[node] else tuple((self.path(team, node) or ())[:-1] for team in self.teams)

    def paths_of(self, team: Team, layout: Mapping[int, str]) -> set[Path]:
        """The team's domains and nodes: those of its anchors, and those of its pods in this layout."""
        nodes = {layout[position] for position in team.positions if position in layout}
        return with_ancestors((*team.anchors, *filter(None, (self.path(team, node) for node in nodes))))

    def _form_teams(self, grants: Sequence[Grant]) -> Iterator[tuple[int, Team]]:
        for members in teams_of(grants):
            if topology := grants[members[-1]].topology:
                team = Team(topology, grants[members[-1]].pod_set_name)
                self._leaders.update(members[:-1])
                yield from ((index, team) for index in members)

    def _cells_of(self, pod_rank: PodRank) -> tuple[Cell, ...]:
        if not (team := self._teams.get(pod_rank.pod_set)):
            return ()
        request = team.topology.request
        key = pod_rank.pod_set, pod_rank.rank // request.slices[-1].size if request.slices else 0
        if key not in self._cells:
            whole = [Cell(team, team.depth_of(request.required), 0, 0)] if request.required else []
            slices = (
                Cell(team, depth, layer, pod_rank.rank // size) for layer, (depth, size) in enumerate(team.layers, 1)
            )
            self._cells[key] = *whole, *slices
        return self._cells[key]


def teams_of(grants: Sequence[Grant]) -> list[list[int]]:
    """The indexes of the grants of each team, with a leader before its workers."""
    groups: dict[Hashable, list[tuple[int, int]]] = {}
    for index, grant in enumerate(grants):
        if topology := grant.topology:
            key = (topology.request, topology.levels) if topology.request.group else index
            groups.setdefault(key, []).append((topology.size, index))
    return [[index for _, index in sorted(members)] for members in groups.values()]


def with_ancestors(paths: Iterable[Path]) -> set[Path]:
    found, level = set[Path](), set(paths)
    while level:
        found |= level
        level = {path[:-1] for path in level if len(path) > 1}
    return found
