"""Gives an admitted workload's pods their slots. Each real pod is checked, since it may differ from its template.

No other node is looked for here. A pod that does not fit is listed in the admission, and a scorer finds it one.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import chain

from msgspec.structs import replace

from moorage.binder.transaction import Transaction
from moorage.events.admissions import Admission, Slots
from moorage.events.decisions import Placement
from moorage.events.facts import Pod
from moorage.kinds.workload import Workload
from moorage.placement.placer import Placer
from moorage.solver.admitted_gang import AdmittedGang
from moorage.solver.gang import Layout
from moorage.state.dropped_slots import is_large, nodes_by_rank, slot_count, without_ranks
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, phase_of, with_pods_placed
from moorage.state.occupancy import SlotGroup
from moorage.state.pending.unplaced import entry_of
from moorage.state.pods_in_slots import PodsInSlots
from moorage.state.ranks import FinishedRanks, SlotMap, with_nodes
from moorage.state.unsettled import slot_map_of

# A replacement is tried in this many of the vacant slots before it goes to a scorer.
_TRIES = 16
# An admission must fit in one record, so it lists no more unplaced pods than this.
_MOST_LISTED = 4096


def with_slots(admission: Admission, index: int, nodes: Mapping[int, str]) -> Admission:
    """Moves one pod set's slots to these nodes, which are given by rank."""
    slots = list(admission.slots)
    old, slots[index] = slots[index], with_nodes(slots[index], nodes)
    if slots[index] == old:
        return admission
    order: tuple[int, ...] = ()
    if admission.order and old.nodes[: len(nodes)] == slots[index].nodes:
        # Only its last slots have gone, so the others keep their turns.
        end = sum(len(each.nodes) for each in slots[: index + 1])
        gone = range(end, end + len(old.nodes) - len(nodes))
        order = tuple(each if each < end else each - len(gone) for each in admission.order if each not in gone)
    return replace(admission, slots=tuple(slots), order=order)


def following_pods(state: State, workload: Workload, admission: Admission) -> Admission:
    """Moves the slots to the nodes of the pods that hold them, and drops those that no pod will want."""
    changed, running = admission, phase_of(admission) is Phase.RUNNING
    for index, (grant, slots) in enumerate(zip(admission.grants, admission.slots, strict=False)):
        pods = PodsInSlots(state, state.occupants, workload, admission, grant.pod_set_name)
        # Fast path. Its pods have all yet to come, or are all on their slots.
        if slot_count(slots) <= grant.count and (not (pods or running) or _are_on_slots(state, pods, slots)):
            continue
        slot_map = slot_map_of(state, admission, index, pods.get) or SlotMap(state, state.occupants, grant, slots, pods)
        kept = {rank: node for rank, node in slot_map.planned.items() if not (running and state.is_down(node))}
        kept |= slot_map.occupied
        if len(kept) > slot_map.wanted:
            kept = slot_map.trimmed(kept, slot_map.occupied.keys() - slot_map.leaving, FinishedRanks(workload, grant))
        if not (running and is_large(slots) and kept.items() <= slot_map.planned.items()):
            settled = {rank: node for rank, node in nodes_by_rank(slots).items() if rank not in slot_map.planned}
            changed = with_slots(changed, index, settled | kept)
        elif dropped := slot_map.planned.keys() - kept.keys():
            fewer = (*changed.slots[:index], without_ranks(slots, dropped), *changed.slots[index + 1 :])
            changed = replace(changed, slots=fewer)
    return changed


def _are_on_slots(state: State, pods: PodsInSlots, slots: Slots) -> bool:
    """False for a large pod set, whose SlotMap is quicker to work out than this."""
    return not is_large(slots) and sorted(slots.nodes) == sorted(state.occupants[pod.id].node for pod in pods)


def commit_pods(txn: Transaction, gang: AdmittedGang, now: float) -> None:
    """Places the gang's pods that have nodes. Its stand-ins count until their slots are on the log."""
    placed = gang.hand_over()
    for id, occupant in placed.items():
        txn.assume(id, occupant)
    for uid in filter(placed.__contains__, gang.uids.values()):
        occupant = placed[uid]
        txn.put(Placement(id=uid, node=occupant.node, at=now, volumes=occupant.volumes, devices=occupant.devices))


