"""`--versus` runs twice, and compares."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from moorage.cli.main import app
from moorage.model.errors import BadInput
from tests.query.support import moorage, rows
from tests.simulator.support import GPU, flavor, job, node, queues, simulate, write
from tests.whatif.support import HOUR, timed

EXAMPLES = Path(__file__).parents[2] / "examples"
GPU_EXAMPLE = "simulate", EXAMPLES / "gpu-cluster.yaml", "--versus", EXAMPLES / "gpu-reclaim.yaml"
PRICED = flavor("f", costPerHour={"cpu": "500m", "memory": 1})
DAY = [node("n", 8), PRICED, queues("q", {"f": {"cpu": 2}}), job("w", "q", cpu=2, runtime="1h", copies=4)]


def quota(cpu):
    return queues("q", {"f": {"cpu": cpu}})[0]


def configuration(**fields):
    return {"apiVersion": "moorage.dev/v1", "kind": "Configuration", **fields}


@pytest.fixture
def versus(tmp_path):
    return lambda original, *changes, **options: simulate(
        *original, versus=[write(tmp_path / "changes.json", *changes)], **options
    )


def pair(result, field, queue="q"):
    return tuple(result["comparison"]["queues"][queue][side][field] for side in ("before", "after"))


def test_the_figures_are_those_computed_by_hand_over_the_longer_run(versus):
    result = versus(DAY, quota(4))

    assert result["comparison"]["seconds"] == 4 * HOUR
    assert pair(result, "medianWaitSeconds") == (1.5 * HOUR, 0.5 * HOUR)
    assert pair(result, "p95WaitSeconds") == (3 * HOUR, HOUR)
    assert pair(result, "utilisation") == ({"cpu": 1}, {"cpu": 0.5})
    assert pair(result, "cost") == (4, 4)


def test_the_result_keeps_its_keys_and_no_change_changes_nothing(versus):
    result, plain = versus(DAY, quota(2)), simulate(*DAY)

    assert {key: result[key] for key in plain} == plain == result["versus"]


def test_work_is_priced_as_at_admission_and_memory_by_the_gib(versus):
    day = [
        *DAY[:2],
        queues("q", {"f": {"cpu": 1, "memory": "8Gi"}}),
        job("w", "q", 1, 1, "2Gi", runtime="1h", copies=2),
    ]

    dearer = flavor("f", costPerHour={"cpu": 10})
    dearer["metadata"] |= timed(update="30m")

    result = versus(day, dearer)

    assert pair(result, "cost") == (5, 12.5)


def test_work_that_never_starts_does_not_flatter_a_run(versus):
    day = [*DAY[:3], job("small", "q", runtime="1h"), job("big", "q", cpu=2, runtime="1h", copies=2)]

    result = versus(day, quota(1))

    assert result["versus"]["summary"]["queues"]["q"]["waitSeconds"]["median"] == 0
    assert (pair(result, "medianWaitSeconds"), pair(result, "neverStarted")) == ((HOUR, None), (0, 2))


def test_a_file_may_mix_kueues_objects_with_configuration(versus):
    kueues = quota(4) | {"apiVersion": "kueue.x-k8s.io/v1beta1"}
    halved = {"input": "cpu", "strategy": "Replace", "outputs": {"cpu": "500m"}}
    old = configuration(resources={"excludeResourcePrefixes": ["example.com"]})

    result = versus(DAY, kueues, configuration(resources={"transformations": [halved]}), config=old)

    assert pair(result, "p95WaitSeconds") == (3 * HOUR, 0)


@pytest.mark.parametrize("copies", [0, 2, 5])
def test_copies_are_replaced_together(versus, copies):
    result = versus([node("n", copies=3)], node("n", copies=copies))

    assert result["versus"]["summary"]["nodes"] == copies


def test_a_change_can_remove_its_namesake(versus):
    result = versus([node("a"), node("b", submit="1h")], node("b", meta=timed(delete="0")))

    assert (result["summary"]["nodes"], result["versus"]["summary"]["nodes"]) == (2, 1)


def test_a_change_replaces_every_version_and_keeps_its_namesakes_times(versus):
    narrower = quota(0)
    narrower["metadata"] |= timed(update="1h")
    dated = {"creationTimestamp": "2030-01-01T00:00:00Z"}

    result = versus([*DAY[:3], narrower, job("w", "q", submit="2h", runtime="1h")], quota(2), job("w", "q", meta=dated))

    assert pair(result, "neverStarted") == (1, 0)
    assert result["versus"]["summary"]["simulatedSeconds"] == 3 * HOUR


def test_a_new_name_is_added_and_said(tmp_path):
    changes = write(tmp_path / "changes.json", queues("r", {"f": {"cpu": 1}})[0], quota(1))

    printed = moorage("simulate", write(tmp_path / "day.json", *DAY), "--versus", changes)

    assert printed.stderr == f"warning: {changes}, ClusterQueue r: nothing has this name, so it is added\n"
    assert ["r", "workloads", "-", "0"] in rows(printed.stdout)
    assert ["median", "wait", "1h30m", "never"] in rows(printed.stdout)


def test_standard_input_serves_once(tmp_path):
    day, text = write(tmp_path / "day.json", *DAY), json.dumps([quota(8), configuration()])

    once = CliRunner().invoke(app, ["simulate", day, "--versus", "-"], input=text)
    twice = CliRunner().invoke(app, ["simulate", "-", "--versus", "-"], input=text)

    assert ["p95", "wait", "3h", "0s", "-3h"] in rows(once.stdout)
    assert "standard input can be read only once" in str(twice.exception)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [([], "has no object or configuration"), ([configuration()] * 2, "a second"), ([quota("x")], "not a quantity")],
)
def test_bad_changes_are_refused(versus, changes, problem):
    with pytest.raises(BadInput, match=problem):
        versus(DAY, changes)


def test_the_gpu_example_shows_a_trade_off():
    result = json.loads(moorage(*GPU_EXAMPLE, "-o", "json").stdout)

    assert pair(result, "p95WaitSeconds", "product") == (4 * HOUR, 30)
    before, after = pair(result, "evictions", "research")
    assert before == 0 < after
    before, after = pair(result, "cost", "research")
    assert before == (16 * 14 + 16 * 7 + 16 * 5) * 2.5 < after / 1.2
    assert list(pair(result, "utilisation", "research")[0]) == [GPU]
    assert moorage(*GPU_EXAMPLE).stdout in (EXAMPLES.parent / "docs/what-if.md").read_text()
