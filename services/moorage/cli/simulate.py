"""`moorage simulate`."""

from typing import Annotated

import typer

from moorage.cli.output import Format, FormatOption, show, warn
from moorage.cli.progress import Standing, progress_bar
from moorage.model.errors import BadInput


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
        typer.Option(metavar="DURATION", help="How long Jobs' pods and bare pods run, unless annotated."),
    ] = None,
    skip_unsupported: Annotated[
        bool, typer.Option("--skip-unsupported", help="List unsupported objects and go on without them.")
    ] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Schedule manifests on a virtual clock until nothing more can happen."""
    from moorage.cli.simulation_tables import clock_time, sections
    from moorage.model.manifests import load
    from moorage.runtime.configuration import load_settings
    from moorage.simulator.simulation import Simulation

    limit, runtime = _seconds("--until", until), _seconds("--default-runtime", default_runtime)
    settings = load_settings(config or [], live=False)
    with progress_bar("Reading manifests"):
        manifests = load(paths, skip_unsupported=skip_unsupported)
    for message in manifests.skipped:
        warn(message)
    simulation = Simulation(manifests.objects, settings, seed=seed, until=limit, default_runtime=runtime)

    def standing() -> Standing:
        judged, pods, seconds = simulation.progress()
        return Standing(judged, pods or None, f"{judged:,} of {pods:,} pods, at {clock_time(seconds)}")

    with progress_bar("Simulating", standing):
        result = simulation.run()
    show(result, output, lambda: sections(result))


def _seconds(option: str, text: str | None) -> float | None:
    from moorage.model.duration import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise BadInput(f"{option}: {error}") from None
