"""ProvisioningRequests on a real API server, with the real Job controller and collector. The test is the autoscaler.

The first test installs the CRD for the rest.
"""

import json

import pytest

from tests.live.cluster import Cluster
from tests.live.objects import GPU, manifest
from tests.live.provisioning import (
    CLASS,
    GROUP,
    answer,
    install,
    requests,
    templates,
    wait_nothing_left,
    wait_request,
)
from tests.live.team import HOLD, POOL, WAITING, Team, annotation, node_names, pod_spec, toleration
from tests.rig.checks import QUEUE_LABEL

CONSUMES, CLASS_NAME = f"{GROUP}/consume-provisioning-request", f"{GROUP}/provisioning-class-name"


@pytest.fixture(scope="module")
def shared(shared_control_plane, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.plane.start_controllers("job", "garbagecollector")
    cluster.run()
    yield cluster
    cluster.stop()


@pytest.fixture
def without_crd(shared, prefix):
    yield Team(shared, prefix.rstrip("."))
    shared.check_logs()


@pytest.fixture
def team(without_crd):
    if not any(GROUP in each["metadata"]["name"] for each in without_crd.api.list("CustomResourceDefinition")):
        install(without_crd.cluster)
    return without_crd


def ask_by_request(team, resource="cpu", **fields):
    team.add_flavor(team.name, provisioning={"provisioningClassName": CLASS, **fields})
    team.add_queues({team.name: 4}, resource)
    team.wait_active()


def submit(team, name, annotations=None, **spec):
    template = {"spec": pod_spec(schedulerName="moorage", **spec)}
    template["spec"]["containers"][0] |= {"env": [{"name": "TOKEN", "value": "hunter2"}], "command": ["hunter2"]}
    fields = {"suspend": True, "parallelism": 2, "completions": 2, "template": template}
    made = manifest("batch/v1", "Job", name, {QUEUE_LABEL: team.name}, spec=fields)
    made["metadata"]["annotations"] = annotations or {}
    return team.create(made)


def conditions(team):
    return [condition for each in team.pods() for condition in each["status"].get("conditions", ())]


def restart(cluster):
    """On the in-memory bus this loses the log too."""
    cluster.stop()
    cluster.processes.clear()
    cluster.run()


def test_a_flavor_says_that_the_crd_is_missing_and_asks_once_it_is_there(without_crd):
    team = without_crd
    ask_by_request(team)
    submit(team, "train")
    team.wait_waiting("train", "the cluster has no ProvisioningRequest CRD")
    assert "no ProvisioningRequest CRD" in team.cluster.wait_event(team.name, "MissingCRD", "ResourceFlavor")["note"]
    install(team.cluster)
    answer(team, wait_request(team), "Accepted", message="in a minute")
    team.wait_waiting("train", "in a minute")


def test_a_job_starts_only_when_its_request_is_provisioned_and_its_pods_consume_it(team):
    selector = [{"key": "example.com/booking", "valueFromProvisioningClassDetail": "Booking"}]
    ask_by_request(team, GPU, parameters={"a": "1", "b": "2"}, podSetUpdates={"nodeSelector": selector})
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"job-name": "train"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    job = submit(team, "train", {"provreq.moorage.dev/b": "own"}, gpus=2, affinity=affinity)
    request = wait_request(team)
    name, [template] = request["metadata"]["name"], templates(team)
    assert request["spec"] == {
        "provisioningClassName": CLASS,
        "parameters": {"a": "1", "b": "own"},
        "podSets": [{"count": 2, "podTemplateRef": {"name": template["metadata"]["name"]}}],
    }
    spec = template["template"]["spec"]
    assert (spec["nodeSelector"], spec["containers"][0]["resources"]["limits"]) == ({POOL: team.name}, {GPU: "2"})
    assert toleration(team.name) in spec["tolerations"]
    assert "podAntiAffinity" in spec["affinity"]
    assert "hunter2" not in json.dumps(template)
    for each in request, template:
        assert [owner["uid"] for owner in each["metadata"]["ownerReferences"]] == [job["metadata"]["uid"]]

    answer(team, request, "Accepted", message="expected at noon")
    team.wait_waiting("train", f"it waits for ProvisioningRequest {name}: expected at noon")
    assert team.pods() == []

    # An autoscaler says so before the nodes are ready, and the pods must not make it add more.
    answer(team, request, "Accepted", "Provisioned", details={"Booking": "b-1"})
    team.wait(lambda: len(conditions(team)) == 2, "the pods to be told why they wait")
    assert {each["reason"] for each in conditions(team)} == {"WaitingForQuota"}
    others, *booked = team.nodes(team.name, 3, gpus=2)
    for each in booked:
        each["metadata"]["labels"]["example.com/booking"] = "b-1"
    team.cluster.create(others, *booked)
    assert team.wait_running("train") == [f"{team.name}-1", f"{team.name}-2"]
    for each in team.pods():
        assert (annotation(each, CONSUMES), annotation(each, CLASS_NAME)) == (name, CLASS)
        assert each["spec"]["nodeSelector"]["example.com/booking"] == "b-1"

    answer(team, request, "Provisioned", "BookingExpired")
    team.stays(lambda: (team.get("Job", "train")["spec"]["suspend"], len(requests(team))))
    team.finish("train")
    wait_nothing_left(team)


def test_a_request_that_fails_is_made_again_until_the_job_is_put_on_hold(team):
    ask_by_request(team, retryStrategy={"backoffLimitCount": 2, "backoffBaseSeconds": 1})
    submit(team, "train")
    answer(team, first := wait_request(team), "Failed", message="out of stock")
    team.wait_event("train", "ProvisioningFailed", "failed: out of stock")
    answer(team, second := wait_request(team, first), "Provisioned", "BookingExpired")
    answer(team, wait_request(team, second), "Failed", message="still none")
    team.wait_waiting("train", "failed: still none; it has asked 3 times")
    assert annotation(team.get("Job", "train"), HOLD) == "true"
    wait_nothing_left(team)
    team.wait_status(pending=0, admitted=0, usage={})
    assert team.pods() == []


def test_a_lost_log_keeps_each_request_and_revoked_capacity_stops_a_running_job(team):
    ask_by_request(team)
    submit(team, "train")
    request = wait_request(team)
    restart(team.cluster)
    answer(team, request, "Provisioned")
    team.cluster.create(*team.nodes(team.name, 1, cpu=2))
    team.wait_running("train")
    restart(team.cluster)
    team.wait_status(pending=0, admitted=1, usage={team.name: 2})
    assert [each["metadata"]["uid"] for each in requests(team)] == [request["metadata"]["uid"]]
    answer(team, request, "Provisioned", "CapacityRevoked", message="time is up")
    team.wait(lambda: annotation(team.get("Job", "train"), HOLD), "the Job to be put on hold")
    assert "had its capacity revoked: time is up" in annotation(team.get("Job", "train"), WAITING)
    wait_nothing_left(team)


def test_a_pod_group_calls_no_autoscaler_by_itself(team):
    ask_by_request(team)
    for index, cpu in enumerate((2, 1, 1)):
        team.add_member(f"g-{index}", "Odd_Name", 3, cpu=cpu, schedulerName="moorage")
    request = wait_request(team)
    assert sorted(each["count"] for each in request["spec"]["podSets"]) == [1, 2]
    answer(team, request, "Accepted", message="soon")
    team.wait(lambda: sum("soon" in each["message"] for each in conditions(team)) == 3, "each pod to say why it waits")
    assert {each["reason"] for each in conditions(team)} == {"WaitingForQuota"}
    team.cluster.add_nodes(*team.nodes(team.name, 1, cpu=4))
    team.stays(lambda: node_names(team.pods()))
    answer(team, request, "Provisioned")
    team.wait(lambda: all(node_names(team.pods())), "the pods to be bound")
    assert {annotation(each, CONSUMES) for each in team.pods()} == {request["metadata"]["name"]}


def test_kubernetes_collects_what_a_deleted_job_asked_for_while_moorage_is_down(team):
    ask_by_request(team)
    submit(team, "train")
    wait_request(team)
    team.cluster.stop()
    team.cluster.processes.clear()
    team.cluster.plane.kubectl("delete", "job/train", "-n", team.name)
    wait_nothing_left(team)
    team.cluster.run()
