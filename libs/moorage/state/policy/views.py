"""Workloads as policies see them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from types import MappingProxyType

from msgspec.structs import asdict

from moorage.kinds.pods import creation_order
from moorage.model import policy_views
from moorage.state.facts import Facts
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import only


def demand_of(workload: PendingWorkload, label_keys: tuple[str, ...] | None) -> policy_views.Demand:
    """It shows only what the workload's class key covers, so a policy's answer holds for the whole class."""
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
    """The view that a pending workload would have if it were admitted at this time."""
    return policy_views.Running(**asdict(view_of(workload)), admitted_at=at)


def running_view(facts: Facts, id: str) -> policy_views.Running:
    """The view of an admitted workload, whose objects may have gone already."""
    workload, admission = facts.workloads[id], facts.admissions[id]
    # The first pod speaks for a group even after it has finished, so that the group's labels do not change as it runs.
    item = workload.controller or min(workload.pods.values(), key=creation_order, default=None)
    requests = [each.shape.requests for each in admission.slots] or [each.charge for each in admission.grants]
    return policy_views.Running(
        namespace=admission.namespace,
        local_queue=admission.local_queue,
        cluster_queue=admission.cluster_queue,
        priority=admission.priority,
        labels=MappingProxyType({**item.shape.labels, **workload.kind.labels(item)} if item else {}),
        pods=admission.count,
        requests=_total(zip(requests, (grant.count for grant in admission.grants), strict=True)),
        name=workload.kind.name_of(item) if item else admission.name,
        queued_at=admission.queued_at,
        max_seconds=(item.terms.max_seconds or None) if item else None,
        preemptions=admission.preemptions,
        admitted_at=admission.at,
    )


def _total(parts: Iterable[tuple[Mapping[str, int], int]]) -> Mapping[str, int]:
    total = Counter[str]()
    for requests, count in parts:
        for resource, amount in requests.items():
            total[resource] += amount * count
    return MappingProxyType(dict(total))
