"""Starts, stops and restores Jobs, by closing the difference between each Job and its admission."""

import msgspec

from moorage.binder.sync.messages import job_event
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.reconciler import Errands
from moorage.events.admissions import Admission, Stamp, Template
from moorage.events.facts import Job
from moorage.events.writes import ClearStartTime, PatchJob, Write, Written
from moorage.model.names import ADMISSION, HOLD, ON_HOLD, WAITING
from moorage.state.fold import State
from moorage.state.lifecycle import DEACTIVATING, has_stamp_of


def stamp_text(admission: Admission, uid: str, restore: Template | None = None) -> str:
    stamp = Stamp(uid, admission.attempt, admission.cluster_queue, admission.at, admission.grants, restore)
    return msgspec.json.encode(stamp).decode()


class Jobs:
    def __init__(self, state: State, outbox: Outbox) -> None:
        self._state = state
        self._outbox = outbox
        self._queued = state.queued.follow()
        self.errands = Errands(outbox, "bindings", self._wanted, self._written)

    def advance(self, now: float) -> None:
        self.errands.stir(id for id in self._queued.take() if id in self._state.jobs or id in self.errands)
        self.errands.advance(now)

    def _wanted(self, id: str) -> Write | None:
        job, admission = self._state.jobs.get(id), self._state.admissions.get(id)
        if job is None or job.finished:
            return None
        if admission is None or admission.evicted or admission.is_claim:
            return self._stop(job, admission) or _restore(job)
        if not has_stamp_of(job, admission):
            return _start(job, admission) if job.suspended else _stamp_in_place(job, admission)
        return _patch(job, {WAITING: None}) if job.waiting and not job.suspended else None

    def _stop(self, job: Job, admission: Admission | None) -> PatchJob | None:
        why = admission.evicted if admission else None
        if why and why.reason in DEACTIVATING and not job.on_hold:
            return _patch(job, {WAITING: f"{why.message}; {ON_HOLD}", HOLD: "true"}, suspend=True)
        # One that Kueue started, in a queue that cannot charge it yet, is left running.
        if job.suspended or (job.from_kueue and not (admission or job.stamp or job.id in self._state.attempts)):
            return None
        return _patch(job, {WAITING: why.message if why else "It was running without being admitted"}, suspend=True)

    def _written(self, id: str, written: Written, now: float) -> None:
        job, admission, write = self._state.jobs.get(id), self._state.admissions.get(id), written.write
        if not (job and isinstance(write, PatchJob) and write.suspend is not None):
            return
        events = self._outbox.events
        if not written.ok:
            if written.status in (400, 403) or "Invalid value" in written.message:
                events.append(job_event(job, "Warning", "FailedUpdate", written.message, now))
        elif write.suspend:
            reason = admission.evicted.reason if admission and admission.evicted else "Suspended"
            events.append(job_event(job, "Warning", reason, write.annotations[WAITING] or "", now))
        elif admission:
            flavors = ", ".join(dict.fromkeys(admission.grants[0].flavors.values()))
            events.append(
                job_event(job, "Normal", "Admitted", f"By ClusterQueue {admission.cluster_queue}, on {flavors}", now)
            )


def _patch(
    job: Job, annotations: dict[str, str | None], *, suspend: bool | None = None, template: Template | None = None
) -> PatchJob:
    return PatchJob(job.ref, job.generation, job.annotated, annotations, suspend, template)


def _start(job: Job, admission: Admission) -> Write:
    if job.has_start_time:
        return ClearStartTime(job.ref, job.generation)
    own, grant = job.template, admission.grants[0]
    template = Template(
        parallelism=own.parallelism if grant.count >= job.count else grant.count,
        node_selector=own.node_selector | grant.node_labels,
        tolerations=tuple(dict.fromkeys(own.tolerations + grant.tolerations)),
    )
    annotations: dict[str, str | None] = {ADMISSION: stamp_text(admission, job.id, own)}
    return _patch(job, annotations | ({WAITING: None} if job.waiting else {}), suspend=False, template=template)


def _stamp_in_place(job: Job, admission: Admission) -> PatchJob:
    """Kueue put its flavor's selector and tolerations in the template, so the Job's own are what is left."""
    now, grant = job.template, admission.grants[0]
    own = Template(
        parallelism=now.parallelism,
        node_selector={key: value for key, value in now.node_selector.items() if grant.node_labels.get(key) != value},
        tolerations=tuple(each for each in now.tolerations if each not in grant.tolerations),
    )
    return _patch(job, {ADMISSION: stamp_text(admission, job.id, own)})


def _restore(job: Job) -> Write | None:
    if not (job.suspended and job.stamp):
        return None
    if job.has_start_time:
        return ClearStartTime(job.ref, job.generation)
    return _patch(job, {ADMISSION: None}, template=job.template)
