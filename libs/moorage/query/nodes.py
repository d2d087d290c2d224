"""Nodes by their place in a topology, with what is used, reserved and free."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from moorage.events.facts import Node
from moorage.model.meta import Struct
from moorage.model.names import HOSTNAME, ZONE
from moorage.query.amounts import Numbers, numbers
from moorage.query.node_devices import DeviceCounts, device_counts
from moorage.query.snapshot import Snapshot
from moorage.state.occupancy import workload_of_slot
from moorage.state.outlook import Outlook

_DIGITS = re.compile(r"\d+")


class Room(Struct, frozen=True):
    """A resource is left out where its amount is 0."""

    allocatable: Numbers
    # What its pods request.
    used: Numbers
    # What is kept for the pods of admitted work that have yet to come, and what must stay free for a reservation.
    reserved: Numbers
    free: Numbers


class NodeRoom(Room, frozen=True):
    name: str
    # Its value for each level of its topology, the widest first.
    domain: tuple[str, ...]
    # Ready, Cordoned or Down. Nothing is free on a node that is not ready.
    state: str


class DomainRoom(Room, frozen=True):
    domain: tuple[str, ...]
    nodes: int


def node_rooms(snapshot: Snapshot, levels: Sequence[str] = ()) -> list[NodeRoom]:
    """By domain and name. Without `levels`, a node goes by the deepest Topology that it is in, or else by its zone."""
    state, outlook = snapshot.state, Outlook(snapshot.state)
    outlook.sync(snapshot.now)
    kept = outlook.kept(each.id for each in outlook.reservations)
    known = (tuple(key for key in each.spec.labels if key != HOSTNAME) for _, each in sorted(state.topologies.items()))
    choices = [levels] if levels else [*sorted(filter(None, known), key=len, reverse=True), (ZONE,)]
    devices = device_counts(snapshot)
    rooms = [
        _room(snapshot, node, kept.get(name, {}), devices.get(name), choices) for name, node in state.nodes.items()
    ]
    return sorted(
        rooms, key=lambda each: (not each.domain, [*map(_natural, each.domain)], each.domain, _natural(each.name))
    )


def domain_rooms(rooms: Iterable[NodeRoom]) -> list[DomainRoom]:
    """`rooms` must be in the order of `node_rooms`."""
    return [summed(list(group), domain) for domain, group in groupby(rooms, key=lambda each: each.domain)]


def summed(rooms: Sequence[NodeRoom], domain: tuple[str, ...] = ()) -> DomainRoom:
    def total(parts: Iterable[Numbers]) -> Numbers:
        sums: Numbers = {}
        for part in parts:
            for resource, value in part.items():
                sums[resource] = sums.get(resource, 0) + value
        return {resource: round(value, 3) for resource, value in sums.items()}

    totals = {name: total(getattr(each, name) for each in rooms) for name in Room.__struct_fields__}
    return DomainRoom(**totals, domain=domain, nodes=len(rooms))


def _room(
    snapshot: Snapshot,
    node: Node,
    kept: Mapping[str, int],
    devices: DeviceCounts | None,
    choices: Sequence[Sequence[str]],
) -> NodeRoom:
    allocatable, used, reserved = node.allocatable, dict[str, int](), dict(kept)
    if devices:
        allocatable, used, reserved = allocatable | devices.published, used | devices.used, reserved | devices.reserved
    for id, shape in snapshot.state.node_occupants.members(node.id).items():
        counted = reserved if workload_of_slot(id) else used
        for resource, amount in ({"pods": 1} | shape.requests).items():
            counted[resource] = counted.get(resource, 0) + amount
    unused = {resource: max(amount - used.get(resource, 0), 0) for resource, amount in allocatable.items()}
    # A preemptor's slots overlap the room of its victims, which counts as used until they have left.
    reserved = {resource: min(amount, unused.get(resource, 0)) for resource, amount in reserved.items()}
    state = "Down" if node.down or node.unreadable else "Cordoned" if node.cordoned else "Ready"
    free = {resource: amount - reserved.get(resource, 0) for resource, amount in unused.items() if state == "Ready"}
    levels = next((each for each in choices if all(key in node.labels for key in each)), ())
    domain = tuple(node.labels[key] for key in levels)
    return NodeRoom(numbers(allocatable), numbers(used), numbers(reserved), numbers(free), node.id, domain, state)


def _natural(name: str) -> str:
    """A key by which rack-2 comes before rack-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), name)
