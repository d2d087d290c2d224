"""Scorers drain a full `requests` topic of gangs that each need one rack cleared, in several cohorts."""

import asyncio
import gc
from itertools import product
from random import Random

from moorage.events.work import Nomination
from moorage.flavor_assigner.core import FlavorAssigner
from tests.benchmarks.options import table
from tests.benchmarks.scorers import Scorers
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane
from tests.simulator.support import GPU, node, queues
from tests.topology.support import BLOCK, OURS, RACK, Bench, asking, gang, racked_queues

COHORTS = "vision", "speech", "search", "robotics", "biology", "climate"
# For each queue. A cohort has two.
RACKS, GANGS = 10, 25
RACK_NODES, GPUS, JOB_GPUS = 16, 8, 4


def cluster(racks, gangs):
    """Each queue's Jobs, of three priorities, fill its racks. Its gangs of 2 to 4 whole nodes outrank them all."""
    bench, random = Bench(*racked_queues()), Random(0)
    quota, rules = {"racks": {"cpu": 10**7, GPU: 10**6}}, {"withinClusterQueue": "LowerPriority"}
    for cohort, team in product(COHORTS, "ab"):
        queue = f"{cohort}-{team}"
        bench.see(*queues(queue, quota, cohortName=cohort, preemption=rules))
        for rack, index in product(range(racks), range(RACK_NODES)):
            name, labels = f"{queue}-{rack}-{index}", {BLOCK: cohort, RACK: f"{team}{rack}"}
            bench.see(node(name, 96, "1Ti", gpus=GPUS, labels=labels))
            for part in range(GPUS // JOB_GPUS):
                bench.run(f"{name}-{part}", random.randrange(3), [name], JOB_GPUS, queue=queue)
    bench.adopt()
    waiting = {"priority_class": "p9", "template": OURS, "spec": {"suspend": True}}
    for index, cohort, team in product(range(gangs), COHORTS, "ab"):
        queue = f"{cohort}-{team}"
        bench.see(gang(f"gang-{queue}-{index}", random.randint(2, 4), asking(RACK), GPUS, queue, **waiting))
    return bench


def requests_of(bench):
    """As the flavor assigner sends them, each with the owner that decides on its scorer."""
    state = bench.state
    nominations = [Nomination(workload=id, attempt=0, offset=state.offset) for id in state.pending]
    requests = FlavorAssigner(state, bench.settings, 0).step(0.0, nominations).work
    assert len(requests) == len(nominations)
    return requests


def main(options):
    bench = cluster(options.sized(RACKS), options.sized(GANGS))
    requests = requests_of(bench)
    with ControlPlane() as plane, Kafka() as kafka:
        scorers = Scorers(plane, kafka, bench.state, requests)
        # Or this process would walk that cluster, on the cores that are being measured.
        gc.freeze()

        def measure(name):
            figures, proposals = asyncio.run(scorers.score(1 if name == "One scorer" else 2))
            for each in proposals:
                labels = [bench.state.nodes[name].labels for name in each.nodes]
                assert len({(of[BLOCK], of[RACK]) for of in labels}) == 1
                assert len(each.plan.victims) == len(each.nodes) * GPUS // JOB_GPUS
            return figures

        results = options._replace(contenders=[]).in_turn(("One scorer", "Two scorers"), measure)
    gc.unfreeze()
    one = results["One scorer"]["rate"]
    table(
        f"{len(requests):,} gangs in {len(COHORTS)} cohorts, on {len(bench.state.nodes):,} full nodes. Each needs one "
        f"rack, and evicts for it. Median of {options.rounds}.",
        ["", "Gangs/s", "CPU a gang", "Against one scorer"],
        (
            [name, f"{each['rate']:,.1f}", f"{each['cpu'] * 1000:.0f} ms", f"{each['rate'] / one:.2f}x"]
            for name, each in results.items()
        ),
    )
