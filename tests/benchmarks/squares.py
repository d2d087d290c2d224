"""How the CPU time of `moorage simulate` grows with a backlog in which no two workloads are alike."""

import json
import os
import resource
import subprocess
from itertools import pairwise

from tests.benchmarks.backlogs import BACKLOGS
from tests.benchmarks.options import table
from tests.rig import reaper
from tests.rig.moorage import PROGRAM, bytecode_cache
from tests.simulator.support import write

CASES = BACKLOGS
FEWEST = 200


def _cpu_seconds(options, name, count):
    objects = CASES[name](count)
    command = [PROGRAM, "simulate", write(reaper.scratch_directory() / "cluster.json", objects), "-o", "json"]
    queued = any(each["kind"] == "ClusterQueue" for each in objects)
    kind, end = ("workloads", "Finished") if queued else ("pods", "Succeeded")
    expected = sum(each["kind"] in ("Job", "Pod") for each in objects)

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
    counts = [options.sized(FEWEST) * times for times in (1, 10, 100)]
    rows = []
    for name in options.cases_of(CASES):
        none, *times = (_cpu_seconds(options, name, count) for count in (0, *counts))
        rows.append([name, *(f"{each:.1f} s" for each in times), *(_growth(none, *pair) for pair in pairwise(times))])
    caption = f"CPU time, median of {options.rounds}. In brackets, less a run with no work. The target is at most 12x."
    table(caption, ["", *(f"{each:,}" for each in counts), *(f"{a:,} to {b:,}" for a, b in pairwise(counts))], rows)
