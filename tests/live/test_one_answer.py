"""`explain` and `get` give one answer from the API server, the log, a dump, and with rights in one namespace."""

import json
from datetime import datetime

import pytest

from moorage.query.estimates.estimate import NO_LIMIT
from tests.kube.proxy import kubeconfig
from tests.live.cluster import Cluster
from tests.live.objects import manifest
from tests.live.team import HOLD, Team, pod_spec, serve
from tests.live.test_backfill import submit
from tests.query.support import moorage
from tests.rig.checks import QUEUE_LABEL

RBAC = "rbac.authorization.k8s.io/v1"
DUMPED = "nodes,namespaces,pods,jobs,resourceflavors,clusterqueues,localqueues,workloadpriorityclasses"
PREFIX = "one-answer."
# What anybody is told of a workload. The rest of its report needs rights on the whole cluster.
ANSWER = ("kind", "name", "localQueue", "clusterQueue", "state", "pods", "message", "admission")
TIMES = "estimatedStart", "latestStart", "whyNoEstimate"
PREEMPTS = {"withinClusterQueue": "LowerPriority"}


class Sources:
    def __init__(self, team, kafka, folder):
        self.team, self._plane, self._dump = team, team.cluster.plane, folder / "dump.json"
        config = folder / "config.json"
        config.write_text(json.dumps({"apiVersion": "moorage.dev/v1", "kind": "Configuration", "topicPrefix": PREFIX}))
        self._whole = [
            ["--kubeconfig", self._plane.kubeconfig],
            ["--bus", f"kafka://{kafka.address}", "--config", config],
            ["-f", self._dump],
        ]
        self._own = ["--kubeconfig", self._tenant(folder / "kubeconfig")]

    def _tenant(self, path):
        name, api = self.team.name, self._plane.api
        rules = [{"apiGroups": ["*"], "resources": ["jobs", "pods", "localqueues"], "verbs": ["list"]}]
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": name}]
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
        for each in (
            manifest("v1", "ServiceAccount", name),
            manifest(RBAC, "Role", name, rules=rules),
            manifest(RBAC, "RoleBinding", name, subjects=subjects, roleRef=role),
        ):
            self.team.create(each)
        issued = api.request("POST", f"/api/v1/namespaces/{name}/serviceaccounts/{name}/token", {"spec": {}})
        authority = {"certificate-authority": str(self._plane.ca_file)}
        return kubeconfig(path, self._plane.url, {"token": issued["status"]["token"]}, **authority)

    def _ask(self, command, sources):
        return [
            json.loads(moorage(*command.split(), "-n", self.team.name, "-o", "json", *each).stdout) for each in sources
        ]

    def _agreed(self, command, view, sources):
        """The sources are read one after the other, and the log lags a little, so they may differ for a moment."""
        answers = []

        def agree():
            self._dump.write_text(self._plane.kubectl("get", DUMPED, "-A", "-o", "json"))
            answers[:] = map(view, self._ask(command, sources))
            return all(each == answers[0] for each in answers)

        if not any(agree() for _ in range(5)):
            assert answers == [answers[1]] * len(answers)
        return answers[0]

    def workloads(self):
        """By name: the state and the message."""

        def view(result):
            return {each["name"]: {field: each[field] for field in ANSWER} for each in result["workloads"]}

        found = self._agreed("get workloads", view, [*self._whole, self._own])
        return {name: (each["state"], each["message"]) for name, each in found.items()}

    def standing(self):
        """Each workload's position, and the quota and usage of their ClusterQueue."""
        sources = [*self._whole, self._own]
        positions = self._agreed("get workloads", lambda r: {e["name"]: e["position"] for e in r["workloads"]}, sources)
        queue = self._agreed("get queues", lambda r: next(e for e in r["queues"] if e.get("localQueues")), sources)
        return positions, queue["quotas"][0]["quota"], queue["quotas"][0]["usage"]

    def starts(self):
        """By the name of each pending workload: its likely and latest times, and why it has none."""

        def view(result):
            return {each["name"]: tuple(map(each.get, TIMES)) for each in result["workloads"] if each["estimatedAt"]}

        return self._agreed("get workloads", view, [*self._whole, self._own])

    def pods(self, target):
        def view(result):
            return {each["name"]: each["message"] for each in result["pods"]}

        return self._agreed(f"explain {target}", view, [*self._whole, self._own])

    def queue(self):
        """Its counts of pending, admitted and reserved workloads, then the cpu that is in use and that is reserved."""
        found = self._agreed(
            "get queues", lambda result: {q["name"]: q for q in result["queues"]}[self.team.name], self._whole
        )
        [cpu] = found["quotas"]
        return found["pending"], found["admitted"], found["reserved"], cpu["usage"], cpu["reserved"]


