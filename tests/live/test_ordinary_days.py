"""Dead nodes, slow victims and unruly tenants, with the real controllers and the webhook."""

import json
import time

import pytest

from tests.live.cluster import Cluster
from tests.live.objects import manifest
from tests.live.team import HOLD, WAITING, Team, annotation, node_names, pod_spec, serve
from tests.rig.api import ApiError
from tests.rig.checks import QUEUE_LABEL

UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
GATES = [{"name": "example.com/data"}]
LONGEST_GRACE = 100


@pytest.fixture(scope="module")
def shared(shared_control_plane, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.plane.start_controllers("job", "garbagecollector")
    cluster.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "urgent", value=1000))
    serve(cluster, configuration={"maxVictimGracePeriod": f"{LONGEST_GRACE}s"})
    yield cluster
    cluster.stop()


def settled(cluster, name, quota=4, nodes=1, cpu=16):
    team = Team(cluster, name)
    team.add_flavor(name)
    cluster.add_nodes(*team.nodes(name, nodes, cpu=cpu))
    team.add_queues({name: quota}, preemption={"withinClusterQueue": "LowerPriority"})
    team.wait_active()
    return team


@pytest.fixture
def team(shared, prefix):
    yield settled(shared, prefix.rstrip("."))
    shared.check_logs()


def submit(team, name, pods, pod=None, labels=None, **spec):
    spec = {"parallelism": pods, "completions": pods, "template": {"spec": pod or pod_spec()}, **spec}
    return team.create(manifest("batch/v1", "Job", name, {QUEUE_LABEL: team.name, **(labels or {})}, spec=spec))


def living(team, job):
    found = (each for each in team.pods(job) if "deletionTimestamp" not in each["metadata"])
    return [each for each in found if each["status"]["phase"] in ("Pending", "Running")]


def wait_on_nodes(team, job, count):
    def bound():
        return len(names := [name for name in node_names(living(team, job)) if name]) == count and names

    return team.wait(bound, f"{count} pods of Job {job} to have nodes")


def wait_usage(team, cpu):
    def used():
        usage = team.get("ClusterQueue").get("status", {}).get("flavorsUsage", ())
        return [str(each["resources"][0]["total"]) for each in usage]

    team.wait(lambda: used() == [str(cpu)], f"the ClusterQueue to use {cpu} cpu")


def drain(team, job):
    """Returns what is then recorded on the Job."""
    team.patch("ClusterQueue", team.name, {"spec": {"stopPolicy": "HoldAndDrain"}})
    team.wait_waiting(job, "")
    return json.loads(annotation(team.get("Job", job), "moorage.dev/attempt"))


def delete_gracefully(team, pod):
    team.api.request("DELETE", f"/api/v1/namespaces/{team.name}/pods/{pod['metadata']['name']}")


def test_a_dead_nodes_pod_is_replaced_at_once_and_then_blocks_no_preemptor(shared, prefix):
    team = settled(shared, prefix.rstrip("."), nodes=2, cpu=4)
    submit(team, "train", 1, pod_spec(4, terminationGracePeriodSeconds=1))
    [dead] = wait_on_nodes(team, "train", 1)
    [stuck] = team.pods("train")
    team.kubelet.silent.add(dead)
    shared.api.patch("Node", dead, {"spec": {"taints": [UNREACHABLE]}})
    delete_gracefully(team, stuck)
    [other] = wait_on_nodes(team, "train", 1)
    assert other != dead
    wait_usage(team, 4)

    team.submit("deadline", 1, priority_class="urgent", cpu=4)
    assert team.wait_running("deadline") == [other]
    team.wait_event("train", "Stranded", f"Pod {stuck['metadata']['name']} is stranded on node {dead}")
    team.wait_status(pending=1, admitted=1, usage={team.name: 4})
    assert team.events("deadline", "VictimsDidNotLeave") == []
    assert [each["metadata"]["deletionGracePeriodSeconds"] for each in team.pods("train")] == [1]


