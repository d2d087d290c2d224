"""Cases after public bug reports against other schedulers. Each file's first comment gives the scene and its source."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from moorage.cli.main import app
from tests.simulator.support import by_name

FOLDER = Path(__file__).with_name("reports")
SPREADING = Path(__file__).parents[2] / "examples" / "kube-scheduler-defaults.yaml"
PROFILES = pytest.mark.parametrize("profile", [[], ["--config", str(SPREADING)]], ids=["packing", "spreading"])


@pytest.fixture
def simulate(monkeypatch):
    def run(name, *arguments):
        monkeypatch.chdir(FOLDER)
        result = CliRunner().invoke(app, ["simulate", f"{name}.yaml", "-o", "json", *arguments], catch_exceptions=False)
        return json.loads(result.stdout)

    return run


@PROFILES
@pytest.mark.parametrize("name", sorted(path.name.removesuffix(".expect.json") for path in FOLDER.glob("*.json")))
def test_a_report_comes_out_right(simulate, name, profile):
    expected = json.loads((FOLDER / f"{name}.expect.json").read_text())
    result = simulate(name, *expected.pop("args"), *profile)
    found = {"totalEvictions": sum(each["evictions"] for each in result["workloads"])}
    for kind in expected.keys() & {"workloads", "pods"}:
        entries = by_name(result[kind])
        found[kind] = {key: {field: entries[key][field] for field in fields} for key, fields in expected[kind].items()}
    assert {key: found[key] for key in expected} == expected


@PROFILES
@pytest.mark.parametrize("seed", range(5))
def test_a_same_rack_gang_runs_in_the_one_empty_rack(simulate, seed, profile):
    result = simulate("same-rack-gang", "--seed", str(seed), "--until", "30m", *profile)
    assert {pod["node"] for pod in result["pods"] if pod["name"].startswith("train")} == {f"r7-{i}" for i in range(8)}
