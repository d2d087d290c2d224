"""The kinds that are watched, and the fact that each becomes."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from moorage.events import devices as device_facts
from moorage.events import facts
from moorage.events import storage as storage_facts
from moorage.events.provisioning import Requested
from moorage.events.records import Fact, tag
from moorage.model import cluster, controllers, devices, queues, storage
from moorage.model.adapters import POD_GROUP_KIND
from moorage.model.admission_control import POLICIES, WEBHOOKS, Event, ServiceAccount
from moorage.model.meta import Object, Ref, qualified
from moorage.model.names import KEEPS_NODE, RESERVED
from moorage.model.pod_defaults import LimitRange
from moorage.model.pods import Pod, Resources
from moorage.model.profiles import PlacementProfile
from moorage.model.provisioning_requests import REQUEST_KINDS
from moorage.model.quantity import amounts
from moorage.model.resource_quotas import ResourceQuota
from moorage.model.selectors import flatten, having
from moorage.model.topology import Topology
from moorage.rules.training_runtimes import RUNTIME_KINDS
from moorage.watcher import storage as project
from moorage.watcher.admission_control import admission_rule, failed_create, resource_quota
from moorage.watcher.changes import JOB, POD
from moorage.watcher.dependencies import DEFAULTING
from moorage.watcher.devices import claim_template, device_class, resource_claim, resource_slice
from moorage.watcher.pods import SPREADING_OWNERS
from moorage.watcher.provisioning import requested

# A projection takes the fact's id and the object. It returns None if the object cannot affect any decision.
Projection = Callable[[str, Any], Fact | None]

_ADMISSION_RULES = (LimitRange, ServiceAccount, *POLICIES, *WEBHOOKS)
# The facts of each of these kinds share a table with those of other kinds, so their ids start with the kind.
SHARING_A_TABLE = frozenset({*SPREADING_OWNERS, *(kind.__name__ for kind in (*_ADMISSION_RULES, *REQUEST_KINDS))})
_BY_UID = (POD, JOB)


def tag_of(kind: str) -> str:
    """Any kind that is not known here has an adapter, and its facts go in the table of Jobs."""
    return TAGS.get(kind, JOB)


def id_of(ref: Ref) -> str:
    """The id of an object's fact. Work goes by uid, so that an object made again under its old name is a new one."""
    if tag_of(ref.kind) in _BY_UID:
        return ref.uid
    name = qualified(ref.namespace, ref.name)
    return f"{ref.kind}/{name}" if ref.kind in SHARING_A_TABLE else name


def _node(id: str, node: cluster.Node) -> facts.Node:
    marks = node.metadata.annotations
    return facts.Node(
        id=id,
        allocatable=amounts(node.status.allocatable),
        labels=node.metadata.labels,
        taints=node.spec.taints,
        cordoned=node.spec.unschedulable,
        down=node.down,
        kept_by={key: marks[key] for key in (*KEEPS_NODE, RESERVED) if key in marks},
        features=node.status.declared_features,
        unreadable=bool(node.metadata.unreadable),
        images={name: image.size_bytes for image in node.status.images for name in image.names or ()},
    )


def _namespace(id: str, namespace: cluster.Namespace) -> facts.Namespace:
    return facts.Namespace(id=id, labels=namespace.metadata.labels)


def _service(id: str, service: cluster.Service) -> facts.Service | None:
    selector = having(service.spec.selector)
    return facts.Service(id=id, namespace=service.metadata.namespace, selector=selector) if selector else None


def _owner(id: str, owner: controllers.Replicated) -> facts.Owner:
    return facts.Owner(id=id, selector=controllers.selector_of(owner.spec))


def _budget(id: str, budget: cluster.PodDisruptionBudget) -> facts.DisruptionBudget | None:
    # kube-scheduler's preemption takes an empty selector to select no pod, though to the Eviction API it selects all.
    selector = flatten(budget.spec.selector)
    status = budget.status or cluster.BudgetStatus()
    if not selector:
        return None
    return facts.DisruptionBudget(
        id=id,
        namespace=budget.metadata.namespace,
        selector=selector,
        allowed=status.disruptions_allowed,
        disrupted=tuple(status.disrupted_pods),
    )


