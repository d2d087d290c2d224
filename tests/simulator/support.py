"""Small builders of manifests, and `simulate`, which runs them in this process."""

import asyncio
import json
import tempfile
from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path
from unittest.mock import patch

from moorage.bus.memory import MemoryLog
from moorage.cli.output import Format
from moorage.cli.simulate import simulate as simulate_command

GPU = "nvidia.com/gpu"
ZONE = "topology.kubernetes.io/zone"


def manifest(
    api_version, kind, name, *, namespace=None, labels=None, submit=None, runtime=None, copies=None, meta=None, **fields
):
    """`submit`, `runtime` and `copies` are the simulate annotations. `meta` is any other metadata."""
    simulated = {"submit": submit, "runtime": runtime, "copies": copies}
    annotations = {f"moorage.dev/simulate-{key}": str(value) for key, value in _given(**simulated).items()}
    metadata = _given(name=name, namespace=namespace, labels=labels) | (meta or {})
    metadata["annotations"] = annotations | metadata.get("annotations", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **_given(**fields)}


def node(name, cpu=4, memory="16Gi", *, pods=110, gpus=None, zone=None, labels=None, spec=None, **options):
    """With `copies`, it has no hostname label, since all would share it."""
    hostname = None if options.get("copies") else name
    labels = _given(**{"kubernetes.io/hostname": hostname, ZONE: zone}) | (labels or {})
    allocatable = _given(cpu=cpu, memory=memory, pods=pods, **{GPU: gpus})
    return manifest("v1", "Node", name, labels=labels, spec=spec, status={"allocatable": allocatable}, **options)


def dies(name, at, **options):
    """The later version of `node(name, **options)` that has stopped answering."""
    made = node(name, meta={"annotations": {"moorage.dev/simulate-update": at}}, **options)
    made["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    return made


def pod_spec(cpu=1, memory=None, *, gpus=None, **fields):
    resources = {"requests": _given(cpu=cpu, memory=memory), "limits": _given(**{GPU: gpus})}
    return {"containers": [{"name": "main", "image": "app", "resources": resources}], **_given(**fields)}


def pod(name, cpu=1, memory=None, *, gpus=None, on=None, priority=None, queue=None, spec=None, labels=None, **options):
    """`on` is the node that it is already bound to. `spec` has any other PodSpec fields."""
    labels = _given(**{"moorage.dev/queue-name": queue}) | (labels or {})
    spec = pod_spec(cpu, memory, gpus=gpus, nodeName=on, priority=priority) | (spec or {})
    return manifest("v1", "Pod", name, labels=labels, spec=spec, **options)


def controller(kind, name, spec=None, *, template=None, **options):
    """Its pods have the label app=NAME, and the PodSpec `template`."""
    labels = {"app": name}
    pods = {"template": {"metadata": {"labels": labels}, "spec": template or pod_spec()}}
    if kind == "ReplicationController":
        return manifest("v1", kind, name, spec=pods | {"selector": labels} | (spec or {}), **options)
    if kind == "Job":
        pods["template"]["spec"] = pods["template"]["spec"] | {"restartPolicy": "Never"}
        return manifest("batch/v1", kind, name, spec=pods | (spec or {}), **options)
    return manifest("apps/v1", kind, name, spec=pods | {"selector": {"matchLabels": labels}} | (spec or {}), **options)


def deployment(name, replicas, **options):
    return controller("Deployment", name, {"replicas": replicas}, **options)


def owned_by(kind, name):
    """For `meta`."""
    api_version = "batch/v1" if kind in ("Job", "CronJob") else "apps/v1"
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}
    return {"ownerReferences": [owner]}


def storage_class(name, *, provisioner="disk.example.com", wait=False, **fields):
    mode = "WaitForFirstConsumer" if wait else "Immediate"
    return manifest(
        "storage.k8s.io/v1", "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields
    )


def claim_spec(storage_class="", size="1Gi", **fields):
    resources = {"requests": {"storage": size}}
    return {"accessModes": ["ReadWriteOnce"], "resources": resources, "storageClassName": storage_class, **fields}


def claim(name, storage_class="", size="1Gi", *, spec=None, **options):
    return manifest("v1", "PersistentVolumeClaim", name, spec=claim_spec(storage_class, size) | (spec or {}), **options)


def volume(name, storage_class="", size="1Gi", *, spec=None, **options):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "storageClassName": storage_class,
        "csi": {"driver": "disk.example.com", "volumeHandle": name},
    } | (spec or {})
    return manifest("v1", "PersistentVolume", name, spec=spec, **options)


