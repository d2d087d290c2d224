"""Devices, as events describe them: those that are published, and those that a pod is given."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from moorage.events import audit
from moorage.events.devices import EXTENDED, Capacity, Device, DeviceChoice, DeviceClass, Slice, Wanted
from moorage.events.facts import Pod
from moorage.model import devices as api
from moorage.model.meta import qualified
from moorage.model.quantity import format_thousandths
from moorage.state.fold import State
from moorage.state.table import Index


class PodDevices:
    def __init__(self, state: State) -> None:
        self._state = state
        self._claims = state.resource_claims.follow()
        # By a pod's uid, the ids of the resource claims that are reserved for it. Then the same the other way round.
        self._reserved = Index[str, None]()
        self._consumers: dict[str, list[str]] = {}

    def added_to(self, kind: type[audit.AnyEvent], data: audit.Data) -> audit.Data:
        """The event's data with the pod's devices, if it tells of a pod on a node."""
        state = self._state
        if not (state.resource_claims and isinstance(data, audit.About) and data.pod):
            return data
        if (pod := state.pods.get(data.pod.uid)) is None:
            return data
        if isinstance(data, audit.Placement):
            return replace(data, devices=tuple(self._held(pod) if kind is audit.Bound else self._chosen(pod)))
        if isinstance(data, audit.Submission | audit.Standing) and data.request and pod.node:
            return replace(data, request=replace(data.request, devices=tuple(self._held(pod))))
        return data

    def _chosen(self, pod: Pod) -> Iterator[audit.Device]:
        wanted = {use.name: use.wanted for use in pod.shape.resource_claims}
        for choice in self._state.placements[pod.id].devices:
            yield from _described(choice.name, wanted.get(choice.name), choice.devices)

    def _held(self, pod: Pod) -> Iterator[audit.Device]:
        self._sync()
        named = {qualified(pod.shape.namespace, use.claim): use.name for use in pod.shape.resource_claims if use.claim}
        for claim in map(self._state.resource_claims.__getitem__, sorted(self._reserved.members(pod.id))):
            yield from _described(named.get(claim.id, claim.made_for), claim.wanted, claim.devices or ())

    def _sync(self) -> None:
        for id in self._claims.take():
            for uid in self._consumers.pop(id, ()):
                self._reserved.discard(uid, id)
            for consumer in claim.reserved_for if (claim := self._state.resource_claims.get(id)) else ():
                self._consumers.setdefault(id, []).append(consumer.uid)
                self._reserved.add(consumer.uid, id, None)


def _described(entry: str, wanted: Wanted | None, devices: Iterable[DeviceChoice]) -> Iterator[audit.Device]:
    classes = {
        option.name: option.device_class for request in (wanted.requests if wanted else ()) for option in request
    }
    for each in devices:
        yield audit.Device(
            claim="" if entry == EXTENDED else entry,
            request=each.request,
            device_class=classes.get(each.request, ""),
            driver=each.driver,
            pool=each.pool,
            device=each.device,
            admin_access=each.admin,
            consumed_capacity={name: format_thousandths(amount) for name, amount in each.consumed or ()},
        )


def class_spec(fact: DeviceClass) -> api.DeviceClassSpec:
    """Without its `config`, which only drivers read, and which may hold secrets."""
    selectors = tuple(api.DeviceSelector(api.Expression(each)) for each in fact.selectors)
    return api.DeviceClassSpec(selectors, extended_resource_name=fact.extended_resource)


def slice_spec(fact: Slice) -> api.ResourceSliceSpec:
    return api.ResourceSliceSpec(
        driver=fact.driver,
        pool=api.ResourcePool(fact.pool, fact.slices, fact.generation),
        node_name=fact.node,
        node_selector=fact.nodes,
        all_nodes=not (fact.node or fact.nodes or fact.per_device),
        per_device_node_selection=fact.per_device,
        devices=tuple(_device(each, own_nodes=fact.per_device) for each in fact.devices),
        shared_counters=tuple(api.CounterSet(name, _counters(each)) for name, each in fact.counters.items()),
    )


def _device(device: Device, *, own_nodes: bool) -> api.Device:
    # The log has only that there are binding conditions, which is enough to keep the device out of use.
    conditions = ("unknown",) if device.binding_conditions else ()
    return api.Device(
        name=device.name,
        attributes=device.attributes,
        capacity={each.name: _capacity(each) for each in device.capacity},
        consumes_counters=tuple(api.CounterConsumption(name, _counters(e)) for name, e in device.counters.items()),
        taints=tuple(api.DeviceTaint(each.key, each.effect, each.value) for each in device.taints),
        allow_multiple_allocations=device.shared,
        node_name=device.node,
        node_selector=device.nodes,
        all_nodes=own_nodes and not (device.node or device.nodes),
        binds_to_node=device.binds_to_node,
        binding_conditions=conditions,
        binding_failure_conditions=conditions,
    )


def _capacity(capacity: Capacity) -> api.DeviceCapacity:
    default, least, most, step = (
        None if each is None else format_thousandths(each)
        for each in (capacity.default, capacity.min, capacity.max, capacity.step)
    )
    values = tuple(map(format_thousandths, capacity.valid_values))
    policy = api.RequestPolicy(default, values, None if least is None else api.ValidRange(least, most, step))
    return api.DeviceCapacity(format_thousandths(capacity.value), None if policy == api.RequestPolicy() else policy)


def _counters(amounts: Mapping[str, int]) -> dict[str, api.Counter]:
    return {name: api.Counter(format_thousandths(amount)) for name, amount in amounts.items()}
