"""AcceleratorPacking: what it beats, what it gives way to, and how it is configured."""

from collections import Counter
from pathlib import Path
from random import Random

import pytest
import yaml

from tests.config.documents import PREFERRED, off, on
from tests.placement.bench import PERF, Bench, counts, measured, plugin, profile, user, using
from tests.placement.support import explain, scheduler_config
from tests.simulator.support import GPU, ZONE, deployment, flavor, job, node, pod, pod_spec, queues, simulate

PACKING = "AcceleratorPacking"
HOSTNAME = "kubernetes.io/hostname"
WEB = {"matchLabels": {"app": "web"}}
# Packing prefers the first of these, and every other default score the second.
BUSY_AND_IDLE = (
    node("busy", 64, gpus=8, zone="a"),
    node("idle", 64, gpus=8, zone="b"),
    pod("running", 32, gpus=1, on="busy", labels={"app": "web"}),
)
# The same, for a pod that asks for no accelerator.
PLAIN_AND_IDLE = (node("busy", 64, zone="a"), BUSY_AND_IDLE[1], pod("running", 32, on="busy", labels={"app": "web"}))


def offering(name, resources, cpu=4):
    made = node(name, cpu)
    made["status"]["allocatable"] |= resources
    return made


def asking(name, resources, **options):
    made = pod(name, **options)
    made["spec"]["containers"][0]["resources"]["limits"] = resources
    return made


def bench_of(*objects):
    """A Bench has no API server to copy a container's limits into its requests."""
    for each in objects:
        for container in each.get("spec", {}).get("containers", ()):
            container["resources"]["requests"] |= container["resources"]["limits"]
    return Bench(*objects)


def best(*objects, config=None):
    """The node for the pod x, which must not be tied with another."""
    first, second, *_ = explain(*objects, config=config)["default/x"]["nodes"]
    assert first["total"] > second["total"]
    return first["name"]


def points(*objects, config=None):
    nodes = explain(*objects, config=config)["default/x"]["nodes"]
    return {each["name"]: each["scores"].get(PACKING) for each in nodes}


def starts(*objects):
    return {each["name"]: each["admittedAt"] for each in simulate(*objects)["workloads"]}


def test_small_jobs_leave_a_whole_node_for_a_large_one():
    documents = yaml.safe_load_all(Path(__file__).with_name("fragmented-gpus.yaml").read_text())
    assert starts(*documents)["whole-node"] == 60


