"""Starts, stops and restores each workload's controller, until it agrees with the workload's admission."""

from moorage.binder.sync.messages import workload_event
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.reconciler import Reconciler
from moorage.events.writes import PatchJob, Write, Written
from moorage.model.names import WAITING
from moorage.state.fold import State
from moorage.state.lifecycle import may_run


class Controllers(Reconciler):
    def __init__(self, state: State, outbox: Outbox) -> None:
        super().__init__(outbox, "bindings")
        self._state = state
        self._workloads = state.workloads.follow()

    def advance(self, now: float) -> None:
        state = self._state
        self.enqueue(
            id for id in self._workloads.take() if id in state.controllers or id in state.attempts or id in self
        )
        super().advance(now)

    def _wanted(self, id: str) -> Write | None:
        workload = self._state.workloads.get(id)
        if workload is None or (kind := workload.kind).is_finished(workload):
            return None
        attempt = self._state.attempts.get(id)
        if workload.admission and may_run(workload.admission):
            return kind.start(workload, workload.admission, attempt)
        return kind.stop(workload, attempt) or kind.restore(workload, attempt)

    def _written(self, id: str, written: Written, now: float) -> None:
        """Tells the workload's owner, by an Event, that it was started or stopped, or that the write was refused."""
        item, admission, write = self._state.controllers.get(id), self._state.admissions.get(id), written.write
        if not (item and isinstance(write, PatchJob) and write.suspend is not None):
            return
        events = self._outbox.events
        if not written.ok:
            if written.status in (400, 403) or "Invalid value" in written.message:
                events.append(workload_event(item, "Warning", "FailedUpdate", written.message, now))
        elif write.suspend:
            reason = admission.evicted.reason if admission and admission.evicted else "Suspended"
            events.append(workload_event(item, "Warning", reason, write.annotations[WAITING] or "", now))
        elif admission:
            note = f"By ClusterQueue {admission.cluster_queue}, on {', '.join(admission.flavors)}"
            events.append(workload_event(item, "Normal", "Admitted", note, now))
