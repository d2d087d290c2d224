"""The options by which `explain` and `get` are told what to read."""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from moorage.model.errors import BadInput

Files = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="PATH", help="Read manifests instead of a cluster. May repeat."),
]
Kubeconfig = Annotated[str | None, typer.Option(metavar="FILE", help="Default: KUBECONFIG, else in-cluster.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's, else default.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
SkipUnsupported = Annotated[
    bool, typer.Option("--skip-unsupported", help="List unsupported objects and go on without them.")
]
# With no variable, which would clash with -f and --kubeconfig.
Bus = Annotated[str | None, typer.Option(metavar="URL", help="Read the log at kafka://HOST:PORT instead of a cluster.")]

_KINDS = {
    **dict.fromkeys(("", "pod", "pods", "po"), "pod"),
    **dict.fromkeys(("job", "jobs", "job.batch", "jobs.batch"), "job"),
    **dict.fromkeys(("group", "groups", "podgroup"), "group"),
}


class Source(NamedTuple):
    files: list[str] | None
    kubeconfig: str | None
    config: list[Path] | None
    namespace: str | None
    all_namespaces: bool
    skip_unsupported: bool
    bus: str | None


def kind_and_name(target: str, verb: str, *more: str) -> tuple[str, str]:
    """The kind is pod, job, group, or one of `more`."""
    kinds = _KINDS | {spelling: kind for kind in more for spelling in (kind, f"{kind}s")}
    kind, _, name = target.rpartition("/")
    if kind.lower() not in kinds or not name:
        *others, last = (f"{each}/NAME" for each in dict.fromkeys(kinds.values()))
        raise BadInput(f"cannot {verb} {target}: only {', '.join(others)} and {last} are supported")
    return kinds[kind.lower()], name
