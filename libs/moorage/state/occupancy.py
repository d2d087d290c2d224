"""What takes up room on which nodes: pods, and the slots that no pod has taken yet."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from moorage.events.admissions import Admission
from moorage.events.decisions import Placement, VolumeChoice
from moorage.events.facts import Pod
from moorage.events.shape import Shape
from moorage.model.meta import Struct
from moorage.state.refusals.tracker import Change
from moorage.state.table import Index, Table


class Occupant(Struct, frozen=True):
    node: str
    shape: Shape
    # What was chosen for its unbound claims, until it is bound.
    volumes: tuple[VolumeChoice, ...] = ()


class SlotGroup(NamedTuple):
    """One pod set's slots on one node."""

    workload: str
    pod_set_name: str
    node: str

    def slot(self, index: int) -> str:
        return f"{self.workload}#{self.pod_set_name}#{self.node}#{index}"


def workload_of_slot(id: str) -> str:
    """Empty for a pod's uid."""
    return id.partition("#")[0] if "#" in id else ""


def occupant_of(pod: Pod | None, placement: Placement | None) -> Occupant | None:
    """A pod counts from the moment it is placed, and once only."""
    if pod is None or pod.finished:
        return None
    if pod.node:
        return Occupant(pod.node, pod.shape)
    return Occupant(placement.node, pod.shape, placement.volumes) if placement else None


class Occupancy:
    def __init__(self, notice: Callable[[Change], None]) -> None:
        # By a pod's uid or a slot's id.
        self.occupants = Table[Occupant]()
        self.node_occupants = Index[str, Shape]()
        # The ids of vacant slots, by workload.
        self.vacant_slots = Index[str, SlotGroup]()
        self._notice = notice
        self._slots: dict[SlotGroup, tuple[Shape, int]] = {}
        self._taken = Counter[SlotGroup]()
        self._spots: dict[str, SlotGroup] = {}

    def put_pod(self, uid: str, occupant: Occupant | None, workload: str, role: str) -> None:
        """A pod of a queued workload takes one of its slots on that node, and leaves it vacant again."""
        old, new = self._spots.get(uid), SlotGroup(workload, role, occupant.node) if occupant and workload else None
        if old != new and old:
            del self._spots[uid]
            self._taken[old] -= 1
            if not self._taken[old]:
                del self._taken[old]
            self._fit_slots(old)
        self._put(uid, occupant)
        if old != new and new:
            self._spots[uid] = new
            self._taken[new] += 1
            self._fit_slots(new, frees_room=False)

    def set_slots(self, old: Admission | None, new: Admission | None) -> None:
        before, after = dict(_spots_of(old)), dict(_spots_of(new))
        for spot in before:
            del self._slots[spot]
        self._slots.update(after)
        for spot in after | before:
            self._fit_slots(spot)

    def _fit_slots(self, spot: SlotGroup, *, frees_room: bool = True) -> None:
        wanted = 0
        if spot in self._slots:
            shape, count = self._slots[spot]
            wanted = max(count - self._taken[spot], 0)
            for id in map(spot.slot, range(wanted)):
                self._put(id, Occupant(spot.node, shape))
                self.vacant_slots.add(spot.workload, id, spot)
        while (id := spot.slot(wanted)) in self.occupants:
            self._put(id, None, frees_room=frees_room)
            self.vacant_slots.discard(spot.workload, id)
            wanted += 1

    def _put(self, id: str, occupant: Occupant | None, *, frees_room: bool = True) -> None:
        old = self.occupants.get(id)
        if occupant == old:
            return
        self.occupants.put(id, occupant)
        if old:
            self.node_occupants.discard(old.node, id)
        if occupant:
            self.node_occupants.add(occupant.node, id, occupant.shape)
            self._notice(Change("peers", peer=occupant.shape))
        if old:
            if frees_room:
                self._notice(Change("room", node=old.node))
            self._notice(Change("peers", peer=old.shape))
            if old.volumes:
                self._notice(Change("storage"))


def _spots_of(admission: Admission | None) -> Iterator[tuple[SlotGroup, tuple[Shape, int]]]:
    if admission and admission.slots and not admission.evicted:
        for grant, slots in zip(admission.grants, admission.slots, strict=True):
            for node, count in Counter(slots.nodes).items():
                yield SlotGroup(admission.id, grant.pod_set_name, node), (slots.shape, count)
