"""What holds for the pods of every kind of workload."""

from moorage.events.facts import Pod
from moorage.kinds.members import Members


def is_over(pod: Pod | None) -> bool:
    """True if the pod takes no room and never will. The API server does not bind a pod that is being deleted."""
    return pod is None or pod.finished or (pod.shape.terminating and not pod.node)


def needs_node(pod: Pod) -> bool:
    """True if the pod is Moorage's to schedule, and nothing but quota or room keeps it from a node."""
    return bool(pod.shape.profile) and not (pod.node or pod.gated or pod.on_hold or is_over(pod))


def is_living(pod: Pod) -> bool:
    return not is_over(pod)


def is_unfinished(pod: Pod) -> bool:
    return not pod.finished


def is_staying(pod: Pod) -> bool:
    return not (pod.finished or pod.shape.terminating)


def is_leaving(pod: Pod) -> bool:
    return pod.shape.terminating and not pod.finished


def has_succeeded(pod: Pod) -> bool:
    return pod.phase == "Succeeded"


def is_gated(pod: Pod) -> bool:
    return pod.gated


def is_on_hold(pod: Pod) -> bool:
    return pod.on_hold


def last_bound(pods: Members) -> Pod | None:
    """Of the pods that are on their nodes, the one with the newest stamp."""
    return pods.greatest(_binding_order)


def _binding_order(pod: Pod) -> object:
    return (pod.stamp.at if pod.stamp else 0.0, creation_order(pod)) if pod.node and not pod.finished else None


def creation_order(pod: Pod) -> tuple[float, int, str]:
    return pod.created, pod.arrival, pod.id
