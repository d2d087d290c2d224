"""A simulation's result, for people."""

from collections.abc import Iterator

from moorage.cli.output import printable, table
from moorage.simulator.results.schema import QueueResult, QuotaUse, Result, Summary, Usage, WorkloadResult

_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_QUEUE_HEADINGS = ("CLUSTER QUEUE", "WAIT P50/P95/MAX", "EVICTIONS")
_QUOTA_HEADINGS = ("FLAVOR", "RESOURCE", "QUOTA", "USED", "BORROWED PEAK/HOURS")


def sections(result: Result) -> Iterator[str]:
    """Messages are long and many pods share one, so each is printed once, as a numbered note."""
    notes: dict[str, str] = {}

    def note(message: str) -> str:
        return notes.setdefault(message, f"[{len(notes) + 1}]") if message else ""

    yield table(
        ("NAMESPACE", "POD", "STATE", "NODE", "WHY"),
        ((pod.namespace, pod.name, pod.state, pod.node or "-", note(pod.message)) for pod in result.pods),
    )
    yield table(
        ("NAMESPACE", "WORKLOAD", "STATE", "CLUSTER QUEUE", "FLAVORS", "PODS", "ADMITTED", "EVICTIONS", "WHY"),
        ((*_workload_row(workload), note(workload.message)) for workload in result.workloads),
    )
    yield "\n".join(f"{number} {printable(message)}" for message, number in notes.items())
    yield table(
        (*_QUEUE_HEADINGS, *_QUOTA_HEADINGS),
        (row for name, queue in result.summary.queues.items() for row in _queue_rows(name, queue)),
    )
    yield table(
        ("RESOURCE", "REQUESTED", "ALLOCATABLE", "SHARE"),
        (_usage_row(resource, usage) for resource, usage in result.summary.resources.items()),
    )
    yield last_line(result.summary)


def clock_time(seconds: float) -> str:
    """As durations are written in the input: 0s, 1m30s, 2h."""
    minutes, rest = divmod(round(seconds, 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    return "".join(f"{_number(n, 3)}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if n) or "0s"


def _workload_row(workload: WorkloadResult) -> tuple[str, ...]:
    flavors = ",".join(dict.fromkeys(workload.flavors.values()))
    admitted = "-" if workload.admitted_at is None else clock_time(workload.admitted_at)
    names = workload.namespace, workload.name, workload.state, workload.cluster_queue or "-", flavors or "-"
    return *names, str(workload.count or "-"), admitted, str(workload.evictions)


def _queue_rows(name: str, queue: QueueResult) -> Iterator[tuple[str, ...]]:
    """One for each flavor and resource. What holds for the whole queue is in the first."""
    waits = queue.wait_seconds
    times = "/".join(map(clock_time, (waits.median, waits.p95, waits.longest))) if waits else "-"
    whole = times, ", ".join(f"{count} {reason}" for reason, count in queue.evictions.items()) or "0"
    for cells in list(map(_quota_cells, queue.quotas)) or [("-",) * len(_QUOTA_HEADINGS)]:
        yield name, *whole, *cells
        whole = "", ""


def _quota_cells(quota: QuotaUse) -> tuple[str, ...]:
    resource, share = quota.resource, "-" if quota.utilisation is None else f"{quota.utilisation:.0%}"
    borrowed = f"{_amount(resource, quota.peak_borrowed)}/{_amount(resource, quota.borrowed_hours)}"
    return quota.flavor, resource, _amount(resource, quota.nominal), share, borrowed


def _usage_row(resource: str, usage: Usage) -> tuple[str, ...]:
    share = f"{usage.requested / usage.allocatable:.0%}" if usage.allocatable else "-"
    return resource, _amount(resource, usage.requested), _amount(resource, usage.allocatable), share


def _amount(resource: str, value: float) -> str:
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        power = min(max(int(value).bit_length() - 1, 0) // 10, len(_BINARY) - 1)
        return _number(value / 1024**power, 1) + _BINARY[power]
    return _number(value, 3)


def _number(value: float, decimals: int) -> str:
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def last_line(summary: Summary) -> str:
    ending = "Nothing more happens after" if summary.at_rest else "Stopped at"
    states = ", ".join(f"{count:,} {state.lower()}" for state, count in summary.pods.items() if count)
    return f"{ending} {clock_time(summary.simulated_seconds)}. Nodes: {summary.nodes:,}. Pods: {states or 'none'}."
