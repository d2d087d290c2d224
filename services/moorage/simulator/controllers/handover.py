"""Hands the pods of a dump to the simulated operator, which knows no Jobs, StatefulSets or RayClusters between."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.model.adapters import OperatorObject
from moorage.model.controllers import Job, ReplicaSet, StatefulSet
from moorage.model.meta import Object, OwnerReference
from moorage.model.pods import Pod
from moorage.rules.mutation import DEEPEST_OWNER
from moorage.rules.stages import queues_its_jobs
from moorage.simulator.cluster.operated import Operated, is_queued
from moorage.simulator.cluster.store import Key, key_of
from moorage.simulator.controllers.base import owned_by


class Handover(NamedTuple):
    # In place of each object: itself, the same pod with a new controller, or None if it only stood between.
    objects: list[Object | None]
    # The objects that the simulated operator is to run, by kind and key.
    operated: set[tuple[str, Key]]


def hand_over(objects: Sequence[Object], operated: Operated) -> Handover:
    """An object that is in no queue and has made Jobs or the like leaves its pods to those, which may be queued."""
    own = [item for item in objects if isinstance(item, OperatorObject) and operated.adapter_of(item)]
    if not own:
        return Handover(list(objects), set())
    lineage = _Lineage(objects, operated)
    between = [item for item in objects if isinstance(item, Job | StatefulSet | ReplicaSet | OperatorObject)]
    delegating = {_name_of(owner) for item in between for owner in lineage.above(item)}
    runs = {
        _name_of(item)
        for item in own
        if is_queued(item) or not (_name_of(item) in delegating or queues_its_jobs(operated.reading(item)))
    }
    result: list[Object | None] = []
    for item in objects:
        top = next((owner for owner in reversed(lineage.above(item)) if _name_of(owner) in runs), None)
        if top and isinstance(item, Pod):
            others = tuple(each for each in item.metadata.owner_references if not each.controller)
            result.append(replace(item, metadata=replace(item.metadata, owner_references=others + owned_by(top))))
        else:
            result.append(None if top and isinstance(item, Job | StatefulSet | ReplicaSet | OperatorObject) else item)
    return Handover(result, runs)


class _Lineage:
    def __init__(self, objects: Sequence[Object], operated: Operated) -> None:
        self._objects = {_name_of(item): item for item in objects}
        self._adapters = operated.adapters

    def above(self, item: Object) -> list[Object]:
        """Its controller, that one's controller, and so on."""
        found: list[Object] = []
        while len(found) < DEEPEST_OWNER and (ref := item.metadata.controller):
            owner = self._objects.get((ref.kind, (item.metadata.namespace, ref.name)))
            if owner and owner.metadata.uid and ref.uid not in ("", owner.metadata.uid):
                break
            if not (owner := owner or self._past_missing(item, ref)):
                break
            found.append(item := owner)
        return found

    def _past_missing(self, item: Object, ref: OwnerReference) -> Object | None:
        """A dump such as `kubectl get jobsets,pods` lacks what stands between. Operators name that after the object."""
        if ref.kind not in ("Job", "StatefulSet", "Pod", *self._adapters):
            return None
        namespace, labels = item.metadata.namespace, item.metadata.labels
        for kind, adapter in self._adapters.items():
            if adapter.name_label:
                name = labels.get(adapter.name_label, "")
            else:
                name = ref.name if ref.kind == "Job" else ref.name.rpartition("-")[0]
            if kind != ref.kind and (owner := self._objects.get((kind, (namespace, name)))):
                return owner
        return None


def _name_of(item: Object) -> tuple[str, Key]:
    return type(item).__name__, key_of(item)