def _flavor(id: str, flavor: queues.ResourceFlavor) -> facts.Flavor:
    return facts.Flavor(id=id, spec=flavor.spec, object=flavor.ref if flavor.spec.provisioning else None)


def _topology(id: str, topology: Topology) -> facts.Topology:
    return facts.Topology(id=id, spec=topology.spec)


def _priority_class(id: str, priority: queues.WorkloadPriorityClass) -> facts.PriorityClass:
    return facts.PriorityClass(id=id, value=priority.value)


def _placement_profile(id: str, profile: PlacementProfile) -> facts.PlacementProfile:
    # The webhook puts podSpec and resources into the pods, so no reader of the log needs them. A podSpec may also
    # contain environment variables, which must never reach the log.
    return facts.PlacementProfile(id=id, spec=replace(profile.spec, pod_spec={}, resources=Resources()))


def _whole_spec(fact: type[facts.Cohort | facts.ClusterQueue | facts.LocalQueue]) -> tuple[type[Fact], Projection]:
    return fact, lambda id, item: fact(id=id, object=item.ref, spec=item.spec)


# By kind, the type of its fact and the function that makes it. Pods and Jobs are not here, because their facts also
# depend on the settings and on other objects.
PROJECTIONS: dict[type[Object], tuple[type[Fact], Projection]] = {
    cluster.Node: (facts.Node, _node),
    cluster.Namespace: (facts.Namespace, _namespace),
    cluster.Service: (facts.Service, _service),
    cluster.PodDisruptionBudget: (facts.DisruptionBudget, _budget),
    controllers.ReplicaSet: (facts.Owner, _owner),
    controllers.StatefulSet: (facts.Owner, _owner),
    controllers.ReplicationController: (facts.Owner, _owner),
    storage.PersistentVolumeClaim: (storage_facts.Claim, project.volume_claim),
    storage.PersistentVolume: (storage_facts.Volume, project.volume),
    storage.StorageClass: (storage_facts.StorageClass, project.storage_class),
    storage.CSINode: (storage_facts.VolumeLimits, project.volume_limits),
    storage.CSIDriver: (storage_facts.Driver, project.driver),
    storage.CSIStorageCapacity: (storage_facts.Capacity, project.capacity),
    storage.VolumeAttachment: (storage_facts.Attachment, project.attachment),
    devices.ResourceSlice: (device_facts.Slice, resource_slice),
    devices.DeviceClass: (device_facts.DeviceClass, device_class),
    devices.ResourceClaim: (device_facts.ResourceClaim, resource_claim),
    devices.ResourceClaimTemplate: (device_facts.ClaimTemplate, claim_template),
    ResourceQuota: (facts.ResourceQuota, resource_quota),
    **dict.fromkeys(_ADMISSION_RULES, (facts.AdmissionRule, admission_rule)),
    Event: (facts.FailedCreate, failed_create),
    **dict.fromkeys(REQUEST_KINDS, (Requested, requested)),
    queues.ResourceFlavor: (facts.Flavor, _flavor),
    Topology: (facts.Topology, _topology),
    queues.WorkloadPriorityClass: (facts.PriorityClass, _priority_class),
    PlacementProfile: (facts.PlacementProfile, _placement_profile),
    queues.Cohort: _whole_spec(facts.Cohort),
    queues.ClusterQueue: _whole_spec(facts.ClusterQueue),
    queues.LocalQueue: _whole_spec(facts.LocalQueue),
}
# These only affect the facts of other objects, or are only refused.
WITHOUT_FACTS: tuple[type[Object], ...] = (*DEFAULTING, *RUNTIME_KINDS, POD_GROUP_KIND, devices.DeviceTaintRule)
WATCHED: tuple[type[Object], ...] = (*PROJECTIONS, *WITHOUT_FACTS, controllers.Job, Pod)
# By kind, the tag of its facts. A kind that has no facts uses its own name, which the ids of its flaws start with.
TAGS = (
    {kind.__name__: kind.__name__ for kind in WITHOUT_FACTS}
    | {kind.__name__: tag(fact) for kind, (fact, _) in PROJECTIONS.items()}
    | {"Job": JOB, "Pod": POD}
)
