"""`moorage usage`."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from moorage.cli.bus import ConfigOption, KafkaOption, configured_cluster
from moorage.cli.output import Format, csv_text, show, warn
from moorage.cli.periods import day_of, time_text
from moorage.model.errors import BadInput

_Format = Literal["table", "json", "yaml", "csv"]
# The field of a Total that each word stands for.
_FIELDS = {"queue": "cluster_queue", "namespace": "namespace", "flavor": "flavor", "day": "day"}


def usage(
    bus: KafkaOption = None,
    config: ConfigOption = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="DAY", help="Such as 2026-03-01 or 7d. Default: the first of the last day's month."
        ),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="DAY", help="The last to count. Default: today.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="FIELD[,FIELD]", help="queue, namespace, flavor or day. Default: queue.")
    ] = None,
    output: Annotated[_Format, typer.Option("--output", "-o", help="How to print the result.")] = "table",
) -> None:
    """Print resource-hours and cost, by days in UTC. Work that is running counts."""
    now = datetime.now(UTC)
    last = now.date() if end is None else day_of("--to", end, now)
    first = last.replace(day=1) if start is None else day_of("--from", start, now)
    if first > last:
        raise BadInput(f"--from, {first}, is later than --to, {last}")
    words = list(dict.fromkeys(word.strip().lower() for each in by or ["queue"] for word in each.split(",")))
    for word in words:
        if word not in _FIELDS:
            raise BadInput(f"--by: {word!r:.100} is none of {', '.join(_FIELDS)}")

    import asyncio

    from moorage.accountant.statement import statement
    from moorage.cli import usage_tables
    from moorage.cli.history import read_tables
    from moorage.events.audit import milliseconds

    cluster = configured_cluster(bus, config)
    tables = asyncio.run(read_tables(cluster))
    now = datetime.now(UTC)
    entries = statement(tables.rows, [_FIELDS[word] for word in words], first, last, milliseconds(now))
    if tables.uncounted:
        warn(f"the accountant is behind: {tables.uncounted:,} audit events are not counted here")
    if tables.unaudited:
        warn(f"the auditor is behind: the last {tables.unaudited:,} offsets of state are not counted here")
    if output == "csv":
        typer.echo(csv_text(usage_tables.grid(words, entries)).encode(), nl=False)
        return
    result = {
        "from": first.isoformat(),
        "to": last.isoformat(),
        "asOf": time_text(now),
        "behind": {"auditEvents": tables.uncounted, "stateOffsets": tables.unaudited},
        "usage": usage_tables.records(words, entries),
    }
    show(result, Format(output), lambda: [usage_tables.table_of(words, entries) or f"No usage from {first} to {last}."])
