"""Builds the API request for each write.

JSON patches are used where a field is replaced whole, or where a write is guarded by more than a resourceVersion.
"""

import secrets
import socket
import time
from datetime import UTC, datetime
from typing import assert_never

from msgspec.json import encode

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
)
from moorage.kube.connection import Request, collection
from moorage.model.affinity import Affinity, NodeAffinity
from moorage.model.devices import ResourceClaim
from moorage.model.field_paths import with_value
from moorage.model.meta import LONGEST_NAME, Ref
from moorage.model.names import SELECTED_NODE
from moorage.model.provisioning_requests import REQUEST_KINDS
from moorage.model.queues import ClusterQueue, Cohort, LocalQueue

_Operation = dict[str, object]

BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"

_MERGE = "application/merge-patch+json"
_STRATEGIC_MERGE = "application/strategic-merge-patch+json"
_JSON_PATCH = "application/json-patch+json"
_WITH_STATUS = {kind.__name__: kind.plural for kind in (ClusterQueue, Cohort, LocalQueue)}
_DELETED = {kind.__name__: kind.plural for kind in (*REQUEST_KINDS, ResourceClaim)}
_HOST = socket.gethostname()
# The API server's limits.
_INSTANCE_LENGTH = 128
_NOTE_BYTES = 1024


def request_for(write: Write) -> Request:
    body: dict[str, object]
    match write:
        case Bind(pod=pod):
            metadata = {"name": pod.name, "annotations": write.annotations, **_guard(pod, write.version)}
            body = {"metadata": metadata, "target": {"kind": "Node", "name": write.node}}
            return Request("POST", _path(pod, "pods") + "/binding", encode(body))
        case Announce():
            return _announce(write)
        case MarkPod():
            return _mark(write)
        case DeletePod(pod=pod):
            body = {"preconditions": _guard(pod, ""), "gracePeriodSeconds": write.grace_seconds}
            return Request("DELETE", _path(pod, "pods"), encode(body))
        case SelectNode(claim=claim):
            body = {"metadata": {"annotations": {SELECTED_NODE: write.node}, **_guard(claim, write.version)}}
            return Request("PATCH", _path(claim, "persistentvolumeclaims"), encode(body), _MERGE)
        case ReserveVolume(volume=volume):
            metadata = {"annotations": {BOUND_BY_CONTROLLER: "yes"}, **_guard(volume, write.version)}
            body = {"metadata": metadata, "spec": {"claimRef": write.claim}}
            return Request("PATCH", _path(volume, "persistentvolumes"), encode(body), _MERGE)
        case PatchClaim() | SetClaimStatus() | ReserveClaim():
            return _patch_claim(write)
        case NameClaim(pod=pod):
            body = {"metadata": _guard(pod, write.version), "status": {"extendedResourceClaimStatus": write.status}}
            return Request("PATCH", _path(pod, "pods") + "/status", encode(body), _MERGE)
        case PatchPod():
            return _patch_pod(write, [_set("/spec/tolerations/-", toleration) for toleration in write.tolerations])
        case Ungate(pod=pod):
            spec: dict[str, object] = {"schedulingGates": None, "nodeSelector": write.node_selector}
            spec |= {"affinity": Affinity(NodeAffinity(write.required_nodes))} if write.required_nodes else {}
            body = {"metadata": _guard(pod, write.version), "spec": spec}
            return Request("PATCH", _path(pod, "pods"), encode(body), _MERGE)
        case AnnotateNode():
            body = {"metadata": {"annotations": write.annotations}}
            return Request("PATCH", f"{collection('v1', 'nodes', '')}/{write.node}", encode(body), _MERGE)
        case PatchJob():
            return _patch(_path(write.job, write.plural), _job_changes(write))
        case ClearStartTime():
            guard = [*_same_job(write.job, write.generation), _test("/spec/suspend", True)]
            # Setting null, unlike removing the field, succeeds even if the Job controller has cleared it first.
            return _patch(_path(write.job, "jobs") + "/status", [*guard, _set("/status/startTime", None)])
        case DryRun():
            request = request_for(write.write)
            return request._replace(path=f"{request.path}?dryRun=All")
        case CreateObject(object=item):
            return Request("POST", collection(item.api_version, write.plural, item.namespace), encode(write.content))
        case DeleteObject(object=item):
            body = {"preconditions": _guard(item, write.version)}
            return Request("DELETE", _path(item, _DELETED[item.kind]), encode(body))
        case SetStatus(object=item):
            operations = [_test("/metadata/uid", item.uid), _set("/status", write.status)]
            return _patch(_path(item, _WITH_STATUS[item.kind]) + "/status", operations)
    assert_never(write)


def fallback_for(write: Write) -> Request | None:
    """What to try if the server cannot apply the first request. A JSON patch cannot append to a missing list."""
    if isinstance(write, PatchPod) and write.tolerations:
        return _patch_pod(write, _created("/spec/tolerations", write.tolerations))
    return None


def claim_path(write: PatchClaim | SetClaimStatus | ReserveClaim) -> str:
    return _path(write.claim, ResourceClaim.plural) + ("" if isinstance(write, PatchClaim) else "/status")


