"""percentageOfNodesToScore."""

from collections import Counter

import pytest

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.sampling import nodes_to_score
from tests.benchmarks.clusters import ZONE, node_manifest, pod_manifest, shape, state_of
from tests.placement.support import explain, scheduler_config
from tests.simulator.support import node, pod

ZONES = ["large"] * 3500 + ["medium"] * 1200 + ["small"] * 300
POD = shape(pod_manifest("p", 100, 128))


@pytest.fixture(scope="module")
def state():
    nodes = [node_manifest(index) for index in range(len(ZONES))]
    for each, zone in zip(nodes, ZONES, strict=True):
        each["metadata"]["labels"][ZONE] = zone
    return state_of(nodes)


def placer_at(state, percentage, seed=0):
    placer = placer_for(state, Settings(profiles=(Profile(percentage_of_nodes_to_score=percentage),)), seed)
    placer.cluster.sync()
    return placer


def scored(placer, pod=POD):
    assert placer.best_nodes(pod)
    return [placer.cluster.table.nodes[row] for row in placer.sweep.points(kernel.Constant(0), 1)]


@pytest.mark.parametrize(
    ("nodes", "percentage", "wanted"),
    [(99, 10, 99), (200, 0, 100), (500, 0, 230), (1523, 0, 578), (5000, 0, 500), (15000, 0, 750), (500, 5, 100)],
)
def test_how_many_nodes_are_scored(nodes, percentage, wanted):
    assert nodes_to_score(nodes, percentage) == wanted


def test_each_pod_scores_500_nodes_and_ten_pods_reach_every_zone_and_node(state):
    placer = placer_at(state, 10)
    samples = [scored(placer) for _ in range(10)]
    assert [len(sample) for sample in samples] == [500] * 10
    assert placer.sweep.examined == 500, "the walk stops once it has enough"
    assert len({node.id for sample in samples for node in sample}) == 5000
    assert Counter(node.labels[ZONE] for sample in samples for node in sample) == Counter(ZONES)


def test_zones_are_taken_in_turn_while_they_last(state):
    placer = placer_at(state, 2)
    mixes = [sorted(Counter(node.labels[ZONE] for node in scored(placer)).values()) for _ in range(50)]
    assert mixes.count([33, 33, 34]) >= 8


def test_the_walk_goes_on_past_refused_nodes_until_it_has_enough(state):
    sample = scored(placer_at(state, 10), shape(pod_manifest("p", 100, 128, nodeSelector={ZONE: "medium"})))
    assert Counter(node.labels[ZONE] for node in sample) == {"medium": 500}


def test_a_lone_feasible_node_is_always_found(state):
    placer = placer_at(state, 10)
    for index in range(0, 5000, 37):
        name = f"node-{index}"
        assert placer.best_nodes(shape(pod_manifest("p", 1, 1, nodeSelector={"kubernetes.io/hostname": name}))) == [
            name
        ]
        placer.best_nodes(POD)


def test_scorers_start_at_different_places(state):
    assert len({scored(placer_at(state, 10, seed))[0].id for seed in range(4)}) == 4


def test_explain_sees_every_node():
    report = explain(node("n", copies=300), pod("p"), config=scheduler_config(percentageOfNodesToScore=5))
    assert sum(bool(each["scores"]) for each in report["default/p"]["nodes"]) == 300
