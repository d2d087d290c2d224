"""Hands a cluster's work back to Kubernetes, as far as Kubernetes allows."""

import asyncio
from collections.abc import Iterator, Mapping

import msgspec

from moorage.cli.output import table, warn
from moorage.config.settings import Settings
from moorage.events.admissions import read_stamp
from moorage.events.observations import Malformed
from moorage.events.writes import ClearStartTime, PatchJob
from moorage.kube.client import Client, connect
from moorage.model.cluster import Namespace
from moorage.model.controllers import (
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
)
from moorage.model.errors import BadInput, Unavailable
from moorage.model.meta import Object
from moorage.model.names import ADMISSION, ARRIVAL, ATTEMPT, HOLD, WAITING, queueing_label
from moorage.model.pods import Pod, PodSpec
from moorage.rules.mutation import is_managed, leaves_queueing_to_its_pods

_BINDER_LEASE = "moorage-binder"
_KINDS = (Namespace, Job, Pod, CronJob, Deployment, StatefulSet, DaemonSet, ReplicaSet, ReplicationController)
_OWN_ANNOTATIONS = (ADMISSION, ARRIVAL, ATTEMPT, WAITING)


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: str
    namespace: str
    name: str
    message: str = ""


class Release(msgspec.Struct, frozen=True, rename="camel"):
    dry_run: bool
    resumed: list[Entry]
    failed: list[Entry]
    # Jobs that stay suspended because they are on hold.
    on_hold: list[Entry]
    # Objects that name Moorage as their scheduler. Jobs and pods must be recreated, and the rest can be edited.
    recreate: list[Entry]
    edit: list[Entry]


async def release_cluster(
    kubeconfig: str | None, settings: Settings, namespace: str | None, *, dry_run: bool
) -> Release:
    async with connect(kubeconfig, qps=settings.qps, burst=settings.burst) as client:
        await _check_stopped(client, dry_run=dry_run)
        result = Release(dry_run, [], [], [], [], [])
        objects = []
        for found in await client.snapshot(_KINDS):
            if not isinstance(found, Malformed):
                objects.append(found.object)
            elif namespace in (None, found.object.namespace):
                warn(f"{found.object} cannot be read, and is left as it is: {found.message}")
        labels = {item.metadata.name: item.metadata.labels for item in objects if isinstance(item, Namespace)}
        if namespace is not None and namespace not in labels:
            raise BadInput(f"there is no namespace {namespace}")
        # kube-scheduler takes over a profile that bears its name.
        schedulers = {profile.name for profile in settings.profiles} - {"default-scheduler"}
        to_resume = []
        for item in objects:
            if namespace not in (None, item.metadata.namespace) or item.metadata.deletion_timestamp:
                continue
            if isinstance(item, Job) and _waits_for_moorage(item, labels.get(item.metadata.namespace, {}), settings):
                if item.metadata.annotations.get(HOLD) == "true":
                    result.on_hold.append(_entry(item))
                else:
                    to_resume.append(item)
            if (spec := _yet_to_schedule(item)) and spec.scheduler_name in schedulers:
                (result.recreate if isinstance(item, Job | Pod) else result.edit).append(_entry(item))
        faults = (
            [""] * len(to_resume) if dry_run else await asyncio.gather(*(_resume(client, job) for job in to_resume))
        )
    for job, fault in zip(to_resume, faults, strict=True):
        (result.failed if fault else result.resumed).append(_entry(job, fault))
    return result


async def _check_stopped(client: Client, *, dry_run: bool) -> None:
    for lease in await client.held_leases(_BINDER_LEASE):
        problem = (
            f"the binder {lease.holder} holds the Lease {lease.namespace}/{_BINDER_LEASE}, and would suspend the Jobs "
            f"again; stop Moorage first (the Lease of one that crashed runs out after {lease.duration_seconds} s)"
        )
        if not dry_run:
            raise Unavailable(problem)
        warn(problem)


def _waits_for_moorage(job: Job, namespace_labels: Mapping[str, str], settings: Settings) -> bool:
    metadata, queueing = job.metadata, settings.queueing
    if not job.spec.suspend or job.finished:
        return False
    managed = is_managed(metadata.namespace, namespace_labels, queueing)
    if leaves_queueing_to_its_pods(job, kueue=settings.kueue_labels and managed):
        return False
    return bool(
        queueing_label(metadata.labels, "queue-name", kueue=settings.kueue_labels and managed)
        or (managed and queueing.manage_jobs_without_queue_name)
        or any(key in metadata.annotations for key in _OWN_ANNOTATIONS)
    )


def _yet_to_schedule(item: Object) -> PodSpec | None:
    """The spec of the pods that it may still need a scheduler for."""
    match item:
        case Pod() if not item.spec.node_name and item.status.phase == "Pending":
            return item.spec
        case Job() if not item.finished:
            return item.spec.template.spec
        case CronJob():
            return item.spec.job_template.spec.template.spec
        case Deployment() | StatefulSet() | DaemonSet() | ReplicationController():
            return item.spec.template.spec
        case ReplicaSet() if not item.metadata.controller:
            return item.spec.template.spec
    return None


async def _resume(client: Client, job: Job) -> str:
    """Why it failed, or nothing."""
    annotations, generation = job.metadata.annotations, job.metadata.generation
    stamp = read_stamp(annotations.get(ADMISSION), job.metadata.uid)
    own = stamp.restore if stamp else None
    removed: dict[str, str | None] = {key: None for key in _OWN_ANNOTATIONS if key in annotations}
    patch = PatchJob(job.ref, generation, bool(annotations), removed, suspend=False, template=own)
    for write in (ClearStartTime(job.ref, generation), patch) if own and job.status.start_time else (patch,):
        if not (written := await client.write(write)).ok:
            return written.message
    return ""


def _entry(item: Object, message: str = "") -> Entry:
    return Entry(item.ref.kind, item.metadata.namespace, item.metadata.name, message)


def sections(result: Release) -> Iterator[str]:
    groups = {
        "Would be resumed:" if result.dry_run else "Resumed:": result.resumed,
        "Not resumed. Remove Moorage's webhook if it is still registered, and run this again:": result.failed,
        f"Left suspended by the annotation {HOLD}:": result.on_hold,
        "Recreate these without Moorage's schedulerName, which cannot be changed in them:": result.recreate,
        "Remove Moorage's schedulerName from the pod templates of these:": result.edit,
    }
    for title, entries in groups.items():
        if entries:
            headings = ["NAMESPACE", "KIND", "NAME", "MESSAGE" if entries is result.failed else ""]
            yield f"{title}\n{table(headings, ([e.namespace, e.kind, e.name, e.message] for e in entries))}"
    if not any(groups.values()):
        yield "Moorage holds no Job, and nothing waits for it to schedule."
