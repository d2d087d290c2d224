"""Work that between it needs every right that Moorage has."""

import pytest

from moorage.model.names import RESERVED
from tests.claims import rights as devices
from tests.live import operators, provisioning
from tests.live.objects import HOSTNAME, manifest, node, pod
from tests.live.team import POOL, STAMP, WAITING, Team, annotation, pod_spec, toleration
from tests.rig.api import ApiError
from tests.rig.checks import QUEUE_LABEL
from tests.rig.kubernetes import HAS_DEVICES


def play(cluster):
    team = Team(cluster, "lab")
    cluster.plane.start_controllers("job")
    _queued_work(cluster, team)
    _profile(cluster, team)
    _autoscaled_flavor(cluster)
    _budget(cluster)
    _operators_kinds(cluster)
    _preemption(cluster)
    _volumes(cluster)
    _provisioning(cluster)
    if HAS_DEVICES:
        devices.play(cluster)


def _queued_work(cluster, team):
    team.add_flavor("cheap")
    team.create(manifest("moorage.dev/v1", "Cohort", "campus", spec={}))
    team.create(manifest("moorage.dev/v1", "WorkloadPriorityClass", "urgent", value=100))
    team.add_queues({"cheap": 2}, cohortName="campus", preemption={"withinClusterQueue": "LowerPriority"})
    cluster.create(*team.nodes("cheap", 2))

    assert team.submit("first")["spec"]["suspend"]
    assert team.wait_running("first") == ["cheap-0", "cheap-1"]
    with pytest.raises(ApiError, match=r"403.*admission webhook"):
        team.patch("Job", "first", {"metadata": {"annotations": {STAMP: "{}"}}})

    team.submit("second", pods=1, priority_class="urgent")
    team.wait_running("second")
    team.wait_waiting("first", "")
    team.wait_event("second", "Admitted")

    team.create(manifest("v1", "Pod", "alone", {QUEUE_LABEL: team.name}, spec=pod_spec()))
    team.wait(lambda: annotation(team.get("Pod", "alone"), STAMP), "the pod to be bound with a stamp")
    assert toleration("cheap") in team.get("Pod", "alone")["spec"]["tolerations"]
    team.wait_status(pending=1, admitted=2, usage={"cheap": 2})
    team.wait(lambda: "status" in team.get("Cohort", "campus"), "the Cohort's status")


def _profile(cluster, team):
    def naming(profile):
        made = manifest("v1", "Pod", "function", spec=pod_spec(runtimeClassName="plain"))
        made["metadata"]["annotations"] = {"moorage.dev/profile": profile}
        return made

    cluster.create(*(manifest("node.k8s.io/v1", "RuntimeClass", name, handler=name) for name in ("plain", "sandbox")))
    cluster.create(node("board", labels={POOL: "boards"}))
    fields = {"runtimeClassName": "sandbox", "nodeSelector": {POOL: "boards"}, "schedulerName": "moorage"}
    team.create(manifest("moorage.dev/v1", "PlacementProfile", "boards", spec={"podSpec": fields}))
    with pytest.raises(ApiError, match="misspelt"):
        team.create(naming("misspelt"))
    assert team.create(naming("boards"))["spec"]["runtimeClassName"] == "sandbox"
    team.wait(lambda: team.get("Pod", "function")["spec"].get("nodeName") == "board", "the function to be bound")


def _autoscaled_flavor(cluster):
    """The webhook gates a pod only if it has seen the ClusterQueue and the flavor behind the pod's LocalQueue."""
    team = Team(cluster, "burst")
    team.add_flavor("elastic", autoscaled=True)
    team.add_queues({"elastic": 1})
    made = manifest("v1", "Pod", "p", {QUEUE_LABEL: team.name}, spec=pod_spec())

    def gates():
        return team.api.request("POST", "/api/v1/namespaces/burst/pods?dryRun=All", made)["spec"].get("schedulingGates")

    assert cluster.wait(gates, "the webhook to see the flavor") == [{"name": "moorage.dev/admission"}]


def _budget(cluster):
    """The webhook asks the server whether whoever sets it may edit the ClusterQueue."""
    team = Team(cluster, "frugal")
    team.add_queues({"cheap": 1})
    team.patch("LocalQueue", team.name, {"spec": {"budgets": [{"resource": "cpu", "hours": 10, "period": "Day"}]}})
    team.wait(lambda: team.get("LocalQueue", team.name).get("status", {}).get("budgets"), "the budget's status")


