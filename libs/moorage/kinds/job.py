"""A batch/v1 Job. It waits suspended, is started by one patch, and is stopped by suspending it again."""

from collections.abc import Mapping
from typing import Any, cast

from msgspec.structs import replace

from moorage.events.admissions import PODS_GATED, Admission, Grant, Stamp, Template, stamp_text
from moorage.events.attempts import attempt_text, is_recorded
from moorage.events.decisions import Attempt
from moorage.events.facts import Job, Pod
from moorage.events.shape import Shape, derive
from moorage.events.writes import ClearStartTime, PatchJob, Write
from moorage.kinds.pod_group import PodGroupKind
from moorage.kinds.pods import is_staying, last_bound
from moorage.kinds.workload import Asked, Outcome, PodSet, Workload, WorkloadKind, WorkloadObject
from moorage.model.names import ADMISSION, ARRIVAL, ATTEMPT, HOLD, ON_HOLD, WAITING
from moorage.model.selectors import having

# The name of a Job's only pod set.
JOB_POD_SET = "main"
_OUTCOMES: dict[str, Outcome] = {"Complete": "Succeeded", "Failed": "Failed"}
_WAITS_FOR_GATES = "its pods are held back by a scheduling gate, and it will queue again once none is"


class JobKind(WorkloadKind):
    suspends = changes_template = True

    def name_of(self, item: WorkloadObject) -> str:
        return item.name

    def size(self, item: WorkloadObject) -> int:
        return cast(Job, item).count

    def labels(self, item: WorkloadObject) -> Mapping[str, str]:
        return cast(Job, item).labels

    def asked(self, workload: Workload, attempt: Attempt) -> Asked | None:
        job = job_of(workload)
        if job.on_hold or job.finished:
            return None
        if job.suspended:
            asked = self.running(workload, job, attempt)
        elif attempt.gated and job.stamp and not any(pod.gated for pod in workload.living):
            asked = self.running(workload, job, attempt)
            asked = _as_it_was_started(asked, job.stamp) if self.changes_template else asked
        else:
            return None
        return self.unless_short(workload, asked)

    def unless_short(self, workload: Workload, asked: Asked) -> Asked:
        """It cannot be admitted while its controller would make fewer pods than that."""
        is_short = workload.stranded and job_of(workload).replaces_late
        return asked._replace(problem=self.why_not_replaced(workload)) if is_short else asked

    def why_not_asking(self, workload: Workload) -> str:
        if not (job := job_of(workload)).suspended:
            gated = any(pod.gated for pod in workload.living)
            return _WAITS_FOR_GATES if gated else "it is not suspended, and has no admission"
        return "its earlier pods have yet to leave their nodes" if job.count else "it has no pods to run"

    def pod_set_of(self, pod: Pod) -> str:
        return JOB_POD_SET

    def takes_slots(self, workload: Workload) -> bool:
        return not job_of(workload).foreign

    def is_on_hold(self, workload: Workload) -> bool:
        return job_of(workload).on_hold

    def is_suspended(self, workload: Workload) -> bool:
        return job_of(workload).suspended

    def was_stopped_by_owner(self, workload: Workload) -> bool:
        return job_of(workload).suspended and is_stamped(workload)

    def has_stopped(self, workload: Workload) -> bool:
        job, why = job_of(workload), workload.admission and workload.admission.evicted
        is_left_gated = bool(why and why.reason == PODS_GATED) and _may_stay_started(workload)
        return job.finished or is_left_gated or (job.suspended and not _needs_hold(workload))

    def is_ready(self, workload: Workload, pods: int) -> bool:
        return job_of(workload).ready and not job_of(workload).suspended

    def is_finished(self, workload: Workload) -> bool:
        return job_of(workload).finished

    def has_run(self, workload: Workload) -> bool:
        return job_of(workload).finished

    def replaces_stranded(self, workload: Workload) -> bool:
        return not job_of(workload).replaces_late

    def why_not_replaced(self, workload: Workload) -> str:
        return f"{super().why_not_replaced(workload)}: with podReplacementPolicy: Failed, it must be gone first"

    def expects_pods(self, workload: Workload) -> bool:
        return not job_of(workload).finished

    def succeeded(self, workload: Workload, besides: tuple[str, ...] = ()) -> tuple[str, ...]:
        return ()

    def pods_needed(self, workload: Workload, grant: Grant) -> int:
        return job_of(workload).count

    def started(self, workload: Workload) -> WorkloadObject | None:
        job = job_of(workload)
        if not (job.suspended or job.finished):
            return job if job.stamp or job.from_kueue else None
        # It has stopped, but its pods may not have left yet.
        pod = last_bound(workload.pods)
        return pod and (job if job.stamp else pod if pod.stamp else None)

    def recorded(self, workload: Workload) -> Attempt | None:
        return job_of(workload).recorded

    def running(self, workload: Workload, started: WorkloadObject, attempt: Attempt) -> Asked:
        """If its real pods once differed from its template, as when a webhook adds to them, their shape is used."""
        job = job_of(workload)
        [shape] = observed_shapes(job, attempt) or [job.shape]
        problem = "" if job.template.parallelism else "it asks for no pods: its parallelism is 0"
        return Asked(job, (PodSet(shape, job.count),), problem)

    def start(self, workload: Workload, admission: Admission, attempt: Attempt | None) -> Write | None:
        job, grant = job_of(workload), admission.grants[0]
        if is_stamped(workload):
            return patch(job, {WAITING: None}) if job.waiting and not (job.suspended or admission.waiting) else None
        if not job.suspended:
            own = job.template if job.stamp else _without_flavors(job.template, grant)
            return patch(job, {ADMISSION: stamp_text(admission, job.id, own)} | record(job, attempt))
        if job.has_start_time:
            return ClearStartTime(job.ref, job.generation)
        own = job.template
        template = Template(
            parallelism=own.parallelism if grant.count >= job.count else grant.count,
            node_selector=own.node_selector | grant.node_labels,
            tolerations=tuple(dict.fromkeys(own.tolerations + grant.tolerations)),
        )
        annotations = record(job, attempt) | {ADMISSION: stamp_text(admission, job.id, own)}
        return patch(job, annotations | ({WAITING: None} if job.waiting else {}), suspend=False, template=template)

    def stop(self, workload: Workload, attempt: Attempt | None) -> Write | None:
        job, admission = job_of(workload), workload.admission
        message = admission.evicted.message if admission and admission.evicted else ""
        if _needs_hold(workload):
            return patch(job, {WAITING: f"{message}; {ON_HOLD}", HOLD: "true"} | record(job, attempt), suspend=True)
        # A Job that Kueue started is left running until its queue exists and can be charged for it.
        if job.suspended or (job.from_kueue and not (admission or job.stamp or attempt)):
            return None
        if attempt and attempt.gated and _may_stay_started(workload):
            lacking = record(job, attempt)
            return patch(job, {WAITING: _WAITS_FOR_GATES} | lacking) if lacking else None
        waiting = message or "It was running without being admitted"
        return patch(job, {WAITING: waiting} | record(job, attempt), suspend=True)

    def restore(self, workload: Workload, attempt: Attempt | None) -> Write | None:
        job = job_of(workload)
        staying = workload.pods.where(is_staying).values()
        # The stamp stays until the pods are being deleted. If the log is lost, their own stamps speak for them then.
        if not (job.suspended and job.stamp) or any(pod.node for pod in staying):
            return patch(job, lacking) if (lacking := record(job, attempt)) else None
        if job.has_start_time:
            return ClearStartTime(job.ref, job.generation)
        return patch(
            job, {ADMISSION: None} | record(job, attempt), template=job.template if self.changes_template else None
        )

    def set_message(self, workload: Workload, message: str) -> Write | None:
        return None if message == job_of(workload).waiting else patch(job_of(workload), {WAITING: message})

    def message(self, item: WorkloadObject) -> str:
        return cast(Job, item).waiting

    def outcome(self, item: WorkloadObject) -> Outcome:
        return _OUTCOMES.get(cast(Job, item).ended, "Deleted")

    def audit_fields(self, item: WorkloadObject) -> dict[str, Any]:
        job = cast(Job, item)
        own = {"pods": job.count, "template": job.template, "labels": job.labels, "other_scheduler": job.foreign}
        return own | {"grace_seconds": job.grace_seconds, "replaces_late": job.replaces_late}


