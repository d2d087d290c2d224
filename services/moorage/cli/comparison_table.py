"""Two simulations side by side, for people."""

from collections.abc import Callable, Iterator

from moorage.cli.output import table
from moorage.cli.simulation_tables import clock_time, last_line
from moorage.whatif.comparison import ComparedResult, Figures, Pair


def sections(result: ComparedResult) -> Iterator[str]:
    yield table(
        ("CLUSTER QUEUE", "MEASURE", "BEFORE", "AFTER", "CHANGE"),
        (row for name, pair in result.comparison.queues.items() for row in _rows(name or "-", pair)),
    )
    yield f"Before: {last_line(result.summary)}\nAfter:  {last_line(result.versus.summary)}"
    if result.comparison.queues:
        yield f"Use and cost are over {clock_time(result.comparison.seconds)} in both."


def _rows(name: str, pair: Pair) -> Iterator[tuple[str, ...]]:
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
