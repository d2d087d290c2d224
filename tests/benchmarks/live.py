"""Moorage beside the real kube-scheduler: waiting pods of 50 shapes, from the first binding to the last.

Each contender gets a fresh control plane, with its client rate limit lifted, and writes an Event for every pod.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import monotonic
from typing import NamedTuple

import urllib3

from tests.benchmarks.clusters import node_manifest, pod_manifest
from tests.rig.checks import Checks
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import SERVICES, Moorage

NODES, PODS, SHAPES = 5000, 8000, 50
PEER = "kube-scheduler"
DEFAULT_ELECTION = {"leaderElection": {}}


class Run(NamedTuple):
    pods_a_second: float
    cpu_seconds: float


def kube_scheduler(plane, stack):
    return [plane.start_scheduler({"profiles": [{"schedulerName": "moorage"}]})]


def one_process(plane, stack):
    return [stack.enter_context(Moorage(plane.kubeconfig, scheduler=DEFAULT_ELECTION))]


def five_processes(plane, stack):
    address = stack.enter_context(Kafka()).address
    return [
        stack.enter_context(Moorage(plane.kubeconfig, [service], kafka=address, scheduler=DEFAULT_ELECTION))
        for service in SERVICES
    ]


CONTENDERS = {
    PEER: kube_scheduler,
    "Moorage, one process": one_process,
    "Moorage, five processes on Kafka": five_processes,
}


def watch_bindings(plane):
    """A line for each pod as it is bound. They are only counted, to take little from the two cores."""
    pool = urllib3.PoolManager(ca_certs=str(plane.ca_file), headers={"Authorization": f"Bearer {plane.token}"})
    fields = {"watch": "1", "fieldSelector": "spec.nodeName!=", "resourceVersion": "0"}
    return pool.request("GET", f"{plane.url}/api/v1/pods", fields=fields, preload_content=False, timeout=300)


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def run(start):
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        plane.api.create_all(map(node_manifest, range(NODES)))
        pods = [pod_manifest(f"pod-{i}", 100 + i % SHAPES * 10, 128 + i % SHAPES * 32) for i in range(PODS)]
        plane.api.create_all(pod | {"metadata": {"name": pod["metadata"]["name"]}} for pod in pods)
        bindings = stack.enter_context(watch_bindings(plane))
        with ThreadPoolExecutor(1) as counter:
            timing = counter.submit(first_to_last, bindings)
            processes = start(plane, stack)
            seconds = timing.result()
        result = Run(PODS / seconds, sum(map(cpu_seconds, processes)))
        assert Checks(plane.api).problems() == []
        return result


def first_to_last(bindings):
    first, count = None, 0
    for chunk in bindings.stream():
        first = first or monotonic()
        count += chunk.count(b"\n")
        if count >= PODS:
            return monotonic() - first
    raise RuntimeError(f"the watch ended after {count} bindings")


def main(rounds):
    runs = {name: [] for name in CONTENDERS}
    for _ in range(rounds):
        for name, start in CONTENDERS.items():
            runs[name].append(run(start))
    medians = {name: Run(*map(median, zip(*each, strict=True))) for name, each in runs.items()}
    print(f"| Median of {rounds} | Pods a second | Against {PEER} | Own CPU, against {PEER} |")
    print("| --- | --- | --- | --- |")
    for name, (rate, cpu) in medians.items():
        rates = ", ".join(f"{each.pods_a_second:.0f}" for each in runs[name])
        peer = medians[PEER]
        print(f"| {name} | {rate:.0f} ({rates}) | {rate / peer.pods_a_second:.2f}x | {cpu / peer.cpu_seconds:.2f}x |")
