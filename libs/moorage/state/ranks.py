"""Which slot of its pod set each pod has.

Slots are numbered by rank, and a pod with a rank takes the slot of that rank. A pod without one, or whose rank is taken
or out of range, is given the rank of a slot that is free. Nothing records that: the pod's node shows it afterwards.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count, islice
from typing import cast

from msgspec.structs import replace

from moorage.events.admissions import Grant, Slots
from moorage.events.facts import Pod
from moorage.kinds.pods import creation_order, has_succeeded
from moorage.kinds.workload import Workload, WorkloadKind
from moorage.state.dropped_slots import is_kept, last_rank, nodes_by_rank, position_of, rank_at, slot_count
from moorage.state.facts import Facts
from moorage.state.occupancy import Occupant


def with_nodes(slots: Slots, nodes: Mapping[int, str]) -> Slots:
    """The slots on these nodes, which are given by rank."""
    ranks = tuple(sorted(nodes))
    has_gaps = bool(ranks) and ranks[-1] != len(ranks) - 1
    return replace(slots, nodes=tuple(map(nodes.__getitem__, ranks)), ranks=ranks if has_gaps else (), dropped=b"")


def own_rank(grant: Grant, pod: Pod) -> int:
    """Negative if the pod has none."""
    return pod.rank - (grant.topology.first_rank if grant.topology else 0)


class Settled:
    """The ranks of a pod set's slots on all but a few nodes. Each has its pod, and none of those is being deleted."""

    def __init__(self, slots: Slots, unsettled: Mapping[str, Iterable[int]]) -> None:
        """`unsettled` has those few nodes, each with its positions in the slots."""
        self._slots = slots
        positions = sorted(each for of_node in unsettled.values() for each in of_node if is_kept(slots, each))
        # The node of each of the other slots, by rank.
        self.others = {rank_at(slots, position): slots.nodes[position] for position in positions}
        self.count = slot_count(slots) - len(positions)

    def __contains__(self, rank: object) -> bool:
        return rank not in self.others and position_of(self._slots, cast(int, rank)) is not None


