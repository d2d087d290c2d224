"""Joins pods to the controllers that arrive with them, so that no controller makes a pod it already has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from moorage.model.controllers import DaemonSet, Deployment, ReplicaSet, Replicated, StatefulSet, selector_of
from moorage.model.meta import Object
from moorage.model.pods import Pod
from moorage.simulator.cluster.pods import active
from moorage.simulator.cluster.selector_index import SelectorIndex
from moorage.simulator.cluster.store import Key, key_of
from moorage.simulator.controllers.base import owned_by
from moorage.simulator.controllers.replicas import TEMPLATE_HASH, replica_set

_ADOPTING = Replicated | DaemonSet


def adopt(objects: Sequence[Object]) -> list[Object]:
    """A pod or ReplicaSet that has no controller gets the first whose selector matches it."""
    owners: defaultdict[type[Object], SelectorIndex[Object]] = defaultdict(SelectorIndex)
    for item in objects:
        if isinstance(item, _ADOPTING) and item.metadata.name and (selector := selector_of(item.spec)):
            owners[ReplicaSet if isinstance(item, Deployment) else Pod].add(item.metadata.namespace, selector, item)

    def adopted(item: Object) -> Object:
        metadata = item.metadata
        if type(item) in owners and metadata.controller is None:
            for owner in owners[type(item)].matching(metadata):
                if not isinstance(owner, StatefulSet) or metadata.name.rpartition("-")[0] == owner.metadata.name:
                    references = metadata.owner_references + owned_by(owner)
                    return replace(item, metadata=replace(metadata, owner_references=references))
        return item

    return [adopted(item) for item in objects]


def missing_replica_sets(objects: Sequence[Object]) -> list[ReplicaSet]:
    """Those between the Deployments and the pods of a dump such as `kubectl get deployments,pods`."""
    deployments = {key_of(item): item for item in objects if isinstance(item, Deployment)}
    if not deployments:
        return []
    present = {key_of(item) for item in objects if isinstance(item, ReplicaSet)}
    pods: defaultdict[tuple[Key, str], int] = defaultdict(int)
    for pod in objects:
        if isinstance(pod, Pod) and (owner := pod.metadata.controller) and owner.kind == "ReplicaSet":
            namespace, (name, _, template_hash) = pod.metadata.namespace, owner.name.rpartition("-")
            if (
                (namespace, name) in deployments
                and (namespace, owner.name) not in present
                and pod.metadata.labels.get(TEMPLATE_HASH) == template_hash
            ):
                pods[(namespace, name), template_hash] += active(pod)
    return [replica_set(deployments[key], template_hash, count) for (key, template_hash), count in pods.items()]


def parents(objects: Iterable[Object]) -> set[tuple[str, Key]]:
    """The kind and key of each controller that one of them names."""
    return {
        (owner.kind, (item.metadata.namespace, owner.name)) for item in objects if (owner := item.metadata.controller)
    }
