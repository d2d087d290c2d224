"""Pods that are deleted while their workload runs, on nodes that work and on nodes that have died."""

import asyncio

import pytest

from moorage.events.writes import DeletePod
from moorage.model.cluster import Node
from moorage.model.controllers import Job
from tests.binder.support import (
    annotate,
    create,
    delete,
    edit_spec,
    events,
    job_named,
    nodes_of,
    pods_of,
    set_ready,
    used,
    waiting,
)
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, pod, pod_group, priority_class, queues

QUEUE = flavor("f"), queues("q", {"f": {"cpu": 4}}, preemption={"withinClusterQueue": "LowerPriority"})
SLOW = {"terminationGracePeriodSeconds": 600}


def other_than(name):
    return "b" if name == "a" else "a"


def test_a_replacement_binds_at_once_and_is_not_charged_twice():
    @scenario(node("a"), node("b"), *QUEUE, job("j", "q", cpu=4, template=SLOW))
    async def _(world):
        world.start()
        await asyncio.sleep(1)
        [first] = pods_of(world, "j")
        delete(world, first)
        await asyncio.sleep(1)
        assert (nodes_of(world, "j"), used(world)) == ([other_than(first.spec.node_name)], 4)
        await world.settle()
        assert (len(world.state.occupants), world.state.admissions[job_named(world, "j").metadata.uid].successors) == (
            1,
            {},
        )


@pytest.mark.parametrize("loses_log", [False, True])
def test_a_second_replacement_waits_for_the_first_predecessor_and_holds_up_no_other_slot(loses_log):
    @scenario(node("a", 16), *QUEUE, job("j", "q", 2, template=SLOW))
    async def _(world):
        world.start()
        await asyncio.sleep(1)
        first, other = pods_of(world, "j")
        delete(world, first)
        await asyncio.sleep(100)
        delete(world, pods_of(world, "j")[-1])
        if loses_log:
            world.lose_log()
        await asyncio.sleep(1)
        assert (nodes_of(world, "j"), used(world)) == (["", "a"], 2)
        assert f"such as {first.metadata.name} on node a" in waiting(world, "j")
        delete(world, other)
        await asyncio.sleep(1)
        assert (nodes_of(world, "j"), used(world)) == (["", "a"], 2)
        await asyncio.sleep(500)
        assert (nodes_of(world, "j"), used(world), waiting(world, "j")) == (["a", "a"], 2, "")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rival", [pod("rival-0", 2), job("rival", "other", cpu=2, priority_class="high")])
def test_a_replacement_with_no_node_says_so_and_is_first_for_the_next_room(rival, seed):
    others = *queues("other", {"f": {"cpu": 4}}), priority_class("high", 10)

    @scenario(node("a", 2), node("b", 2), *QUEUE, *others, job("j", "q", 2, 2), seed=seed, scorers=2, max_lag=0.2)
    async def _(world):
        world.start()
        await world.settle()
        create(world, rival)
        await world.settle()
        edit_spec(world, Node, ("", "a"), unschedulable=True)
        delete(world, next(each for each in pods_of(world, "j") if each.spec.node_name == "a"))
        await world.settle()
        [replacement] = (each for each in pods_of(world, "j") if not each.spec.node_name)
        assert waiting(world, "j").startswith(f"it is admitted, but pod {replacement.metadata.name} has no node: 0/2")
        create(world, node("c", 2))
        await world.settle()
        assert (nodes_of(world, "j"), waiting(world, "j")) == (["b", "c"], "")


def test_when_a_node_dies_the_job_moves_and_nothing_is_deleted_by_force():
    @scenario(node("a"), node("b"), *QUEUE, job("j", "q", cpu=4))
    async def _(world):
        world.start()
        await world.settle()
        [first] = pods_of(world, "j")
        set_ready(world, first.spec.node_name, "Unknown")
        await asyncio.sleep(301)
        assert (nodes_of(world, "j"), used(world)) == ([other_than(first.spec.node_name)], 4)
        await world.settle()
        [note] = events(world, "j", "Stranded")
        assert f"Pod {first.metadata.name} is stranded on node {first.spec.node_name}" in note
        assert [each.node for each in world.state.occupants.values()] == [first.spec.node_name, *nodes_of(world, "j")]
        assert not any(isinstance(write, DeletePod) for write in world.writes)

        set_ready(world, first.spec.node_name, "True")
        await world.settle()
        assert (len(world.state.occupants), world.state.overdue) == (1, {})