class DeletedKind(PodGroupKind):
    """The pods that a deleted controller leaves behind. Its queue stays charged for them until they have gone."""

    def expects_pods(self, workload: Workload) -> bool:
        return False


class DeletedJobKind(DeletedKind):
    def pod_set_of(self, pod: Pod) -> str:
        return JOB_POD_SET


def job_of(workload: Workload) -> Job:
    return cast(Job, workload.controller)


def planned_shapes(job: Job) -> list[Shape]:
    """The shape of each pod set, as its template gives it."""
    return [each.shape for each in job.operated.pod_sets] if job.operated else [job.shape]


def templates_key(job: Job) -> str:
    return "".join(shape.key for shape in planned_shapes(job))


def observed_shapes(job: Job, attempt: Attempt) -> list[Shape]:
    """The shapes in which its pods really came, unless its templates have changed since."""
    return (
        [attempt.observed, *attempt.also_observed]
        if attempt.observed and attempt.observed_for == templates_key(job)
        else []
    )


def is_stamped(workload: Workload) -> bool:
    """True if the Job's stamp is that of its present admission."""
    stamp, admission = job_of(workload).stamp, workload.admission
    return bool(stamp and admission and (stamp.attempt, stamp.at) == (admission.attempt, admission.at))


def _needs_hold(workload: Workload) -> bool:
    """True if the Job was evicted for a reason that puts it on hold, and does not have the annotation yet."""
    why = workload.admission.evicted if workload.admission else None
    return why is not None and why.puts_on_hold and not job_of(workload).on_hold


