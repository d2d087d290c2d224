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
from moorage.state.waiting_reasons import last_written

SPARE = "it is a spare member: its workload has all its pods without it"


def why_stopping(workload: Workload, admission: Admission) -> str:
    """For the phase Evicting."""
    why = last_written(workload) if workload.controller else admission.evicted and admission.evicted.message
    return f"{why or 'It is being stopped'}; it keeps its quota until its pods have left their nodes"


class Started:
    """A workload in a phase in which its pods may be bound."""

    def __init__(self, snapshot: Snapshot, placer: Placer, workload: Workload, admission: Admission) -> None:
        self._snapshot, self._placer, self._workload, self._admission = snapshot, placer, workload, admission
        self._present = [pod for pod in workload.living if not pod.shape.terminating]
        self._waiting, state = Arrivals([], []), snapshot.state
        if any(map(needs_node, self._present)):
            self._waiting = arrivals(state, state.occupants, workload, admission)
        self._spare = {pod.id for pod in self._waiting.extra}
        self._unplaced = [pod for pods in self._waiting.due for pod in pods]
        self._no_nodes = self._why_no_nodes() if self._unplaced else ""

    @property
    def message(self) -> str:
        """Empty if all its pods have nodes, or if it has yet to make any."""
        workload, count = self._workload, self._admission.count
        if workload.controller and not workload.kind.is_suspended(workload) and (written := last_written(workload)):
            return written
        if lacking := len(self._unplaced):
            some = f"{lacking} of its {count} pods {'has' if lacking == 1 else 'have'}" if count > 1 else "its pod has"
            return f"{some} no node: {self._no_nodes}" if self._no_nodes else f"{some} no node yet"
        if self._present and self._arrived < count and workload.kind.expects_pods(workload):
            gated = ", and others are held back by scheduling gates" if any(pod.gated for pod in self._present) else ""
            return f"it waits for its pods: {self._arrived} of {count} have arrived{gated}"
        return ""

    def why_unbound(self, pod: Pod) -> str:
        """What keeps one of its pods from a node. Empty if nothing does."""
        if pod.id in self._spare:
            return SPARE
        if not self._waiting.due and needs_node(pod):
            return f"it waits for the rest of its gang: {self._arrived} of {self._admission.count} pods have arrived"
        return _refusal_on(pod) or self._no_nodes

    @property
    def _arrived(self) -> int:
        return sum(not pod.gated and pod.id not in self._spare for pod in self._present)

    def _why_no_nodes(self) -> str:
        snapshot = self._snapshot
        if (written := next(filter(None, (_refusal_on(pod) for pod in self._unplaced)), "")) or not snapshot.whole:
            return written
        has_slots = self._admission.id in snapshot.state.vacant_slots
        entry = entry_of(snapshot.state, self._admission, self._waiting.due, has_slots=has_slots)
        search = UnplacedSearch(self._placer, entry)
        found = search.solve()
        return "" if found and all(found.nodes) else search.refusal(snapshot.now or 0.0).message


def _refusal_on(pod: Pod) -> str:
    return pod.scheduled.message if pod.scheduled and pod.scheduled.reason == "Unschedulable" else ""