class SlotFiller:
    def __init__(self, placer: Placer, txn: Transaction) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._state = placer.cluster.state
        self._txn = txn

    def fill(self, admission: Admission, due: list[list[Pod]], now: float) -> Admission:
        """Places the pods that are due for each grant. First pods go all together, and replacements one at a time."""
        if not any(due):
            if due and phase_of(admission) is not Phase.RUNNING and all(each.early == 0 for each in admission.slots):
                # All its pods are late, so there are no first pods to wait for.
                return with_pods_placed(admission)
            unplaced = []
        elif phase_of(admission) is Phase.RUNNING:
            unplaced = self._place_replacements(admission, due, now)
        # Once a scorer has been asked, the first pods wait for its answer. It considers their slots' nodes too.
        elif not admission.unplaced and self._place_first_pods(admission, due, now):
            return with_pods_placed(admission)
        else:
            unplaced = list(chain(*due))
        return replace(admission, unplaced=tuple(pod.id for pod in unplaced[:_MOST_LISTED]))

    def _place_first_pods(self, admission: Admission, due: list[list[Pod]], now: float) -> bool:
        """Checks them as their proposal was checked: without their slots, and one by one in the admission's order."""
        nodes = [node for slots in admission.slots for node in slots.nodes]
        entry = entry_of(self._state, admission, due, has_slots=bool(nodes))
        with AdmittedGang(self._placer, entry, admission) as gang:
            layout = gang.layout_of(nodes, admission.order)
            if layout is None or gang.unsupported:
                return False
            for slot in gang.slots:
                self._cluster.lift(slot)
            if not self._follow(gang, layout, self._slot_ids(admission)):
                for slot in gang.slots:
                    self._cluster.restore(slot)
                return False
            for slot in gang.slots:
                self._txn.lift(slot)
            commit_pods(self._txn, gang, now)
        return True

    def _follow(self, gang: AdmittedGang, layout: Layout, slots: list[str]) -> bool:
        """The volumes of each slot stay kept until its pod's turn, so that no earlier pod takes them."""
        supply, vacant = self._cluster.volume_supply, self._state.occupants
        kept = {id: vacant[id] for id in gang.slots if vacant[id].volumes}
        for id, occupant in kept.items():
            supply.count(id, occupant, 1)
        fits = True
        for position, node in layout.items():
            if (id := slots[position]) in kept:
                supply.count(id, kept.pop(id), -1)
            if not (fits := gang.follow({position: node})):
                break
        for id, occupant in kept.items():
            supply.count(id, occupant, -1)
        return fits

    def _place_replacements(self, admission: Admission, due: list[list[Pod]], now: float) -> list[Pod]:
        """Returns those that do not fit the slot of their rank, nor another that is free if they have no rank."""
        entry = entry_of(self._state, admission, due, has_slots=True)
        with AdmittedGang(self._placer, entry, admission, within_slots=True) as gang:
            vacant: dict[tuple[str, str], list[str]] = {}
            for id, group in gang.slots.items():
                vacant.setdefault((group.pod_set_name, group.node), []).append(id)
            spare = {index: list(gang.vacant_slots(index).values()) for index in gang.involved}
            for position in gang.uids:
                index = gang.pod_ranks[position].pod_set
                others = [] if gang.has_own_rank(position) else spare[index][:_TRIES]
                for tried, node in enumerate((gang.planned_node(position), *others)):
                    if self._take_slot(gang, position, node, vacant.get((gang.grants[index].pod_set_name, node), [])):
                        if tried:
                            spare[index].remove(node)
                        break
            unplaced = {uid for position, uid in gang.uids.items() if position not in gang.layout}
            commit_pods(self._txn, gang, now)
        return [pod for pod in chain(*due) if pod.id in unplaced]

    def _slot_ids(self, admission: Admission) -> list[str]:
        """In the order of the slots, while they are all vacant."""
        used, ids = Counter[SlotGroup](), []
        for grant, slots in zip(admission.grants, admission.slots, strict=True):
            for group in (SlotGroup(admission.id, grant.pod_set_name, node) for node in slots.nodes):
                ids.append(group.slot(used[group]))
                used[group] += 1
        return ids

    def _take_slot(self, gang: AdmittedGang, position: int, node: str, vacant: list[str]) -> bool:
        """Puts the pod in one of the node's `vacant` slots that it fits, and takes that slot out of the list."""
        if self._placer.unsupported(gang.pods[position].flavored):
            return False
        for slot in vacant[:_TRIES]:
            self._cluster.lift(slot)
            if gang.follow({position: node}):
                self._txn.lift(slot)
                vacant.remove(slot)
                return True
            self._cluster.restore(slot)
        return False
