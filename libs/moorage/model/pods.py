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


class Resources(Struct, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class ContainerPort(Struct, frozen=True):
    container_port: Port = 0
    host_port: Port = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"


class Container(Struct, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    # "Always" makes an init container a sidecar.
    restart_policy: str = ""


class Named(Struct, frozen=True):
    name: str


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
    termination_grace_period_seconds: int = 30
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[Named, ...] = ()


class Condition(Struct, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class ContainerStatus(Struct, frozen=True):
    name: str
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class PodStatus(Struct, frozen=True):
    phase: Phase = "Pending"
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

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