def _patch_claim(write: PatchClaim | SetClaimStatus | ReserveClaim) -> Request:
    path, guard = claim_path(write), {"resourceVersion": write.version}
    if isinstance(write, PatchClaim):
        metadata = {**guard, "finalizers": write.finalizers, "annotations": write.annotations}
        return Request("PATCH", path, encode({"metadata": metadata}), _MERGE)
    if isinstance(write, ReserveClaim):
        consumers = [*write.added, *({"$patch": "delete", "uid": uid} for uid in write.removed)]
        body = {"metadata": guard, "status": {"reservedFor": consumers}}
        return Request("PATCH", path, encode(body), _STRATEGIC_MERGE)
    # A merge would drop the nulls in opaque parameters. The server compares those as bytes, so they are written as it
    # would write them, with sorted keys, or later writes could seem to change them.
    operations = [_set("/metadata/resourceVersion", write.version), _set("/status", write.status)]
    return Request("PATCH", path, encode(operations, order="deterministic"), _JSON_PATCH)


def _patch_pod(write: PatchPod, operations: list[_Operation]) -> Request:
    # The resourceVersion is set, not tested, so that the server answers a conflict with 409 instead of 422.
    guard = [_test("/metadata/uid", write.pod.uid), _set("/metadata/resourceVersion", write.version)]
    return _patch(_path(write.pod, "pods"), guard + _annotate(write) + operations)


def _patch(path: str, operations: list[_Operation]) -> Request:
    return Request("PATCH", path, encode(operations), _JSON_PATCH)


def micro_time(at: float) -> str:
    """Formats a Kubernetes MicroTime, for which the API server requires all six decimals."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds")


def _path(ref: Ref, plural: str) -> str:
    return f"{collection(ref.api_version, plural, ref.namespace)}/{ref.name}"


def _guard(ref: Ref, version: str) -> dict[str, str]:
    return {"uid": ref.uid, "resourceVersion": version} if version else {"uid": ref.uid}


def _mark(write: MarkPod) -> Request:
    now = datetime.fromtimestamp(int(write.at), UTC)
    condition = {
        "type": write.condition.type,
        "status": write.condition.status,
        # These are sent even when empty, since the merge would keep what is left out.
        "reason": write.condition.reason,
        "message": write.condition.message,
        "lastProbeTime": now,
    }
    if write.transition:
        condition["lastTransitionTime"] = now
    status: dict[str, object] = {"conditions": [condition]}
    if write.nominated_node is not None:
        status["nominatedNodeName"] = write.nominated_node
    body = {"metadata": _guard(write.pod, write.version), "status": status}
    return Request("PATCH", _path(write.pod, "pods") + "/status", encode(body), _STRATEGIC_MERGE)


def _announce(write: Announce) -> Request:
    # The time comes first, so that an object's Events are listed in order.
    suffix = f".{time.time_ns():x}{secrets.token_hex(3)}"
    body = {
        "metadata": {"name": write.regarding.name[: LONGEST_NAME - len(suffix)].rstrip(".-") + suffix},
        "eventTime": micro_time(write.at),
        "reportingController": write.controller,
        "reportingInstance": f"{write.controller}-{_HOST}"[:_INSTANCE_LENGTH],
        "action": write.action,
        "reason": write.reason,
        "regarding": write.regarding,
        "related": write.related,
        "note": _shorten(write.note),
        "type": write.type,
    }
    path = collection("events.k8s.io/v1", "events", write.regarding.namespace or "default")
    return Request("POST", path, encode(body))


def _shorten(note: str) -> str:
    encoded, ending = note.encode(), " ..."
    if len(encoded) <= _NOTE_BYTES:
        return note
    return encoded[: _NOTE_BYTES - len(ending)].decode(errors="ignore") + ending


def _annotate(write: PatchJob | PatchPod) -> list[_Operation]:
    operations = _created("/metadata/annotations", {}) if write.annotations and not write.annotated else []
    for key, value in write.annotations.items():
        path = "/metadata/annotations/" + key.replace("~", "~0").replace("/", "~1")
        operations.append({"op": "remove", "path": path} if value is None else _set(path, value))
    return operations


def _job_changes(write: PatchJob) -> list[_Operation]:
    operations = _same_job(write.job, write.generation) + _annotate(write)
    if write.suspend is not None:
        # A JSON patch can add only one step to what is there.
        first, rest = write.suspend_path[: write.present + 1], write.suspend_path[write.present + 1 :]
        operations.append(_set(f"/{'/'.join(first)}", with_value(None, rest, write.suspend)))
    if template := write.template:
        operations += [
            _set("/spec/parallelism", template.parallelism),
            _set("/spec/template/spec/nodeSelector", template.node_selector),
            _set("/spec/template/spec/tolerations", template.tolerations),
        ]
    return operations


def _same_job(job: Ref, generation: int) -> list[_Operation]:
    return [_test("/metadata/uid", job.uid), _test("/metadata/generation", generation)]


def _created(path: str, value: object) -> list[_Operation]:
    """Sets a field only if it is missing. To the API server, a missing field tests as null."""
    return [_test(path, None), _set(path, value)]


def _test(path: str, value: object) -> _Operation:
    return {"op": "test", "path": path, "value": value}


def _set(path: str, value: object) -> _Operation:
    return {"op": "add", "path": path, "value": value}
