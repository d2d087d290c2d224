"""Operators' objects, and the pods that their operators would make. The tests play the operator themselves."""

import msgspec
from msgspec.structs import replace

from moorage.model.adapters import POD_GROUP_KIND, built_in_adapters
from moorage.model.controllers import Job, JobSpec
from moorage.model.field_paths import steps_of, with_value
from moorage.model.meta import ObjectMeta
from moorage.model.pods import Pod, PodTemplate
from moorage.rules.operators import Reading, labels_of
from moorage.rules.training_runtimes import CLUSTER_RUNTIME
from moorage.simulator.controllers.base import owned_by
from tests.simulator.support import pod_spec

ADAPTERS = {each.kind: each for each in built_in_adapters()}
QUEUED = {"moorage.dev/queue-name": "q"}


def template(cpu=1, **fields):
    return {"spec": pod_spec(cpu, **fields)}


def made(kind, name, spec, labels=QUEUED, adapter=None, **metadata):
    """Suspended, as the webhook would leave it."""
    adapter = adapter or ADAPTERS[kind]
    spec = with_value(spec, steps_of(adapter.suspend)[1:], True) if adapter.suspend and labels else spec
    return adapter.object_kind(
        metadata=ObjectMeta(name=name, namespace="default", labels=labels, **metadata), spec=spec
    )


def replicated(name, pods, cpu=1, replicas=1, **fields):
    job = {"spec": {"parallelism": pods, "completions": pods, "template": template(cpu)}}
    return {"name": name, "replicas": replicas, "template": job, **fields}


def job_set(name, *jobs, **options):
    return made("JobSet", name, {"replicatedJobs": list(jobs)}, **options)


def ray_cluster_spec(workers, **group):
    workers = {"groupName": "gpu", "replicas": workers, "template": template(), **group}
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [workers]}


def leader_worker_set(name, replicas, size, **spec):
    templates = {"size": size, "leaderTemplate": template(), "workerTemplate": template()}
    return made("LeaderWorkerSet", name, {"replicas": replicas, "leaderWorkerTemplate": templates, **spec})


def runtime(name, *jobs, **policy):
    spec = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(jobs)}}}
    return CLUSTER_RUNTIME(metadata=ObjectMeta(name=name), spec=spec)


def pod_group_object(name, least, labels=QUEUED):
    return POD_GROUP_KIND(metadata=ObjectMeta(name=name, namespace="default", labels=labels), spec={"minMember": least})


def current(world, item):
    return world.store.get(type(item), ("default", item.metadata.name))


def edit(world, item, path, value):
    item, (field, *rest) = current(world, item), steps_of(path)
    return world.store.update(item, **{field: with_value(getattr(item, field), tuple(rest), value)})


def is_suspended(world, item):
    return Reading(ADAPTERS[type(item).__name__], current(world, item)).suspended


def child_job(world, owner, name, labels=None):
    """It asks for no pods, so that the simulated Job controller makes none."""
    metadata = ObjectMeta(name=name, namespace="default", uid=f"uid-{name}", labels=labels or {})
    spec = JobSpec(msgspec.convert(template(), PodTemplate), parallelism=0, completions=1)
    return Job(metadata=replace(metadata, owner_references=owned_by(current(world, owner) or owner)), spec=spec)


def make_pods(world, item, pod_set, *, owner=None, ranks=None, prefix="", labels=None, adapter=None):
    """Named OBJECT-POD_SET-RANK, unless `prefix` replaces the first part."""
    item = current(world, item)
    reading = Reading(
        adapter or ADAPTERS[type(item).__name__], item, lambda kind, name: world.store.get(kind, ("", name))
    )
    [found] = (each for each in reading.pod_sets() if each.name == pod_set)
    pods = []
    for rank in range(found.size) if ranks is None else ranks:
        # The simulated Job controller knows its pods by their owner's name, and must not take these for its own.
        owners = tuple(replace(each, name="other") for each in owned_by(owner or item))
        name, own = f"{prefix or item.metadata.name}-{pod_set}-{rank}", labels_of(found, rank) | (labels or {})
        metadata = ObjectMeta(name=name, namespace="default", labels=own, owner_references=owners)
        pods.append(world.store.create(Pod(metadata=metadata, spec=msgspec.convert(found.template, PodTemplate).spec)))
    return pods
