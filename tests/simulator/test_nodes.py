"""Nodes that are down, tainted or deleted, and what a Job's controller does about the pods that it loses."""

import pytest
from msgspec.structs import replace

from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.simulator.cluster.pods import completion_index, ready
from tests.simulator.support import controller, node, pod
from tests.whatif.support import timed

UNREACHABLE = "node.kubernetes.io/unreachable"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


def tainted(at, *keys, **timing):
    return node(
        "n", spec={"taints": [{"key": key, "effect": "NoExecute"} for key in keys]}, meta=timed(update=at, **timing)
    )


def tolerating(key, seconds):
    return {"tolerations": [{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]}


def indexed(pods, **spec):
    return controller("Job", "j", {"parallelism": pods, "completions": pods, "completionMode": "Indexed", **spec})


def indexes(bench, names):
    return [completion_index(bench.pod(name)) for name in names]


@pytest.mark.parametrize(("status", "key"), [("Unknown", UNREACHABLE), ("False", "node.kubernetes.io/not-ready")])
def test_a_node_that_is_not_ready_is_tainted_and_its_pod_is_deleted_but_never_leaves(cluster, status, key):
    dead = node("n", meta=timed(update="100s"))
    dead["status"]["conditions"] = [{"type": "Ready", "status": status}]
    bench = cluster(node("n"), dead, pod("p", on="n", runtime="200s"))
    bench.advance(399)
    taints = bench.get(Node, "n").spec.taints
    assert [(each.key, each.effect) for each in taints] == [(key, "NoSchedule"), (key, "NoExecute")]
    waiting = bench.pod("p")
    assert (waiting.status.phase, ready(waiting), waiting.metadata.deletion_timestamp) == ("Running", False, None)
    bench.advance()
    assert (bench.pod("p").metadata.deletion_timestamp - bench.start).total_seconds() == 430


@pytest.mark.parametrize(
    "ending",
    [tainted("1h"), tainted("1h", UNREACHABLE, OUT_OF_SERVICE), tainted("30m", UNREACHABLE, delete="1h")],
    ids=["back", "out of service", "deleted"],
)
def test_a_stuck_pod_leaves_only_when_its_node_is_dealt_with(cluster, ending):
    bench = cluster(node("n"), tainted("1s", UNREACHABLE), ending, pod("p", on="n"))
    bench.advance(3599)
    assert bench.pod("p").metadata.deletion_timestamp
    bench.advance(3600)
    assert bench.names() == []


def test_a_node_that_is_back_in_time_keeps_its_pods_and_reports_what_they_did(cluster):
    pods = pod("stays", on="n"), pod("ends", on="n", runtime="50s"), pod("late", runtime="10s")
    bench = cluster(node("n"), tainted("1s", UNREACHABLE), tainted("200s"), *pods)
    bench.advance(20)
    bench.bind("late")
    for at, phases in [(199, "Running Running Pending"), (200, "Running Succeeded Running")]:
        bench.advance(at)
        assert [bench.pod(name).status.phase for name in bench.names()] == phases.split()
    bench.advance()
    assert (ready(bench.pod("stays")), bench.pod("late").status.phase) == (True, "Succeeded")


@pytest.mark.parametrize(("spec", "gone_at"), [({}, 40), (tolerating("k", 60), 100), (tolerating("k", None), None)])
def test_a_no_execute_taint_deletes_a_pod_when_its_toleration_runs_out(cluster, spec, gone_at):
    bench = cluster(node("n"), tainted("10s", "k"), pod("p", on="n", spec=spec))
    assert (bench.advance(), bench.names()) == ((gone_at, []) if gone_at else (10, ["p"]))


@pytest.mark.parametrize("until", [False, True])
def test_a_pod_that_is_bound_after_the_taint_is_deleted_only_in_a_simulation_that_has_an_end(cluster, until):
    bench = cluster(node("n"), tainted("1s", "k"), pod("p", spec=tolerating("k", 60)), repeat_cron_jobs=until)
    bench.advance(5)
    bench.bind("p")
    bench.advance()
    assert bench.names() == ([] if until else ["p"])


@pytest.mark.parametrize(("due", "ends", "gone_at"), [("00:00:10", 10, 10), ("09:00:00", 30, 30), ("00:00:00", 0, 30)])
def test_a_pod_that_is_terminating_in_a_dump_has_at_most_one_grace_period(cluster, due, ends, gone_at):
    bench = cluster(node("n"), pod("p", on="n", meta={"deletionTimestamp": f"2024-01-01T{due}Z"}))
    assert (bench.pod("p").metadata.deletion_timestamp - bench.start).total_seconds() == ends
    assert (bench.advance(), bench.names()) == (gone_at, [])


def test_a_pod_that_a_dump_shows_stuck_on_a_dead_node_stays(cluster):
    dead = node("n", spec={"taints": [{"key": UNREACHABLE, "effect": "NoExecute"}]})
    bench = cluster(dead, pod("p", on="n", meta={"deletionTimestamp": "2023-01-01T00:00:00Z"}))
    bench.advance()
    assert bench.names() == ["p"]


def test_a_job_that_replaces_only_failed_pods_waits_for_each_to_have_gone(cluster):
    bench = cluster(indexed(2, podReplacementPolicy="Failed"))
    first, second = bench.pending()
    bench.bind(first, second)
    bench.delete(second)
    bench.advance(10)
    bench.delete(first)
    for at, made in [(29, []), (30, [1]), (40, [1, 0])]:
        bench.advance(at)
        assert indexes(bench, bench.pending()) == made


def test_a_job_replaces_a_pod_that_loses_its_owner_reference_and_leaves_it_running(cluster):
    bench = cluster(indexed(1))
    [name] = bench.pending()
    bench.bind(name)
    bench.store.update(bench.pod(name), replace(bench.pod(name).metadata, owner_references=()))
    bench.advance()
    assert (ready(bench.pod(name)), indexes(bench, bench.pending())) == (True, [0])
    assert (bench.get(Job, "j").status.active, bench.get(Job, "j").status.ready) == (1, 0)


def test_a_job_that_orphans_its_pods_leaves_them_running(cluster):
    bench = cluster(controller("Job", "j", meta=timed(delete="1m", orphan="true")))
    bench.bind(*bench.pending())
    bench.advance()
    [orphan] = map(bench.pod, bench.names())
    assert (bench.names(Job), ready(orphan), orphan.metadata.owner_references) == ([], True, ())


def test_an_index_is_tried_again_until_it_has_used_up_its_backoff_limit(cluster):
    bench = cluster(indexed(2, backoffLimitPerIndex=1))
    bench.bind(bench.pending()[0])
    for failed in ("", "1"):
        [name] = bench.pending()
        assert indexes(bench, [name]) == [1]
        bench.bind(name)
        bench.store.update(bench.pod(name), status=replace(bench.pod(name).status, phase="Failed"))
        bench.advance()
        assert bench.get(Job, "j").status.failed_indexes == failed
    assert bench.pending() == []
