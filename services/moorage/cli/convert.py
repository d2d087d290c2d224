"""`moorage convert`."""

from enum import StrEnum
from typing import Annotated

import typer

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
) -> None:
    """Print Kueue's objects and labels, and OpenFaaS's Profiles, as Moorage's. Changes no file."""
    from moorage.manifests import from_kueue
    from moorage.manifests.yaml_writer import write_yaml

    objects, warnings = from_kueue.convert(paths, skip_unsupported=skip_unsupported)
    for message in warnings:
        warn(message)
    if output is ManifestFormat.JSON:
        show({"apiVersion": "v1", "kind": "List", "items": objects}, Format.JSON, list)
    else:
        typer.echo(write_yaml(objects).encode(), nl=False)
