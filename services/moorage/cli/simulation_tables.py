"""The tables that `moorage simulate` prints: one run's result, or the comparison of two runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from moorage.cli.account_tables import budget_table, usage_table
from moorage.cli.output import decimal_text, printable, table
from moorage.model.meta import typed_name
from moorage.model.quantity import is_in_bytes
from moorage.simulator.results.forecasts import SummaryWithForecasts
from moorage.simulator.results.schema import PodResult, QueueResult, QuotaUse, Result, Summary, Usage, WorkloadResult
from moorage.whatif.comparison import ComparedResult, Figures, Pair

T = TypeVar("T")
Row = Sequence[str]

# With more pods, workloads and queues than this, only what went wrong is listed, in so many rows for each table.
_FEW, _MOST_ROWS = 50, 20
_POD_ILLS = {"Pending": 3, "Failed": 2, "Preempted": 1}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_QUEUE_HEADINGS = ("CLUSTERQUEUE", "WAIT P50/P95/MAX", "NEVER STARTED", "EVICTIONS")
_QUOTA_HEADINGS = ("FLAVOR", "RESOURCE", "QUOTA", "USED", "BORROWED PEAK/HOURS")


def sections(result: Result, *, everything: bool = False) -> Iterator[str]:
    """Messages are long and many pods share one, so each is printed once, as a numbered note."""
    summary, notes = result.summary, dict[str, str]()
    is_short = not everything and len(result.pods) + len(result.workloads) + len(summary.queues) > _FEW

    def note(message: str) -> str:
        return notes.setdefault(message, f"[{len(notes) + 1}]") if message else ""

    def listing(
        headings: Sequence[str],
        items: Sequence[T],
        rows: Callable[[T], Iterable[Row]],
        ill: Callable[[T], int],
        of: str,
    ) -> str:
        """`ill` says how badly an item went. A short listing has the worst first, and none that went well."""
        wrong = sorted(filter(ill, items), key=ill, reverse=True) if is_short else items
        shown = wrong[:_MOST_ROWS] if is_short else wrong
        more = f"\n... and {len(wrong) - len(shown):,} more {of}" if len(shown) < len(wrong) else ""
        return table(headings, (row for each in shown for row in rows(each))) + more

    yield _headline(summary)
    yield listing(
        (*_QUEUE_HEADINGS, *_QUOTA_HEADINGS),
        list(summary.queues.items()),
        lambda each: _queue_rows(*each),
        lambda each: 1 + bool(each[1].evictions) + 2 * bool(each[1].never_started.workloads),
        "ClusterQueues",
    )
    yield budget_table((each for queue in summary.queues.values() for each in queue.budgets), clock_time)
    yield usage_table(each for queue in summary.queues.values() for each in queue.fair_sharing)
    yield table(
        ("RESOURCE", "REQUESTED", "ALLOCATABLE", "SHARE"),
        (_usage_row(resource, usage) for resource, usage in summary.resources.items()),
    )
    yield _forecasts({"": summary})
    yield listing(
        ("NAMESPACE", "WORKLOAD", "STATE", "CLUSTERQUEUE", "FLAVORS", "PODS", "ADMITTED", "EVICTIONS", "WHY"),
        result.workloads,
        lambda each: [(*_workload_row(each), note(each.message))],
        lambda each: 2 if each.state == "Pending" or each.admitted_at is None else bool(each.evictions or each.message),
        "workloads that wait or were evicted",
    )
    # The column is left out if no pod has a device.
    has_any = any(pod.devices for pod in result.pods)
    yield listing(
        ("NAMESPACE", "POD", "STATE", "NODE", *["DEVICES"] * has_any, "WHY"),
        result.pods,
        lambda pod: [
            (pod.namespace, pod.name, pod.state, pod.node or "-", *[_devices(pod)] * has_any, note(pod.message))
        ],
        lambda pod: _POD_ILLS.get(pod.state, 0),
        "pods that wait, failed or were preempted",
    )
    yield listing(
        ("NAMESPACE", "PODS NOT MADE BY", "PODS", "WHY"),
        result.pods_not_made,
        lambda each: [(each.namespace, typed_name(each.kind, each.name), str(each.count), note(each.message))],
        lambda each: each.count,
        "that lack pods",
    )
    yield "\n".join(f"{number} {printable(message)}" for message, number in notes.items())
    if is_short:
        yield "Only what went wrong is listed. Add --all for every pod and workload."


def story_sections(result: Result, sentences: Iterable[tuple[float, str]]) -> Iterator[str]:
    rows, last = [], None
    for seconds, sentence in sentences:
        rows.append(("" if seconds == last else clock_time(seconds), sentence))
        last = seconds
    yield table(("AFTER", "WHAT HAPPENS"), rows)
    yield _headline(result.summary)


def _headline(summary: Summary) -> str:
    lines, never = [_first_line(summary)], summary.never_started
    if workloads := _by_state(summary.workloads):
        lines.append(f"Workloads: {workloads}.")
    if never.longest_wait_seconds is not None:
        waited = _wait(never.longest_wait_seconds)
        lines.append(f"Never started: {_number_of(never.workloads, 'workload')}, after waiting up to {waited}.")
    if summary.gpu_hours_lost:
        lines.append(f"GPU-hours lost to evictions: {decimal_text(summary.gpu_hours_lost, 2)}.")
    return "\n".join(lines)


def _number_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _by_state(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state.lower()}" for state, count in counts.items() if count)


def clock_time(seconds: float) -> str:
    """Formats a duration as it is written in the input: 0s, 1m30s, 2h."""
    minutes, rest = divmod(round(seconds, 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    return (
        "".join(f"{decimal_text(n, 3)}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if n) or "0s"
    )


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
    never = queue.never_started
    starved = "0" if never.longest_wait_seconds is None else f"{never.workloads} ({_wait(never.longest_wait_seconds)})"
    whole = times, starved, ", ".join(f"{count} {reason}" for reason, count in queue.evictions.items()) or "0"
    for cells in list(map(_quota_cells, queue.quotas)) or [("-",) * len(_QUOTA_HEADINGS)]:
        yield name, *whole, *cells
        whole = "", "", ""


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
        return decimal_text(value / 1024**power, 1) + _BINARY[power]
    return decimal_text(value, 3)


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


def _first_line(summary: Summary) -> str:
    ending = "Nothing more happens after" if summary.at_rest else "Stopped at"
    states = _by_state(summary.pods)
    return f"{ending} {clock_time(summary.simulated_seconds)}. Nodes: {summary.nodes:,}. Pods: {states or 'none'}."


def comparison_sections(result: ComparedResult) -> Iterator[str]:
    """Two simulations side by side."""
    yield table(
        ("CLUSTERQUEUE", "MEASURE", "BEFORE", "AFTER", "CHANGE"),
        (row for name, pair in result.comparison.queues.items() for row in _comparison_rows(name or "-", pair)),
    )
    yield _forecasts({"BEFORE": result.summary, "AFTER": result.versus.summary})
    yield f"Before: {_first_line(result.summary)}\nAfter:  {_first_line(result.versus.summary)}"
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
    if any(side and side.gpu_hours_lost for side in sides):
        rows.append(row("GPU-hours lost", lambda side: side.gpu_hours_lost, "{:,.1f}".format))
    rows.append(row("cost", lambda side: side.cost, "{:,.2f}".format))
    for index, cells in enumerate(rows):
        yield "" if index else name, *cells


def _use_of(resource: str) -> Callable[[Figures], float | None]:
    return lambda side: side.utilisation.get(resource)


def _wait(seconds: float) -> str:
    return clock_time(round(seconds) if seconds >= 60 else seconds)


def _count(number: float) -> str:
    return f"{number:,}"
