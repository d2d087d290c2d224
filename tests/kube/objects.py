"""Manifests, and waiting without blocking the event loop."""

import asyncio
import secrets

from moorage.model.meta import Ref


def unique(stem):
    return f"{stem}-{secrets.token_hex(4)}"


def manifest(kind, name=None, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name or unique(kind.lower())}, **fields}


def pod(name=None):
    return manifest("Pod", name, spec={"containers": [{"name": "main", "image": "none"}]})


def job(name=None, **spec):
    template = {"spec": {**pod()["spec"], "restartPolicy": "Never"}}
    return manifest("Job", name, "batch/v1", spec={"suspend": True, "parallelism": 3, "template": template, **spec})


def custom(kind, spec, name=None):
    return manifest(kind, name, "moorage.dev/v1", spec=spec)


def ref(item):
    metadata = item["metadata"]
    return Ref(item["apiVersion"], item["kind"], metadata.get("namespace", ""), metadata["name"], metadata["uid"])


def version(item):
    return item["metadata"]["resourceVersion"]


async def until(condition):
    for _ in range(1500):
        if value := condition():
            return value
        await asyncio.sleep(0.02)
    raise TimeoutError("the condition never held")
