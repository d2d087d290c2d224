"""An operator's object, such as a JobSet. The watcher has read it through its adapter, so all kinds look alike here.

Moorage never changes such an object's templates. Operators differ in when they let those change, and JobSet merges each
new node selector with the last. The binder puts each pod on its flavor's nodes anyway, and gives it the tolerations.
"""

from functools import cache
from typing import Any, cast

from moorage.events import audit
from moorage.events.admissions import Admission, Grant, stamp_text
from moorage.events.decisions import Attempt
from moorage.events.facts import Job, Operated, OperatedPodSet, Pod
from moorage.events.writes import Write
from moorage.kinds.job import JOB_POD_SET, DeletedKind, JobKind, is_stamped, job_of, observed_shapes, patch, record
from moorage.kinds.pod_group import POD_GROUP
from moorage.kinds.pods import has_succeeded, is_staying
from moorage.kinds.workload import Asked, PodSet, Workload, WorkloadKind, WorkloadObject
from moorage.model.names import ADMISSION, WAITING


class OperatedKind(JobKind):
    """It waits suspended and is stopped by suspending it, as a Job is. That spends none of its retries."""

    changes_template = False
    may_restart = True

    def pod_set_of(self, pod: Pod) -> str:
        return pod.shape.pod_set_name

    def is_ready(self, workload: Workload, pods: int) -> bool:
        """Pods that come late count once they are there. Nobody can say how soon they should be."""
        expected = sum(each.count for each in _pod_sets(workload) if not each.late)
        arrived = len(workload.pods.where(is_staying)) + len(workload.pods.where(has_succeeded))
        return arrived >= max(min(expected, pods), 1) and not workload.pods.where(_is_unready)

    def why_not_replaced(self, workload: Workload) -> str:
        why = WorkloadKind.why_not_replaced(self, workload)
        return f"{why}: its operator waits for it to be gone" if job_of(workload).replaces_late else why

    def pods_needed(self, workload: Workload, grant: Grant) -> int:
        return next((each.count for each in _pod_sets(workload) if each.shape.pod_set_name == grant.pod_set_name), 0)

    def running(self, workload: Workload, started: WorkloadObject, attempt: Attempt) -> Asked:
        job, wanted = job_of(workload), [each for each in _pod_sets(workload) if each.count]
        seen = {shape.pod_set_name: shape for shape in observed_shapes(job, attempt)}
        pod_sets = tuple(
            PodSet(seen.get(each.shape.pod_set_name, each.shape), each.count, early=_early(workload, each, attempt))
            for each in wanted
        )
        return Asked(job, pod_sets) if pod_sets else Asked(job, (PodSet(job.shape, 0),), "it asks for no pods")

    def start(self, workload: Workload, admission: Admission, attempt: Attempt | None) -> Write | None:
        job = job_of(workload)
        if is_stamped(workload):
            return super().start(workload, admission, attempt)
        annotations = record(job, attempt) | {ADMISSION: stamp_text(admission, job.id)}
        if not job.suspended:
            return patch(job, annotations)
        return patch(job, annotations | ({WAITING: None} if job.waiting else {}), suspend=False)

    def audit_fields(self, item: WorkloadObject) -> dict[str, Any]:
        # An object that could not be read has a pod set with no pods, in place of its own.
        own = (
            each
            for each in cast(Operated, cast(Job, item).operated).pod_sets
            if each.size or each.shape.pod_set_name != JOB_POD_SET
        )
        pod_sets = tuple(
            audit.PodSet(
                name=each.shape.pod_set_name,
                pods=each.size,
                shape=each.shape,
                late=each.late,
                group_size=each.group_size,
            )
            for each in own
        )
        return super().audit_fields(item) | {"template": None, "pod_sets": pod_sets}


class ReplicaKind(OperatedKind):
    """One replica of an object that cannot be suspended, such as a LeaderWorkerSet.

    Its pods wait unbound, carry its stamp and its messages, and are deleted to evict it, as a pod group's are. But it
    is planned from its templates, since its workers may be made only once its leader runs.
    """

    suspends = False

    def asked(self, workload: Workload, attempt: Attempt) -> Asked | None:
        job = job_of(workload)
        if job.on_hold or job.finished or any(pod.gated for pod in workload.living):
            return None
        return self.unless_short(workload, self.running(workload, job, attempt))

    def why_not_asking(self, workload: Workload) -> str:
        gated = any(pod.gated for pod in workload.living)
        return "its pods are held back by a scheduling gate" if gated else "its earlier pods have yet to leave"

    def has_stopped(self, workload: Workload) -> bool:
        return True

    def started(self, workload: Workload) -> WorkloadObject | None:
        return POD_GROUP.started(workload)

    def recorded(self, workload: Workload) -> Attempt | None:
        return POD_GROUP.recorded(workload)

    def start(self, workload: Workload, admission: Admission, attempt: Attempt | None) -> Write | None:
        return None

    def stop(self, workload: Workload, attempt: Attempt | None) -> Write | None:
        return None

    def restore(self, workload: Workload, attempt: Attempt | None) -> Write | None:
        return POD_GROUP.restore(workload, attempt)

    def set_message(self, workload: Workload, message: str) -> Write | None:
        return None


@cache
def operated_kind(name: str, *, suspends: bool) -> WorkloadKind:
    return (OperatedKind if suspends else ReplicaKind)(name, makes_pods=True)


@cache
def deleted_kind(name: str) -> WorkloadKind:
    return DeletedKind(name, makes_pods=True)


def _is_unready(pod: Pod) -> bool:
    return is_staying(pod) and not pod.ready


def _early(workload: Workload, pod_set: OperatedPodSet, attempt: Attempt) -> int | None:
    """How many of the pod set's pods must have come before any is bound. None stands for all of them."""
    if pod_set.late:
        return 0
    if not (pod_set.resumes and attempt.ran_seconds):
        return None
    # The pods that succeeded before it was suspended are not made again. Some may have been deleted since, and then
    # only the wait for them shows it.
    if attempt.false_starts:
        return 0
    name = pod_set.shape.pod_set_name
    succeeded = sum(pod.phase == "Succeeded" and pod.shape.pod_set_name == name for pod in workload.pods.values())
    return max(pod_set.count - succeeded, 0) if succeeded else None


def _pod_sets(workload: Workload) -> tuple[OperatedPodSet, ...]:
    return cast(Operated, job_of(workload).operated).pod_sets
