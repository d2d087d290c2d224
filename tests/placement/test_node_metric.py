"""NodeMetric ranks nodes by a number, and follows it."""

import pytest

from tests.placement.bench import PERF, Bench, counts, measured, plugin, profile, user
from tests.placement.support import run_explain, scheduler_config
from tests.simulator.support import deployment, node, pod, simulate

BY_PERF = plugin("score", "NodeMetric", annotation=PERF)


def test_it_sends_replicas_to_the_fastest_node_that_has_room_where_the_default_spreads_them():
    cluster = measured("slow", 10), measured("middling", 50), measured("fast", 90), deployment("web", 6)
    assert counts(simulate(*cluster)["pods"]) == {"slow": 2, "middling": 2, "fast": 2}
    config = scheduler_config(**plugin("score", "NodeMetric", 10, annotation=PERF))
    assert counts(simulate(*cluster, config=config)["pods"]) == {"fast": 4, "middling": 2}


@pytest.mark.parametrize(("prefer", "best", "worst"), [("Highest", "high", "low"), ("Lowest", "low", "high")])
def test_what_is_no_finite_number_ranks_after_the_worst_number(prefer, best, worst):
    malformed = {"missing": None, "text": "fast", "empty": "", "nan": "NaN", "inf": "inf", "minus-inf": "-1e999"}
    nodes = [measured(name, value) for name, value in (malformed | {"low": -1e308, "mid": 0, "high": 1e308}).items()]
    bench = Bench(profile(**plugin("score", "NodeMetric", 2, annotation=PERF, prefer=prefer)), user(), *nodes)
    assert bench.scores("NodeMetric") == dict.fromkeys(malformed, 0) | {best: 200, "mid": 100, worst: 2}


def test_it_scales_among_the_nodes_that_fit():
    nodes = measured("full", 10**9, cpu=0), measured("a", 1), measured("b", 2)
    assert Bench(profile(**BY_PERF), user(), *nodes).scores("NodeMetric") == {"a": 1, "b": 100}


@pytest.mark.parametrize("source", ["label", "annotation"])
def test_it_follows_the_number_without_waking_the_pods_that_wait(source):
    def rated(name, value, zone="z"):
        return (
            measured(name, value, zone=zone) if source == "annotation" else node(name, zone=zone, labels={PERF: value})
        )

    apart = {"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": {"app": "a"}}}
    lonely = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}}
    others = (
        pod("on", 2, on="a", labels={"app": "a"}),
        pod("too", 2, on="b"),
        user("big", cpu=3),
        pod("shy", spec=lonely),
    )
    bench = Bench(
        profile(**plugin("score", "NodeMetric", **{source: PERF})), user(), rated("a", "1"), rated("b", "2"), *others
    )
    assert bench.scores("NodeMetric") == {"a": 1, "b": 100}
    bench.refuse("big")
    bench.refuse("shy")
    bench.see(rated("a", "2.5"))
    assert bench.scores("NodeMetric") == {"a": 100, "b": 1}
    assert (bench.refused("big"), bench.refused("shy")) == (True, True)
    bench.see(rated("b", "2", zone="elsewhere"))
    assert (bench.refused("big"), bench.refused("shy")) == (True, False)


def test_explain_shows_the_profile_and_the_score():
    printed = run_explain(profile(**BY_PERF), user(), measured("a", 1), measured("b", 2))
    assert "the best is b" in printed
    assert "PlacementProfiles: p" in printed
    assert "NodeMetric" in printed
