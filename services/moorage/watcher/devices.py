"""Projects the kinds that describe devices. Each projection raises ValueError for what it cannot make sense of."""

from collections.abc import Mapping

from moorage.events import devices as facts
from moorage.model import devices
from moorage.model.meta import LONGEST_NAME
from moorage.model.quantity import Quantity, thousandths
from moorage.model.taints import Taint
from moorage.watcher.pods import created_at


def resource_slice(id: str, item: devices.ResourceSlice) -> facts.Slice:
    spec = item.spec
    return facts.Slice(
        id=id,
        object=item.ref,
        driver=spec.driver,
        pool=spec.pool.name,
        generation=spec.pool.generation,
        slices=spec.pool.resource_slice_count,
        node=spec.node_name,
        nodes=spec.node_selector,
        per_device=spec.per_device_node_selection,
        devices=tuple(map(_device, spec.devices or ())),
        counters={each.name: _counters(each.counters) for each in spec.shared_counters},
    )


def _device(device: devices.Device) -> facts.Device:
    return facts.Device(
        name=device.name,
        # An attribute of a type that is newer than Moorage is one that no selector finds.
        attributes={name: value for name, value in device.attributes.items() if value != devices.Attribute()},
        capacity=tuple(_capacity(name, device.capacity[name]) for name in sorted(device.capacity)),
        shared=device.allow_multiple_allocations,
        counters={each.counter_set: _counters(each.counters) for each in device.consumes_counters},
        taints=tuple(
            Taint(each.key, "NoExecute" if each.effect == "NoExecute" else "NoSchedule", each.value)
            for each in device.taints
            if each.effect in ("NoSchedule", "NoExecute")
        ),
        node=device.node_name,
        nodes=device.node_selector,
        binds_to_node=device.binds_to_node,
        binding_conditions=bool(device.binding_conditions or device.binding_failure_conditions),
    )


def _capacity(name: str, capacity: devices.DeviceCapacity) -> facts.Capacity:
    policy = capacity.request_policy or devices.RequestPolicy()
    valid = policy.valid_range
    limits = map(_if_given, (valid.min, valid.max, valid.step) if valid else ())
    values = tuple(map(thousandths, policy.valid_values))
    return facts.Capacity(name, thousandths(capacity.value), _if_given(policy.default), values, *limits)


def _if_given(quantity: Quantity | None) -> int | None:
    return None if quantity is None else thousandths(quantity)


def _counters(counters: Mapping[str, devices.Counter]) -> dict[str, int]:
    return {name: thousandths(each.value) for name, each in counters.items()}


def _amounts(quantities: Mapping[str, Quantity]) -> tuple[tuple[str, int], ...]:
    return tuple((name, thousandths(quantities[name])) for name in sorted(quantities))


def device_class(id: str, item: devices.DeviceClass) -> facts.DeviceClass:
    return facts.DeviceClass(
        id=id,
        selectors=tuple(each.cel.expression for each in item.spec.selectors),
        config=item.spec.config,
        extended_resource=item.spec.extended_resource_name,
        created=created_at(item.metadata),
    )


def resource_claim(id: str, item: devices.ResourceClaim) -> facts.ResourceClaim:
    metadata, allocation = item.metadata, item.status.allocation
    is_extended = devices.EXTENDED_CLAIM in metadata.annotations
    return facts.ResourceClaim(
        id=id,
        object=item.ref,
        version=metadata.resource_version,
        wanted=wanted_of(item.spec),
        config=item.spec.devices.config,
        owner=metadata.controller.uid[:LONGEST_NAME] if metadata.controller else "",
        made_for=facts.EXTENDED if is_extended else metadata.annotations.get(devices.POD_CLAIM_NAME, "")[:LONGEST_NAME],
        terminating=metadata.deletion_timestamp is not None,
        finalizers=metadata.finalizers,
        devices=tuple(map(_allocated, allocation.devices.results)) if allocation else None,
        nodes=allocation.node_selector if allocation else None,
        reserved_for=item.status.reserved_for,
    )


def _allocated(result: devices.AllocatedDevice) -> facts.DeviceChoice:
    consumed = _amounts(result.consumed_capacity) if result.share_id else None
    return facts.DeviceChoice(
        result.request, result.driver, result.pool, result.device, bool(result.admin_access), consumed
    )


def claim_template(id: str, item: devices.ResourceClaimTemplate) -> facts.ClaimTemplate:
    return facts.ClaimTemplate(id=id, wanted=wanted_of(item.spec.spec))


def wanted_of(spec: devices.ResourceClaimSpec) -> facts.Wanted:
    claim, requests = spec.devices, []
    for request in claim.requests or ():
        options = [_option(request.name, request.exactly)] if request.exactly else []
        options += (_option(f"{request.name}/{each.name}", each) for each in request.first_available)
        if not options:
            raise ValueError(f"Moorage does not support the request {request.name}, which is of a kind that it lacks")
        requests.append(tuple(options))
    if not all(each.match_attribute or each.distinct_attribute for each in claim.constraints):
        raise ValueError("Moorage does not support a constraint other than matchAttribute and distinctAttribute")
    constraints = (
        facts.Constraint(each.match_attribute or each.distinct_attribute, each.requests, not each.match_attribute)
        for each in claim.constraints
    )
    return facts.Wanted(tuple(requests), tuple(constraints))


def _option(name: str, request: devices.ExactRequest) -> facts.Option:
    return facts.Option(
        name=name,
        device_class=request.device_class_name,
        count=0 if request.allocation_mode == "All" else request.count or 1,
        selectors=tuple(each.cel.expression for each in request.selectors),
        admin=request.admin_access,
        tolerations=request.tolerations,
        capacity=_amounts(request.capacity.requests),
    )
