"""Quota and nodes as one decision, with the real Job controller and the webhook. Each test has a team of its own."""

import pytest

from tests.live.cluster import Cluster
from tests.live.objects import GPU, manifest, pod
from tests.live.team import HOLD, POOL, STAMP, Team, annotation, node_names, resource_group, serve, toleration


@pytest.fixture(scope="module")
def _queued(shared_control_plane, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    serve(cluster)
    yield cluster
    cluster.stop()


@pytest.fixture
def team(_queued, prefix):
    yield Team(_queued, prefix.rstrip("."))
    _queued.check_logs()


def settle_in(team, flavor, quota, nodes, effect="NoSchedule", **size):
    team.add_flavor(flavor, effect)
    team.cluster.add_nodes(*team.nodes(flavor, nodes, effect, **size))
    team.add_queues({flavor: quota})
    team.wait_active()


def refusals(pods):
    """The reason in each pod's PodScheduled condition, where that is false."""
    conditions = [condition for each in pods for condition in each["status"].get("conditions", ())]
    return [each["reason"] for each in conditions if (each["type"], each["status"]) == ("PodScheduled", "False")]


def test_a_job_with_quota_but_only_gaps_takes_nothing_and_starts_on_a_second_flavor(team):
    team.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "large", value=1000))
    team.add_flavor("gaps")
    team.cluster.add_nodes(*team.nodes("gaps", 4, gpus=8))
    team.add_queues({"gaps": 32}, GPU, preemption={"withinClusterQueue": "LowerPriority"})
    team.wait_active()
    # Half of each node is taken: three by work that it may not preempt. Evicting the fourth frees only one.
    for index in range(4):
        on_node = {"nodeSelector": {"kubernetes.io/hostname": f"gaps-{index}"}}
        team.submit(f"half{index}", pods=1, gpus=4, priority_class="large" if index else None, **on_node)
    assert [team.wait_running(f"half{index}") for index in range(4)] == [[f"gaps-{index}"] for index in range(4)]
    before = team.pods()

    team.submit("wide", gpus=8, priority_class="large")

    assert "flavor gaps" in team.wait_waiting("wide", f"4 Insufficient {GPU}")
    team.wait_status(pending=1, admitted=4, usage={"gaps": 16})
    team.stays(team.pods)
    assert team.pods() == before

    team.add_flavor("whole")
    team.cluster.add_nodes(*team.nodes("whole", 2, gpus=8))
    team.patch("ClusterQueue", team.name, {"spec": resource_group({"gaps": 32, "whole": 16}, GPU)})

    assert team.wait_running("wide") == ["whole-0", "whole-1"]
    team.wait_status(pending=0, admitted=5, usage={"gaps": 16, "whole": 16})
    assert [each for each in team.pods() if each["metadata"]["labels"]["job-name"] != "wide"] == before


def test_a_pod_group_of_mixed_shapes_binds_all_or_none_and_a_replacement_takes_the_slot(team):
    settle_in(team, "mixed", quota=7, nodes=1, effect="NoExecute", cpu=4)
    for name, cpu in (("leader", 1), ("worker0", 3), ("worker1", 3)):
        team.add_member(name, "ring", 3, cpu=cpu)

    def told():
        conditions = [condition for each in team.pods() for condition in each["status"].get("conditions", ())]
        return sum("Insufficient cpu" in each.get("message", "") for each in conditions) == 3

    team.wait(told, "every member to be told that there is no room")
    assert node_names(team.pods()) == ["", "", ""]
    team.wait_status(pending=1, admitted=0, usage={})

    team.cluster.create(*team.nodes("mixed", 1, "NoExecute", first=1, cpu=3))

    team.wait(lambda: all(each["status"]["phase"] == "Running" for each in team.pods()), "the group to run")
    assert node_names(team.pods()) == ["mixed-0", "mixed-0", "mixed-1"]
    for member in team.pods():
        assert toleration("mixed", "NoExecute") in member["spec"]["tolerations"]
        assert annotation(member, STAMP)
    team.wait_status(pending=0, admitted=1, usage={"mixed": 7})

    failed = team.get("Pod", "worker1")
    team.kubelet.set_phase(failed, "Failed")
    on_pool = {"nodeSelector": {POOL: "mixed"}, "tolerations": [toleration("mixed", "NoExecute")]}
    team.cluster.create(pod("outsider", cpu=3, **on_pool))
    team.cluster.wait_refused("outsider", "2 Insufficient cpu")
    team.add_member("worker2", "ring", 3, cpu=3)

    node = team.wait(lambda: team.get("Pod", "worker2")["spec"].get("nodeName"), "the replacement to be bound")
    assert (node, team.cluster.node_of("outsider")) == (failed["spec"]["nodeName"], None)
    team.wait_status(pending=0, admitted=1, usage={"mixed": 7})


