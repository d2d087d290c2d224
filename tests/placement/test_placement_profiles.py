"""What a PlacementProfile changes in the scheduler, and what it may not."""

import msgspec
import pytest

from moorage.events.facts import Flaw
from moorage.model import profiles
from moorage.placement.profile import Profile
from tests.pipeline.world import scenario
from tests.placement.bench import PERF, Bench, measured, plugin, profile, user
from tests.simulator.support import manifest, node, pod

PACKING = [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]
CLUSTER = node("busy"), node("idle"), pod("on", 2, on="busy")


def disabling(point, *names):
    return {"plugins": {point: {"disabled": [{"name": name} for name in names]}}}


def test_an_edit_changes_the_next_placement_of_its_own_pods_only():
    bench = Bench(profile(), user(), pod("plain"), *CLUSTER)
    assert bench.explain().nodes[0].name == "idle"
    bench.see(profile(pluginConfig=PACKING, **disabling("score", "NodeResourcesBalancedAllocation")))
    assert (bench.explain().nodes[0].name, bench.explain("plain").nodes[0].name) == ("busy", "idle")


def test_profiles_apply_left_to_right_over_the_scheduler_profile():
    base = Profile(scores=(("NodeResourcesFit", 7), ("TaintToleration", 3)))
    on, off = (
        profile("on", **plugin("score", "NodeMetric", 5, annotation=PERF)),
        profile("off", **disabling("score", "*")),
    )
    light = profile("light", **disabling("multiPoint", "TaintToleration"))
    pods = user("x", "off, on"), user("y", "on,off"), user("z", "on,light")
    bench = Bench(on, off, light, *pods, measured("a", 1), measured("b", 2), profiles=(base,))
    assert bench.explain("x").nodes[0].scores == {"NodeMetric": 500}
    assert bench.explain("y").nodes[0].scores == {}
    assert bench.explain("z").nodes[0].scores == {"NodeResourcesFit": 7 * 86, "NodeMetric": 500}


def test_sampling_is_set_for_each_profile():
    bench = Bench(profile(percentageOfNodesToScore=50), user(), pod("plain"), *(node(f"n{i}") for i in range(220)))
    bench.placer.cluster.sync()
    for name, scored in (("x", 110), ("plain", 220)):
        bench.placer.best_nodes(bench.state.pods[name].shape)
        assert bench.placer.sweep.feasible == scored


def test_a_profile_that_selects_a_refused_pod_gives_it_another_try():
    bench = Bench(pod("x", labels={"app": "a"}), node("a", spec={"taints": [{"key": "k", "effect": "NoSchedule"}]}))
    bench.refuse()
    bench.see(profile(podSelector={"matchLabels": {"app": "a"}}, **disabling("filter", "TaintToleration")))
    assert not bench.refused()
    assert bench.feasible() == {"a"}


def test_preemption_can_be_disabled():
    bench = Bench(
        profile(**disabling("postFilter", "*")), user(priority=9), node("a", 1), pod("on", on="a", priority=0)
    )
    assert "Insufficient cpu" in bench.refuse()


def fit_args(**args):
    return {"pluginConfig": [{"name": "NodeResourcesFit", "args": args}]}


MISTAKES = [
    (disabling("filter", "NodeResourcesFit"), "spec.plugins: NodeResourcesFit cannot be disabled"),
    (disabling("multiPoint", "NodePorts"), "NodePorts cannot be disabled"),
    (
        disabling("filter", "*"),
        "NodeResourcesFit, NodePorts, NodeVolumeLimits, VolumeRestrictions, VolumeBinding cannot",
    ),
    (disabling("multiPoint", "*"), "NodeResourcesFit, NodePorts"),
    (disabling("preFilter", "NodeResourcesFit"), "NodeResourcesFit is enabled at filter but not at preFilter"),
    (fit_args(ignoredResources=["nvidia.com/gpu"]), "args.ignoredResources: NodeResourcesFit cannot ignore"),
    (fit_args(ignoredResourceGroups=["nvidia.com"]), "args.ignoredResourceGroups: NodeResourcesFit cannot ignore"),
    (disabling("score", "ImageLocalty"), "did you mean ImageLocality?"),
    (plugin("score", "NodeMetrik"), "did you mean NodeMetric?"),
    (plugin("filter", "NodeMetric", label="a"), "NodeMetric has no filter; it runs at score"),
    (plugin("score", "NodeMetric", -1, label="a"), "negative weight of NodeMetric"),
    (plugin("score", "NodeMetric", label="a", prefer="Best"), "prefer"),
    (plugin("score", "NodeMetric", label="a", annotation="a"), "give either label or annotation"),
    ({"plugins": {"score": {"enabled": [{"name": "NodeMetric"}]}}}, "give either label or annotation"),
    (plugin("score", "NodeMetric", annotation="kubectl.kubernetes.io/last-applied-configuration"), "may not read"),
    ({"replicas": {"groupBy": ["a b"], "targets": [{"nodeName": "a", "count": 1}]}}, "spec.replicas.groupBy[0]"),
]


@pytest.mark.parametrize(("spec", "saying"), MISTAKES)
def test_a_flawed_profile_is_refused_by_name_and_its_pods_wait_until_it_is_mended(spec, saying):
    bench = Bench(profile(**spec), user(), node("a"))
    message = bench.refuse()
    assert message.startswith("the PlacementProfile 'p' is not used: ")
    assert saying in message
    assert [type(record.fact) for record in bench.see(profile())].count(Flaw) == 0
    assert not bench.refused()
    assert bench.feasible() == {"a"}


def test_a_pod_waits_until_its_namespace_may_use_the_profile():
    bench = Bench(profile(namespaceSelector={"matchLabels": {"tier": "gold"}}), user(), node("a"))
    assert bench.refuse() == "namespace default may not use the PlacementProfile 'p'"
    bench.see(manifest("v1", "Namespace", "default", labels={"tier": "gold"}))
    assert not bench.refused()
    assert bench.feasible() == {"a"}


def test_a_pod_whose_profile_has_gone_says_so_and_is_bound_when_it_is_back():
    @scenario(profile(), user(), node("a"))
    async def _(world):
        (made,) = world.store.all(profiles.PlacementProfile)
        world.store.remove(made)
        world.start()
        await world.settle()
        assert world.pod("x").status.condition("PodScheduled").message == "there is no PlacementProfile 'p'"
        world.store.create(msgspec.convert(profile(), profiles.PlacementProfile))
        await world.settle()
        assert world.nodes_by_pod() == {"x": "a"}
