"""A cluster at one moment, from files, its API server or the log, folded as the services would fold it."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from moorage.cli.denied_starts import with_denied_starts
from moorage.cli.output import warn
from moorage.cli.periods import seconds_of
from moorage.cli.rebuilding import apply, rebuilt_state
from moorage.cli.sources import Source
from moorage.config import load_settings
from moorage.config.settings import Settings
from moorage.events.observations import Malformed, Seen
from moorage.events.shape import derive
from moorage.model.adapters import OperatorObject
from moorage.model.admission_control import LIVE_ONLY
from moorage.model.controllers import Job, StatefulSet
from moorage.model.errors import BadInput, Unavailable
from moorage.model.meta import Object, qualified
from moorage.model.names import ADMISSION
from moorage.model.pods import Pod
from moorage.model.provisioning_requests import REQUEST_KINDS
from moorage.model.queue_status import LocalQueueStatus
from moorage.model.queues import LocalQueue
from moorage.query.pods import jobs_by_their_pods
from moorage.query.snapshot import Snapshot
from moorage.quota.admissions import adopt
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.watcher.core import Watcher
from moorage.watcher.owners import BETWEEN
from moorage.watcher.pods import created_at

if TYPE_CHECKING:
    from moorage.kube.client import Client


def settings_for(source: Source) -> Settings:
    if source.files and source.kubeconfig:
        raise BadInput("give -f or --kubeconfig, not both")
    if source.bus is not None and (source.files or source.kubeconfig):
        raise BadInput(f"give {'-f' if source.files else '--kubeconfig'} or --bus, not both")
    if source.at is not None and not source.files:
        raise BadInput("--at simulates manifests, so it needs -f")
    if source.default_runtime is not None and source.at is None:
        raise BadInput("--default-runtime needs --at")
    return load_settings(source.config or [], live=not source.files, replace_default_scheduler=not source.files)


def take(source: Source, settings: Settings) -> Snapshot:
    """Someone who may not list the cluster gets what their namespace holds."""
    if source.bus is not None:
        return _of_log(source, settings)
    return _of_files(source, settings) if source.files else asyncio.run(_of_cluster(source, settings))


def _with_warnings(snapshot: Snapshot) -> Snapshot:
    for flaw in snapshot.state.flaws.values():
        warn(f"{flaw.object} is not used: {flaw.message}")
    return snapshot


def _of_objects(
    objects: Sequence[Seen | Malformed],
    settings: Settings,
    namespace: str | None,
    now: float,
    *,
    whole: bool = True,
    dated: bool = True,
) -> Snapshot:
    items = [each.object for each in objects if isinstance(each, Seen)]
    state = rebuilt_state(objects, settings, now)
    jobs = [item.ref for item in items if isinstance(item, Job | OperatorObject)]
    statuses = {} if whole else dict(_statuses(items))
    return _with_warnings(Snapshot(state, jobs, settings, namespace, now, whole=whole, dated=dated, statuses=statuses))


def _statuses(items: Sequence[Object]) -> Iterator[tuple[str, LocalQueueStatus]]:
    for item in (each for each in items if isinstance(each, LocalQueue)):
        try:
            yield qualified(item.metadata.namespace, item.metadata.name), msgspec.convert(item.status, LocalQueueStatus)
        except msgspec.ValidationError as error:
            warn(f"the status of {item.ref} is not used: {error}")


def _of_log(source: Source, settings: Settings) -> Snapshot:
    from moorage.cli.bus import kafka_cluster
    from moorage.cli.history import fold_log

    state = State(settings.policies)
    asyncio.run(fold_log(kafka_cluster(source.bus, settings), state))
    if not state.synced_epoch:
        warn("the watcher has yet to compare this log with the cluster, so it may be incomplete or stale")
    jobs = [*(job.ref for job in state.controllers.values()), *jobs_by_their_pods(state)]
    for pod in list(state.pods.values()):
        shape = pod.shape
        if not shape.profile:
            # As on a cluster, another scheduler's pods can be asked about too.
            apply(state, [replace(pod, shape=derive(shape, profile=settings.profiles[0].name))])
    # Running work that the log does not know is adopted, as the binder would, so that its quota counts.
    ledger = Ledger(state, settings.queueing)
    ledger.sync()
    apply(state, filter(None, (adopt(state, ledger, each, time.time()) for each in state.workloads.values())))
    namespace = None if source.all_namespaces else source.namespace or "default"
    return _with_warnings(Snapshot(state, jobs, settings, namespace, time.time(), whole=True))


def _of_files(source: Source, settings: Settings) -> Snapshot:
    from moorage.manifests import load
    from moorage.simulator.assembly import DEFAULT_START, starting_objects

    at, runtime = seconds_of("--at", source.at), seconds_of("--default-runtime", source.default_runtime)
    manifests = load(source.files or [], skip_unsupported=source.skip_unsupported, adapters=settings.adapters)
    for message in manifests.skipped:
        warn(message)
    namespace = None if source.all_namespaces else source.namespace or "default"
    if at is not None:
        from moorage.cli.simulate import with_progress
        from moorage.simulator.simulation import Simulation

        with_progress(simulation := Simulation(manifests.objects, settings, seed=0, until=at, default_runtime=runtime))
        return _with_warnings(simulation.snapshot(namespace))
    objects = starting_objects(manifests.objects, settings)
    dated = any(each.object.metadata.creation_timestamp for each in manifests.objects)
    now = max((created_at(item.metadata) for item in objects), default=DEFAULT_START.timestamp())
    given = [each.object for each in manifests.objects if not each.update]
    seen = [Seen(item) for item in _as_dumped(objects, given) if type(item) in Watcher.watches(settings)]
    return _of_objects(seen, settings, namespace, now, dated=dated)


def _as_dumped(objects: list[Object], given: list[Object]) -> Iterator[Object]:
    """Undoes what the simulated cluster did to a dump's pods, and so to what they say of their workloads.

    It makes the pods that started work may be waiting for, forgets what pending pods were told, and drops what stands
    between an operator's object and its pods.
    """
    started = {item.metadata.uid for item in given if _has_started(item)}
    kept, uids = ({item.metadata.uid for item in items} - {""} for items in (objects, given))
    yield from (
        item
        for item in given
        if item.metadata.uid in uids and item.metadata.uid not in kept and isinstance(item, (OperatorObject, *BETWEEN))
    )
    pods = {(item.metadata.namespace, item.metadata.name): item for item in given if isinstance(item, Pod)}
    for item in objects:
        if not isinstance(item, Pod):
            yield item
        elif dumped := pods.get((item.metadata.namespace, item.metadata.name)):
            if (owner := dumped.metadata.controller) and owner.uid in uids:
                item = replace(item, metadata=replace(item.metadata, owner_references=dumped.metadata.owner_references))
            yield replace(item, status=dumped.status) if dumped.metadata.uid and dumped.status.conditions else item
        elif not ((owner := item.metadata.controller) and owner.uid in started):
            yield item


def _has_started(item: Object) -> bool:
    if isinstance(item, OperatorObject) and item.metadata.uid and item.status:
        return True
    return isinstance(item, Job | OperatorObject) and ADMISSION in item.metadata.annotations


async def _of_cluster(source: Source, settings: Settings) -> Snapshot:
    from moorage.kube.client import connect
    from moorage.kube.namespaced import Forbidden

    # Nothing is written, so another scheduler's pods can be asked about too.
    settings = replace(settings, claim_every_pod=True)
    async with connect(source.kubeconfig or settings.kubeconfig or None) as client:
        namespace = None if source.all_namespaces else source.namespace or client.namespace
        try:
            kinds = [kind for kind in Watcher.watches(settings) if kind not in (*LIVE_ONLY, *REQUEST_KINDS)]
            objects = await client.snapshot(kind for kind in kinds if not issubclass(kind, OperatorObject))
            objects += await _operators_objects(client, settings, namespace, whole=True)
            objects = await with_denied_starts(client, namespace, objects)
            return _of_objects(objects, settings, namespace, time.time())
        except Forbidden as error:
            if namespace is None:
                raise Forbidden(f"{error}. Without -A, rights in one namespace are enough") from None
        objects = await _own_objects(client, namespace, source.needs_local_queues)
        objects += await _operators_objects(client, settings, namespace, whole=False)
        objects = await with_denied_starts(client, namespace, objects)
    warn(f"you may not list the whole cluster, so this is only what Moorage last wrote in namespace {namespace}")
    # Such a user seldom has the configuration that says whether Kueue's labels count.
    return _of_objects(objects, replace(settings, kueue_labels=True), namespace, time.time(), whole=False)


async def _own_objects(client: "Client", namespace: str, needs_local_queues: bool) -> list[Seen | Malformed]:
    """The right to list either Jobs or pods is enough."""
    from moorage.kube.namespaced import Forbidden

    objects: list[Seen | Malformed] = []
    refusals: list[str] = []
    for kind in (Job, Pod):
        try:
            objects += await client.list_in(kind, namespace)
        except Forbidden as error:
            if refusals:
                raise
            refusals.append(str(error))
    for message in refusals:
        warn(message)
    # LocalQueues say how the queues stand, and StatefulSets lead from a LeaderWorkerSet's pods to it.
    for extra in (LocalQueue, StatefulSet):
        with nullcontext() if extra is LocalQueue and needs_local_queues else suppress(Unavailable):
            objects += await client.list_in(extra, namespace)
    return objects


async def _operators_objects(
    client: "Client", settings: Settings, namespace: str | None, *, whole: bool
) -> list[Seen | Malformed]:
    """Of the kinds that the cluster has. Where the user may not list a kind everywhere, their namespace is tried."""
    from moorage.kube.namespaced import Forbidden

    objects: list[Seen | Malformed] = []
    kinds = [kind for kind in Watcher.watches(settings) if issubclass(kind, OperatorObject)]
    for kind in await client.served(kinds):
        refusal, own = None, namespace if kind.namespaced else None
        for scope in dict.fromkeys((None if whole else own, own)):
            try:
                objects += await (client.list_in(kind, scope) if scope else client.snapshot([kind]))
                if refusal:
                    warn(f"you may not list {kind.plural} in other namespaces, so those that wait there are left out")
                break
            except Forbidden as error:
                refusal = error
        else:
            warn(f"{refusal}; they are left out")
    return objects