class SlotMap:
    """One pod set's slots, and the ranks of those of its pods that are on nodes.

    With `settled`, those slots and their pods are left out of `pods` and of all the attributes, and only counted.
    """

    def __init__(
        self,
        facts: Facts,
        occupants: Mapping[str, Occupant],
        grant: Grant,
        slots: Slots,
        pods: Iterable[Pod],
        settled: Settled | None = None,
    ) -> None:
        self._facts = facts
        self._grant = grant
        self._early = slots.early
        self._settled: Container[int] = settled or ()
        self._settled_count = settled.count if settled else 0
        # The node of each slot, by rank.
        self.planned = settled.others if settled else nodes_by_rank(slots)
        # How many slots the grant is for, beside those that are settled.
        self.wanted = grant.count - self._settled_count
        self._size = grant.topology.size if grant.topology else max(grant.count, last_rank(slots) + 1)
        # The node of each pod, by rank, and the ranks of the pods that are being deleted.
        self.occupied: dict[int, str] = {}
        self.leaving: set[int] = set()
        in_order = sorted(pods, key=lambda pod: (pod.shape.terminating, creation_order(pod)))
        strays = self._rank_on_slots([(pod, occupants[pod.id].node) for pod in in_order])
        # Whether any pod's node has no slot for it.
        self.has_strays = bool(strays)
        self._rank_elsewhere(strays)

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
            if self.has_own_rank(pod) and rank not in given and (not self._is_occupied(rank) or rank in self.leaving):
                given[rank] = pod
            else:
                others.append(pod)
        taken = self.occupied.keys() | given.keys()
        lacking = self.wanted - len(taken)
        free = list(islice(self._free(taken, finished), lacking)) if lacking > 0 else []
        # The slot of a pod that is leaving is taken over before that of a pod that has yet to come.
        early, late = [r for r in free if not self.is_late(r)], [r for r in free if self.is_late(r)]
        spare = (rank for rank in count() if not (rank in taken or rank in free or rank in self._settled))
        given |= zip(chain(early, sorted(self.leaving - given.keys()), late, spare), others, strict=False)
        return given, [rank for rank in free if rank not in given]

    def trimmed(self, nodes: Mapping[int, str], staying: Container[int], finished: Container[int]) -> dict[int, str]:
        """No more of these slots than the grant is for. Those of `staying` pods go last, and the `finished` first."""

        def key(rank: int) -> tuple[bool, bool, bool, int]:
            return rank not in staying, rank not in self.occupied, rank in finished, rank

        return {rank: nodes[rank] for rank in sorted(nodes, key=key)[: self.wanted]}

    def _free(self, taken: Container[int], finished: Container[int]) -> Iterator[int]:
        """The ranks that no pod has, the likeliest to be wanted first."""
        has_gaps = len(self.planned) + self._settled_count < self._size or self._grant.topology
        gaps = (r for r in range(self._size if has_gaps else 0) if not (r in self.planned or r in self._settled))
        ranks = chain(self.planned, gaps)
        return iter(sorted((rank for rank in ranks if rank not in taken), key=finished.__contains__))

    def _is_occupied(self, rank: int) -> bool:
        return rank in self.occupied or rank in self._settled

    def _occupy(self, rank: int, pod: Pod, node: str) -> None:
        self.occupied[rank] = node
        if pod.shape.terminating:
            self.leaving.add(rank)

    def _rank_on_slots(self, pods: list[tuple[Pod, str]]) -> list[tuple[Pod, str]]:
        """Returns the pods whose nodes have no slot for them."""
        others, left = [], []
        for pod, node in pods:
            if self.planned.get(rank := own_rank(self._grant, pod)) == node and rank not in self.occupied:
                self._occupy(rank, pod, node)
            else:
                others.append((pod, node))
        vacant: dict[str, list[int]] = {}
        for rank, node in reversed(self.planned.items()) if others else ():
            if rank not in self.occupied:
                vacant.setdefault(node, []).append(rank)
        for pod, node in others:
            if vacant.get(node):
                self._occupy(vacant[node].pop(), pod, node)
            else:
                left.append((pod, node))
        return left

    def _rank_elsewhere(self, pods: list[tuple[Pod, str]]) -> None:
        """For pods that were adopted, or were made with a node. One that is being deleted draws no slot after it."""
        others = []
        for pod, node in pods:
            rank = own_rank(self._grant, pod)
            if not self.has_own_rank(pod) or (self._is_occupied(rank) and not pod.shape.terminating):
                others.append((pod, node))
            elif not (pod.shape.terminating and (rank in self.planned or self._is_occupied(rank))):
                self._occupy(rank, pod, node)
        if not others:
            return
        free = dict.fromkeys(self._free(self.occupied, ()))
        chosen = {cell: domain for rank, node in self.occupied.items() for cell, domain in self._slices(rank, node)}
        for pod, node in sorted(others, key=lambda each: (each[0].shape.terminating, self._labels(each[1]), each[1])):
            if pod.shape.terminating:
                free = {rank: None for rank in free if rank not in self.planned}
            suiting = (r for r in free if all(chosen.get(cell, own) == own for cell, own in self._slices(r, node)))
            if (found := next(chain(suiting, free), None)) is not None:
                del free[found]
                chosen |= self._slices(found, node)
                self._occupy(found, pod, node)

    def _labels(self, node: str) -> tuple[str, ...]:
        labels, topology = self._facts.labels_of(node), self._grant.topology
        return tuple(labels.get(level, "") for level in topology.levels) if topology else ()

    def _slices(self, rank: int, node: str) -> Iterator[tuple[tuple[int, int], tuple[str, ...]]]:
        """Each slice that the rank is in, with the domain that the node would give it."""
        if topology := self._grant.topology:
            for layer, each in enumerate(topology.request.slices):
                yield (layer, rank // each.size), self._labels(node)[: topology.levels.index(each.topology) + 1]


class FinishedRanks:
    """The ranks of the pod set's pods that have succeeded, and are still there."""

    def __init__(self, workload: Workload, grant: Grant) -> None:
        self._workload, self._grant = workload, grant

    def __contains__(self, rank: object) -> bool:
        first = self._grant.topology.first_rank if self._grant.topology else 0
        return (self._grant.pod_set_name, cast(int, rank) + first) in self._succeeded

    @cached_property
    def _succeeded(self) -> Container[tuple[str, int]]:
        return self._workload.pods.by(_succeeded_as, self._workload.kind)


def _succeeded_as(kind: WorkloadKind, pod: Pod) -> tuple[str, int] | None:
    return (kind.pod_set_of(pod), pod.rank) if has_succeeded(pod) else None
