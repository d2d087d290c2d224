"""Pods."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from moorage.model.affinity import Affinity, TopologySpreadConstraint
from moorage.model.meta import Object, ObjectMeta, Struct
from moorage.model.quantity import Quantity
from moorage.model.storage import Volume
from moorage.model.taints import Toleration

Port = Annotated[int, Meta(ge=0, le=65535)]
Priority = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
PreemptionPolicy = Literal["PreemptLowerPriority", "Never"]
Phase = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
# The features that a pod can need of its node.
USERS_ON_HOST_NETWORK = "UserNamespacesHostNetworkSupport"
RESTART_ALL = "RestartAllContainersOnContainerExits"
BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"


class Resources(Struct, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class ContainerPort(Struct, frozen=True):
    container_port: Port = 0
    host_port: Port = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"


class RestartRule(Struct, frozen=True):
    action: Literal["Restart", "RestartAllContainers"] = "Restart"


class VolumeMount(Struct, frozen=True):
    bind_mount_options: tuple[str, ...] = ()


class Container(Struct, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    # "Always" makes an init container a sidecar.
    restart_policy: Literal["", "Always", "OnFailure", "Never"] = ""
    # These two are read only for the features that they need of a node.
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()


class Named(Struct, frozen=True):
    name: str


class PodResourceClaim(Struct, frozen=True):
    """It names either a resource claim or a template. In a pod's status it names the claim that was generated."""

    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class GroupReference(Struct, frozen=True):
    """Puts a pod in one of Kubernetes' own pod groups. Only its presence is read."""


class PodSpec(Struct, frozen=True):
    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[Named, ...] = ()
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    priority: Priority | None = None
    priority_class_name: str = ""
    preemption_policy: PreemptionPolicy | None = None
    runtime_class_name: str = ""
    host_network: bool = False
    host_users: bool = True
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int | None = None
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduling_group: GroupReference | None = None
    # The name of `scheduling_group` in Kubernetes 1.35.
    workload_ref: GroupReference | None = None

    @property
    def node_features(self) -> tuple[str, ...]:
        """What a node must list in `status.declaredFeatures` to run it, as kube-scheduler 1.37 works that out."""
        needed = {USERS_ON_HOST_NETWORK} if self.host_network and not self.host_users else set()
        for container in self.containers + self.init_containers:
            for rule in container.restart_policy_rules:
                if rule.action == "RestartAllContainers":
                    needed.add(RESTART_ALL)
            for mount in container.volume_mounts:
                if mount.bind_mount_options:
                    needed.add(BIND_MOUNT_OPTIONS)
        return tuple(sorted(needed)) if needed else ()


class Condition(Struct, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class ContainerStatus(Struct, frozen=True):
    name: str
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class RequestMapping(Struct, frozen=True):
    container_name: str
    resource_name: str
    request_name: str


class ExtendedClaimStatus(Struct, frozen=True):
    """The resource claim that a scheduler has made for a pod's extended resources."""

    resource_claim_name: str
    request_mappings: tuple[RequestMapping, ...] = ()


class PodStatus(Struct, frozen=True):
    phase: Phase = "Pending"
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    # What the pod as a whole has now. They count only for a pod with pod-level requests.
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    extended_resource_claim_status: ExtendedClaimStatus | None = None

    def condition(self, name: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == name:
                return condition
        return None


class Pod(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "pods"
    namespaced = True

    spec: PodSpec
    status: PodStatus = PodStatus()


class PodTemplate(Struct, frozen=True):
    spec: PodSpec
    metadata: ObjectMeta = ObjectMeta()
