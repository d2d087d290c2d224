"""A LocalQueue's status, and the trap of stale estimates: what moves them, and when that is worth a write."""

import asyncio
import json
from datetime import datetime

import msgspec
import pytest

from moorage.binder.core import Binder
from moorage.events.work import Estimates
from moorage.flavor_assigner.core import FlavorAssigner
from moorage.model.queue_status import LocalQueueStatus
from moorage.query.estimates.estimate import FAILED, NO_LIMIT
from moorage.query.estimates.estimator import Estimator
from moorage.solver.queued import QueuedSearch
from tests.backfill.support import cluster, work
from tests.estimates.support import minutes, statuses
from tests.pipeline.world import scenario
from tests.query.test_sources_agree import answers
from tests.simulator.support import GPU, manifest, priority_class

FIFO = cluster(1, strategy="BestEffortFIFO")
SLOW_TO_LEAVE = {"terminationGracePeriodSeconds": 30}


def listed(world, status=None):
    """By name, the position and the minutes of the likely and the latest start."""
    start = world.cluster.agenda.start

    def minute(text):
        return text and minutes((datetime.fromisoformat(text) - start).total_seconds())

    return {
        each["name"]: (each.get("position"), minute(each.get("estimatedStart")), minute(each.get("latestStart")))
        for each in (status or statuses(world)[-1]).get("pending", ())
    }


async def until(world, minute):
    if not world.processes:
        world.start()
    await asyncio.sleep(60 * minute - world.loop.time())


def test_it_lists_the_first_twenty_with_their_times_and_the_cluster_queues_use():
    @scenario(FIFO, work("first", 8, None, 60), [work(f"j{index}", 8, 5, 30, at=1) for index in range(25)])
    async def _(world):
        await until(world, 3)
        status = statuses(world)[-1]
        assert listed(world) == {f"j{n}": (n + 1, 20 + 10 * n, 60 + 30 * n) for n in range(20)}
        assert (status["pending"][0]["kind"], status["estimatedAt"][:17]) == ("Job", "2024-01-01T00:01:")
        assert status["clusterQueue"] == {
            "name": "q",
            "cohortName": "",
            "queueingStrategy": "BestEffortFIFO",
            "pendingWorkloads": 25,
            "reservingWorkloads": 1,
            "admittedWorkloads": 1,
            "flavorsUsage": [
                {
                    "name": "f",
                    "resources": [{"name": GPU, "nominalQuota": "8", "total": "8", "borrowed": "0", "reserved": "0"}],
                }
            ],
            "fairSharing": {"weightedShare": 0},
        }
        reports = answers(world, world.state)[0]
        for each in msgspec.convert(status, LocalQueueStatus).pending:
            report = reports["default", each.name]
            assert (report.estimated_start, report.latest_start) == (each.estimated_start, each.latest_start)


def test_other_namespaces_count_in_positions_and_totals_but_are_never_named():
    theirs = manifest("moorage.dev/v1", "LocalQueue", "q", namespace="other", spec={"clusterQueue": "q"})
    idle = manifest("moorage.dev/v1", "LocalQueue", "q", namespace="idle", spec={"clusterQueue": "q"})
    secret = [work(f"secret{index}", 8, None, 60, namespace="other", at=index) for index in range(2)]

    @scenario(FIFO, theirs, idle, secret, work("mine", 8, 5, 30, at=2))
    async def _(world):
        await until(world, 4)
        assert listed(world) == {"mine": (2, 40, 120)}
        assert statuses(world, namespace="idle")[-1]["clusterQueue"]["pendingWorkloads"] == 2
        assert "secret" not in json.dumps(statuses(world) + statuses(world, namespace="idle"))


def test_an_early_end_brings_the_times_forward_and_started_work_leaves_the_list():
    @scenario(FIFO, work("first", 8, 10, 600), work("a", 8, 30, 60, at=1), work("b", 8, 5, 60, at=1))
    async def _(world):
        await until(world, 5)
        assert listed(world) == {"a": (1, 200, 600), "b": (2, 220, 660)}
        await until(world, 12)
        assert (listed(world), statuses(world)[-1]["estimatedAt"][:17]) == ({"b": (1, 30, 70)}, "2024-01-01T00:10:")
        await until(world, 42)
        assert statuses(world)[-1].keys().isdisjoint({"pending", "estimatedAt"})


@pytest.mark.parametrize(
    ("preemption", "expected"),
    [
        ({}, {"urgent": (1, 20, 60), "a": (2, 60, 180)}),
        ({"withinClusterQueue": "LowerPriority"}, {"first": (1, 45, 125), "a": (2, 63, 180)}),
    ],
    ids=["arrival", "preemption"],
)
def test_work_that_goes_ahead_puts_the_times_back(preemption, expected):
    objects = cluster(1, strategy="BestEffortFIFO", preemption=preemption), priority_class("high", 1)
    urgent = work("urgent", 8, None, 120, at=5, priority_class="high")

    @scenario(*objects, work("first", 8, None, 60), work("a", 8, 5, 60, at=1), urgent)
    async def _(world):
        await until(world, 4)
        assert listed(world) == {"a": (1, 20, 60)}
        await until(world, 7)
        assert listed(world) == expected


