"""`moorage explain`."""

from typing import Annotated

import typer

from moorage.cli import sources
from moorage.cli.bus import ConfigOption
from moorage.cli.output import Format, FormatOption, show


def explain(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[KIND/NAME]", help="Such as pod/a, job/a, jobset/a or group/a. Default: all that is pending."
        ),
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
    at: sources.At = None,
    default_runtime: sources.DefaultRuntime = None,
) -> None:
    """Say why a pod or a workload waits, or where it would go and why. Changes nothing."""
    from moorage.cli import snapshot
    from moorage.cli.explanation_tables import sections
    from moorage.query.explain import Explainer

    source = sources.Source(
        files, kubeconfig, config, namespace, all_namespaces, skip_unsupported, bus, at, default_runtime
    )
    settings = snapshot.settings_for(source)
    named = None if target is None else sources.kind_and_name(target, "explain", settings.adapters)
    explainer = Explainer(snapshot.take(source, settings))
    result = explainer.named(*named) if named else explainer.pending()
    nothing = f"{target} is in no queue, and has no pending pod." if named else "Nothing is pending."
    pods = explainer.in_full(result)
    queue = {"clusterQueue": result.cluster_queue} if result.cluster_queue else {}
    show(
        {"pods": pods, "workloads": result.workloads, **queue},
        output,
        lambda: sections(result, pods, all_nodes=all_nodes) if result.pods or result.workloads else [nothing],
    )
