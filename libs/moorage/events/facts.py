"""What the watcher writes to `state`: slim projections of Kubernetes objects.

An `id` is the object's name, or NAMESPACE/NAME, unless its class says otherwise.
"""

from moorage.events.decisions import Admission
from moorage.events.records import Fact
from moorage.events.shape import Shape
from moorage.model.meta import Ref
from moorage.model.pods import Condition, Phase
from moorage.model.quantity import Amounts
from moorage.model.queues import ClusterQueueSpec, FlavorSpec, LocalQueueSpec
from moorage.model.selectors import Selector
from moorage.model.taints import Taint


class Node(Fact, frozen=True, kw_only=True, tag="node"):
    allocatable: Amounts
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    # Bytes, by each name of each image.
    images: dict[str, int] = {}


class Pod(Fact, frozen=True, kw_only=True, tag="pod"):
    """`id` is its uid, so a pod made again under the same name is another pod."""

    name: str
    shape: Shape
    created: float
    # Orders pods created within one second.
    arrival: int = 0
    # The uid of its controller.
    controller: str = ""
    node: str = ""
    phase: Phase = "Pending"
    started: float | None = None
    grace_seconds: int = 30
    # The rest is kept only while it is unbound, so that a running pod's status churn stays off the log.
    version: str = ""
    # By a scheduling gate, or by the hold annotation.
    held: bool = False
    scheduled: Condition | None = None
    nominated_node: str = ""
    # The admission that its stamp records, once it is bound.
    stamp: Admission | None = None

    @property
    def ref(self) -> Ref:
        return Ref("v1", "Pod", self.shape.namespace, self.name, self.id)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class Namespace(Fact, frozen=True, kw_only=True, tag="namespace"):
    labels: dict[str, str] = {}


class Service(Fact, frozen=True, kw_only=True, tag="service"):
    namespace: str
    selector: Selector


class Owner(Fact, frozen=True, kw_only=True, tag="owner"):
    """A ReplicaSet, StatefulSet or ReplicationController. `id` is KIND/NAMESPACE/NAME."""

    selector: Selector


class Budget(Fact, frozen=True, kw_only=True, tag="budget"):
    """A PodDisruptionBudget."""

    namespace: str
    selector: Selector
    allowed: int = 0
    # Names of pods that it has already counted.
    disrupted: tuple[str, ...] = ()


class Flavor(Fact, frozen=True, kw_only=True, tag="flavor"):
    spec: FlavorSpec


class ClusterQueue(Fact, frozen=True, kw_only=True, tag="cluster-queue"):
    spec: ClusterQueueSpec


class LocalQueue(Fact, frozen=True, kw_only=True, tag="local-queue"):
    spec: LocalQueueSpec


class Flaw(Fact, frozen=True, kw_only=True, tag="flaw"):
    """An object that is malformed or unsupported, and so is not used. `id` is the key its fact would have."""

    object: Ref
    message: str
