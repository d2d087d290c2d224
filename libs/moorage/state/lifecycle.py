"""The phases of an admission, the transitions between them, and each phase's deadlines.

The log stores an admission as plain fields, and this is the only file that works a phase out from them. The binder
moves an admission on with the functions here. The diagram in docs/architecture.md is drawn from `TRANSITIONS`, and
tests check that the binder makes exactly those transitions.
"""

from collections.abc import Iterable, Iterator
from enum import Enum
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.admissions import PODS_GATED, RAN_TOO_LONG, VICTIMS_DID_NOT_LEAVE, Admission
from moorage.events.facts import Pod, Terms
from moorage.kinds.pods import creation_order, is_gated, is_leaving
from moorage.kinds.workload import Workload
from moorage.model.meta import qualified
from moorage.model.queueing import Queueing
from moorage.state.facts import Facts

# How many seconds past its grace period a pod is still expected to leave: on a working node, and on one that is down.
VICTIM_SLACK = 60.0
STRANDED_AFTER = 30.0
# How many seconds a workload keeps its quota while scheduling gates keep it from running.
_GATED_SECONDS = 30.0
# And for their resource claims, which the claim controller makes more slowly than a Job makes pods.
_CLAIM_SECONDS = 240.0
# How an admission's `waiting` begins.
ADMITTED_BUT = "it is admitted, but "


class Phase(Enum):
    # Quota and nodes are promised to it, but its victims have not left yet.
    RESERVED = "Reserved"
    # It has quota but no nodes, and does not start until an autoscaler has met its ProvisioningRequests.
    REQUESTING = "Requesting"
    # It has started with quota but no nodes, which an autoscaler is to provide.
    PROVISIONING = "Provisioning"
    # It has started and has its slots. Its pods are placed together, once they have all arrived.
    AWAITING_PODS = "AwaitingPods"
    # Its first pods have been placed, or another scheduler places them. Replacements are placed one at a time.
    RUNNING = "Running"
    # It is being stopped, and keeps its quota until its pods have left their nodes.
    EVICTING = "Evicting"


# From one phase to the next, and why. None stands for having no admission.
TRANSITIONS: dict[tuple[Phase | None, Phase | None], str] = {
    (None, Phase.RESERVED): "it preempts",
    (None, Phase.REQUESTING): "it has quota, and asks for nodes",
    (None, Phase.PROVISIONING): "it has quota, but no nodes",
    (None, Phase.AWAITING_PODS): "it has quota and nodes",
    (None, Phase.RUNNING): "it is adopted, or needs no slots",
    (None, Phase.EVICTING): "it is adopted as its pods leave",
    (Phase.RESERVED, Phase.AWAITING_PODS): "its victims have left",
    (Phase.RESERVED, Phase.RUNNING): "its victims have left, and its pods exist",
    (Phase.REQUESTING, Phase.PROVISIONING): "its requests are provisioned",
    (Phase.PROVISIONING, Phase.RUNNING): "its pods fit on new nodes",
    (Phase.AWAITING_PODS, Phase.RUNNING): "all its pods have arrived",
    **{(phase, Phase.EVICTING): "preempted, or a deadline" for phase in Phase if phase is not Phase.EVICTING},
    **{(phase, None): "its pods have left" if phase is Phase.EVICTING else "it has finished" for phase in Phase},
}


def phase_of(admission: Admission) -> Phase:
    if admission.evicted:
        return Phase.EVICTING
    if is_reservation(admission):
        return Phase.REQUESTING if admission.waits_for_request else Phase.RESERVED
    if admission.placed or not admission.slots:
        return Phase.RUNNING
    for slots in admission.slots:
        if slots.nodes:
            return Phase.AWAITING_PODS
    return Phase.PROVISIONING


def is_reservation(admission: Admission) -> bool:
    """True if the workload has not started under this admission: it is Reserved or Requesting, or was until evicted."""
    return bool(admission.waits_for_request) or has_victims(admission)


def has_victims(admission: Admission) -> bool:
    """True for a reservation whose quota or nodes are not free yet."""
    return bool(admission.waits_for_workloads or admission.waits_for_pods)


def is_evicting(admission: Admission | None) -> bool:
    return admission is not None and admission.evicted is not None


def may_run(admission: Admission) -> bool:
    """True in the phases in which the workload is started and its pods may be bound."""
    return not (admission.evicted or is_reservation(admission))


def has_placed_pods(admission: Admission) -> bool:
    """True if Moorage has given pods their nodes under this admission, so that the workload must have been started."""
    return admission.placed and admission.count > 0


def with_victims_gone(admission: Admission, now: float) -> Admission:
    """Ends the phase Reserved. The workload's run time and its deadlines count from now."""
    started = replace(admission, waits_for_workloads={}, waits_for_pods=(), victims_grace=0, victims_running=0)
    return replace(started, at=now, active_since=now)


