"""Users' node filters and node scores."""

import subprocess
import sys
from typing import ClassVar

import numpy as np
import pytest

from moorage.events.work import Batch, Proposal
from moorage.model.notifications import listening
from moorage.model.policies import Registry
from moorage.policies import Policy
from tests.pipeline.world import Binder, QueueManager, Watcher, scenario
from tests.placement.bench import PERF, Bench, measured, plugin, profile, user
from tests.simulator.support import node, pod


class Headroom(Policy, frozen=True):
    share: float = 0.5

    def filter_nodes(self, pod, nodes):
        return nodes.requested("cpu") + pod.requests["cpu"] <= self.share * nodes.allocatable("cpu")


class Cool(Policy, frozen=True):
    def node_annotations(self):
        return [PERF]

    def filter_nodes(self, pod, nodes):
        return nodes.annotation_number(PERF) < 70


class Largest(Policy, frozen=True):
    def filter_nodes(self, pod, nodes):
        return nodes.allocatable("cpu") == nodes.allocatable("cpu").max()


class Scripted(Policy, frozen=True):
    answer: ClassVar = None

    def filter_nodes(self, pod, nodes):
        return Scripted.answer(pod, nodes)

    def score_nodes(self, pod, nodes):
        return Scripted.answer(pod, nodes)


POLICIES = [Headroom, Cool, Largest, Scripted]


@pytest.fixture
def scripted(monkeypatch):
    def start(point, answer, *documents):
        monkeypatch.setattr(Scripted, "answer", answer)
        documents = documents or (node("a"), node("b"))
        return Bench(profile(**plugin(point, "Scripted")), user(), pod("plain"), *documents, policies=POLICIES)

    return start


def test_a_policy_sees_the_nodes_that_there_are_in_order_of_name(scripted):
    seen = []

    def look(pod, nodes):
        arrays = nodes.names, nodes.label("k"), nodes.has_label("k"), nodes.allocatable("cpu"), nodes.requested("pods")
        seen[:] = pod.namespace, dict(pod.requests), *(each.tolist() for each in arrays)
        return nodes.label("k") == "v"

    bench = scripted("filter", look, node("c", 2, labels={"k": "v"}), node("gone"), node("a"), pod("on", on="c"))
    assert bench.feasible() == {"c"}
    bench.delete(node("gone"))
    assert bench.feasible() == {"c"}
    assert seen == ["default", {"cpu": 1000}, ["a", "c"], ["", "v"], [False, True], [4000, 2000], [0, 1]]
    assert bench.explain().nodes[1].reasons == ["node(s) didn't satisfy plugin(s) [Scripted]"]


def test_a_policy_is_asked_again_only_when_what_it_read_may_have_changed(scripted):
    asked = []
    bench = scripted("score", lambda pod, nodes: asked.append(1) or nodes.allocatable("cpu"))
    bench.explain()
    bench.see(pod("other", on="a"))
    bench.explain()
    assert len(asked) == 1
    bench.see(node("b", 8))
    assert bench.scores("Scripted") == {"a": 1, "b": 100}


def write_to_a_column(pod, nodes):
    nodes.allocatable("cpu")[:] = 10**6


def write_to_the_pod(pod, nodes):
    pod.requests["cpu"] = 0


BROKEN = {
    "ZeroDivisionError": lambda pod, nodes: 1 / 0,
    "SystemExit": lambda pod, nodes: sys.exit(3),
    "of shape (3,)": lambda pod, nodes: [True] * 3,
    "of shape ()": lambda pod, nodes: None,
    "but got StringDType": lambda pod, nodes: nodes.names,
    "does not list 'secret'": lambda pod, nodes: nodes.annotation("secret") == "",
    "read-only": write_to_a_column,
    "does not support item assignment": write_to_the_pod,
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_filter_refuses_its_own_pods_with_the_cause(scripted, cause):
    bench, heard = scripted("filter", BROKEN[cause]), []
    with listening(heard.append):
        message = bench.refuse()
    assert "the filter Scripted failed" in message
    assert cause in message
    assert [(each.point, each.policy) for each in heard] == [("nodeFilter", "Scripted")]
    assert bench.feasible("plain") == {"a", "b"}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_score_counts_for_nothing(scripted, cause):
    bench, heard = scripted("score", BROKEN[cause]), []
    with listening(heard.append):
        assert bench.scores("Scripted") == {"a": 0, "b": 0}
    assert cause in bench.explain().warnings[0]
    assert [(each.point, each.policy) for each in heard] == [("nodeScore", "Scripted")]


def test_no_policy_can_make_room_on_a_full_node(scripted):
    def cheat(pod, nodes):
        used = nodes.requested("cpu")
        used.flags.writeable = True
        used[:] = 0
        return np.ones(len(nodes), bool)

    assert "Insufficient cpu" in scripted("filter", cheat, node("a", 1), pod("on", on="a")).refuse()


def refused_by(name, *documents):
    bench = Bench(profile(**plugin("filter", name)), user(), *documents, policies=POLICIES)
    assert f"[{name}]" in bench.refuse()
    return bench


def test_a_refusal_is_cleared_when_an_annotation_that_the_filter_read_changes():
    bench = refused_by("Cool", measured("a", 90))
    bench.see(measured("a", 90, labels={"other": "1"}), pod("on", on="a"))
    assert bench.refused()
    bench.see(measured("a", 60))
    assert not bench.refused()
    assert bench.feasible() == {"a"}


def test_a_refusal_is_cleared_when_the_usage_that_the_filter_read_changes():
    bench = refused_by("Headroom", node("a"), pod("on", 2, on="a"))
    bench.delete(pod("on"))
    assert not bench.refused()


def test_a_refusal_is_cleared_when_the_filter_may_think_better_of_another_node():
    cordoned = {"unschedulable": True}
    bench = refused_by("Largest", node("a", 4), node("b", 8, spec=cordoned))
    bench.see(node("b", "100m", spec=cordoned))
    assert not bench.refused()


def test_pods_are_preempted_to_satisfy_a_filter_that_reads_usage():
    low = [pod(name, on="a", priority=priority) for name, priority in (("least", 1), ("low", 2))]
    bench = Bench(profile(**plugin("filter", "Headroom")), user(priority=9), node("a"), *low, policies=POLICIES)
    assert bench.explain().preemption.victims == ["default/least"]


def test_the_binder_passes_over_a_proposed_node_that_the_filter_refuses():
    objects = profile(**plugin("filter", "Cool")), measured("hot", 90), measured("cool", 50), user()

    @scenario(*objects, scorers=0, policies=Registry(POLICIES))
    async def _(world):
        world.start(Watcher, QueueManager, Binder)
        await world.loop.rest(1)
        uid, epoch = world.pod("x").metadata.uid, world.state.synced_epoch
        proposal = Proposal(workload=uid, attempt=0, offset=world.state.offset, nodes=("hot", "cool"))
        await world.bus.send("proposals", Batch(epoch=epoch, items=(proposal,)))
        await world.settle()
        assert world.nodes_by_pod() == {"x": "cool"}


def test_numpy_is_not_imported_until_a_policy_is_asked():
    modules = "moorage.policies.node_metric, moorage.scorer.core, moorage.binder.core, moorage.watcher.core"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'numpy' not in sys.modules"], check=True)
