"""Each operator's kind through its life on the real API server. Its CRD is installed while Moorage is running."""

import pytest

from tests.live import operators
from tests.live.cluster import Cluster
from tests.live.objects import manifest
from tests.live.operators import KINDS, OperatedTeam, is_suspended, sample
from tests.live.team import HOLD, POOL, STAMP, WAITING, annotation, node_names, serve, toleration
from tests.rig.api import ApiError

pytestmark = pytest.mark.server

_UNSUSPENDED = ("LeaderWorkerSet", "PodGroup")


@pytest.fixture(scope="module")
def site(shared_control_plane, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "urgent", value=100))
    cluster.plane.start_controllers("job")
    serve(cluster)
    operators.install_crds(cluster.plane)
    cluster.create(operators.runtime("torch"))
    yield cluster
    cluster.stop()


@pytest.fixture
def team(site, prefix):
    """It has three CPUs of quota, in a flavor of its own name."""
    team = OperatedTeam(site, prefix.rstrip("."))
    team.add_flavor(team.name)
    quotas = [{"name": "cpu", "nominalQuota": 3}, {"name": "memory", "nominalQuota": "1Gi"}]
    group = {"coveredResources": ["cpu", "memory"], "flavors": [{"name": team.name, "resources": quotas}]}
    team.add_queues({}, resourceGroups=[group], preemption={"withinClusterQueue": "LowerPriority"})
    site.create(*team.nodes(team.name, 3))
    yield team
    site.check_logs()


def wait_running(team, count=3):
    def running():
        pods = team.operated_pods()
        return [each["status"]["phase"] for each in pods] == ["Running"] * count and pods

    return team.wait(running, f"{count} pods to run")


def wait_waiting(team, kind):
    def waiting():
        item, pods = team.get(kind, "work"), team.operated_pods()
        if kind in _UNSUSPENDED:
            reasons = [
                each["reason"] for pod in pods for each in pod["status"].get("conditions", ()) if "reason" in each
            ]
            return reasons == ["WaitingForQuota"] * 3 and node_names(pods) == [""] * 3
        return is_suspended(item) and annotation(item, WAITING) and not annotation(item, STAMP) and not pods

    team.wait(waiting, f"the {kind} to wait")


@pytest.mark.parametrize("kind", KINDS)
def test_it_waits_starts_is_preempted_starts_again_and_finishes(team, kind):
    used = {team.name: "2500m" if kind == "RayJob" else 3}
    team.submit("first", pods=3)
    team.wait_running("first")
    team.operate(sample(kind, team.name))
    wait_waiting(team, kind)
    team.wait_status(pending=1, admitted=1, usage={team.name: 3})

    team.finish("first")
    before = wait_running(team)
    assert node_names(before) == [f"{team.name}-{index}" for index in range(3)]
    assert all(toleration(team.name) in each["spec"]["tolerations"] for each in before)
    team.wait_status(pending=0, admitted=1, usage=used)

    team.submit("urgent", pods=3, priority_class="urgent")
    team.wait_running("urgent")
    wait_waiting(team, kind)

    team.finish("urgent")
    again = wait_running(team)
    assert {each["metadata"]["uid"] for each in before}.isdisjoint(each["metadata"]["uid"] for each in again)
    team.wait_status(pending=0, admitted=1, usage=used)

    team.end(kind)
    team.wait_status(pending=0, admitted=0, usage={})


def test_a_job_set_that_is_admitted_again_on_another_flavor_runs_there(site, prefix):
    team = OperatedTeam(site, prefix.rstrip("."))
    flavors = first, second = f"{team.name}-a", f"{team.name}-b"
    for flavor in flavors:
        team.add_flavor(flavor, autoscaled=flavor == second)
        site.create(*team.nodes(flavor, 3))
    team.add_queues(dict.fromkeys(flavors, 3), preemption={"withinClusterQueue": "LowerPriority"})
    team.wait_active()
    team.operate(sample("JobSet", team.name))
    assert node_names(wait_running(team)) == [f"{first}-{index}" for index in range(3)]

    team.submit("urgent", pods=3, priority_class="urgent", nodeSelector={POOL: first})
    team.wait_running("urgent")
    assert node_names(wait_running(team)) == [f"{second}-{index}" for index in range(3)]
    team.wait_status(pending=0, admitted=2, usage=dict.fromkeys(flavors, 3))


def test_a_ray_cluster_gives_back_quota_as_it_shrinks_and_grows_only_on_hold(team):
    def resize(workers):
        """As `kubectl apply` does, it writes the whole list as the user's file has it."""
        [group] = sample("RayCluster", team.name)["spec"]["workerGroupSpecs"]
        team.patch("RayCluster", "work", {"spec": {"workerGroupSpecs": [group | {"replicas": workers}]}})

    team.operate(sample("RayCluster", team.name))
    wait_running(team)
    resize(1)
    team.wait_status(pending=0, admitted=1, usage={team.name: 2})
    with pytest.raises(ApiError, match=r"the size of the pod set gpu cannot change.*does not support growth"):
        resize(2)

    team.patch("RayCluster", "work", {"metadata": {"annotations": {HOLD: "true"}}})
    wait_waiting(team, "RayCluster")
    resize(2)
    team.patch("RayCluster", "work", {"metadata": {"annotations": {HOLD: None}}})
    wait_running(team)
    team.wait_status(pending=0, admitted=1, usage={team.name: 3})


def test_a_job_gives_back_quota_as_it_shrinks(team):
    team.submit("first", pods=3)
    team.wait_running("first")
    team.patch("Job", "first", {"spec": {"parallelism": 1}})
    team.wait_status(pending=0, admitted=1, usage={team.name: 1})


def test_each_new_replica_of_a_leader_worker_set_queues(team):
    team.operate(sample("LeaderWorkerSet", team.name))
    wait_running(team)
    team.patch("LeaderWorkerSet", "work", {"spec": {"replicas": 2}})
    team.wait_status(pending=1, admitted=1, usage={team.name: 3})
