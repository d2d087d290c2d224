"""Gives an admitted workload's pods their slots. Each real pod is checked, since it may differ from its template.

No other node is looked for here. A pod that does not fit is listed in the admission, and a scorer finds it one.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import chain

from msgspec.structs import replace

from moorage.binder.transaction import Transaction
from moorage.events.admissions import Admission
from moorage.events.decisions import Placement
from moorage.events.facts import Pod
from moorage.events.shape import Shape
from moorage.kinds.workload import Workload
from moorage.placement.placer import Placer
from moorage.quota.grants import flavored
from moorage.solver.gang import Layout
from moorage.solver.unplaced import AdmittedGang
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, phase_of, with_pods_placed
from moorage.state.occupancy import Occupant, SlotGroup
from moorage.state.pending.unplaced import entry_of
from moorage.state.slot_holders import holders

# A replacement is tried in this many of the vacant slots before it goes to a scorer.
_TRIES = 16
# An admission must fit in one record, so it lists no more unplaced pods than this.
_MOST_LISTED = 4096


def vacant_nodes(admission: Admission, index: int, occupied: list[str]) -> list[str]:
    """The nodes of those slots of one pod set that no pod has taken, in the order in which they were planned."""
    if not occupied:
        return list(admission.slots[index].nodes)
    left, vacant = Counter(occupied), []
    for node in admission.slots[index].nodes:
        if left[node] > 0:
            left[node] -= 1
        else:
            vacant.append(node)
    return vacant


def with_slots(admission: Admission, index: int, nodes: list[str]) -> Admission:
    """Moves one pod set's slots to these nodes. A mere change of order is ignored, since it would cost a record."""
    slots = list(admission.slots)
    if sorted(nodes) == sorted(slots[index].nodes):
        return admission
    old, slots[index] = slots[index].nodes, replace(slots[index], nodes=tuple(nodes))
    order: tuple[int, ...] = ()
    if old[: len(nodes)] == slots[index].nodes:
        # Only its last slots have gone, so the others keep their turns.
        end = sum(len(each.nodes) for each in slots[: index + 1])
        gone = range(end, end + len(old) - len(nodes))
        order = tuple(each if each < end else each - len(gone) for each in admission.order if each not in gone)
    return replace(admission, slots=tuple(slots), order=order)


def following_pods(state: State, admission: Admission, on_nodes: Mapping[str, list[Pod]]) -> Admission:
    """Moves the slots to the nodes of the pods that hold them, and drops those that no pod will want."""
    changed, running = admission, phase_of(admission) is Phase.RUNNING
    for index, (grant, slots) in enumerate(zip(admission.grants, admission.slots, strict=False)):
        pods = holders(state, admission, on_nodes.get(grant.pod_set_name, []))
        nodes = sorted(state.occupants[pod.id].node for pod in pods)
        # Fast path. Its pods are all on their slots, or have all yet to come.
        if len(slots.nodes) <= grant.count and (slots.nodes == tuple(nodes) or not (nodes or running)):
            continue
        vacant = [node for node in vacant_nodes(admission, index, nodes) if not (running and state.is_down(node))]
        changed = with_slots(changed, index, (nodes + vacant)[: grant.count])
    return changed


def commit_placements(txn: Transaction, placed: Mapping[str, Occupant], now: float) -> None:
    for uid, occupant in placed.items():
        txn.assume(uid, occupant)
        txn.put(Placement(id=uid, node=occupant.node, at=now, volumes=occupant.volumes))


class SlotFiller:
    def __init__(self, placer: Placer, txn: Transaction) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._state = placer.cluster.state
        self._txn = txn

    def fill(self, workload: Workload, admission: Admission, due: list[list[Pod]], now: float) -> Admission:
        """Places the pods that are due for each grant. First pods go all together, and replacements one at a time."""
        if not any(due):
            unplaced = []
        elif phase_of(admission) is Phase.RUNNING:
            unplaced = self._place_replacements(workload, admission, due, now)
        # Once a scorer has been asked, the first pods wait for its answer. It considers their slots' nodes too.
        elif not admission.unplaced and self._place_first_pods(admission, due, now):
            return with_pods_placed(admission)
        else:
            unplaced = list(chain(*due))
        return replace(admission, unplaced=tuple(pod.id for pod in unplaced[:_MOST_LISTED]))

    def _place_first_pods(self, admission: Admission, due: list[list[Pod]], now: float) -> bool:
        """Checks them as their proposal was checked: without their slots, and one by one in the admission's order."""
        slots = [slot for index in range(len(due)) for slot in self._vacant(admission, index, [])]
        entry = entry_of(self._state, admission, due, has_slots=bool(slots))
        with AdmittedGang(self._placer, entry, admission) as gang:
            layout = gang.layout_of([node for _, node in slots], admission.order)
            if layout is None or gang.unsupported:
                return False
            for slot in gang.slots:
                self._cluster.lift(slot)
            if not self._follow(gang, layout, [id for id, _ in slots]):
                for slot in gang.slots:
                    self._cluster.restore(slot)
                return False
            for slot in gang.slots:
                self._txn.lift(slot)
            placed = gang.hand_over()
        commit_placements(self._txn, {uid: placed[uid] for uid in gang.uids}, now)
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

    def _place_replacements(
        self, workload: Workload, admission: Admission, due: list[list[Pod]], now: float
    ) -> list[Pod]:
        """Returns those that fit no vacant slot."""
        occupied, unplaced = self._state.nodes_of(workload), []
        for index, (grant, pods) in enumerate(zip(admission.grants, due, strict=True)):
            vacant = self._vacant(admission, index, occupied.get(grant.pod_set_name, [])) if pods else []
            for pod in pods:
                if node := self._take_slot(flavored(pod.shape, grant), vacant):
                    commit_placements(self._txn, {pod.id: self._placer.occupant(pod.shape, node)}, now)
                else:
                    unplaced.append(pod)
        return unplaced

    def _vacant(self, admission: Admission, index: int, occupied: list[str]) -> list[tuple[str, str]]:
        """The id and node of each vacant slot."""
        pod_set, used, vacant = admission.grants[index].pod_set_name, Counter[str](), []
        for node in vacant_nodes(admission, index, occupied):
            vacant.append((SlotGroup(admission.id, pod_set, node).slot(used[node]), node))
            used[node] += 1
        return vacant

    def _take_slot(self, shape: Shape, vacant: list[tuple[str, str]]) -> str:
        """Takes a slot that the pod fits out of `vacant`, and returns its node. Returns "" if there is none."""
        if self._placer.unsupported(shape):
            return ""
        for position, (slot, node) in enumerate(vacant[:_TRIES]):
            self._cluster.lift(slot)
            if self._placer.fits(shape, node):
                self._txn.lift(vacant.pop(position)[0])
                return node
            self._cluster.restore(slot)
        return ""
