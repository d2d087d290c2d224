"""Hands a cluster's work back to Kubernetes, as far as Kubernetes allows."""

import asyncio
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from moorage.cli.output import table, warn
from moorage.config.settings import Settings
from moorage.events.admissions import read_stamp
from moorage.events.observations import Malformed
from moorage.events.writes import ClearStartTime, PatchJob, Write
from moorage.kube.client import Client, connect
from moorage.kube.namespaced import Forbidden
from moorage.model.adapters import Adapter, OperatorObject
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
from moorage.model.field_paths import steps_of
from moorage.model.meta import Object, part_of
from moorage.model.names import ADMISSION, ARRIVAL, ATTEMPT, HOLD, WAITING, queueing_label
from moorage.model.pods import Pod, PodSpec
from moorage.rules.mutation import (
    DEEPEST_OWNER,
    is_managed,
    leaves_queueing_to_its_pods,
    queue_of_operated,
    template_at,
    written_templates,
)
from moorage.rules.operators import Reading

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
    # Those that stay suspended because they are on hold.
    on_hold: list[Entry]
    # Objects that name Moorage as their scheduler. Batch work and pods must be recreated, and the rest can be edited.
    recreate: list[Entry]
    edit: list[Entry]


async def release_cluster(
    kubeconfig: str | None, settings: Settings, namespace: str | None, *, dry_run: bool
) -> Release:
    async with connect(kubeconfig, qps=settings.qps, burst=settings.burst) as client:
        await _check_stopped(client, dry_run=dry_run)
        result = Release(dry_run, [], [], [], [], [])
        objects = await _objects(client, settings, namespace)
        dependents = _Dependents(objects, settings)
        if namespace is not None and namespace not in dependents.namespace_labels:
            raise BadInput(f"there is no namespace {namespace}")
        # kube-scheduler takes over a profile that bears its name.
        schedulers = {profile.name for profile in settings.profiles} - {"default-scheduler"}
        to_resume, named = [], set()
        for item in objects:
            if namespace not in (None, item.metadata.namespace) or item.metadata.deletion_timestamp:
                continue
            # Its operator resumes what a queued object owns, and it is that object which must be changed.
            top = item if isinstance(item, Pod) else dependents.queued_owner(item) or item
            if top is item and dependents.waits(item):
                if item.metadata.annotations.get(HOLD) == "true":
                    result.on_hold.append(_entry(item))
                else:
                    to_resume.append(item)
            if not schedulers.isdisjoint(dependents.schedulers_needed(item)):
                is_fixed = isinstance(top, Job | Pod) or bool((adapter := dependents.adapter(top)) and adapter.suspend)
                entries = result.recreate if is_fixed else result.edit
                if top.metadata.uid not in named:
                    named.add(top.metadata.uid)
                    entries.append(_entry(top))
        resuming = (_resume(client, item, dependents.adapter(item)) for item in to_resume)
        faults = [""] * len(to_resume) if dry_run else await asyncio.gather(*resuming)
    for item, fault in zip(to_resume, faults, strict=True):
        (result.failed if fault else result.resumed).append(_entry(item, fault))
    return result


async def _objects(client: Client, settings: Settings, namespace: str | None) -> list[Object]:
    listed = []
    for kind in await client.served([each.object_kind for each in settings.adapters]):
        try:
            listed += await client.snapshot([kind])
        except Forbidden:
            warn(f"you may not list {kind.plural} in all namespaces, so they are left as they are")
    objects = []
    for found in listed + await client.snapshot(_KINDS):
        if not isinstance(found, Malformed):
            objects.append(found.object)
        elif namespace in (None, found.object.namespace):
            warn(f"{found.object} cannot be read, and is left as it is: {found.message}")
    return objects


