"""Small sound manifests, as mappings."""

import copy

COPIES = "moorage.dev/simulate-copies"


def manifest(api_version, kind, name="x", metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def container(name="c", **fields):
    return {"name": name, "image": "i", **fields}


def pod(name="web", metadata=None, **spec):
    return manifest("v1", "Pod", name, metadata, spec={"containers": [container()], **spec})


def asking(name="web", metadata=None, **resources):
    return pod(name, metadata, containers=[container(resources=resources)])


def node(name="n", metadata=None, **capacity):
    return manifest("v1", "Node", name, metadata, status={"capacity": capacity})


def template(metadata=None, **spec):
    return {"metadata": {"labels": {"app": "a"}, **(metadata or {})}, "spec": {"containers": [container()], **spec}}


def controller(kind="Deployment", metadata=None, **spec):
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template(), **spec}
    return manifest("apps/v1", kind, metadata=metadata, spec=spec)


def job(metadata=None, **spec):
    return manifest("batch/v1", "Job", metadata=metadata, spec={"template": template(), **spec})


def cluster_queue(api_version="moorage.dev/v1", quota=None, **spec):
    flavor = {"name": "f", "resources": [{"name": "cpu", **(quota or {"nominalQuota": 4})}]}
    groups = [{"coveredResources": ["cpu"], "flavors": [flavor]}]
    return manifest(api_version, "ClusterQueue", spec={"resourceGroups": groups, **spec})


def cron_job(job, metadata=None):
    spec = {"schedule": "@daily", "jobTemplate": {"metadata": job["metadata"], "spec": job["spec"]}}
    return manifest("batch/v1", "CronJob", metadata=metadata, spec=spec)


def member(name="web", size="2", queue="q", prefix="kueue.x-k8s.io"):
    labels = {f"{prefix}/queue-name": queue, f"{prefix}/pod-group-name": "g"}
    return pod(name, {"labels": labels, "annotations": {f"{prefix}/pod-group-total-count": size}})


def damaged(value):
    """The value with each of its parts in turn replaced by each kind of nonsense."""
    yield from (None, True, -1, 10**30, 1.5, "", "?", [], [None], {}, {"a": None})
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in damaged(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed
