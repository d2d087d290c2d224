"""Watches and writes, with the real API server's preconditions and statuses."""

import asyncio
from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import TypeVar, assert_never

import msgspec
from msgspec.structs import replace

from moorage.events.observations import Gone, Listed, Listing, Observation, Seen
from moorage.events.writes import (
    AnnotateNode,
    Announce,
    Bind,
    ClearStartTime,
    CreateObject,
    DeleteObject,
    DeletePod,
    DryRun,
    MarkPod,
    NameClaim,
    PatchClaim,
    PatchJob,
    PatchPod,
    ReserveClaim,
    ReserveVolume,
    SelectNode,
    SetClaimStatus,
    SetStatus,
    Ungate,
    Write,
    Written,
)
from moorage.model.adapters import operator_kind
from moorage.model.cluster import Node
from moorage.model.controllers import Job, JobSpec
from moorage.model.devices import ResourceClaim
from moorage.model.field_paths import with_value
from moorage.model.meta import Object, Ref
from moorage.model.names import SELECTED_NODE
from moorage.model.pods import Pod, PodSpec
from moorage.model.provisioning_requests import REQUEST_KINDS
from moorage.model.queues import ClusterQueue
from moorage.model.storage import PersistentVolume, PersistentVolumeClaim
from moorage.rules.known_kinds import KINDS
from moorage.simulator.cluster import kubelet, resource_claims
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import with_conditions
from moorage.simulator.cluster.resource_quotas import Forbidden
from moorage.simulator.cluster.storage import claim_ref
from moorage.simulator.cluster.store import Store

T = TypeVar("T", bound=Object)

# Those that the binder makes and deletes.
_OWN_KINDS: dict[str, type[Object]] = {kind.__name__: kind for kind in (*REQUEST_KINDS, ResourceClaim)}


