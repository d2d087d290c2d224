"""`moorage usage`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from moorage.cli import sources
from moorage.cli.bus import ConfigOption, KafkaOption, kafka_cluster, reading_settings
from moorage.cli.output import Format, csv_text, show, warn
from moorage.cli.periods import day_of, time_text
from moorage.model.errors import BadInput

_Format = Literal["table", "json", "yaml", "csv"]


def usage(
    context: typer.Context,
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
        list[str] | None,
        typer.Option(
            metavar="FIELD[,FIELD]", help="queue, namespace, flavor, day, workload or label:KEY. Default: queue."
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="Default: all with --bus, the context's with --console."
        ),
    ] = None,
    all_namespaces: sources.AllNamespaces = False,
    console: Annotated[
        str | None,
        typer.Option(envvar="MOORAGE_CONSOLE", metavar="URL", help="Ask this console, with your token, and not Kafka."),
    ] = None,
    console_ca: Annotated[
        Path | None,
        typer.Option(
            envvar="MOORAGE_CONSOLE_CA", metavar="FILE", help="Trust these authorities. Default: the system's."
        ),
    ] = None,
    kubeconfig: sources.Kubeconfig = None,
    token_file: Annotated[
        Path | None,
        typer.Option(
            envvar="MOORAGE_TOKEN_FILE", metavar="FILE", help="For the console. Default: the kubeconfig's token."
        ),
    ] = None,
    output: Annotated[_Format, typer.Option("--output", "-o", help="How to print the result.")] = "table",
) -> None:
    """Print resource-hours and cost, by days in UTC. Work that is running counts."""
    now = datetime.now(UTC)
    last = now.date() if end is None else day_of("--to", end, now)
    first = last.replace(day=1) if start is None else day_of("--from", start, now)
    if first > last:
        raise BadInput(f"--from, {first}, is later than --to, {last}")
    # An option wins over the other's variable.
    typed = {
        name for name in ("bus", "console") if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"
    }
    if len(typed) > 1:
        raise BadInput("give --bus or --console, not both")

    import asyncio

    from moorage.cli import usage_sources, usage_tables
    from moorage.console.history.spending import words_of
    from moorage.rules.field_validation import DNS_LABEL

    try:
        words = words_of(",".join(by or ["queue"]))
    except ValueError as error:
        raise BadInput(f"--by: {error}") from None
    if namespace is not None and not DNS_LABEL.fullmatch(namespace):
        raise BadInput(f"--namespace: {namespace!r:.100} is not the name of a namespace")
    wanted = usage_sources.Wanted(words, first, last, None if all_namespaces else namespace)

    async def ask(text: str) -> usage_sources.Figures:
        from moorage.cli.console_client import caller_of, console_url, open_console

        url, by_context = console_url(text), not (namespace or all_namespaces)
        caller = await caller_of(kubeconfig, token_file, by_context)
        async with open_console(url, caller, console_ca) as client:
            own = wanted._replace(namespace=caller.namespace) if by_context else wanted
            return await usage_sources.from_console(client, own)

    if console is not None and ("console" in typed or not bus):
        rows, as_of, behind, notes = asyncio.run(ask(console))
    else:
        settings = reading_settings(config)
        if bus is None:
            raise BadInput("usage is history, which only Kafka keeps: give --console URL, or --bus kafka://HOST:PORT")
        rows, as_of, behind, notes = asyncio.run(usage_sources.from_kafka(kafka_cluster(bus, settings), wanted))
    if behind.audit_events:
        warn(f"the accountant is behind: {behind.audit_events:,} audit events are not counted here")
    if behind.state_offsets:
        warn(f"the auditor is behind: the last {behind.state_offsets:,} offsets of state are not counted here")
    for note in notes:
        warn(note)
    if output == "csv":
        typer.echo(csv_text(usage_tables.grid(words, rows)).encode(), nl=False)
        return
    result = {"from": str(first), "to": str(last), "asOf": time_text(as_of), "behind": behind, "usage": rows}
    show(result, Format(output), lambda: [usage_tables.table_of(words, rows) or f"No usage from {first} to {last}."])
