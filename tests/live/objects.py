"""Manifests for the live tests."""

from tests.rig.checks import QUEUE_LABEL

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"


def manifest(api_version, kind, name, labels=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels or {}}, **fields}


def node(name, cpu=1, labels=None, gpus=0, **spec):
    status = {"allocatable": {"cpu": str(cpu), "memory": "64Gi", "pods": "110", **({GPU: str(gpus)} if gpus else {})}}
    return manifest("v1", "Node", name, {HOSTNAME: name, **(labels or {})}, spec=spec, status=status)


def pod(name, cpu=1, labels=None, **spec):
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": str(cpu)}}}
    return manifest("v1", "Pod", name, labels, spec={"schedulerName": "moorage", "containers": [container], **spec})


def queued_pod(name, queue, **spec):
    return pod(name, labels={QUEUE_LABEL: queue}, **spec)


def queue(name, cpu, **spec):
    """A ResourceFlavor, a ClusterQueue with quota in it, and a LocalQueue, all of one name."""
    flavor = {"name": name, "resources": [{"name": "cpu", "nominalQuota": cpu}]}
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}], **spec}
    return [
        manifest("moorage.dev/v1", "ResourceFlavor", name),
        manifest("moorage.dev/v1", "ClusterQueue", name, spec=spec),
        manifest("moorage.dev/v1", "LocalQueue", name, spec={"clusterQueue": name}),
    ]