def test_a_gang_whose_node_is_drained_says_so_and_gets_the_next_room(shared, prefix):
    team = settled(shared, prefix.rstrip("."), quota=8, nodes=2, cpu=2)
    submit(team, "train", 2, pod_spec(2))
    drained, _ = wait_on_nodes(team, "train", 2)
    team.submit("rival", 1, cpu=2)
    team.wait_waiting("rival", "Insufficient cpu")
    shared.api.patch("Node", drained, {"spec": {"unschedulable": True}})
    delete_gracefully(team, next(each for each in team.pods("train") if each["spec"]["nodeName"] == drained))
    team.wait_event("train", "Waiting", "it is admitted, but pod train-")
    assert "were unschedulable" in annotation(team.get("Job", "train"), WAITING)
    shared.create(*team.nodes(team.name, 1, first=2, cpu=2))
    assert f"{team.name}-2" in wait_on_nodes(team, "train", 2)
    team.wait(lambda: not annotation(team.get("Job", "train"), WAITING), "the Job's message to go")
    assert team.pods("rival") == []


def test_a_preemptor_waits_out_long_grace_periods_up_to_the_limit(team):
    team.submit("long", 1, cpu=2, terminationGracePeriodSeconds=90)
    team.submit("endless", 1, cpu=2, terminationGracePeriodSeconds=10**7)
    for name in ("long", "endless"):
        team.wait_running(name)
    team.kubelet.lingering = True
    team.submit("deadline", 1, priority_class="urgent", cpu=4)

    def graces():
        return sorted(each["metadata"].get("deletionGracePeriodSeconds", 0) for each in team.pods())

    team.wait(lambda: graces() == [90, LONGEST_GRACE], "the longer grace period to be cut")
    # This is longer than a preemptor waits for a victim that has no grace period.
    time.sleep(62)
    team.kubelet.lingering = False
    team.wait_running("deadline")
    assert (team.events("deadline", "VictimsDidNotLeave"), len(team.events("long", "Preempted"))) == ([], 1)


def test_a_failed_index_needs_no_pod_and_no_quota(team):
    submit(team, "sweep", 4, completionMode="Indexed", backoffLimitPerIndex=0)
    wait_on_nodes(team, "sweep", 4)
    team.kubelet.step()
    team.kubelet.set_phase(team.pods("sweep")[0], "Failed")
    wait_usage(team, 3)
    team.patch("Job", "sweep", {"metadata": {"annotations": {HOLD: "true"}}})
    team.wait_status(pending=0, admitted=0, usage={})
    team.patch("Job", "sweep", {"metadata": {"annotations": {HOLD: None}}})
    failed = team.get("Job", "sweep")["status"]["failedIndexes"]
    assert failed == "0"
    wait_on_nodes(team, "sweep", 3)
    wait_usage(team, 3)


def test_a_group_runs_again_beside_its_succeeded_pods(team):
    for run in ("first", "second"):
        for index in range(2):
            team.add_member(f"{run}-{index}", "g", 2)
        team.wait(lambda: sum(each["status"]["phase"] == "Running" for each in team.pods()) == 2, f"the {run} run")
        wait_usage(team, 2)
        for each in team.pods():
            team.kubelet.set_phase(each, "Succeeded")
        wait_usage(team, 0)


def test_a_job_that_another_controller_manages_is_refused_by_name(team):
    with pytest.raises(ApiError, match=r"spec\.managedBy: kueue\.x-k8s\.io/multikueue"):
        submit(team, "remote", 1, managedBy="kueue.x-k8s.io/multikueue")
    submit(team, "local", 1, managedBy="kubernetes.io/job-controller")
    wait_on_nodes(team, "local", 1)


def test_gated_pods_give_their_quota_back_and_run_once_they_are_ungated(team):
    submit(team, "gated", 2, pod_spec(2, schedulingGates=GATES))
    team.wait(lambda: len(team.pods("gated")) == 2, "its pods")
    team.submit("next", 1, cpu=4)
    team.wait_running("next")
    team.wait(lambda: "scheduling gate" in annotation(team.get("Job", "gated"), WAITING), "the Job to say why")
    for each in team.pods("gated"):
        team.patch("Pod", each["metadata"]["name"], {"spec": {"schedulingGates": None}})
    team.wait_status(pending=1, admitted=1, usage={team.name: 4})
    team.finish("next")
    wait_on_nodes(team, "gated", 2)
    team.wait_status(pending=0, admitted=1, usage={team.name: 4})