@pytest.fixture(scope="module")
def _on_kafka(shared_control_plane, kafka, tmp_path_factory):
    cluster = Cluster(shared_control_plane, tmp_path_factory.mktemp("moorage"))
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    cluster.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "high", value=9))
    serve(cluster, kafka=kafka.address, prefix=PREFIX)
    yield cluster
    cluster.stop()


@pytest.fixture
def start(_on_kafka, kafka, prefix, tmp_path):
    """Gives a function that makes a team with two nodes of 2 cpu, and returns it with its sources."""

    def make(quota=4, nodes=2, flavor=None, **spec):
        team = Team(_on_kafka, prefix.rstrip("."))
        team.add_flavor(team.name, **flavor or {})
        team.cluster.add_nodes(*team.nodes(team.name, nodes, cpu=2))
        team.add_queues({team.name: quota}, **spec)
        team.wait_active()
        return team, Sources(team, kafka, tmp_path)

    yield make
    _on_kafka.check_logs()


def wait_told(team, pod, saying):
    def told():
        return any(saying in each.get("message", "") for each in team.get("Pod", pod)["status"].get("conditions", ()))

    team.wait(told, f"pod {pod} to be told {saying!r}")


def add_group(team, name, pods, size, **spec):
    for index in range(pods):
        team.add_member(f"{name}-{index}", name, size, **spec)


def wait_bound(team, *pods):
    team.wait(lambda: all(team.get("Pod", each)["status"]["phase"] == "Running" for each in pods), f"{pods} to run")


def test_work_that_runs_or_waits_for_its_turn(start):
    team, sources = start(quota=5)
    team.submit("runs", pods=1, cpu=2)
    add_group(team, "group", 2, size=1)
    team.wait_running("runs")
    wait_bound(team, "group-0")
    team.submit("quota", pods=3)
    team.submit("nodes", pods=1, cpu=2)
    team.submit("never", pods=1, cpu=3)
    team.submit("held", pods=3)
    add_group(team, "partial", 1, size=2)
    team.patch("Job", "held", {"metadata": {"annotations": {HOLD: "true"}}})
    reasons = {
        "quota": "(3 asked, 1 more needed)",
        "nodes": "Insufficient cpu",
        "never": "could ever",
        "held": "on hold",
    }
    written = {name: team.wait_waiting(name, saying) for name, saying in reasons.items()}
    wait_told(team, "partial-0", "waiting for all its 2 pods")

    assert sources.workloads() == {
        "runs": ("Admitted", ""),
        "group": ("Admitted", ""),
        "partial": ("Pending", "pod group partial is waiting for all its 2 pods"),
        **{name: ("Held" if name == "held" else "Pending", message) for name, message in written.items()},
    }
    assert sources.queue() == (4, 2, 0, "3", "0")
    assert "spare member" in sources.pods("group/group")["group-1"]


