"""Time run and backoffs outlast the log, which on the in-memory bus is lost at every restart."""

import asyncio
import json
from itertools import pairwise

import pytest

from moorage.events.writes import Bind, PatchJob
from moorage.model.controllers import Job
from moorage.model.queueing import Queueing, WaitForPodsReady
from tests.binder.support import annotate, create, edit_spec, job_named, nodes_of, pods_of, starts
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, pod_group, priority_class, queues

QUEUE = [
    node("n"),
    flavor("f"),
    *queues("q", {"f": {"cpu": 1}}, preemption={"withinClusterQueue": "LowerPriority"}),
    priority_class("high", 10),
]
QUICK = {"terminationGracePeriodSeconds": 0}


@pytest.mark.parametrize("restart_at", [10, 26, 50, 90])
@pytest.mark.parametrize("stopped_by", ["preemptor", "owner"])
def test_a_job_limited_to_40_seconds_runs_for_40_whenever_moorage_restarts(stopped_by, restart_at):
    limited = job("j", "q", template=QUICK, labels={"moorage.dev/max-exec-time-seconds": "40"})

    @scenario(*QUEUE, limited)
    async def _(world):
        world.start()
        await asyncio.sleep(0.5)
        ran = 0
        for second in range(200):
            if second == 25 and stopped_by == "owner":
                edit_spec(world, Job, ("default", "j"), suspend=True)
            elif second == 25:
                create(world, job("high", "q", priority_class="high", runtime="1m"))
            if second == restart_at:
                world.lose_log()
            await asyncio.sleep(0.25)
            ran += nodes_of(world, "j") == ["n"]
            await asyncio.sleep(0.75)
        assert (ran, job_named(world, "j").metadata.annotations["moorage.dev/hold"]) == (40, "true")


@pytest.mark.parametrize("made", [[job("j", "q")], pod_group("j", "q", 1)])
def test_backoffs_go_on_doubling_across_restarts(made):
    policy = WaitForPodsReady(100, 100, backoff_base=60)

    @scenario(*QUEUE, *made, queueing=Queueing(wait_for_pods_ready=policy))
    async def _(world):
        world.refuse = lambda write: isinstance(write, Bind) and 500
        world.start()
        await asyncio.sleep(0.5)
        admitted = []
        for second in range(400):
            if second in (130, 300):
                world.lose_log()
            await asyncio.sleep(0.25)
            admitted.append(bool(world.state.admissions))
            await asyncio.sleep(0.75)
        assert [second for second, (before, now) in enumerate(pairwise([False, *admitted])) if now > before] == [
            0,
            160,
            380,
        ]


def test_the_record_costs_no_write_of_its_own():
    @scenario(*QUEUE, job("j", "q"), job("high", "q", priority_class="high", submit="1m", runtime="1m"))
    async def _(world):
        world.start()
        await world.settle()
        recording = [w for w in world.writes if isinstance(w, PatchJob) and "moorage.dev/attempt" in w.annotations]
        assert [(each.job.name, each.suspend) for each in recording] == [("j", True)]
        assert len(starts(world)) == 3


@pytest.mark.parametrize(
    "forged", [{"queuedAt": 1}, {"number": 2**80}, {"id": "another", "queuedAt": 1}, {"number": "x"}]
)
def test_a_forged_record_gains_no_place_in_the_queue(forged):
    @scenario(*QUEUE, job("runs", "q", runtime="1h"), job("first", "q", submit="1m"), job("cheat", "q", submit="2m"))
    async def _(world):
        world.start()
        await asyncio.sleep(200)
        cheat = job_named(world, "cheat")
        annotate(world, cheat, attempt=json.dumps({"type": "attempt", "id": cheat.metadata.uid, "number": 5} | forged))
        world.lose_log()
        await world.settle(7200)
        assert (nodes_of(world, "first"), pods_of(world, "cheat")) == (["n"], [])
