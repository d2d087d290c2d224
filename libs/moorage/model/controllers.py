"""The kinds that make pods."""

import re
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from moorage.model.meta import Object, ObjectMeta, Struct
from moorage.model.pods import Condition, PodTemplate
from moorage.model.selectors import LabelSelector, Selector, flatten, having
from moorage.model.storage import ClaimTemplate

Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
JOB_CONTROLLER = "kubernetes.io/job-controller"
_INDEX_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


class ReplicasSpec(Struct, frozen=True):
    selector: LabelSelector
    template: PodTemplate
    replicas: Count = 1


class Deployment(Object, frozen=True, kw_only=True):
    api_version = "apps/v1"
    plural = "deployments"
    namespaced = True

    spec: ReplicasSpec


class ReplicaSet(Object, frozen=True, kw_only=True):
    api_version = "apps/v1"
    plural = "replicasets"
    namespaced = True

    spec: ReplicasSpec


class Ordinals(Struct, frozen=True):
    start: Count = 0


class StatefulSetSpec(ReplicasSpec, frozen=True):
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    ordinals: Ordinals = Ordinals()
    pod_management_policy: Literal["OrderedReady", "Parallel"] = "OrderedReady"


class StatefulSet(Object, frozen=True, kw_only=True):
    api_version = "apps/v1"
    plural = "statefulsets"
    namespaced = True

    spec: StatefulSetSpec


class ReplicationControllerSpec(Struct, frozen=True):
    template: PodTemplate
    selector: dict[str, str] = {}
    replicas: Count = 1


class ReplicationController(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "replicationcontrollers"
    namespaced = True

    spec: ReplicationControllerSpec


class DaemonSetSpec(Struct, frozen=True):
    selector: LabelSelector
    template: PodTemplate


class DaemonSet(Object, frozen=True, kw_only=True):
    api_version = "apps/v1"
    plural = "daemonsets"
    namespaced = True

    spec: DaemonSetSpec


class JobSpec(Struct, frozen=True):
    template: PodTemplate
    selector: LabelSelector | None = None
    parallelism: Count = 1
    # Absent, the Job is done once any pod has succeeded and the rest have ended.
    completions: Count | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    suspend: bool = False
    active_deadline_seconds: Annotated[int, Meta(ge=0)] | None = None
    backoff_limit_per_index: Count | None = None
    managed_by: str = JOB_CONTROLLER
    # With Failed, a pod that is being deleted is replaced only once it has gone. A podFailurePolicy implies that.
    pod_replacement_policy: Literal["", "TerminatingOrFailed", "Failed"] = ""

    @property
    def size(self) -> int:
        """How many of its pods run at once, at the start."""
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


class JobStatus(Struct, frozen=True):
    start_time: datetime | None = None
    active: Count = 0
    ready: Count = 0
    succeeded: Count = 0
    # Such as "1,3-5". A failed index has used up its backoffLimitPerIndex, and will not run again.
    completed_indexes: str = ""
    failed_indexes: str = ""
    conditions: tuple[Condition, ...] = ()


class Job(Object, frozen=True, kw_only=True):
    api_version = "batch/v1"
    plural = "jobs"
    namespaced = True

    spec: JobSpec
    status: JobStatus = JobStatus()

    @property
    def outcome(self) -> str:
        """The condition that finished the Job, "Complete" or "Failed". Empty if it has not finished."""
        for condition in self.status.conditions:
            if condition.status == "True" and condition.type in ("Complete", "Failed"):
                return condition.type
        return ""

    @property
    def finished(self) -> bool:
        return bool(self.outcome)


class JobTemplate(Struct, frozen=True):
    spec: JobSpec
    metadata: ObjectMeta = ObjectMeta()


class CronJobSpec(Struct, frozen=True):
    schedule: str
    job_template: JobTemplate
    time_zone: str = ""
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    suspend: bool = False


class CronJob(Object, frozen=True, kw_only=True):
    api_version = "batch/v1"
    plural = "cronjobs"
    namespaced = True

    spec: CronJobSpec


# The kinds that keep a number of replicas running.
Replicated = Deployment | ReplicaSet | StatefulSet | ReplicationController
# The kinds that have a pod template at `spec.template`.
TemplateOwner = Replicated | DaemonSet | Job


def index_ranges(text: str, completions: int) -> list[range]:
    """Reads the completedIndexes or failedIndexes of a Job's status."""
    found = _INDEX_RANGE.findall(text)
    return [range(int(first), min(int(last or first) + 1, completions)) for first, last in found]


def selector_of(spec: ReplicasSpec | DaemonSetSpec | ReplicationControllerSpec) -> Selector:
    """The selector by which a controller finds its pods. A ReplicationController's defaults to its pods' labels."""
    if isinstance(spec, ReplicationControllerSpec):
        return having(spec.selector or spec.template.metadata.labels)
    return flatten(spec.selector) or ()