async def _check_stopped(client: Client, *, dry_run: bool) -> None:
    for lease in await client.held_leases(_BINDER_LEASE):
        problem = (
            f"the binder {lease.holder} holds the Lease {lease.namespace}/{_BINDER_LEASE}, and would suspend the Jobs "
            f"again; stop Moorage first (the Lease of one that crashed runs out after {lease.duration_seconds} s)"
        )
        if not dry_run:
            raise Unavailable(problem)
        warn(problem)


class _Dependents:
    """Tells which of a cluster's objects depend on Moorage."""

    def __init__(self, objects: list[Object], settings: Settings) -> None:
        self.namespace_labels = {
            item.metadata.name: item.metadata.labels for item in objects if isinstance(item, Namespace)
        }
        self._settings = settings
        self._adapters: dict[type[Object], Adapter] = {each.object_kind: each for each in settings.adapters}
        self._by_uid = {(item.metadata.namespace, item.metadata.uid): item for item in objects}

    def adapter(self, item: Object) -> Adapter | None:
        return self._adapters.get(type(item))

    def queued_owner(self, item: Object) -> Object | None:
        """The topmost that is an operator's object."""
        top, metadata = None, item.metadata
        for _ in range(DEEPEST_OWNER):
            if not (metadata.controller and (owner := self._by_uid.get((metadata.namespace, metadata.controller.uid)))):
                break
            top, metadata = owner if self.adapter(owner) and self._is_queued(owner) else top, owner.metadata
        return top

    def waits(self, item: Object) -> bool:
        if reading := self._reading(item):
            return reading.suspended and not reading.outcome and self._is_queued(item)
        return isinstance(item, Job) and item.spec.suspend and not item.finished and self._is_queued(item)

    def schedulers_needed(self, item: Object) -> list[str]:
        """Those that it names for the pods that it may still make."""
        if (reading := self._reading(item)) is None:
            return [spec.scheduler_name] if (spec := _yet_to_schedule(item)) else []
        paths = [] if reading.outcome else written_templates(reading.adapter, reading.item)
        return [str(part_of(template_at(reading.item, path), "spec").get("schedulerName")) for path in paths]

    def _reading(self, item: Object) -> Reading | None:
        adapter = self.adapter(item)
        return Reading(adapter, item) if adapter and isinstance(item, OperatorObject) else None

    def _is_queued(self, item: Object) -> bool:
        metadata, queueing = item.metadata, self._settings.queueing
        managed = is_managed(metadata.namespace, self.namespace_labels.get(metadata.namespace, {}), queueing)
        kueue, managing = self._settings.kueue_labels and managed, managed and queueing.manage_jobs_without_queue_name
        if isinstance(item, Job) and leaves_queueing_to_its_pods(item, kueue=kueue):
            return False
        if any(key in metadata.annotations for key in _OWN_ANNOTATIONS):
            return True
        if reading := self._reading(item):
            return bool(queue_of_operated(reading.adapter, reading.item, kueue=kueue, managing=managing))
        return managing or bool(queueing_label(metadata.labels, "queue-name", kueue=kueue))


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


async def _resume(client: Client, item: Object, adapter: Adapter | None) -> str:
    """Why it failed, or nothing."""
    annotations, generation = item.metadata.annotations, item.metadata.generation
    removed: dict[str, str | None] = {key: None for key in _OWN_ANNOTATIONS if key in annotations}
    patch = PatchJob(item.ref, generation, bool(annotations), removed, suspend=False)
    writes: list[Write] = [patch]
    if adapter:
        # It is suspended, so every step of the path is there.
        path = steps_of(adapter.suspend)
        writes = [replace(patch, plural=item.plural, suspend_path=path, present=len(path) - 1)]
    elif (stamp := read_stamp(annotations.get(ADMISSION), item.metadata.uid)) and stamp.restore:
        has_started = isinstance(item, Job) and item.status.start_time
        writes = [
            *([ClearStartTime(item.ref, generation)] if has_started else ()),
            replace(patch, template=stamp.restore),
        ]
    for write in writes:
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
