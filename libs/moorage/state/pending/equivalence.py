"""Equivalence classes: the queued workloads that one refusal answers for.

Most workloads wait for quota, and many differ only in things that quota never reads, such as a label or an image. So
they start out grouped by a *quota key*, and a release costs one decision for each size of workload, not one for each
workload.

Nodes do tell such workloads apart. A refusal for want of nodes is therefore stored under a *full key*, which covers
everything. While that refusal is on the log, the workloads with that full key form a class of their own. The binder
keeps it there for as long as any of them is pending.
"""

from collections.abc import Container, Iterable, Sequence

from moorage.events.facts import ClusterQueue
from moorage.events.shape import Shape, hash_of
from moorage.kinds.workload import PodSet


def victims_go_by_age(queue: ClusterQueue, preemptions: int) -> bool:
    """True if two workloads that ask for the same may be allowed different victims, because one is older."""
    return bool(preemptions) or queue.spec.preemption.within_cluster_queue == "LowerOrNewerEqualPriority"


def needs_full_key(queue: ClusterQueue | None, preemptions: int) -> bool:
    """True if more than its size may decide on a workload's quota: its age, or a policy that is shown the workload."""
    if queue is None:
        return False
    chosen = queue.spec.policies
    return victims_go_by_age(queue, preemptions) or any((chosen.admission_filters, chosen.flavor_order, chosen.requeue))


def class_keys(
    pod_sets: Sequence[PodSet], pod_keys: Iterable[str], terms: object, refusals: Container[str], *, always_full: bool
) -> tuple[str, str]:
    """A workload's class key and full key. `pod_keys` are its pods' shape keys, and `terms` all else that counts."""
    # `always_full` is hashed too, so that an edit of the queue that regroups its workloads voids their work in flight.
    full = hash_of(([(each.shape.key, each.size) for each in pod_sets], sorted(pod_keys), terms, always_full))
    if always_full or full in refusals:
        return full, full
    return hash_of(([(_read_by_quota(each.shape), each.size) for each in pod_sets], terms)), full


def _read_by_quota(shape: Shape) -> object:
    """Quota does not read the placement profiles. They are here so that a pod naming a missing one is told at once."""
    return (
        (shape.namespace, shape.local_queue, shape.charge, shape.priority, shape.placement_profiles),
        (shape.node_selector, shape.node_affinity.required, shape.tolerations),
    )
