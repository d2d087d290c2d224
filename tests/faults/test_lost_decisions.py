"""The log has lost a decision, and the cluster shows what came of it."""

import asyncio

import pytest
from msgspec.structs import replace

from moorage.events.admissions import Admission
from moorage.events.records import delete, put
from moorage.events.writes import Bind, PatchJob
from moorage.model.controllers import Job
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, pod, priority_class, queues

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
HIGH = flavor("f"), priority_class("high", 100)


def running(world):
    return sorted(name.partition("-")[0] for name in world.nodes_by_pod())


async def restart_with(world, records):
    world.kill()
    await asyncio.sleep(1)
    async with world.bus.writer("binder", "earlier") as writer:
        await writer.commit(records)
    world.start()
    await world.settle()


@pytest.mark.parametrize(
    ("quota", "placed"), [(2, True), (2, False), (9, True)], ids=["for quota", "and its start too", "for nodes"]
)
def test_a_job_whose_preemption_is_rolled_back_does_not_start_again(quota, placed):
    queue = queues("q", {"f": {"cpu": quota}}, **PREEMPTING)
    preemptor = job("preemptor", "q", 2, priority_class="high", submit="10s")

    @scenario(node("n", cpu=8 if quota == 2 else 3), *HIGH, queue, job("victim", "q", 2), preemptor)
    async def _(world):
        world.start()
        await asyncio.sleep(5)
        (earlier,) = world.state.admissions.values()
        await world.settle()
        (later,) = world.state.admissions.values()
        assert running(world) == ["preemptor"] * 2
        world.writes.clear()
        await restart_with(world, [put(replace(earlier, placed=placed)), delete(Admission, later.id)])
        assert (running(world), world.charged_cpu()) == (["preemptor"] * 2, 2)
        assert not [write for write in world.writes if isinstance(write, PatchJob) and write.suspend is False]


def test_a_victim_that_still_has_its_stamp_when_the_log_is_wiped_does_not_run_beside_its_preemptor():
    queue = queues("q", {"f": {"cpu": 2}}, **PREEMPTING)
    preemptor = pod("preemptor", 2, queue="q", labels={"moorage.dev/priority-class": "high"}, submit="10s")

    @scenario(node("n", cpu=8), *HIGH, queue, job("victim", "q", 2), preemptor)
    async def _(world):
        world.start()
        await asyncio.sleep(5)
        started = world.store.get(Job, ("default", "victim"))
        await world.settle()
        world.kill()
        # This is what a late write that starts the Job leaves behind.
        stopped = world.store.get(Job, ("default", "victim"))
        metadata = replace(stopped.metadata, annotations=started.metadata.annotations)
        world.store.update(stopped, metadata, spec=started.spec)
        await asyncio.sleep(5)
        world.writes.clear()
        world.lose_log()
        await world.settle()
        assert (running(world), world.charged_cpu()) == (["preemptor"], 2)
        assert not [write for write in world.writes if isinstance(write, Bind)]


def test_jobs_that_fit_together_are_all_adopted_though_the_older_has_no_pod_on_a_node():
    @scenario(node("n"), *HIGH, queues("q", {"f": {"cpu": 2}}), job("older", "q"), job("newer", "q", submit="2s"))
    async def _(world):
        world.refuse = lambda write: 500 if isinstance(write, Bind) else 0
        world.start()
        await asyncio.sleep(5)
        world.refuse = lambda write: 0
        world.lose_log()
        await world.settle()
        assert running(world) == ["newer", "older"]
        assert [(each.adopted, each.attempt) for each in world.state.admissions.values()] == [(True, 0)] * 2
