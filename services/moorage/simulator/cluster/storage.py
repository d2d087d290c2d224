"""The PersistentVolume controller, and a provisioner for every class that names one."""

from collections import defaultdict
from collections.abc import Container

from msgspec.structs import replace
from sortedcontainers import SortedList

from moorage.model.cluster import Node
from moorage.model.disks import MIGRATED_TO
from moorage.model.meta import ObjectMeta, Ref
from moorage.model.names import BETA_CLASS, BIND_COMPLETED, NO_PROVISIONER, SELECTED_NODE, ZONE
from moorage.model.quantity import Quantity, amount
from moorage.model.selectors import NodeSelector, NodeSelectorTerm, flatten, having, matches
from moorage.model.storage import (
    ClaimRef,
    CSISource,
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeSpec,
    StorageClass,
    StorageStatus,
    VolumeNodeAffinity,
)
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.store import Key, Store, key_of

PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_AVAILABLE, _BOUND, _RELEASED = (StorageStatus(phase) for phase in ("Available", "Bound", "Released"))


def claim_ref(claim: Ref) -> ClaimRef:
    return ClaimRef(claim.namespace, claim.name, claim.uid)


class Storage:
    def __init__(self, store: Store, agenda: Agenda, dumped_uids: Container[str]) -> None:
        self._dumped_uids = dumped_uids
        self._store = store
        self._agenda = agenda
        # Size and name of the volumes that no volume claim has, by class.
        self._free: defaultdict[str, SortedList[tuple[int, str]]] = defaultdict(SortedList)
        # Names of volumes, by the volume claim that they point at.
        self._reserved: dict[Key, str] = {}
        self._unbound: dict[Key, None] = {}
        store.listen(PersistentVolumeClaim, self._volume_claim_changed)
        store.listen(PersistentVolume, self._volume_changed)
        store.listen(StorageClass, lambda old, new: agenda.soon(self._retry_unbound, None))

    def _volume_claim_changed(self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None) -> None:
        if new is None:
            if old is not None:
                self._release(old)
        elif not (new.spec.volume_name and BIND_COMPLETED in new.metadata.annotations and new.status == _BOUND):
            self._unbound[key_of(new)] = None
            self._agenda.soon(self._sync_volume_claim, key_of(new))
        else:
            self._unbound.pop(key_of(new), None)

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if old is not None and old.spec.claim_ref is None:
            self._free[_class_name(old)].discard(_entry(old))
        if new is None:
            return
        if not new.status.phase:
            self._agenda.soon(self._make_available, key_of(new))
        if wanted := new.spec.claim_ref:
            self._reserved[wanted.namespace, wanted.name] = new.metadata.name
            self._agenda.soon(self._sync_volume_claim, (wanted.namespace, wanted.name))
        else:
            self._free[_class_name(new)].add(_entry(new))
            self._agenda.soon(self._retry_unbound, None)

    def _make_available(self, key: Key) -> None:
        if (volume := self._store.get(PersistentVolume, key)) and not volume.status.phase:
            self._store.update(volume, status=_AVAILABLE)

    def _retry_unbound(self, _: None) -> None:
        for key in list(self._unbound):
            self._sync_volume_claim(key)

    def _sync_volume_claim(self, key: Key) -> None:
        claim = self._store.get(PersistentVolumeClaim, key)
        if claim and key in self._unbound and (volume := self._volume_for(claim)):
            self._bind(claim, volume)

    def _volume_for(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        if claim.spec.volume_name:
            volume = self._volume(claim.spec.volume_name)
            if volume and volume.spec.claim_ref is None:
                return volume if BIND_COMPLETED in claim.metadata.annotations or _suits(volume, claim) else None
            return volume if volume and _points_at(volume, claim) else None
        volume = self._volume(self._reserved.get(key_of(claim), ""))
        if volume and _points_at(volume, claim) and _satisfies(volume, claim):
            return volume
        storage_class = self._store.get(StorageClass, ("", _class_name(claim)))
        node = self._store.get(Node, ("", claim.metadata.annotations.get(SELECTED_NODE, "")))
        if storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer":
            return self._provision(claim, storage_class, node) if node else None
        if claim.metadata.uid in self._dumped_uids:
            # The real controller has had its chance at this one, and something has stopped it.
            return None
        return self._smallest_free(claim) or (self._provision(claim, storage_class, None) if storage_class else None)

    def _smallest_free(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        selector = flatten(claim.spec.selector) or ()
        for _, name in self._free[_class_name(claim)].irange((_size(claim.spec.resources.requests), "")):
            volume = self._volume(name)
            if volume and _suits(volume, claim) and matches(selector, volume.metadata.labels):
                return volume
        return None

    def _provision(
        self, claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node | None
    ) -> PersistentVolume | None:
        # Provisioners refuse a volume claim that has a selector.
        if storage_class.provisioner == NO_PROVISIONER or claim.spec.selector is not None:
            return None
        name = f"pvc-{claim.metadata.uid}"
        topology = having(_topology(storage_class, node))
        spec = PersistentVolumeSpec(
            capacity={"storage": claim.spec.resources.requests.get("storage", 0)},
            access_modes=claim.spec.access_modes,
            claim_ref=claim_ref(claim.ref),
            csi=CSISource(MIGRATED_TO.get(storage_class.provisioner, storage_class.provisioner), name),
            node_affinity=VolumeNodeAffinity(NodeSelector((NodeSelectorTerm(topology),)) if topology else None),
            storage_class_name=storage_class.metadata.name,
            volume_attributes_class_name=claim.spec.volume_attributes_class_name,
            volume_mode=claim.spec.volume_mode,
        )
        metadata = ObjectMeta(name=name, annotations={PROVISIONED_BY: storage_class.provisioner})
        return self._store.create(PersistentVolume(metadata=metadata, spec=spec, status=_BOUND))

    def _bind(self, claim: PersistentVolumeClaim, volume: PersistentVolume) -> None:
        spec = replace(volume.spec, claim_ref=claim_ref(claim.ref))
        if (spec, _BOUND) != (volume.spec, volume.status):
            self._store.update(volume, spec=spec, status=_BOUND)
        metadata = replace(claim.metadata, annotations=claim.metadata.annotations | {BIND_COMPLETED: "yes"})
        self._store.update(claim, metadata, spec=replace(claim.spec, volume_name=volume.metadata.name), status=_BOUND)

    def _release(self, claim: PersistentVolumeClaim) -> None:
        """By the default reclaim policies: a provisioned volume is deleted, and any other retained.

        A provisioned volume whose class has no provisioner is a local disk, which the local static provisioner wipes
        and offers again.
        """
        self._unbound.pop(key_of(claim), None)
        if (volume := self._volume(claim.spec.volume_name)) and _points_at(volume, claim):
            storage_class = self._store.get(StorageClass, ("", _class_name(volume)))
            if PROVISIONED_BY not in volume.metadata.annotations:
                self._store.update(volume, status=_RELEASED)
            elif storage_class and storage_class.provisioner == NO_PROVISIONER:
                self._store.update(volume, spec=replace(volume.spec, claim_ref=None), status=_AVAILABLE)
            else:
                self._store.remove(volume)

    def _volume(self, name: str) -> PersistentVolume | None:
        return self._store.get(PersistentVolume, ("", name))


def _topology(storage_class: StorageClass, node: Node | None) -> dict[str, str]:
    """The labels of the nodes that can reach a new volume. With no node chosen, the first place the class allows."""
    allowed = [term.match_label_expressions for term in storage_class.allowed_topologies]
    if node is None:
        return {rule.key: rule.values[0] for term in allowed[:1] for rule in term if rule.values}
    labels = node.metadata.labels
    keys = [rule.key for term in allowed for rule in term] or [ZONE]
    return {key: labels[key] for key in keys if key in labels}


def _points_at(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    wanted = volume.spec.claim_ref
    if wanted is None or (wanted.namespace, wanted.name) != key_of(claim):
        return False
    return wanted.uid in ("", claim.metadata.uid)


def _satisfies(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """What even a volume that was reserved for the volume claim must satisfy."""
    return (
        volume.metadata.deletion_timestamp is None
        and _size(volume.spec.capacity) >= _size(claim.spec.resources.requests)
        and volume.spec.volume_mode == claim.spec.volume_mode
        and volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
    )


def _suits(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    return _satisfies(volume, claim) and _class_name(volume) == _class_name(claim)


def _class_name(item: PersistentVolume | PersistentVolumeClaim) -> str:
    return item.metadata.annotations.get(BETA_CLASS, item.spec.storage_class_name or "")


def _size(quantities: dict[str, Quantity]) -> int:
    return amount("storage", quantities.get("storage", 0))


def _entry(volume: PersistentVolume) -> tuple[int, str]:
    return _size(volume.spec.capacity), volume.metadata.name
