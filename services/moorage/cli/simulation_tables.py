"""The tables that `moorage simulate` prints: one run's result, or the comparison of two runs."""

from collections.abc import Callable, Iterator

from moorage.cli.account_tables import budget_table, usage_table
from moorage.cli.output import printable, table
from moorage.model.quantity import is_in_bytes
from moorage.simulator.results.forecasts import SummaryWithForecasts
from moorage.simulator.results.schema import PodResult, QueueResult, QuotaUse, Result, Summary, Usage, WorkloadResult
from moorage.whatif.comparison import ComparedResult, Figures, Pair

_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_QUEUE_HEADINGS = ("CLUSTER QUEUE", "WAIT P50/P95/MAX", "EVICTIONS")
_QUOTA_HEADINGS = ("FLAVOR", "RESOURCE", "QUOTA", "USED", "BORROWED PEAK/HOURS")


def sections(result: Result) -> Iterator[str]:
    """Messages are long and many pods share one, so each is printed once, as a numbered note."""
    notes: dict[str, str] = {}

    def note(message: str) -> str:
        return notes.setdefault(message, f"[{len(notes) + 1}]") if message else ""

    # The column is left out if no pod has a device.
    shown = any(pod.devices for pod in result.pods)
    yield table(
        ("NAMESPACE", "POD", "STATE", "NODE", *["DEVICES"] * shown, "WHY"),
        (
            (pod.namespace, pod.name, pod.state, pod.node or "-", *[_devices(pod)] * shown, note(pod.message))
            for pod in result.pods
        ),
    )
    yield table(
        ("NAMESPACE", "WORKLOAD", "STATE", "CLUSTER QUEUE", "FLAVORS", "PODS", "ADMITTED", "EVICTIONS", "WHY"),
        ((*_workload_row(workload), note(workload.message)) for workload in result.workloads),
    )
    yield table(
        ("NAMESPACE", "PODS NOT MADE BY", "PODS", "WHY"),
        ((x.namespace, f"{x.kind}/{x.name}", str(x.count), note(x.message)) for x in result.pods_not_made),
    )
    yield "\n".join(f"{number} {printable(message)}" for message, number in notes.items())
    yield table(
        (*_QUEUE_HEADINGS, *_QUOTA_HEADINGS),
        (row for name, queue in result.summary.queues.items() for row in _queue_rows(name, queue)),
    )
    yield budget_table((each for queue in result.summary.queues.values() for each in queue.budgets), clock_time)
    yield usage_table(each for queue in result.summary.queues.values() for each in queue.fair_sharing)
    yield table(
        ("RESOURCE", "REQUESTED", "ALLOCATABLE", "SHARE"),
        (_usage_row(resource, usage) for resource, usage in result.summary.resources.items()),
    )
    yield _forecasts({"": result.summary})
    yield _last_line(result.summary)


