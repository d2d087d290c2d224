"""Builds an admission: for a plan that has been accepted, or for a workload that is found running without one."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from moorage.events.admissions import Admission, Evicted, Grant, Slots, Stamp, usage_of
from moorage.events.bounds import MAX_ADMISSION, bounded_admission
from moorage.events.decisions import Attempt
from moorage.events.shape import size_of
from moorage.events.work import Plan, Share
from moorage.kinds.workload import Workload
from moorage.model.quantity import Amounts
from moorage.quota.flavors.topology import topology_grant
from moorage.quota.grants import grants
from moorage.quota.ledger import Ledger
from moorage.state.budgets.in_force import seconds_paid_for
from moorage.state.fold import State
from moorage.state.lifecycle import with_pods_placed
from moorage.state.limits import seconds_to_hold_to
from moorage.state.pending.assembly import FIRST_ATTEMPT, assemble
from moorage.state.pending_workload import PendingWorkload
from moorage.state.pods_in_slots import pods_on_nodes
from moorage.state.ranks import SlotMap, with_nodes


def admission_of(
    state: State, pending: PendingWorkload, queue: str, granted: Iterable[Grant], slots: Iterable[Slots], now: float
) -> Admission:
    workload = state.workloads[pending.id]
    paid_for = seconds_paid_for(state, workload, pending.default_seconds) if pending.budgets else 0
    return Admission(
        id=pending.id,
        attempt=pending.attempt,
        namespace=pending.shape.namespace,
        local_queue=pending.shape.local_queue,
        cluster_queue=queue,
        priority=pending.priority,
        pod_priority=pending.pod_priority,
        queued_at=pending.default_order.queued_at,
        at=now,
        active_since=now,
        grants=tuple(granted),
        slots=tuple(slots) if workload.kind.takes_slots(workload) else (),
        succeeded=workload.kind.succeeded(workload),
        kind=workload.kind.name,
        name=pending.name,
        default_seconds=paid_for or pending.default_seconds or seconds_to_hold_to(state, workload, queue),
    )


def borrowed(state: State, ledger: Ledger, plan: Plan, granted: tuple[Grant, ...]) -> dict[str, Amounts]:
    """By flavor, how much of these grants lies beyond the queue's nominal quota once the plan's victims have gone."""
    victims = filter(None, map(state.admissions.get, dict.fromkeys(plan.victims)))
    freed = usage_of(grant for each in victims if each.cluster_queue == plan.cluster_queue for grant in each.grants)
    pools = ledger.queue(plan.cluster_queue).pools
    beyond: dict[str, Amounts] = {}
    for (flavor, resource), amount in usage_of(granted).items():
        pool = pools[flavor, resource]
        if (excess := min(pool.used - freed.get((flavor, resource), 0) + amount - pool.quota, amount)) > 0:
            beyond.setdefault(flavor, {})[resource] = excess
    return beyond


def recalled(state: State, workload: Workload) -> Attempt | None:
    """The attempt that is recorded on the workload's own objects, if the log has lost it."""
    recorded, known = workload.kind.recorded(workload), state.attempts.get(workload.id)
    if recorded is None or (known and known.number >= recorded.number) or workload.ended:
        return None
    # A workload is only ever sent back in its queue, so it cannot have been queued before it was created.
    queued_at = recorded.queued_at and max(recorded.queued_at, min(each.created for each in workload.objects))
    return replace(recorded, id=workload.id, queued_at=queued_at or None)


