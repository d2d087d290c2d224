"""Nodes, and the small kinds that bear on where pods go."""

from datetime import datetime

from moorage.model.meta import Object, Struct
from moorage.model.pods import Condition
from moorage.model.quantity import Quantity
from moorage.model.selectors import LabelSelector
from moorage.model.taints import Taint

DOWN_TAINTS = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")


class NodeSpec(Struct, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Struct, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeStatus(Struct, frozen=True):
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}
    images: tuple[Image, ...] = ()
    conditions: tuple[Condition, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "nodes"

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def down(self) -> bool:
        """True if it is unreachable or not ready, so that its kubelet may never confirm that a pod has stopped."""
        unready = any(each.type == "Ready" and each.status != "True" for each in self.status.conditions)
        return unready or any(taint.key in DOWN_TAINTS for taint in self.spec.taints)


class Namespace(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "namespaces"


class ServiceSpec(Struct, frozen=True):
    selector: dict[str, str] = {}


class Service(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "services"
    namespaced = True

    spec: ServiceSpec = ServiceSpec()


class BudgetSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class BudgetStatus(Struct, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, datetime] = {}


class PodDisruptionBudget(Object, frozen=True, kw_only=True):
    api_version = "policy/v1"
    plural = "poddisruptionbudgets"
    namespaced = True

    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus | None = None
