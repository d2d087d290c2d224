"""The defaults that a struct takes from its own fields. Templates take them too, for the pods made from them."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from moorage.model.cluster import NodeStatus
from moorage.model.controllers import CronJob, Deployment, Job, JobSpec, JobTemplate, StatefulSet
from moorage.model.meta import ObjectMeta
from moorage.model.names import KUEUE_GATES
from moorage.model.pod_defaults import Limit
from moorage.model.pods import Container, Pod, PodSpec, PodTemplate, Resources
from moorage.model.quantity import Quantity, format_amount
from moorage.model.requests import pod_requests
from moorage.model.storage import PersistentVolume, PersistentVolumeClaim, StorageStatus
from moorage.rules.queueing_labels import inherited_labels

Template = TypeVar("Template", PodTemplate, JobTemplate)


def completed(struct: object) -> object:
    complete = _COMPLETIONS.get(type(struct))
    return complete(struct) if complete else struct


def _container(container: Container) -> Container:
    stated = container.resources
    if stated.limits.keys() <= stated.requests.keys():
        return container
    return replace(container, resources=replace(stated, requests=stated.limits | stated.requests))


def _pod_spec(spec: PodSpec) -> PodSpec:
    if spec.scheduling_gates:
        # Kueue's gates keep a pod waiting until Kueue admits it. Moorage needs none, since it just does not bind it.
        spec = replace(spec, scheduling_gates=tuple(g for g in spec.scheduling_gates if g.name not in KUEUE_GATES))
    if spec.host_network:
        spec = replace(spec, containers=_on_host(spec.containers), init_containers=_on_host(spec.init_containers))
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        spec = replace(spec, resources=_pod_level(spec, spec.resources))
    return spec


def _on_host(containers: tuple[Container, ...]) -> tuple[Container, ...]:
    return tuple(
        replace(c, ports=tuple(replace(port, host_port=port.host_port or port.container_port) for port in c.ports))
        for c in containers
    )


def _pod_level(spec: PodSpec, stated: Resources) -> Resources:
    """Once a pod has limits, a missing request is its containers' total, or else the limit."""
    bare = Pod(metadata=ObjectMeta(), spec=replace(spec, resources=None, overhead={}))
    totals: dict[str, Quantity] = {name: format_amount(name, total) for name, total in pod_requests(bare).items()}
    huge = {
        name: total for name, total in totals.items() if name.startswith("hugepages-") and name not in stated.requests
    }
    limits = huge | stated.limits
    if not limits:
        return stated
    asked = {name for c in (*spec.containers, *spec.init_containers) for name in c.resources.requests}
    summed = {name: totals.get(name, 0) for name in ("cpu", "memory") if name in asked}
    return Resources(requests=limits | summed | stated.requests, limits=limits)


def _node_status(status: NodeStatus) -> NodeStatus:
    return status if status.allocatable else replace(status, allocatable=status.capacity)


def _limit(limit: Limit) -> Limit:
    if limit.type != "Container":
        return limit
    default = limit.max | limit.default
    return replace(limit, default=default, default_request=limit.min | default | limit.default_request)


def _job(spec: JobSpec) -> JobSpec:
    return replace(spec, completions=1) if spec.completion_mode == "Indexed" and spec.completions is None else spec


def _labelled_job(job: Job) -> Job:
    """A Job without labels takes those of its template, and so its queue."""
    labels = job.metadata.labels or job.spec.template.metadata.labels
    return replace(job, metadata=replace(job.metadata, labels=labels))


def _volume(volume: PersistentVolume) -> PersistentVolume:
    # The API server says Pending, and the volume controller changes that at once.
    return volume if volume.status.phase else replace(volume, status=StorageStatus("Available"))


def _volume_claim(claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
    return claim if claim.status.phase else replace(claim, status=StorageStatus("Pending"))


def _queued(owner: Deployment | StatefulSet) -> Deployment | StatefulSet:
    """As in Kueue, each of its pods joins the queue."""
    return replace(owner, spec=replace(owner.spec, template=_inheriting(owner.spec.template, owner.metadata)))


def _cron_job(owner: CronJob) -> CronJob:
    return replace(owner, spec=replace(owner.spec, job_template=_inheriting(owner.spec.job_template, owner.metadata)))


def _inheriting(template: Template, owner: ObjectMeta) -> Template:
    inherited = inherited_labels(owner.labels, kueue=True)
    return replace(template, metadata=replace(template.metadata, labels=template.metadata.labels | inherited))


_COMPLETIONS: dict[type, Callable[[Any], object]] = {
    Container: _container,
    CronJob: _cron_job,
    Deployment: _queued,
    Job: _labelled_job,
    JobSpec: _job,
    Limit: _limit,
    NodeStatus: _node_status,
    PersistentVolume: _volume,
    PersistentVolumeClaim: _volume_claim,
    PodSpec: _pod_spec,
    StatefulSet: _queued,
}
