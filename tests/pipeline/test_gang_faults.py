"""Jobs and pod groups in a cohort, under the faults of test_faults.py. The checks read only the API server."""

import asyncio
from collections import Counter
from random import Random

import pytest

from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.pods import Pod
from tests.pipeline.test_faults import SEEDS, cpu, pending, running
from tests.pipeline.world import World
from tests.simulation.support import flavor, job, node, pod, pod_group, priority_class, queues

QUEUE, GROUP = "moorage.dev/queue-name", "moorage.dev/pod-group-name"
FLAVORS = ("a", "b")
# For each of two queues on each flavor, and what each may borrow from the other.
NOMINAL, BORROWING = 4, 2


def generate(random):
    objects = [priority_class(f"p{value}", value) for value in range(3)]
    for name in FLAVORS:
        objects.append(flavor(name, nodeLabels={"pool": name}))
        objects.append(node(name, random.choice([2, 3, 4]), labels={"pool": name}, copies=random.randint(1, 4)))
    for name in ("q0", "q1"):
        preemption = {
            "withinClusterQueue": random.choice(["Never", "LowerPriority"]),
            "reclaimWithinCohort": random.choice(["Never", "Any"]),
        }
        made = queues(name, {each: {"cpu": NOMINAL} for each in FLAVORS}, cohortName="all", preemption=preemption)
        for each in made[0]["spec"]["resourceGroups"][0]["flavors"]:
            each["resources"][0]["borrowingLimit"] = BORROWING
        objects += made
    for index in range(random.randint(5, 16)):
        timing = {"submit": f"{random.randint(0, 30)}s", "runtime": random.choice([None, f"{random.randint(1, 30)}s"])}
        spec = {"terminationGracePeriodSeconds": random.choice([0, 3]), "priority": random.choice([0, 0, 5])}
        size = f"q{random.randrange(2)}", random.randint(1, 3), random.randint(1, 2)
        queued = {"priority_class": f"p{random.randrange(3)}", **timing}
        objects.append(
            random.choice(
                [
                    job(f"j{index}", *size, template=spec, **queued),
                    job(f"j{index}", *size, template=spec, **queued),
                    pod_group(f"g{index}", *size, spec=spec, **queued),
                    pod(f"p{index}", spec=spec, **timing),
                ]
            )
        )
    return objects


def job_of(store, pod):
    owner = pod.metadata.controller
    return owner and store.get(Job, ("default", owner.name))


def usage(store):
    """CPU by node, and by queue and flavor."""
    used = Counter()
    for each in running(store):
        used[each.spec.node_name] += cpu(each)
        if queue := (job_of(store, each) or each).metadata.labels.get(QUEUE):
            used[queue, each.spec.node_name[0]] += cpu(each)
    return used


def capacities(store):
    return {each.metadata.name: int(each.status.allocatable["cpu"]) for each in store.all(Node)}


def watch_safety(store):
    def check(old, new):
        if old and new and new.spec.node_name and not old.spec.node_name:
            used = usage(store)
            assert all(used[name] <= capacity for name, capacity in capacities(store).items())
            for name in FLAVORS:
                assert max(used["q0", name], used["q1", name]) <= NOMINAL + BORROWING
                assert used["q0", name] + used["q1", name] <= 2 * NOMINAL
            assert new.spec.node_selector.get("pool", new.spec.node_name[0]) == new.spec.node_name[0]

    store.listen(Pod, check)


def could_start(store, waiting):
    used, queue, size = usage(store), waiting.metadata.labels[QUEUE], cpu(waiting.spec.template)
    pods = min(waiting.spec.parallelism, waiting.spec.completions - waiting.status.succeeded)
    for name in FLAVORS:
        quota = min(NOMINAL + BORROWING - used[queue, name], 2 * NOMINAL - used["q0", name] - used["q1", name])
        room = sum((capacity - used[each]) // size for each, capacity in capacities(store).items() if each[0] == name)
        if pods * size <= quota and pods <= room:
            return True
    return False


@pytest.mark.parametrize("seed", SEEDS)
def test_gangs_stay_whole_and_within_quota_and_once_faults_stop_all_that_fits_starts(seed):
    random = Random(seed)
    world = World(*generate(random), seed=seed, scorers=2, max_lag=0.2, fault_rate=0.1)
    watch_safety(store := world.store)

    async def script(world):
        world.start()
        for _ in range(10):
            await asyncio.sleep(random.uniform(0, 8))
            world.restart(random.randrange(len(world.services)))
        world.fault_rate = 0
        await world.settle()
        # With the log gone, stamps alone must leave everything as it is.
        before = world.nodes_by_pod(), world.charged_cpu()
        world.lose_log()
        await world.settle()
        assert (world.nodes_by_pod(), world.charged_cpu()) == before

    world.run(script)
    assert not [each.metadata.name for each in pending(store) if job_of(store, each)], "a gang is split"
    groups = [{each.metadata.labels.get(GROUP) for each in pods} - {None} for pods in (pending(store), running(store))]
    assert not groups[0] & groups[1], "a pod group is split"
    for each in store.all(Job):
        if each.spec.suspend and not each.status.conditions:
            assert not could_start(store, each), each.metadata.name
            assert each.metadata.annotations["moorage.dev/waiting"]
    assert world.charged_cpu() == sum(amount for key, amount in usage(store).items() if isinstance(key, tuple))
