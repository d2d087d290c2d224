"""Measures loading 5,000 nodes and 150,000 pods: python -m tests.manifests.measure"""

import json
import resource
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import yaml

from moorage.manifests import load
from tests.manifests.samples import COPIES, container, node, pod

NODES, PODS = 5000, 150_000
NODE = node("node-NODE", {"uid": "node-NODE", "labels": {"kubernetes.io/hostname": "node-NODE"}}, cpu="64", pods="110")
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app-APP", "uid": "app-APP", "controller": True}
POD = pod(
    "pod-POD",
    {
        "uid": "pod-POD",
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "labels": {"app": "app-APP"},
        "ownerReferences": [OWNER],
    },
    containers=[
        container(image="app-APP", imagePullPolicy="Always", resources={"requests": {"cpu": "50m", "memory": "1Gi"}})
    ],
    nodeName="node-NODE",
    dnsPolicy="ClusterFirst",
    restartPolicy="Always",
    tolerations=[
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ],
) | {"status": {"phase": "Running", "conditions": [{"type": "PodScheduled", "status": "True"}]}}


def items(node_text, pod_text):
    for index in range(NODES):
        yield node_text.replace("NODE", str(index))
    for index in range(PODS):
        yield pod_text.replace("NODE", str(index % NODES)).replace("APP", str(index // 97)).replace("POD", str(index))


def write(folder):
    as_json = ",".join(items(json.dumps(NODE, indent=4), json.dumps(POD, indent=4)))
    (folder / "dump.json").write_text(f'{{"apiVersion": "v1", "items": [{as_json}], "kind": "List"}}')
    as_yaml = "".join(items(yaml.dump([NODE]), yaml.dump([POD])))
    (folder / "dump.yaml").write_text(f"apiVersion: v1\nitems:\n{as_yaml}kind: List\n")
    copied = [node("n", {"annotations": {COPIES: str(NODES)}}), pod("p", {"annotations": {COPIES: str(PODS)}})]
    (folder / "copies.yaml").write_text(yaml.dump_all(copied))


def measure(file):
    count = len(load([str(file)]).objects)
    size = file.stat().st_size >> 20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{file.name}: {size} MiB, {count} objects, {time.process_time():.1f} s CPU, peak {peak} MiB")


def in_own_process(function, argument):
    """So that each has its own peak of memory."""
    process = get_context("spawn").Process(target=function, args=[argument])
    process.start()
    process.join()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(write, Path(folder))
        for file in sorted(Path(folder).iterdir()):
            in_own_process(measure, file)
