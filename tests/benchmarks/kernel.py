"""Filtering and scoring 5,000 nodes for a pod of a shape not seen before, on one core.

It times the scorer's call, `Placer.best_nodes_with_spares`, and then places the pod. In one of two passes each pod has
its program built beforehand, which leaves the kernel's part.
"""

import json
import os
import shutil
import subprocess
import sys
from random import Random
from statistics import mean, median
from time import perf_counter

from msgspec.structs import replace

from hatch_build import FLAGS, FOLDER
from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.facts import Owner
from moorage.events.records import put
from moorage.model.selectors import having
from moorage.placement.kernel import kernel
from tests.benchmarks.clusters import ZONE, anti_affinity, node_manifest, pod_manifest, shape, state_of, zone_spread
from tests.benchmarks.options import table
from tests.rig import reaper

NODES, PLACED, PODS, APPS = 5000, 20_000, 3000, 50
# Of an app's name, the fields of its pods. Whether they have a ReplicaSet.
CASES = {
    "Resources only": (lambda app: {}, False),
    "Node selector": (lambda app: {"nodeSelector": {ZONE: "zone-1"}}, False),
    "Hard zone spread": (zone_spread, False),
    "Hostname anti-affinity": (anti_affinity, False),
    "A Deployment's default spread": (lambda app: {}, True),
}


def cluster_of(nodes, running):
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
    state = state_of(map(node_manifest, range(nodes)), placed)
    for app in (f"app-{i}" for i in range(APPS)):
        state.apply(state.offset + 1, put(Owner(id=f"ReplicaSet/default/{app}", selector=having({"app": app}))))
    return state


def new_shapes(case, count):
    fields, owned = CASES[case]
    for i in range(count):
        app = f"app-{i % APPS}"
        made = shape(pod_manifest("p", 100 + i, 128 + i, app=app, **fields(app)))
        yield replace(made, owner=f"ReplicaSet/default/{app}") if owned else made


def microseconds(state, shapes, *, built):
    placer, times = placer_for(state, Settings(), seed=1), []
    placer.cluster.sync()
    for index, each in enumerate(shapes):
        if built:
            assert placer.program(each).scores
        started = perf_counter()
        offered = placer.best_nodes_with_spares(each)
        times.append(perf_counter() - started)
        placer.cluster.assume(str(index), placer.occupant(each, offered[0]))
    # The first pod of an app also pays for counting its running pods, once.
    return mean(times[APPS:]) * 1e6


def measure(nodes, running, pods):
    state, means = cluster_of(nodes, running), {}
    for case in CASES:
        shapes = list(new_shapes(case, APPS + pods))
        means[case] = [microseconds(state, shapes, built=built) for built in (True, False)]
    return {"build": kernel.__name__.rpartition(".")[2], "means": means}


def scalar_copy():
    """A folder to put first on the path, in which the portable kernel is compiled with no vector instructions."""
    folder = reaper.scratch_directory()
    shutil.copytree(FOLDER.parent, folder / FOLDER.parent.relative_to("libs"))
    flags = [*FLAGS, "-fno-tree-vectorize", "-fno-tree-slp-vectorize"]
    build = f"import hatch_build; hatch_build.build_kernel({{'baseline': {flags}}}, {str(folder)!r})"
    subprocess.run([sys.executable, "-c", build], check=True, stdout=subprocess.DEVNULL)
    return folder


def main(options):
    nodes, running, pods = sizes = options.sized(NODES, 9), options.sized(PLACED), options.sized(PODS, 2)
    portable = {"MOORAGE_KERNEL": "baseline"}
    builds = {"MOORAGE_KERNEL": ""}, portable, portable | {"PYTHONPATH": str(scalar_copy())}

    def in_new_process(build):
        command = [sys.executable, "-m", __spec__.name, *map(str, sizes)]
        return json.loads(subprocess.check_output(command, env=os.environ | build))

    def rows():
        for case in CASES:
            for part, what in enumerate(("Filter, score and choose", "With building its program")):
                times = [sorted(run["means"][case][part] for run in runs) for runs in by_build]
                best, *others = [f"{median(each):.0f} µs ({each[0]:.0f} to {each[-1]:.0f})" for each in times]
                gain = f"{median(times[-1]) / median(times[0]):.1f}x"
                yield ["" if part else case, what, best, *others, gain]

    # Runs are brief and vary widely, so there are more of them.
    count = 2 * options.rounds + 1
    by_build = list(zip(*[list(map(in_new_process, builds)) for _ in range(count)], strict=True))
    table(
        f"{nodes:,} nodes that hold {running:,} pods. Median and range of {count} means of {pods:,} pods.",
        ["Pod", "Time to", by_build[0][0]["build"], "baseline", "scalar", "Against scalar"],
        rows(),
    )


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
