"""Builds a State directly, for measuring placement with no services around it."""

import msgspec

from moorage.config.settings import Settings
from moorage.events.observations import Seen
from moorage.model.cluster import Node
from moorage.model.pods import Pod
from moorage.state.fold import State
from moorage.watcher.core import Watcher, whole_cluster
from moorage.watcher.pods import shape_of

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
SIZES = ((16, 64), (32, 128), (64, 256))
SHAPES = 50


def node_manifest(index):
    name, (cpu, memory) = f"node-{index}", SIZES[index % 3]
    resources = {"cpu": str(cpu), "memory": f"{memory}Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: f"zone-{index // 3 % 3}"}},
        "status": {"capacity": resources, "allocatable": resources},
    }


def pod_manifest(name, millicores, mebibytes, *, app="plain", scheduler="moorage", **spec):
    requests = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
    container = {"name": "main", "image": "app:1", "resources": {"requests": requests}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "uid": name, "labels": {"app": app}},
        "spec": {"schedulerName": scheduler, "containers": [container], **spec},
    }


def state_of(nodes, pods=()):
    objects = [msgspec.convert(node, Node) for node in nodes] + [msgspec.convert(pod, Pod) for pod in pods]
    state = State()
    for offset, record in enumerate(Watcher(state, Settings(), 0).step(0, whole_cluster(map(Seen, objects))).records):
        state.apply(offset, record)
    return state


def shape(manifest):
    return shape_of(msgspec.convert(manifest, Pod), Settings())


def shaped_pod(name, index, **options):
    """Of one of 50 shapes."""
    return pod_manifest(name, 100 + index % SHAPES * 10, 128 + index % SHAPES * 32, **options)


def unique_pod(name, index):
    """No two of the first 200,000 have the same size."""
    return pod_manifest(name, 100 + index % 499, 128 + index % 1567)


def zone_spread(app):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}}]}


def anti_affinity(app):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
