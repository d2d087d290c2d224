"""The options by which `explain`, `get` and `console` are told what to read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from moorage.model.errors import BadInput

if TYPE_CHECKING:
    from collections.abc import Sequence

    from moorage.model.adapters import Adapter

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
At = Annotated[
    str | None, typer.Option(metavar="DURATION", help="With -f: simulate this long first, such as 2h, and answer then.")
]
DefaultRuntime = Annotated[
    str | None, typer.Option(metavar="DURATION", help="With --at: how long pods that can finish run, unless annotated.")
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
    at: str | None = None
    default_runtime: str | None = None
    # True if there is no answer without the LocalQueues, so that lacking the right to list them is an error.
    needs_local_queues: bool = False


def kind_and_name(target: str, verb: str, adapters: "Sequence[Adapter]", *more: str) -> tuple[str, str]:
    """The kind is pod, job, group, one of `more`, or an adapter's in lower case. kubectl's spellings count."""
    kinds = _KINDS | {spelling: kind for kind in more for spelling in (kind, f"{kind}s")}
    *others, last = (f"{each}/NAME" for each in dict.fromkeys(kinds.values()))
    for adapter in adapters:
        own, group = adapter.kind.lower(), adapter.api_version.partition("/")[0]
        kinds |= {word + suffix: own for word in (own, adapter.object_kind.plural) for suffix in ("", f".{group}")}
    kind, _, name = target.rpartition("/")
    if kind.lower() not in kinds or not name:
        operators = ", ".join(each.kind.lower() for each in adapters)
        raise BadInput(
            f"cannot {verb} {target}: only {', '.join(others)} and {last} are supported, and KIND/NAME for "
            f"{operators} or a kind that --config adds"
        )
    return kinds[kind.lower()], name