def test_a_pod_cannot_reach_another_namespaces_group_through_its_owner_reference(shared, team):
    for index in range(2):
        team.add_member(f"train-{index}", "train", 2)
    wait_usage(team, 2)
    intruder = Team(shared, f"{team.name}-intruder")
    forged = manifest("v1", "Pod", "forged", spec=pod_spec(schedulerName="moorage", nodeSelector={"no": "where"}))
    # An owner of a kind that does not exist keeps the garbage collector from deleting the pod.
    owner = {"apiVersion": "example.com/v1", "kind": "Job", "name": "x", "controller": True}
    forged["metadata"] |= {
        "annotations": {HOLD: "true"},
        "ownerReferences": [owner | {"uid": f"group/{team.name}/train"}],
    }
    intruder.create(forged)
    shared.round_trip()
    team.stays(lambda: [each["metadata"].get("deletionTimestamp") for each in team.pods()])
    assert [each["metadata"].get("deletionTimestamp") for each in team.pods()] == [None, None]


def test_orphaned_pods_stay_charged_until_they_end(team):
    team.submit("first", 2, cpu=2)
    team.wait_running("first")
    team.api.request("DELETE", f"/apis/batch/v1/namespaces/{team.name}/jobs/first", {"propagationPolicy": "Orphan"})
    team.wait(lambda: not team.api.list("Job", team.name), "the Job to go")
    assert [each["metadata"].get("ownerReferences") for each in team.pods()] == [None, None]
    team.submit("second", 2, cpu=2)
    team.wait_waiting("second", "insufficient unused quota")
    for each in team.pods("first"):
        team.kubelet.set_phase(each, "Succeeded")
    team.wait_running("second")


def test_a_hand_made_pod_that_is_larger_than_its_slot_is_not_bound_without_quota(team):
    made = submit(team, "small", 1, pod_spec("100m"))
    wait_on_nodes(team, "small", 1)
    [own] = team.pods("small")
    large = manifest("v1", "Pod", "large", own["metadata"]["labels"], spec=own["spec"] | pod_spec(15))
    del large["spec"]["nodeName"]
    large["metadata"]["ownerReferences"] = own["metadata"]["ownerReferences"]
    # The Job controller would delete one of two living pods, so the Job's own goes first.
    team.kubelet.set_phase(own, "Failed")
    team.create(large)
    saying = "it needs 14900m cpu more than its workload holds"
    team.wait(lambda: saying in annotation(team.get("Job", made["metadata"]["name"]), WAITING), "the Job to say why")
    assert "nodeName" not in team.get("Pod", "large")["spec"]
    wait_usage(team, "100m")


def test_a_pod_that_is_resized_in_place_is_charged_in_full(shared, team):
    team.submit("train", 2)
    team.wait_running("train")
    path = f"/api/v1/namespaces/{team.name}/pods/{team.pods('train')[0]['metadata']['name']}/resize"
    resized = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 13}}}]}}
    shared.api.request("PATCH", path, resized, "application/strategic-merge-patch+json")
    wait_usage(team, 14)


def test_pods_may_keep_arriving_past_the_deadline_and_time_run_survives_a_restart(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    [first] = cluster.run(configuration={"arrivalDeadline": "6s"})
    team = settled(cluster, "research", quota=8)
    pod = pod_spec(schedulerName="moorage")

    # There is no Job controller yet, so the test is a very slow one.
    made = submit(team, "slow", 4, pod, suspend=True)
    team.wait(lambda: not team.get("Job", "slow")["spec"]["suspend"], "the Job to start")
    template = team.get("Job", "slow")["spec"]["template"]
    owner = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "name": "slow",
        "uid": made["metadata"]["uid"],
        "controller": True,
    }
    for index in range(4):
        member = manifest("v1", "Pod", f"slow-{index}", template["metadata"]["labels"], spec=template["spec"])
        team.create(member | {"metadata": member["metadata"] | {"ownerReferences": [owner]}})
        time.sleep(2.5 * (index < 3))
    wait_on_nodes(team, "slow", 4)
    assert team.events("slow", "PodsDidNotArrive") == []

    cluster.plane.start_controllers("job")
    submit(team, "limited", 1, pod, {"moorage.dev/max-exec-time-seconds": "3600"}, suspend=True)
    wait_on_nodes(team, "limited", 1)
    time.sleep(3)
    before = drain(team, "limited")
    assert before["ranSeconds"] >= 3
    first.stop()
    cluster.run()
    team.patch("ClusterQueue", team.name, {"spec": {"stopPolicy": "None"}})
    wait_on_nodes(team, "limited", 1)
    after = drain(team, "limited")
    assert (after["number"] > before["number"], after["ranSeconds"] > before["ranSeconds"]) == (True, True)
