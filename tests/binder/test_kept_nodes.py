"""Nodes with reserved room, and pods of gangs, say so to autoscalers."""

import asyncio

import pytest

from moorage.events.writes import AnnotateNode
from moorage.model.cluster import Node
from tests.binder.support import create, job_named, pods_of
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, pod, pod_group, priority_class, queues

QUEUE = [
    node("n"),
    flavor("f"),
    *queues("q", {"f": {"cpu": 4}}, preemption={"withinClusterQueue": "LowerPriority"}),
    priority_class("high", 10),
]
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"


def is_kept(world):
    return DO_NOT_DISRUPT in world.store.get(Node, ("", "n")).metadata.annotations


@pytest.mark.parametrize("preemptor", [job("high", "q", cpu=4, priority_class="high"), pod("high", 4, priority=10)])
def test_a_node_is_kept_from_five_seconds_into_a_reservation_until_its_pod_is_there(preemptor):
    @scenario(*QUEUE, job("low", "q", cpu=4))
    async def _(world):
        world.start()
        await world.settle()
        create(world, preemptor)
        seen = []
        for pause in (4, 2, 23, 2):
            await asyncio.sleep(pause)
            seen.append(is_kept(world))
        assert seen == [False, True, True, False]
        assert world.store.get(Node, ("", "n")).metadata.annotations == {}


def test_a_node_is_released_though_its_reservation_was_lost_with_the_log():
    @scenario(*QUEUE, job("low", "q", cpu=4), job("high", "q", cpu=4, priority_class="high", submit="1m"))
    async def _(world):
        world.start()
        await asyncio.sleep(70)
        assert is_kept(world)
        world.kill()
        world.store.remove(job_named(world, "high"))
        world.lose_log()
        await world.settle()
        assert not is_kept(world)


def test_work_that_starts_at_once_costs_no_write_to_a_node():
    @scenario(*QUEUE, job("j", "q", 2, runtime="1m", spec={"completions": 10}))
    async def _(world):
        world.start()
        await world.settle()
        assert (len(pods_of(world, "j")), [each for each in world.writes if isinstance(each, AnnotateNode)]) == (10, [])


def test_only_a_gangs_pods_are_marked_and_not_over_their_owners_word():
    movable = pod_group("own", "q", 2, "100m", meta={"annotations": {DO_NOT_DISRUPT: "false"}})

    @scenario(*QUEUE, job("gang", "q", 2), job("single", "q"), *movable)
    async def _(world):
        world.start()
        await world.settle()
        marks = [pods_of(world, name)[0].metadata.annotations.get(DO_NOT_DISRUPT) for name in ("gang", "single", "own")]
        assert marks == ["true", None, "false"]
