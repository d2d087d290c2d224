"""Pod groups whose pods are made by Jobs, or that Kueue has marked, with the real webhook and Job controller."""

import pytest

from tests.live.cluster import Cluster
from tests.live.objects import manifest
from tests.live.team import KUEUES, Team, node_names, pod_spec, resource_group, serve


@pytest.fixture(scope="module")
def cluster(shared_control_plane, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    serve(cluster, configuration={"adoptKueueLabels": True, "manageJobsWithoutQueueName": True})
    yield cluster
    cluster.stop()


@pytest.fixture
def team(cluster, prefix):
    """Its quota is 3 CPUs, and its one node has more."""
    team = Team(cluster, prefix.rstrip("."))
    team.add_flavor(team.name)
    cluster.create(*team.nodes(team.name, 1, cpu=8))
    team.add_queues({team.name: 3})
    team.create(manifest("moorage.dev/v1", "LocalQueue", "default", spec={"clusterQueue": team.name}))
    team.wait_active()
    return team


def test_a_group_in_three_jobs_starts_whole_beside_a_default_queue(team):
    labels = {"moorage.dev/queue-name": team.name, "moorage.dev/pod-group-name": "g"}
    template = {"metadata": {"labels": labels, "annotations": {"moorage.dev/pod-group-total-count": "4"}}}
    template["spec"] = pod_spec()
    team.create(manifest("batch/v1", "Job", "leader", {"jobset": "s"}, spec={"template": template}))
    # The API server gives this one its template's labels, and so a queue label.
    team.create(manifest("batch/v1", "Job", "workers", spec={"template": template, "parallelism": 2}))
    # Its operator resumes this one, as JobSet does.
    team.create(manifest("batch/v1", "Job", "late", {"jobset": "s"}, spec={"template": template, "suspend": True}))
    team.patch("Job", "late", {"spec": {"suspend": False}})

    team.wait(lambda: len(team.pods()) == 4, "the Jobs' pods")
    team.wait_status(pending=1, admitted=0, usage={})
    assert node_names(team.pods()) == [""] * 4

    team.patch("ClusterQueue", team.name, {"spec": resource_group({team.name: 4})})
    team.wait(lambda: all(node_names(team.pods())), "the group to be bound")
    team.wait_status(pending=0, admitted=1, usage={team.name: 4})


def kueues(team, name, **annotations):
    pod = manifest("v1", "Pod", name, {f"{KUEUES}/queue-name": team.name}, spec=pod_spec())
    pod["metadata"]["annotations"] = {f"{KUEUES}/{key.replace('_', '-')}": text for key, text in annotations.items()}
    return team.create(pod)


def test_a_groups_name_may_be_an_annotation(team):
    group = {"pod_group_name": "longer-than-a-label-may-be-" * 4 + "g", "pod_group_total_count": "2"}
    kueues(team, "a", **group)
    team.wait(lambda: "waiting for all its 2 pods" in str(team.get("Pod", "a")["status"]), "the first to wait")
    kueues(team, "b", **group)
    team.wait(lambda: all(node_names(team.pods())), "the group to be bound")
    team.wait_status(pending=0, admitted=1, usage={team.name: 2})


def test_a_stateful_sets_first_pod_does_not_wait_for_kueues_group(team):
    marks = {"pod_group_fast_admission": "true", "pod_group_serving": "true", "prebuilt_workload_name": "db"}
    kueues(team, "db-0", pod_group_name="db", pod_group_total_count="3", pod_suspending_parent="statefulset", **marks)
    team.wait(lambda: all(node_names(team.pods())), "the pod to be bound")
    team.wait_status(pending=0, admitted=1, usage={team.name: 1})
