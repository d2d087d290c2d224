"""The API server's rules for the fields of resource claims, ResourceSlices and DeviceClasses. A rule raises FieldError.

A selector is not compiled here. One that is not valid refuses the pods that use it, and nothing else.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sized
from typing import Any

from moorage.model import devices
from moorage.model.pods import PodResourceClaim
from moorage.model.quantity import thousandths
from moorage.model.requests import is_extended
from moorage.model.selectors import NodeSelector
from moorage.rules.errors import FieldError

_MAX_PARTS, _MAX_ALTERNATIVES, _MAX_IN_SLICE = 32, 8, 128


def check_distinct(names: Iterable[str], field: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise FieldError(f"has the name {name[:80]!r} more than once", field)


def _one_of(**fields: object) -> None:
    if sum(map(bool, fields.values())) != 1:
        *others, last = fields
        raise FieldError(f"needs exactly one of {', '.join(others)} and {last}")


def _at_most(most: int, items: Sized, field: str) -> None:
    if len(items) > most:
        raise FieldError(f"has {len(items)} entries, and the limit is {most}", field)


def _one_term(selector: NodeSelector | None) -> None:
    if selector and len(selector.node_selector_terms) != 1:
        raise FieldError("must have exactly one term", "nodeSelector", "nodeSelectorTerms")


def _attribute(value: devices.Attribute) -> None:
    # One with none of these may be of a newer type.
    if sum(each is not None for each in (value.integer, value.boolean, value.string, value.version)) > 1:
        raise FieldError("takes only one of int, bool, string and version")
    if value.version is not None and not devices.SEMVER.fullmatch(value.version):
        raise FieldError(f"{value.version[:80]!r} is not a semantic version such as 8.0.0", "version")


def _policy(policy: devices.RequestPolicy) -> None:
    if policy.valid_values and policy.valid_range:
        raise FieldError("takes validValues or validRange, not both")
    if (policy.valid_values or policy.valid_range) and policy.default is None:
        raise FieldError("is required with validValues or validRange", "default")


def _range(valid: devices.ValidRange) -> None:
    if valid.max is not None and thousandths(valid.max) < thousandths(valid.min):
        raise FieldError(f"{valid.max} is below the min of {valid.min}", "max")


def _device(device: devices.Device) -> None:
    _one_term(device.node_selector)
    check_distinct((each.counter_set for each in device.consumes_counters), "consumesCounters")
    for name, capacity in device.capacity.items():
        if capacity.request_policy and not device.allow_multiple_allocations:
            raise FieldError("needs allowMultipleAllocations: true on its device", "capacity", name, "requestPolicy")


def _slice(spec: devices.ResourceSliceSpec) -> None:
    per_device = spec.per_device_node_selection
    _one_of(
        nodeName=spec.node_name,
        nodeSelector=spec.node_selector,
        allNodes=spec.all_nodes,
        perDeviceNodeSelection=per_device,
    )
    _one_term(spec.node_selector)
    if not spec.pool.resource_slice_count:
        raise FieldError("must be at least 1", "pool", "resourceSliceCount")
    _at_most(_MAX_IN_SLICE, spec.devices or (), "devices")
    check_distinct((each.name for each in spec.devices or ()), "devices")
    check_distinct((each.name for each in spec.shared_counters), "sharedCounters")
    for index, device in enumerate(spec.devices or ()):
        if sum(map(bool, (device.node_name, device.node_selector, device.all_nodes))) != per_device:
            problem = "has one of nodeName, nodeSelector and allNodes if its slice has perDeviceNodeSelection"
            raise FieldError(f"{problem}, and otherwise none", "devices", index)


def _class(spec: devices.DeviceClassSpec) -> None:
    _at_most(_MAX_PARTS, spec.selectors, "selectors")
    if spec.extended_resource_name and not is_extended(spec.extended_resource_name):
        raise FieldError("must be a name such as nvidia.com/gpu", "extendedResourceName")


def _exact(request: devices.ExactRequest) -> None:
    _at_most(_MAX_PARTS, request.selectors, "selectors")
    if request.allocation_mode == "All" and request.count:
        raise FieldError("cannot be given with allocationMode: All", "count")


def _request(request: devices.DeviceRequest) -> None:
    _one_of(exactly=request.exactly, firstAvailable=request.first_available)
    _at_most(_MAX_ALTERNATIVES, request.first_available, "firstAvailable")
    for index, each in enumerate(request.first_available):
        if not each.name:
            raise FieldError("is required", "firstAvailable", index, "name")
        if each.admin_access:
            raise FieldError("is for `exactly` only", "firstAvailable", index, "adminAccess")
    check_distinct((each.name for each in request.first_available), "firstAvailable")
    if any("/" in name or not name for name in (request.name, *(each.name for each in request.first_available))):
        raise FieldError("needs a name without '/', as each alternative does")


def _constraint(constraint: devices.DeviceConstraint) -> None:
    _one_of(matchAttribute=constraint.match_attribute, distinctAttribute=constraint.distinct_attribute)
    if "/" not in (constraint.match_attribute or constraint.distinct_attribute):
        field = "matchAttribute" if constraint.match_attribute else "distinctAttribute"
        raise FieldError("must include its domain, as in gpu.nvidia.com/parentUUID", field)


def _claim(claim: devices.DeviceClaim) -> None:
    requests = claim.requests or ()
    _at_most(_MAX_PARTS, requests, "requests")
    _at_most(_MAX_PARTS, claim.constraints, "constraints")
    check_distinct((each.name for each in requests), "requests")
    names = {each.name for each in requests}.union(
        f"{e.name}/{one.name}" for e in requests for one in e.first_available
    )
    named = {"constraints": [e.requests for e in claim.constraints], "config": [e.requests for e in claim.config]}
    for field, parts in named.items():
        for index, part in enumerate(parts):
            for name in (each for each in part if each not in names):
                raise FieldError(f"the claim has no request {name[:80]!r}", field, index, "requests")


def _pod_claim(claim: PodResourceClaim) -> None:
    _one_of(resourceClaimName=claim.resource_claim_name, resourceClaimTemplateName=claim.resource_claim_template_name)


DEVICE_RULES: dict[type, Callable[[Any], None]] = {
    devices.Attribute: _attribute,
    devices.Device: _device,
    devices.DeviceClaim: _claim,
    devices.DeviceClassSpec: _class,
    devices.DeviceConstraint: _constraint,
    devices.DeviceRequest: _request,
    devices.ExactRequest: _exact,
    devices.RequestPolicy: _policy,
    devices.ResourceSliceSpec: _slice,
    devices.ValidRange: _range,
}


def check_pod_claims(claims: tuple[PodResourceClaim, ...]) -> None:
    check_distinct((each.name for each in claims), "resourceClaims")
    for index, claim in enumerate(claims):
        try:
            _pod_claim(claim)
        except FieldError as error:
            raise error.under("resourceClaims", index) from None
