"""Plans the waiting pods of one team by the kernel's count of how many each node can take, and prices a layout.

A count leaves out what the pods will do to each other's filters, as by spread, or by choosing a volume that they share.
It never says too little. So where there is no plan there is no layout, and where a plan holds no layout is better.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from moorage.events.shape import Shape
from moorage.model.names import HOSTNAME
from moorage.placement.index import masks
from moorage.placement.index.domains import Path, Tree
from moorage.placement.index.resources import request_of
from moorage.placement.kernel import kernel
from moorage.solver.domain_limits import DomainLimits
from moorage.solver.fewest_domains import Knapsack, Packing
from moorage.solver.gang import Gang, Layout
from moorage.solver.groups import Group, Groups
from moorage.solver.ties import Cell, Team, Ties

# Room is counted up to this many pods, even for a smaller team, so that the tightest of equal nodes can be told.
_MOST_COUNTED = 128


class Span(NamedTuple):
    """How good a layout is. Lower is better, and each count is by depth."""

    # The sum over the teams of the domains that each is in.
    domains: tuple[int, ...]
    # The domains that were empty.
    broken: tuple[int, ...]


class TeamPlan(NamedTuple):
    layout: Layout
    # Whether the pods can have no better layout. If this is false, `layout` is only a guess, and may be empty.
    is_best: bool


class Planner:
    """Make it while none of the gang's pods is placed."""

    def __init__(self, gang: Gang, ties: Ties, groups: Groups) -> None:
        self.ties = ties
        self._gang = gang
        self._groups = groups
        self._placer, self._cluster = gang.placer, gang.placer.cluster
        self.group_of = {position: group for group in groups.all for position in group.waiting}
        self.trees = {team: self._cluster.domains.tree(team.topology.levels) for team in ties.teams}
        self._tenants = {tree: tree.by_offset(self._cluster.domains.tenants) for tree in set(self.trees.values())}

    def waiting(self, team: Team) -> list[int]:
        return [position for position in team.positions if position not in self._gang.layout]

    def plan(self, team: Team, positions: Sequence[int] = ()) -> TeamPlan | None:
        """For these of the team's pods, or for all that wait. None if they certainly cannot be placed."""
        tree, parts, layout, is_sure = self.trees[team], self.parts(positions or self.waiting(team)), Layout(), True
        packing = self.packing(team, [position for part in parts for position in part])
        for part in parts:
            packing, is_regular = self._narrowed(packing, team, part)
            packing = self._limited(packing, team, part) if len(parts) == 1 else packing
            if (packed := Knapsack(tree, packing).solve()) is None:
                return None if is_sure else TeamPlan({}, False)
            paths = [packed.leader, *packed.paths] if packed.leader else packed.paths
            layout |= {position: path[-1] for position, path in zip(part, paths, strict=True)}
            is_sure &= is_regular
            if len(parts) > 1:
                for path in paths:
                    packing.room[tree.offsets[path[-1]]] -= 1
                packing = packing._replace(theirs=packing.theirs | self.ties.paths_of(team, layout))
        return TeamPlan(layout, len(parts) == 1)

    def knapsack(self, team: Team, part: Sequence[int], *, empty: bool = False) -> Knapsack:
        """For pods that are tied to the same domain so far. With `empty`, as if nothing else were on any node."""
        packing, _ = self._narrowed(self.packing(team, part, empty=empty), team, part)
        return Knapsack(self.trees[team], packing if empty else self._limited(packing, team, part))

    def packing(self, team: Team, positions: Sequence[int], *, empty: bool = False) -> Packing:
        tree, layout, ties = self.trees[team], self._gang.layout, self.ties
        workers = self._workers(team, positions)
        leader = self.group_of[team.leader] if team.leader is not None and team.leader in positions else None
        counter = _RoomCounter(self._gang, self._groups, tree, max(len(positions), _MOST_COUNTED), empty)
        near = {path for each in ties.teams if self.trees[each] is tree for path in ties.paths_of(each, layout)}
        tenants = self._tenants[tree][:] if near else self._tenants[tree]
        for path in (path for path in near if len(path) == tree.depth):
            tenants[tree.offsets[path[-1]]] += 1
        return Packing(
            pods=0,
            room=counter.room(workers),
            tenants=tenants,
            beside_leader=counter.beside(leader, workers) if leader else None,
            theirs=frozenset(ties.paths_of(team, layout) if near else ()),
            near=near,
        )

    def most_on_a_node(self, team: Team, group: Group) -> int:
        return _RoomCounter(self._gang, self._groups, self.trees[team], len(self._gang.pods), False).limit([group])

    def span(self, layout: Mapping[int, str]) -> Span:
        deepest = max(team.depth for team in self.ties.teams)
        domains, broken, seen = [0] * deepest, [0] * deepest, set[tuple[Tree, Path]]()
        for team, tree in self.trees.items():
            for path in self.ties.paths_of(team, layout):
                domains[len(path) - 1] += 1
                seen.add((tree, path))
        for tree, path in seen:
            broken[len(path) - 1] += self.was_empty(tree, path)
        return Span(tuple(domains), tuple(broken))

    def was_empty(self, tree: Tree, path: Path) -> bool:
        offsets = tree.span(path)
        return not any(self._tenants[tree][offsets.start : offsets.stop])

    def bound(self, plans: Mapping[Team, TeamPlan]) -> Span:
        """No way to go on from the gang's layout is better than this.

        Teams may share the empty domains that they break, so only the team that must break the most is counted.
        """
        placed, best = self._gang.layout, [plan.layout for plan in plans.values() if plan.is_best]
        whole = self.span({position: node for layout in (placed, *best) for position, node in layout.items()})
        return whole._replace(broken=max(self.span(placed | each).broken for each in best)) if best[1:] else whole

    def parts(self, positions: Sequence[int]) -> list[list[int]]:
        """The pods by the innermost cell that has its domain already, the most confined first."""
        if not self.ties.chosen:
            return [list(positions)]
        parts: dict[Cell | None, list[int]] = {}
        for position in positions:
            cell = next((each for each in reversed(self.ties.cells[position]) if each in self.ties.chosen), None)
            parts.setdefault(cell, []).append(position)
        return [parts[cell] for cell in sorted(parts, key=lambda cell: -cell.layer if cell else 1)]

    def _workers(self, team: Team, positions: Sequence[int]) -> list[Group]:
        return list(dict.fromkeys(self.group_of[each] for each in positions if each != team.leader))

    def _limited(self, packing: Packing, team: Team, part: Sequence[int]) -> Packing:
        others = len(self._gang.pods) - len(self._gang.layout) - packing.pods
        limits = DomainLimits(self._placer, self._groups, self._workers(team, part), others)
        return limits.applied(self.trees[team], packing)

    def _narrowed(self, packing: Packing, team: Team, part: Sequence[int]) -> tuple[Packing, bool]:
        """The packing of one part, and whether any way to place it leaves the same room for the parts after it."""
        ties, slices, depth, is_regular = self.ties, dict[int, int](), 0, True
        pods = len(part) - (part[0] == team.leader)
        for cell in ties.open_cells(part[0]):
            index = ties.cells[part[0]].index(cell)
            *sizes, last = Counter(ties.cells[position][index] for position in part).values()
            if not sizes:
                depth = cell.depth
            elif set(sizes) == {size := team.layers[cell.layer - 1][1]}:
                slices.setdefault(cell.depth, size)
                is_regular &= last == size
            else:
                # Some ranks of these slices have finished. The plan ignores the layer, and a search makes up for it.
                is_regular = False
        narrowed = packing._replace(pods=pods, depth=depth, within=ties.within(part[0]), slices=slices)
        return narrowed, is_regular and not (depth and ties.chosen and team.layers)


