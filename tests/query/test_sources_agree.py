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
from moorage.watcher.core import Watcher
from tests.faults.clusters import STORM, generate
from tests.pipeline.world import World

POLICIES = Registry([getattr(builtin, name) for name in builtin.__all__])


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


def compare(world):
    """Returns the states that were seen."""
    logged, queues = answers(world, world.state)
    found, found_queues = answers(world, without_log(world, Watcher.watches))
    own, _ = answers(world, without_log(world, (Job, Pod, LocalQueue)), whole=False)
    assert found.keys() == own.keys() == logged.keys()
    for key, report in logged.items():
        assert (key, found[key].state, found[key].message) == (key, report.state, report.message)
        assert (key, own[key].state) == (key, report.state)
        if report.state != "Pending":
            assert found[key] == report
            assert replace(own[key], priority=report.priority) == report
    assert found_queues == queues
    return {report.state for report in logged.values()}


def states_compared(seed):
    random, states = Random(seed), set()

    async def script(world):
        world.start()
        for moment in sorted(random.uniform(1, 2 * STORM) for _ in range(8)):
            await world.loop.rest(moment)
            states.update(compare(world))

    World(*generate(random), policies=POLICIES).run(script)
    return states
