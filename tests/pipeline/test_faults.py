"""Random clusters under lag, lost work, API errors and crashes. The checks read only the simulated API server.

MOORAGE_SEEDS=2000 widens the search.
"""

import asyncio
import os
from collections import Counter
from random import Random

import pytest

from moorage.model.cluster import Node
from moorage.model.pods import Pod
from tests.pipeline.world import World
from tests.simulation.support import ZONE, flavor, node, pod, queues

SEEDS = range(int(os.environ.get("MOORAGE_SEEDS", "40")))
QUOTA = 8
HOSTNAME = "kubernetes.io/hostname"


def selecting(app):
    return {"labelSelector": {"matchLabels": {"app": app}}}


CONSTRAINTS = {
    "plain": {},
    "spread": {
        "topologySpreadConstraints": [
            {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **selecting("spread")}
        ]
    },
    "alone": {
        "affinity": {
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, **selecting("alone")}]
            }
        }
    },
}


def generate(random, *, timed, preempts):
    nodes = [node(f"n{i}", cpu=random.choice([4, 8]), zone=f"z{i % 3}") for i in range(random.randint(3, 8))]
    pods = [
        pod(
            f"p{i}",
            cpu=random.randint(1, 4),
            priority=random.choice([0, 0, 5, 10]),
            queue=random.choice([None, None, "q"]),
            labels={"app": (app := random.choice(["plain", "plain", "spread", "alone"]) if timed else "plain")},
            spec=CONSTRAINTS[app] | ({} if preempts else {"preemptionPolicy": "Never"}),
            submit=f"{random.randint(0, 20)}s" if timed else None,
            runtime=random.choice([None, f"{random.randint(1, 20)}s"]) if timed else None,
        )
        for i in range(random.randint(10, 50))
    ]
    return nodes, pods, flavor("f"), queues("q", {"f": {"cpu": QUOTA}})


def cpu(pod):
    return int(pod.spec.containers[0].resources.requests["cpu"])


def queued(pod):
    return "moorage.dev/queue-name" in pod.metadata.labels


def running(store):
    return [pod for pod in store.all(Pod) if pod.spec.node_name and pod.status.phase == "Running"]


def pending(store):
    return [pod for pod in store.all(Pod) if not pod.spec.node_name]


def could_start(pod, node, others, nodes):
    app, name = pod.metadata.labels["app"], node.metadata.name
    here = [other for other in others if other.spec.node_name == name]
    if cpu(pod) + sum(map(cpu, here)) > int(node.status.allocatable["cpu"]):
        return False
    if queued(pod) and cpu(pod) + sum(cpu(other) for other in others if queued(other)) > QUOTA:
        return False
    if app == "alone":
        return not any(other.metadata.labels["app"] == app for other in here)
    if app == "spread":
        zones = {each.metadata.name: each.metadata.labels[ZONE] for each in nodes}
        counts = Counter(zones[other.spec.node_name] for other in others if other.metadata.labels["app"] == app)
        return counts[zones[name]] == min(counts[zone] for zone in zones.values())
    return True


def watch_safety(store):
    def check(old, new):
        if old and new and new.spec.node_name and not old.spec.node_name:
            pods = running(store)
            here = [pod for pod in pods if pod.spec.node_name == new.spec.node_name]
            assert sum(map(cpu, here)) <= int(store.get(Node, ("", new.spec.node_name)).status.allocatable["cpu"])
            assert sum(cpu(pod) for pod in pods if queued(pod)) <= QUOTA
            assert sum(pod.metadata.labels["app"] == "alone" for pod in here) <= 1

    store.listen(Pod, check)


def assert_all_that_fits_started(store):
    nodes, others = store.all(Node), running(store)
    for each in pending(store):
        assert not any(could_start(each, node, others, nodes) for node in nodes), f"{each.metadata.name} would fit"
        assert each.status.condition("PodScheduled").status == "False"


@pytest.mark.parametrize("seed", SEEDS)
def test_faults_never_overcommit_and_once_they_stop_all_that_fits_starts(seed):
    random = Random(seed)
    objects = generate(random, timed=True, preempts=seed % 2)
    world = World(*objects, seed=seed, scorers=3, max_lag=0.2, fault_rate=0.1, window=random.choice([4, 1024]))
    watch_safety(world.store)

    async def script(world):
        world.start()
        for _ in range(10):
            await asyncio.sleep(random.uniform(0, 6))
            world.restart(random.randrange(len(world.services)))
        world.fault_rate = 0
        await world.settle()

    world.run(script)
    assert_all_that_fits_started(world.store)
    assert (world.state.placements, world.state.evictions) == ({}, {})
    assert world.charged_cpu() == sum(cpu(pod) for pod in running(world.store) if queued(pod))


@pytest.mark.parametrize("seed", SEEDS)
def test_work_that_would_have_fitted_never_loses_to_work_behind_it(seed):
    random = Random(seed)
    world = World(*generate(random, timed=False, preempts=False), seed=seed, scorers=3, max_lag=0.2, window=8)

    async def script(world):
        world.start()
        await world.settle()

    world.run(script)
    nodes, started = world.store.all(Node), running(world.store)
    assert started
    for loser in pending(world.store):
        not_lower = [pod for pod in started if pod.spec.priority >= loser.spec.priority]
        assert not any(could_start(loser, node, not_lower, nodes) for node in nodes), loser.metadata.name
