"""What is written for a choice of devices, in the form that kube-scheduler writes and drivers read."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid5

from msgspec import to_builtins
from msgspec.structs import replace

from moorage.events.devices import ContainerRequest, DeviceChoice, DeviceClass, Option, ResourceClaim
from moorage.events.facts import Pod
from moorage.events.shape import hash_of
from moorage.events.writes import CreateObject
from moorage.model import devices as api
from moorage.model.meta import OwnerReference
from moorage.model.pods import RequestMapping
from moorage.model.quantity import format_thousandths
from moorage.model.selectors import NodeSelector

# With its suffix, the name of a claim for extended resources is no longer than a generated name.
_LONGEST_PREFIX = 58


def allocation(
    claim: ResourceClaim,
    devices: Sequence[DeviceChoice],
    nodes: NodeSelector | None,
    classes: Mapping[str, DeviceClass],
) -> api.Allocation:
    options = {option.name: option for request in claim.wanted.requests for option in request}
    results = []
    for index, each in enumerate(devices):
        # The tolerations are there for the controller that evicts the pods of a tainted device.
        result = api.AllocatedDevice(each.request, *each.id, each.admin or None, options[each.request].tolerations)
        if each.consumed is not None:
            # A write that is repeated must be the same write, so the id is derived and not drawn.
            share = str(uuid5(NAMESPACE_OID, f"{claim.object.uid}/{claim.version}/{index}"))
            consumed = {name: format_thousandths(amount) for name, amount in each.consumed}
            result = replace(result, share_id=share, consumed_capacity=consumed)
        results.append(result)
    chosen = [options[name] for name in dict.fromkeys(each.request for each in devices)]
    return api.Allocation(api.AllocatedDevices(tuple(results), tuple(_config(claim, chosen, classes))), nodes)


def _config(
    claim: ResourceClaim, chosen: list[Option], classes: Mapping[str, DeviceClass]
) -> Iterator[api.DeviceConfig]:
    """The classes' and then the claim's own, so that the claim's counts where they differ."""
    for name in dict.fromkeys(option.device_class for option in chosen):
        requests = tuple(option.name for option in chosen if option.device_class == name)
        yield from (replace(each, source="FromClass", requests=requests) for each in classes[name].config)
    names = {name for option in chosen for name in (option.name, option.request)}
    yield from (
        replace(e, source="FromClaim") for e in claim.config if not e.requests or names.intersection(e.requests)
    )


class Extended(NamedTuple):
    """The resource claim that serves a pod's extended resources."""

    # By the name of a request, its resource and its number of devices.
    requests: dict[str, tuple[str, int]]
    # Each has the name of its request.
    devices: tuple[DeviceChoice, ...]
    mappings: tuple[RequestMapping, ...]


def split_among_containers(pod: Pod, chosen: Sequence[DeviceChoice]) -> Extended:
    """`chosen` has the pod's total of each resource. An init container uses the devices of later containers."""
    requests: dict[str, tuple[str, int]] = {}
    devices: list[DeviceChoice] = []
    mappings: list[RequestMapping] = []
    for number, resource in enumerate(dict.fromkeys(each.request for each in chosen)):
        asking = [each for each in pod.extended_requests if each.resource == resource]
        own = [each for each in chosen if each.request == resource]
        # By the position of a container. What only init containers need comes after them all.
        counts = {each.position: each.count for each in asking if not each.ends_first}
        if spare := len(own) - sum(counts.values()):
            counts[max(each.position for each in asking) + 1] = spare
        names, left = {position: f"container-{position}-request-{number}" for position in counts}, iter(own)
        for position, count in counts.items():
            requests[names[position]] = resource, count
            devices += (replace(each, request=names[position]) for each in islice(left, count))
        mappings += (RequestMapping(e.container, resource, names[used]) for e in asking for used in _used_by(e, counts))
    return Extended(requests, tuple(devices), tuple(mappings))


def _used_by(container: ContainerRequest, counts: Mapping[int, int]) -> list[int]:
    """The positions of the requests that give a container its devices: if possible one, the smallest that will do."""
    if not container.ends_first:
        return [container.position]
    later = sorted((position for position in counts if position > container.position), key=counts.__getitem__)
    used, lacking = [], container.count
    while lacking > 0 and later:
        used.append(next((position for position in later if counts[position] >= lacking), later[-1]))
        later.remove(used[-1])
        lacking -= counts[used[-1]]
    return used


def extended_claim(pod: Pod, options: Sequence[Option]) -> CreateObject:
    """Its name depends only on the pod, so that a write that is repeated or late never makes a second one."""
    name = f"{pod.name}-extended-resources-"[:_LONGEST_PREFIX].replace(".", "-") + hash_of(pod.id)[:5]
    metadata = api.ClaimMeta(
        name=name,
        namespace=pod.shape.namespace,
        annotations={api.EXTENDED_CLAIM: "true"},
        owner_references=(OwnerReference("Pod", pod.name, "v1", pod.id, controller=True),),
        finalizers=(api.DELETE_PROTECTION,),
    )
    requests = tuple(
        api.DeviceRequest(each.name, api.ExactRequest(each.device_class, count=each.count)) for each in options
    )
    made = api.ResourceClaim(metadata=metadata, spec=api.ResourceClaimSpec(api.DeviceClaim(requests)))
    return CreateObject(made.ref, made.plural, to_builtins(made))
