"""What the log says about devices: those that exist, what pods ask of them, and which were chosen.

Amounts of capacities and counters are in thousandths. Names of attributes and capacities are as their author wrote
them, so one without a domain is in the domain of the device's driver.
"""

from collections.abc import Iterable, Mapping

from moorage.events.records import Fact
from moorage.model.devices import Attribute, Consumer, DeviceConfig
from moorage.model.meta import Ref, Struct
from moorage.model.quantity import Amounts
from moorage.model.selectors import NodeSelector
from moorage.model.taints import Taint, Toleration

# Stands for the name in a pod's `resourceClaims`, for the resource claim that serves its extended resources.
EXTENDED = "*extended"

# A driver, a pool and a device's name.
DeviceId = tuple[str, str, str]


class Option(Struct, frozen=True):
    """One way to meet a request: its `exactly`, or one of its `firstAvailable`."""

    # As in an allocation: REQUEST, or REQUEST/ALTERNATIVE.
    name: str
    device_class: str
    # 0 stands for the mode All.
    count: int = 1
    selectors: tuple[str, ...] = ()
    admin: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: tuple[tuple[str, int], ...] = ()

    @property
    def request(self) -> str:
        return self.name.partition("/")[0]


class Constraint(Struct, frozen=True):
    attribute: str
    # Empty for all. A request covers its alternatives.
    requests: tuple[str, ...] = ()
    distinct: bool = False

    def covers(self, option: Option) -> bool:
        return not self.requests or option.name in self.requests or option.request in self.requests


class Wanted(Struct, frozen=True, cache_hash=True):
    """What one resource claim asks for. Each request is given as its options, in order."""

    requests: tuple[tuple[Option, ...], ...] = ()
    constraints: tuple[Constraint, ...] = ()


class ResourceClaimUse(Struct, frozen=True):
    """An entry of a pod's `resourceClaims`. Pods whose claims come from one template have equal entries."""

    name: str
    # The resource claim that it names. With a template this is set only if the generated claim is allocated already,
    # while the pod has neither a node nor a placement.
    claim: str = ""
    template: str = ""
    # From the resource claim if that exists, and otherwise from the template. None if neither does.
    wanted: Wanted | None = None
    # What the claim costs in quota, by resource.
    cost: tuple[tuple[str, int], ...] = ()


def shared_costs(uses: Iterable[ResourceClaimUse]) -> dict[str, Amounts]:
    """By name, what each resource claim that a pod names costs. Its whole pod set is charged that once."""
    return {use.claim: dict(use.cost) for use in uses if use.cost and not use.template}


def cost_in(costs: Mapping[str, Amounts], resource: str) -> int:
    """The total of one resource in `shared_costs`."""
    return sum(each.get(resource, 0) for each in costs.values())


class ContainerRequest(Struct, frozen=True):
    """What one container asks of one extended resource."""

    container: str
    # Among the pod's init containers followed by its other containers.
    position: int
    resource: str
    count: int
    # An init container that is no sidecar has ended before later ones start, so they may use its devices.
    ends_first: bool = False


class DeviceChoice(Struct, frozen=True):
    # The name of an Option. For an extended resource, it is the resource's name until the claim is written.
    request: str
    driver: str
    pool: str
    device: str
    admin: bool = False
    # Set for a share of a device that allows multiple allocations: what it takes of each capacity.
    consumed: tuple[tuple[str, int], ...] | None = None

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device


class ClaimChoice(Struct, frozen=True):
    """The devices for one of a pod's resource claims. If the claim is allocated already, they are a copy of its own."""

    # As in ResourceClaimUse, or EXTENDED.
    name: str
    devices: tuple[DeviceChoice, ...]
    # The id of a resource claim that the pod names. Empty for one that is made for the pod.
    claim: str = ""


class Capacity(Struct, frozen=True):
    name: str
    value: int
    # The rest is its request policy.
    default: int | None = None
    valid_values: tuple[int, ...] = ()
    min: int | None = None
    max: int | None = None
    step: int | None = None


class Device(Struct, frozen=True):
    name: str
    attributes: dict[str, Attribute] = {}
    # Sorted by name.
    capacity: tuple[Capacity, ...] = ()
    shared: bool = False
    # By counter set and counter, what it draws while it is allocated.
    counters: dict[str, dict[str, int]] = {}
    # Only those that keep requests away.
    taints: tuple[Taint, ...] = ()
    # These count only if its slice is `per_device`, and mean the same as there.
    node: str = ""
    nodes: NodeSelector | None = None
    binds_to_node: bool = False
    # It is never allocated, since Moorage does not support them.
    binding_conditions: bool = False


class Slice(Fact, frozen=True, kw_only=True, tag="resource-slice"):
    """A ResourceSlice."""

    object: Ref
    driver: str
    pool: str
    generation: int = 0
    # How many slices its pool has.
    slices: int = 1
    # With none of these three, its devices reach all nodes.
    node: str = ""
    nodes: NodeSelector | None = None
    per_device: bool = False
    devices: tuple[Device, ...] = ()
    # By counter set and counter.
    counters: dict[str, dict[str, int]] = {}


class DeviceClass(Fact, frozen=True, kw_only=True, tag="device-class"):
    selectors: tuple[str, ...] = ()
    config: tuple[DeviceConfig, ...] = ()
    extended_resource: str = ""
    # Of two classes that name one extended resource, the newer backs it.
    created: float = 0.0


class ResourceClaim(Fact, frozen=True, kw_only=True, tag="resource-claim"):
    object: Ref
    version: str
    wanted: Wanted
    config: tuple[DeviceConfig, ...] = ()
    # The uid of its controller.
    owner: str = ""
    # If it was made for a pod: the name of the entry in that pod's `resourceClaims`, or EXTENDED.
    made_for: str = ""
    terminating: bool = False
    finalizers: tuple[str, ...] = ()
    # None unless it is allocated.
    devices: tuple[DeviceChoice, ...] | None = None
    # The nodes that can use its allocation. None stands for all.
    nodes: NodeSelector | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ClaimTemplate(Fact, frozen=True, kw_only=True, tag="resource-claim-template"):
    """A ResourceClaimTemplate."""

    wanted: Wanted
