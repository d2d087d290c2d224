"""Tells a search which nodes, victims and partial layouts are alike, so that it tries only one of each.

A cluster has thousands of nodes but few kinds of them. Without this, a gang that does not fit would be tried on every
choice among equal nodes. Each distinct description gets a random number, and a sum of such numbers stands for a
collection in any order.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import partial
from random import Random

from moorage.events.shape import Shape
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
        programs = [placer.program(group.shape) for group in groups.all]
        # Volumes, policies and `replicas` can tell any two nodes apart.
        self._all_differ = any(program.needs_refresh or program.node_keys is None for program in programs)
        filters = [each for program in programs for each in program.filters] if not self._all_differ else []
        self._fixed = [each for each in filters if each.reason.hopeless and isinstance(each, kernel.Marked)]
        self._resources = list(dict.fromkeys(each.reason.resource for each in filters if each.reason.resource))
        keys = {key for group in groups.all for key in groups.topology_keys(group)}
        self._domains = [(ids := self._cluster.table.label(key).ids, Counter(ids)) for key in sorted(keys)]
        self._numbers = defaultdict[Hashable, int](partial(Random(0).getrandbits, 64))
        # By node: what it was like before the search, and what the search has done to it since.
        self._before: dict[str, int] = {}
        self._changes = Counter[str]()
        self._victim_numbers: dict[Victim, int] = {}
        # The same for any two states of the search that differ only in which of some alike nodes they have used.
        self.state = 0

    def of_node(self, node: str) -> int:
        if node not in self._before:
            self._before[node] = self._numbers[self._describe(node)]
        return self._numbers[self._before[node], self._changes[node]]

    def of_victim(self, victim: Victim) -> int:
        """Victims on one node with the same number are interchangeable. One that spans nodes is like no other."""
        if victim not in self._victim_numbers:
            look: Hashable = victim.id
            if len(victim.nodes) == 1 and not self._all_differ:
                shapes = (each.shape for each in victim.occupants.values())
                pods = sum(map(self._of_pod, shapes))
                budgets = tuple(each.id for each in victim.budgets)
                look = victim.rank, victim.charged and likeness(victim.charged), budgets, pods
            self._victim_numbers[victim] = self._numbers[look]
        return self._victim_numbers[victim]

    def change(self, node: str, what: Hashable, sign: int) -> None:
        """Notes that something is about to be done to the node (`sign` 1), or has been undone (-1)."""
        if node in self._cluster.table.rows:
            self.state -= self.of_node(node)
            self._changes[node] += sign * self._numbers[what]
            self.state += self.of_node(node)

    def _of_pod(self, shape: Shape) -> int:
        return self._numbers[self._groups.relation(shape), *shape.requests.items()]

    def _describe(self, node: str) -> Hashable:
        if self._all_differ:
            return node
        row, occupants = self._cluster.table.rows[node], 0
        for id, shape in self._cluster.node_occupants.members(node).items():
            if self._victims and (victim := self._victims.of(id)):
                occupants += self._numbers[self.of_victim(victim), self._of_pod(shape)]
            elif relation := self._groups.relation(shape):
                occupants += self._numbers[relation]
        return (
            tuple(self._cluster.resources.free(resource, row) for resource in self._resources),
            tuple(self._placer.sweep.accepts([each], row) for each in self._fixed),
            # A domain that is just this node, as with a host name, is told from others only by the pods in it.
            tuple(ids[row] if sizes[ids[row]] > 1 or not ids[row] else None for ids, sizes in self._domains),
            occupants,
        )
