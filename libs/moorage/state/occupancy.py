"""What takes up room on which nodes: pods, and the slots that no pod has taken yet."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from moorage.events.admissions import Admission, Slots, SlotVolumes
from moorage.events.decisions import Placement, VolumeChoice
from moorage.events.facts import Pod
from moorage.events.shape import ClaimUse, Shape, derive
from moorage.model.meta import Struct
from moorage.state.lifecycle import Phase, is_evicting, phase_of
from moorage.state.refusals.tracker import Change
from moorage.state.table import Index, Table


class Occupant(Struct, frozen=True):
    """A pod or a vacant slot that counts on a node."""

    node: str
    shape: Shape
    # What was chosen for its unbound volume claims. It is kept until the pod is bound. A choice names no volume claim
    # if it is for a template.
    volumes: tuple[VolumeChoice, ...] = ()


class SlotGroup(NamedTuple):
    """One pod set's slots on one node."""

    workload: str
    pod_set_name: str
    node: str

    def slot(self, index: int) -> str:
        return f"{self.workload}#{self.pod_set_name}#{self.node}#{index}"


def workload_of_slot(id: str) -> str:
    """The workload that the occupant with this id is a slot of. Empty if the occupant is a pod."""
    return id.partition("#")[0] if "#" in id else ""


def occupant_of(pod: Pod | None, placement: Placement | None) -> Occupant | None:
    """A pod counts on a node from the moment that it is placed there, and not only once it is bound."""
    if pod is None or pod.finished:
        return None
    if pod.node:
        return Occupant(pod.node, pod.shape)
    return Occupant(placement.node, pod.shape, placement.volumes) if placement else None


def slots_for(shape: Shape, occupants: Sequence[Occupant]) -> Slots:
    """The slots of a pod set, which keep the nodes and the volumes of these occupants.

    If the pods exist, their occupants must come in the pod set's order, since that is how the pods take their slots.
    """
    nodes = tuple(each.node for each in occupants)
    if not (shape.volume_claims or any(each.shape.volume_claims for each in occupants)):
        return Slots(shape, nodes)
    # A pod group's pod set has the shape of its first pod, but that pod's volume claims need not be the others'.
    common = tuple(
        use
        for use in shape.volume_claims
        if use.template or (occupants and all(use in each.shape.volume_claims for each in occupants))
    )
    first = occupants[0].volumes if occupants else ()
    shared = tuple(choice for choice in first if choice.claim and all(choice in each.volumes for each in occupants))
    by_node: dict[str, list[SlotVolumes]] = {}
    for each in occupants:
        # A template's volume that will be provisioned leaves nothing to keep.
        chosen = tuple(choice for choice in each.volumes if choice not in shared and (choice.claim or choice.volume))
        claims = tuple(use.name for use in each.shape.volume_claims if use not in common)
        by_node.setdefault(each.node, []).append(SlotVolumes(chosen, claims))
    volumes = {node: tuple(kept) for node, kept in by_node.items() if any(one.chosen or one.claims for one in kept)}
    return Slots(
        shape if common == shape.volume_claims else derive(shape, volume_claims=common), nodes, volumes, shared
    )


class Occupancy:
    def __init__(self, notice: Callable[[Change], None]) -> None:
        # By a pod's uid or a slot's id, and then the shapes of the same occupants by node.
        self.occupants = Table[Occupant]()
        self.node_occupants = Index[str, Shape]()
        # The ids of vacant slots, by workload.
        self.vacant_slots = Index[str, SlotGroup]()
        self._notice = notice
        # For each group of slots: what each counts as while it is vacant, and how many of them pods have taken.
        self._slots: dict[SlotGroup, list[Occupant]] = {}
        self._taken = Counter[SlotGroup]()
        self._group_of: dict[str, SlotGroup] = {}

    def put_pod(self, uid: str, occupant: Occupant | None, workload: str, pod_set_name: str) -> None:
        """A queued pod takes one of its pod set's slots on its node. When the pod goes, that slot is vacant again."""
        old, new = (
            self._group_of.get(uid),
            SlotGroup(workload, pod_set_name, occupant.node) if occupant and workload else None,
        )
        if old != new and old:
            del self._group_of[uid]
            self._taken[old] -= 1
            if not self._taken[old]:
                del self._taken[old]
            self._update_vacant(old)
        self._put(uid, occupant)
        if old != new and new:
            self._group_of[uid] = new
            self._taken[new] += 1
            self._update_vacant(new, frees_room=False)

    def set_slots(self, old: Admission | None, new: Admission | None) -> None:
        before, after = dict(_slot_groups(old)), dict(_slot_groups(new))
        for group in before:
            del self._slots[group]
        self._slots.update(after)
        for group in after | before:
            self._update_vacant(group)

    def _update_vacant(self, group: SlotGroup, *, frees_room: bool = True) -> None:
        """Makes the group's vacant slots the right number. A slot that goes because a pod took it frees no room."""
        wanted = 0
        if group in self._slots:
            slots = self._slots[group]
            wanted = max(len(slots) - self._taken[group], 0)
            for index in range(wanted):
                id = group.slot(index)
                self._put(id, slots[index])
                self.vacant_slots.add(group.workload, id, group)
        while (id := group.slot(wanted)) in self.occupants:
            self._put(id, None, frees_room=frees_room)
            self.vacant_slots.discard(group.workload, id)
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


def _slot_groups(admission: Admission | None) -> Iterator[tuple[SlotGroup, list[Occupant]]]:
    if admission and admission.slots and not is_evicting(admission):
        for grant, slots in zip(admission.grants, admission.slots, strict=True):
            # Once the pods are placed their own placements keep the volumes, and a replacement chooses afresh.
            keeps_volumes = (slots.volumes or slots.shared_volumes) and phase_of(admission) is not Phase.RUNNING
            for node, count in Counter(slots.nodes).items():
                if keeps_volumes:
                    vacant = [_with_volumes(slots, node, index) for index in range(count)]
                else:
                    vacant = [Occupant(node, slots.shape)] * count
                yield SlotGroup(admission.id, grant.pod_set_name, node), vacant


def _with_volumes(slots: Slots, node: str, index: int) -> Occupant:
    shape, kept = slots.shape, slots.volumes.get(node, ())
    own = kept[index] if index < len(kept) else SlotVolumes()
    if own.claims:
        shape = derive(shape, volume_claims=(*shape.volume_claims, *map(ClaimUse, own.claims)))
    return Occupant(node, shape, slots.shared_volumes + own.chosen)