def test_a_time_that_rests_on_work_with_no_limit_is_withdrawn():
    urgent = work("urgent", 8, None, at=5, priority_class="high")

    @scenario(FIFO, priority_class("high", 1), work("first", 8, None, 60), work("a", 8, 5, 60, at=1), urgent)
    async def _(world):
        await until(world, 7)
        assert statuses(world)[-1]["pending"][1] == {
            "kind": "Job",
            "name": "a",
            "position": 2,
            "whyNoEstimate": NO_LIMIT,
        }


@pytest.mark.parametrize(("early", "expected"), [(5, 6000), (1500, 4500)])
def test_only_a_time_that_has_moved_much_is_written_again(early, expected):
    """The work in the way is in another queue, so that nothing else in the status changes."""
    other = cluster(1, strategy="BestEffortFIFO")[2:]
    other = json.loads(json.dumps(other).replace('"q"', '"b"'))
    running = work("first", 4, None, 6000 - early, queue="b"), work("second", 4, 5, 6000, queue="b")

    @scenario(FIFO, other, *running, work("a", 8, 5, 60, at=1))
    async def _(world):
        await until(world, 4)
        before = len(statuses(world))
        await until(world, 8)
        assert (listed(world)["a"][2], len(statuses(world)) - before) == (expected, int(expected != 6000))


def test_an_idle_cluster_does_nothing_as_the_clock_moves():
    @scenario(cluster(2), work("first", 8, None, 6000), [work(f"j{n}", 8, 5, 30, pods=2, at=1) for n in range(30)])
    async def _(world):
        def done():
            terms = (term for _, runner in world.processes.values() for term in runner.parts[2])
            return len(world.writes), len(world.sent), sum(term.steps for term in terms)

        await until(world, 5)
        before = done()
        await until(world, 1999)
        assert (done(), len(listed(world))) == (before, 20)


def test_a_likely_time_that_has_passed_is_made_again():
    @scenario(FIFO, work("first", 8, None, 600), work("a", 8, 5, 60, at=1))
    async def _(world):
        await until(world, 599)
        written = [listed(world, each)["a"] for each in statuses(world) if "pending" in each]
        assert written == [(1, likely, 600) for likely in (200, 300, 450, 600)]


@pytest.mark.parametrize(("step", "reason"), [("estimating", FAILED), ("present", None)])
def test_a_fault_in_the_estimates_stops_no_scheduling(step, reason, monkeypatch, caplog):
    @scenario(FIFO, work("first", 8, 5, 60), work("a", 8, None, 60, at=1), work("b", 8, 5, 60, at=1))
    async def _(world):
        with monkeypatch.context() as patch:
            patch.setattr(Estimator, step, lambda *_: 1 / 0)
            await until(world, 4)
        assert [each["whyNoEstimate"] for each in statuses(world)[-1].get("pending", ())] == [reason] * 2 * bool(reason)
        assert "the estimates could not be made" in caplog.text
        await until(world, 7)
        assert listed(world) == {"b": (1, 25, 65)}


def test_an_end_that_is_overdue_counts_as_soon():
    @scenario(FIFO, work("first", 8, None, 60), work("a", 8, 5, 60, at=1))
    async def _(world):
        await until(world, 2)
        world.kill(Binder)
        await until(world, 90)
        report = answers(world, world.state)[0]["default", "a"]
        assert report.estimated_start == report.latest_start == report.estimated_at


@pytest.mark.parametrize("service", [FlavorAssigner, Binder])
def test_the_list_comes_back_after_a_restart(service):
    @scenario(FIFO, work("first", 8, None, 60), work("a", 8, 5, 60, at=1))
    async def _(world):
        await until(world, 3)
        world.start(service)
        await until(world, 5)
        assert listed(world) == {"a": (1, 20, 60)}


def test_a_lost_message_is_sent_again():
    @scenario(FIFO, work("first", 8, None, 60), work("a", 8, 5, 60, at=1))
    async def _(world):
        lost, send = [], world.bus.send

        async def losing(topic, batch):
            if lost or not isinstance(batch.items[0], Estimates):
                await send(topic, batch)
            else:
                lost.append(batch)

        world.bus.send = losing
        await until(world, 2)
        assert (len(lost), listed(world)) == (1, {"a": (1, 20, 60)})


def failing_for(name, search):
    return lambda self, **options: None if self.workload.name == name else search(self, **options)


def test_work_that_is_thought_to_start_by_preempting_but_never_does_is_told_so_once(monkeypatch):
    # The scheduler's search is made to find nothing for it, so that the estimate is wrong.
    for name in "as_planned", "with_victims_or_fewer_pods":
        monkeypatch.setattr(QueuedSearch, name, failing_for("urgent", getattr(QueuedSearch, name)))
    preempting = cluster(1, strategy="BestEffortFIFO", preemption={"withinClusterQueue": "LowerPriority"})
    urgent = work("urgent", 8, 5, 60, at=1, priority_class="high")

    @scenario(preempting, priority_class("high", 1), work("first", 8, None, template=SLOW_TO_LEAVE), urgent)
    async def _(world):
        await until(world, 3)
        written = len(statuses(world))
        await until(world, 30)
        assert (listed(world)["urgent"][1] <= 2, len(statuses(world))) == (True, written)
