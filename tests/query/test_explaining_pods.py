"""`moorage explain`, as people read it."""

import json

import pytest

from moorage.model.errors import BadInput
from tests.placement.support import explain, run_explain
from tests.simulator.support import flavor, node, pod, queues

CORDONED = node("cordoned", spec={"unschedulable": True})


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_one_pod_gets_its_scores_and_the_reason_for_each_refused_node():
    cluster = node("roomy", 4, "32Gi"), node("tight", "200m", "32Gi"), node("tiny", "50m"), CORDONED
    text = run_explain(*cluster, pod("p", "100m", "500Mi"), pod("other"), arguments=["pod/p"])
    assert text.startswith("default/p: fits 2 of 4 nodes; the best is roomy\n")
    assert ["NODE", "TOTAL", "TAINTS", "FIT", "BALANCE", "IMAGES"] in rows(text)
    assert ["roomy", "496", "300", "97", "99", "0"] in rows(text)
    assert ["1", "Insufficient", "cpu", "tiny"] in rows(text)
    assert ["1", "node(s)", "were", "unschedulable", "cordoned"] in rows(text)


def test_it_says_what_preemption_would_do():
    text = run_explain(node("n", 1), pod("low", on="n"), pod("p", priority=5))
    assert "1 Insufficient cpu. Preemption would make room on n by evicting default/low." in text


def test_a_large_cluster_is_summarised_unless_all_nodes_are_asked_for():
    cluster = node("fit", copies=40), node("small", "1m", copies=40), pod("p")
    assert len(run_explain(*cluster).splitlines()) < 20
    assert len(run_explain(*cluster, arguments=["--all-nodes"]).splitlines()) > 80


def test_each_pending_pod_is_judged_alone():
    assert [each["message"] for each in explain(node("n", 1), pod("a"), pod("b")).values()] == ["", ""]


@pytest.mark.parametrize(
    ("arguments", "names"), [([], ["here"]), (["-n", "team"], ["there"]), (["-A"], ["here", "there"])]
)
def test_namespaces_are_chosen_as_in_kubectl(arguments, names):
    text = run_explain(node("n"), pod("here"), pod("there", namespace="team"), arguments=[*arguments, "-o", "json"])
    assert [each["name"] for each in json.loads(text)["pods"]] == names


def test_a_bound_pod_is_judged_as_if_it_were_pending():
    text = run_explain(node("n", 1), pod("p", on="n"), arguments=["pod/p"])
    assert text.startswith("default/p: bound to n; if it were pending: fits 1 of 1 nodes")


def test_a_gated_pod_says_so():
    report = explain(node("n"), pod("p", spec={"schedulingGates": [{"name": "example.com/wait"}]}))
    assert "scheduling gate" in report["default/p"]["message"]


def test_a_queued_pod_gets_its_position_and_a_reason_for_each_flavor():
    cluster = node("n"), flavor("small"), flavor("far", nodeLabels={"pool": "far"})
    quota = queues("q", {"small": {"cpu": 1}, "far": {"cpu": 8}})
    pods = pod("first", queue="q", priority=1), pod("p", 2, queue="q")
    [workload] = json.loads(run_explain(*cluster, quota, *pods, arguments=["p", "-o", "json"]))["workloads"]
    reasons = {each["name"]: each["reason"] for each in workload["flavors"]}
    assert workload["position"] == 2
    assert "more than the whole quota" in reasons["small"]
    assert "didn't match Pod's node affinity/selector" in reasons["far"]


@pytest.mark.parametrize(
    ("target", "error"), [("pod/nobody", "no pod nobody in namespace default"), ("node/n", "node/n")]
)
def test_what_cannot_be_explained_is_named(target, error):
    with pytest.raises(BadInput, match=error):
        run_explain(node("n"), arguments=[target])
