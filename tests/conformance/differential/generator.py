"""Generates a whole case from a seed: a configuration, a cluster with pods on it, and probe pods to ask about."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tests.conformance.differential import pods
from tests.conformance.differential.dice import (
    CSI_ZONES,
    FPGA,
    GPU,
    HOSTNAME,
    HUGEPAGES,
    IMAGES,
    NAMESPACES,
    NODE_LABELS,
    OLD_ZONE,
    POD_LABELS,
    PRIORITIES,
    REGION,
    ZONE,
    Dice,
    manifest,
    terminating,
)
from tests.conformance.differential.profiles import configuration
from tests.conformance.differential.storage import Storage

PROBES = 60


class Case(NamedTuple):
    config: dict
    # The probes are the pods that have no node.
    objects: list[dict]


class _Mix(NamedTuple):
    """How many nodes a case may have, and what share of its pods are of each sort."""

    nodes: list[int]
    with_volumes: float
    spread: float
    large: float
    terminating: float


# Seeds take turns: a bit of everything, volumes, and preemption.
_MIXES = [
    _Mix([7, 10, 14], with_volumes=0.15, spread=0.1, large=0.05, terminating=0.1),
    _Mix([3, 5, 8], with_volumes=0.9, spread=0, large=0.05, terminating=0.05),
    _Mix([3, 4, 6], with_volumes=0.2, spread=0.5, large=0.45, terminating=0.25),
]


def fixtures():
    """What every case relies on."""
    scheduling = "scheduling.k8s.io/v1"
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    return [
        *(manifest("v1", "Namespace", name, meta={"labels": labels}) for name, labels in NAMESPACES.items()),
        *(manifest(scheduling, "PriorityClass", name, value=value) for name, value in PRIORITIES.items()),
        manifest(scheduling, "PriorityClass", "patient", value=500, preemptionPolicy="Never"),
        manifest("node.k8s.io/v1", "RuntimeClass", "sandboxed", handler="sandbox", overhead=overhead),
    ]


def generate(seed):
    dice, mix = Dice(seed), _MIXES[seed % len(_MIXES)]
    config = configuration(dice)
    names = [f"node-{index}" for index in range(dice.choice(mix.nodes))]
    nodes = [_node(dice, name) for name in names]
    storage = Storage(dice, names)
    # No two pods start together, so preemption never has a tie to break at random.
    starts = dice.sample(range(10_000), len(names) * dice.randint(3, 6))
    placed = [_placed(dice, mix, f"placed-{index}", names, storage, start) for index, start in enumerate(starts)]
    _free_ports(placed)
    probes = [_probe(dice, mix, f"probe-{index}", names, storage, config) for index in range(PROBES)]
    groups = [item for namespace in NAMESPACES for item in _groups(dice, namespace)]
    return Case(config, [*nodes, *groups, *placed, *probes, *storage.objects])


def _node(dice, name):
    labels = dice.labels(NODE_LABELS, 0.88) | dice.maybe(0.96, **{HOSTNAME: name})
    labels |= dice.maybe(0.7, **{REGION: dice.choice(["north", "north", "south"])})
    labels |= dice.maybe(0.15, **{OLD_ZONE: dice.choice(NODE_LABELS[ZONE])})
    labels |= dice.maybe(0.8, **dict.fromkeys(CSI_ZONES, labels.get(ZONE, "eu-north-a")))
    allocatable = {
        "cpu": dice.choice(["2", "3920m", "4", "8", "7.5"]),
        "memory": dice.choice(["4Gi", "7901234Ki", "16G", "16Gi"]),
        "pods": dice.choice(["3", "6", "110", "110", "110"]),
        **dice.maybe(0.7, **{"ephemeral-storage": "20Gi", GPU: dice.choice("0248"), FPGA: "2", HUGEPAGES: "1Gi"}),
    }
    taints = [
        {"key": key, "value": dice.choice(values), "effect": dice.choice(pods.EFFECTS)}
        for key, values in pods.TAINTS.items()
        if dice.chance(0.17)
    ]
    images = [{"names": [image], "sizeBytes": size} for image, size in IMAGES.items() if dice.chance(0.4)]
    spec = {"taints": taints, "unschedulable": dice.chance(0.07)}
    status = {"capacity": allocatable, "allocatable": allocatable, "images": images}
    return manifest("v1", "Node", name, meta={"labels": labels}, spec=spec, status=status)


def _placed(dice, mix, name, nodes, storage, start):
    pod = pods.pod(dice, name, nodes, demanding=0.12)
    pod["spec"]["nodeName"] = dice.choice(nodes)
    started = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=start)
    pod["status"] = {"phase": dice.choice(["Running"] * 18 + ["Succeeded", "Failed"]), "startTime": started.isoformat()}
    if dice.chance(0.2):
        pod["status"] |= pods.resizing(dice, pod["spec"])
    if dice.chance(mix.terminating):
        pod["metadata"] |= terminating()
        # kube-scheduler wrongly expects a terminating victim's going to lessen a skew, so none is both.
        if dice.chance(0.5):
            pod["metadata"]["namespace"] = "closing"
        else:
            pod["spec"]["priorityClassName"] = "high"
    if dice.chance(mix.with_volumes):
        storage.equip(pod)
    return pod


def _free_ports(placed):
    """No kubelet lets two pods hold one port, and kube-scheduler would count it free once either had gone."""
    held = set()
    for spec in (pod["spec"] for pod in placed):
        for container in (*spec["containers"], *spec.get("initContainers", [])):
            for port in container.get("ports", []):
                address = spec["nodeName"], port["protocol"], port.get("hostIP", "0.0.0.0")
                if address in held:
                    del container["ports"]
                held.add(address)


def _probe(dice, mix, name, nodes, storage, config):
    with_volumes = dice.chance(mix.with_volumes)
    pod = pods.pod(dice, name, nodes, demanding=0.05 if with_volumes else dice.choice([0.05, 0.2, 0.5]))
    pod["spec"]["schedulerName"] = dice.choice(config["profiles"])["schedulerName"]
    if HUGEPAGES in pod["spec"].get("resources", {}).get("limits", {}):
        # Other profiles may score huge pages, and Moorage then counts these where kube-scheduler overlooks them.
        pod["spec"]["schedulerName"] = "plain"
    if with_volumes:
        storage.equip(pod)
    if dice.chance(mix.spread):
        pods.add_hard_spread(dice, pod)
    if dice.chance(mix.large):
        pods.enlarge(dice, pod)
    return pod


def _groups(dice, namespace):
    """Controllers, Services and disruption budgets."""
    for kind, api_version in pods.OWNERS.items():
        labels = {"owner": kind.lower()}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app"}]}}
        selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
        spec = {"replicas": 0, "selector": selector, "template": template}
        yield manifest(api_version, kind, kind.lower(), namespace, spec=spec)
    for index in range(dice.randint(0, 3)):
        spec = {"clusterIP": "None", "selector": dice.labels(POD_LABELS, 0.4)}
        yield manifest("v1", "Service", f"service-{index}", namespace, spec=spec)
    for index in range(dice.randint(0, 3)):
        allowed = dice.choice([0, 0, 1, 2])
        disrupted = {f"placed-{number}": "2024-01-02T00:00:00Z" for number in dice.some(range(20), 4, 0)}
        yield manifest(
            "policy/v1",
            "PodDisruptionBudget",
            f"budget-{index}",
            namespace,
            spec={"minAvailable": 1, "selector": dice.selector(POD_LABELS)},
            status={"disruptionsAllowed": allowed, "disruptedPods": disrupted},
        )