class _RoomCounter:
    """Counts how many of a team's pods each node of its tree could take, by offset."""

    def __init__(self, gang: Gang, groups: Groups, tree: Tree, most: int, empty: bool) -> None:
        self._gang = gang
        self._placer, self._cluster = gang.placer, gang.placer.cluster
        self._groups = groups
        self._tree = tree
        self._most = most
        self._empty = empty

    def room(self, workers: Sequence[Group], leader: Shape | None = None) -> list[int]:
        """Pods that ask for the same can use only the same room. For others, the sum is a safe bound."""
        by_size: dict[object, list[int]] = {}
        limit = self.limit(workers)
        for group in workers:
            room, key = self._copies(group, limit, leader), (group.shape.resource_claims, *group.shape.requests.items())
            by_size[key] = list(map(max, by_size[key], room)) if key in by_size else room
        if len(by_size) == 1:
            return by_size.popitem()[1]
        return [min(sum(each), limit) for each in zip([0] * len(self._tree.rows), *by_size.values(), strict=True)]

    def beside(self, leader: Group, workers: Sequence[Group]) -> list[int]:
        room = self.room(() if self._are_apart([leader, *workers]) else workers, leader.shape)
        return [pods if fits else -1 for pods, fits in zip(room, self._copies(leader, 1), strict=True)]

    def limit(self, workers: Sequence[Group]) -> int:
        """The most of these pods that their constraints let any one node have."""
        if not workers or self._are_apart(workers):
            return 1
        limits = DomainLimits(self._placer, self._groups, workers, 0)
        on_hosts = (limits.on_a_host(each, len(self._gang.pods)) for each in limits.spreads if each.key == HOSTNAME)
        return min([self._most, *on_hosts])

    @cached_property
    def _have_host_names(self) -> bool:
        return not any(self._tree.by_offset(masks.lacking(self._cluster.table, HOSTNAME)))

    def _are_apart(self, members: Sequence[Group]) -> bool:
        apart = DomainLimits(self._placer, self._groups, members, 0).apart
        return any(not key or (key == HOSTNAME and self._have_host_names) for key in apart)

    def _copies(self, group: Group, limit: int, leader: Shape | None = None) -> list[int]:
        program, resources = self._placer.program(group.shape), self._cluster.resources
        if program.rejection:
            return [0] * len(self._tree.rows)
        filters = program.filters_on_empty if self._empty else self._groups.lasting_filters(group)
        for reason in (each.reason for each in program.local_filters if leader or self._empty):
            if resource := reason.resource:
                used = self._cluster.table.reals() if self._empty else resources.requested(resource)[:]
                kernel.add_at(used, self._tree.rows, request_of(leader, resource) if leader else 0)
                demand = kernel.Demand(used, resources.allocatable(resource), request_of(group.shape, resource))
                filters = [*filters, kernel.Insufficient(reason, demand)]
        return self._tree.by_offset(self._placer.sweep.copies(filters, limit)[0])
