"""Which queued workloads one refusal answers for.

Most wait for quota, and many differ only in what quota never reads, such as a label or an image. So they start as twins
of all that quota cannot tell apart, and a release costs one judgement for each size of workload, not one for each.
Nodes do tell them apart. Such a refusal bears the full digest, and while it is on the log those with that digest are
twins of each other only. It stays there for as long as any of them waits.
"""

from collections.abc import Container, Iterable, Sequence
from hashlib import blake2b

import msgspec

from moorage.events.facts import ClusterQueue
from moorage.events.shape import Shape
from moorage.state.pending.workload import PodSet

_canonical = msgspec.json.Encoder(order="deterministic").encode


def is_particular(queue: ClusterQueue | None, preemptions: int) -> bool:
    """Whether more than its size may decide on its quota: a policy that is shown it, or victims that go by age."""
    if queue is None:
        return False
    policies = queue.spec.policies
    by_age = preemptions or queue.spec.preemption.within_cluster_queue == "LowerOrNewerEqualPriority"
    return bool(by_age or policies.admission_filters or policies.flavor_order or policies.requeue)


def class_keys(
    pod_sets: Sequence[PodSet], members: Iterable[str], terms: object, refusals: Container[str], *, particular: bool
) -> tuple[str, str]:
    """A Workload's `digest` and `finer_digest`. `members` are the digests of its pods, and `terms` all the rest."""
    # With `particular` in it, an edit of the queue that regroups its workloads also voids the work in flight for them.
    full = _digest([(each.shape.key, each.size) for each in pod_sets], sorted(members), terms, particular)
    if particular or full in refusals:
        return full, ""
    return _digest([(_for_quota(each.shape), each.size) for each in pod_sets], terms), full


def _for_quota(shape: Shape) -> object:
    """What an offer depends on. With the profiles, a pod that names a missing one hears of that at once."""
    return (
        (shape.namespace, shape.local_queue, shape.charge, shape.priority, shape.placement_profiles),
        (shape.node_selector, shape.node_affinity.required, shape.tolerations),
    )


def _digest(*alike: object) -> str:
    return blake2b(_canonical(alike), digest_size=16).hexdigest()
