"""Reads a period of `audit`, and prints it as manifests."""

from collections.abc import Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from itertools import islice
from math import ceil

import typer

from moorage.bus.kafka import Cluster
from moorage.cli.history import read_events
from moorage.cli.output import warn
from moorage.cli.periods import midnight_before, second_text
from moorage.cli.simulation_tables import clock_time
from moorage.manifests.yaml_writer import write_yaml
from moorage.model.adapters import Adapter
from moorage.model.errors import BadInput
from moorage.whatif.export.manifests import Export
from moorage.whatif.export.timeline import Timeline

_NEVER_KEPT = (
    "an export has no configuration, PodDisruptionBudgets, Services, controllers that are in no queue, "
    "profiles' podSpec and resources, or evictions before its start; give simulate the cluster's --config"
)
_MOST_NAMED = 10
_BATCH = 1000


async def read_period(cluster: Cluster, since: datetime, until: datetime) -> Timeline:
    """Reads the period's events, and goes on past `until` to learn how long the period's workloads ran."""
    timeline = Timeline(since.timestamp(), until.timestamp())
    # Start at that day's restatement. If there has been no event since midnight, read from the beginning.
    for first in (midnight_before(since), None):
        async with aclosing(read_events(cluster, first)) as pages:
            async for page in pages:
                for event, _ in page:
                    if first is None or event.time >= first:
                        timeline.read(event)
                if timeline.complete:
                    break
        if not timeline.empty:
            break
    if timeline.empty:
        raise BadInput(f"{cluster.prefix}audit has no events; is the auditor running?")
    if timeline.start > timeline.until:
        raise BadInput(f"history begins at {_time(timeline.start)}, after --until")
    if timeline.start > since.timestamp():
        warn(f"history begins at {_time(timeline.start)}, and so does the export")
    return timeline


def print_export(timeline: Timeline, adapters: Sequence[Adapter] | None = None) -> None:
    export = Export(timeline, adapters)
    length = clock_time(ceil(timeline.until - timeline.start))
    typer.echo(f"# From {_time(timeline.start)} to {_time(timeline.until)}. To end there too:")
    typer.echo(f"#\n#   moorage simulate FILE --until {length}")
    documents = export.documents()
    while batch := list(islice(documents, _BATCH)):
        typer.echo(f"---\n{write_yaml(batch)}".encode(), nl=False)
    for gap in timeline.gaps:
        since = f"from {_time(gap.data.since.timestamp())} " if gap.data.since else ""
        warn(
            f"history has a gap {since}up to {_time(gap.time.timestamp())} ({gap.data.reason}): what came and went "
            "within it is missing, and other changes are dated at its end"
        )
    for loss, whom in export.losses.items():
        more = f" and {len(whom) - _MOST_NAMED:,} more" if len(whom) > _MOST_NAMED else ""
        warn(f"{loss}: {', '.join(whom[:_MOST_NAMED])}{more}")
    warn(_NEVER_KEPT)


def _time(seconds: float) -> str:
    return second_text(datetime.fromtimestamp(seconds, UTC))
