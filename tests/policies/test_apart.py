"""Policies with each service apart, under seeded lag, loss and restarts."""

import asyncio
import os
from collections import Counter
from random import Random

import pytest

from moorage.binder.core import Binder
from moorage.config import load_settings
from moorage.events.records import put
from moorage.events.work import Batch, Plan, Proposal, Share
from moorage.model.controllers import Job
from moorage.state.fold import State
from moorage.watcher.core import Watcher
from tests.pipeline.world import World
from tests.policies.support import queue, use
from tests.simulator.support import cohort, flavor, job, manifest, node, priority_class

SEEDS = range(int(os.environ.get("MOORAGE_SEEDS", "6")))
REGISTRY = load_settings([], live=False).policies
ORDERS = [
    use("SortKeys", by=[{"key": "Label", "label": "size", "descending": True}]),
    use("Ageing", every="5s"),
    use("LocalQueueFairShare"),
]


def generate(random):
    tenant_order = use(random.choice(["RoundRobin", "DominantResourceShare", "Classic"]))
    objects = [node("n", 3, copies=random.randint(1, 3)), flavor("a"), priority_class("p0", 0), priority_class("p1", 1)]
    objects.append(cohort("all", policies={"tenantOrder": tenant_order}))
    for name in "xy":
        spec = {
            "cohortName": "all",
            "queueingStrategy": random.choice(["StrictFIFO", "BestEffortFIFO"]),
            "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
        }
        policies = {
            "queueOrder": random.choice(ORDERS),
            "admissionFilters": [use("MaxRunningPerLabel", label="user", max=2), use("ClusterHeadroom", percent=10)],
            "flavorOrder": random.choice([use("LowestCost"), None]),
            "victimOrder": random.choice([use("MinimumRuntime", duration="8s"), use("LeastWorkLost")]),
            "requeue": use("ExponentialBackoff", base="2s", toBack=True, refusals=random.random() < 0.5),
        }
        objects += queue(name, 3, spec, **policies)
        objects.append(manifest("moorage.dev/v1", "LocalQueue", f"{name}2", spec={"clusterQueue": name}))
    for index in range(14):
        options = {
            "labels": {"user": random.choice("ab"), "size": str(random.randrange(3))},
            "priority_class": f"p{random.randrange(2)}",
            "template": {"terminationGracePeriodSeconds": 1, "priority": random.choice([0, 5])},
            "submit": f"{random.choice([0, 0, 5, 20])}s",
            "runtime": f"{random.randint(3, 20)}s",
        }
        objects.append(job(f"j{index}", random.choice(["x", "x2", "y", "y2"]), cpu=random.randint(1, 2), **options))
    return objects


def orders(state):
    return {name: [place.id for place in state.queues.order(name)] for name in "xy"}


def shuffled_replay(state, random):
    facts = [fact for table in state.tables.values() for fact in table.values()]
    replayed = State(REGISTRY)
    for offset, fact in enumerate(random.sample(facts, len(facts))):
        replayed.apply(offset, put(fact))
    return replayed


@pytest.mark.parametrize("seed", SEEDS)
def test_limits_hold_a_replay_has_the_same_order_and_all_work_ends(seed):
    random = Random(seed)

    async def script(world):
        world.start()
        for tick in range(80):
            await asyncio.sleep(0.5)
            state = world.state
            admitted = [
                (each.cluster_queue, state.controllers[id].labels["user"]) for id, each in state.admissions.items()
            ]
            assert max(Counter(admitted).values(), default=0) <= 2
            if tick % 10 == 0:
                assert orders(shuffled_replay(state, random)) == orders(state)
                world.restart(random.randrange(len(world.services)))
        world.fault_rate = 0
        await world.settle()
        assert [each.status.succeeded for each in world.store.all(Job)] == [1] * 14

    World(*generate(random), seed=seed, scorers=2, max_lag=0.2, fault_rate=0.05, policies=REGISTRY).run(script)


def test_the_binder_commits_no_more_than_a_filter_allows_whatever_it_is_sent():
    limit = queue(cpu=9, admissionFilters=[use("MaxRunningPerLabel", label="user", max=1)])

    async def script(world):
        world.start(Watcher, Binder)
        await world.settle()
        state, plan = world.state, Plan("q", (Share(1, {"cpu": "a"}),))
        items = [Proposal(workload=id, attempt=0, offset=state.offset, nodes=("n",), plan=plan) for id in state.pending]
        assert len(items) == 2
        await world.bus.send("proposals", Batch(epoch=state.synced_epoch, items=tuple(items)))
        await world.settle()
        assert len(state.admissions) == 1

    World(node("n"), flavor("a"), limit, job("j", "q", labels={"user": "a"}, copies=2), policies=REGISTRY).run(script)
