"""The clusters of the live benchmark, and what must hold in each afterwards. Waiting pods are pod-0, pod-1, ..."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.benchmarks.clusters import (
    ZONE,
    anti_affinity,
    node_manifest,
    pod_manifest,
    shaped_pod,
    unique_pod,
    zone_spread,
)
from tests.benchmarks.contenders import BLIND, BLIND_EVENTS, COLD, PEER_ALL, SCHEDULERS
from tests.claims import objects as claims
from tests.live.objects import manifest
from tests.rig.device_checks import claim_names
from tests.rig.process import wait_for

APPS, ZONES, DRIVER, ATTACHMENTS = 50, 3, "disks.example.com", 25


def shapes(nodes, pods):
    return [map(node_manifest, range(nodes)), (shaped_pod(f"pod-{i}", i) for i in range(pods))]


def sizes(nodes, pods):
    return [map(node_manifest, range(nodes)), (unique_pod(f"pod-{i}", i) for i in range(pods))]


def apps(rule):
    def objects(nodes, pods):
        names = [f"app-{i % APPS}" for i in range(pods)]
        waiting = (shaped_pod(f"pod-{i}", i, app=app, **rule(app)) for i, app in enumerate(names))
        return [map(node_manifest, range(nodes)), waiting]

    return objects


def volumes(nodes, pods):
    def limit(index):
        driver = {"name": DRIVER, "nodeID": f"node-{index}", "allocatable": {"count": ATTACHMENTS}}
        return manifest("storage.k8s.io/v1", "CSINode", f"node-{index}", spec={"drivers": [driver]})

    def with_volume(index):
        name, size, modes = f"data-{index}", {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [f"zone-{index % ZONES}"]}]}
        volume = {
            "capacity": size,
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": {"namespace": "default", "name": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        yield manifest("v1", "PersistentVolume", name, spec=modes | volume)
        claim = manifest("v1", "PersistentVolumeClaim", name, spec=modes | {"resources": {"requests": size}})
        claim["spec"]["volumeName"] = name
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        yield claim
        mount = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
        yield shaped_pod(f"pod-{index}", index, volumes=[mount])

    users = (each for index in range(pods) for each in with_volume(index))
    return [map(node_manifest, range(nodes)), map(limit, range(nodes)), users]


def preemption(nodes, pods, step=0):
    def small(index):
        return node_manifest(index) | {"status": node_manifest(0)["status"]}

    # With no grace period, a victim goes without a kubelet.
    running = (
        pod_manifest(f"low-{i}", 8000, 1024, nodeName=f"node-{i // 2}", terminationGracePeriodSeconds=0)
        for i in range(2 * nodes)
    )
    high = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000)
    waiting = (pod_manifest(f"pod-{i}", 8000, 1024 + i * step, priorityClassName="high") for i in range(pods))
    return [[high], map(small, range(nodes)), running, waiting]


def devices(nodes, pods):
    """The claims are made beforehand, by the real controller, so that it does not set the pace."""

    def make_claims(plane):
        def are_made():
            return all(all(claim_names(pod)) for pod in plane.api.list("Pod"))

        controller = plane.start_controllers("resourceclaim-controller")
        wait_for(are_made, 1200, "every pod to have its claim", 5)
        controller.kill()

    models = ("small", "large")
    specs = [claims.asking(claims.wanting(1, f"device.attributes['{claims.DRIVER}'].model == '{m}'")) for m in models]
    return [
        [claims.device_class(), *map(claims.template, models, specs)],
        map(node_manifest, range(nodes)),
        (claims.slice_of(f"node-{i}", [claims.gpu(n, model=models[n % 2]) for n in range(8)]) for i in range(nodes)),
        (shaped_pod(f"pod-{i}", i, **claims.making(models[i % 2])) for i in range(pods)),
        make_claims,
    ]


def _node(pod):
    return int(pod["spec"]["nodeName"].removeprefix("node-"))


def _zone(pod):
    return node_manifest(_node(pod))["metadata"]["labels"][ZONE]


def skewed(pods):
    zones = defaultdict(lambda: {f"zone-{i}": 0 for i in range(ZONES)})
    for pod in pods:
        zones[pod["metadata"]["labels"]["app"]][_zone(pod)] += 1
    return [f"{app} is spread {each}" for app, each in zones.items() if max(each.values()) - min(each.values()) > 1]


def together(pods):
    counts = Counter((pod["metadata"]["labels"]["app"], _node(pod)) for pod in pods)
    return [f"{app} has {count} pods on node-{node}" for (app, node), count in counts.items() if count > 1]


def unattachable(pods):
    by_index = {int(pod["metadata"]["name"].removeprefix("pod-")): pod for pod in pods}
    astray = [
        f"pod-{i} is outside its volume's zone" for i, pod in by_index.items() if _zone(pod) != f"zone-{i % ZONES}"
    ]
    return astray + [f"node-{node} has {n} volumes" for node, n in Counter(map(_node, pods)).items() if n > ATTACHMENTS]


class Case(NamedTuple):
    title: str
    # Of the numbers of nodes and of pods: groups of objects, to be created in turn.
    objects: Callable
    # Of the bound pods: what is wrong, beyond overcommitted nodes.
    problems: Callable = lambda pods: []
    contenders: tuple[str, ...] = (*SCHEDULERS, BLIND, BLIND_EVENTS)
    nodes: int = 5000
    pods: int = 8000
    evicts: bool = False


_EVICTING = {"contenders": SCHEDULERS, "pods": 1000, "evicts": True}
CASES = {
    "shapes": Case("50 shapes", shapes, contenders=(*SCHEDULERS, COLD, PEER_ALL, BLIND, BLIND_EVENTS)),
    "sizes": Case("Every pod a different size", sizes),
    "spread": Case("50 apps, hard zone spread", apps(zone_spread), skewed),
    "anti-affinity": Case("50 apps, hostname anti-affinity", apps(anti_affinity), together),
    "volumes": Case("Every pod with a bound, zonal CSI volume", volumes, unattachable),
    "devices": Case(
        "Every pod with a claim to one of a node's 8 GPUs",
        devices,
        contenders=SCHEDULERS,
        nodes=1000,
        pods=6000,
    ),
    "preemption": Case("Every pod evicts one of a node's two", preemption, **_EVICTING),
    "preemption-sizes": Case("Every pod evicts one, and is a different size", partial(preemption, step=1), **_EVICTING),
}
