"""Builds the Job and Pod objects of an export, either pending or already running."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events import audit
from moorage.events.admissions import Grant, Stamp, Template
from moorage.events.devices import shared_costs
from moorage.events.shape import Shape
from moorage.kinds.templates import template_of
from moorage.model import names
from moorage.model.adapters import POD_GROUP_KIND, OperatorObject
from moorage.model.controllers import Job, JobSpec, JobStatus
from moorage.model.meta import ObjectMeta, OwnerReference
from moorage.model.pods import Named, Pod, PodStatus, PodTemplate
from moorage.model.profiles import APPLIED_PROFILES
from moorage.model.provisioning import PARAMETER
from moorage.model.queue_labels import group_of, spellings, without
from moorage.model.queues import FlavorSpec
from moorage.rules.mutation import leaves_queueing_to_its_pods
from moorage.rules.validation import usable_labels
from moorage.watcher.pods import shape_of

WithMetadata = TypeVar("WithMetadata", Job, Pod, PodTemplate, OperatorObject)

_GATE = Named(f"{names.GROUP}/exported")
_GROUP_SIZE = f"{names.GROUP}/pod-group-total-count"
_OFFLINE = Settings(claim_every_pod=True, kueue_labels=True)


def job_of(name: audit.Name, request: audit.Request, completions: int | None, grace: int, group_size: int) -> Job:
    """The Job as it was while pending. `group_size` is for a template that names a pod group."""
    template = template_of(request.shape, grace)
    # The Job is the workload, so such a group has no effect. Its label stays, since pods may be selected by it.
    labels = usable_labels(request.shape.labels) | _group_labels(request.shape.labels)
    template = replace(template, metadata=replace(template.metadata, labels=labels))
    if group_of(template.metadata, kueue=True):
        template = annotated(template, {_GROUP_SIZE: str(group_size)})
    # The shape already includes what the PlacementProfiles did, so the Job is marked as having had them applied.
    applied = {APPLIED_PROFILES: "exported"} if request.shape.placement_profiles else {}
    spec = JobSpec(annotated(template, applied), parallelism=request.pods, completions=completions, suspend=True)
    spec = replace(spec, active_deadline_seconds=request.terms.deadline_seconds or None)
    if request.replaces_late:
        spec = replace(spec, pod_replacement_policy="Failed")
    job = Job(metadata=_metadata(name, request, request.labels, {}), spec=spec)
    if not leaves_queueing_to_its_pods(job, kueue=True):
        return job
    # The cluster queued the Job and a simulation would not, as when the cluster ignores Kueue's labels.
    unqueued = replace(spec.template.metadata, labels=without(labels, "queue-name"))
    return replace(job, spec=replace(spec, template=replace(spec.template, metadata=unqueued)))


def pod_of(name: audit.Name, request: audit.Request, grace: int) -> Pod:
    """The pod as it was while pending."""
    template = template_of(request.shape, grace)
    metadata = _metadata(name, request, request.shape.labels, template.metadata.annotations)
    if request.shape.owner:
        kind, _, owner = request.shape.owner.split("/", 2)
        metadata = replace(metadata, owner_references=(OwnerReference(kind, owner, "", request.controller, True),))
    gates = (_GATE,) if request.gated else ()
    deadline = request.terms.deadline_seconds or template.spec.active_deadline_seconds
    return Pod(metadata=metadata, spec=replace(template.spec, scheduling_gates=gates, active_deadline_seconds=deadline))


def pod_group_of(namespace: str, name: str, request: audit.Request) -> OperatorObject:
    """The PodGroup of the pod that made this request. It is in a queue if that is how the pod came to be in one."""
    terms = _queueing_labels(request) if request.terms.may_grow and not is_refused(request) else {}
    labels = {f"{names.GROUP}/{key}": value for key, value in terms.items() if value}
    spec = {"minMember": request.terms.group_size or 1}
    return POD_GROUP_KIND(metadata=ObjectMeta(name=name, namespace=namespace, labels=labels), spec=spec)


def on_node(pod: Pod, node: str, since: float | None) -> Pod:
    status = PodStatus(phase="Running", start_time=None if since is None else timestamp(since))
    return replace(pod, spec=replace(pod.spec, node_name=node, scheduling_gates=()), status=status)


def started(job: Job, stamp: Stamp) -> Job:
    """The Job as the binder leaves it on admission: unsuspended, stamped, and tied to its flavors' nodes."""
    [grant], pod = stamp.grants, job.spec.template.spec
    stamp = replace(stamp, restore=Template(job.spec.parallelism, pod.node_selector, pod.tolerations))
    tolerations = tuple(dict.fromkeys(pod.tolerations + grant.tolerations))
    pod = replace(pod, node_selector=pod.node_selector | grant.node_labels, tolerations=tolerations)
    spec = replace(job.spec, suspend=False, parallelism=grant.count, template=replace(job.spec.template, spec=pod))
    status = JobStatus(start_time=timestamp(stamp.at))
    return stamped(replace(job, spec=spec, status=status), stamp)


