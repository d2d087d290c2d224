"""Why a workload that has quota, or one of its pods, does not run.

Every source must give the same answer, so it rests on the workload's own objects: on how far its pods have come, and
on what Moorage wrote there. Nodes are looked at only if nothing has been written.
"""

from moorage.events.admissions import Admission
from moorage.events.facts import Pod
from moorage.kinds.pods import needs_node
from moorage.kinds.workload import Workload
from moorage.placement.placer import Placer
from moorage.query.snapshot import Snapshot
from moorage.solver.unplaced import UnplacedSearch
from moorage.state.pending.unplaced import Arrivals, arrivals, entry_of
from moorage.state.waiting_reasons import SPARE, last_written

ADMITTED = "it is admitted"


def why_stopping(workload: Workload, admission: Admission) -> str:
    """For the phase Evicting."""
    why = last_written(workload) if workload.controller else admission.evicted and admission.evicted.message
    left = min(((pod.name, pod.node) for pod in workload.living if pod.node), default=None)
    which = f", such as {left[0]} on node {left[1]}" if left else ""
    return f"{why or 'It is being stopped'}; it keeps its quota until its pods have left{which}"


class Started:
    """A workload in a phase in which its pods may be bound."""

    def __init__(self, snapshot: Snapshot, placer: Placer, workload: Workload, admission: Admission) -> None:
        self._workload, self._admission = workload, admission
        present = [pod for pod in workload.living if not pod.shape.terminating]
        unbound, state = workload.kind.by_rank(filter(needs_node, present)), snapshot.state
        due, extra = arrivals(state, state.occupants, workload, admission) if unbound else Arrivals([], [])
        spare = {pod.id for pod in extra}
        self._has_gated_pods = any(pod.gated for pod in present)
        self._arrived = sum(bool(pod.node) or not (pod.gated or pod.on_hold or pod.id in spare) for pod in present)
        self._is_complete = bool(due) or not unbound
        told = {pod.id: message for pod in unbound if (message := self._told(pod))}
        no_nodes = next((told[pod.id] for pods in due for pod in pods if pod.id in told), "")
        if any(due) and not no_nodes and snapshot.whole:
            no_nodes = _why_no_nodes(snapshot, placer, admission, due)
        if not self._is_complete:
            no_nodes = f"it waits for the rest of its gang: {self._arrived} of {admission.count} pods have arrived"
        # By uid, what keeps each unbound pod from a node. It is empty for one that is about to get one.
        self.reasons = {pod.id: told.get(pod.id) or (SPARE if pod.id in spare else no_nodes) for pod in unbound}

    @property
    def message(self) -> str:
        """Empty if all its pods have nodes, or if it has yet to make any."""
        workload, count = self._workload, self._admission.count
        if workload.controller and not workload.kind.is_suspended(workload) and (written := last_written(workload)):
            return written
        if self._is_complete and (lacking := [why for why in self.reasons.values() if why != SPARE]):
            some = f"{len(lacking)} of its {count} pods {'has' if len(lacking) == 1 else 'have'}"
            why = next((f": {why}" for why in lacking if why), " yet")
            return f"{ADMITTED}, but {some if count > 1 else 'its pod has'} no node{why}"
        if self._admission.waiting:
            return self._admission.waiting
        if (self._arrived or self._has_gated_pods) and self._arrived < count and workload.kind.expects_pods(workload):
            gated = ", and others are held back by scheduling gates" if self._has_gated_pods else ""
            return f"{ADMITTED}, but only {self._arrived} of its {count} pods have arrived{gated}"
        return ""

    def _told(self, pod: Pod) -> str:
        """What Moorage has written on the pod, unless that may be from before the admission."""
        if (condition := pod.scheduled) is None:
            return ""
        return (
            condition.message if condition.reason == "Unschedulable" or pod.created >= int(self._admission.at) else ""
        )


def _why_no_nodes(snapshot: Snapshot, placer: Placer, admission: Admission, due: list[list[Pod]]) -> str:
    entry = entry_of(snapshot.state, admission, due, has_slots=admission.id in snapshot.state.vacant_slots)
    search = UnplacedSearch(placer, entry)
    found = search.solve()
    return "" if found and all(found.nodes) else search.refusal(snapshot.now).message
