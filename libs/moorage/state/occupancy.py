"""What takes up room on which nodes: pods, and the slots that no pod has taken yet."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.admissions import Admission, Slots, SlotVolumes
from moorage.events.decisions import Placement, VolumeChoice
from moorage.events.devices import ClaimChoice, DeviceId, ResourceClaim
from moorage.events.facts import Pod
from moorage.events.shape import ClaimUse, Shape, derive
from moorage.model.meta import Struct
from moorage.state.dropped_slots import has_only_dropped, kept_nodes, nodes_dropped
from moorage.state.lifecycle import Phase, is_evicting, phase_of
from moorage.state.refusals.tracker import Change
from moorage.state.slot_devices import devices_on, unmatched, with_devices
from moorage.state.table import Index, Table


class Occupant(Struct, frozen=True):
    """A pod or a vacant slot that counts on a node."""

    node: str
    shape: Shape
    # What was chosen for its unbound volume claims. It is kept until the pod is bound. A choice names no volume claim
    # if it is for a template.
    volumes: tuple[VolumeChoice, ...] = ()
    # What was chosen for its resource claims. Once it has no placement, the claims themselves say what it holds.
    devices: tuple[ClaimChoice, ...] = ()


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
    return Occupant(placement.node, pod.shape, placement.volumes, placement.devices) if placement else None


def slots_for(shape: Shape, occupants: Sequence[Occupant]) -> Slots:
    """The slots of a pod set, which keep the nodes, the labels, the volumes and the devices of these occupants.

    If the pods exist, their occupants must come in the pod set's order, since that is how the pods take their slots.
    """
    slots = _slots_without_devices(shape, occupants)
    held = [(each.node, each.devices) for each in occupants if each.devices]
    return with_devices(slots, held) if held else slots


def _slots_without_devices(shape: Shape, occupants: Sequence[Occupant]) -> Slots:
    nodes, labels = tuple(each.node for each in occupants), _own_labels(shape, occupants)
    if not (shape.volume_claims or any(each.shape.volume_claims for each in occupants)):
        return Slots(shape, nodes, labels=labels)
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
    shape = shape if common == shape.volume_claims else derive(shape, volume_claims=common)
    return Slots(shape, nodes, volumes, shared, labels)


def _own_labels(shape: Shape, occupants: Sequence[Occupant]) -> dict[str, tuple[dict[str, str | None], ...]]:
    by_node: dict[str, list[dict[str, str | None]]] = {}
    if any(each.shape.labels != shape.labels for each in occupants):
        for each in occupants:
            own, usual = each.shape.labels, shape.labels
            differing = {key: own.get(key) for key in usual | own if own.get(key) != usual.get(key)}
            by_node.setdefault(each.node, []).append(differing)
    return {node: tuple(kept) for node, kept in by_node.items() if any(kept)}


class Occupancy:
    def __init__(self, notice: Callable[[Change], None]) -> None:
        # By a pod's uid or a slot's id, and then the shapes of the same occupants by node.
        self.occupants = Table[Occupant]()
        self.node_occupants = Index[str, Shape]()
        # The ids of vacant slots, by workload.
        self.vacant_slots = Index[str, SlotGroup]()
        # This holds nothing. Its followers hear the name of each node that an occupant has left.
        self.freed_nodes = Table[None]()
        self._notice = notice
        # For each group of slots: what each counts as while it is vacant, and how many of them pods have taken.
        self._slots: dict[SlotGroup, list[Occupant]] = {}
        self._taken = Counter[SlotGroup]()
        self._group_of: dict[str, SlotGroup] = {}
        # By workload and pod set, the nodes on which it has more pods than slots, or fewer.
        self._uneven = Index[tuple[str, str], None]()
        # By workload and then by a large pod set's name, where in `Slots.nodes` each node is.
        self._positions = Index[str, dict[str, list[int]]]()
        # By a pod's uid, the allocated resource claims that are reserved for it.
        self._reserved = Index[str, ResourceClaim]()

    def set_claim(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        """Which of a node's slots a bound pod has taken is known by its claims' devices."""
        for claim in filter(None, (old, new)):
            for consumer in claim.reserved_for:
                if claim is new and new.devices:
                    self._reserved.add(consumer.uid, claim.id, claim)
                else:
                    self._reserved.discard(consumer.uid, claim.id)
        for consumer in (each for claim in filter(None, (old, new)) for each in claim.reserved_for):
            if group := self._group_of.get(consumer.uid):
                self._update_vacant(group)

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
        before = self.occupants[uid] if occupant and new and old == new else None
        differs = (
            before and occupant and (occupant.shape.labels, occupant.devices) != (before.shape.labels, before.devices)
        )
        self._put(uid, occupant)
        if old != new and new:
            self._group_of[uid] = new
            self._taken[new] += 1
        if new and (old != new or differs):
            self._update_vacant(new, frees_room=False)

    def unsettled_slots(self, admission: Admission, index: int, also: Iterable[str]) -> dict[str, list[int]]:
        """For a pod set of an admission on the log: the nodes on which its pods and its slots are not equally many.

        Those and the nodes in `also` are each given with their positions in `Slots.nodes`, dropped ones included.
        """
        id, name = admission.id, admission.grants[index].pod_set_name
        if (positions := self._positions.members(id).get(name)) is None:
            self._positions.add(id, name, positions := {})
            for position, node in enumerate(admission.slots[index].nodes):
                positions.setdefault(node, []).append(position)
        return {node: positions.get(node, []) for node in (*self._uneven.members((id, name)), *also)}

    def set_slots(self, old: Admission | None, new: Admission | None) -> None:
        if old and new and _has_only_shrunk(old, new):
            self._drop_slots(old, new)
            return
        if old:
            self._positions.pop(old.id, None)
        before, after = dict(_slot_groups(old)), dict(_slot_groups(new))
        for group in before:
            del self._slots[group]
        self._slots.update(after)
        for group in after | before:
            self._update_vacant(group)

    def _drop_slots(self, old: Admission, new: Admission) -> None:
        for grant, before, after in zip(new.grants, old.slots, new.slots, strict=True):
            for node, count in Counter(nodes_dropped(before, after)).items():
                group = SlotGroup(new.id, grant.pod_set_name, node)
                del self._slots[group][-count:]
                if not self._slots[group]:
                    del self._slots[group]
                self._update_vacant(group)

    def _update_vacant(self, group: SlotGroup, *, frees_room: bool = True) -> None:
        """Makes the group's vacant slots the right number. A slot that goes because a pod took it frees no room."""
        wanted = 0
        if self._taken[group] == len(self._slots.get(group, ())):
            self._uneven.discard(group[:2], group.node)
        else:
            self._uneven.add(group[:2], group.node, None)
        if group in self._slots:
            slots = self._slots[group]
            wanted = max(len(slots) - self._taken[group], 0)
            if 0 < wanted < len(slots) and any(each is not slots[0] for each in slots):
                slots = self._unmatched(group)
            for index in range(wanted):
                id = group.slot(index)
                self._put(id, slots[index])
                self.vacant_slots.add(group.workload, id, group)
        while (id := group.slot(wanted)) in self.occupants:
            self._put(id, None, frees_room=frees_room)
            self.vacant_slots.discard(group.workload, id)
            wanted += 1

    def _unmatched(self, group: SlotGroup) -> list[Occupant]:
        """The group's slots, without one of the same devices, or else the same labels, for each pod that has a slot."""
        here, slots = self.node_occupants.members(group.node).items(), self._slots[group]
        pods = {id: shape for id, shape in here if self._group_of.get(id) == group}
        if any(each.devices for each in slots):
            return [slots[i] for i in unmatched([each.devices for each in slots], map(self._devices_of, sorted(pods)))]
        taken, left = [shape.labels for shape in pods.values()], []
        for slot in slots:
            if slot.shape.labels in taken:
                taken.remove(slot.shape.labels)
            else:
                left.append(slot)
        return left

    def _devices_of(self, uid: str) -> list[DeviceId]:
        sources = self.occupants[uid].devices or self._reserved.members(uid).values()
        return [each.id for source in sources for each in source.devices or ()]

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
                self.freed_nodes.put(old.node, None)
                self._notice(Change("room", node=old.node))
            else:
                self._notice(Change("room", node=old.node, slot_taken_by=old.shape.priority))
            self._notice(Change("peers", peer=old.shape))
            if old.volumes:
                self._notice(Change("storage"))
        # A pod that is bound keeps its devices by its claims. One whose claims came first can be preempted only now.
        has_bound = old and occupant and not occupant.devices and id in self._reserved
        if (old and old.devices and not has_bound) or (not old and id in self._reserved):
            self._notice(Change("devices"))


