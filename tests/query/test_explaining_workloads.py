"""`moorage explain` says what would become of a Job or a pod group."""

import pytest

from moorage.model.errors import BadInput
from tests.query.support import cluster, parsed, printed, rows, running
from tests.simulator.support import flavor, job, node, pod, pod_group, priority_class, queues

URGENT = priority_class("urgent", 10)
PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def test_each_flavor_has_its_reason_whether_quota_or_nodes():
    flavors = flavor("small"), flavor("large")
    objects = node("n", 2), *flavors, queues("q", {"small": {"cpu": 1}, "large": {"cpu": 8}}), job("a", "q")
    [workload] = parsed("explain job/b", *objects, job("b", "q", pods=3))["workloads"]
    reasons = {each["name"]: each["reason"] for each in workload["flavors"]}
    assert (workload["position"], workload["admission"]) == (2, None)
    assert "more than the whole quota" in reasons["small"]
    assert reasons["large"] == (
        "its nodes could never hold it: even empty, they have room for 2 of 3 pods. "
        "For now, only 2 of 3 pods fit; for the next, 0/1 nodes are available: 1 Insufficient cpu."
    )
    assert all(reason.rstrip(".") in workload["message"] for reason in reasons.values())


@pytest.mark.parametrize(
    ("objects", "outcome"),
    [
        ([cluster(), job("j", "q", pods=2)], "it would be admitted on flavor f with 2 pods\n"),
        ([cluster(), job("j", "q", pods=6, min_pods=2)], "on flavor f with 4 of its 6 pods\n"),
        ([cluster(cpu=3), job("j", "q", pods=4, min_pods=2)], "on flavor f with 3 of its 4 pods\n"),
        ([cluster(), running("old", 4), job("j", "q")], "it waits, since no flavor can take it"),
        (
            [cluster(**PREEMPTING), URGENT, running("old", 4), job("j", "q", priority_class="urgent")],
            "with 1 pod, by preempting default/old\n",
        ),
        (
            [cluster(cpu=2, **PREEMPTING), URGENT, running("old", 2), job("j", "q", priority_class="urgent")],
            "with 1 pod, by preempting default/old\n",
        ),
        ([flavor("f", autoscaled=True), queues("q", {"f": {"cpu": 4}}), job("j", "q")], "and wait for an autoscaler"),
        (
            [cluster(queueingStrategy="StrictFIFO"), job("big", "q", pods=9), job("j", "q")],
            "it is behind default/big in the StrictFIFO ClusterQueue q",
        ),
        ([cluster(), job("j", "q", meta={"annotations": {"moorage.dev/hold": "true"}})], "it is on hold"),
        ([cluster(), job("j", "typo")], "LocalQueue default/typo does not exist"),
        ([cluster(), job("j", "q", priority_class="typo")], "WorkloadPriorityClass typo does not exist"),
        ([cluster(stopPolicy="Hold"), job("j", "q")], "ClusterQueue q is stopped"),
    ],
)
def test_it_says_what_would_happen(objects, outcome):
    assert outcome in printed("explain job/j", *objects)


def test_quota_that_a_strict_head_of_another_queue_keeps_is_not_offered():
    owner = queues("q", {"f": {"cpu": 4}}, cohortName="all", queueingStrategy="StrictFIFO")
    objects = node("n", 16), flavor("f"), owner, queues("other", {"f": {"cpu": 0}}, cohortName="all"), running("old", 2)
    assert "it would be admitted" in printed("explain job/j", *objects, job("j", "other", 2))
    outcome = printed("explain job/j", *objects, job("head", "q", 4), job("j", "other", 2))
    assert "held for the head of StrictFIFO ClusterQueue q" in outcome


def test_running_work_is_already_admitted():
    assert "it is admitted on flavor f with 1 pod" in printed("explain pod/old", cluster(), running("old", 4))


@pytest.mark.parametrize("target", ["group/g", "pod/g-1"])
def test_a_pod_group_is_judged_whole(target):
    result = parsed(f"explain {target}", cluster(cpu=2), pod_group("g", "q", 3))
    [workload] = result["workloads"]
    assert (workload["kind"], workload["name"], workload["pods"]) == ("PodGroup", "g", 3)
    assert "only 2 of 3 pods fit" in workload["message"]
    assert {each["message"] for each in result["pods"]} == {workload["message"]}


def test_an_incomplete_group_says_so():
    assert "waiting for all its 3 pods" in printed("explain group/g", cluster(), pod_group("g", "q", 2, size=3))


def test_with_no_name_each_pending_workload_is_judged_alone():
    text = printed("explain", cluster(), running("old", 1), job("a", "q", cpu=3), job("b", "q", cpu=3))
    assert [row[1:10] for row in rows(text)[1:]] == [
        ["job/a", "q", "1", "now", "now", "it", "would", "be", "admitted"],
        ["job/b", "q", "2", "unknown", "unknown", "it", "would", "be", "admitted"],
    ]


def test_a_job_in_no_queue_explains_its_pending_pods():
    result = parsed("explain job/j", node("n", 1), job("j", None, pods=2, cpu=2), pod("other"))
    assert result["workloads"] == []
    assert ["Insufficient cpu" in each["message"] for each in result["pods"]] == [True, True]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("explain job/nobody", "no job nobody in namespace default"),
        ("explain group/nobody -A", "no group nobody in any namespace"),
        ("explain --bus memory", "--bus"),
        ("get queues --bus memory", "--bus"),
        ("get workloads --kubeconfig file", "not both"),
    ],
)
def test_what_cannot_be_done_is_named(command, error):
    with pytest.raises(BadInput, match=error):
        printed(command, cluster())
