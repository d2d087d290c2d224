"""The conditions and Events that people and autoscalers read, worded as kube-scheduler words them."""

from moorage.events.decisions import Eviction
from moorage.events.facts import Flaw, Pod
from moorage.events.writes import Announce, EventType, MarkPod
from moorage.kinds.workload import WorkloadObject
from moorage.model.names import SCHEDULER
from moorage.model.pods import Condition


def scheduled(pod: Pod, node: str, now: float) -> Announce:
    note = f"Successfully assigned {pod.shape.namespace}/{pod.name} to {node}"
    return Announce(pod.ref, "Normal", "Scheduled", "Binding", note, pod.shape.profile, now)


def failed_scheduling(pod: Pod, message: str, now: float) -> Announce:
    return Announce(pod.ref, "Warning", "FailedScheduling", "Scheduling", message, pod.shape.profile, now)


def mark_unscheduled(pod: Pod, reason: str, message: str, now: float, nominated_node: str = "") -> MarkPod:
    """The write carries the pod's resourceVersion, so it can never land on a pod that has been bound since."""
    return MarkPod(
        pod.ref,
        Condition("PodScheduled", "False", reason, message),
        at=now,
        transition=pod.scheduled is None or pod.scheduled.status != "False",
        version=pod.version,
        nominated_node=None if nominated_node == pod.nominated_node else nominated_node,
    )


def mark_victim(victim: Pod, eviction: Eviction, now: float) -> MarkPod:
    message = eviction.message or f"{eviction.profile}: preempting to accommodate a higher priority pod"
    reason = "PreemptionByScheduler" if eviction.preemptor else "EvictionByQueue"
    return MarkPod(victim.ref, Condition("DisruptionTarget", "True", reason, message), now, True)


def preempted(victim: Pod, eviction: Eviction, preemptor: Pod | None, now: float) -> Announce:
    if eviction.message:
        return Announce(victim.ref, "Warning", "Evicted", "Evicting", eviction.message, SCHEDULER, now)
    note = f"Preempted by {'pod' if preemptor else 'workload'} {eviction.preemptor} on node {eviction.node}"
    related = preemptor.ref if preemptor else None
    return Announce(victim.ref, "Normal", "Preempted", "Preempting", note, eviction.profile, now, related)


def workload_event(on: WorkloadObject, type: EventType, reason: str, note: str, now: float) -> Announce:
    return Announce(on.ref, type, reason, "Queueing", note, on.shape.profile, now)


def flawed(flaw: Flaw, now: float) -> Announce:
    return Announce(flaw.object, "Warning", "Refused", "Reading", flaw.message, SCHEDULER, now)
