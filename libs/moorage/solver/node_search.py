"""Finds nodes for all of a gang's pods in the room that is free. If there is a way, it finds one, or runs out of steps.

Giving each pod its best node is nearly always enough. When it is not, a depth-first search tries the other nodes too.
Bounds end a branch as soon as the waiting pods cannot fit, and only one of any alike nodes is tried.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

from moorage.quota.steps import Steps
from moorage.solver.gang import Gang, Layout
from moorage.solver.groups import Group, Groups
from moorage.solver.symmetry import Symmetry

# One call of a recursive search. It yields the calls that it would make, since a gang can have more pods than Python
# allows nested calls.
Call = Iterator["Call"]
# For a gang with more pods than this, checking the bounds is quicker than placing pods until one fails.
_FEW_PODS = 16
# Listing this many nodes takes about as long as one step.
NODES_PER_STEP = 100


class Stop(Exception):
    """Ends a search at any depth."""


def fit(gang: Gang, steps: Steps, groups: Groups | None = None) -> bool:
    """Places all the gang's pods, or none, whatever its topology. Raises OutOfSteps if it cannot tell if they fit."""
    if len(gang.pods) > _FEW_PODS:
        groups = groups or Groups(gang)
    if groups and not groups.have_room(thorough=True):
        return False
    if gang.place() is None:
        return True
    gang.clear()
    if len(gang.pods) == 1:
        return False
    groups = groups or Groups(gang)
    if groups.needs_no_choice(groups.all[0]) and not groups.follower(groups.all[0]):
        return False
    search = NodeSearch(gang, groups, Symmetry(gang, groups), steps)
    search.run()
    return search.layout is not None and gang.follow(search.layout)


class NodeSearch:
    def __init__(self, gang: Gang, groups: Groups, symmetry: Symmetry, steps: Steps) -> None:
        self._gang = gang
        self._placer = gang.placer
        self._groups = groups
        self._symmetry = symmetry
        self._steps = steps
        # How to undo each change that the search has made so far, the latest last.
        self._trail: list[Callable[[], object]] = []
        self._placed: list[Group] = []
        self._visited: set[int] = set()
        self.layout: Layout | None = None

    def run(self) -> None:
        """Sets `layout` if it finds one. It leaves the cluster as it was."""
        self._visited.clear()
        calls = [self._extend()]
        try:
            while calls:
                if (call := next(calls[-1], None)) is None:
                    calls.pop()
                else:
                    calls.append(call)
        except Stop:
            pass
        finally:
            self._undo(0)

    def _extend(self) -> Call:
        """Tries every way to place the waiting pods."""
        if self._symmetry.state in self._visited:
            return
        self._visited.add(self._symmetry.state)
        self._steps.spend()
        if not (waiting := self._groups.waiting):
            yield self._finish()
            return
        ties = self._gang.ties
        for group in self._next_groups(waiting):
            tried: set[Hashable] = set()
            for node in self._nodes(group):
                allowed = not ties or ties.allows(group.waiting[-1], node)
                if allowed and (look := self._likeness(node)) not in tried:
                    tried.add(look)
                    yield self._try(group, node)
        self._at_dead_end()

    def _likeness(self, node: str) -> Hashable:
        look = self._symmetry.of_node(node)
        return (look, self._gang.ties.likeness(node)) if self._gang.ties else look

    def _placing(self, group: Group, position: int, node: str) -> Hashable:
        """What a placement adds to the state of the search. With ties, it matters which of two alike nodes it is on."""
        return (group, self._gang.ties.cells[position], node) if self._gang.ties else group

    def _next_groups(self, waiting: list[Group]) -> list[Group]:
        if not self._groups.have_room(thorough=not self._gang.layout):
            return []
        return self._groups.to_try(waiting)

    def _nodes(self, group: Group) -> Iterator[str]:
        """The nodes to try for the group's next pod, in order. Between any two, the state is as it was at the first."""
        groups = self._groups
        follower, no_choice = groups.follower(group), groups.needs_no_choice(group)
        if follower is None:
            yield from self._placer.best_nodes(group.shape, every_node=True)[:1]
            yield from () if no_choice else self._free_nodes(group)
            return
        yield from self._for_follower(group, follower, self._free_nodes(group), no_choice=no_choice)

    def _for_follower(
        self, group: Group, follower: Group, nodes: list[str], *, no_choice: bool = False
    ) -> Iterator[str]:
        """The nodes whose domain has room for the follower come first."""
        groups = self._groups
        room, needed = groups.room_by_domain(follower), len(follower.waiting)
        roomy = [node for node in nodes if room[groups.domain(follower, node)] >= needed]
        yield from _one_each(roomy, partial(groups.domain, follower)) if no_choice else roomy
        if not groups.ties_down(group, follower):
            yield from nodes

    def _free_nodes(self, group: Group) -> list[str]:
        nodes = self._placer.ranked_nodes(group.shape)
        self._steps.spend(len(nodes) / NODES_PER_STEP)
        return nodes

    def _try(self, group: Group, node: str) -> Call:
        depth = len(self._trail)
        self._put(group, node)
        self._trail.append(self._take_back)
        yield self._extend()
        self._undo(depth)

    def _finish(self) -> Call:
        self.layout = dict(self._gang.layout)
        raise Stop

    def _at_dead_end(self) -> None:
        """Called when every way to go on from some state has been tried."""

    def _put(self, group: Group, node: str) -> None:
        self._change([node], self._placing(group, group.waiting[-1], node), 1)
        self._gang.put(group.waiting.pop(), node)
        self._placed.append(group)

    def _take_back(self) -> tuple[Group, str]:
        group, (position, node) = self._placed.pop(), next(reversed(self._gang.layout.items()))
        self._change([node], self._placing(group, position, node), -1)
        self._gang.pop()
        group.waiting.append(position)
        return group, node

    def _take_all_back(self) -> None:
        while self._placed:
            self._trail.append(partial(self._put, *self._take_back()))

    def _change(self, nodes: list[str], what: Hashable, sign: int) -> None:
        self._symmetry.change(nodes, what, sign)

    def _undo(self, depth: int) -> None:
        while len(self._trail) > depth:
            self._trail.pop()()


def _one_each(nodes: Iterable[str], key: Callable[[str], Hashable]) -> list[str]:
    first: dict[Hashable, str] = {}
    for node in nodes:
        first.setdefault(key(node), node)
    return list(first.values())