def test_a_preemptor_that_waits_and_its_victims_that_linger(start):
    team, sources = start(preemption=PREEMPTS)
    team.submit("job", pods=1, cpu=2, terminationGracePeriodSeconds=600)
    add_group(team, "group", 2, size=2, terminationGracePeriodSeconds=600)
    team.wait_running("job")
    wait_bound(team, "group-0", "group-1")
    team.kubelet.lingering = True
    team.submit("urgent", pods=2, cpu=2, priority_class="high")
    reserved = team.wait_waiting("urgent", "waits for the work that it preempted")
    team.wait(lambda: all("deletionTimestamp" in each["metadata"] for each in team.pods()), "the victims to be deleted")
    team.submit("late", pods=1)
    refused = team.wait_waiting("late", "insufficient unused quota for cpu (1 asked, 1 more needed)")

    found = sources.workloads()
    assert (found["urgent"], found["late"]) == (("Reserved", reserved), ("Pending", refused))
    for state, message in (found["job"], found["group"]):
        assert state == "Evicting"
        assert message.startswith(f"Preempted by {team.name}/urgent")
    assert sources.queue() == (1, 2, 1, "4", "4")

    team.kubelet.lingering = False
    team.wait_running("urgent")
    team.wait_waiting("job", "insufficient unused quota")
    found = sources.workloads()
    assert {name: state for name, (state, _) in found.items()} == {
        "urgent": "Admitted",
        "job": "Pending",
        "late": "Pending",
    }
    assert sources.queue() == (2, 1, 0, "4", "0")


def test_a_pod_group_that_waits_for_its_victims(start):
    team, sources = start(preemption=PREEMPTS)
    team.create(manifest("scheduling.k8s.io/v1", "PriorityClass", team.name, value=9))
    team.submit("job", pods=2, cpu=2, terminationGracePeriodSeconds=600)
    team.wait_running("job")
    team.kubelet.lingering = True
    add_group(team, "urgent", 2, size=2, priorityClassName=team.name)
    for name in ("urgent-0", "urgent-1"):
        wait_told(team, name, "waits for the work that it preempted")
    team.wait(lambda: all("deletionTimestamp" in each["metadata"] for each in team.pods("job")), "the Job to stop")

    state, message = sources.workloads()["urgent"]
    assert state == "Reserved"
    assert sources.pods("group/urgent") == {"urgent-0": message, "urgent-1": message}
    assert sources.queue() == (0, 1, 1, "4", "2")


def test_work_behind_a_strict_head_and_work_that_backs_off(start):
    requeue = {"name": "ExponentialBackoff", "args": {"base": "1h", "max": "1h"}}
    team, sources = start(queueingStrategy="StrictFIFO", preemption=PREEMPTS, policies={"requeue": requeue})
    team.submit("victim", pods=2, cpu=2)
    team.wait_running("victim")
    team.submit("urgent", pods=1, cpu=2, priority_class="high")
    team.wait_running("urgent")
    team.submit("head", pods=3, priority_class="high")
    team.submit("next", pods=1, priority_class="high")
    team.wait_waiting("head", "insufficient unused quota")
    behind = team.wait_waiting("next", "behind others")

    found = sources.workloads()
    assert found["next"] == ("Pending", behind)
    assert found["victim"][1].startswith("Preempted by")
    assert "backing off" in found["victim"][1]


def test_a_gang_that_has_not_arrived_keeps_its_room(start):
    team, sources = start(quota=9)
    # A pod that is on hold has not arrived, and only one of the two is let go.
    template = {"metadata": {"annotations": {HOLD: "true"}}, "spec": pod_spec(cpu=2)}
    team.create(
        manifest("batch/v1", "Job", "gang", {QUEUE_LABEL: team.name}, spec={"parallelism": 2, "template": template})
    )
    arrived = team.wait(lambda: len(pods := team.pods()) == 2 and pods, "its pods")[0]["metadata"]["name"]
    team.patch("Pod", arrived, {"metadata": {"annotations": {HOLD: None}}})
    team.submit("late", pods=1)
    refused = team.wait_waiting("late", "Insufficient cpu")

    found = sources.workloads()
    assert found["gang"][0] == "Admitted"
    assert "1 of its 2 pods have arrived" in found["gang"][1]
    assert found["late"] == ("Pending", refused)
    assert sources.pods("job/gang")[arrived] == "it waits for the rest of its gang: 1 of 2 pods have arrived"


