"""A cluster whose log has every kind of fact and of work. It ends halfway through a preemption."""

import time

from moorage.events.accounts import Account, copy_text
from moorage.events.topics import LAYOUTS
from tests.claims import objects as claims
from tests.live.objects import HOSTNAME, manifest, node, pod, queue, queued_pod
from tests.live.provisioning import leftover_template
from tests.rig.checks import QUEUE_LABEL

DRIVER = "disk.example.com"
APP = {"app": "web"}
STORAGE = "storage.k8s.io/v1"


def surroundings():
    template = {"metadata": {"labels": APP}, "spec": pod("")["spec"]}
    disk = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disks"}
    volume = disk | {"capacity": {"storage": "1Gi"}, "csi": {"driver": DRIVER, "volumeHandle": "data"}}
    attached = {"attacher": DRIVER, "nodeName": "small", "source": {"persistentVolumeName": "data"}}
    limits = {"drivers": [{"name": DRIVER, "nodeID": "small", "allocatable": {"count": 8}}]}
    metric = {"name": "NodeMetric", "args": {"annotation": "example.com/speed", "prefer": "Highest"}}
    profile = {"plugins": {"score": {"enabled": [{"name": "NodeMetric"}]}}, "pluginConfig": [metric]}
    selector = {"selector": {"matchLabels": APP}}
    checks = {"admissionChecks": [{"name": "multikueue"}]}
    return [
        manifest("v1", "Service", "web", spec={"selector": APP, "clusterIP": "None"}),
        manifest("apps/v1", "ReplicaSet", "web", spec=selector | {"replicas": 0, "template": template}),
        manifest("policy/v1", "PodDisruptionBudget", "web", spec=selector | {"minAvailable": 1}),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000),
        manifest(STORAGE, "StorageClass", "disks", provisioner=DRIVER, volumeBindingMode="WaitForFirstConsumer"),
        manifest(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": True}),
        manifest(STORAGE, "CSINode", "small", spec=limits),
        manifest(STORAGE, "CSIStorageCapacity", "disks", storageClassName="disks", capacity="1Ti", nodeTopology={}),
        manifest(STORAGE, "VolumeAttachment", "data", spec=attached),
        manifest("v1", "PersistentVolume", "data", spec=volume),
        manifest("v1", "PersistentVolumeClaim", "data", spec=disk | {"resources": {"requests": {"storage": "1Gi"}}}),
        manifest("v1", "ResourceQuota", "limits", spec={"hard": {"pods": 100}}),
        manifest("v1", "ServiceAccount", "robot"),
        claims.device_class(),
        claims.slice_of("big", 2),
        claims.template("one"),
        claims.claim("gpu"),
        leftover_template(),
        manifest(
            "v1", "Event", "denied", reason="FailedCreate", involvedObject={"kind": "Job", "namespace": "default"}
        ),
        manifest("moorage.dev/v1", "PlacementProfile", "fast", spec=profile),
        manifest("moorage.dev/v1", "WorkloadPriorityClass", "high", value=100),
        manifest("moorage.dev/v1", "Cohort", "company", spec={}),
        manifest("moorage.dev/v1", "Topology", "racks", spec={"levels": [{"nodeLabel": HOSTNAME}]}),
        manifest("moorage.dev/v1", "ResourceFlavor", "racks", spec={"topologyName": "racks", "nodeLabels": APP}),
        manifest("moorage.dev/v1", "ClusterQueue", "flawed", spec={"admissionChecksStrategy": checks}),
    ]


def job(name, pods):
    template = {"spec": pod("", restartPolicy="Never")["spec"]}
    spec = {"suspend": True, "parallelism": pods, "completions": pods, "template": template}
    return manifest("batch/v1", "Job", name, {QUEUE_LABEL: "research"}, spec=spec)


def strand_a_pod(cluster):
    """A node dies under a pod, and both are removed once the pod is stranded."""
    cluster.create(node("dead", 1, {"size": "big"}))
    cluster.create(queued_pod("lost", "research", nodeSelector={HOSTNAME: "dead"}, terminationGracePeriodSeconds=1))
    cluster.wait_bound("lost")
    unreachable = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}
    cluster.api.patch("Node", "dead", {"spec": {"taints": [unreachable]}})
    cluster.api.request("DELETE", "/api/v1/namespaces/default/pods/lost")
    cluster.wait_event("lost", "Stranded")
    cluster.api.delete("Pod", "lost")
    cluster.api.delete("Node", "dead")