def with_victims(
    facts: Facts, admission: Admission, workloads: Iterable[str], pods: Iterable[str], now: float
) -> Admission:
    """Begins the phase Reserved, or makes it wait for others, unless there are none. Its deadline counts from now."""
    waits = {id: victim.attempt for id in workloads if (victim := facts.admissions.get(id))}
    waiting = replace(admission, waits_for_workloads=waits, waits_for_pods=tuple(pods), active_since=now)
    running = sum(not pod.shape.terminating for pod in _victims_pods(facts, waiting))
    return replace(waiting, victims_grace=_longest_grace(facts, waiting), victims_running=running)


def awaiting_nodes(admission: Admission, request: str) -> Admission:
    """Begins the phase Requesting, or says anew what it waits for."""
    return replace(admission, waits_for_request=request)


def with_nodes_provided(admission: Admission, now: float) -> Admission:
    """Ends the phase Requesting. The workload's run time and its deadlines count from now."""
    return replace(admission, waits_for_request="", at=now, active_since=now)


def without_slots(admission: Admission) -> Admission:
    """For a workload that will get no more pods."""
    return replace(admission, slots=(), order=(), unplaced=(), waiting="")


def with_pods_placed(admission: Admission) -> Admission:
    """Ends the phase Provisioning or AwaitingPods."""
    return replace(admission, placed=True, order=())


def with_readiness(admission: Admission, ready: bool, now: float) -> Admission:
    """Notes whether its pods are all ready, for the two deadlines of waitForPodsReady."""
    if ready:
        return replace(admission, was_ready=True, unready_at=None)
    return replace(admission, unready_at=now) if admission.was_ready and admission.unready_at is None else admission


def starts_by(admission: Admission) -> float:
    """When its run time began to count, or at the latest will. Nobody knows how long an autoscaler will take."""
    if admission.waits_for_request:
        return inf
    return admission.active_since + admission.victims_grace if admission.victims_grace else admission.at


def enforced_seconds(terms: Terms, default: int) -> int:
    """The limit, summed over admissions, at which Moorage evicts the work. 0 if there is none."""
    return min(terms.max_seconds, default) or terms.max_seconds or default


class Deadline(NamedTuple):
    """When a workload is to be evicted if nothing changes, and what it is then told."""

    at: float
    reason: str
    message: str


def next_deadline(facts: Facts, queueing: Queueing, workload: Workload, admission: Admission) -> Deadline | None:
    """For any phase but Evicting. `admission` may be newer than the workload's own."""
    deadlines = *_stop_requests(facts, workload, admission), *_waits(facts, queueing, workload, admission)
    return min(deadlines, default=None)


def victims_deadline(facts: Facts, queueing: Queueing, admission: Admission) -> Deadline:
    """For the phase Reserved. The binder renews it if any victim has begun to leave in the meantime."""
    grace = min(admission.victims_grace or _longest_grace(facts, admission), queueing.max_victim_grace_period)
    message = "The work that it preempted has not left"
    return Deadline(admission.active_since + grace + VICTIM_SLACK, VICTIMS_DID_NOT_LEAVE, message)


def provisioning_timeouts(facts: Facts, admission: Admission) -> dict[str, float]:
    """The admission's autoscaled flavors, and the seconds that each has to provide nodes."""
    flavors = filter(None, map(facts.flavors.get, admission.flavors))
    if admission.waits_for_request:
        # An autoscaler may keep a request in its own queue for days, and fails it when it gives up.
        flavors = filter(lambda each: each.spec.provisioning and each.spec.provisioning_timeout, flavors)
    return {each.id: each.spec.provisioning_seconds for each in flavors if each.spec.autoscaled}


def nodes_deadline(facts: Facts, admission: Admission) -> Deadline | None:
    """For the phases Requesting and Provisioning."""
    if not (timeouts := provisioning_timeouts(facts, admission)):
        return None
    message = f"No nodes came in time for flavor {', '.join(timeouts)}"
    return Deadline(admission.active_since + min(timeouts.values()), "ProvisioningTimeout", message)


