"""Workloads as policies see them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from types import MappingProxyType

from msgspec.structs import asdict

from moorage.events.admissions import Admission
from moorage.events.facts import Job, Pod
from moorage.model import policy_views
from moorage.state.pending.workload import PendingWorkload
from moorage.state.policy.guard import only


def demand_of(workload: PendingWorkload, label_keys: tuple[str, ...] | None) -> policy_views.Demand:
    """All of it is in the workload's digest."""
    return policy_views.Demand(
        namespace=workload.shape.namespace,
        local_queue=workload.shape.local_queue,
        cluster_queue=workload.cluster_queue,
        priority=workload.priority,
        labels=MappingProxyType(only(workload.labels, label_keys)),
        pods=sum(each.size for each in workload.pod_sets),
        requests=_total((each.shape.requests, each.size) for each in workload.pod_sets),
    )


def view_of(workload: PendingWorkload) -> policy_views.Workload:
    return policy_views.Workload(
        **asdict(demand_of(workload, None)),
        name=workload.name,
        queued_at=workload.default_order.queued_at,
        max_seconds=workload.max_seconds or None,
        preemptions=workload.preemptions,
    )


def as_running(workload: PendingWorkload, at: float) -> policy_views.Running:
    """As it would be if it were admitted."""
    return policy_views.Running(**asdict(view_of(workload)), admitted_at=at)


def running_view(admission: Admission, subject: Job | Pod | None) -> policy_views.Running:
    """`subject` is its Job or its first pod, unless that has gone."""
    grants = admission.grants
    requests = [each.shape.requests for each in admission.slots] or [each.charge for each in grants]
    labels = (subject.shape.labels | (subject.labels if isinstance(subject, Job) else {})) if subject else {}
    return policy_views.Running(
        namespace=admission.namespace,
        local_queue=admission.local_queue,
        cluster_queue=admission.cluster_queue,
        priority=admission.priority,
        labels=MappingProxyType(labels),
        pods=sum(grant.count for grant in grants),
        requests=_total(zip(requests, (grant.count for grant in grants), strict=True)),
        name=(subject.terms.group or subject.name) if subject else admission.name,
        queued_at=admission.queued_at,
        max_seconds=(subject.terms.max_seconds or None) if subject else None,
        preemptions=admission.preemptions,
        admitted_at=admission.at,
    )


def _total(parts: Iterable[tuple[Mapping[str, int], int]]) -> Mapping[str, int]:
    total = Counter[str]()
    for requests, count in parts:
        for resource, amount in requests.items():
            total[resource] += amount * count
    return MappingProxyType(dict(total))
