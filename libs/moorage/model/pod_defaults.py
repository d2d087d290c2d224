"""The kinds from which the API server fills in a new pod."""

from typing import Literal

from moorage.model.meta import Object, Struct
from moorage.model.pods import PreemptionPolicy, Priority
from moorage.model.quantity import Quantity
from moorage.model.taints import Toleration


class PriorityClass(Object, frozen=True, kw_only=True):
    api_version = "scheduling.k8s.io/v1"
    plural = "priorityclasses"

    value: Priority = 0
    global_default: bool = False
    preemption_policy: PreemptionPolicy = "PreemptLowerPriority"


class Overhead(Struct, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeScheduling(Struct, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True, kw_only=True):
    api_version = "node.k8s.io/v1"
    plural = "runtimeclasses"

    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class Limit(Struct, frozen=True):
    type: Literal["Container", "Pod", "PersistentVolumeClaim"]
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}


class LimitRangeSpec(Struct, frozen=True):
    limits: tuple[Limit, ...] | None = None


class LimitRange(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "limitranges"
    namespaced = True

    spec: LimitRangeSpec = LimitRangeSpec()