def test_the_defaults_of_a_limit_range_are_charged_and_given_room(team):
    limits = [{"type": "Container", "defaultRequest": {"cpu": "2"}}]
    team.create(manifest("v1", "LimitRange", "defaults", spec={"limits": limits}))
    settle_in(team, "limited", quota=8, nodes=2, cpu=3)

    team.submit("three", pods=3, cpu=0)
    team.wait_waiting("three", "only 2 of 3 pods fit")
    team.submit("two", cpu=0)

    assert team.wait_running("two") == ["limited-0", "limited-1"]
    assert [each["spec"]["containers"][0]["resources"] for each in team.pods()] == [{"requests": {"cpu": "2"}}] * 2
    team.wait_status(pending=1, admitted=1, usage={"limited": 4})


def test_lowering_quota_and_deleting_the_flavor_and_the_queues_evict_nothing(team):
    settle_in(team, "doomed", quota=2, nodes=1, cpu=8)
    team.submit("runs")
    team.wait_running("runs")
    team.submit("waits", pods=1)
    team.wait_waiting("waits", "insufficient unused quota")
    before = team.get("Job", "runs"), team.pods()

    team.patch("ClusterQueue", team.name, {"spec": resource_group({"doomed": 0})})
    team.wait_waiting("waits", "more than the whole quota of 0")
    team.wait_status(pending=1, admitted=1, usage={"doomed": 2})
    for kind, name in (("ResourceFlavor", "doomed"), ("ClusterQueue", team.name), ("LocalQueue", team.name)):
        team.api.delete(kind, name, team.name)
        team.wait_waiting("waits", f"{kind} {f'{name}/{name}' if kind == 'LocalQueue' else name} does not exist")
    team.stays(team.pods)
    assert (team.get("Job", "runs"), team.pods()) == before

    # It is still charged when they come back.
    team.add_flavor("doomed")
    team.add_queues({"doomed": 2})
    team.wait_waiting("waits", "insufficient unused quota")
    team.wait_status(pending=1, admitted=1, usage={"doomed": 2})
    team.finish("runs")
    assert team.wait_running("waits") == ["doomed-0"]


def test_an_autoscaled_flavors_pods_are_unschedulable_until_there_are_nodes_for_all(team):
    team.add_flavor("elastic", autoscaled=True)
    team.add_queues({"elastic": 2})
    team.wait_active()

    team.submit("grows")

    team.wait(lambda: refusals(team.pods()) == ["Unschedulable"] * 2, "both pods to be marked for an autoscaler")
    assert [each["spec"]["nodeSelector"] for each in team.pods()] == [{POOL: "elastic"}] * 2
    team.wait_status(pending=0, admitted=1, usage={"elastic": 2})
    first, second = team.nodes("elastic", 2)
    team.cluster.add_nodes(first)
    team.stays(lambda: node_names(team.pods()))
    assert (node_names(team.pods()), refusals(team.pods())) == (["", ""], ["Unschedulable"] * 2)

    team.cluster.create(second)

    assert team.wait_running("grows") == ["elastic-0", "elastic-1"]


def test_a_job_on_hold_gives_up_its_quota_and_waits_until_the_hold_is_removed(team):
    settle_in(team, "held", quota=2, nodes=1, cpu=8)
    team.submit("paused")
    team.wait_running("paused")
    team.submit("other")
    team.wait_waiting("other", "insufficient unused quota")

    team.patch("Job", "paused", {"metadata": {"annotations": {HOLD: "true"}}})

    team.wait_running("other")
    team.wait_waiting("paused", f"on hold until the annotation {HOLD} is removed")
    team.finish("other")
    team.wait_status(pending=0, admitted=0, usage={})
    assert (team.pods("paused"), team.template("paused")) == ([], ({}, []))

    team.patch("Job", "paused", {"metadata": {"annotations": {HOLD: None}}})

    assert team.wait_running("paused") == ["held-0"] * 2
    assert "failed" not in team.get("Job", "paused")["status"]
