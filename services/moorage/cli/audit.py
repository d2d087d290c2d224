"""`moorage audit`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from moorage.cli import sources
from moorage.cli.bus import ConfigOption, KafkaOption, kafka_cluster, reading_settings
from moorage.cli.output import Format, FormatOption
from moorage.cli.periods import TIME_HELP, time_of
from moorage.model.errors import BadInput


def audit(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[KIND/NAME]", help="Such as job/a, jobset/a, pod/a, group/a or node/a. Default: all."),
    ] = None,
    bus: KafkaOption = None,
    config: ConfigOption = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Default: default, or all for a queue or a node."),
    ] = None,
    all_namespaces: sources.AllNamespaces = False,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="A ClusterQueue or a LocalQueue.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="TYPE[,TYPE]", help="Such as admitted or evicted. May repeat.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help=TIME_HELP)] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing events as they come.")] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Print what was decided, and why. With -o json, a line for each event."""
    now = datetime.now(UTC)
    start = None if since is None else time_of("--since", since, now)
    end = None if until is None else time_of("--until", until, now)
    if start and end and start > end:
        raise BadInput("--since is later than --until")
    if follow and end:
        raise BadInput("give --follow or --until, not both")

    import asyncio

    from moorage.cli.audit_events import Filter, chosen_types, print_events

    settings = reading_settings(config)
    named = None if target is None else sources.kind_and_name(target, "audit", settings.adapters, "node")
    wide = queue or (named and named[0] == "node")
    scope = None if all_namespaces else namespace or (None if wide else "default")
    wanted = Filter(chosen_types(types), named, scope, queue, start, end)
    cluster = kafka_cluster(bus, settings)
    try:
        asyncio.run(print_events(cluster, wanted, output, follow=follow))
    except KeyboardInterrupt:
        if not follow:
            raise
