"""How long a scorer and the binder take to place a gang in the fewest domains, and to clear a domain for one."""

import gc
from functools import partial
from random import Random
from time import process_time

from moorage.cli.run import GC_THRESHOLDS
from moorage.events.admissions import Admission
from moorage.flavor_assigner.core import FlavorAssigner
from tests.benchmarks.options import table
from tests.simulator.support import node, pod
from tests.topology.support import BLOCK, HOST, OURS, RACK, Bench, asking, gang, racked_queues, with_gpu_requests

FREE_NODES, GANG, FULL_NODES, VICTIMS, GPUS = 10_000, 1024, 2000, 700, 8
# For each case: its title, the GPUs of each pod, and what the pods ask for.
PLACING = {
    "whole": ("Whole nodes, a rack preferred", GPUS, asking(preferred=RACK)),
    "block": ("1-GPU pods, a block required", 1, asking(BLOCK)),
    "blocks": ("4-GPU pods, which need several blocks", 4, asking(preferred=RACK)),
    "slices": ("1-GPU pods, in slices of 32 to a rack and 4 to a host", 1, asking(slices=[(RACK, 32), (HOST, 4)])),
}
# These also give the GPUs of each Job that runs.
CLEARING = {
    "clear": ("Whole nodes in one block, from 1-GPU Jobs", GPUS, asking(BLOCK), 1),
    "clear-small": ("1-GPU pods in one block, from 1-GPU Jobs", 1, asking(BLOCK), 1),
    "clear-slices": ("Whole nodes in slices of 4 to a rack, from 8-GPU Jobs", GPUS, asking(slices=[(RACK, 4)]), GPUS),
}
CASES = PLACING | CLEARING


def cluster(nodes, block, rack=25):
    places = ({BLOCK: f"b{index // block}", RACK: f"r{index // rack}"} for index in range(nodes))
    made = (node(f"n{index}", 96, "1Ti", gpus=GPUS, labels=labels) for index, labels in enumerate(places))
    return Bench(*made, *racked_queues())


def fragmented(nodes):
    """Two nodes in three have from one to all of their GPUs taken."""
    bench, random = cluster(nodes, max(nodes // 20, 1)), Random(0)
    busy = [index for index in range(nodes) if random.random() < 2 / 3]
    bench.see(*(with_gpu_requests(pod(f"p{i}", gpus=random.randint(1, GPUS), on=f"n{i}")) for i in busy))
    return bench


def full(nodes, gpus):
    """Its Jobs have three priorities, and came in an order that has nothing to do with their nodes."""
    bench, random = cluster(nodes, max(nodes // 8, 1)), Random(0)
    places = [f"n{index}" for index in range(nodes)] * (GPUS // gpus)
    random.shuffle(places)
    for index, place in enumerate(places):
        bench.run(f"small-{index}", random.randrange(3), [place], gpus)
    bench.adopt()
    return bench


def decide(bench, pods, gpus, annotations, victims):
    """Nothing is committed, so the cluster can be used again."""
    pending = gang("gang", pods, annotations, gpus, priority_class="p9", template=OURS, spec={"suspend": True})
    first = gang("first", 1, asking(RACK), 0, template=OURS, spec={"suspend": True})
    bench.see(first)
    assigner, scorer, binder = bench.cores()
    # A new scorer builds its indexes and its tree for the first Job that it is asked about.
    requests, started = bench.work("first", [assigner]), process_time()
    proposals = scorer.step(0.0, requests).work
    seconds = {"first": process_time() - started}
    binder.step(0.0, proposals)
    bench.delete(first)
    bench.see(pending)
    for core in (scorer, binder):
        core.step(0.0, [])
    requests = bench.work("gang", [FlavorAssigner(bench.state, bench.settings, 0)])
    gc.collect()
    started = process_time()
    proposals = scorer.step(0.0, requests).work
    seconds["scorer"], started = process_time() - started, process_time()
    records = binder.step(0.0, proposals).records
    seconds["binder"] = process_time() - started
    [admission] = (each.fact for each in records if isinstance(each.fact, Admission) and each.id == "gang")
    assert (len(admission.slots[0].nodes), len(admission.waits_for_workloads)) == (pods, victims)
    bench.delete(pending)
    return seconds


def main(options):
    gc.set_threshold(*GC_THRESHOLDS)

    def row(case, bench, pods, victims):
        title, gpus, annotations, *_ = CASES[case]
        seconds = options.repeated(case, partial(decide, bench, pods, gpus, annotations, victims))
        times = (f"{seconds[each] * 1000:.0f} ms" for each in ("scorer", "binder", "first"))
        return [title, f"{pods:,}", f"{victims:,}" if victims else "", *times]

    heads, rounds = ["", "Pods", "Victims", "Scorer", "Binder", "A new scorer's first Job"], options.rounds
    nodes, pods = options.sized(FREE_NODES, 200), options.sized(GANG, 8)
    bench = fragmented(nodes) if options.cases_of(PLACING) else None
    rows = [row(case, bench, pods, 0) for case in options.cases_of(PLACING)]
    table(f"Placing, on {nodes:,} nodes in 20 blocks. CPU time, median of {rounds}.", heads, rows)
    nodes, rows, benches = options.sized(FULL_NODES, 200), [], {}
    for case in options.cases_of(CLEARING):
        _, gpus, _, running = CLEARING[case]
        pods = -(-options.sized(VICTIMS, 8) * running // gpus)
        bench = benches[running] = benches.get(running) or full(nodes, running)
        rows.append(row(case, bench, pods, pods * gpus // running))
    table(f"Clearing room, on {nodes:,} full nodes in 8 blocks. CPU time, median of {rounds}.", heads, rows)
