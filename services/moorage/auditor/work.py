"""Jobs, pods and admissions, as events describe them."""

from typing import Any

from moorage.events import audit
from moorage.events.admissions import Admission, usage_of
from moorage.events.facts import Job, Pod
from moorage.model.meta import qualified
from moorage.state.fold import State
from moorage.state.pending.assembly import GROUP_PREFIX, group_id

# The fields of `audit.About`, with which the data of every event about work begins.
Heading = dict[str, Any]


def heading_of(state: State, id: str) -> Heading | None:
    """For a workload or a pod. None once the log has forgotten it."""
    if subject := state.jobs.get(id) or state.pods.get(id):
        return heading(state, subject)
    if admission := state.admissions.get(id):
        return admission_heading(admission)
    member = next(iter(state.members.members(id).values()), None)
    return heading(state, member) | {"pod": None} if member and id.startswith(GROUP_PREFIX) else None


def heading(state: State, subject: Job | Pod) -> Heading:
    namespace = subject.shape.namespace
    if isinstance(subject, Job):
        return _queued(state, audit.Name(kind="Job", namespace=namespace, name=subject.name, uid=subject.id), subject)
    pod = audit.Name(kind="Pod", namespace=namespace, name=subject.name, uid=subject.id)
    if of_queued_job(state, subject):
        return (heading_of(state, subject.controller) or {}) | {"pod": pod}
    workload = pod
    if subject.terms.group:
        workload = audit.Name(kind="PodGroup", namespace=namespace, name=subject.terms.group, uid=group_id(subject))
    elif subject.controller and not subject.shape.local_queue and (job := subject.shape.labels.get("job-name")):
        # Its Job is in no queue, or has gone.
        workload = audit.Name(kind="Job", namespace=namespace, name=job, uid=subject.controller)
    return _queued(state, workload, subject) | {"pod": pod}


def admission_heading(admission: Admission) -> Heading:
    workload = audit.Name(kind=admission.kind, namespace=admission.namespace, name=admission.name, uid=admission.id)
    return {
        "workload": workload,
        "pod": workload if admission.kind == "Pod" else None,
        "local_queue": admission.local_queue,
        "cluster_queue": admission.cluster_queue,
    }


def of_queued_job(state: State, pod: Pod) -> bool:
    admission = state.admissions.get(pod.controller)
    return pod.controller in state.jobs or (admission is not None and admission.kind == "Job")


def request_of(subject: Job | Pod) -> audit.Request:
    shared: dict[str, Any] = {
        "created_at": audit.moment(subject.created),
        "arrival": subject.arrival,
        "shape": subject.shape,
        "terms": subject.terms,
        "held": subject.on_hold,
    }
    if isinstance(subject, Job):
        shared |= {"pods": subject.count, "template": subject.template, "labels": subject.labels}
        return audit.Request(**shared, other_scheduler=subject.foreign)
    return audit.Request(
        **shared,
        controller=subject.controller,
        node=subject.node,
        grace_seconds=subject.grace_seconds,
        gated=subject.gated,
        other_scheduler=not subject.shape.profile,
    )


def asks_alike(old: Job | Pod, new: Job | Pod) -> bool:
    """Leaves out what an admission, or a pod's own progress, changes."""
    return _asked(old) == _asked(new)


def quota_of(admission: Admission) -> audit.Quota:
    prices = {
        (grant.flavors.get(name), name): price for grant in admission.grants for name, price in grant.prices.items()
    }
    shares = tuple(
        audit.Share(
            flavor=flavor,
            resource=resource,
            amount=amount,
            borrowed=min(admission.borrowed.get(flavor, {}).get(resource, 0), amount),
            price=prices.get((flavor, resource), "0"),
        )
        for (flavor, resource), amount in sorted(usage_of(admission.grants).items())
    )
    return audit.Quota(
        admitted_at=audit.moment(admission.at),
        attempt=admission.attempt,
        priority=admission.priority,
        pods=sum(grant.count for grant in admission.grants),
        shares=shares,
    )


def _queued(state: State, workload: audit.Name, subject: Job | Pod) -> Heading:
    local_queue = subject.shape.local_queue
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


def _asked(subject: Job | Pod) -> tuple[object, ...]:
    own = subject.template.parallelism if isinstance(subject, Job) else subject.gated
    return subject.shape.local_queue, subject.shape.requests, subject.terms, subject.on_hold, own
