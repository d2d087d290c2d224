"""What the watcher writes to `state`: slim projections of Kubernetes objects.

An `id` is the object's name, or NAMESPACE/NAME, unless its class says otherwise.
"""

from msgspec import field

from moorage.events.admissions import Stamp, Template
from moorage.events.decisions import Attempt
from moorage.events.devices import ContainerRequest
from moorage.events.records import Fact
from moorage.events.shape import Shape
from moorage.model.meta import Ref, Struct
from moorage.model.pods import Condition, Phase
from moorage.model.profiles import ProfileSpec
from moorage.model.quantity import Amounts
from moorage.model.queues import ClusterQueueSpec, CohortSpec, FlavorSpec, LocalQueueSpec
from moorage.model.resource_quotas import ScopeRequirement
from moorage.model.selectors import Selector
from moorage.model.taints import Taint
from moorage.model.topology import TopologySpec


class Node(Fact, frozen=True, kw_only=True, tag="node"):
    allocatable: Amounts
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    # Unreachable or not ready.
    down: bool = False
    # Those of its annotations that keep autoscalers from removing it, and moorage.dev/reserved.
    kept_by: dict[str, str] = {}
    # Its status.declaredFeatures.
    features: tuple[str, ...] = ()
    # It has a value that Moorage does not know, so it keeps its pods but is given no more. A Flaw names the value.
    unreadable: bool = False
    # Bytes, by each name of each image.
    images: dict[str, int] = {}


class NodeAnnotations(Fact, frozen=True, kw_only=True, tag="node-annotations"):
    """Only those that a policy reads. They are apart from the node, since a measurement changes far more often."""

    values: dict[str, str]


class PlacementProfile(Fact, frozen=True, kw_only=True, tag="placement-profile"):
    """Without `podSpec` and `resources`, which are in its pods by the time that they are scheduled."""

    spec: ProfileSpec


class Terms(Struct, frozen=True):
    """What a workload's labels and annotations say about how it queues."""

    priority_class: str = ""
    max_seconds: int = 0
    # Its activeDeadlineSeconds, which Kubernetes or its operator enforces. Even a pod in no queue has this.
    deadline_seconds: int = 0
    # Of a Job that can start with fewer pods.
    min_count: int = 0
    # Of a pod in a pod group.
    group: str = ""
    group_size: int = 0
    # Its own values for a ProvisioningRequest's parameters, by name.
    provisioning_parameters: tuple[tuple[str, str], ...] = ()
    # That size is only the least that can start. Further pods run too, as quota allows.
    may_grow: bool = False


class Pod(Fact, frozen=True, kw_only=True, tag="pod"):
    """`id` is its uid, so a pod made again under the same name is another pod."""

    name: str
    shape: Shape
    created: float
    # Orders pods created within one second.
    arrival: int = 0
    # The uid of its controller.
    controller: str = ""
    # The id of the workload of its topmost queued owner, if that is an operator's object.
    workload: str = ""
    # The id of the workload that gave it its node, if the pod no longer says that it belongs there.
    orphan_of: str = ""
    # Its rank within its pod set, or -1.
    rank: int = -1
    node: str = ""
    phase: Phase = "Pending"
    started: float | None = None
    grace_seconds: int = 30
    # When that grace period ends, once it is being deleted.
    leaves_by: float | None = None
    # By the hold annotation.
    on_hold: bool = field(default=False, name="held")
    # These three are kept only for a pod in a queue, but for `terms.deadline_seconds`. `recorded` is from the
    # annotation moorage.dev/attempt.
    terms: Terms = Terms()
    ready: bool = False
    recorded: Attempt | None = None
    # The rest is kept only while it is unbound, so that a running pod's status churn stays off the log.
    version: str = ""
    # By any scheduling gate but Moorage's own, and by that one.
    gated: bool = False
    own_gate: bool = False
    scheduled: Condition | None = None
    nominated_node: str = ""
    # Why a resource claim of its cannot be used yet. While this is set the pod counts as `gated`.
    awaits: str = ""
    # By the name of an entry in its `resourceClaims`, the name of the resource claim that was generated for it.
    generated_claims: dict[str, str] = {}
    # What each container asks of extended resources, and the resource claim that its status names for those.
    extended_requests: tuple[ContainerRequest, ...] = ()
    extended_claim: str = ""
    # Whether a pod in a queue has any annotation, which a JSON patch must know.
    annotated: bool = False
    # Whether it has a stamp already, and whether its owner has told autoscalers if they may move it.
    stamped: bool = False
    kept_as_written: bool = False
    # The admission that its stamp records, once it is bound. A controller's pod has this only when it is orphaned or is
    # being deleted, since until then the controller's own stamp speaks for it.
    stamp: Stamp | None = None

    @property
    def ref(self) -> Ref:
        return Ref("v1", "Pod", self.shape.namespace, self.name, self.id)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class OperatedPodSet(Struct, frozen=True):
    # Its `pod_set_name` is the pod set's name.
    shape: Shape
    # How many pods it can still run at once, and how many it has in all.
    count: int
    size: int = 0
    # Some of its pods are made only after others have been bound.
    late: bool = False
    # When it is started again, the pods that had succeeded are not made again.
    resumes: bool = False
    # If it resumes: its status counts those that have succeeded in groups of this many.
    group_size: int = 0


