"""What the `moorage` command prints about itself, and what it loads to start."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
QUICKSTART = ROOT / "examples/quickstart.yaml"


def moorage(*arguments):
    """Returns what the command printed, and the names of the modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "moorage.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_version_prints_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert moorage("--version")[0] == f"moorage {version}\n"


def test_help_lists_version_and_imports_nothing_slow():
    printed, modules = moorage("--help")
    assert "--version" in printed
    assert "typer" in modules
    assert modules.isdisjoint({"importlib.metadata", "aiohttp", "aiokafka", "faust", "kubernetes_asyncio"})


@pytest.mark.parametrize("command", [["simulate"], ["get", "queues", "-f"]], ids=["simulate", "get"])
def test_a_command_on_files_does_not_import_the_kubernetes_client(command):
    _, modules = moorage(*command, QUICKSTART)
    assert "moorage.state.fold" in modules
    assert "kubernetes_asyncio" not in modules
