"""The most pods that their own anti-affinity and spread let one topology domain have.

A count of each node's room cannot see these, and a search would find them only by trying every layout in the domain.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from moorage.events.shape import Peers, Spread
from moorage.model.names import HOSTNAME
from moorage.placement.index.domains import Tree
from moorage.placement.index.pod_counts import PodQuery
from moorage.placement.kernel import kernel
from moorage.placement.placer import Placer
from moorage.solver.fewest_domains import Packing
from moorage.solver.groups import Group, Groups

# Takes a domain's room by each value of some node label, and gives the most pods that it can have.
_Limit = Callable[[Counter[int]], int]


class DomainLimits:
    """For some waiting pods. `others` is how many more of the gang are waiting."""

    def __init__(self, placer: Placer, groups: Groups, workers: Sequence[Group], others: int) -> None:
        self._placer, self._cluster = placer, placer.cluster
        self._workers = workers
        self._others = others
        # The keys of the labels of which no two of the pods can share a value. "" stands for the node.
        self.apart = [key for key, members in groups.apart if workers and set(workers) <= set(members)]

    @property
    def spreads(self) -> Iterator[Spread]:
        """Those that all the pods have, and are counted by."""
        includes = self._cluster.pod_counts.includes
        for spread in self._workers[0].spreads if self._workers else ():
            shapes = (each.shape for each in self._workers)
            counted = all(includes(Peers(spread.selector, (e.namespace,)), e.namespace, e.labels) for e in shapes)
            if counted and all(spread in each.spreads for each in self._workers):
                yield spread

    def on_a_host(self, spread: Spread, pods: int) -> int:
        """No host gets more than `max_skew` above the emptiest, and the emptiest has no more than the average."""
        return (sum(self._counted(spread)) + pods) // max(len(self._suiting), 1) + spread.max_skew

    def applied(self, tree: Tree, packing: Packing) -> Packing:
        """The packing, in which each domain that cannot have all the pods is left only the room that it could use."""
        limits: list[tuple[str, _Limit]] = [(key, _one_each) for key in self.apart if key not in ("", HOSTNAME)]
        limits += ((each.key, self._within_skew(each)) for each in self.spreads if each.key != HOSTNAME)
        depth = max(packing.depth, len(packing.within))
        if not limits or depth == tree.depth:
            return packing
        room = packing.room[:]
        for key, limit in limits:
            values = tree.by_offset(self._cluster.table.label(key).ids)
            for domain in tree.domains[packing.within].at_depth(depth):
                by_value = Counter[int]()
                for offset in range(domain.start, domain.stop):
                    by_value[values[offset]] += room[offset]
                left = limit(+by_value)
                for offset in range(domain.start, domain.stop) if left < packing.pods else ():
                    room[offset] = min(room[offset], left)
                    left -= room[offset]
        beside = packing.beside_leader and list(map(min, packing.beside_leader, room))
        return packing._replace(room=room, beside_leader=beside)

    @property
    def _suiting(self) -> Sequence[int]:
        """The rows of nodes that surely count for the pods' spread."""
        suits = [each for each in self._placer.program(self._workers[0].shape).filters if each.reason.hopeless]
        return kernel.rows_of(self._placer.sweep.copies(suits, 1)[0])

    def _counted(self, spread: Spread) -> Sequence[int]:
        peers = Peers(spread.selector, (self._workers[0].shape.namespace,))
        return self._cluster.pod_counts.selected(PodQuery((peers,), with_terminating=False))

    def _within_skew(self, spread: Spread) -> _Limit:
        values = self._cluster.table.label(spread.key).ids
        present = Counter(dict.fromkeys(map(values.__getitem__, self._suiting), 0))
        for value, pods in zip(values, self._counted(spread), strict=True):
            if pods and value in present:
                present[value] += pods
        return partial(_within_skew, present, spread.max_skew + self._others)


def _one_each(room: Counter[int]) -> int:
    # Value 0 is that of nodes without the label, to which anti-affinity does not apply.
    return len(room.keys() - {0}) + room[0]


def _within_skew(present: Counter[int], skew: int, room: Counter[int]) -> int:
    """The emptiest value can gain only the room that this domain has there."""
    most = min((pods + room[value] for value, pods in present.items()), default=0) + skew
    return sum(min(pods, most) for pods in room.values())
