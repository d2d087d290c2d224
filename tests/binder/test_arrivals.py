"""Pods that come slowly, come gated, or come for a second run of their group."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.model.queueing import Queueing
from tests.binder.support import (
    annotate,
    create,
    job_named,
    make_pods_slowly,
    nodes_of,
    pods_of,
    set_phase,
    starts,
    used,
    waiting,
)
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, pod_group, priority_class, queues

QUEUE = node("n", 8), flavor("f"), queues("q", {"f": {"cpu": 4}}, preemption={"withinClusterQueue": "LowerPriority"})
GATED = {"schedulingGates": [{"name": "example.com/data"}]}


def ungate(world, *pods):
    for each in pods:
        world.store.update(each, spec=replace(each.spec, scheduling_gates=()))


def test_the_deadline_for_pods_to_arrive_moves_on_while_they_keep_arriving():
    @scenario(*QUEUE, job("j", "q", 4), queueing=Queueing(arrival_deadline=60))
    async def _(world):
        make_pods_slowly(world, 50)
        world.start()
        await world.settle()
        assert (nodes_of(world, "j").count("n"), len(starts(world))) == (4, 1)


@pytest.mark.parametrize("loses_log", [False, True])
def test_a_job_whose_pods_stay_gated_gives_its_quota_back_and_queues_again_once_they_are_not(loses_log):
    @scenario(*QUEUE, job("j", "q", 2, 2, template=GATED), job("next", "q", cpu=4, submit="1s", runtime="2h"))
    async def _(world):
        world.start()
        await asyncio.sleep(31)
        assert (nodes_of(world, "next"), "scheduling gate" in waiting(world, "j")) == (["n"], True)
        if loses_log:
            world.lose_log()
        ungate(world, *pods_of(world, "j"))
        await asyncio.sleep(3600)
        assert (nodes_of(world, "j"), used(world), "quota" in waiting(world, "j")) == (["", ""], 4, True)
        await world.settle(7200)
        assert (nodes_of(world, "j"), used(world), waiting(world, "j")) == (["n", "n"], 4, "")
        assert [each.job.name for each in starts(world)] == ["j", "next"]


def test_it_takes_no_quota_while_any_pod_is_gated_and_can_still_be_put_on_hold():
    @scenario(*QUEUE, job("j", "q", 2, 2, template=GATED))
    async def _(world):
        world.start()
        await world.settle()
        ungate(world, pods_of(world, "j")[0])
        await world.settle()
        assert (used(world), len(starts(world)), job_named(world, "j").spec.suspend) == (0, 1, False)
        annotate(world, job_named(world, "j"), hold="true")
        await world.settle()
        assert (job_named(world, "j").spec.suspend, pods_of(world, "j")) == (True, [])


def test_gates_that_go_soon_cost_nothing():
    @scenario(*QUEUE, job("j", "q", 2, 2, template=GATED), job("next", "q", cpu=4, submit="1s"))
    async def _(world):
        world.start()
        await asyncio.sleep(20)
        ungate(world, *pods_of(world, "j"))
        await world.settle()
        assert (nodes_of(world, "j"), nodes_of(world, "next")) == (["n", "n"], [])


def test_gated_pods_come_back_on_the_flavor_whose_selector_they_have():
    pools = [each for name in "ab" for each in (node(name, labels={"p": name}), flavor(name, nodeLabels={"p": name}))]
    rival = job("next", "q", cpu=4, submit="1m", runtime="10m")

    @scenario(*pools, *queues("q", {"a": {"cpu": 4}, "b": {"cpu": 4}}), job("j", "q", template=GATED), rival)
    async def _(world):
        world.start()
        await asyncio.sleep(120)
        ungate(world, *pods_of(world, "j"))
        await world.settle()
        assert (nodes_of(world, "j"), len(starts(world))) == (["a"], 2)
        annotate(world, job_named(world, "j"), hold="true")
        await world.settle()
        assert job_named(world, "j").spec.template.spec.node_selector == {}


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize(
    "left", [["Succeeded"] * 3, ["Succeeded", "Succeeded", "Failed"], ["Succeeded", "Failed", "Failed"]]
)
def test_a_group_runs_again_whole_beside_what_is_left_of_its_last_run(left, stopped):
    """If Moorage is `stopped` meanwhile, it sees one run end and the next begin at once."""

    @scenario(*QUEUE, *pod_group("g", "q", 3))
    async def _(world):
        world.start()
        for run in (1, 2):
            await world.settle()
            if stopped:
                world.kill()
            for each, phase in zip(pods_of(world, "g")[-3:], left, strict=True):
                set_phase(world, each, phase)
            for index in range(3):
                await asyncio.sleep(1)
                assert all(each.status.phase != "Running" for each in pods_of(world, "g"))
                create(world, *pod_group("g", "q", 1, size=3, first=3 * run + index))
            if stopped:
                world.start()
            await world.settle()
            assert ([each.status.phase for each in pods_of(world, "g")[-3:]], used(world)) == (["Running"] * 3, 3)


def test_a_late_replacement_still_completes_a_group_and_counts_only_its_own_run():
    @scenario(*QUEUE, priority_class("high", 10), *pod_group("g", "q", 3))
    async def _(world):
        world.start()
        await world.settle()
        for each, phase in zip(pods_of(world, "g"), ["Succeeded", "Succeeded", "Failed"], strict=True):
            set_phase(world, each, phase)
        await asyncio.sleep(1)
        create(world, *pod_group("g", "q", 3, first=3))
        await world.settle()
        for each, phase in zip(pods_of(world, "g")[3:], ["Succeeded", "Failed", "Failed"], strict=True):
            set_phase(world, each, phase)
        await world.settle()
        create(world, *pod_group("g", "q", 2, size=3, first=6))
        await world.settle()
        assert ([each.status.phase for each in pods_of(world, "g")[6:]], used(world)) == (["Running"] * 2, 2)
