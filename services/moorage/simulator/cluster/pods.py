"""Reading and changing a pod's status."""

from msgspec.structs import replace

from moorage.model.names import COMPLETION_INDEX
from moorage.model.pods import Condition, Pod, PodStatus

SCHEDULED = "PodScheduled"
READY = Condition("Ready", "True")
_GATED = Condition(SCHEDULED, "False", "SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates")


def finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def active(pod: Pod | None) -> bool:
    """Whether it exists and has neither finished nor been deleted."""
    return pod is not None and pod.metadata.deletion_timestamp is None and not finished(pod)


def ready(pod: Pod | None) -> bool:
    return pod is not None and READY in pod.status.conditions and active(pod)


def disrupted(old: Pod | None, new: Pod | None) -> bool:
    """Whether this change deleted it before it had finished."""
    return active(old) and (new is None or new.metadata.deletion_timestamp is not None)


def claim_keys(pod: Pod) -> list[tuple[str, str]]:
    """The namespace and name of each resource claim that the pod names, or that has been made for it."""
    extended = pod.status.extended_resource_claim_status
    names = [each.resource_claim_name for each in (*pod.spec.resource_claims, *pod.status.resource_claim_statuses)]
    names.append(extended.resource_claim_name if extended else "")
    return [(pod.metadata.namespace, name) for name in dict.fromkeys(names) if name]


def completion_index(pod: Pod) -> int | None:
    text = pod.metadata.labels.get(COMPLETION_INDEX) or pod.metadata.annotations.get(COMPLETION_INDEX, "")
    return int(text) if text.isdecimal() and len(text) <= 10 else None


def with_conditions(status: PodStatus, *conditions: Condition) -> tuple[Condition, ...]:
    if not status.conditions:
        return conditions
    return (*_without(status, *(condition.type for condition in conditions)), *conditions)


def with_initial_status(pod: Pod) -> Pod:
    """What another scheduler said of a pending pod is dropped, so that it is never taken for a result."""
    if pod.spec.node_name or not (pod.status.conditions or pod.spec.scheduling_gates):
        return pod
    conditions = with_conditions(pod.status, _GATED) if pod.spec.scheduling_gates else _without(pod.status, SCHEDULED)
    return replace(pod, status=replace(pod.status, conditions=conditions))


def _without(status: PodStatus, *names: str) -> tuple[Condition, ...]:
    return tuple(condition for condition in status.conditions if condition.type not in names)