def _has_only_shrunk(old: Admission, new: Admission) -> bool:
    """True if both are running with the same slots, but for any that a large pod set has dropped."""
    return (
        phase_of(old) is phase_of(new) is Phase.RUNNING
        and len(old.slots) == len(new.slots) > 0
        and all(map(has_only_dropped, old.slots, new.slots))
        and [each.pod_set_name for each in old.grants] == [each.pod_set_name for each in new.grants]
    )


def _slot_groups(admission: Admission | None) -> Iterator[tuple[SlotGroup, list[Occupant]]]:
    if admission and admission.slots and not is_evicting(admission):
        for grant, slots in zip(admission.grants, admission.slots, strict=True):
            # Once the pods are placed their own placements keep the volumes, and a replacement chooses afresh.
            keeps_volumes = (slots.volumes or slots.shared_volumes) and phase_of(admission) is not Phase.RUNNING
            for node, count in Counter(kept_nodes(slots)).items():
                if keeps_volumes:
                    vacant = [_with_volumes(slots, node, index) for index in range(count)]
                else:
                    vacant = [Occupant(node, slots.shape)] * count
                for index, own in enumerate(slots.labels.get(node, ())[:count]):
                    vacant[index] = _with_labels(vacant[index], own)
                for index, devices in enumerate(devices_on(slots, node)[:count] if slots.devices else ()):
                    vacant[index] = replace(vacant[index], devices=devices)
                yield SlotGroup(admission.id, grant.pod_set_name, node), vacant


def _with_labels(slot: Occupant, own: Mapping[str, str | None]) -> Occupant:
    labels = {key: value for key, value in {**slot.shape.labels, **own}.items() if value is not None}
    return Occupant(slot.node, derive(slot.shape, labels=labels), slot.volumes) if own else slot


def _with_volumes(slots: Slots, node: str, index: int) -> Occupant:
    shape, kept = slots.shape, slots.volumes.get(node, ())
    own = kept[index] if index < len(kept) else SlotVolumes()
    if own.claims:
        shape = derive(shape, volume_claims=(*shape.volume_claims, *map(ClaimUse, own.claims)))
    return Occupant(node, shape, slots.shared_volumes + own.chosen)
