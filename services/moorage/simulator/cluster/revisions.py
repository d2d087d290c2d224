"""Later versions of objects, and their deletion."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from moorage.model.adapters import OperatorObject
from moorage.model.controllers import Job
from moorage.model.devices import ResourceClaim
from moorage.model.field_paths import steps_of, with_value
from moorage.model.meta import Json, Object, ObjectMeta
from moorage.model.names import ADMISSION, ARRIVAL, ATTEMPT, SIMULATE_ORPHAN, WAITING
from moorage.model.pods import Pod, PodSpec
from moorage.simulator.cluster import kubelet, resource_claims
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.store import Key, Store, key_of


class Revisions:
    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        # By kind and key, the pods that go with each Job or operator's object.
        self._dependents: defaultdict[tuple[str, Key], dict[Key, None]] = defaultdict(dict)
        store.listen(Pod, self._pod_changed)

    def update(self, version: Object) -> bool:
        """Returns False if there is nothing to update."""
        store = self._store
        if (current := store.get(type(version), key_of(version))) is None:
            return False
        metadata = _relabelled(current.metadata, version.metadata)
        if isinstance(current, Job) and isinstance(version, Job):
            # Only a waiting Job takes the new spec. A started one keeps the spec that it was admitted with.
            waits = current.spec.suspend and ADMISSION not in metadata.annotations
            store.update(current, metadata, spec=replace(version.spec, suspend=True) if waits else current.spec)
        elif isinstance(current, OperatorObject) and isinstance(version, OperatorObject):
            store.update(current, metadata, spec=self._operated_spec(current, version))
        elif isinstance(current, Pod) and isinstance(version, Pod):
            store.update(current, metadata, spec=_mutable_part(current.spec, version.spec))
        elif isinstance(current, ResourceClaim):
            # Its spec is immutable, and its status is not its author's.
            store.update(current, metadata)
        else:
            store.supersede(current, replace(version, metadata=metadata))
        return True

    def _operated_spec(self, current: OperatorObject, version: OperatorObject) -> Json:
        """Whether it is suspended stays as it is."""
        if (adapter := self._store.operated.adapter_of(current)) is None or not adapter.suspend:
            return version.spec
        suspended = self._store.operated.reading(current).suspended
        spec: Json = with_value(version.spec, steps_of(adapter.suspend)[1:], suspended)
        return spec

    def delete(self, item: Object) -> None:
        """It goes at once, unless it is a resource claim in use.

        Its pods have their grace period, or lose their owner first if it orphans them.
        """
        store = self._store
        if (current := store.get(type(item), key_of(item))) is None:
            return
        if isinstance(current, ResourceClaim):
            resource_claims.delete(current, store, self._agenda)
            return
        keys = self._dependents.get((type(item).__name__, key_of(item)), {})
        pods = [pod for key in keys if (pod := store.get(Pod, key))]
        if current.metadata.annotations.get(SIMULATE_ORPHAN) == "true":
            delete_orphaning(current, pods, store, self._agenda)
            return
        store.remove(current)
        for pod in pods:
            kubelet.delete(pod, store, self._agenda)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and old.metadata.owner_references is new.metadata.owner_references:
            return
        if old and (job := self._owner_of(old)):
            del self._dependents[job][key_of(old)]
        if new and (job := self._owner_of(new)):
            self._dependents[job][key_of(new)] = None

    def _owner_of(self, pod: Pod) -> tuple[str, Key] | None:
        owner = pod.metadata.controller
        can_go = owner and (owner.kind == "Job" or owner.kind in self._store.operated.adapters)
        return (owner.kind, (pod.metadata.namespace, owner.name)) if owner and can_go else None


def delete_orphaning(owner: Object, pods: Iterable[Pod], store: Store, agenda: Agenda) -> None:
    """As `kubectl delete --cascade=orphan` does: the owner is marked as deleted, loses its pods, and goes."""
    owner = store.update(owner, replace(owner.metadata, deletion_timestamp=agenda.timestamp()))
    for pod in pods:
        others = tuple(each for each in pod.metadata.owner_references if not each.controller)
        store.update(pod, replace(pod.metadata, owner_references=others))
    store.remove(owner)


def _relabelled(current: ObjectMeta, version: ObjectMeta) -> ObjectMeta:
    moorages = {
        key: current.annotations[key] for key in (ADMISSION, ARRIVAL, ATTEMPT, WAITING) if key in current.annotations
    }
    return replace(current, labels=version.labels, annotations=version.annotations | moorages)


def _mutable_part(current: PodSpec, version: PodSpec) -> PodSpec:
    """A pod can be resized, and can lose gates."""
    gates = tuple(gate for gate in current.scheduling_gates if gate in version.scheduling_gates)
    return replace(current, containers=version.containers, scheduling_gates=gates)
