"""Filtering and scoring 5,000 nodes for a pod of a shape not seen before, on one core.

A new shape costs two things: building its program in Python, and `Placer.offer`, which runs the kernel on every node.
"""

import json
import os
import subprocess
import sys
from random import Random
from statistics import median
from time import perf_counter

from moorage.placement.kernel import kernel
from moorage.runtime.placing import placer_for
from moorage.runtime.settings import Settings
from tests.benchmarks.clusters import ZONE, anti_affinity, node_manifest, pod_manifest, shape, state_of, zone_spread
from tests.benchmarks.options import table

NODES, PLACED, PODS, APPS = 5000, 20_000, 3000, 50
# Of an app's name, the fields of its pods. And the target, in microseconds.
CASES = {
    "Resources only": (lambda app: {}, 25),
    "Node selector": (lambda app: {"nodeSelector": {ZONE: "zone-1"}}, None),
    "Hard zone spread": (zone_spread, 100),
    "Hostname anti-affinity": (anti_affinity, 100),
}


def measure(nodes, running, pods):
    random = Random(1)
    placed = [
        pod_manifest(
            f"placed-{i}",
            random.randint(100, 2000),
            random.randint(128, 8192),
            app=f"app-{i % APPS}",
            nodeName=f"node-{random.randrange(nodes)}",
        )
        for i in range(running)
    ]
    placer = placer_for(state_of(map(node_manifest, range(nodes)), placed), Settings(), seed=1)
    placer.cluster.sync()
    medians = {}
    for case, (fields, _) in CASES.items():
        apps = [f"app-{i % APPS}" for i in range(pods)]
        shapes = [shape(pod_manifest("p", 100 + i, 128 + i, app=a, **fields(a))) for i, a in enumerate(apps)]
        whole, kernel_alone = [], []
        for each in shapes:
            started = perf_counter()
            program = placer.program(each)
            assert program.scores
            built = perf_counter()
            offered = placer.offer(each)
            ended = perf_counter()
            assert offered
            whole.append(ended - started)
            kernel_alone.append(ended - built)
        medians[case] = [median(kernel_alone) * 1e6, median(whole) * 1e6]
    return {"build": kernel.__name__.rpartition(".")[2], "medians": medians}


def main(options):
    nodes, running, pods = sizes = options.sized(NODES, 9), options.sized(PLACED), options.sized(PODS)

    def in_new_process(build):
        command = [sys.executable, "-m", __spec__.name, *map(str, sizes)]
        return json.loads(subprocess.check_output(command, env=os.environ | {"MOORAGE_KERNEL": build}))

    def rows():
        for case, (_, target) in CASES.items():
            for part, what in enumerate(("Filter, score and choose", "With building its program")):
                times = [sorted(run["medians"][case][part] for run in runs) for runs in (chosen, baseline)]
                cells = [f"{median(each):.0f} µs ({each[0]:.0f} to {each[-1]:.0f})" for each in times]
                gain = f"{median(times[1]) / median(times[0]):.1f}x"
                yield ["" if part else case, what, cells[0], f"{target} µs" if target else "", cells[1], gain]

    # Runs are brief and vary widely, so there are more of them.
    count = 2 * options.rounds + 1
    chosen, baseline = zip(*[(in_new_process(""), in_new_process("baseline")) for _ in range(count)], strict=True)
    table(
        f"{nodes:,} nodes that hold {running:,} pods. Median and range of {count} runs, each of {pods:,} pods.",
        ["Pod", "Time to", chosen[0]["build"], "Target", baseline[0]["build"], "Ratio"],
        rows(),
    )


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