def adopt(state: State, ledger: Ledger, workload: Workload, now: float) -> Admission | None:
    """An admission for a running workload, rebuilt from its stamp or else inferred from where Kueue started it.

    Returns None if the workload is not running, or if the log knows of something newer than the stamp.
    """
    if (started := workload.kind.started(workload)) is None:
        return None
    known, attempt, stamp = workload.admission, state.attempts.get(workload.id), started.stamp
    if known and not (stamp and stamp.at > known.at):
        return None
    suspended = workload.kind.is_suspended(workload)
    # The write that started a controller may have been on its way when the admission was taken back.
    is_outdated = attempt and (stamp.attempt if stamp else -1) < attempt.number
    if workload.kind.suspends and is_outdated and not (known or suspended):
        return None
    asked = workload.kind.running(workload, started, attempt or FIRST_ATTEMPT)
    pending = assemble(state, state.policies, workload, asked)
    if stamp is None:
        ranked = workload.kind.by_rank(workload.living)
        nodes = (state.nodes.get(occupant.node) for pod in ranked if (occupant := state.occupants.get(pod.id)))
        labels = next((node.labels for node in nodes if node), {})
        plan = ledger.infer(pending, labels | {each.key: each.values[0] for each in started.shape.node_selector})
        if plan is None:
            return None
        stamp = Stamp(pending.id, pending.attempt, plan.cluster_queue, now, grants(state, pending, plan))
    admission = bounded_admission(_from_stamp(state, workload, pending, stamp, now))
    if size_of(admission) > MAX_ADMISSION:
        # It has thousands of pod sets, which Moorage never admitted. Its pods still take their room.
        return None
    # A controller that is stopped already is only charged for, until its pods have left.
    return replace(admission, evicted=Evicted("Suspended", "It was found suspended", now)) if suspended else admission


def _from_stamp(state: State, workload: Workload, pending: PendingWorkload, stamp: Stamp, now: float) -> Admission:
    granted, pods = stamp.grants, workload.pods.values()
    if not workload.controller:
        # With no controller to make more, it needs quota only for its living pods, and to replace failed ones.
        needed = Counter({each.shape.pod_set_name: each.size for each in pending.pod_sets})
        needed.update(pod.shape.pod_set_name for pod in pods if pod.phase == "Failed")
        lost = Counter(map(workload.kind.pod_set_of, workload.stranded.values()))
        granted = tuple(_cut(each, needed[each.pod_set_name], lost[each.pod_set_name]) for each in granted)
    # The binder works out afresh what its pods hold beyond their grants.
    granted = tuple(replace(grant, extra={}) if grant.extra else grant for grant in granted)
    granted = _with_topology(state, pending, granted)
    pod_sets, slots = {each.shape.pod_set_name: each for each in pending.pod_sets}, []
    on_nodes = pods_on_nodes(state.occupants, workload)
    for grant in granted:
        pod_set = pod_sets.get(grant.pod_set_name)
        empty = Slots(pod_set.shape, (), early=pod_set.early) if pod_set else Slots(pending.shape, ())
        slot_map = SlotMap(state, state.occupants, grant, empty, on_nodes.get(grant.pod_set_name, {}).values())
        slots.append(
            with_nodes(empty, slot_map.trimmed(slot_map.occupied, slot_map.occupied.keys() - slot_map.leaving, ()))
        )
    admission = admission_of(state, pending, stamp.cluster_queue, granted, slots, now)
    admission = replace(admission, attempt=stamp.attempt, at=stamp.at, adopted=True)
    admission = replace(admission, default_seconds=stamp.default_seconds)
    return with_pods_placed(admission) if any(pod.node for pod in pods) else admission


def _with_topology(state: State, pending: PendingWorkload, granted: tuple[Grant, ...]) -> tuple[Grant, ...]:
    """A stamp that `export` has made from history gives flavors only, so the topology is taken from those."""
    by_name = {grant.pod_set_name: grant for grant in granted}
    own = [by_name.get(each.shape.pod_set_name) for each in pending.pod_sets]
    plan = Plan("", tuple(Share(grant.count, grant.flavors) if grant else Share(0, {}) for grant in own))
    for index, (pod_set, grant) in enumerate(zip(pending.pod_sets, own, strict=True)):
        if grant and pod_set.shape.topology and not grant.topology and grant.count <= pod_set.size:
            by_name[grant.pod_set_name] = replace(grant, topology=topology_grant(state, pending, plan, index))
    return tuple(by_name.values()) if len(by_name) == len(granted) else granted


def _cut(grant: Grant, needed: int, stranded: int) -> Grant:
    """The replacements of its stranded pods may ask for their quota again."""
    count = min(grant.count, needed)
    return replace(grant, count=count, given_back=min(stranded, grant.count + grant.given_back - count))
