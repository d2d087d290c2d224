"""How the CPU time of `moorage simulate` grows with a backlog, a cohort's queues, or one workload's pods."""

import json
import os
import resource
import subprocess
from itertools import pairwise

from tests.benchmarks.backlogs import BACKLOGS, CROWDS, FAIR, GANGS
from tests.benchmarks.options import table
from tests.rig import reaper
from tests.rig.moorage import PROGRAM, bytecode_cache
from tests.simulator.support import write

CASES = BACKLOGS | CROWDS | GANGS
# What is counted, the cases, and the smallest of the three sizes.
GROUPS = ("Workloads", BACKLOGS, 200), ("Queues", CROWDS, 20), ("Pods", GANGS, 100)


def _cpu_seconds(options, name, count):
    objects = CASES[name](count)
    folder = reaper.scratch_directory()
    command = [PROGRAM, "simulate", write(folder / "cluster.json", objects), "-o", "json"]
    command += ["--config", write(folder / "config.json", FAIR)] if name.endswith("-fair") else []
    queued = any(each["kind"] == "ClusterQueue" for each in objects)
    kind, end = ("workloads", "Finished") if queued else ("pods", "Succeeded")
    expected = min(count, 1) if name in GANGS else sum(each["kind"] in ("Job", "Pod") for each in objects)

    def measure():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        printed = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | bytecode_cache(), check=True).stdout
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert [each["state"] for each in json.loads(printed)[kind]] == [end] * expected
        return {"seconds": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime}

    return options.repeated(f"{name}, {count}", measure)["seconds"]


def _growth(none, fewer, more):
    """Start-up would hide a cost that grows, so the ratio is also given for the time beyond a run with none."""
    net = f"{(more - none) / (fewer - none):.1f}x" if fewer > 1.1 * none else "too brief to tell"
    return f"{more / fewer:.1f}x ({net})"


def main(options):
    for what, cases, fewest in GROUPS:
        counts, rows = [options.sized(fewest) * times for times in (1, 10, 100)], []
        for name in options.cases_of(cases):
            none, *times = (_cpu_seconds(options, name, count) for count in (0, *counts))
            growth = (_growth(none, *pair) for pair in pairwise(times))
            rows.append([name, *(f"{each:.1f} s" for each in times), *growth])
        heads = [what, *(f"{each:,}" for each in counts), *(f"{a:,} to {b:,}" for a, b in pairwise(counts))]
        table(f"CPU time, median of {options.rounds}. In brackets, less a run with no work.", heads, rows)
