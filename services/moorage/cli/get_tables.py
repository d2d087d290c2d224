"""The results of `moorage get`, for people."""

from collections.abc import Callable, Iterator

from msgspec.structs import asdict

from moorage.cli.account_tables import budget_table, usage_table
from moorage.cli.explanation_tables import start_cells
from moorage.cli.output import printable, table
from moorage.cli.periods import day_text
from moorage.query.queues import LocalQueueReport, QueueReport, QuotaReport
from moorage.query.snapshot import Snapshot
from moorage.query.workloads import WorkloadReport, outcome, target

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def queue_sections(queues: list[QueueReport], snapshot: Snapshot) -> Iterator[str]:
    if not queues:
        unlisted = printable(
            f"No LocalQueue that you may list in namespace {snapshot.namespace} tells of a ClusterQueue."
        )
        yield "There is no ClusterQueue." if snapshot.whole else unlisted
    is_used = {"RESERVED": any(each.reserved for each in queues), "SHARE": any(each.weighted_share for each in queues)}
    for rows in map(_queue_cells, queues), (_quota_cells(queue, each) for queue in queues for each in queue.quotas):
        yield _table(list(rows), lambda heading: is_used.get(heading, True))
    yield table(
        ("LOCALQUEUE", "CLUSTERQUEUE", "PENDING", "ADMITTED", "USAGE"),
        (_local_queue_cells(queue, each) for queue in queues for each in queue.local_queues),
    )
    yield budget_table((each for queue in queues for each in queue.budgets), day_text)
    yield usage_table(each for queue in queues for each in queue.fair_sharing)


def _queue_cells(queue: QueueReport) -> dict[str, str]:
    return {
        "CLUSTERQUEUE": queue.name,
        "COHORT": queue.cohort,
        "STRATEGY": queue.strategy,
        "PENDING": str(queue.pending),
        "ADMITTED": str(queue.admitted),
        "RESERVED": str(queue.reserved),
        "SHARE": str(queue.weighted_share),
        "ACTIVE": "yes" if queue.active else f"no: {queue.message}",
    }


def _local_queue_cells(queue: QueueReport, local: LocalQueueReport) -> tuple[str, ...]:
    usage = ", ".join(f"{amount} {resource}" for resource, amount in local.usage.items())
    return local.name, queue.name, str(local.pending), str(local.admitted), usage or "-"


def _quota_cells(queue: QueueReport, quota: QuotaReport) -> dict[str, str]:
    return {"CLUSTERQUEUE": queue.name} | {field.upper(): value for field, value in asdict(quota).items()}


def _table(rows: list[dict[str, str]], is_shown: Callable[[str], bool]) -> str:
    headings = list(filter(is_shown, rows[0] if rows else ()))
    return table(headings, ([row[heading] or "-" for heading in headings] for row in rows))


def workload_sections(workloads: list[WorkloadReport], namespace: str | None) -> Iterator[str]:
    if not workloads:
        yield printable(f"No workload is queued in {f'namespace {namespace}' if namespace else 'any namespace'}.")
    rows = [_cells(each) for each in workloads]
    # A column that is empty throughout, such as the age of plain manifests, is left out.
    yield _table(rows, lambda heading: any(row[heading] for row in rows))


def _cells(report: WorkloadReport) -> dict[str, str]:
    granted = report.admission if report.has_quota else None
    return {
        "NAMESPACE": report.namespace,
        "WORKLOAD": target(report),
        "LOCALQUEUE": report.local_queue,
        "CLUSTERQUEUE": report.cluster_queue,
        "STATE": report.state,
        "PRIORITY": "" if report.priority is None else str(report.priority),
        "POSITION": str(report.position or ""),
        "PODS": str(granted.pods if granted else report.pods),
        "GPUS": str(report.gpus or ""),
        "FLAVORS": "+".join(granted.flavors) if granted else "",
        "AGE": "" if report.age_seconds is None else _age(report.age_seconds),
        **start_cells(report),
        "WHY": report.message if granted else outcome(report),
    }


def _age(seconds: int) -> str:
    return next((f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds}s")
