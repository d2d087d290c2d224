"""`moorage simulate`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.output import Format, FormatOption, show, warn
from moorage.cli.periods import seconds_of
from moorage.cli.progress import Done, progress_bar
from moorage.cli.sources import SkipUnsupported
from moorage.model.errors import BadInput

if TYPE_CHECKING:
    from moorage.manifests import Manifest
    from moorage.simulator.results.summary import Run
    from moorage.simulator.simulation import Simulation
    from moorage.whatif.changes import Changes

_MOST_NAMED = 10


def simulate(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Manifests: files, folders, or - for stdin.")],
    config: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A KubeSchedulerConfiguration or a Moorage Configuration. May repeat."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Breaks ties between nodes. The same seed gives the same result.")] = 0,
    until: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop at this simulated time, such as 2h.")
    ] = None,
    default_runtime: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long pods that can finish run, unless annotated."),
    ] = None,
    skip_unsupported: SkipUnsupported = False,
    output: FormatOption = Format.TABLE,
    versus: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHANGES",
            help="Run again with these objects or configuration in place of their namesakes, and compare. May repeat.",
        ),
    ] = None,
    report: Annotated[str | None, typer.Option(metavar="FILE.html", help="Also write a page of charts.")] = None,
    forecasts: Annotated[
        bool, typer.Option("--forecasts", help="Also record when each workload, on arrival, would be told it starts.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="List every pod and workload in the tables, however many there are.")
    ] = False,
    tell_story: Annotated[bool, typer.Option("--story", help="Tell what happens in sentences, not tables.")] = False,
) -> None:
    """Schedule manifests on a virtual clock until nothing more can happen."""
    from moorage.cli import simulation_tables
    from moorage.config.loading import read_configuration, settings_of
    from moorage.manifests import load
    from moorage.simulator.simulation import Simulation
    from moorage.whatif.changes import read_changes
    from moorage.whatif.comparison import compare

    limit, runtime = seconds_of("--until", until), seconds_of("--default-runtime", default_runtime)
    if tell_story and (versus or output is not Format.TABLE):
        raise BadInput("--story tells of one run in sentences, so it goes with neither --versus nor -o")
    if [*paths, *(config or []), *(versus or [])].count("-") > 1:
        raise BadInput("standard input can be read only once, and - is given more often")
    if report is not None:
        _check_writable(report)
    configuration = read_configuration(config or [])
    settings = settings_of(configuration, live=False)
    with progress_bar("Reading manifests"):
        changes = read_changes(versus, configuration, skip_unsupported=skip_unsupported) if versus else None
        manifests = load(paths, skip_unsupported=skip_unsupported, adapters=settings.adapters)
    for message in manifests.skipped:
        warn(message)
    inputs = {"Before" if changes else "Result": (manifests.objects, settings)}
    if changes:
        objects = _changed(manifests.objects, changes)
        inputs["After"] = objects, settings_of(configuration | changes.configuration, live=False)
    simulation = partial(Simulation, seed=seed, until=limit, default_runtime=runtime, forecasts=forecasts)
    runs = [
        with_progress(simulation(*each, record=report is not None, keep_log=tell_story)) for each in inputs.values()
    ]
    if changes:
        compared = compare(*runs)
        show(compared, output, lambda: simulation_tables.comparison_sections(compared))
    elif tell_story:
        from moorage.whatif.story import story

        show(None, output, lambda: simulation_tables.story_sections(runs[0].result, story(runs[0], settings.policies)))
    else:
        show(runs[0].result, output, lambda: simulation_tables.sections(runs[0].result, everything=everything))
    if report is not None:
        from moorage.whatif.report import render

        with _writing(report):
            Path(report).write_text(render(runs, list(inputs)), encoding="utf-8")


def _changed(manifests: "list[Manifest]", changes: "Changes") -> "list[Manifest]":
    from moorage.whatif.changes import changed

    objects, added = changed(manifests, changes.manifests)
    for message in changes.manifests.skipped:
        warn(message)
    for each in added[:_MOST_NAMED]:
        warn(f"{each.source}: nothing has this name, so it is added")
    if len(added) > _MOST_NAMED:
        warn(f"--versus adds {len(added) - _MOST_NAMED:,} more objects")
    return objects


def with_progress(simulation: "Simulation") -> "Run":
    from moorage.cli.simulation_tables import clock_time

    def read_progress() -> Done:
        judged, pods, seconds = simulation.progress()
        return Done(judged, pods or None, f"{judged:,} of {pods:,} pods, at {clock_time(seconds)}")

    with progress_bar("Simulating", read_progress):
        return simulation.run()


def _check_writable(report: str) -> None:
    """Checks early that the report can be written. It leaves no file behind, in case the simulation fails."""
    # If the user forgets the file's name, `--report` takes the next argument, and would overwrite a manifest.
    if not report.lower().endswith((".html", ".htm")):
        raise BadInput(f"--report: {report!r} does not end in .html")
    with _writing(report):
        existed = os.path.lexists(report)
        Path(report).open("ab").close()
        if not existed:
            os.remove(report)


@contextmanager
def _writing(report: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"--report: cannot write {report!r}: {error.strerror}") from None
