"""The devices that belong to one node, counted as a resource named DRIVER/devices."""

from collections import Counter, defaultdict
from typing import NamedTuple

from moorage.events.devices import ClaimChoice, DeviceChoice, DeviceId
from moorage.query.snapshot import Snapshot
from moorage.state.occupancy import workload_of_slot


class DeviceCounts(NamedTuple):
    published: Counter[str]
    # A device counts as used if any share of it is, or if it is a partition that overlaps one in use.
    used: Counter[str]
    reserved: Counter[str]


def device_counts(snapshot: Snapshot) -> dict[str, DeviceCounts]:
    """By node."""
    state = snapshot.state
    counts = defaultdict[str, DeviceCounts](lambda: DeviceCounts(Counter(), Counter(), Counter()))
    if not state.resource_slices:
        return counts
    used = {each.id for claim in state.resource_claims.values() for each in claim.devices or () if not each.admin}
    reserved = set[DeviceId]()
    for id, occupant in state.occupants.items():
        for choice in occupant.devices:
            (reserved if workload_of_slot(id) else used).update(each.id for each in choice.devices if not each.admin)
    by_age = sorted(state.resource_slices.values(), key=lambda each: each.generation)
    newest = {(each.driver, each.pool): each.generation for each in by_age}
    for published in (each for each in by_age if each.generation == newest[each.driver, each.pool]):
        resource = f"{published.driver}/devices"
        for device in published.devices:
            if not (node := device.node if published.per_device else published.node):
                continue
            named, own = (published.driver, published.pool, device.name), counts[node]
            own.published[resource] += 1
            if named in reserved and named not in used:
                own.reserved[resource] += 1
            elif named in used or (device.counters and not _has_its_counters(snapshot, named)):
                own.used[resource] += 1
    return counts


def _has_its_counters(snapshot: Snapshot, device: DeviceId) -> bool:
    return snapshot.placer.cluster.devices.are_free([ClaimChoice("", (DeviceChoice("", *device),))])
