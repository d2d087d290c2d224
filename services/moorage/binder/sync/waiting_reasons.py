"""Tells each waiting pod and Job why it waits, and each flawed object what is wrong. Only changes are written."""

from collections.abc import Iterable, Iterator

from moorage.binder.lifecycle.nominated_pods import victims_left
from moorage.binder.sync.messages import failed_scheduling, flawed, job_event, mark_unscheduled
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.reconciler import Errands
from moorage.binder.timers import Alarms
from moorage.events.facts import Job, Pod
from moorage.events.writes import MarkPod, PatchJob, Write, Written
from moorage.model.names import ON_HOLD, WAITING
from moorage.state.fold import State
from moorage.state.pending.assembly import GROUP_PREFIX, needs_node
from moorage.state.table import Index, Table, take_all

# A full cluster's figures change with every pod. More twins than this hear of it only so often.
_CROWD = 100
_CROWD_SECONDS = 60.0


class Reports:
    def __init__(self, state: State, outbox: Outbox, notes: Table[tuple[str, str]]) -> None:
        self._state = state
        self._outbox = outbox
        self._notes = notes
        self._objects = [
            table.follow() for table in (state.pods, state.jobs, state.placements, state.admissions, notes)
        ]
        self._workloads = state.pending.follow()
        self._refusals = state.refusals.follow()
        self._flaws = state.flaws.follow()
        # By digest: the message that the twins were last given and when, and those that have come since.
        self._told: dict[str, tuple[str, float]] = {}
        self._latecomers = Index[str, None]()
        self.errands = Errands(outbox, "reports", self._wanted, self._written)
        self.alarms = Alarms()

    def advance(self, now: float) -> None:
        state = self._state
        for id in self._flaws.take():
            if flaw := state.flaws.get(id):
                self._outbox.events.append(flawed(flaw, now))
        for class_key in self._refusals.take() | self.alarms.take_due(now):
            self._refusal_changed(class_key, now)
        ids = take_all(self._objects) | dict.fromkeys(self._bearers(self._workloads.take()))
        self.errands.stir(self._may_need_telling(ids))
        self.errands.advance(now)

    def _bearers(self, workloads: Iterable[str]) -> Iterator[str]:
        """The objects that show why these workloads wait."""
        for id in workloads:
            if id.startswith(GROUP_PREFIX):
                yield from self._state.members.members(id)
            else:
                yield id

    def _may_need_telling(self, ids: Iterable[str]) -> Iterator[str]:
        """Most pods are bound without ever waiting, and must not crowd the errands."""
        state = self._state
        for id in ids:
            if workload := state.pending.get(state.workload_ids.get(id, id)):
                if workload.class_key in self._told or workload.queued:
                    yield id
            elif (
                id in self.errands
                or id in self._notes
                or ((placement := state.placements.get(id)) and placement.waits_for)
                or ((job := state.jobs.get(id)) and job.suspended)
            ):
                yield id

    def _refusal_changed(self, class_key: str, now: float) -> None:
        refusal, twins = self._state.refusals.get(class_key), self._state.classes.members(class_key)
        self.errands.stir(self._latecomers.pop(class_key, {}))
        if refusal is None:
            self._told.pop(class_key, None)
            self.alarms.cancel(class_key)
            return
        message, at = self._told.get(class_key, (None, -_CROWD_SECONDS))
        if message == refusal.message:
            return
        if len(twins) > _CROWD and now < at + _CROWD_SECONDS:
            self.alarms.set(class_key, at + _CROWD_SECONDS)
        else:
            self._told[class_key] = refusal.message, now
            self.errands.stir(self._bearers(twins))

    def _wanted(self, id: str) -> Write | None:
        if job := self._state.jobs.get(id):
            return self._annotation(job)
        pod = self._state.pods.get(id)
        return self._mark(pod) if pod and needs_node(pod) else None

    def _why(self, id: str) -> tuple[str, str] | None:
        workload = self._state.pending.get(self._state.workload_ids.get(id, id))
        if workload is None:
            return self._notes.get(id)
        if self._state.queues.blocks(workload):
            return "WaitingForQuota", f"it is behind others in the StrictFIFO ClusterQueue {workload.cluster_queue}"
        if refusal := self._state.refusal_of(workload):
            return refusal.reason, refusal.message
        if workload.class_key in self._told:
            self._latecomers.add(workload.class_key, id, None)
        return None

    def _annotation(self, job: Job) -> PatchJob | None:
        admission = self._state.admissions.get(job.id)
        if not job.suspended or job.finished or (admission and (admission.evicted or not admission.is_claim)):
            return None
        if admission:
            message = "it is admitted, and waits for the work that it preempted to leave"
        elif job.on_hold:
            # If Moorage put it on hold, the annotation already says why.
            message = job.waiting if job.waiting.endswith(ON_HOLD) else ON_HOLD
        else:
            _, message = self._why(job.id) or ("", job.waiting)
        return None if message == job.waiting else PatchJob(job.ref, job.generation, job.annotated, {WAITING: message})

    def _mark(self, pod: Pod) -> MarkPod | None:
        placement = self._state.placements.get(pod.id)
        if placement and not placement.withdrawn_at and victims_left(self._state, placement):
            mark = mark_unscheduled(pod, "Unschedulable", placement.message, 0.0, placement.node)
        elif not placement and (why := self._why(pod.id)):
            mark = mark_unscheduled(pod, *why, 0.0)
        else:
            return None
        return None if mark.condition == pod.scheduled and mark.nominated_node is None else mark

    def _written(self, id: str, written: Written, now: float) -> None:
        write, pod, job = written.write, self._state.pods.get(id), self._state.jobs.get(id)
        if written.ok and isinstance(write, MarkPod) and pod:
            self._outbox.events.append(failed_scheduling(pod, write.condition.message, now))
        if written.ok and isinstance(write, PatchJob) and job:
            self._outbox.events.append(job_event(job, "Normal", "Waiting", write.annotations[WAITING] or "", now))
