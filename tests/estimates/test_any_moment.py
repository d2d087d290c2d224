"""Estimates hold together at any moment of a stormy run, even while the State changes under them."""

import asyncio
from itertools import islice
from random import Random

import pytest

from moorage.query.estimates import playout
from moorage.query.estimates.estimator import Estimator
from tests.benchmarks import backlogs
from tests.faults.clusters import STORM, generate
from tests.pipeline.world import World
from tests.query.test_sources_agree import POLICIES, now


def estimate_throughout(world, seconds, pause):
    """Returns how many workloads were given times."""
    timed = []

    async def script(world):
        world.start()
        await asyncio.sleep(0.5)
        state, estimator = world.state, Estimator(world.state, world.settings)
        while world.loop.time() < seconds:
            made, present = {}, estimator.present(now(world))
            wanted = [id for id, each in present.pending.items() if each.queued and not each.admitted]
            work = estimator.estimating(present, wanted, made)
            for _ in islice(work, 0, None, 200):
                await asyncio.sleep(pause / 4)
            assert made.keys() == set(wanted)
            for likely, latest, why_none, _ in made.values():
                assert (likely, latest) == (None, None) if why_none else present.now <= likely <= latest
            timed.extend(each for each in made.values() if each.latest)
            await asyncio.sleep(pause)
        assert world.state is state

    world.run(script)
    return len(timed)


@pytest.mark.slow
@pytest.mark.parametrize("effort", [playout._EXACT_EFFORT, 1000], ids=["exact", "coarse"])
def test_on_random_clusters(effort, monkeypatch, caplog):
    monkeypatch.setattr(playout, "_EXACT_EFFORT", effort)
    worlds = (World(*generate(Random(seed)), policies=POLICIES) for seed in range(8))
    assert sum(estimate_throughout(world, 2 * STORM, 4) for world in worlds) > 0
    assert "the estimates could not be made" not in caplog.text


@pytest.mark.slow
def test_on_backlogs_that_backfill_and_preempt(caplog):
    for seed in range(2):
        objects = backlogs.backfill(40, "both", tenants=1 + seed, seed=seed, preemption=backlogs.PREEMPTING)
        assert estimate_throughout(World(*objects), 600, 15) > 100
    assert "the estimates could not be made" not in caplog.text
