"""However many pods a tenant runs, each just within the limits, others' pods cost little and the memory comes back."""

import gc
import tracemalloc

import pytest

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.codec import encode_record
from moorage.model.quantity import LARGEST
from moorage.watcher.core import whole_cluster
from tests.simulator.support import (
    GPU,
    by_name,
    claim,
    flavor,
    logged,
    manifest,
    mounting,
    node,
    pod,
    pod_group,
    queues,
    simulate,
    storage_class,
)
from tests.watcher.conftest import Watched
from tests.watcher.odd import HOSTNAME, LIMITS, RECORD_BYTES, REQUIRED, container, host_ports, made_up, repelling

EVERYWHERE = {"namespaceSelector": {}}


class Scene(Watched):
    def __init__(self, nodes):
        settings = Settings(claim_every_pod=True)
        super().__init__(settings)
        self.placer = placer_for(self.state, settings, 0)
        self.step(*whole_cluster([]))
        self.see(*(node(f"n{n}", 1000, pods=1000) for n in range(nodes)))

    def step(self, *observations):
        records = super().step(*observations)
        self.placer.cluster.sync()
        return records

    def program(self, document):
        return self.placer.program(self.fact(document).shape)

    def feasible(self, document):
        return sorted(self.placer.ranked_nodes(self.fact(document).shape))


def running(count, terms, *, on="n0", namespace="unruly", **fields):
    return [
        pod(f"{namespace}-{n}", on=on, namespace=namespace, spec=repelling(terms, f"{namespace}{n}-", **fields))
        for n in range(count)
    ]


def test_the_terms_of_running_pods_cost_one_filter_for_each_label_that_nodes_have():
    scene = Scene(2)
    usual = len(scene.program(pod("p")).filters)
    scene.see(*running(40, 20, key=HOSTNAME, **EVERYWHERE), *running(40, 20, namespace="second", **EVERYWHERE))
    assert len(scene.program(pod("p")).filters) == usual + 1
    assert scene.feasible(pod("p")) == ["n1"]


def test_terms_past_a_namespaces_limit_stop_only_its_own_pods_and_only_while_they_last():
    scene, crowd = Scene(3), running(300, 20, key=HOSTNAME, **EVERYWHERE)
    scene.see(*crowd, *running(1, 1, on="n1", namespace="modest", key=HOSTNAME, **EVERYWHERE))
    assert scene.feasible(pod("p")) == ["n0", "n2"]
    assert "more than 10,000 keys and values" in scene.program(pod("own", namespace="unruly")).rejection.text
    for each in crowd[:100]:
        scene.delete(each)
    assert scene.feasible(pod("p")) == scene.feasible(pod("own", namespace="unruly")) == ["n2"]
    for each in crowd[100:]:
        scene.delete(each)
    assert scene.feasible(pod("p")) == scene.feasible(pod("own", namespace="unruly")) == ["n0", "n2"]


