"""Tells a search which nodes, victims and partial layouts are alike, so that it tries only one of each.

A cluster has thousands of nodes but few kinds of them. Without this, a gang that does not fit would be tried on every
choice among equal nodes. Each distinct description gets a random number, and a sum of such numbers stands for a
collection in any order.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import partial
from random import Random

from moorage.events.shape import Shape
from moorage.placement.index.resources import request_of
from moorage.placement.kernel import kernel
from moorage.quota.preemption.victim_set import likeness
from moorage.solver.gang import Gang
from moorage.solver.groups import Groups
from moorage.solver.victims import Victim, Victims


class Symmetry:
    def __init__(self, gang: Gang, groups: Groups, victims: Victims | None = None) -> None:
        self._placer = placer = gang.placer
        self._cluster = placer.cluster
        self._groups = groups
        self._victims = victims
        self._pods = len(gang.pods)
        programs = [placer.program(group.shape) for group in groups.all]
        demands = [program.demand for program in programs if program.demand]
        # Volumes, devices that several nodes reach, policies and `replicas` can tell any two nodes apart.
        self._all_differ = any(program.needs_refresh or not program.lasts for program in programs)
        self._all_differ |= not all(each.is_local for each in demands)
        self._devices = None
        if demands and not self._all_differ:
            from moorage.solver.device_symmetry import DeviceSymmetry

            self._devices = DeviceSymmetry(self._cluster, [each.need for each in demands])
        filters = [each for program in programs for each in program.filters] if not self._all_differ else []
        self._fixed = [each for each in filters if each.reason.hopeless and isinstance(each, kernel.Marked)]
        # By resource, the least and the most that a pod of the gang requests.
        self._requests: dict[str, tuple[int, int]] = {}
        for resource in filter(None, (each.reason.resource for each in filters)):
            amounts = [request_of(group.shape, resource) for group in groups.all]
            self._requests[resource] = min(amounts), max(amounts)
        keys = {key for group in groups.all for key in groups.topology_keys(group)}
        self._domains = [(ids := self._cluster.table.label(key).ids, Counter(ids)) for key in sorted(keys)]
        self._numbers = defaultdict[Hashable, int](partial(Random(0).getrandbits, 64))
        self._node_numbers: dict[str, int] = {}
        self._victim_numbers: dict[Victim, int] = {}
        # The nodes that have changed since they were last described. Their numbers are not in `_state` meanwhile.
        self._changed: set[str] = set()
        self._state = 0

    @property
    def state(self) -> int:
        """The same for any two states of the search that have alike nodes, waiting pods and victims."""
        while self._changed:
            self._state += self.of_node(self._changed.pop())
        return self._state

    def of_node(self, node: str) -> int:
        if node not in self._node_numbers:
            self._node_numbers[node] = self._numbers[self._describe(node)]
        return self._node_numbers[node]

    def of_victim(self, victim: Victim) -> int:
        """Victims on one node with the same number are interchangeable. One that spans nodes is like no other."""
        if victim not in self._victim_numbers:
            look: Hashable = victim.id
            if len(victim.nodes) == 1 and not self._all_differ:
                pods = sum(self._of_pod(id, each.node, each.shape) for id, each in victim.occupants.items())
                budgets = tuple(each.id for each in victim.budgets)
                look = victim.rank, victim.charged and likeness(victim.charged), budgets, pods
            self._victim_numbers[victim] = self._numbers[look]
        return self._victim_numbers[victim]

    def change(self, nodes: Iterable[str], what: Hashable, sign: int) -> None:
        """Call this just before a pod is placed or a victim is chosen (`sign` 1), and just before that is undone."""
        self._state += sign * self._numbers[what]
        for node in nodes:
            if node not in self._changed and node in self._cluster.table.rows:
                self._state -= self.of_node(node)
                self._changed.add(node)
            self._node_numbers.pop(node, None)

    def _of_pod(self, id: str, node: str, shape: Shape) -> int:
        held = self._devices.of_occupant(id, node) if self._devices and node in self._cluster.table.rows else None
        return self._numbers[self._groups.relation(shape), held, *shape.requests.items()]

    def _describe(self, node: str) -> Hashable:
        row, present = self._cluster.table.rows[node], self._cluster.node_occupants.members(node)
        if self._all_differ:
            return node, sum(self._numbers[shape.key] for shape in present.values())
        occupants = 0
        for id, shape in present.items():
            if self._victims and (victim := self._victims.of(id)):
                occupants += self._numbers[self.of_victim(victim), self._of_pod(id, node, shape)]
            elif relation := self._groups.relation(shape):
                occupants += self._numbers[relation]
        return (
            self._room(row),
            tuple(self._placer.sweep.accepts([each], row) for each in self._fixed),
            # A domain that is just this node, as with a host name, is told from others only by the pods in it.
            tuple(ids[row] if sizes[ids[row]] > 1 or not ids[row] else None for ids, sizes in self._domains),
            occupants,
            self._devices and self._devices.of_node(row),
        )

    def _room(self, row: int) -> Hashable:
        """What is free on the node, up to what the gang could use there.

        No two real nodes have the same memory free, but that does not matter if their GPUs run out first.
        """
        resources, requests = self._cluster.resources, self._requests
        free = {resource: resources.free(resource, row) for resource in requests}
        most = {resource: resources.allocatable(resource)[row] for resource in requests} if self._victims else free
        pods = max(0, min([self._pods, *(most[each] // least for each, (least, _) in requests.items() if least)]))
        return pods and tuple(min(free[each], pods * largest) for each, (_, largest) in requests.items())
