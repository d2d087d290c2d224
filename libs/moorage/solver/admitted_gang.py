"""The pods of an admitted workload that need nodes, as a gang, each with its rank."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Self

from msgspec.structs import replace

from moorage.events.admissions import Admission
from moorage.events.facts import Pod
from moorage.events.work import Plan
from moorage.kinds.pods import is_unfinished
from moorage.kinds.workload import PodSet
from moorage.placement.placer import Placer
from moorage.quota.grants import flavored
from moorage.solver.gang import Gang, GangPod
from moorage.solver.ties import PodRank, teams_of
from moorage.state.lifecycle import Phase, phase_of
from moorage.state.occupancy import SlotGroup
from moorage.state.pending_workload import PendingWorkload
from moorage.state.pods_in_slots import is_lost
from moorage.state.ranks import FinishedRanks, SlotMap
from moorage.state.unsettled import slot_map_of


class AdmittedGang(Gang):
    """The real pods of an entry from `state.pending.unplaced`, under their admission's grants and their own uids.

    It also has a stand-in for each pod to come whose slot must be settled with theirs: the late pods while the first
    are placed, and all that must share a domain with them. Otherwise the first to come could choose too small a domain.
    """

    def __init__(
        self, placer: Placer, entry: PendingWorkload, admission: Admission, *, within_slots: bool = False
    ) -> None:
        """`within_slots` is for replacements that are only tried in vacant slots, so that few ranks need be known."""
        cluster, state = placer.cluster, placer.cluster.state
        self._admission = admission
        self._entered: list[ExitStack] = []
        self.all_or_none = phase_of(admission) is not Phase.RUNNING
        by_name = {each.shape.pod_set_name: each for each in entry.pod_sets}
        pairs = list(zip(admission.grants, admission.slots, strict=True))
        pod_sets = tuple(by_name.get(grant.pod_set_name) or PodSet(slots.shape, 0) for grant, slots in pairs)
        # The indexes of the pod sets that must share a domain with some pod of the entry.
        self.tied = {
            index
            for team in teams_of(admission.grants)
            for index in team
            if admission.grants[index].is_tied and any(pod_sets[each].pods for each in team)
        }
        workload, due = state.workloads[admission.id], {uid for each in pod_sets for uid in each.pods}

        def on_node(name: str, uid: str) -> Pod | None:
            pod = workload.pods.get(uid)
            is_there = pod and uid in cluster.occupants and uid not in due and not is_lost(state, pod)
            return pod if pod and is_there and workload.kind.pod_set_of(pod) == name else None

        # By the index of each pod set that is involved.
        self.slot_maps: dict[int, SlotMap] = {}
        for index, (grant, slots) in enumerate(pairs):
            if self.all_or_none or pod_sets[index].pods or grant.topology:
                own = partial(on_node, grant.pod_set_name)
                few = slot_map_of(state, admission, index, own) if within_slots and not grant.topology else None
                pods = filter(None, map(own, workload.pods.where(is_unfinished)))
                self.slot_maps[index] = few or SlotMap(state, cluster.occupants, grant, slots, pods)
        self._finished = {index: FinishedRanks(workload, admission.grants[index]) for index in self.slot_maps}
        # Its positions, in order. A stand-in has no pod.
        self._members: dict[PodRank, Pod | None] = {}
        for index in self.slot_maps:
            pods_due = [state.pods[uid] for uid in pod_sets[index].pods]
            ranked = self._ranked(index, pods_due, self._finished[index])
            self._members |= {PodRank(index, rank): ranked[rank] for rank in sorted(ranked)}
        self.pod_ranks, self._real = list(self._members), list(self._members.values())
        # The uid of each pod that is here, by position.
        self.uids = {position: pod.id for position, pod in enumerate(self._real) if pod}
        widened = replace(entry, pod_sets=pod_sets)
        super().__init__(placer, widened, Plan(admission.cluster_queue, ()), admission.grants)
        self.involved = {pod_rank.pod_set for pod_rank in self.pod_ranks}
        # The vacant slots that must be lifted while the pods are placed.
        self.slots = dict(self._slots_in_the_way())
        for index, slot_map in self.slot_maps.items():
            for rank, node in sorted(slot_map.occupied.items()) if self.ties else ():
                if self.ties and PodRank(index, rank) not in self._members:
                    self.ties.anchor(PodRank(index, rank), node)

    def __enter__(self) -> Self:
        cluster = self.placer.cluster
        self._entered.append(stack := ExitStack())
        if cluster.has_devices:
            stack.enter_context(cluster.devices.taking_over(map(cluster.state.occupants.__getitem__, self.slots)))
        return self

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._entered.pop().close()

    @property
    def unsupported(self) -> str:
        return next(filter(None, map(self.placer.unsupported, self.shapes)), "")

    @property
    def has_placed_a_pod(self) -> bool:
        return any(map(self.is_here, self.layout))

    def is_here(self, position: int) -> bool:
        return position in self.uids

    def has_own_rank(self, position: int) -> bool:
        pod = self._real[position]
        return pod is not None and self.slot_maps[self.pod_ranks[position].pod_set].has_own_rank(pod)

    def planned_node(self, position: int) -> str:
        """The node of the slot of the pod's rank, or "" if there is none."""
        index, rank = self.pod_ranks[position]
        return self.slot_maps[index].planned.get(rank, "")

    def vacant_slots(self, index: int) -> dict[int, str]:
        """The node of each slot of a pod set whose rank neither runs nor is in this gang."""
        slot_map = self.slot_maps[index]
        vacant = (rank for rank in slot_map.planned if rank not in slot_map.occupied)
        return {rank: slot_map.planned[rank] for rank in vacant if PodRank(index, rank) not in self._members}

    def late_slots(self, index: int) -> dict[int, str]:
        """Those of the vacant slots that are kept for late pods. No pod will come for a rank that has succeeded."""
        is_late, finished = self.slot_maps[index].is_late, self._finished[index]
        return {rank: node for rank, node in self.vacant_slots(index).items() if is_late(rank) and rank not in finished}

    def _ranked(self, index: int, pods: list[Pod], finished: FinishedRanks) -> dict[int, Pod | None]:
        slot_map, ranked = self.slot_maps[index], dict[int, Pod | None]()
        if self.all_or_none:
            # A whole pod set takes its slots in order, as it was planned, even if its ranks have gaps.
            ranks = slot_map.first_ranks()
            ranked |= zip(ranks, pods, strict=True) if len(pods) == len(ranks) else slot_map.ranks_for(pods, ())[0]
            left = [rank for rank in ranks if rank not in ranked][: max(len(ranks) - len(ranked), 0)]
            to_come = [rank for rank in left if rank in slot_map.planned or index in self.tied]
        else:
            given, left = slot_map.ranks_for(pods, finished)
            ranked |= given
            to_come = left if index in self.tied else []
        return ranked | dict.fromkeys(to_come)

    def _slots_in_the_way(self) -> Iterator[tuple[str, SlotGroup]]:
        """All those of its pod sets, but for the slots of late pods that are not in this gang."""
        cluster, names, kept = self.placer.cluster, set[str](), Counter[tuple[str, str]]()
        for index in self.involved:
            names.add(name := self.grants[index].pod_set_name)
            kept.update((name, node) for node in self.late_slots(index).values())
        for id, group in cluster.state.vacant_slots.members(self._admission.id).items():
            if group.pod_set_name in names and id in cluster.occupants:
                kept[group.pod_set_name, group.node] -= 1
                if kept[group.pod_set_name, group.node] < 0:
                    yield id, group

    def _pods(self) -> list[GangPod]:
        found: dict[tuple[int, str], GangPod] = {}
        pods = []
        for (index, _), pod in self._members.items():
            shape = pod.shape if pod else self._admission.slots[index].shape
            if (index, shape.key) not in found:
                found[index, shape.key] = GangPod(index, shape, flavored(shape, self.grants[index]))
            pods.append(found[index, shape.key])
        return pods

    def _pod_ranks(self) -> list[PodRank]:
        return self.pod_ranks

    def _id(self, position: int) -> str:
        return self.uids.get(position) or f"{self._admission.id}#{position}"