def test_any_number_of_terms_that_each_select_their_own_pods_are_all_honoured():
    def replica(n, **options):
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": f"app-{n}"}}}
        return pod(f"app-{n}", "1m", spec={"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}, **options)

    scene = Scene(6)
    scene.see(*(replica(n, on=f"n{n % 6}") for n in range(3000)))
    assert scene.feasible(pod("p", labels={"app": "app-2999"})) == ["n0", "n1", "n2", "n3", "n4"]


def test_a_pod_is_tested_against_only_so_many_of_the_budgets_that_may_select_it():
    def budget(name, **selector):
        return manifest("policy/v1", "PodDisruptionBudget", name, spec={"selector": selector})

    def selecting():
        return [each.id for each in scene.placer.cluster.budgets.selecting(shape)]

    scene = Scene(1)
    shape = scene.fact(pod("p", on="n0", labels={"app": "app-1999"})).shape
    scene.see(*(budget(f"own-{n}", matchLabels={"app": f"app-{n}"}) for n in range(2000)))
    assert selecting() == ["default/own-1999"]
    broad = [budget(f"wide-{n}", matchExpressions=[{"key": "app", "operator": "Exists"}]) for n in range(2000)]
    scene.see(*broad)
    assert len(selecting()) == 1000
    for each in broad:
        scene.delete(each)
    assert selecting() == ["default/own-1999"]


def test_a_pod_with_too_many_host_ports_to_list_conflicts_with_any():
    scene = Scene(2)
    scene.see(pod("greedy", on="n0", spec=host_ports(range(1, 5000))))
    assert (scene.feasible(pod("p", spec=host_ports([4999]))), scene.feasible(pod("plain"))) == (["n1"], ["n0", "n1"])


def test_a_resource_that_a_node_offers_late_counts_the_pods_that_already_hold_it():
    def with_gpus(count, **options):
        return pod(f"with-{count}", spec={"containers": [container(requests={GPU: count})]}, **options)

    scene = Scene(1)
    scene.see(with_gpus(3, on="n0"))
    scene.see(node("n0", gpus=4))
    assert (scene.feasible(with_gpus(1)), scene.feasible(with_gpus(2))) == (["n0"], [])


def test_amounts_too_large_to_add_exactly_leave_nothing_behind():
    scene, vast = Scene(2), [pod(f"vast-{n}", f"{LARGEST - n}m", LARGEST - n, on="n0") for n in range(3)]
    scene.see(pod("small", "1m", on="n0"), *vast)
    for each in (pod("small"), *vast):
        scene.placer.cluster.assume_eviction(each["metadata"]["name"], 1)
    assert scene.feasible(pod("p")) == ["n1"]
    for each in vast:
        scene.delete(each)
    resources = scene.placer.cluster.resources
    assert (resources.free("cpu", 0), resources.soon_free("cpu")[:2]) == (999_999, [1_000_000] * 2)


def _long_selector(n):
    values = [f"{n}-{each}" for each in range(8000)]
    terms = [{"matchExpressions": [{"key": HOSTNAME, "operator": "NotIn", "values": values}]}]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


@pytest.mark.parametrize(
    "spec",
    [
        lambda n: {"containers": [container(requests=made_up(5000, f"r{n}-"))]},
        lambda n: {"containers": [container(requests=made_up(63, f"r{n}-"))]},
        lambda n: repelling(2000, f"k{n}-"),
        lambda n: repelling(100, f"k{n}-"),
        lambda n: repelling(100, f"k{n}-", key=HOSTNAME),
        lambda n: host_ports(range(256 * n + 1, 256 * n + 257)),
        lambda n: LIMITS["requirements in all its selectors"][1](1000 - n),
        _long_selector,
    ],
    ids=["5000 resources", "resources", "2000 terms", "topology keys", "terms", "ports", "node terms", "values"],
)
def test_memory_that_pods_caused_is_freed_when_they_go(spec):
    scene = Scene(1000)
    scene.feasible(pod("plain"))
    pods = [pod(f"p{n}", on="n0" if n % 2 else None, spec=spec(n)) for n in range(8)]
    tracemalloc.start()
    try:
        for each in pods:
            if not scene.fact(each).shape.unsupported:
                scene.feasible(each)
            scene.feasible(pod("plain"))
        for each in pods:
            scene.delete(each)
        # The fold remembers its latest changes, up to a fixed number.
        scene.state.refusal_tracker.forget_changes()
        gc.collect()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 2**19
    assert peak < 2**25


def _watching_many(n):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": [f"{n}-{v:050}" for v in range(2000)]}]}
    return {"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": selector}]}}}


@pytest.mark.parametrize("on", [None, "n"], ids=["pending", "adopted"])
def test_no_decision_about_a_group_of_large_pods_is_too_large_for_a_record(on):
    members = [pod_group("g", "q", 1, size=12, first=n, on=on, spec=_watching_many(n))[0] for n in range(12)]
    entries = logged(node("n", 64), flavor("f"), queues("q", {"f": {"cpu": 64}}), members)
    records = [record for _, _, record in entries if record.fact]
    assert ("admission" if on else "refusal") in {record.tag for record in records}
    assert max(len(encode_record(record)[1]) for record in records) < RECORD_BYTES


@pytest.mark.parametrize(("count", "said"), [(64, None), (65, "more than 64 volume claims that are not bound")])
def test_a_pod_may_have_only_so_many_unbound_volume_claims(count, said):
    names = [f"c{n}" for n in range(count)]
    objects = node("n"), storage_class("s", wait=True), [claim(name, "s") for name in names]
    [result] = simulate(*objects, pod("p", spec=mounting(*names)))["pods"]
    assert said in result["message"] if said else result["node"] == "n"


def test_the_largest_numbers_that_a_pod_can_hold_stop_nothing():
    most = 2**31 - 1
    spread = [
        {"maxSkew": most, "minDomains": most, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"},
        {"maxSkew": most, "topologyKey": HOSTNAME, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}},
    ]
    pods = [
        pod("vast", LARGEST, LARGEST, gpus=LARGEST, priority=most),
        pod("lowest", LARGEST, on="a", priority=-most - 1, spec={"terminationGracePeriodSeconds": LARGEST}),
        pod("skewed", spec={"topologySpreadConstraints": spread}),
        pod("plain"),
    ]
    result = by_name(simulate(node("a"), node("b", gpus=1), pods)["pods"])
    assert [result[name]["node"] for name in ("vast", "skewed", "plain")] == [None, "b", "b"]
    assert f"Insufficient {GPU}" in result["vast"]["message"]
