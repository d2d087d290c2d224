"""A cluster that runs out of volume attachments while CPU is free, unless volumes count as a resource.

    python examples/attachable_volumes.py | moorage simulate -
    python examples/attachable_volumes.py | moorage simulate - --config examples/kube-scheduler-defaults.yaml

An argument seeds the shuffle.
"""

import json
import random
import sys
from collections.abc import Iterator

DRIVER = "disk.example.com"
NODES = 200
ATTACHMENTS = 16
FILL = 0.95
SHARE_WITH_VOLUMES = 0.4


def manifest(api_version: str, kind: str, name: str, **fields: object) -> dict[str, object]:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def nodes() -> Iterator[dict[str, object]]:
    for index in range(NODES):
        name, cpu = f"node-{index}", 16 if index % 2 else 64
        yield manifest("v1", "Node", name, status={"allocatable": {"cpu": cpu, "memory": f"{4 * cpu}Gi", "pods": 110}})
        driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": ATTACHMENTS}}
        yield manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]})


def pods(seed: int) -> Iterator[dict[str, object]]:
    with_volumes = int(NODES * ATTACHMENTS * FILL) // 2
    brings_volumes = [index < with_volumes for index in range(round(with_volumes / SHARE_WITH_VOLUMES))]
    random.Random(seed).shuffle(brings_volumes)
    container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": 2, "memory": "8Gi"}}}
    claim = {
        "storageClassName": "disk",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    volumes = [{"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim}}} for name in ("data", "logs")]
    for index, brings in enumerate(brings_volumes):
        yield manifest("v1", "Pod", f"pod-{index}", spec={"containers": [container], "volumes": volumes * brings})


if __name__ == "__main__":
    disk = manifest(
        "storage.k8s.io/v1", "StorageClass", "disk", provisioner=DRIVER, volumeBindingMode="WaitForFirstConsumer"
    )
    items = [disk, *nodes(), *pods(int(sys.argv[1]) if sys.argv[1:] else 0)]
    json.dump({"apiVersion": "v1", "kind": "List", "items": items}, sys.stdout)
