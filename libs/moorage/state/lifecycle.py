"""The reasons to evict an admitted workload, other than preemption, and when each falls due."""

from collections.abc import Iterator
from typing import NamedTuple

from moorage.events.admissions import Admission
from moorage.events.facts import Job, Pod
from moorage.model.duration import parse_duration
from moorage.model.meta import qualified
from moorage.model.queueing import Queueing
from moorage.state.fold import State

# A Job that is evicted for one of these is put on hold, until its owner takes the annotation off.
DEACTIVATING = ("MaximumExecutionTimeExceeded", "RequeuingLimitExceeded")
# After these it backs off.
FALSE_STARTS = ("PodsReadyTimeout", "PodsDidNotArrive", "PodsDidNotFit")

# How long past their grace period a preemptor waits for its victims.
VICTIM_SLACK = 60.0


class Limit(NamedTuple):
    at: float
    reason: str
    message: str


def has_stamp_of(job: Job, admission: Admission) -> bool:
    return job.stamp is not None and (job.stamp.attempt, job.stamp.at) == (admission.attempt, admission.at)


def provisioning(state: State, admission: Admission) -> dict[str, float]:
    """While it waits for its first nodes: its autoscaled flavors, and the seconds that each is given."""
    if admission.placed or any(slots.nodes for slots in admission.slots):
        return {}
    flavors = (state.flavors.get(name) for grant in admission.grants for name in grant.flavors.values())
    return {f.id: parse_duration(f.spec.provisioning_timeout) for f in flavors if f and f.spec.autoscaled}


def limits(state: State, queueing: Queueing, admission: Admission, subject: Job | Pod, held: bool) -> Iterator[Limit]:
    yield from _orders(state, admission, subject, held)
    since = admission.active_since
    if admission.is_claim:
        victims = (pod for id in admission.waits_for_workloads for pod in state.members.members(id).values())
        pods = (*victims, *filter(None, map(state.pods.get, admission.waits_for_pods)))
        grace = max((pod.grace_seconds for pod in pods), default=0)
        yield Limit(since + grace + VICTIM_SLACK, "VictimsDidNotLeave", "The work that it preempted has not left")
        return
    if seconds := subject.terms.max_seconds:
        attempt = state.attempts.get(admission.id)
        left = seconds - (attempt.ran_seconds if attempt else 0.0)
        yield Limit(admission.at + left, DEACTIVATING[0], f"It has run for its maximum of {seconds} seconds")
    if admission.slots and not admission.placed:
        if timeouts := provisioning(state, admission):
            message = f"No nodes came in time for flavor {', '.join(timeouts)}"
            yield Limit(since + min(timeouts.values()), "ProvisioningTimeout", message)
            return
        message = f"Its pods were not all placed within {queueing.arrival_deadline:g} seconds"
        yield Limit(since + queueing.arrival_deadline, "PodsDidNotArrive", message)
    if wait := queueing.wait_for_pods_ready:
        if not admission.was_ready:
            yield Limit(
                since + wait.timeout, "PodsReadyTimeout", f"Its pods were not ready in {wait.timeout:g} seconds"
            )
        elif admission.unready_at is not None and wait.recovery_timeout:
            message = f"Its pods did not recover in {wait.recovery_timeout:g} seconds"
            yield Limit(admission.unready_at + wait.recovery_timeout, "PodsReadyTimeout", message)


def _orders(state: State, admission: Admission, subject: Job | Pod, held: bool) -> Iterator[Limit]:
    """What someone has asked for, and so is due at once."""
    if held:
        yield Limit(0.0, "Deactivated", "It has the hold annotation")
    if isinstance(subject, Job) and subject.suspended and has_stamp_of(subject, admission):
        yield Limit(0.0, "Suspended", "It was suspended; the hold annotation would also keep it out of its queue")
    queue = state.cluster_queues.get(admission.cluster_queue)
    if queue and queue.spec.stop_policy == "HoldAndDrain":
        yield Limit(0.0, "ClusterQueueStopped", f"ClusterQueue {queue.id} is being drained")
    local = state.local_queues.get(qualified(admission.namespace, admission.local_queue))
    if local and local.spec.stop_policy == "HoldAndDrain":
        yield Limit(0.0, "LocalQueueStopped", f"LocalQueue {local.id} is being drained")
