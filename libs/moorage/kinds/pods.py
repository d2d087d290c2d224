"""What holds for the pods of every kind of workload."""

from collections.abc import Iterable

from moorage.events.facts import Pod


def is_over(pod: Pod | None) -> bool:
    """True if the pod takes no room and never will. The API server does not bind a pod that is being deleted."""
    return pod is None or pod.finished or (pod.shape.terminating and not pod.node)


def needs_node(pod: Pod) -> bool:
    """True if the pod is Moorage's to schedule, and nothing but quota or room keeps it from a node."""
    return bool(pod.shape.profile) and not (pod.node or pod.gated or pod.on_hold or is_over(pod))


def last_bound(pods: Iterable[Pod]) -> Pod | None:
    """Of the pods that are on their nodes, the one with the newest stamp."""
    bound = (pod for pod in pods if pod.node and not pod.finished)
    return max(bound, key=lambda pod: (pod.stamp.at if pod.stamp else 0.0, creation_order(pod)), default=None)


def creation_order(pod: Pod) -> tuple[float, int, str]:
    return pod.created, pod.arrival, pod.id
