"""Which slot of its pod set each pod has.

Slots are numbered by rank, and a pod with a rank takes the slot of that rank. A pod without one, or whose rank is taken
or out of range, is given the rank of a slot that is free. Nothing records that: the pod's node shows it afterwards.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice

from msgspec.structs import replace

from moorage.events.admissions import Grant, Slots
from moorage.events.facts import Pod
from moorage.kinds.pods import creation_order
from moorage.state.facts import Facts
from moorage.state.occupancy import Occupant


def with_nodes(slots: Slots, nodes: Mapping[int, str]) -> Slots:
    """The slots on these nodes, which are given by rank."""
    ranks = tuple(sorted(nodes))
    has_gaps = bool(ranks) and ranks[-1] != len(ranks) - 1
    return replace(slots, nodes=tuple(map(nodes.__getitem__, ranks)), ranks=ranks if has_gaps else ())


def own_rank(grant: Grant, pod: Pod) -> int:
    """Negative if the pod has none."""
    return pod.rank - (grant.topology.first_rank if grant.topology else 0)


class Seating:
    """One pod set's slots, and the ranks of those of its pods that are on nodes."""

    def __init__(
        self, facts: Facts, occupants: Mapping[str, Occupant], grant: Grant, slots: Slots, pods: Iterable[Pod]
    ) -> None:
        self._facts = facts
        self._grant = grant
        self._early = slots.early
        # The node of each slot, by rank.
        self.planned = dict(zip(slots.ranks or count(), slots.nodes, strict=False))
        self._size = grant.topology.size if grant.topology else max(grant.count, max(self.planned, default=-1) + 1)
        # The node of each pod, by rank, and the ranks of the pods that are being deleted.
        self.seated: dict[int, str] = {}
        self.leaving: set[int] = set()
        in_order = sorted(pods, key=lambda pod: (pod.shape.terminating, creation_order(pod)))
        self._seat_elsewhere(self._seat_on_slots([(pod, occupants[pod.id].node) for pod in in_order]))

    def is_late(self, rank: int) -> bool:
        return self._early is not None and rank >= self._early

    def has_own_rank(self, pod: Pod) -> bool:
        return 0 <= own_rank(self._grant, pod) < self._size

    def first_ranks(self) -> list[int]:
        """Those of all the pods that the grant is for, while none is on a node."""
        unplanned = (rank for rank in count() if rank not in self.planned)
        return sorted(islice(chain(self.planned, unplanned), self._grant.count))

    def ranks_for(self, pods: Sequence[Pod], finished: Container[int]) -> tuple[dict[int, Pod], list[int]]:
        """Ranks for pods that need nodes, and the ranks that are then left for pods to come.

        `finished` are the ranks that are known to need no more pods.
        """
        given, others = dict[int, Pod](), []
        for pod in pods:
            rank = own_rank(self._grant, pod)
            if self.has_own_rank(pod) and rank not in given and (rank not in self.seated or rank in self.leaving):
                given[rank] = pod
            else:
                others.append(pod)
        taken = self.seated.keys() | given.keys()
        free = list(islice(self._free(taken, finished), max(self._grant.count - len(taken), 0)))
        # The slot of a pod that is leaving is taken over before that of a pod that has yet to come.
        early, late = [r for r in free if not self.is_late(r)], [r for r in free if self.is_late(r)]
        spare = (rank for rank in count() if rank not in taken and rank not in free)
        given |= zip(chain(early, sorted(self.leaving - given.keys()), late, spare), others, strict=False)
        return given, [rank for rank in free if rank not in given]

    def trimmed(self, nodes: Mapping[int, str], staying: Container[int], finished: Container[int]) -> dict[int, str]:
        """No more of these slots than the grant is for. Those of `staying` pods go last, and the `finished` first."""

        def key(rank: int) -> tuple[bool, bool, bool, int]:
            return rank not in staying, rank not in self.seated, rank in finished, rank

        return {rank: nodes[rank] for rank in sorted(nodes, key=key)[: self._grant.count]}

    def _free(self, taken: Container[int], finished: Container[int]) -> Iterator[int]:
        """The ranks that no pod has, the likeliest to be wanted first."""
        ranks = chain(self.planned, (rank for rank in range(self._size) if rank not in self.planned))
        return iter(sorted((rank for rank in ranks if rank not in taken), key=finished.__contains__))

    def _seat(self, rank: int, pod: Pod, node: str) -> None:
        self.seated[rank] = node
        if pod.shape.terminating:
            self.leaving.add(rank)

    def _seat_on_slots(self, pods: list[tuple[Pod, str]]) -> list[tuple[Pod, str]]:
        """Returns the pods whose nodes have no slot for them."""
        others, left = [], []
        for pod, node in pods:
            if self.planned.get(rank := own_rank(self._grant, pod)) == node and rank not in self.seated:
                self._seat(rank, pod, node)
            else:
                others.append((pod, node))
        vacant: dict[str, list[int]] = {}
        for rank, node in reversed(self.planned.items()) if others else ():
            if rank not in self.seated:
                vacant.setdefault(node, []).append(rank)
        for pod, node in others:
            if vacant.get(node):
                self._seat(vacant[node].pop(), pod, node)
            else:
                left.append((pod, node))
        return left

    def _seat_elsewhere(self, pods: list[tuple[Pod, str]]) -> None:
        """For pods that were adopted, or were made with a node. One that is being deleted draws no slot after it."""
        others = []
        for pod, node in pods:
            rank = own_rank(self._grant, pod)
            if not self.has_own_rank(pod) or (rank in self.seated and not pod.shape.terminating):
                others.append((pod, node))
            elif not (pod.shape.terminating and (rank in self.planned or rank in self.seated)):
                self._seat(rank, pod, node)
        if not others:
            return
        free = dict.fromkeys(self._free(self.seated, ()))
        chosen = {cell: domain for rank, node in self.seated.items() for cell, domain in self._slices(rank, node)}
        for pod, node in sorted(others, key=lambda each: (each[0].shape.terminating, self._labels(each[1]), each[1])):
            if pod.shape.terminating:
                free = {rank: None for rank in free if rank not in self.planned}
            suiting = (r for r in free if all(chosen.get(cell, own) == own for cell, own in self._slices(r, node)))
            if (found := next(chain(suiting, free), None)) is not None:
                del free[found]
                chosen |= self._slices(found, node)
                self._seat(found, pod, node)

    def _labels(self, node: str) -> tuple[str, ...]:
        labels, topology = self._facts.labels_of(node), self._grant.topology
        return tuple(labels.get(level, "") for level in topology.levels) if topology else ()

    def _slices(self, rank: int, node: str) -> Iterator[tuple[tuple[int, int], tuple[str, ...]]]:
        """Each slice that the rank is in, with the domain that the node would give it."""
        if topology := self._grant.topology:
            for layer, each in enumerate(topology.request.slices):
                yield (layer, rank // each.size), self._labels(node)[: topology.levels.index(each.topology) + 1]


def finished_ranks(facts: Facts, workload_id: str, grant: Grant) -> set[int]:
    """The ranks of the pod set's pods that have succeeded, and are still there."""
    workload = facts.workloads[workload_id]
    done = (pod for pod in workload.pods.values() if pod.phase == "Succeeded")
    return {own_rank(grant, pod) for pod in done if workload.kind.pod_set_of(pod) == grant.pod_set_name}
