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
from tests.benchmarks.clusters import HOSTNAME, ZONE, node_manifest, pod_manifest, shape, state_of

NODES, PLACED, PODS, APPS, RUNS = 5000, 20_000, 3000, 50, 7


def constraints(case, app):
    selector = {"matchLabels": {"app": app}}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    term = {"topologyKey": HOSTNAME, "labelSelector": selector}
    return {
        "resources only": {},
        "node selector": {"nodeSelector": {ZONE: "zone-1"}},
        "hard zone spread": {"topologySpreadConstraints": [spread]},
        "hostname anti-affinity": {
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        },
    }[case]


def measure():
    random = Random(1)
    placed = [
        pod_manifest(
            f"placed-{i}",
            random.randint(100, 2000),
            random.randint(128, 8192),
            app=f"app-{i % APPS}",
            nodeName=f"node-{random.randrange(NODES)}",
        )
        for i in range(PLACED)
    ]
    placer = placer_for(state_of(map(node_manifest, range(NODES)), placed), Settings(), seed=1)
    placer.cluster.sync()
    medians = {}
    for case in ("resources only", "node selector", "hard zone spread", "hostname anti-affinity"):
        apps = [f"app-{i % APPS}" for i in range(PODS)]
        shapes = [shape(pod_manifest("p", 100 + i, 128 + i, app=a, **constraints(case, a))) for i, a in enumerate(apps)]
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
        medians[f"{case} | filter, score and choose"] = median(kernel_alone) * 1e6
        medians[f"{case} | with building its program"] = median(whole) * 1e6
    return {"build": kernel.__name__.rpartition(".")[2], "medians": medians}


def main():
    def in_new_process(build):
        environment = os.environ | {"MOORAGE_KERNEL": build}
        return json.loads(subprocess.check_output([sys.executable, "-m", __spec__.name], env=environment))

    chosen, baseline = zip(*[(in_new_process(""), in_new_process("baseline")) for _ in range(RUNS)], strict=True)
    print(f"| Pod | Time to | {chosen[0]['build']} | {baseline[0]['build']} | Ratio |\n|{' --- |' * 5}")
    for case in chosen[0]["medians"]:
        times = [sorted(run["medians"][case] for run in runs) for runs in (chosen, baseline)]
        cells = " | ".join(f"{median(each):.0f} µs ({each[0]:.0f} to {each[-1]:.0f})" for each in times)
        print(f"| {case} | {cells} | {median(times[1]) / median(times[0]):.1f}x |")


if __name__ == "__main__":
    print(json.dumps(measure()))
