"""Runs a folder of cases. NAME.yaml is the input, and its first comment gives the scene and its source.

NAME.expect.json has `args` for `moorage simulate`, and then either `"exit": 2` for input that must be refused, or some
of `totalEvictions` and the fields of `workloads` and `pods`, by name.
"""

import json
from contextlib import chdir
from pathlib import Path

import pytest
from typer.testing import CliRunner

from moorage.cli.main import app
from moorage.model.errors import BadInput
from tests.simulator.support import by_name

SPREADING = Path(__file__).parents[2] / "examples" / "kube-scheduler-defaults.yaml"
PROFILES = pytest.mark.parametrize("profile", [[], ["--config", str(SPREADING)]], ids=["packing", "spreading"])


def cases(folder):
    return sorted(path.name.removesuffix(".expect.json") for path in folder.glob("*.expect.json"))


def simulate(folder, name, *arguments):
    with chdir(folder):
        result = CliRunner().invoke(app, ["simulate", f"{name}.yaml", "-o", "json", *arguments], catch_exceptions=False)
    return json.loads(result.stdout)


def check(folder, name, profile):
    expected = json.loads((folder / f"{name}.expect.json").read_text())
    arguments = [*expected.pop("args"), *profile]
    if expected == {"exit": 2}:
        # `main` turns BadInput into that exit status.
        with pytest.raises(BadInput, match=f"{name}.yaml.*does not support"):
            simulate(folder, name, *arguments)
        return
    result = simulate(folder, name, *arguments)
    found = {"totalEvictions": sum(each["evictions"] for each in result["workloads"])}
    for kind in expected.keys() & {"workloads", "pods"}:
        entries = by_name(result[kind])
        found[kind] = {key: {field: entries[key][field] for field in fields} for key, fields in expected[kind].items()}
    found = {key: found[key] for key in expected}
    assert found == expected, f"found {found}, expected {expected}"
