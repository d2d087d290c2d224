"""Single pods in queues."""

from collections import Counter

import pytest

from tests.simulator.support import by_name, flavor, manifest, node, pod, queues, simulate

SPOT = [node("spot", 100, labels={"pool": "spot"}), flavor("spot", nodeLabels={"pool": "spot"})]
DEAR = [node("dear", 100, labels={"pool": "dear"}), flavor("dear", nodeLabels={"pool": "dear"})]


def test_flavors_fill_in_order_each_on_its_own_nodes():
    result = simulate(SPOT, DEAR, queues("q", {"spot": {"cpu": 2}, "dear": {"cpu": 3}}), pod("p", queue="q", copies=6))
    assert [each["node"] for each in result["pods"]] == ["spot"] * 2 + ["dear"] * 3 + [None]
    assert [each["flavors"].get("cpu") for each in result["workloads"]] == ["spot"] * 2 + ["dear"] * 3 + [None]
    assert result["workloads"][-1]["message"] == (
        "flavor spot: insufficient unused quota for cpu (1 asked, 1 more needed); "
        "flavor dear: insufficient unused quota for cpu (1 asked, 1 more needed)"
    )


def test_a_flavor_that_is_out_of_nodes_is_passed_over_and_takes_no_quota():
    spot = node("spot", 1, labels={"pool": "spot"}), SPOT[1]
    result = simulate(*spot, DEAR, queues("q", {"spot": {"cpu": 9}, "dear": {"cpu": 2}}), pod("p", queue="q", copies=4))
    assert Counter(each["node"] for each in result["pods"]) == {"spot": 1, "dear": 2, None: 1}
    assert result["workloads"][-1]["message"].startswith("flavor spot: 0/2 nodes are available: 1 Insufficient cpu")


def test_freed_quota_goes_by_priority_and_then_age():
    pods = [pod(name, queue="q", priority=priority, runtime="1m") for name, priority in (("a", 0), ("b", 0), ("c", 5))]
    result = simulate(SPOT, queues("q", {"spot": {"cpu": 1}}), pods)
    assert {each["name"]: each["admittedAt"] for each in result["workloads"]} == {"c": 0, "a": 60, "b": 120}


def test_a_pod_waits_for_its_queue_to_appear():
    late = [
        each | {"metadata": {"name": "q", "annotations": {"moorage.dev/simulate-submit": "1m"}}}
        for each in queues("q", {"spot": {"cpu": 1}})
    ]
    assert simulate(SPOT, late, pod("p", queue="q"))["workloads"][0]["admittedAt"] == 60


def test_pods_can_be_counted_as_a_resource():
    result = simulate(SPOT, queues("q", {"spot": {"cpu": 9, "pods": 2}}), pod("p", queue="q", copies=3))
    assert [each["state"] for each in result["workloads"]] == ["Admitted", "Admitted", "Pending"]


TAINTED = flavor("tainted", nodeTaints=[{"key": "spot", "effect": "NoSchedule"}])
WAITS = {
    "LocalQueue default/q does not exist": ([], {}),
    "ClusterQueue gone does not exist": (
        [manifest("moorage.dev/v1", "LocalQueue", "q", spec={"clusterQueue": "gone"})],
        {},
    ),
    "ResourceFlavor gone does not exist": (queues("q", {"gone": {"cpu": 1}}), {}),
    "ClusterQueue q is stopped": (queues("q", {"spot": {"cpu": 1}}, stopPolicy="Hold"), {}),
    "LocalQueue default/q is stopped": (
        [
            queues("q", {"spot": {"cpu": 1}})[0],
            manifest("moorage.dev/v1", "LocalQueue", "q", spec={"clusterQueue": "q", "stopPolicy": "Hold"}),
        ],
        {},
    ),
    "does not match namespace default": (queues("q", {"spot": {"cpu": 1}}, namespaceSelector=None), {}),
    "does not cover memory": (queues("q", {"spot": {"cpu": 1}}), {"memory": "1Gi"}),
    "more than the whole quota of 500m": (queues("q", {"spot": {"cpu": 0.5}}), {}),
    "untolerated taint spot": ([TAINTED, *queues("q", {"tainted": {"cpu": 1}})], {}),
    "its node labels do not match": (queues("q", {"spot": {"cpu": 1}}), {"spec": {"nodeSelector": {"pool": "dear"}}}),
}


@pytest.mark.parametrize("reason", WAITS)
def test_a_pod_that_cannot_be_admitted_says_why(reason):
    objects, options = WAITS[reason]
    waiting = by_name(simulate(SPOT, objects, pod("p", queue="q", **options))["pods"])["p"]
    assert waiting["state"] == "Pending"
    assert reason in waiting["message"]
