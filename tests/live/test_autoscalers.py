"""What an autoscaler would read, with the real Job controller and the webhook. Each test has a team of its own."""

import pytest

from tests.live.cluster import Cluster
from tests.live.objects import manifest
from tests.live.team import POOL, Team, node_names, pod_spec, serve, toleration
from tests.rig.api import ApiError
from tests.rig.checks import QUEUE_LABEL

NODE_MARKS = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
POD_MARKS = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


@pytest.fixture(scope="module")
def shared(shared_control_plane, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    cluster.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "urgent", value=1000))
    serve(cluster)
    yield cluster
    cluster.stop()


@pytest.fixture
def team(shared, prefix):
    yield Team(shared, prefix.rstrip("."))
    shared.check_logs()


def settle_in(team, nodes, cpu, quota):
    team.add_flavor(team.name)
    team.cluster.add_nodes(*team.nodes(team.name, nodes, cpu=cpu))
    team.add_queues({team.name: quota}, preemption={"withinClusterQueue": "LowerPriority"})
    team.wait_active()


def unschedulable(team, count):
    def marked():
        pods = team.pods()
        reasons = [condition.get("reason") for each in pods for condition in each["status"].get("conditions", ())]
        return reasons.count("Unschedulable") == count and pods

    return team.wait(marked, f"{count} pods to be Unschedulable")


def wait_bound(team, count):
    team.wait(lambda: len([name for name in node_names(team.pods()) if name]) == count, f"{count} pods to be bound")
    return node_names(team.pods())


def marks(item):
    return {
        key: value for key, value in item["metadata"].get("annotations", {}).items() if key in NODE_MARKS | POD_MARKS
    }


def test_a_waiting_pod_shows_its_flavors_selector_and_tolerations(team):
    team.add_flavor(team.name, autoscaled=True)
    team.add_queues({team.name: 2})
    team.wait_active()
    for index in range(2):
        team.add_member(f"g-{index}", "g", 2, nodeSelector={"kubernetes.io/os": "linux"})
    for each in unschedulable(team, 2):
        assert each["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux", POOL: team.name}
        assert (toleration(team.name) in each["spec"]["tolerations"], each["spec"].get("schedulingGates")) == (
            True,
            None,
        )
    [made] = team.nodes(team.name, 1, cpu=4)
    made["metadata"]["labels"]["kubernetes.io/os"] = "linux"
    team.cluster.create(made)
    assert wait_bound(team, 2) == [f"{team.name}-0"] * 2
    team.wait_status(pending=0, admitted=1, usage={team.name: 2})


def test_a_pod_with_another_flavor_may_use_either_and_still_falls_back(team):
    spot, steady = f"{team.name}-spot", f"{team.name}-steady"
    team.add_flavor(spot, autoscaled=True, provisioningTimeout="3s")
    team.add_flavor(steady, autoscaled=True)
    team.add_queues({spot: 1, steady: 1})
    team.wait_active()
    team.add_member("g-0", "g", 1)
    [pod] = unschedulable(team, 1)
    terms = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    assert [term["matchExpressions"][0]["values"] for term in terms] == [[spot], [steady]]
    team.wait(lambda: toleration(steady) in team.pods()[0]["spec"]["tolerations"], "it to move to the next flavor")
    team.cluster.create(*team.nodes(steady, 1))
    assert wait_bound(team, 1) == [f"{steady}-0"]


def test_a_gated_pod_that_fits_an_existing_node_is_bound_and_other_gates_are_kept(team):
    team.add_flavor(team.name, autoscaled=True)
    team.cluster.add_nodes(*team.nodes(team.name, 1))
    team.add_queues({team.name: 2})
    team.wait_active()
    team.add_member("fits", "a", 1)
    team.add_member("theirs", "b", 1, schedulingGates=[{"name": "example.com/data"}])
    assert wait_bound(team, 1) == ["", f"{team.name}-0"]
    gates = team.get("Pod", "theirs")["spec"]["schedulingGates"]
    assert [each["name"] for each in gates] == ["example.com/data", "moorage.dev/admission"]


def test_a_gangs_pods_and_a_preemptors_nodes_are_kept(team):
    settle_in(team, nodes=2, cpu=1, quota=2)
    own = {"karpenter.sh/do-not-disrupt": "true"}
    team.cluster.api.patch("Node", f"{team.name}-1", {"metadata": {"annotations": own}})
    team.submit("gang", 2)
    team.wait_running("gang")
    assert [marks(each) for each in team.pods("gang")] == [POD_MARKS] * 2

    def nodes():
        return [marks(team.cluster.api.get("Node", f"{team.name}-{index}")) for index in range(2)]

    team.kubelet.lingering = True
    team.submit("deadline", 2, priority_class="urgent")
    team.wait(lambda: nodes() == [NODE_MARKS] * 2, "the nodes to be kept")
    team.kubelet.lingering = False
    team.wait_running("deadline")
    team.wait(lambda: nodes() == [{}, own], "all but the admin's own annotation to go")


def test_pods_that_name_their_node_wait_for_quota_and_then_go_there(team):
    settle_in(team, nodes=3, cpu=16, quota=4)
    for index in range(3):
        spec = pod_spec(3, nodeName=f"{team.name}-2")
        team.create(manifest("v1", "Pod", f"p-{index}", {QUEUE_LABEL: team.name}, spec=spec))
    team.wait_status(pending=2, admitted=1, usage={team.name: 3})
    assert wait_bound(team, 1) == ["", "", f"{team.name}-2"]


def test_a_job_that_names_its_node_needs_room_there_for_all_its_pods(team):
    settle_in(team, nodes=2, cpu=16, quota=32)
    team.submit("large", 2, cpu=12, nodeName=f"{team.name}-1")
    team.wait_waiting("large", "only 1 of 2 pods fit")
    team.submit("small", 2, cpu=8, nodeName=f"{team.name}-1")
    assert team.wait_running("small") == [f"{team.name}-1"] * 2


def test_only_moorage_may_write_a_workloads_attempt(team):
    team.submit("waits")
    with pytest.raises(ApiError, match=r"only Moorage may write moorage\.dev/attempt"):
        team.patch("Job", "waits", {"metadata": {"annotations": {"moorage.dev/attempt": "{}"}}})
