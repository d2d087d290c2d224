"""The most room that each node could give to pods of one priority."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import inf
from operator import floordiv, ge

from sortedcontainers import SortedList

from moorage.events.shape import Shape
from moorage.state.fold import State
from moorage.state.occupancy import workload_of_slot
from moorage.state.table import take_all

# By node and then by resource.
Room = dict[str, dict[str, int]]
# What one node has free of some resources, in their order.
Space = tuple[int, ...]


class Spaces:
    """The spaces that some pods could use. They are read only as far as needed, since there may be thousands."""

    def __init__(self, spaces: Iterator[Space]) -> None:
        self._seen: list[Space] = []
        self._unseen = spaces

    def hold(self, count: int, needs: Sequence[int]) -> bool:
        """Whether they have room for so many pods."""
        for space in self._seen:
            count -= min(map(floordiv, space, needs))
            if count <= 0:
                return True
        for space in self._unseen:
            self._seen.append(space)
            count -= min(map(floordiv, space, needs))
            if count <= 0:
                break
        return count <= 0


class NodeRoom:
    """Pods that are being evicted count as gone, and so do those that pod priority lets `priority` evict.

    Pod priority never lets one queued workload evict another, so the room differs for pods that are `queued`.
    """

    def __init__(self, state: State, priority: float, queued: bool) -> None:
        self._state = state
        self._priority = priority
        self._queued = queued
        self._nodes = state.nodes.follow()
        self._occupants = state.occupants.follow(), state.evictions.follow()
        # The occupants that stay, each with its node, its workload and its shape.
        self._staying: dict[str, tuple[str, str, Shape]] = {}
        self._used: Room = {}
        self._free: Room = {}
        # By resource, the nodes sorted by how much of it they have free.
        self._sorted: dict[str, SortedList[tuple[int, str]]] = {}
        # How many changes have been counted since this was last set to 0.
        self.changes = 0

    def sync(self) -> tuple[set[str], bool]:
        """Catches up. Returns the nodes that may have gained room, and whether any node has changed at all."""
        gained, ids = set(self._nodes.take()), take_all(self._occupants)
        self.changes += len(ids) + len(gained)
        # A pod that takes its workload's slot changes nothing, so changes are summed by workload.
        taken = Counter[tuple[str, str, str]]()
        for id in ids:
            old, new = self._staying.pop(id, None), self._stays(id)
            if new:
                self._staying[id] = new
            for each, sign in ((old, -1), (new, 1)) if old != new else ():
                if each:
                    for resource, amount in _taken_by(each[2]):
                        taken[each[0], each[1], resource] += sign * amount
        changed = set(gained)
        for (node, _, resource), amount in taken.items():
            if amount:
                _add(self._used, node, resource, amount)
                changed.add(node)
                if amount < 0:
                    gained.add(node)
        for node in changed:
            self._recount(node)
        return gained, bool(changed)

    def without(self, workloads: Iterable[str]) -> Room:
        """What would be free on the nodes of these workloads if they were evicted."""
        state, room = self._state, Room()
        for id in (id for each in workloads for id in (*state.pods_of(each), *state.vacant_slots.members(each))):
            if (staying := self._staying.get(id)) and (node := staying[0]) in self._free:
                if node not in room:
                    room[node] = dict(self._free[node])
                for resource, amount in _taken_by(staying[2]):
                    room[node][resource] = room[node].get(resource, 0) + amount
        return room

    def less(self, cleared: Room, kept: Mapping[str, Mapping[str, int]]) -> Room:
        """`cleared`, with these amounts taken from what is free on each node."""
        room = dict(cleared)
        for node in filter(self._free.__contains__, kept):
            free = cleared.get(node, self._free[node])
            room[node] = {resource: amount - kept[node].get(resource, 0) for resource, amount in free.items()}
        return room

    def spaces(self, least: Mapping[str, int], suits: Callable[[str], bool], cleared: Room) -> Iterator[Space]:
        """What is free of these resources on each node that suits and has the `least`. `cleared` is from `without`."""
        # Only the nodes that have enough of the scarcest resource are looked at.
        fewest, others = inf, iter(list[tuple[int, str]]())
        for resource, amount in least.items():
            nodes = self._sorted.get(resource) or SortedList()
            if (enough := len(nodes) - (start := nodes.bisect_left((amount, "")))) < fewest:
                fewest, others = enough, nodes.islice(start, reverse=True)
        for node, free in chain(cleared.items(), ((n, self._free[n]) for _, n in others if n not in cleared)):
            space = tuple([free.get(resource, 0) for resource in least])
            if all(map(ge, space, least.values())) and suits(node):
                yield space

    def _stays(self, id: str) -> tuple[str, str, Shape] | None:
        state = self._state
        occupant = state.occupants.get(id)
        if occupant is None or id in state.evictions:
            return None
        workload = state.workload_ids.get(id) or workload_of_slot(id)
        if occupant.shape.priority < self._priority and id in state.pods and not (self._queued and workload):
            return None
        return occupant.node, workload, occupant.shape

    def _recount(self, name: str) -> None:
        node, used = self._state.nodes.get(name), self._used.get(name, {})
        old = self._free.pop(name, {})
        new = (
            {resource: amount - used.get(resource, 0) for resource, amount in node.allocatable.items()} if node else {}
        )
        if node:
            self._free[name] = new
        for resource, amount in old.items() - new.items():
            self._sorted[resource].remove((amount, name))
        for resource, amount in new.items() - old.items():
            if resource not in self._sorted:
                self._sorted[resource] = SortedList()
            self._sorted[resource].add((amount, name))


def _taken_by(shape: Shape) -> Iterable[tuple[str, int]]:
    return *shape.requests.items(), ("pods", 1)


def _add(room: Room, node: str, resource: str, amount: int) -> None:
    amounts = room.setdefault(node, {})
    amounts[resource] = amounts.get(resource, 0) + amount
    if not amounts[resource]:
        del amounts[resource]
        if not amounts:
            del room[node]
