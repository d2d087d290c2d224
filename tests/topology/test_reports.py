"""`explain`, the audit stream, `export`, `convert` and `simulate` know of topology."""

import json

import yaml
from typer.testing import CliRunner

from moorage.cli.main import app
from moorage.events import audit
from tests.simulator.support import by_name, simulate, write
from tests.topology.support import BLOCK, HOST, RACK, Bench, asking, gang, host, hosts, racked_queues, ranked
from tests.whatif.support import audited, decisions, exported, timed

CLUSTER = [*hosts("a1x a1y a2x a2y b1x"), *racked_queues()]
SLICED = asking(BLOCK, slices=[(RACK, 2)])
SPANNED = {"podSet": "main", "topology": "net", "domains": {BLOCK: 1, RACK: 2, HOST: 4}, "within": {BLOCK: "a"}}


def run(tmp_path, command, *objects):
    result = CliRunner().invoke(app, [*command.split(), write(tmp_path / "a.json", *objects)])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_explain_says_where_a_job_would_go(tmp_path):
    objects = CLUSTER, gang("j", 4, SLICED)
    [report] = json.loads(run(tmp_path, "explain job/j -o json -f", *objects))["workloads"]
    assert report["admission"]["topology"] == [SPANNED]
    assert "main block 1 a main rack 2 -" in " ".join(run(tmp_path, "explain job/j -f", *objects).split())


def test_explain_says_what_the_scorer_would(tmp_path):
    objects = CLUSTER, gang("j", 3, asking(RACK))
    [report] = json.loads(run(tmp_path, "explain job/j -o json -f", *objects))["workloads"]
    assert report["message"] == simulate(*objects)["workloads"][0]["message"]
    assert "the nearest, a/1, has room for 2" in report["message"]


def test_simulate_says_where_a_job_ran_after_it_has_finished():
    workload = by_name(simulate(CLUSTER, gang("j", 4, SLICED, runtime="1m"))["workloads"])["j"]
    assert (workload["state"], workload["topology"]) == ("Finished", [SPANNED])


def test_history_has_the_topology_and_its_export_tells_the_same_story():
    first, second = gang("j", 4, SLICED, runtime="1h"), gang("k", 2, asking(RACK), submit="1m", runtime="1h")
    events = audited(CLUSTER, hosts("b2x"), first, second)
    admitted = next(each.data for each in events if isinstance(each, audit.Admitted))
    assert [(each.domains, each.within) for each in admitted.topology] == [(SPANNED["domains"], SPANNED["within"])]
    assert decisions(events)["k"][0][:2] == ("admitted", 3600)
    assert decisions(audited(exported(events).documents)) == decisions(events)


def test_a_gang_that_runs_when_an_export_begins_stays_in_its_rack():
    running = gang("j", 2, asking(RACK), spec={"backoffLimit": 9})
    events = audited(
        host("a1x", meta=timed(delete="2h")), host("a1y"), hosts("a2x"), racked_queues(), running, until="3h"
    )
    assert ranked(simulate(exported(events, since=3600).documents, until="3700s"), "j") == ["a1y"]


def test_convert_respells_a_topology_and_what_asks_for_it(tmp_path):
    kueues = CLUSTER[5] | {"apiVersion": "kueue.x-k8s.io/v1beta2"}, gang("j", 4, asking(RACK, prefix="kueue.x-k8s.io"))
    converted, job = yaml.safe_load_all(run(tmp_path, "convert", *kueues))
    assert (converted["apiVersion"], converted["spec"]) == ("moorage.dev/v1", CLUSTER[5]["spec"])
    assert job["spec"]["template"]["metadata"]["annotations"] == asking(RACK)


def test_topology_is_refused_for_pods_that_another_scheduler_binds():
    foreign = gang("j", 1, asking(RACK), template={"schedulerName": "other"}, spec={"suspend": True})
    assert "pods that another scheduler binds" in Bench(*CLUSTER, foreign).state.pending["j"].problem
