"""The whole pipeline over random cohort trees and arrivals, judged only by the Jobs in the simulated API server."""

from collections import Counter
from random import Random

import pytest

from moorage.model.controllers import Job
from moorage.model.queueing import Queueing
from tests.pipeline.world import World
from tests.quota.support import FAIR, FINAL, INITIAL, queue
from tests.quota.worlds import FLAVORS, breaches, random_tenants
from tests.simulator.support import GPU, flavor, job, node, priority_class


class Scenario:
    def __init__(self, seed):
        random = self.random = Random(seed)
        self.tenants = random_tenants(random, strict=seed % 4 == 0)
        self.strategies = random.choice([(), (), (FINAL, INITIAL), (FINAL,), (INITIAL,)])
        self.manifests = [tenant.manifests() for tenant in self.tenants.values()]
        self.manifests += [priority_class(f"p{value}", value) for value in range(3)]
        # Where nodes are scarcer than quota, victims are also taken for their nodes.
        self.scarce = seed % 3 == 2
        size, copies = (4, 2) if self.scarce else (999, None)
        for name in FLAVORS:
            labels = {"pool": name}
            self.manifests += [
                flavor(name, nodeLabels=labels),
                node(name, size, gpus=size, labels=labels, copies=copies),
            ]
        # By Job: its queue, its fewest pods, and each pod's requests.
        self.asked = {}
        for index in range(random.randint(12, 24)):
            self.submit(f"j{index}")

    def submit(self, name):
        random = self.random
        tenant = random.choice([each.name for each in self.tenants.values() if each.is_queue])
        pods, cpu, gpus = random.choice([1, 1, 2, 3]), random.randint(1, 3), random.choice([0, 0, 1, 2])
        fewest = random.choice([1, pods, pods])
        self.asked[name] = tenant, fewest, {"cpu": cpu, GPU: gpus}
        options = {
            "gpus": gpus or None,
            "min_pods": fewest if fewest < pods else None,
            "priority_class": f"p{random.choice([0, 0, 1, 2])}",
            "submit": f"{random.randrange(6) * 30}s",
            "runtime": random.choice([None, None, "45s", "2m"]),
            "template": {"terminationGracePeriodSeconds": random.choice([0, 40])},
        }
        self.manifests.append(job(name, tenant, pods, cpu, spec={"suspend": True}, **options))

    def cost(self, name, pods, pool):
        tenant, _, requests = self.asked[name]
        return Counter({(tenant, pool, resource): value * pods for resource, value in requests.items()})

    def usage(self, world):
        """Of the pods that are on nodes, terminating or not."""
        usage = Counter()
        for name, on in world.nodes_by_pod().items():
            pod = world.pod(name)
            if pod.status.phase not in ("Succeeded", "Failed"):
                usage += self.cost(pod.metadata.controller.name, 1, on[0])
        return usage


async def until_quiet(world):
    world.start()
    await world.settle()


@pytest.mark.parametrize("seed", range(24))
def test_limits_hold_throughout_and_all_that_fits_has_started_once_it_comes_to_rest(seed):
    scenario = Scenario(seed)
    tenants, queueing = scenario.tenants, Queueing(fair_sharing=scenario.strategies)
    world = World(*scenario.manifests, seed=seed, scorers=2, max_lag=0.2 * (seed % 2), queueing=queueing)

    def check_limits(write):
        assert not breaches(tenants, scenario.usage(world))
        assert len(world.writes) < 5000, "preemption is looping"

    world.refuse = check_limits
    world.run(until_quiet)
    usage = scenario.usage(world)
    assert not breaches(tenants, usage)
    jobs = world.store.all(Job)
    assert len(jobs) == len(scenario.asked)
    # A StrictFIFO head blocks its own queue, and can keep quota from the rest of its cohort.
    strict = [each for each in tenants.values() if each.spec.get("queueingStrategy") == "StrictFIFO"]
    # A Job can complete just as it is suspended.
    waiting = [each.metadata.name for each in jobs if each.spec.suspend and not each.finished]
    blocked = {scenario.asked[name][0] for name in waiting} & {each.name for each in strict}
    for name in [] if scenario.scarce else waiting:
        tenant, fewest, _ = scenario.asked[name]
        if tenant not in blocked and not (tenants[tenant].parent and any(tenants[each].parent for each in blocked)):
            assert all(breaches(tenants, usage + scenario.cost(name, fewest, pool)) for pool in FLAVORS), name


def test_a_circle_of_three_that_kueues_rules_allow_comes_to_rest():
    """`high` evicts `low` by priority, `other` evicts `high` by share, and `low` reclaims from `other`."""
    world = World(
        flavor("a"),
        node("big", 99),
        priority_class("high", 1),
        queue("x", 2, cohort="all", reclaim="Any", within="LowerPriority"),
        queue("y", 3, cohort="all", reclaim="Any"),
        job("low", "x", cpu=2, spec={"suspend": True}),
        job("high", "x", cpu=5, priority_class="high", submit="1m", spec={"suspend": True}),
        job("other", "y", cpu=4, submit="2m", spec={"suspend": True}),
        queueing=FAIR,
    )

    def check_bounded(write):
        assert len(world.writes) < 200, "preemption is looping"

    world.refuse = check_bounded
    world.run(until_quiet)
    assert [each.metadata.name for each in world.store.all(Job) if not each.spec.suspend] == ["high"]