def run_a_large_group(cluster):
    """Once one of its pods has succeeded, its admission keeps its slots in a part."""
    cluster.create(*queue("large", 33), node("roomy", 33, {"size": "big"}))
    labels = {QUEUE_LABEL: "large", "moorage.dev/pod-group-name": "large"}
    names = [f"large-{index}" for index in range(33)]
    for name in names:
        member = pod(name, nodeSelector={HOSTNAME: "roomy"})
        member["metadata"] |= {"labels": labels, "annotations": {"moorage.dev/pod-group-total-count": "33"}}
        cluster.create(member)
    cluster.wait(lambda: all(map(cluster.node_of, names)), "the group to be bound")
    done = cluster.api.get("Pod", names[0]) | {"status": {"phase": "Succeeded"}}
    cluster.api.request("PUT", f"/api/v1/namespaces/default/pods/{names[0]}/status", done)
    usage = lambda: cluster.api.get("ClusterQueue", "large").get("status", {}).get("flavorsUsage")  # noqa: E731
    cluster.wait(lambda: usage() and usage()[0]["resources"][0]["total"] == "32", "its quota to be given back")
    cluster.api.delete_all("Pod")
    cluster.api.delete("Node", "roomy")


def restore_an_account(cluster):
    """A ClusterQueue's status knows of spending that the log does not, as after a loss of log."""
    spec = {"budgets": [{"cost": 5, "period": "Month"}]}
    cluster.create(manifest("moorage.dev/v1", "ClusterQueue", "paid", spec=spec))
    cluster.wait(lambda: cluster.api.get("ClusterQueue", "paid").get("status", {}).get("accounts"), "its first copy")
    newer = {"accounts": copy_text([Account(id="paid", at=round(time.time() * 1000))])}
    cluster.api.request(
        "PUT",
        "/apis/moorage.dev/v1/clusterqueues/paid/status",
        cluster.api.get("ClusterQueue", "paid") | {"status": newer},
    )


def play(cluster):
    """`cluster` is a live one, with the CRDs and with Moorage running. Returns the kinds of object that it made."""
    big = node("big", 8, {"size": "big"})
    big["metadata"]["annotations"] = {"example.com/speed": "9"}
    flavor, *queues = queue(
        "research",
        3,
        cohortName="company",
        queueingStrategy="Backfill",
        policies={"queueOrder": {"name": "LocalQueueFairShare"}},
    )
    flavor["spec"] = {"nodeLabels": {"size": "big"}, "costPerHour": {"cpu": 0.04}}
    made = cluster.create(*surroundings(), flavor, *queues, big, node("small", 1, {"size": "small"}))

    cluster.create(queued_pod("held", "research"))
    cluster.wait_bound("held")
    cluster.plane.kubectl("annotate", "pod/held", "moorage.dev/hold=true")
    cluster.wait(lambda: "deletionTimestamp" in cluster.api.get("Pod", "held")["metadata"], "the hold to evict")
    cluster.api.delete_all("Pod")

    strand_a_pod(cluster)
    run_a_large_group(cluster)
    restore_an_account(cluster)
    cluster.create(pod("notebook", **claims.using("gpu")))
    cluster.wait_bound("notebook")

    cluster.create(job("train", 2))
    cluster.wait(lambda: not cluster.api.get("Job", "train")["spec"]["suspend"], "the Job to start")
    cluster.create(job("waits", 2), pod("victim", nodeSelector={"size": "small"}))
    cluster.wait(lambda: cluster.api.get("Job", "waits")["metadata"].get("annotations"), "the Job to be told why")
    cluster.wait_bound("victim")
    cluster.create(pod("preemptor", nodeSelector={"size": "small"}, priorityClassName="urgent"))
    # With no kubelet, it never finishes leaving.
    cluster.wait(lambda: "deletionTimestamp" in cluster.api.get("Pod", "victim")["metadata"], "the victim's eviction")
    return [*dict.fromkeys(each["kind"] for each in made), "Job", "Pod"]


def complete(records):
    """The records, once every topic has some and the auditor has come to the scenario's end."""
    told = any(record.topic == "audit" and "preemptor" in record.value for record in records)
    return told and {record.topic for record in records} == set(LAYOUTS) and records
