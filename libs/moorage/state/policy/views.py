"""Workloads as policies see them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from types import MappingProxyType

from msgspec.structs import asdict

from moorage.kinds.pods import creation_order
from moorage.kinds.workload import Workload, WorkloadObject
from moorage.model import policy_views
from moorage.model.quantity import amount
from moorage.state.facts import Facts
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.decay import decayed_usage, weighted_usage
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
    item = _speaker(workload)
    requests = [each.shape.requests for each in admission.slots] or [each.charge for each in admission.grants]
    return policy_views.Running(
        namespace=admission.namespace,
        local_queue=admission.local_queue,
        cluster_queue=admission.cluster_queue,
        priority=admission.priority,
        labels=MappingProxyType(labels_of(workload)),
        pods=admission.count,
        requests=_total(zip(requests, (grant.count for grant in admission.grants), strict=True)),
        name=workload.kind.name_of(item) if item else admission.name,
        queued_at=admission.queued_at,
        max_seconds=(item.terms.max_seconds or None) if item else None,
        preemptions=admission.preemptions,
        admitted_at=admission.at,
    )


def label_value_view(facts: Facts, cluster_queue: str, group: str) -> policy_views.LabelValue:
    """`group` is LABEL=VALUE."""
    (label, _, value), decayed = group.partition("="), decayed_usage(facts, cluster_queue, group)
    return policy_views.LabelValue(
        label=label,
        value=value,
        quota=quota_of(facts, cluster_queue),
        decayed_usage=MappingProxyType(decayed),
        weighted_usage=weighted_usage(facts, cluster_queue, decayed),
    )


def quota_of(facts: Facts, cluster_queue: str) -> Mapping[str, int]:
    """Its nominal quota, over all flavors."""
    flavors = (each for group in facts.cluster_queues[cluster_queue].spec.resource_groups for each in group.flavors)
    return _total(({e.name: amount(e.name, e.nominal_quota) for e in flavor.resources}, 1) for flavor in flavors)


def labels_of(workload: Workload) -> Mapping[str, str]:
    item = _speaker(workload)
    return {**item.shape.labels, **workload.kind.labels(item)} if item else {}


def _speaker(workload: Workload) -> WorkloadObject | None:
    """The first pod speaks for a group even after it has finished, so that its labels do not change as it runs."""
    return workload.controller or workload.pods.least(creation_order)


def _total(parts: Iterable[tuple[Mapping[str, int], int]]) -> Mapping[str, int]:
    total = Counter[str]()
    for requests, count in parts:
        for resource, value in requests.items():
            total[resource] += value * count
    return MappingProxyType(dict(total))
