"""`moorage release`."""

from typing import Annotated

import typer

from moorage.cli.bus import ConfigOption
from moorage.cli.output import Format, FormatOption, show
from moorage.cli.sources import Kubeconfig
from moorage.model.errors import BadInput


def release(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    kubeconfig: Kubeconfig = None,
    config: ConfigOption = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Every namespace, which is the default.")
    ] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Resume the Jobs and operators' objects that Moorage holds, and list what must be recreated. For uninstalling."""
    if namespace is not None and all_namespaces:
        raise BadInput("give -n or -A, not both")
    if namespace == "":
        raise BadInput("-n needs the name of a namespace")

    import asyncio

    from moorage.cli.releasing import release_cluster, sections
    from moorage.config import load_settings

    settings = load_settings(config or [], live=True, replace_default_scheduler=True)
    result = asyncio.run(
        release_cluster(kubeconfig or settings.kubeconfig or None, settings, namespace, dry_run=dry_run)
    )
    show(result, output, lambda: sections(result))
    if result.failed:
        raise typer.Exit(1)
