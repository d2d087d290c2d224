"""FGD's experiment (Weng et al., ATC 2023) through `moorage simulate`: what share of the GPUs is allocated?

    python -m tests.benchmarks.openb FOLDER [SEED...]

FOLDER has Alibaba's openb trace: openb_node_list_all_node.csv and openb_pod_list_default.csv. Its pods are shuffled,
and more are drawn until they ask for 130% of the GPUs. They come a second apart, and none leaves.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from statistics import mean

from tests.claims.objects import API, DRIVER, device_class, making, slice_of
from tests.simulator.support import manifest, node, pod, write

DEMAND = 1.3


def rows(path):
    with path.open() as file:
        return [{k: int(v) if v.isdecimal() else v for k, v in row.items()} for row in csv.DictReader(file)]


def milli(row):
    return row["num_gpu"] * row["gpu_milli"]


def workload(folder, seed):
    random, trace = Random(seed), rows(folder / "openb_pod_list_default.csv")
    nodes = [each for each in rows(folder / "openb_node_list_all_node.csv") if each["gpu"]]
    random.shuffle(nodes)
    pods = random.sample(trace, len(trace))
    left = DEMAND * 1000 * sum(each["gpu"] for each in nodes) - sum(map(milli, pods))
    while (left := left - milli(more := random.choice(trace))) >= 0:
        pods.append(more)
    return nodes, pods


def objects(nodes, pods):
    yield device_class()
    for each in nodes:
        yield node(each["sn"], f"{each['cpu_milli']}m", f"{each['memory_mib']}Mi", pods=1000)
        gpu = {"allowMultipleAllocations": True, "capacity": {"milli": {"value": 1000}}}
        yield slice_of(each["sn"], [{"name": f"gpu-{index}", **gpu} for index in range(each["gpu"])])
    for count, share in sorted({(each["num_gpu"], each["gpu_milli"]) for each in pods if each["num_gpu"]}):
        exactly = {"deviceClassName": "gpu", "count": count, "capacity": {"requests": {f"{DRIVER}/milli": share}}}
        spec = {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}}
        yield manifest(API, "ResourceClaimTemplate", f"gpu-{count}-{share}", spec=spec)
    for index, each in enumerate(pods):
        spec = making(f"gpu-{each['num_gpu']}-{each['gpu_milli']}") if each["num_gpu"] else None
        yield pod(f"pod-{index}", f"{each['cpu_milli']}m", f"{each['memory_mib']}Mi", spec=spec, submit=f"{index}s")


def allocated(folder, seed):
    nodes, pods = workload(folder, seed)
    with tempfile.TemporaryDirectory() as scratch:
        path = write(Path(scratch, "openb.json"), *objects(nodes, pods))
        command = [sys.executable, "-m", "moorage.cli", "simulate", path, "-o", "json"]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    used = {}
    for each in result["pods"]:
        for device in each["devices"]:
            key = device["pool"], device["device"]
            used[key] = used.get(key, 0) + pods[int(each["name"].removeprefix("pod-"))]["gpu_milli"]
    assert max(used.values()) <= 1000
    return sum(used.values()) / 10 / sum(each["gpu"] for each in nodes)


if __name__ == "__main__":
    shares = []
    for seed in map(int, sys.argv[2:] or range(1, 6)):
        shares.append(allocated(Path(sys.argv[1]), seed))
        print(f"seed {seed}: {shares[-1]:.2f}% of the GPUs are allocated", flush=True)
    print(f"mean: {mean(shares):.2f}%")
