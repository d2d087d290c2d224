"""The ceiling: a process that binds pod-0, pod-1, ... or starts job-0, job-1, ..., and reads and decides nothing."""

import argparse
import asyncio
import json
import signal
import ssl
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import uvloop

IN_FLIGHT = 48


def writes(index, arguments):
    if arguments.kind == "jobs":
        yield "PATCH", f"/apis/batch/v1/namespaces/default/jobs/job-{index}", {"spec": {"suspend": False}}
        return
    pod, node = f"pod-{index}", f"node-{index % arguments.nodes}"
    binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
    yield "POST", f"/api/v1/namespaces/default/pods/{pod}/binding", binding
    if arguments.events:
        event = {
            "metadata": {"name": f"{pod}.scheduled"},
            "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "reportingController": "blind",
            "reportingInstance": "blind",
            "action": "Binding",
            "reason": "Scheduled",
            "regarding": {"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": pod},
            "note": f"Successfully assigned default/{pod} to {node}",
            "type": "Normal",
        }
        yield "POST", "/apis/events.k8s.io/v1/namespaces/default/events", event


async def main(arguments):
    config = json.loads(arguments.kubeconfig.read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=cluster["certificate-authority"]))
    # The answers are not read, so they come in the form that costs the server least.
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.kubernetes.protobuf"}
    types = {"POST": "application/json", "PATCH": "application/merge-patch+json"}
    indexes = iter(range(arguments.count))

    async def work(session):
        for index in indexes:
            for method, path, body in writes(index, arguments):
                async with session.request(method, path, json=body, headers={"Content-Type": types[method]}) as answer:
                    await answer.read()

    async with aiohttp.ClientSession(
        cluster["server"], connector=connector, headers=headers, raise_for_status=True
    ) as session:
        await asyncio.gather(*(work(session) for _ in range(IN_FLIGHT)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kubeconfig", type=Path)
    parser.add_argument("kind", choices=["pods", "jobs"])
    parser.add_argument("count", type=int)
    parser.add_argument("nodes", type=int)
    parser.add_argument("--events", action="store_true")
    uvloop.run(main(parser.parse_args()))
    # It stays, so that its CPU and memory can be read.
    signal.pause()
