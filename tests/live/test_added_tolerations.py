"""A queued GPU Job, on nodes that are tainted as GKE's and EKS's are, with and without their admission plugin."""

import pytest

from tests.live.cluster import Cluster
from tests.live.objects import GPU, manifest, node
from tests.live.team import Team, serve
from tests.rig.kubernetes import ControlPlane

pytestmark = pytest.mark.server
TAINTED = node("tainted", gpus=8, taints=[{"key": GPU, "value": "present", "effect": "NoSchedule"}])


@pytest.fixture
def team(request, tmp_path):
    with ControlPlane(request.param, log_dir=tmp_path) as plane:
        cluster = Cluster(plane, tmp_path)
        cluster.install_crds()
        plane.start_controllers("job")
        serve(cluster)
        team = Team(cluster, "research")
        team.create(manifest("moorage.dev/v1", "ResourceFlavor", "gpus"))
        team.add_queues({"gpus": 8}, GPU)
        team.wait_active()
        cluster.add_nodes(TAINTED)
        yield team
        cluster.stop()


@pytest.mark.parametrize("team", [["--enable-admission-plugins=ExtendedResourceToleration"]], indirect=True)
def test_with_the_plugin_it_runs(team):
    for name in ("first", "second"):
        team.submit(name, gpus=1)
        assert team.wait_running(name) == ["tainted"] * 2
        assert team.template(name) == ({}, [])


@pytest.mark.parametrize("team", [[]], indirect=True)
def test_without_the_plugin_one_job_is_tried_once_and_then_all_wait_for_a_node_that_they_tolerate(team):
    team.submit("first", gpus=1)
    team.wait_event("first", "Admitted")
    team.wait_waiting("first", "untolerated taint")
    team.submit("second", gpus=1)
    team.wait_waiting("second", "untolerated taint")
    team.wait_status(pending=2, admitted=0, usage={})
    assert [len(team.events(name, "Admitted")) for name in ("first", "second")] == [1, 0]

    team.cluster.add_nodes(node("open", gpus=8))

    assert team.wait_running("first") == team.wait_running("second") == ["open"] * 2
