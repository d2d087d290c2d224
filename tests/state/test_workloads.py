"""One table has every queued workload, whatever its kind and however far it has come."""

import asyncio

from moorage.model.controllers import Job
from moorage.model.pods import Pod
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, pod, pod_group, queues

CLUSTER = node("n", 8), flavor("f"), queues("q", {"f": {"cpu": 4}})


def table(state):
    return {
        each.kind.name_of(each.object): (each.kind.name, len(each.pods), each.admission is not None, each.ended)
        for each in state.workloads.values()
    }


def test_pending_admitted_and_finished_workloads_of_each_kind_are_listed():
    work = job("done", "q", runtime="1m"), job("runs", "q", 2), pod("alone", queue="q"), pod_group("waits", "q", 3)

    @scenario(*CLUSTER, *work, pod("unqueued"))
    async def _(world):
        world.start()
        await world.settle()
        assert table(world.state) == {
            "done": ("Job", 1, False, True),
            "runs": ("Job", 2, True, False),
            "alone": ("Pod", 1, True, False),
            "waits": ("PodGroup", 3, False, False),
        }


def test_a_deleted_jobs_pods_stay_its_own_until_they_have_left():
    @scenario(*CLUSTER, job("j", "q", 2))
    async def _(world):
        world.start()
        await world.settle()
        world.store.remove(world.store.get(Job, ("default", "j")))
        await asyncio.sleep(1)
        [left] = world.state.workloads.values()
        assert (left.kind.name, left.controller, len(left.pods), world.charged_cpu()) == ("Job", None, 2, 2)
        for each in world.store.all(Pod):
            world.store.remove(each)
        await world.settle()
        assert not world.state.workloads


def test_a_group_is_on_hold_if_any_of_its_pods_is_even_one_that_has_finished():
    held = {"annotations": {"moorage.dev/hold": "true"}}
    done = pod_group("g", "q", 1, size=2, on="n", status={"phase": "Succeeded"}, meta=held)

    @scenario(*CLUSTER, done, pod_group("g", "q", 1, size=2, first=1, on="n"))
    async def _(world):
        world.start()
        await world.settle()
        assert (list(world.nodes_by_pod()), world.charged_cpu()) == (["g-0"], 0)
