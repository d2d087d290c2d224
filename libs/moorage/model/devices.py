"""Dynamic resource allocation: the devices that drivers publish, and the resource claims that ask for them."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from moorage.model.meta import Object, ObjectMeta, Struct
from moorage.model.quantity import Quantity
from moorage.model.selectors import NodeSelector
from moorage.model.taints import Toleration

RESOURCE_API = "resource.k8s.io/v1"
# The claim controller clears an allocation only from a resource claim that has this finalizer.
DELETE_PROTECTION = "resource.kubernetes.io/delete-protection"
# Annotations: which of its pod's `resourceClaims` a generated claim is for, and that a claim is for extended resources.
POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"
# The label that a namespace needs for requests with `adminAccess`.
ADMIN_ACCESS = "resource.kubernetes.io/admin-access"
# Every DeviceClass backs the extended resource that has this prefix before its name.
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
# The API's limits on one resource claim: its devices, and the pods that it is reserved for.
MAX_DEVICES, MAX_CONSUMERS = 32, 256
# In bytes, of one CEL selector.
MAX_EXPRESSION = 10 * 1024
_NUMBER = "(0|[1-9][0-9]{0,19})"
# The groups are the three numbers and the pre-release part.
SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([-.0-9A-Za-z]{{1,64}}))?(?:\+[-.0-9A-Za-z]+)?")

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
AllocationMode = Literal["ExactCount", "All"]


class Attribute(Struct, frozen=True):
    """Exactly one field is set."""

    integer: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class ValidRange(Struct, frozen=True):
    min: Quantity
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Struct, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class DeviceCapacity(Struct, frozen=True):
    value: Quantity
    request_policy: RequestPolicy | None = None


class Counter(Struct, frozen=True):
    value: Quantity


class CounterSet(Struct, frozen=True):
    name: str
    counters: dict[str, Counter] = {}


class CounterConsumption(Struct, frozen=True):
    counter_set: str
    counters: dict[str, Counter] = {}


class DeviceTaint(Struct, frozen=True):
    key: str
    # The API asks that an unknown effect be treated as None, which has no effect.
    effect: str
    value: str = ""


class Device(Struct, frozen=True):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[DeviceTaint, ...] = ()
    allow_multiple_allocations: bool = False
    # One of these three is set if its slice has `perDeviceNodeSelection`.
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class ResourcePool(Struct, frozen=True):
    name: str
    resource_slice_count: Count
    generation: Count = 0


class ResourceSliceSpec(Struct, frozen=True):
    driver: str
    pool: ResourcePool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] | None = None
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Object, frozen=True, kw_only=True):
    api_version = RESOURCE_API
    plural = "resourceslices"

    spec: ResourceSliceSpec


class DeviceTaintRule(Object, frozen=True, kw_only=True):
    """It is watched only to say that it is not supported."""

    api_version = "resource.k8s.io/v1alpha3"
    plural = "devicetaintrules"


class Expression(Struct, frozen=True):
    expression: str


class DeviceSelector(Struct, frozen=True):
    cel: Expression


class OpaqueConfig(Struct, frozen=True):
    driver: str
    parameters: Any


class DeviceConfig(Struct, frozen=True):
    """A class's has no `requests`, and only an allocation's has a `source`."""

    opaque: OpaqueConfig | None = None
    requests: tuple[str, ...] = ()
    source: Literal["", "FromClass", "FromClaim"] = ""


class DeviceClassSpec(Struct, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceConfig, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True, kw_only=True):
    api_version = RESOURCE_API
    plural = "deviceclasses"

    spec: DeviceClassSpec = DeviceClassSpec()


class CapacityRequirements(Struct, frozen=True):
    requests: dict[str, Quantity] = {}


class ExactRequest(Struct, frozen=True):
    """A request's `exactly`, which has no name, or one of its `firstAvailable`, which has no `adminAccess`."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: AllocationMode = "ExactCount"
    # 0 stands for 1, unless the mode is All.
    count: Count = 0
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequirements = CapacityRequirements()


class DeviceRequest(Struct, frozen=True):
    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class DeviceConstraint(Struct, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Struct, frozen=True):
    requests: tuple[DeviceRequest, ...] | None = None
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceConfig, ...] = ()


class ResourceClaimSpec(Struct, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(Struct, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    tolerations: tuple[Toleration, ...] = ()
    share_id: str = field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] = {}


class AllocatedDevices(Struct, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()
    config: tuple[DeviceConfig, ...] = ()


class Allocation(Struct, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Struct, frozen=True):
    resource: str
    name: str
    uid: str
    api_group: str = ""


class ResourceClaimStatus(Struct, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ClaimMeta(ObjectMeta, frozen=True):
    """No other kind's finalizers are read."""

    finalizers: tuple[str, ...] = ()


class ResourceClaim(Object, frozen=True, kw_only=True):
    api_version = RESOURCE_API
    plural = "resourceclaims"
    namespaced = True

    metadata: ClaimMeta
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ClaimTemplateSpec(Struct, frozen=True):
    spec: ResourceClaimSpec
    metadata: ObjectMeta = ObjectMeta()


class ResourceClaimTemplate(Object, frozen=True, kw_only=True):
    api_version = RESOURCE_API
    plural = "resourceclaimtemplates"
    namespaced = True

    spec: ClaimTemplateSpec
