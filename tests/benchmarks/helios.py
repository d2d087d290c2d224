"""A month of a GPU cluster through `moorage simulate`: how long do jobs wait, and is each reservation kept?

FOLDER has jobs.csv, with the columns job, submit_s, run_s and gpus. Each seed delays each arrival by up to a minute.
"""

import argparse
import csv
from math import inf
from pathlib import Path
from random import Random
from statistics import mean, median
from time import process_time
from unittest.mock import patch

from moorage.bus.memory import MemoryLog
from moorage.events.admissions import Admission
from moorage.events.reservations import Reservation
from tests.backfill.support import LIMIT, cluster
from tests.benchmarks.options import progress
from tests.simulator.support import job, simulate

NODES = 38
LIMITS = [minutes * 60 for minutes in (15, 60, 240, 720, 1440, 3 * 1440, 7 * 1440, 30 * 1440)]


def jobs_in(folder, seed):
    """By name: when it is submitted, how long it runs, its pods, and the GPUs of each."""
    random = Random(seed)
    with (folder / "jobs.csv").open() as file:
        rows = [(row["job"], int(row["submit_s"]), int(row["run_s"]), int(row["gpus"])) for row in csv.DictReader(file)]
    return {f"j{id}": (at + random.randrange(61), run, -(-gpus // 8), min(gpus, 8)) for id, at, run, gpus in rows}


def manifest_of(name, at, run, pods, gpus, *, limited):
    labels = {LIMIT: str(next(each for each in LIMITS if each > run))} if limited else {}
    return job(name, "q", pods, None, gpus=gpus, labels=labels, submit=f"{at}s", runtime=f"{run}s")


class Promises:
    """Reads the log for the earliest time that each workload was promised, and for when it was admitted."""

    def __init__(self):
        self.promised, self.admitted = {}, {}

    def read(self, records):
        for fact in (record.fact for record in records):
            if isinstance(fact, Reservation) and fact.at is not None:
                self.promised[fact.id] = min(fact.at, self.promised.get(fact.id, inf))
            elif isinstance(fact, Admission):
                self.admitted.setdefault(fact.id, fact.at)

    @property
    def broken(self):
        return sum(self.admitted.get(id, inf) > time + 0.01 for id, time in self.promised.items())


def measure(arguments, seed):
    jobs, promises, append = jobs_in(arguments.folder, seed), Promises(), MemoryLog.append
    objects = [manifest_of(name, *each, limited=not arguments.no_limits) for name, each in jobs.items()]

    def tapped(self, writer, epoch, records):
        promises.read(records)
        append(self, writer, epoch, records)

    with patch.object(MemoryLog, "append", tapped):
        began = process_time()
        result = simulate(cluster(NODES, strategy=arguments.strategy), objects, forecasts=arguments.forecasts)
        seconds = process_time() - began
    starts = {each["name"]: each["admittedAt"] for each in result["workloads"]}
    assert [(each["state"], each["evictions"]) for each in result["workloads"]] == [("Finished", 0)] * len(jobs)
    waits, last = [(starts[name] - at) / 3600 for name, (at, *_) in jobs.items()], max(at for at, *_ in jobs.values())
    used = sum(max(min(run, last - starts[name]), 0) * pods * gpus for name, (_, run, pods, gpus) in jobs.items())
    figures = {"mean wait, h": mean(waits), "longest wait, h": max(waits), "use, %": 100 * used / (last * NODES * 8)}
    figures |= {"reservations": len(promises.promised), "broken": promises.broken, "CPU, s": seconds}
    return figures | (result["summary"].get("forecasts") or {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("seeds", type=int, nargs="*", default=range(1, 6), metavar="SEED", help="Default: 1 to 5")
    parser.add_argument("--strategy", default="Backfill", choices=["Backfill", "BestEffortFIFO", "StrictFIFO"])
    parser.add_argument("--no-limits", action="store_true", help="No job says how long it may run")
    parser.add_argument("--forecasts", action="store_true", help="Score the estimates too")
    chosen, runs = parser.parse_args(), []
    for each in chosen.seeds:
        runs.append(measure(chosen, each))
        progress(f"seed {each}", runs[-1])
    print("\n".join(f"{name}: {median(run[name] for run in runs):.4g}" for name in runs[0]))
