"""`moorage` as a command, from the start of the process to its end, with reading the input and printing the result."""

import json
import os
import subprocess
from collections import Counter
from contextlib import suppress
from statistics import median
from time import monotonic

from tests.benchmarks.admission import COHORTS, QUEUES, queued_job, tenants
from tests.benchmarks.clusters import SHAPES, SIZES, node_manifest, shaped_pod
from tests.benchmarks.meters import mebibytes
from tests.rig import reaper
from tests.rig.checks import requests
from tests.rig.moorage import PROGRAM, bytecode_cache
from tests.rig.process import run
from tests.simulator.support import write

NODES, PODS, JOBS = 5000, 150_000, 20_000
# Cores for each queue, so that nearly all Jobs wait.
QUOTA = 4


def _simulate(options, name, objects, check):
    folder = reaper.scratch_directory()
    command, output = [PROGRAM, "simulate", write(folder / "cluster.json", objects), "-o", "json"], folder / "result"

    checked = set()

    def measure():
        started, peak = monotonic(), 0
        with output.open("w") as out, subprocess.Popen(command, stdout=out, env=os.environ | bytecode_cache()) as child:
            # The peak that wait4 reports would include this process's own.
            while child.returncode is None:
                peak = max(peak, mebibytes(child))
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.02)
        seconds = monotonic() - started
        assert child.returncode == 0
        # The same seed gives the same result, so one check serves every round.
        if (printed := output.read_bytes()) not in checked:
            check(json.loads(printed))
            checked.add(printed)
        return {"seconds": seconds, "peak": peak}

    return options.repeated(name, measure)


def _placing(options, nodes, count):
    pods = [shaped_pod(f"pod-{i}", i) for i in range(count)]
    for pod in pods:
        # With a uid it would pass for a dump, and be spared the API server's defaults and the webhook.
        del pod["metadata"]["uid"]
    needs = [requests(pod) for pod in pods[:SHAPES]]

    def check(result):
        assert [pod["state"] for pod in result["pods"]] == ["Running"] * count
        taken = {index: Counter() for index in range(nodes)}
        for pod in result["pods"]:
            taken[_number(pod["node"])].update(needs[_number(pod["name"]) % SHAPES])
        for index, used in taken.items():
            cpu, memory = SIZES[index % 3]
            assert used <= Counter(cpu=cpu, memory=memory * 2**30, pods=110), f"node-{index} is overcommitted"

    return _simulate(options, f"{count} pods", [*map(node_manifest, range(nodes)), *pods], check)


def _number(name):
    return int(name.rpartition("-")[2])


def _queueing(options, count):
    def check(result):
        assert [workload["state"] for workload in result["workloads"]] == ["Finished"] * count
        starts = Counter(workload["admittedAt"] for workload in result["workloads"])
        assert max(starts.values(), default=0) <= QUOTA * QUEUES

    jobs = (queued_job(index, runtime="1m") for index in range(count))
    return _simulate(options, f"{count} Jobs", [*map(node_manifest, range(9)), *tenants(QUOTA, COHORTS), *jobs], check)


def _growth(what, none, tenth, whole):
    """Start-up would hide a cost that grows, so the time beyond that of a run with none is compared too."""
    none, tenth, whole = (each["seconds"] for each in (none, tenth, whole))
    yield f"Ten times the {what}: time", f"{whole / tenth:.1f}x ({tenth:.1f} s to {whole:.1f} s)"
    net = f"{(whole - none) / (tenth - none):.1f}x" if tenth > 1.1 * none else "too brief to tell"
    yield f"The same, less the {none:.1f} s of a run with none", net


def pods(options):
    nodes, tenth = options.sized(NODES, 9), options.sized(PODS // 10)
    *_, whole = runs = [_placing(options, nodes, count) for count in (0, tenth, tenth * 10)]
    what = f"`moorage simulate`, {tenth * 10:,} pods of 50 shapes on {nodes:,} nodes"
    yield what, f"{tenth * 10 / whole['seconds']:,.0f} pods/s"
    yield "Its peak memory", f"{whole['peak'] / 1024:.2f} GiB"
    yield from _growth(f"pods, from {tenth:,}", *runs)


def workloads(options):
    tenth = options.sized(JOBS // 10)
    runs = [_queueing(options, count) for count in (0, tenth, tenth * 10)]
    yield from _growth(f"waiting Jobs, from {tenth:,}, run {QUOTA * QUEUES} at a time to their end", *runs)


def usage(options):
    def seconds():
        started = monotonic()
        assert "simulate" in run([PROGRAM, "--help"], env=bytecode_cache())
        return monotonic() - started

    yield "`moorage --help`", f"{median(seconds() for _ in range(5 * options.rounds)):.2f} s"
