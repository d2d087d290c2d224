"""What the LocalQueues' statuses say of the queues, for somebody who has rights in one namespace only."""

from collections.abc import Iterator

from msgspec.structs import replace

from moorage.model.quantity import amount, format_amount, parse_quantity
from moorage.model.queue_status import LocalQueueStatus, SharedQueue
from moorage.query.accounts import UsageReport, as_date, budget_report
from moorage.query.queues import LocalQueueReport, QueueReport, QuotaReport
from moorage.query.snapshot import Snapshot

_QUEUE_IS_INACTIVE = "ClusterQueueIsInactive"


def listed_queues(snapshot: Snapshot) -> list[QueueReport]:
    """The ClusterQueues that the namespace's LocalQueues lead to."""
    reports: dict[str, QueueReport] = {}
    for id, status in sorted(snapshot.statuses.items()):
        if shared := status.cluster_queue:
            report = reports.get(shared.name) or _cluster_queue(shared, status)
            reports[shared.name] = replace(
                report,
                budgets=report.budgets + tuple(budget_report(id, each, as_date) for each in status.budgets),
                fair_sharing=report.fair_sharing + tuple(listed_usage(id, status)),
                local_queues=(*report.local_queues, _local_queue(id, status)),
            )
    return [reports[name] for name in sorted(reports)]


def listed_usage(id: str, status: LocalQueueStatus) -> Iterator[UsageReport]:
    if usage := status.fair_sharing and status.fair_sharing.admission_fair_sharing_status:
        yield UsageReport(id, {name: float(parse_quantity(each)) for name, each in usage.consumed_resources.items()})


def _cluster_queue(shared: SharedQueue, status: LocalQueueStatus) -> QueueReport:
    message = next((each.message for each in status.conditions if each.reason == _QUEUE_IS_INACTIVE), "")
    quotas = [
        QuotaReport(flavor.name, each.name, *map(str, (each.nominal_quota, each.total, each.borrowed, each.reserved)))
        for flavor in shared.flavors_usage
        for each in flavor.resources
    ]
    return QueueReport(
        name=shared.name,
        cohort=shared.cohort_name,
        strategy=shared.queueing_strategy,
        active=not message,
        message=message,
        pending=shared.pending_workloads,
        admitted=shared.admitted_workloads,
        reserved=shared.reserving_workloads - shared.admitted_workloads,
        quotas=quotas,
        weighted_share=shared.fair_sharing.weighted_share if shared.fair_sharing else 0,
        budgets=tuple(budget_report(shared.name, each, as_date) for each in shared.budgets),
    )


def _local_queue(id: str, status: LocalQueueStatus) -> LocalQueueReport:
    used: dict[str, int] = {}
    for each in (each for flavor in status.flavors_usage for each in flavor.resources):
        used[each.name] = used.get(each.name, 0) + amount(each.name, each.total)
    usage = {name: format_amount(name, value) for name, value in sorted(used.items()) if value}
    return LocalQueueReport(id, status.pending_workloads, status.admitted_workloads, usage)
