"""`moorage explain`."""

from typing import Annotated

import typer

from moorage.cli import sources
from moorage.cli.bus import ConfigOption
from moorage.cli.output import Format, FormatOption, show


def explain(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[pod/NAME|job/NAME|group/NAME]", help="Default: all that is pending, each alone."),
    ] = None,
    files: sources.Files = None,
    kubeconfig: sources.Kubeconfig = None,
    config: ConfigOption = None,
    namespace: sources.Namespace = None,
    all_namespaces: sources.AllNamespaces = False,
    all_nodes: Annotated[bool, typer.Option("--all-nodes", help="List every node in the table.")] = False,
    skip_unsupported: sources.SkipUnsupported = False,
    output: FormatOption = Format.TABLE,
    bus: sources.Bus = None,
) -> None:
    """Say why a pod or a Job waits, or where it would go and why. Changes nothing."""
    named = sources.kind_and_name(target, "explain") if target is not None else None

    from moorage.cli import snapshot
    from moorage.cli.explanation_tables import sections
    from moorage.query.explain import Explainer

    source = sources.Source(files, kubeconfig, config, namespace, all_namespaces, skip_unsupported, bus)
    explainer = Explainer(snapshot.take(source))
    result = explainer.named(*named) if named else explainer.pending()
    nothing = f"{target} is in no queue, and has no pending pod." if named else "Nothing is pending."
    show(
        result, output, lambda: sections(result, all_nodes=all_nodes) if result.pods or result.workloads else [nothing]
    )
