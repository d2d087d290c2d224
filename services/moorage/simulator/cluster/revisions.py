"""Later versions of objects, and their deletion."""

from collections import defaultdict

from msgspec.structs import replace

from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.meta import Object, ObjectMeta
from moorage.model.names import ADMISSION, WAITING
from moorage.model.pods import Pod, PodSpec
from moorage.simulator.cluster import kubelet
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.store import Key, Store, key_of


class Revisions:
    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        # The pods that go with each Node and Job.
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
        elif isinstance(current, Pod) and isinstance(version, Pod):
            store.update(current, metadata, spec=_mutable_part(current.spec, version.spec))
        else:
            store.supersede(current, replace(version, metadata=metadata))
        return True

    def delete(self, item: Object) -> None:
        """It goes at once, as do a node's pods. A Job's pods have their grace period."""
        store = self._store
        if (current := store.get(type(item), key_of(item))) is None:
            return
        store.remove(current)
        for key in list(self._dependents.get((type(item).__name__, key_of(item)), ())):
            if pod := store.get(Pod, key):
                if isinstance(item, Node):
                    store.remove(pod)
                else:
                    kubelet.delete(pod, store, self._agenda)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) is None:
            return
        parents = [("Node", ("", pod.spec.node_name))] if pod.spec.node_name else []
        if owner := pod.metadata.controller:
            parents.append((owner.kind, (pod.metadata.namespace, owner.name)))
        for parent in parents:
            if new:
                self._dependents[parent][key_of(pod)] = None
            else:
                self._dependents[parent].pop(key_of(pod), None)


def _relabelled(current: ObjectMeta, version: ObjectMeta) -> ObjectMeta:
    moorages = {key: current.annotations[key] for key in (ADMISSION, WAITING) if key in current.annotations}
    return replace(current, labels=version.labels, annotations=version.annotations | moorages)


def _mutable_part(current: PodSpec, version: PodSpec) -> PodSpec:
    """A pod can be resized, and can lose gates."""
    gates = tuple(gate for gate in current.scheduling_gates if gate in version.scheduling_gates)
    return replace(current, containers=version.containers, scheduling_gates=gates)
