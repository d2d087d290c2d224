"""Kubernetes orders nothing across kinds, so a replica's pod can be seen before its object has grown."""

import asyncio

from tests.kinds.support import edit, leader_worker_set, make_pods
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, node, queues

FIRST = {"leaderworkerset.sigs.k8s.io/group-index": "0"}


def test_the_first_pod_of_an_object_with_no_replicas_does_not_run_outside_its_queue():
    @scenario(node("n"), flavor("f"), *queues("q", {"f": {"cpu": 1}}))
    async def _(world):
        world.start()
        item = world.store.create(leader_worker_set("s", 0, 2))
        await asyncio.sleep(10)

        [leader] = make_pods(world, item, "leader", labels=FIRST)
        await asyncio.sleep(10)
        edit(world, item, "spec.replicas", 1)
        await asyncio.sleep(10)

        waiting = world.store.get(type(leader), ("default", leader.metadata.name))
        assert not waiting.spec.node_name
        assert "2 cpu" in waiting.status.condition("PodScheduled").message
