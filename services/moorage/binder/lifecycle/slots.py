"""Gives an admitted workload's pods their slots, after a recheck of each pod as it really is."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from moorage.binder.transaction import Draft
from moorage.events.admissions import Admission
from moorage.events.decisions import MAX_MESSAGE, Placement
from moorage.events.facts import Pod
from moorage.events.shape import Shape
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.quota.adoption import seated
from moorage.quota.grants import flavored
from moorage.state.occupancy import Occupant, SlotGroup
from moorage.state.pending.assembly import in_order, needs_node

# A pod is tried in this many of the vacant slots before any other node is looked for.
_TRIES = 16


class Misfit(NamedTuple):
    message: str
    # It failed on something that may be about to appear, such as its own ephemeral claim.
    early: bool


class Filled(NamedTuple):
    admission: Admission
    # Pods that have arrived and have no node, and the first that fitted nowhere.
    homeless: list[Pod]
    misfit: Misfit | None
    # Pods beyond those that it was admitted for.
    extra: list[Pod]


def vacancies(admission: Admission, index: int, occupied: list[str]) -> list[str]:
    """The nodes of a pod set's slots that no pod has taken, in order."""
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
    slots = admission.slots[index]
    if sorted(nodes) == sorted(slots.nodes):
        return admission
    return replace(
        admission, slots=(*admission.slots[:index], replace(slots, nodes=tuple(nodes)), *admission.slots[index + 1 :])
    )


class Usher:
    def __init__(self, placer: Placer, draft: Draft) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._state = placer.cluster.state
        self._draft = draft

    def fill(self, admission: Admission, now: float) -> Filled:
        """Its first pods are placed only when all have arrived and passed. Replacements go one at a time."""
        arrived, occupied = self._arrived(admission.id), seated(self._state, admission.id)
        wanted = [max(grant.count - len(occupied.get(grant.pod_set_name, ())), 0) for grant in admission.grants]
        due = [arrived.pop(grant.pod_set_name, []) for grant in admission.grants]
        extra = [pod for pods, count in zip(due, wanted, strict=True) for pod in pods[count:]]
        extra += [pod for pods in arrived.values() for pod in pods]
        due = [pods[:count] for pods, count in zip(due, wanted, strict=True)]
        if not any(due) or (not admission.placed and [len(pods) for pods in due] != wanted):
            return Filled(admission, [], None, extra)

        occupants: dict[str, Occupant] = {}
        taken: list[str] = []
        changed, misfit = replace(admission, placed=True), None
        for index, (grant, pods) in enumerate(zip(admission.grants, due, strict=True)):
            nodes = occupied.get(grant.pod_set_name, [])
            vacant = self._vacant(admission, index, nodes)
            for pod in pods:
                shape = flavored(pod.shape, grant)
                if node := self._take_slot(shape, vacant, taken):
                    occupants[pod.id] = self._placer.occupant(pod.shape, node)
                    self._cluster.assume(pod.id, occupants[pod.id])
                    nodes.append(node)
                elif misfit is None:
                    misfit = self._misfit(shape, vacant)
                if misfit and not admission.placed:
                    self._undo(occupants, taken)
                    return Filled(admission, [pod for pods in due for pod in pods], misfit, extra)
            changed = with_slots(changed, index, (nodes + [node for _, node in vacant])[: grant.count])
        for slot in taken:
            self._draft.lift(slot)
        for uid, occupant in occupants.items():
            self._draft.assume(uid, occupant)
            self._draft.put(Placement(id=uid, node=occupant.node, at=now, volumes=occupant.volumes))
        return Filled(changed, [pod for pods in due for pod in pods if pod.id not in occupants], misfit, extra)

    def _arrived(self, workload: str) -> dict[str, list[Pod]]:
        state = self._state
        by_role: dict[str, list[Pod]] = {}
        pods = (
            pod for pod in state.members.members(workload).values() if needs_node(pod) and pod.id not in state.occupants
        )
        for pod in in_order(pods):
            if not self._draft.attempt(pod.id).not_before:
                by_role.setdefault(state.pod_set_of(pod), []).append(pod)
        return by_role

    def _vacant(self, admission: Admission, index: int, occupied: list[str]) -> list[tuple[str, str]]:
        """Each vacant slot's id and node, in the order in which they were planned."""
        role, used, vacant = admission.grants[index].pod_set_name, Counter[str](), []
        for node in vacancies(admission, index, occupied):
            vacant.append((SlotGroup(admission.id, role, node).slot(used[node]), node))
            used[node] += 1
        return vacant

    def _take_slot(self, shape: Shape, vacant: list[tuple[str, str]], taken: list[str]) -> str:
        """Uses up one of `vacant`, on its own node or else on any. Returns the node, or nothing."""
        placer, cluster = self._placer, self._cluster
        if placer.unsupported(shape):
            return ""
        for place, (slot, node) in enumerate(vacant[:_TRIES]):
            cluster.lift(slot)
            if placer.fits(shape, node):
                taken.append(vacant.pop(place)[0])
                return node
            cluster.restore(slot)
        with cluster.without(slot for slot, _ in vacant[:1]):
            offered = placer.best_nodes(shape, every_node=True)
        if offered and vacant:
            cluster.lift(vacant[0][0])
            taken.append(vacant.pop(0)[0])
        return offered[0] if offered else ""

    def _misfit(self, shape: Shape, vacant: list[tuple[str, str]]) -> Misfit:
        if reason := self._placer.unsupported(shape):
            return Misfit(reason, early=False)
        with self._cluster.without(slot for slot, _ in vacant[:1]):
            message = Diagnosis(self._placer, shape).message[:MAX_MESSAGE]
        return Misfit(message, early=self._placer.program(shape).rejection is not None)

    def _undo(self, occupants: dict[str, Occupant], taken: list[str]) -> None:
        for uid in occupants:
            self._cluster.forget(uid)
        for slot in taken:
            self._cluster.restore(slot)
