"""The records that only the log has, as far as they can be told from what Moorage has written on objects.

A new binder rebuilds what it needs in order to be safe, and decides the rest afresh. A query must instead show what the
binder that is running has decided, so it also reads the messages that no decision may rest on.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from moorage.events.admissions import Admission, Evicted, Slots
from moorage.events.decisions import Attempt, Eviction, Placement
from moorage.events.records import Record, put
from moorage.events.work import Plan
from moorage.kinds import kind_of
from moorage.kinds.workload import PodSet, WorkloadObject
from moorage.placement.placer import Placer
from moorage.quota.admissions import admission_of
from moorage.quota.flavors.eligibility import needs_of
from moorage.quota.flavors.search import shares_of
from moorage.quota.grants import grants
from moorage.quota.steps import OutOfSteps
from moorage.solver.domain_search import fit
from moorage.solver.gang import Gang
from moorage.solver.queued import steps_for
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, phase_of
from moorage.state.pending_workload import DefaultSortKey, NodeSortKey, PendingWorkload
from moorage.state.waiting_reasons import OTHERS, Reservation, behind, last_written, read_reservation

# A reservation's message does not name its victims, since they may be in other namespaces.
_SOME_VICTIM = {"": 0}
_LATER = 2**64


def in_told_order(record: Record) -> Record:
    """Of the workloads created in one second, those that were told that they are behind others go last.

    The log orders them as it first saw them, which a pod does not record. It decides who heads a StrictFIFO queue.
    """
    item = record.fact
    if isinstance(item, WorkloadObject) and kind_of(item).message(item).startswith(behind(OTHERS, "")):
        return put(replace(item, arrival=item.arrival + _LATER))
    return record


def evicted_pods(state: State, messages: Mapping[str, str], now: float) -> Iterator[Admission]:
    """The admissions of pods with no controller that are being evicted. `messages` is what each was told, by uid."""
    by_workload = {
        workload.id: (workload, text) for uid, text in messages.items() if (workload := state.workload_of(uid))
    }
    for workload, message in by_workload.values():
        if workload.admission and not workload.controller:
            yield replace(workload.admission, evicted=Evicted("Evicted", message, now))


def without_unrecorded_backoffs(state: State) -> Iterator[Attempt]:
    """A new binder makes some work pause for a moment. The binder that is running did that long ago."""
    for id, attempt in state.attempts.items():
        if attempt.not_before and (workload := state.workloads.get(id)) and not workload.kind.recorded(workload):
            yield replace(attempt, not_before=0.0)


def reservations(state: State, now: float) -> Iterator[Admission]:
    """Each reservation, with no nodes yet."""
    for pending in state.pending.values():
        written = read_reservation(last_written(state.workloads[pending.id])) if pending.queued else None
        if written and (plan := _plan(state, pending, written)):
            slots = (Slots(each.shape, (), early=each.early) for each in pending.pod_sets)
            admission = admission_of(state, pending, plan.cluster_queue, grants(state, pending, plan), slots, now)
            yield replace(admission, waits_for_workloads=_SOME_VICTIM)


def pod_preemptions(state: State, victims: Iterable[str], now: float) -> Iterator[Eviction | Placement]:
    """The evictions of the pods with these uids, and the placements of the pods in no queue that wait for them."""
    by_node: dict[str, list[str]] = {}
    for uid in victims:
        if (occupant := state.occupants.get(uid)) and uid not in state.overdue:
            by_node.setdefault(occupant.node, []).append(uid)
            if uid not in state.evictions:
                yield Eviction(id=uid, preemptor="", node=occupant.node, profile=occupant.shape.profile)
    for id in state.pending if by_node else ():
        if (pod := state.pods.get(id)) and id not in state.workload_ids and pod.nominated_node in by_node:
            yield Placement(id=id, node=pod.nominated_node, at=now, waits_for=tuple(by_node[pod.nominated_node]))


def with_likely_slots(state: State, new_placer: Callable[[], Placer]) -> Iterator[Admission]:
    """Gives nodes to the admissions whose pods have none yet, so that their room does not look free to other work.

    No object says which nodes the binder keeps for them, so they get those that a scorer would choose now.
    """
    if not (without_nodes := [each for each in state.admissions.values() if _lacks_slots(each)]):
        return
    placer = new_placer()
    cluster = placer.cluster
    cluster.sync()
    for admission in sorted(without_nodes, key=lambda each: (phase_of(each) is Phase.RESERVED, each.at, each.id)):
        with cluster.without(list(cluster.leaving) if phase_of(admission) is Phase.RESERVED else ()):
            if slots := _placed(placer, admission):
                yield replace(admission, slots=slots)


def _plan(state: State, pending: PendingWorkload, written: Reservation) -> Plan | None:
    """None if the message does not suit the workload or its queue as they are now."""
    queue = state.cluster_queues.get(written.cluster_queue)
    if queue is None or queue.id != pending.cluster_queue or len(written.shares) != len(pending.pod_sets):
        return None
    needs = needs_of(pending, queue)
    named = ((each.name for each in need.flavors if each.name in written.shares[need.pod_set][1]) for need in needs)
    flavors = tuple(next(names, "") for names in named)
    plan = Plan(queue.id, shares_of(needs, flavors, tuple(count for count, _ in written.shares)))
    return plan if all(flavors) and pending.takes(plan) else None


def _lacks_slots(admission: Admission) -> bool:
    phase = phase_of(admission)
    return phase in (Phase.RESERVED, Phase.PROVISIONING) and not any(each.nodes for each in admission.slots)


def _placed(placer: Placer, admission: Admission) -> tuple[Slots, ...]:
    """Slots for all its pods, which stay assumed on their nodes, or none if they do not all fit."""
    pod_sets = tuple(
        PodSet(slots.shape, grant.count) for grant, slots in zip(admission.grants, admission.slots, strict=True)
    )
    order = NodeSortKey(0, DefaultSortKey(0, admission.queued_at, 0, admission.id))
    asking = PendingWorkload(admission.id, admission.name, "", "", pod_sets, order, "", admission.attempt, False)
    with Gang(placer, asking, Plan(admission.cluster_queue, ()), admission.grants) as gang, suppress(OutOfSteps):
        if gang.pods and not any(map(placer.unsupported, gang.shapes)) and fit(gang, steps_for(gang, 0)):
            nodes = [tuple(each.node for each in gang.occupants_in(index)) for index in range(len(pod_sets))]
            gang.hand_over()
            return tuple(replace(slots, nodes=each) for slots, each in zip(admission.slots, nodes, strict=True))
    return ()