class _Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class SimulatedKubernetes:
    """Implements `moorage.kube.port.Kubernetes`."""

    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda

    async def watch(self, kind: type[Object]) -> AsyncGenerator[list[Observation]]:
        unsent: list[Observation] = [Listing(kind), *map(Seen, self._store.all(kind)), Listed(kind)]
        news = asyncio.Event()

        def changed(old: Object | None, new: Object | None) -> None:
            if new is not None:
                unsent.append(Seen(new))
            elif old is not None:
                unsent.append(Gone(old.ref))
            news.set()

        stop = self._store.listen(kind, changed)
        try:
            while True:
                batch, unsent = unsent, []
                news.clear()
                yield batch
                await news.wait()
        finally:
            stop()

    async def write(self, write: Write) -> Written:
        try:
            self._apply(write)
        except _Refused as refusal:
            return Written(write, refusal.status.value, str(refusal))
        except resource_claims.Invalid as error:
            return Written(write, HTTPStatus.UNPROCESSABLE_ENTITY.value, str(error))
        except Forbidden as error:
            return Written(write, HTTPStatus.FORBIDDEN.value, str(error))
        return Written(write, 201 if isinstance(write, (Bind, Announce, CreateObject)) else 200)

    def _apply(self, write: Write) -> None:
        match write:
            case Announce():
                # No decision reads Events, so they are not kept.
                pass
            case Bind():
                self._bind(write)
            case MarkPod():
                self._mark(write)
            case DeletePod():
                kubelet.delete(self._find(Pod, write.pod), self._store, self._agenda, write.grace_seconds)
            case SelectNode():
                claim = self._find(PersistentVolumeClaim, write.claim, write.version)
                annotations = claim.metadata.annotations | {SELECTED_NODE: write.node}
                self._store.update(claim, replace(claim.metadata, annotations=annotations))
            case ReserveVolume():
                volume = self._find(PersistentVolume, write.volume, write.version)
                self._store.update(volume, spec=replace(volume.spec, claim_ref=claim_ref(write.claim)))
            case PatchClaim() | SetClaimStatus() | ReserveClaim():
                resource_claims.apply(self._find(ResourceClaim, write.claim, write.version), write, self._store)
            case NameClaim():
                pod = self._find(Pod, write.pod, write.version)
                self._store.update(pod, status=replace(pod.status, extended_resource_claim_status=write.status))
            case PatchPod():
                pod = self._find(Pod, write.pod, write.version, json_patch=True)
                tolerations = tuple(dict.fromkeys(pod.spec.tolerations + write.tolerations))
                metadata = replace(pod.metadata, annotations=pod.metadata.annotations | write.annotations)
                self._store.update(pod, metadata, spec=replace(pod.spec, tolerations=tolerations))
            case Ungate():
                pod = self._find(Pod, write.pod, write.version)
                self._store.update(pod, spec=_ungated(pod.spec, write))
            case AnnotateNode():
                self._annotate_node(write)
            case PatchJob() if write.job.kind != "Job":
                self._patch_operated(write)
            case PatchJob():
                job = self._find_job(write)
                metadata = replace(job.metadata, annotations=_patched_annotations(job, write))
                self._store.update(job, metadata, spec=_patched_spec(job, write))
            case DryRun():
                # The simulated server has no admission policy, so only a stale write could fail.
                self._at_generation(_kind_of(write.write), write.write)
            case ClearStartTime():
                self._clear_start_time(self._find_job(write))
            case CreateObject():
                self._create(write)
            case DeleteObject():
                self._delete(self._find(_OWN_KINDS[write.object.kind], write.object, write.version))
            case SetStatus():
                # Of a queue's status, decisions read only the accounts.
                queue = self._find(KINDS[write.object.kind], write.object, json_patch=True)
                kept = {key: value for key, value in write.status.items() if key == "accounts"}
                if isinstance(queue, ClusterQueue) and kept.get("accounts") != queue.status.get("accounts"):
                    self._store.update(queue, status=kept)
            case _:
                assert_never(write)

    def _create(self, write: CreateObject) -> None:
        ref, item = write.object, msgspec.convert(write.content, _OWN_KINDS[write.object.kind])
        if self._store.get(type(item), (ref.namespace, ref.name)):
            raise _Refused(HTTPStatus.CONFLICT, f"{ref} already exists")
        self._store.create(replace(item, metadata=replace(item.metadata, namespace=ref.namespace)))

    def _delete(self, item: Object) -> None:
        if isinstance(item, ResourceClaim):
            resource_claims.delete(item, self._store, self._agenda)
        else:
            self._store.remove(item)

    def _bind(self, write: Bind) -> None:
        pod = self._find(Pod, write.pod, write.version)
        metadata, spec = pod.metadata, pod.spec
        if metadata.deletion_timestamp:
            raise _Refused(HTTPStatus.CONFLICT, f"{write.pod} is being deleted")
        if spec.node_name:
            raise _Refused(HTTPStatus.CONFLICT, f"{write.pod} is already assigned to node {spec.node_name}")
        if spec.scheduling_gates:
            raise _Refused(HTTPStatus.CONFLICT, f"{write.pod} has scheduling gates")
        if write.annotations:
            metadata = replace(metadata, annotations=metadata.annotations | write.annotations)
        # Binding and starting are one change, which halves what a watcher has to read.
        status = kubelet.bound(pod, write.node, self._store, self._agenda)
        self._store.update(pod, metadata, spec=replace(spec, node_name=write.node), status=status)

    def _mark(self, write: MarkPod) -> None:
        pod = self._find(Pod, write.pod, write.version)
        nominated = pod.status.nominated_node_name if write.nominated_node is None else write.nominated_node
        conditions = with_conditions(pod.status, write.condition)
        self._store.update(pod, status=replace(pod.status, conditions=conditions, nominated_node_name=nominated))

    def _annotate_node(self, write: AnnotateNode) -> None:
        if (node := self._store.get(Node, ("", write.node))) is None:
            raise _Refused(HTTPStatus.NOT_FOUND, f"Node {write.node} not found")
        self._store.update(
            node, replace(node.metadata, annotations=_merged(node.metadata.annotations, write.annotations))
        )

    def _clear_start_time(self, job: Job) -> None:
        if not job.spec.suspend:
            raise _invalid(f"{job.ref}: status.startTime cannot be removed unless it is suspended")
        self._store.update(job, status=replace(job.status, start_time=None))

    def _patch_operated(self, write: PatchJob) -> None:
        item = self._at_generation(operator_kind(write.job.api_version, write.job.kind, write.plural), write)
        spec = item.spec if write.suspend is None else with_value(item.spec, write.suspend_path[1:], write.suspend)
        self._store.update(item, replace(item.metadata, annotations=_patched_annotations(item, write)), spec=spec)

    def _find_job(self, write: PatchJob | ClearStartTime) -> Job:
        return self._at_generation(Job, write)

    def _at_generation(self, kind: type[T], write: PatchJob | ClearStartTime) -> T:
        job = self._find(kind, write.job, json_patch=True)
        if job.metadata.generation != write.generation:
            raise _invalid(f"{write.job} is at generation {job.metadata.generation}, not {write.generation}")
        return job

    def _find(self, kind: type[T], ref: Ref, version: str = "", *, json_patch: bool = False) -> T:
        """A JSON patch whose test fails is invalid, where another write is in conflict."""
        item = self._store.get(kind, (ref.namespace, ref.name))
        if item is None:
            raise _Refused(HTTPStatus.NOT_FOUND, f"{ref} not found")
        if item.metadata.uid != ref.uid:
            status = HTTPStatus.UNPROCESSABLE_ENTITY if json_patch else HTTPStatus.CONFLICT
            raise _Refused(status, f"{ref} has uid {item.metadata.uid}, not {ref.uid}")
        if version and item.metadata.resource_version != version:
            raise _Refused(HTTPStatus.CONFLICT, f"{ref} has been modified since version {version}")
        return item


