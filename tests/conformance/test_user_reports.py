"""Cases that users reported against kube-scheduler, with the right answer for each.

The numbers are issues of github.com/kubernetes/kubernetes.
"""

from collections import Counter

import pytest

from tests.placement.support import explain, scheduler_config
from tests.simulator.support import (
    by_name,
    claim,
    deployment,
    manifest,
    mounting,
    node,
    pod,
    pod_spec,
    simulate,
    volume,
)

HOSTNAME = "kubernetes.io/hostname"


def container(name, cpu=0, **fields):
    return {"name": name, "image": "app", "resources": {"requests": {"cpu": cpu}}, **fields}


def sidecar(cpu=0, **fields):
    return container("sidecar", cpu, restartPolicy="Always", **fields)


def requiring(kind, namespaces):
    """For a pod's `spec`: a required term about the pods with app=db."""
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}, "namespaceSelector": namespaces}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


@pytest.mark.parametrize(
    ("policy", "placed", "pending"), [({}, [1, 1, 1], 4), ({"nodeTaintsPolicy": "Honor"}, [2, 2, 3], 0)]
)
def test_a_tainted_node_is_an_empty_domain_unless_taints_are_honoured(policy, placed, pending):
    """116118."""
    taint = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
    nodes = [node("control", spec={"taints": [taint]}), *(node(f"worker-{i}") for i in range(3))]
    spread = {"topologyKey": HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **policy}
    spread["labelSelector"] = {"matchLabels": {"app": "web"}}
    web = deployment("web", 7, template=pod_spec("100m", topologySpreadConstraints=[spread]))

    counts = Counter(each["node"] for each in simulate(nodes, web)["pods"])

    assert counts.pop(None, 0) == pending
    assert "control" not in counts
    assert sorted(counts.values()) == placed


def test_an_init_containers_request_stays_reserved_while_the_pod_runs():
    """124282."""
    spec = {"initContainers": [container("init", 3)]}

    result = simulate(node("n", 4), pod("first", "30m", spec=spec), pod("second", "30m", spec=spec, submit="1h"))

    pods = by_name(result["pods"])
    assert (pods["first"]["state"], pods["second"]["state"]) == ("Running", "Pending")
    assert pods["second"]["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert result["summary"]["resources"]["cpu"]["requested"] == 3


@pytest.mark.parametrize(
    ("init_containers", "millicores"),
    [
        ([sidecar("500m")], 1500),
        ([sidecar("500m"), container("init", 2)], 2500),
        ([container("init", 2), sidecar("500m")], 2000),
    ],
)
def test_a_placed_pods_sidecar_counts_in_scores(init_containers, millicores):
    """127868. With 10 cores, each 100m is one point."""
    scoring = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": "cpu"}]}}
    config = scheduler_config(pluginConfig=[{"name": "NodeResourcesFit", "args": scoring}])
    placed = pod("placed", 1, on="busy", spec={"initContainers": init_containers})

    probe = explain(node("busy", 10), node("idle", 10), placed, pod("probe", 0), config=config)["default/probe"]

    scores = {each["name"]: each["scores"]["NodeResourcesFit"] for each in probe["nodes"]}
    assert scores == {"busy": millicores // 100, "idle": 0}


@pytest.mark.parametrize(("restart", "state"), [({"restartPolicy": "Always"}, "Pending"), ({}, "Running")])
def test_a_sidecar_holds_its_host_port_and_a_plain_init_container_does_not(restart, state):
    """132037."""
    spec = {"hostNetwork": True, "initContainers": [container("proxy", ports=[{"containerPort": 8081}], **restart)]}

    first, second = simulate(node("n"), pod("first", spec=spec), pod("second", spec=spec))["pods"]

    assert (first["state"], second["state"]) == ("Running", state)
    assert ("1 node(s) didn't have free ports" in second["message"]) == (state == "Pending")


def test_a_volume_that_is_still_detaching_counts_against_the_limit():
    """126502. The pod that used disk-0 is gone."""
    storage, driver = "storage.k8s.io/v1", "disk.example.com"
    limit = {"name": driver, "nodeID": "n", "allocatable": {"count": 26}}
    cluster = [
        node("n", 64),
        manifest(storage, "CSINode", "n", spec={"drivers": [limit]}),
        *(volume(f"disk-{i}") for i in range(27)),
        *(claim(f"data-{i}", spec={"volumeName": f"disk-{i}"}) for i in range(27)),
        *(pod(f"pod-{i}", on="n", spec=mounting(f"data-{i}")) for i in range(1, 26)),
        pod("next", spec=mounting("data-26")),
    ]
    attached = {"attacher": driver, "nodeName": "n", "source": {"persistentVolumeName": "disk-0"}}
    lingering = manifest(storage, "VolumeAttachment", "lingering", spec=attached)

    message = explain(cluster, lingering)["default/next"]["message"]

    assert message.startswith("0/1 nodes are available: 1 node(s) exceed max volume count.")
    assert explain(cluster)["default/next"]["message"] == ""


@pytest.mark.parametrize(("size", "score"), [(76_595_659, 0), (765_956_590, 22)])
def test_a_small_image_on_one_node_of_three_earns_nothing(size, score):
    """124392, and an image of ten times the size."""
    cached = node("cached")
    cached["status"]["images"] = [{"names": ["app:latest"], "sizeBytes": size}]

    nodes = explain(cached, node("a"), node("b"), pod("probe"))["default/probe"]["nodes"]

    assert {each["name"]: each["scores"]["ImageLocality"] for each in nodes} == {"cached": score, "a": 0, "b": 0}


def test_a_pod_that_asks_for_nothing_fits_a_full_node():
    """17453."""
    result = simulate(node("n", 4, "16Gi"), pod("all", 4, "16Gi", on="n"), pod("nothing", None), pod("little", "1m"))

    assert {each["name"]: each["node"] for each in result["pods"]} == {"all": "n", "nothing": "n", "little": None}


@pytest.mark.parametrize(("namespace", "placed"), [("a", "n"), ("b", None)])
def test_anti_affinity_overlooks_a_namespace_that_its_selector_leaves_out(namespace, placed):
    """141526. kube-scheduler 1.34 refuses the pod in both cases."""
    not_a = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["a"]}]}
    db = pod("db", on="n", namespace=namespace, labels={"app": "db"})

    result = simulate(node("n"), db, pod("shy", spec=requiring("podAntiAffinity", not_a)))

    assert by_name(result["pods"])["shy"]["node"] == placed


def test_a_pod_is_placed_as_soon_as_the_peer_in_a_selected_namespace_is():
    """141953. kube-scheduler 1.34 waits five minutes."""
    cluster = [
        node("n"),
        manifest("v1", "Namespace", "data", labels={"team": "x"}),
        pod("follower", spec=requiring("podAffinity", {"matchLabels": {"team": "x"}})),
        pod("db", namespace="data", labels={"app": "db"}, submit="10s"),
    ]

    assert by_name(simulate(cluster, until="9s")["pods"])["follower"]["node"] is None
    assert by_name(simulate(cluster, until="10s")["pods"])["follower"]["node"] == "n"