def _waits(facts: Facts, queueing: Queueing, workload: Workload, admission: Admission) -> Iterator[Deadline]:
    phase, since = phase_of(admission), admission.active_since
    if phase is Phase.RESERVED:
        yield victims_deadline(facts, queueing, admission)
        return
    yield from _gates(queueing, workload, admission)
    if phase is Phase.REQUESTING:
        yield from filter(None, [nodes_deadline(facts, admission)])
        return
    if seconds := enforced_seconds(workload.object.terms, admission.default_seconds):
        left = seconds - facts.ran_seconds(admission.id)
        yield Deadline(admission.at + left, RAN_TOO_LONG, f"It has run for its maximum of {seconds} seconds")
    if phase is Phase.PROVISIONING and (late := nodes_deadline(facts, admission)):
        yield late
        return
    # A workload that was adopted before it had any pods is Provisioning too, but waits for no autoscaler.
    if phase is not Phase.RUNNING:
        yield _arrival(queueing, workload, admission)
    elif admission.unplaced and admission.waiting:
        yield from _outside_its_domain(facts, queueing, workload, admission)
    if wait := queueing.wait_for_pods_ready:
        if not admission.was_ready:
            message = f"Its pods were not ready in {wait.timeout:g} seconds"
            yield Deadline(since + wait.timeout, "PodsReadyTimeout", message)
        elif admission.unready_at is not None and wait.recovery_timeout:
            message = f"Its pods did not recover in {wait.recovery_timeout:g} seconds"
            yield Deadline(admission.unready_at + wait.recovery_timeout, "PodsReadyTimeout", message)


def _arrival(queueing: Queueing, workload: Workload, admission: Admission) -> Deadline:
    """The deadline moves on with each pod that comes, since a controller makes only a few dozen a second."""
    seconds, since = queueing.arrival_deadline, admission.active_since
    created = sorted(pod.created for pod in workload.living)[: admission.count]
    # Pods that are deleted and made again are no progress, so each pod that is there buys only so much time.
    latest = min(max(since, *created), since + len(created) * seconds) if created else since
    message = f"Its pods were not all placed within {seconds:g} seconds: {len(created)} of {admission.count} had come"
    return Deadline(latest + seconds, "PodsDidNotArrive", message)


def _outside_its_domain(
    facts: Facts, queueing: Queueing, workload: Workload, admission: Admission
) -> Iterator[Deadline]:
    """A pod that must stay in a topology domain may never find room there, while its gang could run in another."""
    tied = {grant.pod_set_name for grant in admission.grants if grant.is_tied}
    waiting = (pod for pod in map(workload.pods.get, admission.unplaced) if pod and not pod.node)
    since = [pod.created for pod in waiting if workload.kind.pod_set_of(pod) in tied]
    # The room of a pod that is being deleted may be all that it waits for.
    leaving = workload.pods.where(is_leaving).values()
    if since and not any(pod.node and pod.id not in facts.overdue and not facts.is_down(pod.node) for pod in leaving):
        seconds, why = queueing.arrival_deadline, admission.waiting.removeprefix(ADMITTED_BUT)
        message = f"Its topology domain had no room for a replacement within {seconds:g} seconds: {why}"
        yield Deadline(max(min(since), admission.active_since) + seconds, "NodeFailures", message)


def _gates(queueing: Queueing, workload: Workload, admission: Admission) -> Iterator[Deadline]:
    if not workload.pods.where(is_gated):
        return
    living = workload.living
    gated = [pod for pod in living if pod.gated]
    if gated and len(living) - len(gated) < admission.count and not any(pod.node for pod in living):
        first = min(gated, key=creation_order)
        patience = _CLAIM_SECONDS if first.awaits else _GATED_SECONDS
        at = max(admission.active_since, first.created) + min(patience, queueing.arrival_deadline)
        # Another scheduler would bind the pods as soon as their gates went, so those cannot be left without quota.
        reason = PODS_GATED if workload.kind.takes_slots(workload) else "PodsDidNotArrive"
        cause = f"a resource claim: {first.awaits}" if first.awaits else "a scheduling gate"
        yield Deadline(at, reason, f"Pod {first.name} is held back by {cause}")


def _victims_pods(facts: Facts, admission: Admission) -> Iterator[Pod]:
    uids = (*(uid for id in admission.waits_for_workloads for uid in facts.pods_of(id)), *admission.waits_for_pods)
    return (pod for pod in map(facts.pods.get, uids) if pod and not pod.finished)


def _longest_grace(facts: Facts, admission: Admission) -> int:
    return max((pod.grace_seconds for pod in _victims_pods(facts, admission)), default=0)


def _stop_requests(facts: Facts, workload: Workload, admission: Admission) -> Iterator[Deadline]:
    """Somebody has asked for the workload to stop, so these are due at once, in every phase."""
    if workload.kind.is_on_hold(workload):
        yield Deadline(0.0, "Deactivated", "It has the hold annotation")
    if workload.kind.was_stopped_by_owner(workload):
        yield Deadline(0.0, "Suspended", "It was suspended; the hold annotation would also keep it out of its queue")
    queue = facts.cluster_queues.get(admission.cluster_queue)
    if queue and queue.spec.stop_policy == "HoldAndDrain":
        yield Deadline(0.0, "ClusterQueueStopped", f"ClusterQueue {queue.id} is being drained")
    local = facts.local_queues.get(qualified(admission.namespace, admission.local_queue))
    if local and local.spec.stop_policy == "HoldAndDrain":
        yield Deadline(0.0, "LocalQueueStopped", f"LocalQueue {local.id} is being drained")
