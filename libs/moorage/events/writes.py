"""What the binder asks of Kubernetes. Each is one API call. All but a node's and a creation are guarded."""

from typing import Any, Literal

from moorage.events.admissions import Template
from moorage.model.devices import Consumer, ResourceClaimStatus
from moorage.model.meta import Ref, Struct
from moorage.model.pods import Condition, ExtendedClaimStatus
from moorage.model.selectors import NodeSelector
from moorage.model.taints import Toleration

EventType = Literal["Normal", "Warning"]


class Bind(Struct, frozen=True):
    """Fails with 409 unless the pod is unbound and still at `version`."""

    pod: Ref
    version: str
    node: str
    annotations: dict[str, str] = {}


class MarkPod(Struct, frozen=True):
    """Sets one condition in a pod's status."""

    pod: Ref
    condition: Condition
    # Becomes lastProbeTime, so a mark made in another second always changes the pod.
    at: float
    # Whether the condition's status is new, which sets lastTransitionTime too.
    transition: bool
    # If given, fails with 409 unless the pod is still at this version.
    version: str = ""
    # None leaves it as it is, and "" clears it.
    nominated_node: str | None = None


class DeletePod(Struct, frozen=True):
    """With the pod's own grace period, unless one is given. That also shortens a deletion that has begun."""

    pod: Ref
    grace_seconds: int | None = None


class SelectNode(Struct, frozen=True):
    """Tells a volume claim's provisioner where the volume is wanted. Fails with 409 unless it is still at `version`."""

    claim: Ref
    version: str
    node: str


class ReserveVolume(Struct, frozen=True):
    """Points a PersistentVolume at a volume claim. Fails with 409 unless the volume is still at `version`."""

    volume: Ref
    version: str
    claim: Ref


class PatchClaim(Struct, frozen=True):
    """Replaces a resource claim's finalizers, and adds annotations. Fails with 409 unless it is still at `version`."""

    claim: Ref
    version: str
    finalizers: tuple[str, ...]
    annotations: dict[str, str] = {}


class SetClaimStatus(Struct, frozen=True):
    """Allocates a resource claim, or with an empty status deallocates it. Guarded as `PatchClaim` is."""

    claim: Ref
    version: str
    status: ResourceClaimStatus


class ReserveClaim(Struct, frozen=True):
    """Changes whom a resource claim that is allocated is reserved for. Guarded as `PatchClaim` is."""

    claim: Ref
    version: str
    added: tuple[Consumer, ...] = ()
    # Uids.
    removed: tuple[str, ...] = ()


class NameClaim(Struct, frozen=True):
    """Tells the kubelet which resource claim has a pod's extended resources. Fails with 409 unless at `version`."""

    pod: Ref
    version: str
    status: ExtendedClaimStatus | None


class PatchPod(Struct, frozen=True):
    """Adds annotations, and a flavor's tolerations, to a pod. Fails with 409 unless it is still at `version`."""

    pod: Ref
    version: str
    # Whether the pod has any annotation.
    annotated: bool
    annotations: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class Ungate(Struct, frozen=True):
    """Removes a pod's last scheduling gate, and narrows its nodes. Fails with 409 unless it is still at `version`."""

    pod: Ref
    version: str
    # These are added to the pod's own.
    node_selector: dict[str, str] = {}
    # Only for a pod that has no required node affinity.
    required_nodes: NodeSelector | None = None


class AnnotateNode(Struct, frozen=True):
    node: str
    # None removes one.
    annotations: dict[str, str | None]


class PatchJob(Struct, frozen=True):
    """One JSON patch. Fails, with 409 or 422, unless the Job still has its uid and `generation`."""

    job: Ref
    generation: int
    # Whether the Job has any annotation.
    annotated: bool
    # None removes one, which must be there.
    annotations: dict[str, str | None] = {}
    suspend: bool | None = None
    # Replaces these fields whole. The server allows it only for a suspended Job with no startTime.
    template: Template | None = None
    # These are for an operator's object. See `facts.Operated`.
    plural: str = "jobs"
    suspend_path: tuple[str, ...] = ("spec", "suspend")
    present: int = 1


class ClearStartTime(Struct, frozen=True):
    """Removes a suspended Job's status.startTime. Guarded as `PatchJob` is."""

    job: Ref
    generation: int


class DryRun(Struct, frozen=True):
    """Asks whether a write would pass, and changes nothing."""

    write: PatchJob | ClearStartTime


class CreateObject(Struct, frozen=True):
    """Fails with 409 if there is one of that name."""

    # It has no uid yet.
    object: Ref
    plural: str
    content: dict[str, Any]


class DeleteObject(Struct, frozen=True):
    """Deletes a ProvisioningRequest, a PodTemplate or a resource claim."""

    object: Ref
    # If given, fails with 409 unless the object is still at this version.
    version: str = ""


class SetStatus(Struct, frozen=True):
    """Replaces the status of a ClusterQueue, a LocalQueue or a Cohort."""

    object: Ref
    status: dict[str, Any]


class Announce(Struct, frozen=True):
    """Creates an Event."""

    regarding: Ref
    type: EventType
    reason: str
    action: str
    note: str
    controller: str
    at: float
    related: Ref | None = None


Write = (
    Bind
    | MarkPod
    | DeletePod
    | SelectNode
    | ReserveVolume
    | PatchClaim
    | SetClaimStatus
    | ReserveClaim
    | NameClaim
    | PatchPod
    | Ungate
    | AnnotateNode
    | PatchJob
    | ClearStartTime
    | DryRun
    | CreateObject
    | DeleteObject
    | SetStatus
    | Announce
)


class Written(Struct, frozen=True):
    """How a write ended."""

    write: Write
    # The HTTP status, or 0 when there was no answer and the write may have landed.
    status: int
    message: str = ""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_denial(self) -> bool:
        """True if an admission policy or a webhook has turned it down. Either may choose any status."""
        return " denied request" in self.message or " denied the request" in self.message

    @property
    def is_rejection(self) -> bool:
        """True if it failed, and neither because the object had changed first nor because the server is down."""
        is_invalid = self.status == 422 and "Invalid value" in self.message
        return (
            self.is_denial or is_invalid or self.status in (400, 403, 413) or "failed calling webhook" in self.message
        )
