"""The resident memory of one process that holds a cluster's State and a Placer, as the cluster grows."""

import importlib
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import msgspec

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.codec import decode_record, encode_record
from moorage.events.observations import Seen
from moorage.model.cluster import Node
from moorage.model.pods import Pod
from moorage.state.fold import State
from moorage.watcher.core import Watcher, whole_cluster
from tests.benchmarks.clusters import node_manifest, pod_manifest, shape

# Nodes, and bound pods.
SIZES = ((0, 0), (500, 15_000), (5_000, 50_000), (5_000, 150_000))


def measure():
    importlib.import_module("moorage.cli.serving")
    importlib.import_module("moorage.bus.kafka")
    importlib.import_module("moorage.kube.credentials")
    state, settings = State(), Settings()
    watcher, placer = Watcher(state, settings, 0), placer_for(state, settings, 0)
    offset, peaks = 0, []

    def fold(observations):
        nonlocal offset
        while page := list(islice(observations, 500)):
            for record in watcher.step(0, page).records:
                state.apply(offset, decode_record(*encode_record(record)))
                offset += 1

    def running(index, nodes):
        app = index // 30
        pod = pod_manifest(f"pod-{index:032}", 50 + app % 50, 128, app=f"app-{app}", nodeName=f"node-{index % nodes}")
        return Seen(msgspec.convert(pod, Pod))

    fold(iter(whole_cluster([])))
    for nodes, pods in SIZES:
        fold(Seen(msgspec.convert(node_manifest(index), Node)) for index in range(len(state.nodes), nodes))
        fold(running(index, nodes) for index in range(len(state.pods), pods))
        assert (len(state.nodes), len(state.pods)) == (nodes, pods)
        placer.cluster.sync()
        assert placer.best_nodes(shape(pod_manifest("new", 100, 128))) or not nodes
        peaks.append(int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024)
    return peaks


def main():
    # In a new process, which no other benchmark has grown.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        peaks = pool.submit(measure).result()
    print("| Nodes | Pods | Peak |\n| --- | --- | --- |")
    for (nodes, pods), peak in zip(SIZES, peaks, strict=True):
        print(f"| {nodes:,} | {pods:,} | {peak} MiB |")
