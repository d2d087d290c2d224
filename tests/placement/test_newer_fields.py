"""What Kubernetes has added since 1.34 is honoured, or refused by name."""

import pytest

from moorage.model.errors import BadInput
from tests.placement.support import explain
from tests.simulator.support import (
    GPU,
    by_name,
    claim,
    flavor,
    job,
    manifest,
    mounting,
    node,
    pod,
    queues,
    simulate,
    volume,
)
from tests.watcher.odd import REQUIRED, container

DUMPED = {"uid": "from-a-cluster"}


def feasible(*objects):
    return sorted(each["name"] for each in explain(*objects)["default/p"]["nodes"] if each["feasible"])


def nodes_of(*objects, **options):
    return {name: each["node"] for name, each in by_name(simulate(*objects, **options)["pods"]).items()}


@pytest.mark.parametrize(("operator", "nodes"), [("Gt", ["n950"]), ("Lt", ["n800"])])
def test_gt_and_lt_compare_the_taints_value_with_the_tolerations(operator, nodes):
    tainted = [
        node(f"n{value}", spec={"taints": [{"key": "sla", "value": value, "effect": "NoSchedule"}]})
        for value in ("800", "900", "950", "0950", "gold")
    ]
    tolerant = pod("p", spec={"tolerations": [{"key": "sla", "operator": operator, "value": "900"}]})
    assert feasible(tainted, tolerant) == nodes


@pytest.mark.parametrize("field", ["schedulingGroup", "workloadRef"])
def test_kubernetes_own_pod_groups_are_refused_by_name(field):
    with pytest.raises(BadInput, match=f"Moorage does not support spec.{field}"):
        simulate(node("n"), pod("p", spec={field: {"podGroupName": "workers"}}))


@pytest.mark.parametrize(
    ("feature", "spec"),
    [
        ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}),
        (
            "RestartAllContainersOnContainerExits",
            {"containers": [container(restartPolicyRules=[{"action": "RestartAllContainers"}])]},
        ),
        ("VolumeBindMountOptions", {"containers": [container(volumeMounts=[{"bindMountOptions": ["noexec"]}])]}),
    ],
)
def test_a_pod_goes_only_to_a_node_that_declares_what_it_needs(feature, spec):
    def declaring(name, *features, **options):
        made = node(name, **options)
        made["status"]["declaredFeatures"] = features
        return made

    nodes = [node("old"), declaring("other", "Another"), declaring("new", "Another", feature)]
    assert feasible(nodes, pod("p", spec=spec)) == ["new"]
    assert feasible(nodes, pod("p")) == ["new", "old", "other"]
    upgraded = declaring("old", feature, meta={"annotations": {"moorage.dev/simulate-update": "1m"}})
    assert nodes_of(node("old"), pod("p", spec=spec), upgraded) == {"p": "old"}


@pytest.mark.parametrize(("prevents", "nodes"), [(True, ["with"]), (False, ["unknown", "with", "without"])])
def test_a_driver_can_keep_its_pods_off_the_nodes_that_lack_it(prevents, nodes):
    storage = "storage.k8s.io/v1"
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    objects = [
        *map(node, ("with", "without", "unknown")),
        manifest(storage, "CSIDriver", "disk.example.com", spec={"preventPodSchedulingIfMissing": prevents}),
        manifest(storage, "CSINode", "with", spec={"drivers": [{"name": "disk.example.com"}]}),
        manifest(storage, "CSINode", "without", spec={"drivers": [{"name": "other.example.com"}]}),
        volume("v"),
        claim("c", spec={"volumeName": "v"}, meta=bound),
    ]
    assert feasible(objects, pod("p", spec=mounting("c"))) == nodes


def test_a_dumped_pod_with_an_unknown_value_is_named_and_takes_its_room_when_skipped():
    odd = pod("odd", 4, on="n", meta=DUMPED, spec={"tolerations": [{"operator": "Matches"}]})
    odd["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "protocol": "QUIC"}]
    with pytest.raises(BadInput, match=r"protocol: expected one of .*QUIC.*--skip-unsupported"):
        simulate(node("n"), odd, pod("p"))
    assert nodes_of(node("n"), odd, pod("p"), skip_unsupported=True) == {"odd": "n", "p": None}


def test_a_dumped_node_with_an_unknown_value_is_given_no_pod():
    odd = node("odd", meta=DUMPED, spec={"taints": [{"key": "a", "effect": "NoAdmit"}]})
    assert feasible(odd, node("usual"), pod("p", spec={"tolerations": [{"operator": "Exists"}]})) == ["usual"]


def admitted(*objects):
    result = simulate(flavor("f"), queues("q", {"f": {"cpu": 99, GPU: 99}}), *objects)
    return {each["name"].partition("-")[0]: each["node"] for each in result["pods"] if each["node"]}


def test_a_simulation_adds_a_resources_toleration_only_if_its_dump_shows_that_the_cluster_does():
    tainted = node("gpu", gpus=8, spec={"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]})
    tolerant = {"tolerations": [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]}
    work = job("train", "q", gpus=1), pod("bare", gpus=1)
    assert set(admitted(tainted, pod("old", gpus=1, on="gpu", spec=tolerant), *work)) == {"old"}
    dumped = pod("old", gpus=1, on="gpu", spec=tolerant, meta=DUMPED)
    assert set(admitted(tainted, dumped, *work)) == {"old", "train", "bare"}


def test_a_job_whose_template_names_a_node_waits_for_room_there_and_for_its_own_affinity():
    def only_on(*names):
        terms = [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": names}]}]
        return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}

    jobs = [
        job("elsewhere", "q", template={"nodeName": "small"} | only_on("large")),
        job("first", "q", cpu=12, template={"nodeName": "small"} | only_on("small", "large")),
        job("second", "q", cpu=12, template={"nodeName": "small"}),
    ]
    assert admitted(node("small", 16), node("large", 64), jobs) == {"first": "small"}
