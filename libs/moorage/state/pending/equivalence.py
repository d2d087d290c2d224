"""Equivalence classes: the queued workloads that one refusal answers for.

Most workloads wait for quota, and many differ only in things that quota never reads, such as a label or an image. So
they start out grouped by a *quota key*, and a release costs one decision for each size of workload, not one for each
workload.

Nodes do tell such workloads apart. A refusal for want of nodes is therefore stored under a *node key*, which covers
everything but the pod labels that neither the pods' own terms nor any PlacementProfile reads. Those labels can only
keep a pod off more nodes, so a refusal in which they had no part holds with any others. One in which they may have had
a part, as through a running pod's anti-affinity, is stored under the *full key*, which covers everything.

A workload's class is that of the narrowest of its keys that has a refusal on the log. The binder keeps a refusal there
for as long as its class has members.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from moorage.events.facts import ClusterQueue, PlacementProfile
from moorage.events.shape import Shape, derive, hash_of
from moorage.kinds.workload import PodSet
from moorage.model.selectors import flatten
from moorage.state.facts import Facts


class Keys(NamedTuple):
    class_key: str
    node_key: str
    full_key: str


def victims_go_by_age(queue: ClusterQueue, preemptions: int) -> bool:
    """True if two workloads that ask for the same may be allowed different victims, because one is older."""
    return bool(preemptions) or queue.spec.preemption.within_cluster_queue == "LowerOrNewerEqualPriority"


def needs_node_key(queue: ClusterQueue | None, preemptions: int) -> bool:
    """True if more than its size may decide on a workload's quota: its age, or a policy that is shown the workload."""
    if queue is None:
        return False
    chosen = queue.spec.policies
    return victims_go_by_age(queue, preemptions) or any((chosen.admission_filters, chosen.flavor_order, chosen.requeue))


def labels_read_by_profiles(profiles: Iterable[PlacementProfile]) -> frozenset[str]:
    """The keys of the pod labels by which these profiles select pods, or group replicas."""
    keys: set[str] = set()
    for spec in (each.spec for each in profiles):
        keys.update(requirement.key for requirement in flatten(spec.pod_selector) or ())
        keys.update(spec.replicas.group_by if spec.replicas else ())
    return frozenset(keys)


def labels_read_by_own_terms(shape: Shape) -> set[str]:
    selectors = *(term.peers.selector for term in shape.peer_terms), *(each.selector for each in shape.spread)
    return {requirement.key for selector in selectors for requirement in selector or ()}


def class_keys(
    facts: Facts, pod_sets: Sequence[PodSet], pods: Sequence[Shape], terms: object, lasts: float, *, by_quota: bool
) -> Keys:
    """`pods` are the shapes of the pods that exist, and `terms` all else that counts.

    How long it `lasts` decides which reserved room it may use, and so counts where nodes do.
    """
    for_nodes = terms if lasts == inf else (terms, lasts)
    shapes = {shape.key: shape for shape in (*(each.shape for each in pod_sets), *pods)}

    def key_from(shape_keys: Mapping[str, str]) -> str:
        sizes = [(shape_keys[each.shape.key], each.size) for each in pod_sets]
        # `by_quota` is hashed too, so that an edit of the queue that regroups its workloads voids their work in flight.
        return hash_of((sizes, sorted(shape_keys[each.key] for each in pods), for_nodes, not by_quota))

    node = full = key_from({key: key for key in shapes})
    if any(shape.labels for shape in shapes.values()):
        read = facts.profile_labels.union(*map(labels_read_by_own_terms, shapes.values()))
        # The keys that are read are hashed too, since lacking such a label is not the same as having any.
        node = hash_of((key_from({key: _key_with(shape, read) for key, shape in shapes.items()}), sorted(read)))
    if full in facts.refusals:
        return Keys(full, node, full)
    if node in facts.refusals or not by_quota:
        return Keys(node, node, full)
    return Keys(hash_of(([(_read_by_quota(each.shape), each.size) for each in pod_sets], terms)), node, full)


def _key_with(shape: Shape, labels: Container[str]) -> str:
    """The key that the shape would have with only these labels."""
    return derive(shape, labels={key: value for key, value in shape.labels.items() if key in labels}).key


def _read_by_quota(shape: Shape) -> object:
    """Quota does not read the placement profiles. They are here so that a pod naming a missing one is told at once.

    Nor does it read the requests and the scheduler profile, by which a refusal says that no node could ever hold a pod.
    """
    return (
        (shape.namespace, shape.local_queue, shape.charge, shape.priority, shape.placement_profiles),
        (shape.requests, shape.profile, *shape.resource_claims),
        (shape.node_selector, shape.node_affinity.required, shape.tolerations, shape.topology),
    )
