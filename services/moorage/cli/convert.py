"""`moorage convert`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.bus import reading_settings
from moorage.cli.output import Format, show, warn
from moorage.cli.sources import SkipUnsupported


class ManifestFormat(StrEnum):
    YAML = "yaml"
    JSON = "json"


def convert(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, or - for standard input.")],
    skip_unsupported: SkipUnsupported = False,
    output: Annotated[
        ManifestFormat, typer.Option("--output", "-o", help="How to print the objects.")
    ] = ManifestFormat.YAML,
    config: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A Moorage Configuration, for its workloadKinds.")
    ] = None,
) -> None:
    """Print Kueue's objects and labels, and OpenFaaS's Profiles, as Moorage's. Changes no file."""
    from moorage.manifests import from_kueue
    from moorage.manifests.yaml_writer import write_yaml

    adapters = reading_settings(config).adapters if config else None
    objects, warnings = from_kueue.convert(paths, skip_unsupported=skip_unsupported, adapters=adapters)
    for message in warnings:
        warn(message)
    if output is ManifestFormat.JSON:
        show({"apiVersion": "v1", "kind": "List", "items": objects}, Format.JSON, list)
    else:
        typer.echo(write_yaml(objects).encode(), nl=False)
