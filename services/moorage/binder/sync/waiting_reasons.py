"""Tells each pending pod and controller why it waits, on each change."""

from collections.abc import Iterable, Iterator

from moorage.binder.lifecycle.nominated_pods import victims_left
from moorage.binder.sync.flavoring import admission_of, preparation
from moorage.binder.sync.messages import failed_scheduling, mark_unscheduled, workload_event
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.reconciler import Reconciler
from moorage.binder.timers import Timers
from moorage.events.facts import Pod
from moorage.events.writes import MarkPod, PatchJob, Write, Written
from moorage.kinds import kind_of
from moorage.kinds.pods import needs_node
from moorage.kinds.workload import Workload
from moorage.model.names import WAITING
from moorage.quota.flavors.reasons import still_holds, with_amounts_now
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, may_run, phase_of
from moorage.state.table import Index, Table, take_all
from moorage.state.waiting_reasons import obstacle

# On a full cluster the figures in a refusal change with every pod. So a class with more members than this is given a
# new message only every so many seconds.
_LARGE_CLASS = 100
_LARGE_CLASS_SECONDS = 60.0


class WaitingReasons(Reconciler):
    def __init__(self, state: State, ledger: Ledger, outbox: Outbox, notes: Table[tuple[str, str]]) -> None:
        super().__init__(outbox, "reports")
        self._state = state
        self._ledger = ledger
        self._notes = notes
        tables = state.pods, state.controllers, state.placements, state.admissions, notes
        self._objects = [table.follow() for table in tables]
        self._pending = state.pending.follow()
        self._refusals = state.refusals.follow()
        # Both are by class key: the message that the class was last given and when, and the objects that joined it
        # after that refusal was cleared. Those get the next message even if it is the same.
        self._told: dict[str, tuple[str, float]] = {}
        self._latecomers = Index[str, None]()
        self.timers = Timers()

    def advance(self, now: float) -> None:
        for class_key in self._refusals.take() | self.timers.take_due(now):
            self._refusal_changed(class_key, now)
        ids = take_all(self._objects) | dict.fromkeys(self._objects_of(self._pending.take()))
        self.enqueue(self._may_need_telling(ids))
        # Each of a group's pods shows the latest word on the request that it waits for.
        requesting = (id for id in ids if (each := self._state.admissions.get(id)) and each.waits_for_request)
        self.enqueue(self._objects_of(requesting))
        super().advance(now)

    def _objects_of(self, workloads: Iterable[str]) -> Iterator[str]:
        """The uids of the objects that show why these workloads wait: a controller, or else each pod."""
        for id in workloads:
            workload = self._state.workloads.get(id)
            yield from workload.pods if workload and not workload.kind.suspends else (id,)

    def _may_need_telling(self, uids: Iterable[str]) -> Iterator[str]:
        """Most pods are bound without ever waiting, and would only crowd the work queue."""
        state = self._state
        for uid in uids:
            if pending := state.pending.get(state.workload_ids.get(uid, uid)):
                if pending.class_key in self._told or pending.queued:
                    yield uid
            elif (
                uid in self
                or uid in self._notes
                or self._is_reserved(uid)
                or ((placement := state.placements.get(uid)) and placement.waits_for)
                or ((workload := state.workloads.get(uid)) and workload.kind.is_suspended(workload))
                or ((admission := state.admissions.get(uid)) and admission.waiting)
            ):
                yield uid

    def _is_reserved(self, uid: str) -> bool:
        """True for a pod whose workload waits for its victims to leave, or for a ProvisioningRequest."""
        admission = self._state.admissions.get(self._state.workload_ids.get(uid, ""))
        return admission is not None and phase_of(admission) in (Phase.RESERVED, Phase.REQUESTING)

    def _refusal_changed(self, class_key: str, now: float) -> None:
        refusal, members = self._state.refusals.get(class_key), self._state.classes.members(class_key)
        self.enqueue(self._latecomers.pop(class_key, {}))
        if refusal is None:
            self._told.pop(class_key, None)
            self.timers.cancel(class_key)
            return
        message, at = self._told.get(class_key, (None, -_LARGE_CLASS_SECONDS))
        if message is not None and still_holds(message, refusal.message):
            return
        if len(members) > _LARGE_CLASS and now < at + _LARGE_CLASS_SECONDS:
            self.timers.set(class_key, at + _LARGE_CLASS_SECONDS)
        else:
            self._told[class_key] = refusal.message, now
            self.enqueue(self._objects_of(members))

    def _wanted(self, id: str) -> Write | None:
        if id in self._state.controllers:
            return self._for_controller(self._state.workloads[id])
        pod = self._state.pods.get(id)
        return self._for_pod(pod) if pod and needs_node(pod) else None

    def _why(self, uid: str) -> tuple[str, str] | None:
        """A reason and a message for one object, or None to leave it with what it has."""
        state = self._state
        id = state.workload_ids.get(uid, uid)
        pending = state.pending.get(id)
        if pending is None and uid not in state.controllers and not self._is_reserved(uid):
            return self._notes.get(uid)
        if (found := obstacle(state, id)) and found.worth_writing:
            return "WaitingForQuota", found.message
        if pending and (refusal := state.refusal_of(pending)):
            item = state.object(uid)
            written = kind_of(item).message(item) if item else ""
            if still_holds(written, refusal.message):
                return refusal.reason, written
            if not pending.cluster_queue:
                return refusal.reason, refusal.message
            return refusal.reason, with_amounts_now(refusal.message, self._ledger.queue(pending.cluster_queue))
        if pending and pending.class_key in self._told:
            self._latecomers.add(pending.class_key, uid, None)
        return None

    def _for_controller(self, workload: Workload) -> Write | None:
        kind = workload.kind
        if workload.admission and workload.admission.waiting and may_run(workload.admission):
            return kind.set_message(workload, workload.admission.waiting)
        waits = kind.is_suspended(workload) or workload.id in self._state.pending
        why = self._why(workload.id) if waits and not kind.is_finished(workload) else None
        return kind.set_message(workload, why[1]) if why else None

    def _for_pod(self, pod: Pod) -> Write | None:
        placement = self._state.placements.get(pod.id)
        if placement and not placement.withdrawn_at and victims_left(self._state, placement):
            mark = mark_unscheduled(pod, "Unschedulable", placement.message, 0.0, placement.node)
        elif not placement and (why := self._why(pod.id)):
            admitted = admission_of(self._state, pod) if why[0] == "Unschedulable" else None
            if admitted and (first := preparation(self._state, pod, admitted, waits=True)):
                return first
            mark = mark_unscheduled(pod, *why, 0.0)
        else:
            return None
        return None if mark.condition == pod.scheduled and mark.nominated_node is None else mark

    def _written(self, id: str, written: Written, now: float) -> None:
        write, pod, item = written.write, self._state.pods.get(id), self._state.controllers.get(id)
        if written.ok and isinstance(write, MarkPod) and pod:
            self._outbox.events.append(failed_scheduling(pod, write.condition.message, now))
        if written.ok and isinstance(write, PatchJob) and item:
            self._outbox.events.append(workload_event(item, "Normal", "Waiting", write.annotations[WAITING] or "", now))
