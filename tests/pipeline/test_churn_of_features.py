"""Budgets, estimates, Backfill, devices, topology, the auditor and the console forget what has gone, too."""

import asyncio
import json
from functools import reduce
from operator import and_, or_

import pytest

from moorage.auditor.translation import Fold, Translator
from moorage.binder.timers import Timers
from moorage.config import load_settings
from moorage.config.settings import Settings
from moorage.console.view import View
from moorage.query.estimates.estimator import Estimator
from moorage.query.snapshot import Snapshot
from moorage.runtime.log import Log
from moorage.runtime.telemetry import metrics, warnings
from moorage.runtime.watchdog import Watchdog
from moorage.watcher.core import whole_cluster
from tests.auditor.support import START
from tests.pipeline.generations import CONFIGURATION, bystanders, generation, lasting
from tests.pipeline.test_churn import entries
from tests.pipeline.world import World, manifests_of, scenario
from tests.simulator.support import flavor, job, node, queues
from tests.watcher.conftest import Watched

# Spending goes by a queue's name, so an account outlasts its queue until the month is over.
MONTH = 32 * 86400
# A reason may name work in a namespace that has gone, and the console must still know to hide it.
KEPT = {"Scene.namespaces"}


@pytest.fixture
def settings(tmp_path):
    path = tmp_path / "moorage.yaml"
    path.write_text(json.dumps({"apiVersion": "moorage.dev/v1", "kind": "Configuration", **CONFIGURATION}))
    return load_settings([path], live=False)


async def start_readers(world):
    """Returns the console's view, the auditor's translator, and their tasks."""
    policies, start = world.settings.policies, world.cluster.agenda.start.timestamp()
    log, view, translator = Log(policies), View(), Translator(Fold(policies), START)

    def clock():
        return start + world.loop.time()

    async def audit():
        async for page in world.bus.read_state():
            for entry in page.entries:
                list(translator.read(entry.offset, clock(), entry.record))

    tasks = [world.spawn(each) for each in (log.follow(world.bus), audit())]
    await log.until(lambda: log.caught_up)
    view.show(Snapshot(log.state, [], world.settings, None, clock(), whole=True), clock)
    return view, translator, tasks


def growth(settings, make, rounds, *, is_all_deleted=False):
    """By attribute, how far its least count in the last third of the rounds is above its most before that.

    What is emptied every few rounds therefore does not count, and what gains one entry a round does.
    """
    world, counts = World(*lasting(), queueing=settings.queueing, policies=settings.policies), []

    def objects():
        return {(type(each), each.metadata.namespace, each.metadata.name): each for each in world.store.everything()}

    async def look(view):
        scene = view.scene()
        await scene.estimates.make({id for id, each in scene.catalog.entries.items() if each.state != "Admitted"})

    async def script(world):
        world.start()
        view, translator, tasks = await start_readers(world)
        await asyncio.sleep(60)
        kept = {key for key in objects() if not is_all_deleted or key[2] == "default"}
        for n in range(rounds):
            world.cluster.arrive(manifests_of(make(n) if n else generation(n)))
            await asyncio.sleep(120)
            assert n or (len(world.nodes_by_pod()), len(world.state.admissions), len(world.state.pending)) == (5, 3, 4)
            await look(view)
            while left := [each for key, each in objects().items() if key not in kept]:
                world.store.remove(left[-1])
            await asyncio.sleep(MONTH)
            await look(view)
            runners = [runner for _, runner in world.processes.values()]
            steppers = [task.get_coro() for task in asyncio.all_tasks() if task is not asyncio.current_task()]
            outside = world, world.store, world.api, world.loop, world.cluster.agenda
            counts.append(entries([*runners, view, translator, *steppers, world.bus], outside))
        for task in tasks:
            task.cancel()

    world.run(script)
    assert {"Balances._kept", "Catalog.entries", "Fold._offsets", "EmptyCluster._feeds"} <= counts[0].keys()
    earlier, later = reduce(or_, counts[1 : -rounds // 3]), reduce(and_, counts[-rounds // 3 :])
    return {name: more for name, more in (later - earlier).items() if name not in KEPT}


def test_teams_that_come_and_go_beside_a_lasting_queue_leave_nothing_behind(settings):
    assert growth(settings, generation, 6) == {}


def test_nothing_piles_up_unread_once_no_work_waits(settings):
    assert growth(settings, bystanders, 12, is_all_deleted=True) == {}


def test_an_idle_estimator_that_was_kept_would_be_noticed(settings, monkeypatch):
    monkeypatch.setattr(Estimator, "is_far_behind", False)
    assert "EmptyCluster._feeds" in growth(settings, bystanders, 3, is_all_deleted=True)


def test_the_shapes_of_deleted_jobs_are_not_kept_by_the_thousand():
    watched, sizes = Watched(Settings()), []
    watched.step(*whole_cluster([]))
    for n in range(300):
        watched.see(job("only", "q", 1, f"{n + 1}m", meta={"uid": "only"}))
        sizes.append(len(watched.watcher._dependencies.shapes._recent))
    assert 1 < max(sizes) < 100


def test_cancelled_timers_do_not_wait_behind_an_earlier_one():
    timers = Timers()
    timers.set("first", 1)
    for n in range(1000):
        timers.set(f"job-{n}", 100 + n)
        timers.set("moved", 2000 - n)
        timers.cancel(f"job-{n}")
    assert len(timers._heap) < 10
    assert (list(timers.take_due(1000)), timers.next) == (["first"], 1001)


def test_the_series_of_a_deleted_queue_go_though_nobody_scrapes_them():
    @scenario(node("n"), flavor("f"), queues("brief", {"f": {"cpu": 1}}), job("j", "brief"))
    async def _(world):
        world.start()
        runner = world.processes[0][1]
        runner.parts[0].state_heads = world.bus.state_heads
        await world.settle()
        watching = world.spawn(Watchdog(runner).run())
        await asyncio.sleep(60)
        assert ("brief",) in metrics.ADMISSION_WAIT.values
        while left := world.store.everything():
            world.store.remove(left[-1])
        await asyncio.sleep(60)
        assert ("brief",) not in metrics.ADMISSION_WAIT.values
        watching.cancel()


def test_a_throttle_forgets_what_it_no_longer_holds_back(monkeypatch):
    throttle = warnings.Throttle(60)
    for second in range(1000):
        monkeypatch.setattr(warnings.time, "monotonic", lambda second=second: second)
        assert (throttle.allows(f"team-{second}"), throttle.allows("same")) == (True, second % 60 == 0)
    assert len(throttle._quiet_until) == 61
