"""Gives an admitted workload's pods their slots. Each real pod is checked, since it may differ from its template."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from moorage.binder.transaction import Transaction
from moorage.events.admissions import Admission
from moorage.events.decisions import MAX_MESSAGE, Placement
from moorage.events.facts import Pod
from moorage.events.shape import Shape
from moorage.kinds.pods import needs_node
from moorage.kinds.workload import Workload
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.quota.grants import flavored
from moorage.state.lifecycle import Phase, phase_of, with_pods_placed
from moorage.state.occupancy import Occupant, SlotGroup

# A pod is tried in this many of the vacant slots before any other node is looked for.
_TRIES = 16


class Misfit(NamedTuple):
    """Why a pod fits on no node."""

    message: str
    # True if the pod lacks something that may be about to appear, such as its own ephemeral volume claim.
    may_pass: bool


class Filled(NamedTuple):
    admission: Admission
    # The pods that have arrived and still have no node, and why the first of them has none.
    unplaced: list[Pod]
    misfit: Misfit | None
    # The pods beyond the number that the workload was admitted for.
    extra: list[Pod]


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
    slots[index] = replace(slots[index], nodes=tuple(nodes))
    return replace(admission, slots=tuple(slots))


class SlotFiller:
    def __init__(self, placer: Placer, txn: Transaction) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._state = placer.cluster.state
        self._txn = txn

    def fill(self, workload: Workload, admission: Admission, now: float) -> Filled:
        """A workload's first pods are placed only when all have arrived and all fit. Replacements go one at a time."""
        arrived, occupied = self._arrived(workload), self._state.nodes_of(workload)
        all_or_none = phase_of(admission) is not Phase.RUNNING
        wanted = [max(grant.count - len(occupied.get(grant.pod_set_name, ())), 0) for grant in admission.grants]
        due = [arrived.pop(grant.pod_set_name, []) for grant in admission.grants]
        extra = [pod for pods, count in zip(due, wanted, strict=True) for pod in pods[count:]]
        extra += [pod for pods in arrived.values() for pod in pods]
        due = [pods[:count] for pods, count in zip(due, wanted, strict=True)]
        if not any(due) or (all_or_none and [len(pods) for pods in due] != wanted):
            return Filled(admission, [], None, extra)

        placed: dict[str, Occupant] = {}
        taken: list[str] = []
        changed, misfit = with_pods_placed(admission), None
        for index, (grant, pods) in enumerate(zip(admission.grants, due, strict=True)):
            nodes = occupied.get(grant.pod_set_name, [])
            vacant = self._vacant(admission, index, nodes)
            for pod in pods:
                shape = flavored(pod.shape, grant)
                if node := self._take_slot(shape, vacant, taken):
                    placed[pod.id] = self._placer.occupant(pod.shape, node)
                    self._cluster.assume(pod.id, placed[pod.id])
                    nodes.append(node)
                elif misfit is None:
                    misfit = self._misfit(shape, vacant)
                if misfit and all_or_none:
                    for id in (*placed, *taken):
                        self._cluster.forget(id)
                    return Filled(admission, [pod for pods in due for pod in pods], misfit, extra)
            changed = with_slots(changed, index, (nodes + [node for _, node in vacant])[: grant.count])
        for slot in taken:
            self._txn.lift(slot)
        for uid, occupant in placed.items():
            self._txn.assume(uid, occupant)
            self._txn.put(Placement(id=uid, node=occupant.node, at=now, volumes=occupant.volumes))
        return Filled(changed, [pod for pods in due for pod in pods if pod.id not in placed], misfit, extra)

    def _arrived(self, workload: Workload) -> dict[str, list[Pod]]:
        """The pods that need a slot now, by pod set."""
        by_pod_set: dict[str, list[Pod]] = {}
        pods = (pod for pod in workload.pods.values() if needs_node(pod) and pod.id not in self._state.occupants)
        for pod in workload.kind.by_rank(pods):
            if not self._txn.attempt(pod.id).not_before:
                by_pod_set.setdefault(workload.kind.pod_set_of(pod), []).append(pod)
        return by_pod_set

    def _vacant(self, admission: Admission, index: int, occupied: list[str]) -> list[tuple[str, str]]:
        """The id and node of each vacant slot."""
        pod_set, used, vacant = admission.grants[index].pod_set_name, Counter[str](), []
        for node in vacant_nodes(admission, index, occupied):
            vacant.append((SlotGroup(admission.id, pod_set, node).slot(used[node]), node))
            used[node] += 1
        return vacant

    def _take_slot(self, shape: Shape, vacant: list[tuple[str, str]], taken: list[str]) -> str:
        """Moves one slot from `vacant` to `taken`, and returns the pod's node, or "" if it fits on none.

        The pod goes to its slot's node if it fits there. Otherwise it gives up a slot and takes any node.
        """
        placer, cluster = self._placer, self._cluster
        if placer.unsupported(shape):
            return ""
        for position, (slot, node) in enumerate(vacant[:_TRIES]):
            cluster.lift(slot)
            if placer.fits(shape, node):
                taken.append(vacant.pop(position)[0])
                return node
            cluster.restore(slot)
        with cluster.without(slot for slot, _ in vacant[:1]):
            nodes = placer.best_nodes(shape, every_node=True)
        if nodes and vacant:
            cluster.lift(vacant[0][0])
            taken.append(vacant.pop(0)[0])
        return nodes[0] if nodes else ""

    def _misfit(self, shape: Shape, vacant: list[tuple[str, str]]) -> Misfit:
        if reason := self._placer.unsupported(shape):
            return Misfit(reason, may_pass=False)
        with self._cluster.without(slot for slot, _ in vacant[:1]):
            message = Diagnosis(self._placer, shape).message[:MAX_MESSAGE]
        return Misfit(message, may_pass=self._placer.program(shape).rejection is not None)