def clock_time(seconds: float) -> str:
    """Formats a duration as it is written in the input: 0s, 1m30s, 2h."""
    minutes, rest = divmod(round(seconds, 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    return "".join(f"{_number(n, 3)}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if n) or "0s"


def _devices(pod: PodResult) -> str:
    cells = []
    for each in pod.devices:
        share = ", ".join(f"{name} {amount}" for name, amount in (each.consumed_capacity or {}).items())
        cells.append(f"{each.device} ({share})" if share else each.device)
    return ", ".join(cells) or "-"


def _workload_row(workload: WorkloadResult) -> tuple[str, ...]:
    flavors = ",".join(dict.fromkeys(workload.flavors.values()))
    admitted = "-" if workload.admitted_at is None else clock_time(workload.admitted_at)
    names = workload.namespace, workload.title, workload.state, workload.cluster_queue or "-", flavors or "-"
    return *names, str(workload.count or "-"), admitted, str(workload.evictions)


def _queue_rows(name: str, queue: QueueResult) -> Iterator[tuple[str, ...]]:
    """One row for each flavor and resource. Figures for the whole queue are in the first row only."""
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
    if is_in_bytes(resource):
        power = min(max(int(value).bit_length() - 1, 0) // 10, len(_BINARY) - 1)
        return _number(value / 1024**power, 1) + _BINARY[power]
    return _number(value, 3)


def _number(value: float, decimals: int) -> str:
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def _forecasts(summaries: dict[str, Summary]) -> str:
    rows = []
    for name, summary in summaries.items():
        if isinstance(summary, SummaryWithForecasts):
            score = summary.forecasts
            share = "-" if score.started_by_latest is None else f"{score.started_by_latest:.1%}"
            errors = (
                "-" if each is None else _wait(each) for each in (score.median_error_seconds, score.mean_error_seconds)
            )
            rows.append((name or "on arrival", f"{score.waited:,}", f"{score.estimated:,}", share, *errors))
    return table(("FORECASTS", "WAITED", "ESTIMATED", "STARTED BY LATEST", "MEDIAN ERROR", "MEAN ERROR"), rows)


def _last_line(summary: Summary) -> str:
    ending = "Nothing more happens after" if summary.at_rest else "Stopped at"
    states = ", ".join(f"{count:,} {state.lower()}" for state, count in summary.pods.items() if count)
    return f"{ending} {clock_time(summary.simulated_seconds)}. Nodes: {summary.nodes:,}. Pods: {states or 'none'}."


def comparison_sections(result: ComparedResult) -> Iterator[str]:
    """Two simulations side by side."""
    yield table(
        ("CLUSTER QUEUE", "MEASURE", "BEFORE", "AFTER", "CHANGE"),
        (row for name, pair in result.comparison.queues.items() for row in _comparison_rows(name or "-", pair)),
    )
    yield _forecasts({"BEFORE": result.summary, "AFTER": result.versus.summary})
    yield f"Before: {_last_line(result.summary)}\nAfter:  {_last_line(result.versus.summary)}"
    if result.comparison.queues:
        yield f"Use and cost are over {clock_time(result.comparison.seconds)} in both."


def _comparison_rows(name: str, pair: Pair) -> Iterator[tuple[str, ...]]:
    sides = pair.before, pair.after

    def row(measure: str, read: Callable[[Figures], float | None], spell: Callable[[float], str]) -> tuple[str, ...]:
        old, new = values = [None if side is None else read(side) for side in sides]
        missing = ["never" if side and side.never_started and spell is _wait else "-" for side in sides]
        cells = (gap if value is None else spell(value) for value, gap in zip(values, missing, strict=True))
        if old is None or new is None or spell(old) == spell(new):
            return measure, *cells, ""
        return measure, *cells, f"{'+' if new > old else '-'}{spell(abs(new - old))}"

    rows = [
        row("workloads", lambda side: side.workloads, _count),
        row("median wait", lambda side: side.median_wait_seconds, _wait),
        row("p95 wait", lambda side: side.p95_wait_seconds, _wait),
    ]
    if any(side and side.unfinished + side.never_started for side in sides):
        rows.append(row("never started", lambda side: side.never_started, _count))
        rows.append(row("unfinished", lambda side: side.unfinished, _count))
    for resource in dict.fromkeys(resource for side in sides if side for resource in side.utilisation):
        rows.append(row(f"{resource} used", _use_of(resource), "{:.0%}".format))
    rows.append(row("evictions", lambda side: side.evictions, _count))
    rows.append(row("cost", lambda side: side.cost, "{:,.2f}".format))
    for index, cells in enumerate(rows):
        yield "" if index else name, *cells


def _use_of(resource: str) -> Callable[[Figures], float | None]:
    return lambda side: side.utilisation.get(resource)


def _wait(seconds: float) -> str:
    return clock_time(round(seconds) if seconds >= 60 else seconds)


def _count(number: float) -> str:
    return f"{number:,}"
