"""On random clusters, at random moments, the objects alone give the answers that the log gives."""

from random import Random

import pytest
from msgspec.structs import replace

from moorage.cli.rebuilding import rebuilt_state
from moorage.events.observations import Seen
from moorage.model.controllers import Job
from moorage.model.pods import Pod
from moorage.model.policies import Registry
from moorage.model.queues import LocalQueue
from moorage.policies import builtin
from moorage.query.queues import queue_reports
from moorage.query.snapshot import Snapshot
from moorage.query.workloads import Reporter
from moorage.state.lifecycle import may_run
from moorage.watcher.core import Watcher
from tests.binder.support import annotate, job_named, set_ready, waiting
from tests.faults.clusters import STORM, generate
from tests.pipeline.world import World, scenario
from tests.query.support import cluster
from tests.simulator.support import flavor, job, node, pod_group, priority_class, queues

POLICIES = Registry([getattr(builtin, name) for name in builtin.__all__])
BACKOFF = {"name": "ExponentialBackoff", "args": {"base": "1h", "max": "1h"}}
PRIORITIES = {"middle": 5, "top": 10}


def answers(world, state, *, whole=True):
    snapshot = Snapshot(state, [], world.settings, None, now(world), whole=whole)
    reporter = Reporter(snapshot)
    return {(each.namespace, each.name): each for each in reporter.reports(reporter.unfinished())}, queue_reports(
        snapshot
    )


def now(world):
    return world.cluster.agenda.start.timestamp() + world.loop.time()


def without_log(world, kinds):
    seen = [Seen(each) for each in world.store.everything() if type(each) in kinds]
    return rebuilt_state(seen, world.settings, now(world))


def comparable(report):
    """A pod does not record its place among the work that was created in the same second."""
    return replace(report, position=None)


def compare(world):
    """Returns the states that were seen."""
    logged, logged_queues = answers(world, world.state)
    found, found_queues = answers(world, without_log(world, Watcher.watches(world.settings)))
    own, _ = answers(world, without_log(world, (Job, Pod, LocalQueue)), whole=False)
    assert found.keys() == own.keys() == logged.keys()
    for key, report in logged.items():
        assert comparable(found[key]) == comparable(report)
        assert (key, own[key].state, own[key].message) == (key, report.state, report.message)
        assert own[key].admission == report.admission
    assert found_queues == logged_queues
    return {report.state for report in logged.values()}


def states_compared(seed):
    """Preemptions are brief, so it looks at each that it meets, and at a few other moments."""
    random, states = Random(seed), set()

    async def script(world):
        world.start()
        last = set()
        for second in range(1, 2 * STORM):
            await world.loop.rest(second - 0.25)
            stopped = {id for id, admission in world.state.admissions.items() if not may_run(admission)}
            if stopped - last or random.random() < 0.05:
                states.update(compare(world))
            last = stopped

    World(*generate(random), policies=POLICIES).run(script)
    return states


@pytest.mark.slow
def test_every_source_gives_the_same_answers():
    assert set().union(*map(states_compared, range(12))) >= {"Admitted", "Evicting", "Reserved", "Pending"}


def test_jobs_of_one_second_keep_their_order_without_the_log():
    jobs = [job(f"j{index}", "q", cpu=5 + index % 2, submit="1s") for index in range(4)]

    @scenario(cluster(), jobs)
    async def _(world):
        world.start()
        await world.settle()
        annotate(world, job_named(world, "j0"), note="This gives it the newest resourceVersion")
        found, _ = answers(world, without_log(world, Watcher.watches(world.settings)))
        assert [(name, each.position) for (_, name), each in found.items()] == [(f"j{n}", n + 1) for n in range(4)]


def test_a_reason_that_has_aged_is_the_answer_everywhere_and_the_present_one_is_shown_beside_it():
    @scenario(cluster(), job("first", "q", cpu=2), job("big", "q", cpu=3, submit="1s"), job("small", "q", submit="2s"))
    async def _(world):
        world.start()
        await world.settle()
        compare(world)
        report = answers(world, world.state)[0]["default", "big"]
        assert (
            report.message
            == waiting(world, "big")
            == "flavor f: insufficient unused quota for cpu (3 asked, 1 more needed)"
        )
        assert report.message_now == "flavor f: insufficient unused quota for cpu (3 asked, 2 more needed)"


def test_a_reservation_that_ends_in_a_backoff_is_no_longer_shown():
    quota = cluster(preemption={"withinClusterQueue": "LowerPriority"}, policies={"requeue": BACKOFF})
    low = job("low", "q", cpu=4, template={"terminationGracePeriodSeconds": 100})
    late = [job(name, "q", cpu=4, priority_class=name, submit=f"{value}s") for name, value in PRIORITIES.items()]

    @scenario(quota, [priority_class(*each) for each in PRIORITIES.items()], low, late, policies=POLICIES)
    async def _(world):
        world.start()
        await world.loop.rest(30)
        compare(world)
        found, _ = answers(world, without_log(world, Watcher.watches(world.settings)))
        assert {name: each.state for (_, name), each in found.items()} == {
            "low": "Evicting",
            "middle": "Pending",
            "top": "Reserved",
        }
        assert "backing off" in found["default", "middle"].message


@pytest.mark.parametrize("work", [job("w", "q", pods=2, cpu=2), pod_group("w", "q", 2, 2)], ids=["job", "group"])
def test_the_sources_agree_while_a_node_dies(work):
    @scenario(node("a", 2), node("b", 2), flavor("f"), queues("q", {"f": {"cpu": 4}}), work)
    async def _(world):
        world.start()
        await world.settle()
        set_ready(world, "b", "Unknown")
        for second in range(100, 800, 100):
            await world.loop.rest(second)
            compare(world)
        report = answers(world, world.state)[0]["default", "w"]
        assert (report.state, report.message.startswith("it is admitted, but")) == ("Admitted", True)
