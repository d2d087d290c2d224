"""`kubectl moorage`: the same commands, with kubectl's ways to choose a cluster.

kubectl runs `kubectl-moorage` for the command, and `kubectl_complete-moorage` to complete it.
"""

import io
import os
import re
import shlex
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer.core import TyperGroup

from moorage.cli import completion
from moorage.cli import main as moorage
from moorage.model.errors import BadInput

_NAME = "kubectl moorage"
# An option that kubectl's users may write before the command. The group holds its value, if that is in the same word.
_LEADING = re.compile(r"(?:--context|--kubeconfig|--namespace)(=.*)?|-n(.+)?")
# The last line of an answer tells kubectl whether the shell may offer files.
_FILES, _NO_FILES = ":0", ":4"


def main() -> None:
    _default_to_home()
    # kubectl reads -n=team as -nteam, where Typer would take the sign for part of the name.
    words = [re.sub(r"^(-\w)=(?=.)", r"\1", each) for each in sys.argv[1:]]
    moorage.main(lambda: _command().main(_command_first(words), _NAME))


def complete() -> None:
    """The arguments are the words so far, and last the one to complete."""
    _default_to_home()
    *words, last = sys.argv[1:] or [""]
    # Typer answers fish as kubectl wants to be answered: with a word, a tab and its description on each line.
    os.environ[completion.VARIABLE] = "complete_fish"
    os.environ["_TYPER_COMPLETE_FISH_ACTION"] = "get-args"
    os.environ["_TYPER_COMPLETE_ARGS"] = shlex.join([_NAME, *_command_first(words), last])
    with redirect_stdout(io.StringIO()) as answer, suppress(SystemExit):
        _command().main([], _NAME, completion.VARIABLE)
    offers = answer.getvalue().strip().splitlines()
    print(*offers, _NO_FILES if offers else _FILES, sep="\n")


def _default_to_home(*, even_in_a_pod: bool = False) -> None:
    path = Path.home() / ".kube/config"
    use_account = os.environ.get("KUBERNETES_SERVICE_HOST") and not (even_in_a_pod or path.exists())
    if not (os.environ.get("KUBECONFIG") or use_account):
        os.environ["KUBECONFIG"] = str(path)


def _command_first(words: list[str]) -> list[str]:
    """Moves the leading options behind the command, which then takes them or refuses them by name."""
    count = 0
    while count < len(words) and (option := _LEADING.fullmatch(words[count])):
        count += 1 if option.lastindex else 2
    return words[count : count + 1] + words[:count] + words[count + 1 :]


def _use_context(context: typer.Context, name: str | None) -> None:
    if name and not context.resilient_parsing:
        from moorage.kube.kubeconfig import CONTEXT_VARIABLE

        # A pod's account has no contexts, and must not stand in for the one that was asked for.
        _default_to_home(even_in_a_pod=True)
        os.environ[CONTEXT_VARIABLE] = name


def _contexts(context: typer.Context, incomplete: str) -> list[str]:
    from moorage.kube.kubeconfig import context_names, kubeconfig_paths

    try:
        names = context_names(kubeconfig_paths(context.params.get("kubeconfig")))
    except BadInput:
        return []
    return [name for name in names if name.startswith(incomplete)]


def _options(
    context: Annotated[
        str | None,
        typer.Option(
            "--context",
            metavar="NAME",
            help="Default: the kubeconfig's current one.",
            callback=_use_context,
            autocompletion=_contexts,
            expose_value=False,
        ),
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(metavar="FILE", help="Default: KUBECONFIG, else ~/.kube/config.", expose_value=False)
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="As for the command.", expose_value=False)
    ] = None,
) -> None:
    """Never called. Typer makes options only from a function's parameters."""


def _command() -> TyperGroup:
    holder = typer.Typer(add_completion=False)
    holder.command()(_options)
    context, kubeconfig, _ = leading = typer.main.get_command(holder).params
    root = typer.main.get_command(moorage.app)
    assert isinstance(root, TyperGroup)
    # kubectl's own script completes its plugins.
    del root.commands["completion"]
    root.params = [*leading, *(each for each in root.params if "completion" not in str(each.name))]
    for command in root.commands.values():
        for index, own in enumerate(command.params):
            if own.name == kubeconfig.name:
                own.help = kubeconfig.help  # type: ignore[attr-defined]
                command.params.insert(index + 1, context)
                break
    return root