def stamped(item: WithMetadata, stamp: Stamp) -> WithMetadata:
    return annotated(item, {names.ADMISSION: msgspec.json.encode(stamp).decode()})


def annotated(item: WithMetadata, annotations: Mapping[str, str]) -> WithMetadata:
    return replace(item, metadata=replace(item.metadata, annotations={**item.metadata.annotations, **annotations}))


def timestamp(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def grant_of(
    pod_set_name: str, count: int, shape: Shape, shares: Sequence[audit.Share], flavors: Mapping[str, FlavorSpec]
) -> Grant:
    """The grant for one pod set. If two shares are for the same resource, the later one is used."""
    chosen = {each.resource: each for each in shares if each.resource in ("pods", *shape.charge)}
    specs = [flavors[name] for name in dict.fromkeys(each.flavor for each in chosen.values()) if name in flavors]
    return Grant(
        pod_set_name=pod_set_name,
        count=count,
        flavors={resource: each.flavor for resource, each in chosen.items()},
        charge={resource: 1 if resource == "pods" else shape.charge[resource] for resource in chosen},
        node_labels={key: value for spec in specs for key, value in spec.node_labels.items()},
        tolerations=tuple(dict.fromkeys(each for spec in specs for each in spec.tolerations)),
        prices={resource: each.price for resource, each in chosen.items() if each.price != "0"},
        shared=shared_costs(shape.resource_claims),
    )


def pod_grants(
    members: Sequence[tuple[Pod, Shape, Mapping[str, str]]], quota: audit.Quota, flavors: Mapping[str, FlavorSpec]
) -> Iterator[Grant]:
    """One grant for each pod set of a group. A member is a pod, its shape, and the labels of its node.

    If the group has several flavors of a resource, the node's labels tell which of them a pod set was given.
    """
    pod_set_names = [shape_of(pod, _OFFLINE).pod_set_name for pod, _, _ in members]
    counts = Counter(pod_set_names)
    for pod_set_name, (_, shape, labels) in dict(zip(pod_set_names, members, strict=True)).items():
        yield grant_of(pod_set_name, counts[pod_set_name], shape, likeliest_last(quota, labels, flavors), flavors)


def likeliest_last(
    quota: audit.Quota, labels: Mapping[str, str], flavors: Mapping[str, FlavorSpec]
) -> list[audit.Share]:
    """The shares, with those last whose flavor suits a node with these labels."""
    suits = {name for name, spec in flavors.items() if spec.node_labels.items() <= labels.items()}
    return sorted(quota.shares, key=lambda each: each.flavor in suits)


def is_refused(request: audit.Request) -> bool:
    """Whether it could never be admitted: it is unsupported, or names a queue or a class that cannot exist."""
    labels = {f"{names.GROUP}/{key}": value for key, value in _queueing_labels(request).items()}
    return bool(request.shape.unsupported) or usable_labels(labels) != labels


def _queueing_labels(request: audit.Request) -> dict[str, str]:
    return {
        "queue-name": request.shape.local_queue,
        "priority-class": request.terms.priority_class,
        "max-exec-time-seconds": str(request.terms.max_seconds or ""),
    }


def _group_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: labels[key] for key in spellings("pod-group-name") if key in labels}


def _metadata(
    name: audit.Name, request: audit.Request, labels: Mapping[str, str], annotations: Mapping[str, str]
) -> ObjectMeta:
    """The metadata keeps the uid, so that the simulator applies neither the API's defaults nor the webhook again."""
    terms = request.terms
    group = {key: value for key, value in _group_labels(labels).items() if value == terms.group}
    labels = usable_labels(labels) | group
    for key, value in _queueing_labels(request).items():
        # A simulation always honours Kueue's labels, even if the cluster did not, so correct any that disagree.
        if names.queueing_label(labels, key, kueue=True) != value:
            labels = without(labels, key) | usable_labels({f"{names.GROUP}/{key}": value} if value else {})
    said = {
        f"{names.GROUP}/job-min-parallelism": terms.min_count,
        f"{names.GROUP}/pod-group-name": "" if group else terms.group,
        _GROUP_SIZE: terms.group_size,
        names.HOLD: request.held and "true",
    }
    annotations = {**annotations, **{key: str(value) for key, value in said.items() if value}}
    annotations |= {PARAMETER + key: value for key, value in terms.provisioning_parameters}
    return ObjectMeta(name=name.name, namespace=name.namespace, uid=name.uid, labels=labels, annotations=annotations)
