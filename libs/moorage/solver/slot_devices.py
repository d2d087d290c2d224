"""The devices of slots: an admission's, which follow its pods, and those that a Backfill reservation keeps."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from moorage.events.admissions import Admission, Slots
from moorage.events.devices import ClaimChoice
from moorage.events.reservations import Reservation
from moorage.placement.snapshot import Cluster
from moorage.state.dropped_slots import kept_nodes
from moorage.state.fold import State
from moorage.state.slot_devices import Choices, devices_on, unmatched, with_devices


def with_held_devices(cluster: Cluster, admission: Admission) -> Admission:
    """Each slot gets the devices of a pod on its node, or of a stand-in for one. The others keep what they had."""
    if not (cluster.has_devices and any(cluster.devices.serves(each.shape) for each in admission.slots)):
        return admission
    pairs = zip(admission.grants, admission.slots, strict=True)
    slots = tuple(_with_held(cluster, admission, grant.pod_set_name, each) for grant, each in pairs)
    return admission if slots == admission.slots else replace(admission, slots=slots)


def _with_held(cluster: Cluster, admission: Admission, pod_set_name: str, slots: Slots) -> Slots:
    state, held = cluster.state, list[tuple[str, Choices]]()
    pods, kind = state.pods_of(admission.id), state.kind_of(admission.id)
    for node, count in Counter(kept_nodes(slots)).items():
        here = cluster.node_occupants.members(node)
        own = [pods[id] for id in here if id in pods and kind.pod_set_of(pods[id]) == pod_set_name]
        # A pod that is being replaced leaves its slot to the replacement.
        ids = [pod.id for pod in sorted(own, key=lambda pod: (pod.shape.terminating, pod.id))]
        stand_ins = (id for id, shape in here.items() if shape == slots.shape and id not in state.occupants)
        ids += (id for id in stand_ins if id.startswith(f"{admission.id}#"))
        found, before = list(filter(None, map(cluster.devices.choices_of, ids))), devices_on(slots, node)
        left = unmatched(before, [[each.id for choice in choices for each in choice.devices] for choices in found])
        after = [*found, *map(before.__getitem__, left)][:count]
        held += ((node, each) for each in (before if Counter(after) == Counter(before) else after))
    return with_devices(slots, held)


def reserved_devices(state: State, reservation: Reservation) -> Iterator[tuple[str, ClaimChoice]]:
    """What a Backfill reservation keeps, each with its node. A claim that pods name counts once, if it needs any."""
    named = set[str]()
    for slots in reservation.slots:
        for node in slots.devices:
            for choice in (each for choices in devices_on(slots, node) for each in choices):
                claim = state.resource_claims.get(choice.claim)
                if not (choice.claim in named or (claim and claim.devices is not None)):
                    named.update(filter(None, [choice.claim]))
                    yield node, replace(choice, claim="")
