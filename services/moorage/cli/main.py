"""The entry point."""

import atexit
import gc
import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from moorage.cli.audit import audit
from moorage.cli.completion import completion
from moorage.cli.console import console
from moorage.cli.convert import convert
from moorage.cli.explain import explain
from moorage.cli.export import export
from moorage.cli.get import get
from moorage.cli.logs import to_stderr
from moorage.cli.policies import policies, warning_of_failures
from moorage.cli.release import release
from moorage.cli.run import GC_THRESHOLDS, run
from moorage.cli.simulate import simulate
from moorage.cli.topics import topics
from moorage.cli.usage import usage
from moorage.model.errors import BadInput, Unavailable

app = typer.Typer(
    help="A Kubernetes scheduler and job queue in one.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run, simulate, explain, get, console, audit, usage, export, topics, policies, convert, release):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"moorage {version('moorage')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")


@app.callback()
def _before(context: typer.Context, version: Annotated[bool, _VERSION] = False) -> None:
    # `run` logs and counts the failures of policies itself.
    if context.invoked_subcommand != "run":
        context.with_resource(warning_of_failures())


@app.command()
def crds() -> None:
    """Print the CustomResourceDefinitions, for kubectl apply -f -."""
    import yaml

    from moorage.manifests import crds

    typer.echo(yaml.safe_dump_all(crds.crds(), sort_keys=False), nl=False)


app.command()(completion)


def main(command: Callable[[], object] = app) -> None:
    to_stderr()
    gc.set_threshold(*GC_THRESHOLDS)
    # Python would otherwise take apart all that is left, which after a large simulation takes seconds.
    atexit.register(gc.freeze)
    try:
        command()
    except (BadInput, Unavailable) as error:
        logging.getLogger("moorage").error("%s", error)
        sys.exit(2 if isinstance(error, BadInput) else 1)
