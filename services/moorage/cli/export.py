"""`moorage export`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from moorage.cli.bus import ConfigOption, KafkaOption, kafka_cluster, reading_settings
from moorage.cli.periods import TIME_HELP, time_of
from moorage.model.errors import BadInput


def export(
    since: Annotated[str, typer.Option(metavar="TIME", help=TIME_HELP)],
    until: Annotated[str | None, typer.Option(metavar="TIME", help=f"{TIME_HELP} Default: now.")] = None,
    bus: KafkaOption = None,
    config: ConfigOption = None,
) -> None:
    """Print the nodes, queues and arrivals of a period, as input for simulate."""
    now = datetime.now(UTC)
    start = time_of("--since", since, now)
    end = now if until is None else time_of("--until", until, now)
    if start > min(end, now):
        raise BadInput("--since is later than --until" if start <= now else "--since is in the future")

    import asyncio

    from moorage.cli.exporting import print_export, read_period
    from moorage.cli.progress import progress_bar

    settings = reading_settings(config)
    cluster = kafka_cluster(bus, settings)
    with progress_bar("Reading history"):
        timeline = asyncio.run(read_period(cluster, start, min(end, now)))
    print_export(timeline, settings.adapters)
