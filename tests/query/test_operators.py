"""Operators' workloads in `explain`, `get`, `audit` and `usage`."""

import json

import pytest

from moorage.accountant.billing import Books, decode_row
from moorage.cli.audit_events import Filter, chosen_types
from moorage.cli.sources import kind_and_name
from moorage.events import audit
from moorage.events.usage import Total
from moorage.model.adapters import built_in_adapters
from moorage.model.errors import BadInput
from moorage.model.prices import HOUR
from tests.query.support import cluster, moorage, parsed, printed
from tests.simulator.operators import SWEEP, job_set, leader_worker_set, ray_cluster, replicated, sweep
from tests.simulator.support import write
from tests.simulator.test_operators import job_set_dump, leader_worker_set_dump, ray_job_dump
from tests.whatif.support import audited, timed

TRAIN = job_set("train", replicated("driver", cpu=2), replicated("workers", 3))


def names(result):
    return [each["name"] for each in result["workloads"]]


@pytest.mark.parametrize("kind", ["jobset", "JobSet", "jobsets", "jobset.jobset.x-k8s.io"])
def test_a_workload_is_named_by_its_kind(kind):
    said = printed(f"explain {kind}/train", *cluster(), TRAIN, ray_cluster("train", 1))

    assert said.startswith("jobset/train in namespace default")
    assert "the workload asks for 5 cpu" in said
    assert "raycluster" not in said


def test_an_object_stands_for_all_its_replicas():
    objects = *cluster(), leader_worker_set("serve", 2, 2)

    assert names(parsed("explain leaderworkerset/serve", *objects)) == ["serve-0", "serve-1"]
    one = parsed("explain leaderworkerset/serve-1", *objects)
    assert (names(one), [each["name"] for each in one["pods"]]) == (["serve-1"], ["serve-1-leader", "serve-1-worker-1"])
    assert "leaderworkerset/serve-0" in printed("get workloads", *objects)


def test_a_kind_of_ones_own_is_known_from_the_configuration(tmp_path):
    files = "-f", write(tmp_path / "a.json", *cluster(), sweep("s", 2))

    assert (
        "would be admitted"
        in moorage("explain", "sweep/s", *files, "--config", write(tmp_path / "c.json", SWEEP)).stdout
    )
    with pytest.raises(BadInput, match="a kind that --config adds"):
        moorage("explain", "sweep/s", *files)


@pytest.mark.parametrize("dump", [job_set_dump, ray_job_dump, leader_worker_set_dump])
def test_a_dump_has_one_workload_and_its_jobs_lead_to_it(dump):
    top, between, pods = dump()
    objects = *cluster(), top, between, pods

    [workload] = parsed("get workloads", *objects)["workloads"]

    assert (workload["kind"], workload["state"]) == (top["kind"], "Admitted")
    for name in (each["metadata"]["name"] for each in between if each["kind"] == "Job"):
        assert parsed(f"explain job/{name}", *objects)["workloads"] == [workload]


def test_history_tells_the_pod_sets_and_bills_them():
    versions = ray_cluster("r", 2, 2), ray_cluster("r", 1, 2, meta=timed(update="1h", delete="2h"))
    events = audited(*cluster(quota=8), *versions)
    table = {}
    books = Books(table, 0)

    for offset, event in enumerate(events):
        books.count(offset, event)

    asked = [each.data.request.pod_sets for each in events if isinstance(each, audit.Submitted | audit.Updated)]
    assert [[(each.name, each.pods) for each in sets] for sets in asked] == [[("head", 1), ("gpu", n)] for n in (2, 1)]
    bound = [(each.data.pod_set, each.data.rank) for each in events if isinstance(each, audit.Bound)]
    assert sorted(bound) == [("gpu", 0), ("gpu", 1), ("head", 0)]
    [total] = (row for row in map(decode_row, table.values()) if isinstance(row, Total))
    # Each pod is billed for its 30 s of grace as well.
    assert total.used == {"cpu": 2000 * (5 * HOUR + 3 * 30_000)}


@pytest.mark.parametrize(
    ("target", "subjects"),
    [
        ("jobset/serve", {"serve"}),
        ("leaderworkerset/serve", {"serve-0", "serve-1"}),
        ("leaderworkerset/serve-1", {"serve-1"}),
    ],
)
def test_audit_chooses_by_kind_and_name(target, subjects):
    events = audited(*cluster(), job_set("serve", replicated("a")), leader_worker_set("serve", 2, 1))
    wanted = Filter(
        chosen_types(None), kind_and_name(target, "audit", built_in_adapters()), "default", None, None, None
    )

    assert {each.data.workload.name for each in events if wanted.allows(each)} == subjects


def test_the_report_names_them_by_kind(tmp_path):
    page = tmp_path / "a.html"

    moorage("simulate", write(tmp_path / "a.json", *cluster(), TRAIN, leader_worker_set("s", 1, 9)), "--report", page)

    assert all(json.dumps(name) in page.read_text() for name in ("default/jobset/train", "default/leaderworkerset/s-0"))
    assert "s-0-leader" not in page.read_text()
