"""Starts, stops and restores each workload's controller, until it agrees with the workload's admission."""

from collections.abc import Callable

from moorage.binder.sync.messages import workload_event
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.reconciler import Reconciler
from moorage.events.admissions import Admission
from moorage.events.writes import ClearStartTime, PatchJob, Write, Written
from moorage.kinds.workload import WorkloadObject
from moorage.model.names import WAITING
from moorage.model.notifications import Denied, DeniedRequest, report
from moorage.state.fold import State
from moorage.state.lifecycle import may_run

# A write that is rejected this many times in a row is taken to be denied, even if the answer names no policy.
_MOST_REJECTIONS = 3


class Controllers(Reconciler):
    def __init__(self, state: State, outbox: Outbox, on_start_denied: Callable[[Admission, str], None]) -> None:
        super().__init__(outbox, "bindings")
        self._state = state
        self._on_start_denied = on_start_denied
        self._workloads = state.workloads.follow()
        # The admission that each write in flight was sent under. It may be gone by the time of the answer.
        self._sent_under: dict[str, Admission | None] = {}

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

    def _sending(self, id: str) -> None:
        self._sent_under[id] = self._state.admissions.get(id)

    def _written(self, id: str, written: Written, now: float) -> None:
        """Tells the workload's owner, by an Event, that it was started or stopped, or that the write was denied."""
        item, admission, write = self._state.controllers.get(id), self._sent_under.pop(id), written.write
        if item and not written.ok:
            self._failed(item, admission, written, now)
        if not (item and written.ok and isinstance(write, PatchJob) and write.suspend is not None):
            return
        events = self._outbox.events
        if write.suspend:
            reason = admission.evicted.reason if admission and admission.evicted else "Suspended"
            events.append(workload_event(item, "Warning", reason, write.annotations[WAITING] or "", now))
        elif admission:
            note = f"By ClusterQueue {admission.cluster_queue}, on {', '.join(admission.flavors)}"
            events.append(workload_event(item, "Normal", "Admitted", note, now))

    def _failed(self, item: WorkloadObject, admission: Admission | None, written: Written, now: float) -> None:
        rejections, needed = self._rejections.get(item.id, 0), 1 if written.is_denial else _MOST_REJECTIONS
        if rejections < needed:
            return
        request = _request_of(written.write, running=bool(admission and may_run(admission)))
        report(Denied(request, item.ref, written.message))
        if admission and request == "start":
            self._on_start_denied(admission, written.message)
        elif rejections == needed:
            note = f"The API server denies the patch to {request} it: {written.message}"
            self._outbox.events.append(workload_event(item, "Warning", "FailedUpdate", note, now))


def _request_of(write: Write, *, running: bool) -> DeniedRequest:
    """What the write is for. `running` says whether the workload has an admission under which it may run."""
    if isinstance(write, ClearStartTime):
        return "start" if running else "restore"
    assert isinstance(write, PatchJob)
    if write.suspend is not None:
        return "suspend" if write.suspend else "start"
    return "restore" if write.template else "annotate"
