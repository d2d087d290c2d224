"""Projects a Job that is in a queue. Only the parts of its template that bear on scheduling are read."""

from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events import facts
from moorage.events.admissions import Template, read_stamp
from moorage.events.attempts import read_attempt
from moorage.events.decisions import MAX_MESSAGE
from moorage.events.shape import derive, size_of
from moorage.kinds.job import JOB_POD_SET
from moorage.model import names
from moorage.model.controllers import Job, index_ranges
from moorage.model.meta import ObjectMeta
from moorage.quota.charges import charge_of
from moorage.rules.mutation import DEFAULT_QUEUE, in_queue, leaves_queueing_to_its_pods
from moorage.rules.unsupported import unsupported
from moorage.watcher.expected_tolerations import Added
from moorage.watcher.job_templates import TemplateShapes
from moorage.watcher.oversized import MAX_SHAPE, TOO_LARGE, finished
from moorage.watcher.pods import arrival_of, created_at, profile_of, terms_of, with_deadline


def project_job(
    job: Job, settings: Settings, shapes: TemplateShapes, added: Added, before: facts.Job | None
) -> facts.Job | None:
    """None if the Job is in no queue. `settings` are those for its namespace, and `before` is its previous fact."""
    queue = queue_of(job.metadata, settings, before)
    if not queue or leaves_queueing_to_its_pods(job, kueue=settings.kueue_labels):
        return None
    return project_queued_job(job, queue, settings, shapes, added, before)


def project_queued_job(
    job: Job, queue: str, settings: Settings, shapes: TemplateShapes, added: Added, before: facts.Job | None
) -> facts.Job:
    metadata, spec, status = job.metadata, job.spec, job.status
    stamp = read_stamp(metadata.annotations.get(names.ADMISSION), metadata.uid)
    labelled = names.queueing_label(metadata.labels, "queue-name", kueue=settings.kueue_labels)
    pod = spec.template.spec
    # An admission changes these fields. The fact has the owner's values, which the stamp preserves.
    template = (stamp and stamp.restore) or Template(spec.parallelism, pod.node_selector, pod.tolerations)
    if stamp and stamp.grants and spec.parallelism < stamp.grants[0].count:
        # Its owner has shrunk it since it was started, and that is to last.
        template = replace(template, parallelism=min(spec.parallelism, template.parallelism))
    terms, problem = terms_of(metadata, settings)
    labels = metadata.labels
    if size_of(labels) > MAX_SHAPE:
        labels, problem = {}, TOO_LARGE
    problem = unsupported(job if labelled else in_queue(job, queue), kueue_labels=settings.kueue_labels) or problem
    shape = shapes.of(job, template, added, settings)
    shape = replace(
        shape,
        profile=settings.profiles[0].name,
        local_queue=queue,
        charge=charge_of(shape, settings.queueing),
        pod_set_name=JOB_POD_SET,
        unsupported=problem or shape.unsupported,
    )
    shape = finished(shape, settings)
    # A template that is too large is left out, and the Job is refused so that none is written back. One from a stamp
    # must be put back whatever its size, and the API server's limit on annotations bounds it.
    if not (stamp and stamp.restore) and size_of(template) > MAX_SHAPE:
        template, shape = Template(template.parallelism), derive(shape, unsupported=shape.unsupported or TOO_LARGE)
    return facts.Job(
        id=metadata.uid,
        name=metadata.name,
        shape=shape,
        created=created_at(metadata),
        arrival=before.arrival if before else _arrival(metadata),
        terms=with_deadline(terms, spec.active_deadline_seconds),
        grace_seconds=pod.termination_grace_period_seconds,
        labels=labels,
        generation=metadata.generation,
        template=template,
        count=_count(job, template.parallelism if spec.suspend else spec.parallelism),
        suspended=spec.suspend,
        has_start_time=status.start_time is not None,
        ready=status.ready + status.succeeded >= spec.size,
        # A Job that is being deleted counts as finished, since it makes no more pods.
        finished=job.finished or metadata.deletion_timestamp is not None,
        ended=job.outcome,
        on_hold=metadata.annotations.get(names.HOLD) == "true",
        annotated=bool(metadata.annotations),
        waiting=metadata.annotations.get(names.WAITING, "")[:MAX_MESSAGE],
        stamp=stamp,
        recorded=read_attempt(metadata.annotations.get(names.ATTEMPT), metadata.uid),
        replaces_late=spec.pod_replacement_policy == "Failed",
        from_kueue=bool(labelled) and not names.queueing_label(metadata.labels, "queue-name", kueue=False),
        foreign=not (pod.node_name or profile_of(pod, settings)),
    )


def queue_of(metadata: ObjectMeta, settings: Settings, before: facts.Job | None) -> str:
    """The queue of a Job or of an operator's object, or "" if it is in none.

    An admitted Job stays in a queue, because removing its label must not free its quota while it goes on running.
    """
    if labelled := names.queueing_label(metadata.labels, "queue-name", kueue=settings.kueue_labels):
        return labelled
    stamp = read_stamp(metadata.annotations.get(names.ADMISSION), metadata.uid)
    if stamp and before:
        return before.shape.local_queue
    return DEFAULT_QUEUE if stamp or settings.queueing.manage_jobs_without_queue_name else ""


def _count(job: Job, parallelism: int) -> int:
    """How many pods the Job can still run at once. The count falls as its last completions succeed or fail for good.

    The exception, as in Kueue, is a Job that runs one pod at a time. It keeps that pod's quota until it has finished.
    """
    completions = parallelism if job.spec.completions is None else job.spec.completions
    over = job.status.succeeded + sum(map(len, index_ranges(job.status.failed_indexes, completions)))
    return max(min(parallelism, completions - (over if parallelism > 1 else 0)), 0)


def _arrival(metadata: ObjectMeta) -> int:
    """Each write changes a Job's resourceVersion, so the one at which it was first seen is recorded on it."""
    recorded = metadata.annotations.get(names.ARRIVAL, "")
    return int(recorded) if recorded.isdecimal() and len(recorded) < 19 else arrival_of(metadata)