@pytest.mark.parametrize("loses_log", [False, True])
@pytest.mark.parametrize("end", ["hold", "delete", "preempt"])
def test_a_stranded_pod_holds_no_quota_from_30_seconds_past_its_grace_period(end, loses_log):
    @scenario(node("a"), node("b", submit="1s"), *QUEUE, priority_class("high", 10), job("j", "q", cpu=4))
    async def _(world):
        world.start()
        await world.settle()
        set_ready(world, "a", "False")
        create(world, job("next", "q", cpu=4, priority_class="high" if end == "preempt" else None))
        if end == "hold":
            annotate(world, job_named(world, "j"), hold="true")
        elif end == "delete":
            world.store.remove(job_named(world, "j"))
            delete(world, pods_of(world, "j")[0])
        await asyncio.sleep(20)
        if loses_log:
            world.lose_log()
        await asyncio.sleep(39)
        assert nodes_of(world, "next") == []
        await asyncio.sleep(2)
        assert (nodes_of(world, "next"), used(world)) == (["b"], 4)
        world.lose_log()
        await world.settle()
        assert (nodes_of(world, "next"), used(world), events(world, "next", "VictimsDidNotLeave")) == (["b"], 4, [])


def test_a_job_that_replaces_only_failed_pods_lends_the_stranded_pods_quota_and_gets_it_back():
    made = job("j", "q", 2, 2, spec={"podReplacementPolicy": "Failed"})

    @scenario(node("a", 2), node("b", 2), node("c", 2, submit="1s"), *QUEUE, made)
    async def _(world):
        world.start()
        await world.settle()
        set_ready(world, "a", "Unknown")
        await world.settle()
        assert (used(world), nodes_of(world, "j")) == (2, ["b"])
        assert "is stranded on node a" in waiting(world, "j")

        create(world, job("next", "q", cpu=2, runtime="10m"))
        await asyncio.sleep(1)
        world.store.remove(world.store.get(Node, ("", "a")))
        await asyncio.sleep(300)
        assert (used(world), nodes_of(world, "j")) == (4, ["", "b"])
        assert "it needs 2 cpu more than its workload holds" in waiting(world, "j")
        await world.settle()
        assert (used(world), nodes_of(world, "j"), waiting(world, "j")) == (4, ["b", "c"], "")


def test_such_a_job_is_not_admitted_again_while_its_controller_would_make_too_few_pods():
    @scenario(node("a"), node("b", submit="1s"), *QUEUE, job("j", "q", cpu=4, spec={"podReplacementPolicy": "Failed"}))
    async def _(world):
        world.start()
        await world.settle()
        set_ready(world, "a", "Unknown")
        edit_spec(world, Job, ("default", "j"), suspend=True)
        await world.settle()
        assert (used(world), "is stranded on node a" in waiting(world, "j")) == (0, True)
        world.store.remove(world.store.get(Node, ("", "a")))
        await world.settle()
        assert nodes_of(world, "j") == ["b"]


def test_a_groups_stranded_member_gives_its_quota_back_until_it_is_replaced():
    @scenario(node("a", 2), node("b", 2), node("c", 2, submit="1s"), *QUEUE, *pod_group("g", "q", 2, 2))
    async def _(world):
        world.start()
        await world.settle()
        set_ready(world, "a", "Unknown")
        await world.settle()
        assert used(world) == 2
        create(world, *pod_group("g", "q", 1, 2, size=2, first=2))
        await world.settle()
        assert (used(world), nodes_of(world, "g")) == (4, ["b", "c"])


def test_an_evicted_workload_gives_its_quota_back_pod_by_pod():
    quick, slow = pod_group("g", "q", 2)
    slow["spec"] |= SLOW

    @scenario(node("a"), *QUEUE, quick, slow)
    async def _(world):
        world.start()
        await world.settle()
        annotate(world, world.pod("g-1"), hold="true")
        seen = []
        for pause in (29, 2, 570):
            await asyncio.sleep(pause)
            seen.append(used(world))
        assert seen == [2, 1, 0]