def _may_stay_started(workload: Workload) -> bool:
    """True if a Job without quota can be left unsuspended, because none of its pods can run until Moorage binds it."""
    job = job_of(workload)
    return bool(job.stamp) and not (job.foreign or job.on_hold or any(pod.node for pod in workload.living))


def _as_it_was_started(asked: Asked, stamp: Stamp) -> Asked:
    """A Job's pods that exist already have their flavor's node selector for good, and cannot become fewer."""
    [pod_set], item = asked.pod_sets, asked.object
    pinned = (each for grant in stamp.grants for each in having(grant.node_labels))
    shape = derive(pod_set.shape, node_selector=tuple(dict.fromkeys((*pod_set.shape.node_selector, *pinned))))
    whole = replace(item, terms=replace(item.terms, min_count=0))
    return asked._replace(object=whole, pod_sets=(replace(pod_set, shape=shape),))


def record(job: Job, attempt: Attempt | None) -> dict[str, str | None]:
    """The annotation that keeps the attempt, unless the Job has it."""
    return {} if attempt is None or is_recorded(attempt, job.recorded) else {ATTEMPT: attempt_text(attempt, job.id)}


def _without_flavors(template: Template, grant: Grant) -> Template:
    """Kueue adds its flavor's selector and tolerations to a Job that it starts, so the Job's own are what is left."""
    selector = {key: value for key, value in template.node_selector.items() if grant.node_labels.get(key) != value}
    tolerations = tuple(each for each in template.tolerations if each not in grant.tolerations)
    return Template(template.parallelism, selector, tolerations)


def patch(
    job: Job, annotations: dict[str, str | None], *, suspend: bool | None = None, template: Template | None = None
) -> PatchJob:
    if annotations.get(WAITING):
        # Its place among the Jobs of the same second is kept with the reason that it waits, at no extra write.
        annotations = annotations | {ARRIVAL: str(job.arrival)}
    write = PatchJob(job.ref, job.generation, job.annotated, annotations, suspend, template)
    if (operated := job.operated) is None:
        return write
    return replace(write, plural=operated.plural, suspend_path=operated.suspend, present=operated.present)


JOB, DELETED_JOB = JobKind("Job", makes_pods=True), DeletedJobKind("Job", makes_pods=True)
