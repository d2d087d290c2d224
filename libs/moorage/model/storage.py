"""Volumes, volume claims and what a CSI driver says of itself."""

from typing import Annotated, Literal

from msgspec import Meta, field

from moorage.model.meta import Object, ObjectMeta, Struct
from moorage.model.quantity import Quantity
from moorage.model.selectors import LabelSelector, NodeSelector

_STORAGE = "storage.k8s.io/v1"

AccessMode = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]
VolumeMode = Literal["Filesystem", "Block"]


class Disk(Struct, frozen=True):
    """Any in-tree disk. Each kind names itself by different fields."""

    read_only: bool = False
    volume_id: str = field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = field(default="", name="diskURI")
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""


class Disks(Struct, frozen=True, kw_only=True):
    """The in-tree sources that a pod's volume and a PersistentVolume have in common."""

    aws_elastic_block_store: Disk | None = None
    gce_persistent_disk: Disk | None = None
    azure_disk: Disk | None = None
    cinder: Disk | None = None
    portworx_volume: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class StorageRequest(Struct, frozen=True):
    requests: dict[str, Quantity] = {}


class ClaimSpec(Struct, frozen=True):
    access_modes: tuple[AccessMode, ...] = ()
    resources: StorageRequest = StorageRequest()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: VolumeMode = "Filesystem"
    volume_name: str = ""


class ClaimTemplate(Struct, frozen=True):
    spec: ClaimSpec
    metadata: ObjectMeta = ObjectMeta()


class ClaimSource(Struct, frozen=True):
    claim_name: str


class EphemeralSource(Struct, frozen=True):
    volume_claim_template: ClaimTemplate


class Volume(Disks, frozen=True, kw_only=True):
    name: str
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None


class StorageStatus(Struct, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "persistentvolumeclaims"
    namespaced = True

    spec: ClaimSpec = ClaimSpec()
    status: StorageStatus = StorageStatus()


class CSISource(Struct, frozen=True):
    driver: str
    volume_handle: str


class ClaimRef(Struct, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class VolumeNodeAffinity(Struct, frozen=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Disks, frozen=True, kw_only=True):
    capacity: dict[str, Quantity] = {}
    access_modes: tuple[AccessMode, ...] = ()
    claim_ref: ClaimRef | None = None
    csi: CSISource | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: VolumeMode = "Filesystem"


class PersistentVolume(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "persistentvolumes"

    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: StorageStatus = StorageStatus()


class TopologyRequirement(Struct, frozen=True):
    key: str
    values: tuple[str, ...]


class TopologyTerm(Struct, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object, frozen=True, kw_only=True):
    api_version = _STORAGE
    plural = "storageclasses"

    provisioner: str
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class VolumeCount(Struct, frozen=True):
    count: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None


class NodeDriver(Struct, frozen=True):
    name: str
    allocatable: VolumeCount = VolumeCount()


class CSINodeSpec(Struct, frozen=True):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(Object, frozen=True, kw_only=True):
    api_version = _STORAGE
    plural = "csinodes"

    spec: CSINodeSpec = CSINodeSpec()


class CSIDriverSpec(Struct, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(Object, frozen=True, kw_only=True):
    api_version = _STORAGE
    plural = "csidrivers"

    spec: CSIDriverSpec = CSIDriverSpec()


class CSIStorageCapacity(Object, frozen=True, kw_only=True):
    api_version = _STORAGE
    plural = "csistoragecapacities"
    namespaced = True

    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Struct, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Struct, frozen=True):
    node_name: str
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True, kw_only=True):
    api_version = _STORAGE
    plural = "volumeattachments"

    spec: AttachmentSpec
