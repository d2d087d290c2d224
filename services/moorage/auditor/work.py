"""Workloads, pods and admissions, as events describe them."""

from typing import Any

from msgspec.structs import asdict, replace

from moorage.events import audit
from moorage.events.accounts import held_by
from moorage.events.admissions import Admission
from moorage.events.facts import Pod
from moorage.events.shape import Shape
from moorage.kinds import kind_of
from moorage.kinds.pod_group import group_id
from moorage.kinds.workload import WorkloadObject
from moorage.model.meta import qualified
from moorage.model.names import JOB_NAME
from moorage.state.fold import State

# The fields of `audit.About`, with which the data of every event about work begins.
Heading = dict[str, Any]


def heading_of(state: State, id: str) -> Heading | None:
    """The heading for a workload or a pod. None once the log has forgotten it."""
    if item := state.object(id):
        return heading(state, item)
    if admission := state.admissions.get(id):
        return admission_heading(admission)
    member = next(iter(state.pods_of(id).values()), None)
    return heading(state, member) | {"pod": None} if member else None


def heading(state: State, item: WorkloadObject) -> Heading:
    namespace, kind = item.shape.namespace, kind_of(item)
    own = audit.Name(kind=kind.name, namespace=namespace, name=kind.name_of(item), uid=item.id)
    if not isinstance(item, Pod):
        return _queued(state, own, item)
    pod = audit.Name(kind="Pod", namespace=namespace, name=item.name, uid=item.id)
    if has_queued_controller(state, item):
        return (heading_of(state, state.owner_of(item)) or {}) | {"pod": pod}
    workload = replace(own, uid=group_id(item))
    if item.controller and not item.shape.local_queue and (job := item.shape.labels.get(JOB_NAME)):
        # Its Job is in no queue, or has gone.
        workload = audit.Name(kind="Job", namespace=namespace, name=job, uid=item.controller)
    return _queued(state, workload, item) | {"pod": pod}


def admission_heading(admission: Admission) -> Heading:
    workload = audit.Name(kind=admission.kind, namespace=admission.namespace, name=admission.name, uid=admission.id)
    return {
        "workload": workload,
        "pod": workload if admission.kind == "Pod" else None,
        "local_queue": admission.local_queue,
        "cluster_queue": admission.cluster_queue,
    }


def has_queued_controller(state: State, pod: Pod) -> bool:
    return state.kind_of(state.owner_of(pod)).makes_pods


def place_of(pod: Pod) -> dict[str, Any]:
    """The fields of `audit.Placement` that only a pod of an operator's object has."""
    return {"pod_set": pod.shape.pod_set_name, "rank": pod.rank} if pod.workload else {}


def request_of(item: WorkloadObject) -> audit.Request:
    created, own = audit.moment(item.created), kind_of(item).audit_fields(item)
    return audit.Request(
        created_at=created, arrival=item.arrival, shape=item.shape, terms=item.terms, held=item.on_hold, **own
    )


def asks_alike(old: WorkloadObject, new: WorkloadObject) -> bool:
    """Compares what their owner asks for, and leaves out what an admission or a pod's own progress changes."""
    return _asked(old) == _asked(new)


def quota_of(admission: Admission) -> audit.Quota:
    shares = tuple(
        audit.Share(
            **asdict(each), borrowed=min(admission.borrowed.get(each.flavor, {}).get(each.resource, 0), each.amount)
        )
        for each in held_by(admission.grants)
    )
    return audit.Quota(
        admitted_at=audit.moment(admission.at),
        attempt=admission.attempt,
        priority=admission.priority,
        pods=admission.count,
        shares=shares,
    )


def _queued(state: State, workload: audit.Name, item: WorkloadObject) -> Heading:
    local_queue = item.shape.local_queue
    if not local_queue:
        return {"workload": workload}
    if admission := state.admissions.get(workload.uid):
        return {"workload": workload, "local_queue": admission.local_queue, "cluster_queue": admission.cluster_queue}
    local = state.local_queues.get(qualified(workload.namespace, local_queue))
    return {
        "workload": workload,
        "local_queue": local_queue,
        "cluster_queue": local.spec.cluster_queue if local else "",
    }


def _asked(item: WorkloadObject) -> tuple[object, ...]:
    own = kind_of(item).audit_fields(item)
    if template := own.get("template"):
        size = template.parallelism
    else:
        size = [(each.name, each.pods, *_wanted(each.shape)) for each in own.get("pod_sets", ())]
    return item.shape.local_queue, _wanted(item.shape), item.terms, item.on_hold, size, own.get("gated")


def _wanted(shape: Shape) -> tuple[object, ...]:
    return shape.requests, [use.wanted for use in shape.resource_claims]
