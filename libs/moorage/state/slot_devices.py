"""Reads and writes the devices of a pod set's slots, which an admission keeps in a compact form."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from moorage.events.admissions import Slots
from moorage.events.devices import ClaimChoice, DeviceId

Choices = tuple[ClaimChoice, ...]


def with_devices(slots: Slots, held: Iterable[tuple[str, Choices]]) -> Slots:
    """Replaces the slots' devices. `held` has a node and its devices for each slot."""
    sets: dict[Choices, int] = {}
    by_node: dict[str, tuple[int, ...]] = {}
    for node, choices in held:
        if choices:
            by_node[node] = *by_node.get(node, ()), sets.setdefault(_renamed(choices, node, ""), len(sets))
    return replace(slots, devices=by_node, device_sets=tuple(sets)) if by_node or slots.devices else slots


def devices_on(slots: Slots, node: str) -> list[Choices]:
    """The devices of each slot on the node."""
    return [_renamed(slots.device_sets[position], "", node) for position in slots.devices.get(node, ())]


def unmatched(slots: Sequence[Choices], pods: Iterable[Collection[DeviceId]]) -> list[int]:
    """The positions of the slots that are left once each pod has taken the one with the most of its devices.

    Slots of which a pod has any device come last, so that they are the first to be dropped if too many are left.
    """
    left = {index: {each.id for choice in slot for each in choice.devices} for index, slot in enumerate(slots)}
    used = set[DeviceId]()
    for devices in pods:
        used.update(devices)
        best = max(left, key=lambda index: len(left[index].intersection(devices)), default=None)
        if best is not None and not left[best].isdisjoint(devices):
            del left[best]
    return sorted(left, key=lambda index: not left[index].isdisjoint(used))


def _renamed(choices: Choices, old: str, new: str) -> Choices:
    return tuple(
        replace(choice, devices=tuple(replace(each, pool=new) if each.pool == old else each for each in choice.devices))
        for choice in choices
    )
