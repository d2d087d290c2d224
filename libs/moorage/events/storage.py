"""What the watcher writes to `state` about volumes."""

from moorage.events.records import Fact
from moorage.model.meta import Ref
from moorage.model.selectors import NodeSelector, Selector


class Claim(Fact, frozen=True, kw_only=True, tag="claim"):
    """A PersistentVolumeClaim."""

    object: Ref
    version: str
    size: int
    storage_class: str = ""
    attributes_class: str = ""
    access_modes: tuple[str, ...] = ()
    block: bool = False
    selector: Selector = ()
    # The uid of its controller.
    owner: str = ""
    volume: str = ""
    # Naming a volume is not enough: the PV controller must have completed the binding.
    bound: bool = False
    selected_node: str = ""
    lost: bool = False
    terminating: bool = False

    @property
    def spans_nodes(self) -> bool:
        """True if pods on several nodes can use its volume at once."""
        return "ReadWriteMany" in self.access_modes or "ReadOnlyMany" in self.access_modes


class Volume(Fact, frozen=True, kw_only=True, tag="volume"):
    """A PersistentVolume."""

    object: Ref
    version: str
    size: int
    storage_class: str = ""
    attributes_class: str = ""
    access_modes: tuple[str, ...] = ()
    block: bool = False
    labels: dict[str, str] = {}
    node_affinity: NodeSelector | None = None
    # The id of the volume claim that it is kept for, and that claim's uid if it is known.
    claim: str = ""
    claim_uid: str = ""
    available: bool = False
    terminating: bool = False
    # Empty unless a CSI driver attaches it.
    driver: str = ""
    handle: str = ""


class StorageClass(Fact, frozen=True, kw_only=True, tag="storage-class"):
    # Empty if it cannot make volumes.
    provisioner: str = ""
    waits_for_consumer: bool = False
    topologies: NodeSelector | None = None


class VolumeLimits(Fact, frozen=True, kw_only=True, tag="volume-limits"):
    """A CSINode: how many volumes each driver can attach to the node `id`."""

    limits: dict[str, int] = {}
    # The other drivers that are installed there.
    unlimited: tuple[str, ...] = ()


class Driver(Fact, frozen=True, kw_only=True, tag="driver"):
    """A CSIDriver."""

    reports_capacity: bool = False
    # Pods with its volumes may go only to the nodes whose CSINode lists it.
    must_be_installed: bool = False


class Capacity(Fact, frozen=True, kw_only=True, tag="capacity"):
    """A CSIStorageCapacity: the largest volume that a class can make on some nodes."""

    storage_class: str
    nodes: Selector
    size: int


class Attachment(Fact, frozen=True, kw_only=True, tag="attachment"):
    """A VolumeAttachment, which can outlast the pod that needed it."""

    node: str
    volume: str
