"""`moorage explain`."""

from typing import Annotated

import typer

from moorage.cli.output import Format, FormatOption, show
from moorage.model.errors import BadInput


def explain(
    target: Annotated[
        str | None, typer.Argument(metavar="[pod/NAME]", help="Default: every pending pod, each judged alone.")
    ] = None,
    files: Annotated[
        list[str] | None,
        typer.Option("--filename", "-f", metavar="PATH", help="Read manifests instead of a cluster. May repeat."),
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(metavar="FILE", help="Default: KUBECONFIG, else in-cluster.")
    ] = None,
    config: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A KubeSchedulerConfiguration or a Moorage Configuration. May repeat."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's, else default.")
    ] = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")] = False,
    all_nodes: Annotated[bool, typer.Option("--all-nodes", help="List every node in the table.")] = False,
    skip_unsupported: Annotated[
        bool, typer.Option("--skip-unsupported", help="List unsupported objects and go on without them.")
    ] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Say why a pod waits, or where it would go and why. Changes nothing."""
    if files and kubeconfig:
        raise BadInput("give -f or --kubeconfig, not both")
    name = _pod_name(target) if target is not None else None

    from moorage.cli import snapshot
    from moorage.cli.explaining import explain_pods
    from moorage.cli.explanation_tables import sections

    if files:
        cluster = snapshot.of_files(files, config or [], skip_unsupported=skip_unsupported)
    else:
        cluster = snapshot.of_cluster(kubeconfig, config or [])
    result = explain_pods(cluster, None if all_namespaces else namespace or cluster.namespace, name)
    show(result, output, lambda: sections(result, all_nodes=all_nodes))


def _pod_name(target: str) -> str:
    kind, _, name = target.rpartition("/")
    if kind.lower() not in ("", "pod", "pods", "po") or not name:
        raise BadInput(f"cannot explain {target}: only pod/NAME is supported")
    return name