@pytest.mark.parametrize("seed", range(12))
def test_small_jobs_take_no_more_nodes_than_they_need(seed):
    random = Random(seed)
    size, count = random.choice([4, 8, 16]), random.randint(3, 6)
    nodes = [
        node(f"n{i}", random.choice([64, 96, 224]), random.choice(["256Gi", "2Ti"]), gpus=size) for i in range(count)
    ]
    small = [
        job(f"small-{i}", "q", 1, random.randint(0, 4), f"{random.randint(0, 16)}Gi", gpus=1, submit=f"{i // 3}s")
        for i in range(random.randint(2, size * (count - 1)))
    ]
    whole = job("whole", "q", (size * count - len(small)) // size, 60, "250Gi", gpus=size, submit="1m", runtime="1h")
    quota = queues("q", {"f": {GPU: size * count, "cpu": 9999, "memory": "99Ti"}})
    assert starts(nodes, flavor("f"), quota, small, whole)["whole"] == 60


@pytest.mark.parametrize("seed", range(25))
def test_the_best_fit_beats_every_default_score(seed):
    random = Random(seed)
    objects, fit, wanted = [], {}, random.choice([1, 2])
    for name in "abcdef":
        size, cpu, memory = random.choice([2, 4, 8, 64]), random.randint(8, 200), random.randint(8, 2000)
        used = random.randint(0, size - wanted)
        made = node(name, cpu, f"{memory}Gi", gpus=size, zone=name)
        made["status"]["images"] = [{"names": ["app:latest"], "sizeBytes": 2**36}] * random.randint(0, 1)
        taken = random.choice([0, cpu - 8]), f"{random.choice([0, memory - 8])}Gi"
        objects += [made, pod(f"on-{name}", *taken, gpus=used, on=name)]
        fit[name] = size - used, not used
    asked = pod("x", random.randint(0, 8), f"{random.randint(0, 8)}Gi", gpus=wanted)
    assert fit[bench_of(*objects, asked).explain().nodes[0].name] == min(fit.values())


def test_a_partly_used_node_goes_before_an_empty_one_with_as_many_free():
    nodes = node("large", gpus=8), node("small", gpus=4), node("empty", gpus=8)
    assert best(*nodes, pod("running", 3, gpus=4, on="large"), pod("x", gpus=1)) == "large"


def test_only_the_kind_that_the_pod_asks_for_counts():
    mig = "nvidia.com/mig-1g.5gb"
    nodes = offering("a", {GPU: 1, mig: 7}), offering("b", {GPU: 8, mig: 3})
    assert (best(*nodes, asking("x", {mig: 1})), best(*nodes, asking("x", {GPU: 1}))) == ("b", "a")


def test_a_deployments_gpu_pods_are_not_spread_by_default():
    nodes = [node(name, 16, gpus=4, zone=name) for name in "abcd"]
    placed = counts(simulate(nodes, deployment("web", 6, template=pod_spec(4, gpus=1)))["pods"])
    assert sorted(placed.values()) == [2, 4]


def test_other_pods_take_an_accelerator_node_only_when_the_rest_are_full():
    nodes = node("gpu", 96, "1Ti", gpus=8), node("a", 4), node("b", 4)
    assert counts(simulate(*nodes, deployment("web", 9))["pods"]) == {"a": 4, "b": 4, "gpu": 1}


@pytest.mark.parametrize("when", ["DoNotSchedule", "ScheduleAnyway"])
@pytest.mark.parametrize("key", [ZONE, HOSTNAME])
def test_a_spread_constraint_wins_and_packing_goes_on_within_it(when, key):
    nodes = [node(f"{zone}{i}", 64, gpus=8, zone=zone) for zone in "ab" for i in range(2)]
    constraint = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": WEB}
    web = deployment("web", 12, template=pod_spec(gpus=1, topologySpreadConstraints=[constraint]))
    placed = counts(simulate(nodes, web)["pods"])
    assert Counter(name[0] for name in placed.elements()) == {"a": 6, "b": 6}
    assert sorted(placed.values()) == ([6, 6] if key == ZONE else [3, 3, 3, 3])


def preferring(*zones_and_weights):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": zones}]}}
        for zones, weight in zones_and_weights
    ]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


def near(kind, app):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}}


