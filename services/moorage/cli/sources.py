"""The options by which `explain` and `get` are told what to read."""

from typing import Annotated, NamedTuple

import typer

from moorage.model.errors import BadInput

Files = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="PATH", help="Read manifests instead of a cluster. May repeat."),
]
Kubeconfig = Annotated[str | None, typer.Option(metavar="FILE", help="Default: KUBECONFIG, else in-cluster.")]
Config = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="A KubeSchedulerConfiguration or a Moorage Configuration. May repeat."),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's, else default.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
SkipUnsupported = Annotated[
    bool, typer.Option("--skip-unsupported", help="List unsupported objects and go on without them.")
]


def _refuse_bus(address: str | None) -> None:
    if address is not None:
        raise BadInput("--bus is not supported by this command: give -f or --kubeconfig")


Bus = Annotated[str | None, typer.Option(hidden=True, callback=_refuse_bus)]


class Source(NamedTuple):
    files: list[str] | None
    kubeconfig: str | None
    config: list[str] | None
    namespace: str | None
    all_namespaces: bool
    skip_unsupported: bool