def _operators_kinds(cluster):
    """Each waits in a queue that does not exist, and is told so. The webhook reads every owner of a new pod."""
    team = Team(cluster, "operators")
    operators.install_crds(cluster.plane)
    team.create(operators.runtime("torch"))
    team.create(operators.runtime("torch") | {"kind": "TrainingRuntime"})
    made = [team.create(operators.sample(kind, team.name)) for kind in operators.KINDS]
    local = operators.sample("TrainJob", team.name, "local")
    local["spec"]["runtimeRef"]["kind"] = "TrainingRuntime"
    team.create(local)

    def scheduler(**metadata):
        made = {"metadata": {"name": "p", **metadata}, "spec": pod_spec()}
        return team.api.request("POST", f"/api/v1/namespaces/{team.name}/pods?dryRun=All", made)["spec"][
            "schedulerName"
        ]

    for each in made:
        if each["kind"] == "PodGroup":
            assert scheduler(labels={operators.POD_GROUP: "work"}) == "moorage"
            continue
        assert scheduler(ownerReferences=operators.owned_by(each)) == "moorage"
        if each["kind"] != "LeaderWorkerSet":
            team.wait(
                lambda each=each: annotation(team.get(each["kind"], "work"), WAITING), "it to be told why it waits"
            )
    owner = made[0]
    for kind in ("Job", "ReplicaSet", "StatefulSet", "Pod"):
        owner = team.create(operators.link(kind, "link", owner))
    assert scheduler(ownerReferences=operators.owned_by(owner), labels={operators.JOB_SET_NAME: "work"}) == "moorage"


def _preemption(cluster):
    cluster.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000), node("full"))
    cluster.create(pod("victim", nodeSelector={HOSTNAME: "full"}))
    cluster.wait_bound("victim")
    cluster.create(pod("preemptor", priorityClassName="high", nodeSelector={HOSTNAME: "full"}))
    cluster.wait(lambda: "deletionTimestamp" in cluster.api.get("Pod", "victim")["metadata"], "the victim's deletion")

    def is_kept():
        return annotation(cluster.api.get("Node", "full"), RESERVED)

    cluster.wait(is_kept, "the node to be kept from autoscalers")
    cluster.api.delete("Pod", "victim")
    assert cluster.wait_bound("preemptor") == "full"
    cluster.wait(lambda: not is_kept(), "the node to be released")


def _provisioning(cluster):
    provisioning.install(cluster)
    team = Team(cluster, "asking")
    team.add_flavor("asking", provisioning={"provisioningClassName": provisioning.CLASS})
    team.add_queues({"asking": 2})
    team.submit("asks")
    provisioning.answer(team, provisioning.wait_request(team), "Failed")
    provisioning.wait_nothing_left(team)


def _volumes(cluster):
    """As far as Moorage's own writes. The rest of the handshake is the volume controller's."""
    size, modes = {"storage": "1Gi"}, ["ReadWriteOnce"]
    disk = {"storageClassName": "static", "accessModes": modes, "capacity": size, "hostPath": {"path": "/mnt/disk"}}
    cluster.create(node("roomy", cpu=8), manifest("v1", "PersistentVolume", "disk", spec=disk))
    cluster.api.patch("PersistentVolume", "disk", {"status": {"phase": "Available"}}, subresource="status")
    for name, provisioner in {"static": "kubernetes.io/no-provisioner", "dynamic": "disks.example.com"}.items():
        fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
        claim = {"storageClassName": name, "accessModes": modes, "resources": {"requests": size}}
        cluster.create(
            manifest("storage.k8s.io/v1", "StorageClass", name, **fields),
            manifest("v1", "PersistentVolumeClaim", name, spec=claim),
            pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}]),
        )
    cluster.wait(lambda: "claimRef" in cluster.api.get("PersistentVolume", "disk")["spec"], "the volume's reservation")
    selected = "volume.kubernetes.io/selected-node"
    cluster.wait(lambda: annotation(cluster.api.get("PersistentVolumeClaim", "dynamic"), selected), "a selected node")