class Operated(Struct, frozen=True):
    """What an operator's object has beside the fields of a Job."""

    object: Ref
    plural: str
    # The path of the field that suspends it, if it has one, and how many of that path's mappings the object has.
    suspend: tuple[str, ...]
    present: int
    pod_sets: tuple[OperatedPodSet, ...]


class Job(Fact, frozen=True, kw_only=True, tag="job"):
    """A Job or an operator's object, in a queue, as its owner wrote it before any admission changed it.

    `id` is its uid. An object that is several workloads has a fact for each, whose `id` is UID/INDEX.
    """

    name: str
    # Of the pods that it will make.
    shape: Shape
    created: float
    arrival: int = 0
    terms: Terms = Terms()
    # Its own, which only policies read.
    labels: dict[str, str] = {}
    # The longest that any of its pods will have.
    grace_seconds: int = 30
    generation: int
    template: Template
    # How many of its pods can still run at once.
    count: int
    suspended: bool = False
    # Whether status.startTime is set, which freezes its template.
    has_start_time: bool = False
    # Whether ready and succeeded pods make up its size.
    ready: bool = False
    finished: bool = False
    # Complete or Failed. One that is finished with neither is being deleted.
    ended: str = ""
    on_hold: bool = field(default=False, name="held")
    # Whether it has any annotation, which a JSON patch must know.
    annotated: bool = False
    # The text of the waiting annotation.
    waiting: str = ""
    stamp: Stamp | None = None
    # From the annotation moorage.dev/attempt.
    recorded: Attempt | None = None
    # By podReplacementPolicy, a pod that is being deleted is not replaced until it has gone.
    replaces_late: bool = False
    # It joined its queue by Kueue's label, so Kueue may have started it.
    from_kueue: bool = False
    # Another scheduler binds its pods.
    foreign: bool = False
    operated: Operated | None = None

    @property
    def ref(self) -> Ref:
        return (
            self.operated.object if self.operated else Ref("batch/v1", "Job", self.shape.namespace, self.name, self.id)
        )


class Namespace(Fact, frozen=True, kw_only=True, tag="namespace"):
    labels: dict[str, str] = {}


class Service(Fact, frozen=True, kw_only=True, tag="service"):
    namespace: str
    selector: Selector


class Owner(Fact, frozen=True, kw_only=True, tag="owner"):
    """A ReplicaSet, StatefulSet or ReplicationController. `id` is KIND/NAMESPACE/NAME."""

    selector: Selector


class DisruptionBudget(Fact, frozen=True, kw_only=True, tag="budget"):
    """A PodDisruptionBudget."""

    namespace: str
    selector: Selector
    allowed: int = 0
    # Names of pods that it has already counted.
    disrupted: tuple[str, ...] = ()


class ResourceQuota(Fact, frozen=True, kw_only=True, tag="resource-quota"):
    """With only the limits that count pods or volume claims."""

    hard: Amounts
    scopes: tuple[ScopeRequirement, ...] = ()
    # From its status.
    used: Amounts = {}

    def limits_alike(self, other: "ResourceQuota") -> bool:
        return (self.hard, self.scopes) == (other.hard, other.scopes)


class AdmissionRule(Fact, frozen=True, kw_only=True, tag="admission-rule"):
    """An object by which the API server may deny a request, such as a policy. `id` starts with its kind."""

    # It changes whenever the object is edited.
    version: str


class FailedCreate(Fact, frozen=True, kw_only=True, tag="failed-create"):
    """An Event in which a controller says that it could not make a pod."""

    namespace: str
    # Its uid.
    controller: str
    message: str
    at: float


class Flavor(Fact, frozen=True, kw_only=True, tag="flavor"):
    spec: FlavorSpec
    # Only with `spec.provisioning`, for the Event that says that the cluster cannot do that.
    object: Ref | None = None


class Topology(Fact, frozen=True, kw_only=True, tag="topology"):
    spec: TopologySpec


class PriorityClass(Fact, frozen=True, kw_only=True, tag="priority-class"):
    """A WorkloadPriorityClass."""

    value: int


class Cohort(Fact, frozen=True, kw_only=True, tag="cohort"):
    object: Ref
    spec: CohortSpec


class ClusterQueue(Fact, frozen=True, kw_only=True, tag="cluster-queue"):
    object: Ref
    spec: ClusterQueueSpec


class LocalQueue(Fact, frozen=True, kw_only=True, tag="local-queue"):
    object: Ref
    spec: LocalQueueSpec


class Flaw(Fact, frozen=True, kw_only=True, tag="flaw"):
    """An object that is malformed or unsupported, and so is not used. `id` is the key its fact would have."""

    object: Ref
    message: str