def _kind_of(write: PatchJob | ClearStartTime) -> type[Object]:
    if isinstance(write, PatchJob) and write.job.kind != "Job":
        return operator_kind(write.job.api_version, write.job.kind, write.plural)
    return Job


def _invalid(message: str) -> _Refused:
    return _Refused(HTTPStatus.UNPROCESSABLE_ENTITY, message)


def _patched_annotations(job: Object, write: PatchJob) -> dict[str, str]:
    annotations = job.metadata.annotations
    if write.annotations and write.annotated != bool(annotations):
        raise _invalid(f"{write.job} has {'some' if annotations else 'no'} annotations")
    for key, value in write.annotations.items():
        if value is None and key not in annotations:
            raise _invalid(f"{write.job} has no annotation {key}")
    return _merged(annotations, write.annotations)


def _merged(annotations: dict[str, str], changes: dict[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**annotations, **changes}.items() if value is not None}


def _ungated(spec: PodSpec, write: Ungate) -> PodSpec:
    nodes = spec.affinity.node_affinity
    affinity = replace(spec.affinity, node_affinity=replace(nodes, required=write.required_nodes or nodes.required))
    return replace(spec, scheduling_gates=(), node_selector=spec.node_selector | write.node_selector, affinity=affinity)


def _patched_spec(job: Job, write: PatchJob) -> JobSpec:
    spec = job.spec if write.suspend is None else replace(job.spec, suspend=write.suspend)
    if (wanted := write.template) is None:
        return spec
    pod = replace(spec.template.spec, node_selector=wanted.node_selector, tolerations=wanted.tolerations)
    if pod != spec.template.spec and (job.status.start_time or not job.spec.suspend):
        raise _invalid(f"{write.job}: spec.template is immutable unless it is suspended and has no status.startTime")
    return replace(spec, parallelism=wanted.parallelism, template=replace(spec.template, spec=pod))
