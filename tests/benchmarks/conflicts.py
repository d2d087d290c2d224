"""The share of proposals in which the binder rejects every node offered, as scorers race for a nearly full cluster.

All the pods are waiting when the queue manager starts, so its window is full. Each is its own owner, so pods of every
shape reach every scorer.
"""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack
from random import Random

from aiokafka.admin import AIOKafkaAdminClient

from moorage.model.notifications import listening
from moorage.placement.profile import Profile
from tests.benchmarks.clusters import SIZES, node_manifest, pod_manifest
from tests.pipeline.world import World
from tests.rig.checks import Checks
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import Moorage

NODES, SHAPES = 500, 50
# Of the cluster's CPU: what is taken at the start, and what would be with every pod placed.
FULL_BEFORE, FULL_AFTER = 0.85, 0.97
SCORERS = (1, 2, 4)
STRATEGIES = {"Spreading": "LeastAllocated", "Bin-packing": "MostAllocated"}
# On the virtual clock, the longest that any one message or read takes, in seconds.
LAG = 0.05


def cluster(nodes):
    """The nodes, one running pod on each, and the pods that wait."""
    random, running, waiting, wanted = Random(0), [], [], 0
    for index in range(nodes):
        millicores = SIZES[index % 3][0] * 1000
        taken = int(millicores * (FULL_BEFORE + random.uniform(-0.1, 0.1)))
        running.append(pod_manifest(f"running-{index}", taken, taken * 3, nodeName=f"node-{index}"))
        wanted += millicores * FULL_AFTER - taken
    while wanted > 0:
        shape = random.randrange(SHAPES)
        waiting.append(pod_manifest(f"pod-{len(waiting)}", 100 + shape * 40, 128 + shape * 7 % SHAPES * 64))
        wanted -= 100 + shape * 40
    for pod in running + waiting:
        del pod["metadata"]["uid"]
    return [node_manifest(index) for index in range(nodes)], running, waiting


def on_kafka(strategy, scorers):
    nodes, running, waiting = cluster(NODES)
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": strategy}}}
    scheduler = {"profiles": [{"schedulerName": "moorage", "pluginConfig": [fit]}]}
    with ExitStack() as stack:
        plane, address = stack.enter_context(ControlPlane()), stack.enter_context(Kafka()).address
        plane.api.create_all([*nodes, *running, *waiting])

        def start(service):
            return stack.enter_context(Moorage(plane.kubeconfig, [service], kafka=address, scheduler=scheduler))

        binder, *others = map(start, ["binder", "watcher", "flavor-assigner", *["scorer"] * scorers])
        for process in (binder, *others):
            process.wait_deciding()
        binder.wait_until(lambda: asyncio.run(group_size(address, "moorage.")) == scorers, 90, "every scorer to join")
        start("queue-manager")
        binder.wait_until(lambda: _all_answered(plane), 300, "every pod to be bound or refused")
        assert Checks(plane.api).problems() == []
        assert all(each.metric("moorage_work_total", topic="proposals") for each in others[-scorers:])
        return {result: binder.metric("moorage_proposals_total", result=result) for result in ("accepted", "conflict")}


async def group_size(address, prefix):
    admin = AIOKafkaAdminClient(bootstrap_servers=address)
    await admin.start()
    try:
        (answer,) = await admin.describe_consumer_groups([f"{prefix}scorers"])
    finally:
        await admin.close()
    (group,) = answer.to_object()["groups"]
    return len(group["members"]) if group["state"] == "Stable" else 0


def _all_answered(plane):
    # Listing is dear, and the scorers need the cores.
    time.sleep(2)
    return all(pod["status"].get("conditions") for pod in plane.api.list("Pod", fieldSelector="spec.nodeName="))


def on_virtual_clock(strategy, scorers, nodes=NODES):
    world = World(*cluster(nodes), scorers=scorers, max_lag=LAG, profiles=(Profile(fit_strategy=strategy),))
    verdicts = Counter()

    async def script(world):
        world.start()
        await world.settle()

    with listening(lambda judged: verdicts.update([judged.verdict])):
        world.run(script)
    return verdicts


def rate(verdicts):
    return verdicts["conflict"] / (verdicts["conflict"] + verdicts["accepted"])


def main():
    print(f"| {NODES} nodes, {len(cluster(NODES)[2]):,} pods |", *(f"{n} scorer{'s' * (n > 1)} |" for n in SCORERS))
    print("| --- " * (len(SCORERS) + 1) + "|")
    for host, measure in (("on Kafka", on_kafka), ("virtual clock", on_virtual_clock)):
        for name, strategy in STRATEGIES.items():
            runs = [measure(strategy, scorers) for scorers in SCORERS]
            print(f"| {name}, {host} |", *(f"{rate(run):.1%} ({run['conflict']:.0f}) |" for run in runs), flush=True)