def resource_strategy(type):
    return [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": type}}}]


# The fields of the pod, and other objects.
STATED = {
    "node affinity": ({"spec": preferring((["b"], 1))}, []),
    "node affinity by one point in a hundred": ({"spec": preferring((["a", "b"], 99), (["b"], 1))}, []),
    "pod anti-affinity": ({"spec": near("podAntiAffinity", "web")}, []),
    "pod affinity": ({"spec": near("podAffinity", "db")}, [pod("db", on="idle", labels={"app": "db"})]),
    "another pod's affinity": ({"labels": {"app": "x"}}, [pod("db", on="idle", spec=near("podAffinity", "x"))]),
    "a profile's strategy": ({"meta": using()}, [profile(pluginConfig=resource_strategy("LeastAllocated"))]),
    "a profile's weight": ({"meta": using()}, [profile(plugins={"score": on(NodeResourcesFit=2)})]),
    "packing disabled": ({"meta": using()}, [profile(plugins={"multiPoint": off(PACKING)})]),
}
BOTH_KINDS_OF_POD = pytest.mark.parametrize(("cluster", "gpus"), [(BUSY_AND_IDLE, 1), (PLAIN_AND_IDLE, None)])


@BOTH_KINDS_OF_POD
@pytest.mark.parametrize(("fields", "others"), STATED.values(), ids=STATED)
def test_what_a_user_states_wins(cluster, gpus, fields, others):
    assert best(*cluster, *others, pod("x", gpus=gpus)) == "busy"
    assert best(*cluster, *others, pod("x", gpus=gpus, **fields)) == "idle"


@BOTH_KINDS_OF_POD
def test_a_soft_taint_wins_unless_it_is_tolerated(cluster, gpus):
    busy, *rest = cluster
    tainted = busy | {"spec": {"taints": [{"key": "k", "effect": "PreferNoSchedule"}]}}
    assert best(tainted, *rest, pod("x", gpus=gpus)) == "idle"
    assert best(tainted, *rest, pod("x", gpus=gpus, spec={"tolerations": [{"operator": "Exists"}]})) == "busy"


def test_a_policys_score_wins_and_is_followed_as_it_changes():
    nodes = measured("small", 1, gpus=1), measured("medium", 2, gpus=4), measured("large", 2, gpus=8)
    bench = bench_of(profile(**plugin("score", "NodeMetric", 1, annotation=PERF)), user(gpus=1), *nodes)
    assert bench.explain().nodes[0].name == "medium"
    bench.see(measured("large", 3, gpus=8))
    assert bench.explain().nodes[0].name == "large"


def test_accelerator_nodes_that_a_pod_cannot_use_change_nothing_for_it():
    tainted = node("gpu", gpus=8, spec={"taints": [{"key": GPU, "effect": "NoSchedule"}]})
    bench = Bench(tainted, node("a", zone="a"), node("b", zone="b"), pod("x", spec=preferring((["b"], 1))))
    assert bench.scores(PACKING) == {"a": 1000, "b": 1000}


def test_the_score_comes_and_goes_with_the_accelerators():
    bench = Bench(node("a"), node("b"), pod("x"))
    for gpus, expected in ((None, [None, None]), (8, [450, 1000]), (0, [None, None])):
        bench.see(node("a", gpus=gpus))
        assert bench.scores(PACKING) == dict(zip("ab", expected, strict=True))


ACCELERATORS = (
    *(GPU, "nvidia.com/gpu.shared", "nvidia.com/mig-3g.20gb", "amd.com/gpu", "amd.com/cpx_nps4", "gpu.intel.com/i915"),
    *("habana.ai/gaudi", "google.com/tpu", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"),
)
OTHER_DEVICES = (
    *("rdma/hca", "nvidia.com/hostdev", "vpc.amazonaws.com/efa", "vpc.amazonaws.com/pod-eni", "hugepages-2Mi"),
    *("devices.kubevirt.io/kvm", "github.com/fuse", "intel.com/sriov_netdevice"),
)


@pytest.mark.parametrize("resource", ACCELERATORS + OTHER_DEVICES)
def test_which_resources_are_accelerators(resource):
    bench = Bench(offering("large", {resource: 8}, cpu=64), node("plain"), pod("x"))
    assert bench.explain().nodes[0].name == ("plain" if resource in ACCELERATORS else "large")


@pytest.mark.parametrize(("field", "gpu_points"), [("resources", 1000), ("extraResources", 450)])
def test_the_list_of_accelerators_can_be_replaced_or_extended(field, gpu_points):
    listing = profile(pluginConfig=[{"name": PACKING, "args": {field: ["example.com/fpga-*"]}}])
    nodes = offering("fpga", {"example.com/fpga-a": 2}), node("gpu", gpus=8), node("plain")
    assert points(listing, *nodes, user()) == {"fpga": 450, "gpu": gpu_points, "plain": 1000}


def test_a_profile_that_enables_packing_weighs_it_against_the_resource_scores():
    for packing, fit, expected in ((10, 1, "busy"), (1, 50, "idle")):
        weights = profile(plugins={"score": on(NodeResourcesFit=fit, **{PACKING: packing})})
        assert points(weights, *BUSY_AND_IDLE, user(gpus=1)) == {"busy": 100 * packing, "idle": 42 * packing}
        assert best(weights, *BUSY_AND_IDLE, user(gpus=1)) == expected


def test_a_scheduler_configuration_packs_only_if_it_enables_the_plugin():
    objects = *BUSY_AND_IDLE, pod("x", gpus=1)
    assert points(*objects, config=scheduler_config()) == {"busy": None, "idle": None}
    assert points(*objects, config=scheduler_config(plugins={"multiPoint": on(PACKING)})) == {"busy": 1000, "idle": 420}


def test_default_constraints_that_a_configuration_lists_win():
    constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
    listed = [{"name": "PodTopologySpread", "args": {"defaultingType": "List", "defaultConstraints": [constraint]}}]
    config = scheduler_config(plugins={"score": on(PACKING)}, pluginConfig=listed)
    result = simulate(*BUSY_AND_IDLE[:2], deployment("web", 4, template=pod_spec(gpus=1)), config=config)
    assert counts(result["pods"]) == {"busy": 2, "idle": 2}


def test_packing_chooses_within_a_sample():
    nodes = [node(f"n{i}", gpus=1 + i % 8) for i in range(240)]
    bench = bench_of(profile(percentageOfNodesToScore=50), user(gpus=2), *nodes)
    bench.placer.cluster.sync()
    chosen = bench.placer.best_nodes(bench.state.pods["x"].shape)
    assert bench.placer.sweep.feasible == 120
    assert {bench.state.nodes[name].allocatable[GPU] for name in chosen} == {2}