def test_a_gang_that_waits_for_an_autoscaler(start):
    team, sources = start(nodes=1, flavor={"autoscaled": True})
    team.submit("gang", pods=2, cpu=2)
    for each in team.wait(lambda: len(pods := team.pods()) == 2 and pods, "its pods"):
        wait_told(team, each["metadata"]["name"], "Insufficient cpu")

    state, message = sources.workloads()["gang"]
    assert state == "Admitted"
    assert "Insufficient cpu" in message
    assert ["Insufficient cpu" in each for each in sources.pods("job/gang").values()] == [True, True]


def test_a_gang_whose_node_is_drained_says_why_it_is_half_running(start):
    team, sources = start()
    team.submit("gang", pods=2, cpu=2)
    team.patch("Job", "gang", {"spec": {"backoffLimit": 9}})
    drained = team.wait_running("gang")[0]
    team.cluster.api.patch("Node", drained, {"spec": {"unschedulable": True}})
    [gone] = [each["metadata"]["name"] for each in team.pods() if each["spec"]["nodeName"] == drained]
    team.api.delete("Pod", gone, team.name)
    [replacement] = team.wait(lambda: [each for each in team.pods() if "nodeName" not in each["spec"]], "a replacement")
    wait_told(team, replacement["metadata"]["name"], "unschedulable")

    state, message = sources.workloads()["gang"]
    assert state == "Admitted"
    assert "1 node(s) were unschedulable" in message
    assert "1 node(s) were unschedulable" in sources.pods("job/gang")[replacement["metadata"]["name"]]


def test_the_status_and_every_source_give_the_same_times(start):
    team, sources = start(quota=8, nodes=0, queueingStrategy="Backfill")
    team.cluster.add_nodes(*team.nodes(team.name, 2, cpu=4))
    submit(team, "running", 1, 3600)
    team.wait_running("running")
    submit(team, "head", 2, 600)
    promise = team.wait_waiting("head", "room is reserved for it, and it starts by")
    submit(team, "endless", 2)
    team.wait_waiting("endless", "insufficient")
    submit(team, "last", 2, 600)

    def status(count):
        found = team.get("LocalQueue")["status"]
        return len(found.get("pending", ())) == found["clusterQueue"]["pendingWorkloads"] == count and found

    first = team.wait(lambda: status(3), "three workloads to be listed")
    head, endless, last = first["pending"]
    assert [(each["kind"], each["name"], each["position"]) for each in first["pending"]] == [
        ("Job", "head", 1),
        ("Job", "endless", 2),
        ("Job", "last", 3),
    ]
    assert first["estimatedAt"] < head["estimatedStart"] < head["latestStart"]
    assert f"it starts by {head['latestStart']}" in promise
    assert (datetime.fromisoformat(endless["latestStart"]) - datetime.fromisoformat(head["latestStart"])).seconds == 630
    assert (last.get("latestStart"), last["whyNoEstimate"]) == (None, NO_LIMIT)
    [cpu] = first["clusterQueue"]["flavorsUsage"][0]["resources"]
    assert cpu == {"name": "cpu", "nominalQuota": "8", "total": "4", "borrowed": "0", "reserved": "0"}

    assert sources.starts() == {each["name"]: tuple(map(each.get, TIMES)) for each in first["pending"]}
    assert sources.standing() == ({"head": 1, "endless": 2, "last": 3, "running": None}, "8", "4")
    team.stays(lambda: team.get("LocalQueue")["metadata"]["resourceVersion"])

    team.finish("running")
    team.wait_running("head")
    team.wait(
        lambda: (now := status(2)) and now["pending"][0]["latestStart"] < head["latestStart"],
        "the times to move forward",
    )
