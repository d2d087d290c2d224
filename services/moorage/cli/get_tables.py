"""The results of `moorage get`, for people."""

from collections.abc import Iterator

from moorage.cli.output import printable, table
from moorage.query.queues import QueueReport
from moorage.query.workloads import WorkloadReport, outcome, target

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def queue_sections(queues: list[QueueReport]) -> Iterator[str]:
    if not queues:
        yield "There is no ClusterQueue."
    yield table(("CLUSTERQUEUE", "COHORT", "STRATEGY", "PENDING", "ADMITTED", "ACTIVE"), map(_row, queues))
    yield table(
        ("CLUSTERQUEUE", "FLAVOR", "RESOURCE", "QUOTA", "USAGE", "BORROWED"),
        ((queue.name, q.flavor, q.resource, q.quota, q.usage, q.borrowed) for queue in queues for q in queue.quotas),
    )


def _row(queue: QueueReport) -> tuple[str, ...]:
    active = "yes" if queue.active else f"no: {queue.message}"
    return queue.name, queue.cohort or "-", queue.strategy, str(queue.pending), str(queue.admitted), active


def workload_sections(workloads: list[WorkloadReport], namespace: str | None) -> Iterator[str]:
    if not workloads:
        yield printable(f"No workload is queued in {f'namespace {namespace}' if namespace else 'any namespace'}.")
    rows = [_cells(each) for each in workloads]
    # A column that is empty throughout, such as the age of plain manifests, is left out.
    headings = [heading for heading in (rows[0] if rows else ()) if any(row[heading] for row in rows)]
    yield table(headings, ([row[heading] or "-" for heading in headings] for row in rows))


def _cells(report: WorkloadReport) -> dict[str, str]:
    granted = report.admission if report.state == "Admitted" else None
    return {
        "NAMESPACE": report.namespace,
        "NAME": target(report),
        "QUEUE": report.local_queue,
        "CLUSTERQUEUE": report.cluster_queue,
        "STATE": report.state,
        "PRIORITY": "" if report.priority is None else str(report.priority),
        "POSITION": str(report.position or ""),
        "PODS": str(granted.pods if granted else report.pods),
        "FLAVORS": "+".join(granted.flavors) if granted else "",
        "AGE": "" if report.age_seconds is None else _age(report.age_seconds),
        "WHY": "" if granted else outcome(report),
    }


def _age(seconds: int) -> str:
    return next((f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds}s")
