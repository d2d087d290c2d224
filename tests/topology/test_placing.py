"""Where a gang goes when it asks for topology, through `moorage simulate`."""

import pytest

from moorage.solver.clearing import Clearing
from tests.placement.support import scheduler_config
from tests.simulator.support import (
    GPU,
    by_name,
    claim,
    controller,
    flavor,
    job,
    manifest,
    mounting,
    node,
    pod,
    pod_group,
    queues,
    simulate,
    storage_class,
    volume,
)
from tests.topology.support import (
    BLOCK,
    HOST,
    OURS,
    RACK,
    Bench,
    asking,
    gang,
    host,
    hosts,
    racked_queues,
    ranked,
    topology,
)

QUOTA = {"cpu": 1000, GPU: 1000}
OWN = {"labelSelector": {"matchLabels": {"app": "j"}}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def placed(*objects, name="j"):
    return ranked(simulate(*objects, racked_queues()), name)


def message(*objects, **options):
    workload = by_name(simulate(*objects, **options)["workloads"])["j"]
    assert workload["state"] == "Pending"
    return workload["message"]


@pytest.mark.parametrize("prefix", ["moorage.dev", "kueue.x-k8s.io"])
def test_a_required_rack_is_the_tightest_that_holds_the_gang(prefix):
    nodes = hosts("a1x a1y a2x a2y a2z b1w b1x b1y b1z")
    assert placed(nodes, gang("j", 3, asking(RACK, prefix=prefix))) == ["a2x", "a2y", "a2z"]


def test_one_rack_name_in_two_blocks_is_two_racks():
    assert placed(hosts("a1x b1x"), gang("j", 2, asking(RACK))) == []


def test_the_block_is_chosen_by_its_racks_and_not_by_its_room():
    nodes = hosts("a1x a2x a3x a4x b1x b1y b2x b2y b3x")
    assert placed(nodes, gang("j", 4, asking(BLOCK, RACK))) == ["b1x", "b1y", "b2x", "b2y"]


def test_a_required_level_holds_beside_a_preferred_one():
    nodes = hosts("a1x a2x b1x b2x")
    assert placed(nodes, gang("j", 3, asking(BLOCK, RACK))) == []
    assert len(placed(nodes, gang("j", 3, asking(preferred=RACK)))) == 3


def test_an_empty_rack_is_kept_whole_though_daemons_run_there():
    daemons = controller("DaemonSet", "agent")
    nodes = hosts("a1x a1y a2x a2y a2z"), pod("busy", gpus=1, on="a2z")
    assert placed(*nodes, daemons, gang("j", 2, asking(RACK), submit="1m")) == ["a2x", "a2y"]


def test_slices_and_their_layers():
    nodes = [host("a1x", 3), host("a1y", 3), host("a2x", 5), host("a2y", 1), host("a3x", 3)]
    wanted = asking(BLOCK, slices=[(RACK, 4), (HOST, 2)])
    assert placed(nodes, gang("j", 8, wanted, gpus=1)) == ["a1x"] * 2 + ["a1y"] * 2 + ["a2x"] * 4
    assert placed(nodes, gang("j", 12, wanted, gpus=1)) == []


def test_a_last_slice_that_is_short_has_a_place_and_the_last_ranks():
    nodes = hosts("a1x a2x a2y")
    assert placed(nodes, gang("j", 3, asking(slices=[(RACK, 2)]))) == ["a2x", "a2y", "a1x"]


def test_a_job_that_can_shrink_gets_the_largest_rack():
    assert placed(hosts("a1x a2x a2y a2z b1x b1y"), gang("j", 5, asking(RACK), min_pods=2))[:3] == ["a2x", "a2y", "a2z"]


def member(index, gpus, annotations, size):
    labels = {"moorage.dev/pod-group-pod-index": str(index)}
    return pod_group("j", "q", 1, size=size, first=index, gpus=gpus, labels=labels, meta={"annotations": annotations})


def test_a_leader_shares_the_rack_of_its_workers_and_is_next_to_rank_one():
    wanted = asking(RACK, group="g")
    group = [member(index, 8 if index else 4, wanted, 3) for index in (2, 0, 1)]
    nodes = hosts("a1x a1y a2x a2y"), host("a2z", 4), host("a3x", 4)
    assert placed(*nodes, *group) == ["a2z", "a2x", "a2y"]


def test_nodes_that_are_tainted_unlabelled_not_ready_or_cordoned_are_left_out():
    tainted = host("a1y", spec={"taints": [{"key": "repair", "effect": "NoSchedule"}]})
    unlabelled = node("loose", 96, gpus=64, labels={BLOCK: "a"})
    down = host("a1z")
    down["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    unfit = tainted, unlabelled, down, host("a1w", spec={"unschedulable": True})
    assert placed(hosts("a1x a2x a2y a2z"), *unfit, gang("j", 2, asking(preferred=RACK))) == ["a2x", "a2y"]


def test_anti_affinity_between_its_own_pods_is_honoured():
    apart = {"affinity": {"podAntiAffinity": {REQUIRED: [OWN | {"topologyKey": HOST}]}}}
    found = placed(hosts("a1x a1y a2x a2y a2z"), gang("j", 3, asking(RACK), gpus=1, template=apart))
    assert found == ["a2x", "a2y", "a2z"]


WIDE_RULES = {
    "one to a rack": {"affinity": {"podAntiAffinity": {REQUIRED: [OWN | {"topologyKey": RACK}]}}},
    "spread over racks": {
        "topologySpreadConstraints": [OWN | {"topologyKey": RACK, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    },
}


@pytest.mark.parametrize("rule", WIDE_RULES)
def test_a_block_with_too_few_racks_is_passed_over_without_trying_all_its_layouts(rule):
    racks = {"a": "123456789", "b": "123456789XYZ"}
    nodes = [
        host(f"{block}{rack}{name}".lower(), 2 + name) for block in racks for rack in racks[block] for name in range(4)
    ]
    found = placed(nodes, gang("j", 12, asking(BLOCK), gpus=1, template=WIDE_RULES[rule]))
    assert [name[:2] for name in found] == [f"b{rack}" for rack in racks["b"].lower()]


@pytest.mark.parametrize("key", [HOST, RACK])
@pytest.mark.parametrize(
    ("selector", "disabled"),
    [({"labelSelector": {}}, []), (OWN, [{"name": "PodTopologySpread"}])],
    ids=["empty selector", "filter turned off"],
)
def test_a_spread_that_refuses_no_node_does_not_limit_a_domain(key, selector, disabled):
    spread = selector | {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spreading = gang("j", 8, asking(RACK), gpus=1, template={"topologySpreadConstraints": [spread]})
    config = scheduler_config(plugins={"filter": {"disabled": disabled}})
    result = simulate(host("a1x"), host("a2x", 1), spreading, racked_queues(), config=config)
    assert ranked(result, "j") == ["a1x"] * 8


def test_affinity_to_another_pod_chooses_the_rack():
    term = {"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": BLOCK}
    near, cache = {"affinity": {"podAffinity": {REQUIRED: [term]}}}, pod("cache", on="b2x", labels={"app": "cache"})
    assert placed(hosts("a1x a1y b1x b1y b2x"), cache, gang("j", 2, asking(RACK), template=near)) == ["b1x", "b1y"]


def test_slices_take_turns_to_honour_a_spread_over_blocks():
    spread = OWN | {"topologyKey": BLOCK, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spreading = gang("j", 8, asking(slices=[(HOST, 4)]), gpus=1, template={"topologySpreadConstraints": [spread]})
    assert placed(hosts("a1x b1x"), spreading) == ["a1x"] * 4 + ["b1x"] * 4


def disk_in(block, name, **spec):
    term = {"matchExpressions": [{"key": BLOCK, "operator": "In", "values": [block]}]}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return volume(name, "local", spec=spec)


@pytest.mark.parametrize("others", ["", "c"], ids=["one volume", "a second in too small a block"])
def test_a_volume_chooses_the_block(others):
    disks = [disk_in(block, f"disk-{block}") for block in "b" + others]
    storage = storage_class("local", provisioner="kubernetes.io/no-provisioner", wait=True), disks, claim("d", "local")
    found = placed(hosts("a1x a1y b1x b2x c1x"), *storage, gang("j", 2, asking(BLOCK), template=mounting("d")))
    assert found == ["b1x", "b2x"]


def two_flavors(**specs):
    flavors = [flavor(name, nodeLabels={BLOCK: name}, **spec) for name, spec in specs.items()]
    return [topology(), topology("flat", [HOST]), *flavors, *queues("q", dict.fromkeys(specs, QUOTA))]


def flavor_of(*objects):
    return by_name(simulate(*objects)["workloads"])["j"]["flavors"].get("cpu")


NET = {"topologyName": "net"}


def test_the_next_flavor_is_taken_when_one_has_no_rack_free():
    assert flavor_of(hosts("a1x a2x b1x b1y"), two_flavors(a=NET, b=NET), gang("j", 2, asking(RACK))) == "b"


@pytest.mark.parametrize("first", [{}, {"topologyName": "flat"}], ids=["no topology", "no such level"])
def test_a_flavor_without_the_level_is_skipped(first):
    assert flavor_of(hosts("a1x b1x"), two_flavors(a=first, b=NET), gang("j", 1, asking(RACK))) == "b"


def test_work_that_does_not_ask_gets_a_topology_only_where_there_is_nothing_else():
    assert flavor_of(hosts("a1x b1x"), two_flavors(a=NET, b={}), job("j", "q", gpus=8)) == "b"
    assert placed(hosts("a1x a2x b1x b1y"), gang("j", 2, {})) == ["b1x", "b1y"]


def test_a_leader_gets_the_flavor_of_its_workers():
    group = [member(index, 8 if index else 1, asking(RACK, group="g"), 2) for index in (0, 1)]
    assert flavor_of(host("a1x", 1), hosts("b1x b1y"), two_flavors(a=NET, b=NET), *group) == "b"


def test_a_refusal_names_the_nearest_rack_what_it_lacks_and_only_its_own_namespaces_work():
    theirs = queues("theirs", {"racks": QUOTA}, namespace="other"), manifest("v1", "Namespace", "other")
    on = {"nodeSelector": {RACK: "2"}}
    running = job("secret", "theirs", gpus=8, namespace="other", template=on), job("mine", "q", gpus=8, template=on)
    waiting = gang("j", 4, asking(RACK), submit="1m")
    assert message(hosts("a1x a2v a2w a2x a2y a2z"), racked_queues(), *theirs, *running, waiting) == (
        "flavor racks: no rack has room for 4 pods: the nearest, a/2, has room for 3 and lacks room for 1 more "
        "(8 nvidia.com/gpu); it holds 1 pod of ClusterQueue theirs, 1 pod of default/mine"
    )


REFUSALS = {
    "Even empty, none has room for more than 2": (hosts("a1x a1y a2x"), asking(RACK)),
    "no room for 3 pods in slices of 2 to a rack: it has room for 1": (hosts("a1x a2x"), asking(slices=[(RACK, 2)])),
    "no node has all the labels of Topology net": ([node("n", gpus=64)], asking(RACK)),
    "its Topology net has no level row": (hosts("a1x"), asking("row")),
    "the level block is wider than rack": (hosts("a1x"), asking(RACK, BLOCK)),
    "the level block is wider than kubernetes.io/hostname": (hosts("a1x"), asking(HOST, slices=[(BLOCK, 1)])),
}


@pytest.mark.parametrize("expected", REFUSALS)
def test_other_refusals(expected):
    nodes, annotations = REFUSALS[expected]
    assert expected in message(nodes, racked_queues(), gang("j", 3, annotations))


HELP = {
    "a pod leaves": [host("a1y"), pod("busy", gpus=8, on="a1y", runtime="1h")],
    "a node joins": [host("a1y", submit="1h")],
    "a node is labelled": [
        node("a1y", 96, gpus=8),
        host("a1y", meta={"annotations": {"moorage.dev/simulate-update": "1h"}}),
    ],
}


@pytest.mark.parametrize("change", HELP)
def test_a_refusal_is_cleared_by_what_could_help(change):
    result = simulate(hosts("a1x a2x"), HELP[change], racked_queues(), gang("j", 2, asking(RACK)))
    assert (ranked(result, "j"), result["workloads"][0]["admittedAt"]) == (["a1x", "a1y"], 3600)


def test_a_queue_waits_for_its_topology():
    late = topology()
    late["metadata"]["annotations"] = {"moorage.dev/simulate-submit": "1h"}
    objects = hosts("a1x"), late, racked_queues()[1:], gang("j", 1, asking(RACK))
    assert "Topology net of ResourceFlavor racks does not exist" in message(*objects, until="1m")
    assert simulate(*objects)["workloads"][0]["admittedAt"] == 3600


def small(name, on, priority=0, gpus=8, pods=1):
    where = {"nodeSelector": {HOST: on} if len(on) == 3 else {BLOCK: on[0], RACK: on[1]}}
    return job(name, "q", pods, gpus=gpus, priority_class=f"p{priority}", template=where)


def evicted(*objects, quota=10**6):
    result = simulate(*objects, racked_queues(quota), until="10m")
    return ranked(result, "j"), sorted(each["name"] for each in result["workloads"] if each["evictions"])


def urgent(pods, annotations, **options):
    return gang("j", pods, annotations, priority_class="p5", submit="1m", **options)


def test_preemption_clears_the_rack_that_loses_least():
    # Rack 1 has the cheapest node, and rack 2 the lowest priorities but one that may not go.
    running = small("a", "a1x", gpus=1), small("b", "a1y"), small("c", "a2x"), small("d", "a2y", 9)
    cheap = small("e", "a3x", gpus=3), small("f", "a3y", gpus=3)
    nodes = hosts("a1x a1y a2x a2y a3x a3y")
    assert evicted(nodes, *running, *cheap, urgent(2, asking(RACK))) == (["a3x", "a3y"], ["e", "f"])


def test_a_gang_that_is_a_victim_counts_once_and_in_full():
    nodes = hosts("a1x a1y a2x a2y a3x a3y a3z")
    running = small("pair", "a1", gpus=5, pods=2), small("a", "a2x", gpus=6), small("b", "a2y", gpus=6)
    assert evicted(nodes, *running, small("wide", "a3", gpus=5, pods=3), urgent(2, asking(RACK)))[1] == ["pair"]


def test_victims_for_quota_are_those_that_also_clear_a_rack():
    running = [small(name, name) for name in ("a1x", "a2x", "a1y", "a3x")]
    found = evicted(hosts("a1x a1y a2x a3x"), running, urgent(2, asking(RACK)), quota=32)
    assert found == (["a1x", "a1y"], ["a1x", "a1y"])


def test_nobody_is_evicted_if_no_rack_can_be_cleared():
    running = small("a", "a1x"), small("b", "a1y", 9), small("c", "a2x"), small("d", "a2y", 9)
    assert evicted(hosts("a1x a1y a2x a2y"), *running, urgent(2, asking(RACK))) == ([], [])


def test_nobody_is_evicted_for_a_preference():
    found = evicted(hosts("a1x a1y a2x"), small("a", "a1x"), urgent(2, asking(preferred=RACK)))
    assert found == (["a1y", "a2x"], [])


def test_full_nodes_with_no_victim_are_not_priced(monkeypatch):
    priced, obstacles = set(), Clearing.obstacles

    def noting(self, shape, node, *rest):
        priced.add(node)
        return obstacles(self, shape, node, *rest)

    monkeypatch.setattr(Clearing, "obstacles", noting)
    bench = Bench(*racked_queues(), *hosts("a1x a1y"))
    bench.run("low", 0, ["a1x"], 8)
    # So many nodes that the search does not go on to try every layout.
    for index in range(200):
        bench.see(host(f"b{index}"))
        bench.run(f"high-{index}", 9, [f"b{index}"], 8)
    bench.adopt()
    bench.see(gang("j", 2, asking(RACK), priority_class="p5", template=OURS, spec={"suspend": True}))
    [workload] = bench.state.pending
    [proposal] = bench.work(workload, bench.cores()[:2])
    assert (sorted(proposal.nodes), proposal.plan.victims, priced) == (["a1x", "a1y"], ("uid-low",), {"a1x", "a1y"})


def test_each_slice_gets_a_rack_cleared():
    running = [small(name, name, 3 * (name == "a1x")) for name in ("a1x", "a2x", "a2y", "a3x", "a4x")]
    found = evicted(hosts("a1x a1y a2x a2y a3x a3y a4x"), running, urgent(4, asking(slices=[(RACK, 2)])))
    assert found == (["a2x", "a2y", "a3x", "a3y"], ["a2x", "a2y", "a3x"])
