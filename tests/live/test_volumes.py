"""The WaitForFirstConsumer handshake, with the real PersistentVolume controller. The test is the provisioner."""

import pytest

from tests.live.objects import HOSTNAME, ZONE, manifest, node, pod, queue
from tests.live.team import WAITING, annotation, node_names
from tests.rig.checks import QUEUE_LABEL

SELECTED_NODE = "volume.kubernetes.io/selected-node"
DRIVER = "disks.example.com"


@pytest.fixture(scope="module", autouse=True)
def _storage(shared_control_plane):
    for name, provisioner in {"local": "kubernetes.io/no-provisioner", "dynamic": DRIVER}.items():
        fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
        shared_control_plane.api.create(manifest("storage.k8s.io/v1", "StorageClass", name, **fields))
    shared_control_plane.start_controllers("persistentvolume-binder")


def claim(name, storage_class):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, spec={"storageClassName": storage_class, **spec})


def volume(name, storage_class, node_name, **source):
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node_name]}]}
    spec = {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return manifest("v1", "PersistentVolume", name, spec=spec | source)


def local_volume(name, node_name):
    return volume(name, "local", node_name, local={"path": f"/mnt/{name}"})


def user_of(name):
    return pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


def wait_selected(cluster, name):
    def selected():
        return cluster.api.get("PersistentVolumeClaim", name)["metadata"].get("annotations", {}).get(SELECTED_NODE)

    return cluster.wait(selected, f"a node to be selected for claim {name}")


def provision(cluster, name, node_name, **spec):
    uid = cluster.api.get("PersistentVolumeClaim", name)["metadata"]["uid"]
    reference = {"namespace": "default", "name": name, "uid": uid}
    source = {"driver": DRIVER, "volumeHandle": name}
    cluster.create(volume(name, "dynamic", node_name, csi=source, claimRef=reference, **spec))


def volume_of(cluster, name):
    return cluster.api.get("PersistentVolumeClaim", name)["spec"].get("volumeName")


def test_a_pod_that_waits_for_its_volume_names_its_node_to_autoscalers(served):
    served.create(node("chosen"), claim("slow", "dynamic"), user_of("slow"))

    waiting = served.wait_refused("slow", "waiting for its volumes on chosen")

    assert waiting["reason"] == "WaitingForVolumes"
    assert served.api.get("Pod", "slow")["status"]["nominatedNodeName"] == "chosen"
    provision(served, "slow", "chosen")
    assert served.wait_bound("slow") == "chosen"


def test_a_pod_follows_a_static_local_volume_to_its_node(served):
    served.create(node("roomy", cpu=64), node("with-disk"), local_volume("disk", "with-disk"))
    served.create(claim("static", "local"), user_of("static"))

    assert served.wait_bound("static") == "with-disk"
    assert volume_of(served, "static") == "disk"


def test_a_pod_is_bound_only_once_its_volume_is_provisioned(served):
    served.create(node("a"), node("b"), claim("fresh", "dynamic"), user_of("fresh"))
    selected = wait_selected(served, "fresh")
    served.round_trip()
    assert served.node_of("fresh") is None

    provision(served, "fresh", selected)

    assert served.wait_bound("fresh") == selected
    assert volume_of(served, "fresh") == "fresh"


def test_a_pod_is_placed_again_when_the_provisioner_gives_up(served):
    served.create(node("a"), node("b"), claim("retried", "dynamic"), user_of("retried"))
    first = wait_selected(served, "retried")

    served.api.patch("PersistentVolumeClaim", "retried", {"metadata": {"annotations": {SELECTED_NODE: None}}})

    failure = f'provisioning failed for persistentvolumeclaim "default/retried" on node {first}'
    served.wait(lambda: failure in [e["note"] for e in served.events("retried", "FailedScheduling")], "an Event")
    second = wait_selected(served, "retried")
    assert served.node_of("retried") is None
    provision(served, "retried", second)
    assert served.wait_bound("retried") == second


def test_two_pods_are_never_given_one_volume(served):
    disks = {f"disk-{i}": f"n{i % 2}" for i in range(4)}
    names = [f"rival-{i}" for i in range(12)]
    served.create(*(local_volume(*each) for each in disks.items()), *(claim(name, "local") for name in names))
    served.add_nodes(node("n0", cpu=12), node("n1", cpu=12))

    served.api.create_all(user_of(name) for name in names)

    served.wait(lambda: len(served.unbound()) <= 8, "every volume to be used")
    losers = [each["metadata"]["name"] for each in served.unbound()]
    for name in losers:
        served.wait_refused(name, "didn't find available persistent volumes to bind")
    winners = {volume_of(served, name): served.node_of(name) for name in names if name not in losers}
    assert (winners, len(losers)) == (disks, 8)
    assert [volume_of(served, name) for name in losers] == [None] * 8


@pytest.fixture(scope="module")
def _job_controllers(shared_control_plane):
    shared_control_plane.start_controllers("job", "ephemeral-volume")


def queued_job(name, **spec):
    """Two pods. It is suspended, since no webhook runs here."""
    template = {"spec": pod(name, restartPolicy="Never", **spec)["spec"]}
    job = {"suspend": True, "parallelism": 2, "completions": 2, "template": template}
    return manifest("batch/v1", "Job", name, {QUEUE_LABEL: name}, spec=job)


def pods_of(cluster, job):
    return cluster.api.list("Pod", "default", labelSelector=f"job-name={job}")


def wait_gang_bound(cluster, job):
    def bound():
        nodes = node_names(pods_of(cluster, job))
        return len(nodes) == 2 and all(nodes) and nodes

    return cluster.wait(bound, f"the pods of Job {job} to be bound")


@pytest.mark.usefixtures("_job_controllers")
def test_a_job_waits_for_the_class_and_the_disks_of_its_ephemeral_volumes(served):
    def wait_saying(text):
        served.wait(lambda: text in annotation(served.api.get("Job", "scratch"), WAITING), f"the Job to say {text!r}")
        assert pods_of(served, "scratch") == []

    template = {"spec": claim("", None)["spec"]}
    served.add_nodes(node("roomy", cpu=64), node("left"), node("right"))
    volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]
    served.create(*queue("scratch", 2), queued_job("scratch", volumes=volumes))
    wait_saying('ephemeral volume "data": it has no StorageClass')

    fields = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    default = manifest("storage.k8s.io/v1", "StorageClass", "scratch", **fields)
    default["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    served.create(default, volume("left", "scratch", "left", local={"path": "/mnt/left"}))
    wait_saying("only 1 of 2 pods fit")

    served.create(volume("right", "scratch", "right", local={"path": "/mnt/right"}))
    assert wait_gang_bound(served, "scratch") == ["left", "right"]
    for each in pods_of(served, "scratch"):
        assert volume_of(served, f"{each['metadata']['name']}-data") == each["spec"]["nodeName"]


@pytest.mark.usefixtures("_job_controllers")
def test_a_job_on_two_nodes_waits_for_the_volume_that_its_pods_share(served):
    shared = claim("shared", "dynamic")
    shared["spec"]["accessModes"] = ["ReadWriteMany"]
    served.add_nodes(node("a", labels={ZONE: "x"}), node("b", labels={ZONE: "x"}))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "shared"}}]
    served.create(shared, *queue("sharing", 2), queued_job("sharing", volumes=volumes))
    selected = wait_selected(served, "shared")
    served.round_trip()
    assert (node_names(pods_of(served, "sharing")), wait_selected(served, "shared")) == (["", ""], selected)

    zone = {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["x"]}]}]}
    }
    provision(served, "shared", selected, accessModes=["ReadWriteMany"], nodeAffinity=zone)

    assert wait_gang_bound(served, "sharing") == ["a", "b"]
    names = [each["metadata"]["name"] for each in pods_of(served, "sharing")]
    assert [served.events(name, "FailedScheduling") for name in names] == [[], []]