def mounting(*claims):
    """For a pod's `spec`."""
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def resource_quota(hard, *, name="limits", namespace=None, meta=None, **spec):
    return manifest("v1", "ResourceQuota", name, namespace=namespace, meta=meta, spec={"hard": hard, **spec})


def flavor(name, **spec):
    return manifest("moorage.dev/v1", "ResourceFlavor", name, spec=spec)


def resource_group(quotas):
    """`quotas` is by flavor and resource: a nominal quota, or fields such as {"nominalQuota": 4, "lendingLimit": 1}."""

    def resources(quota):
        return [{"name": name} | (n if isinstance(n, dict) else {"nominalQuota": n}) for name, n in quota.items()]

    flavors = [{"name": flavor, "resources": resources(quota)} for flavor, quota in quotas.items()]
    return {"coveredResources": list(next(iter(quotas.values()))), "flavors": flavors}


def queues(name, quotas, *, namespace=None, **spec):
    """A ClusterQueue and a LocalQueue of one name. `quotas` is as for `resource_group`."""
    spec = {"namespaceSelector": {}, "resourceGroups": [resource_group(quotas)], **spec}
    return [
        manifest("moorage.dev/v1", "ClusterQueue", name, spec=spec),
        manifest("moorage.dev/v1", "LocalQueue", name, namespace=namespace, spec={"clusterQueue": name}),
    ]


def cohort(name, quotas=None, *, parent=None, **spec):
    groups = [resource_group(quotas)] if quotas else None
    return manifest("moorage.dev/v1", "Cohort", name, spec=_given(parentName=parent, resourceGroups=groups) | spec)


def priority_class(name, value):
    """A WorkloadPriorityClass."""
    return manifest("moorage.dev/v1", "WorkloadPriorityClass", name, value=value)


def job(name, queue, pods=1, cpu=1, memory=None, *, gpus=None, priority_class=None, min_pods=None, **options):
    """`pods` run at once, and complete it. `spec` has any other JobSpec fields, and `template` any PodSpec fields."""
    spec = {"parallelism": pods, "completions": pods} | options.pop("spec", {})
    template = pod_spec(cpu, memory, gpus=gpus) | options.pop("template", {})
    labels = _own(queue_name=queue, priority_class=priority_class)
    options = _marked(options, labels, _own(job_min_parallelism=min_pods))
    made = controller("Job", name, spec, template=template, **options)
    # With no label of their own, Jobs that are alike have one shape.
    del made["spec"]["template"]["metadata"]
    return made


def pod_group(name, queue, pods, cpu=1, memory=None, *, size=None, first=0, priority_class=None, **options):
    """Pods named NAME-0, NAME-1 and so on, from `first`. `size` is the whole group's, if they are only part of it."""
    labels = _own(pod_group_name=name, priority_class=priority_class)
    options = _marked(options, labels, _own(pod_group_total_count=size or pods))
    return [pod(f"{name}-{index}", cpu, memory, queue=queue, **options) for index in range(first, first + pods)]


def _own(**values):
    """Labels or annotations under moorage.dev/."""
    return {f"moorage.dev/{key.replace('_', '-')}": str(value) for key, value in _given(**values).items()}


def _marked(options, labels, annotations):
    meta = options.get("meta", {})
    meta = meta | {"annotations": annotations | meta.get("annotations", {})}
    return options | {"labels": labels | options.get("labels", {}), "meta": meta}


def write(path, *objects):
    """Each is a manifest, or a list of them. Returns the path as a string."""
    items = [item for group in objects for item in (group if isinstance(group, list) else [group])]
    Path(path).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return str(path)


def simulate(*objects, config=None, **options):
    """What `moorage simulate -o json` prints. `config` is one document or a list; `options` are like `until="2h"`."""
    printed = TextIOWrapper(BytesIO())
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(printed):
        configs = [write(Path(folder, "config.json"), config)] if config else None
        simulate_command([write(Path(folder, "cluster.json"), *objects)], configs, output=Format.JSON, **options)
    return json.loads(printed.buffer.getvalue())


def logged(*objects, **options):
    """What a simulation writes to `state`, as (offset, seconds since its start, record)."""
    entries, append = [], MemoryLog.append

    def tapped(self, writer, epoch, records):
        now = asyncio.get_running_loop().time()
        entries.extend((offset, now, record) for offset, record in enumerate(records, self.reached + 1))
        append(self, writer, epoch, records)

    with patch.object(MemoryLog, "append", tapped):
        simulate(*objects, **options)
    return entries


def by_name(entries):
    """`result["pods"]` or `result["workloads"]`, as a dict. Of two with one name, the later."""
    return {entry["name"]: entry for entry in entries}


def _given(**fields):
    return {name: value for name, value in fields.items() if value is not None}
