"""Loading policies, listing them, and seeing their effect in `get` and `explain`."""

import ast
import json
from pathlib import Path

import pytest

from moorage.config import load_settings
from moorage.model.errors import BadInput
from moorage.policies import builtin
from tests.policies.support import BASE, ODD, configuration, queue, use
from tests.query.support import moorage, parsed, running
from tests.simulator.support import by_name, job, write

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/shortest-first"


def test_policies_lists_each_with_its_points_and_arguments():
    listed = by_name(
        json.loads(moorage("policies", "-o", "json", "--config", EXAMPLE / "config.yaml").stdout)["policies"]
    )
    assert set(listed) >= {*builtin.__all__, "ShortestFirst"}
    assert all(each["points"] and each["summary"] for each in listed.values())
    assert (listed["NodeMetric"]["points"], listed["ShortestFirst"]["points"]) == (["nodeScore"], ["queueOrder"])
    assert listed["ShortestFirst"]["args"] == [
        {"name": "defaultSeconds", "type": "integer", "required": False, "default": 3600}
    ]
    rows = [line.split() for line in moorage("policies").stdout.splitlines()]
    assert ["MaxRunningPerLabel", "max", "required", "integer"] in rows


def test_the_documented_policy_is_the_examples_and_runs_in_the_simulator():
    docs = (ROOT / "docs/policies.md").read_text()
    assert (EXAMPLE / "shortest_first.py").read_text() in docs
    assert [name for name in builtin.__all__ if f"`{name}`" not in docs] == []
    printed = moorage("simulate", EXAMPLE / "cluster.yaml", "--config", EXAMPLE / "config.yaml", "-o", "json").stdout
    assert {each["name"]: each["admittedAt"] for each in json.loads(printed)["workloads"]} == {"short": 0, "long": 240}


def test_the_built_ins_import_only_the_public_module():
    for name in builtin.__all__:
        source = ROOT / "libs" / f"{getattr(builtin, name).__module__.replace('.', '/')}.py"
        imported = {each.module for each in ast.walk(ast.parse(source.read_text())) if isinstance(each, ast.ImportFrom)}
        assert {module for module in imported if module.startswith("moorage")} == {"moorage.policies"}


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("class Ageing(Policy): pass", "two policies are named Ageing: one in moorage.policies.queue_order, one in "),
        ("def", r"policyModules\[0\]: cannot load 'mine.py': SyntaxError"),
        ("class Plain: pass", "it has no subclass of moorage.policies.Policy"),
    ],
)
def test_a_bad_module_stops_the_start(tmp_path, source, error):
    (tmp_path / "mine.py").write_text(f"from moorage.policies import Policy\n{source}\n")
    with pytest.raises(BadInput, match=error):
        load_settings([write(tmp_path / "config.json", configuration(policyModules=["mine.py"]))], live=False)


def test_a_package_that_cannot_be_imported_is_a_warning(tmp_path, monkeypatch, caplog):
    (info := tmp_path / "gone-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: gone\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[moorage.policies]\ngone = gone_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "Ageing" in load_settings([], live=False).policies.policies
    assert "the policies of gone_module are not loaded: ModuleNotFoundError" in caplog.text


def test_get_and_explain_show_the_order_and_the_filters_reason():
    policies = {
        "queueOrder": use("SortKeys", by=[{"key": "PodCount", "descending": True}]),
        "admissionFilters": [use("MaxRunningPerLabel", label="user", max=1)],
    }
    first = running("first", 1)
    first["metadata"]["labels"]["user"] = "ann"
    objects = BASE, queue(cpu=9, **policies), first, job("narrow", "q", labels={"user": "ann"}), job("wide", "q", 2)
    listed = parsed("get workloads", *objects)["workloads"]
    assert [(each["name"], each["position"]) for each in listed] == [("first", None), ("wide", 1), ("narrow", 2)]
    [explained] = parsed("explain job/narrow", *objects)["workloads"]
    assert explained["message"] == "MaxRunningPerLabel: user=ann has reached its limit of 1 running"


def test_the_simulator_warns_once_of_a_failing_policy(tmp_path):
    cluster = write(tmp_path / "cluster.json", BASE, queue(queueOrder=use("Broken")), job("j", "q", copies=3))
    [warning] = moorage("simulate", cluster, "--config", write(tmp_path / "config.json", ODD)).stderr.splitlines()
    assert warning.startswith("warning: queueOrder Broken failed in ClusterQueue q: ZeroDivisionError")
