"""`moorage completion`."""

import os
from enum import StrEnum
from typing import Annotated

import typer

# Typer completes, instead of running a command, when this variable tells it to.
VARIABLE = "_MOORAGE_COMPLETE"


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(context: typer.Context, shell: Annotated[Shell, typer.Argument(metavar="bash|zsh|fish")]) -> None:
    """Print the script that makes a shell complete moorage's commands and options."""
    os.environ[VARIABLE] = f"source_{shell}"
    context.find_root().command.main([], "moorage", VARIABLE)
