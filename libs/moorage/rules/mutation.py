"""What happens to work as it is created. The webhook does it to a cluster's, and the simulator to its own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.controllers import Job
from moorage.model.field_paths import steps_of, value_at, with_value
from moorage.model.meta import Json, ObjectMeta, Path, part_of
from moorage.model.names import ADMISSION, GROUP, NAMESPACE_NAME, OWN_GATE, queueing_label
from moorage.model.pods import Named, Pod, PodSpec, PodTemplate
from moorage.model.queue_labels import group_of
from moorage.model.queueing import Queueing
from moorage.model.selectors import matches
from moorage.rules.copied_labels import has_its_templates_labels
from moorage.rules.errors import FieldError
from moorage.rules.operators import Reading

Work = TypeVar("Work", bound=Job | Pod)
Labelled = TypeVar("Labelled", bound=Job | Pod | PodTemplate | OperatorObject)

DEFAULT_QUEUE = "default"
# No operator's pods have this many owners above them, but references can be made to form a circle.
DEEPEST_OWNER = 8
_MIRROR = "kubernetes.io/config.mirror"
_SCHEDULING = ("schedulerName", "schedulingGates", "nodeName", "affinity")


def is_managed(namespace: str, labels: Mapping[str, str], queueing: Queueing) -> bool:
    return matches(queueing.managed_namespaces, {**labels, NAMESPACE_NAME: namespace})


def mutate(
    obj: Work,
    *,
    queueing: Queueing,
    kueue_labels: bool,
    scheduler_names: Sequence[str],
    namespace_labels: Mapping[str, str],
    has_default_queue: bool,
    is_autoscaled: Callable[[str], bool] = lambda queue: False,
) -> Work:
    """`scheduler_names` are the profiles', in order. What joins no queue is returned as it is.

    `is_autoscaled` says whether a LocalQueue's pods may have to be given a flavor's node labels for an autoscaler.
    """
    metadata = obj.metadata
    managed = is_managed(metadata.namespace, namespace_labels, queueing)
    kueue = kueue_labels and managed
    if isinstance(obj, Job) and leaves_queueing_to_its_pods(obj, kueue=kueue):
        return obj
    if not queueing_label(metadata.labels, "queue-name", kueue=kueue):
        if managed and has_default_queue and isinstance(obj, Job) and group_of(obj.spec.template.metadata, kueue=kueue):
            # The group may span several Jobs, so it is the pods that join the queue.
            return replace(obj, spec=replace(obj.spec, template=in_queue(obj.spec.template, DEFAULT_QUEUE)))
        if managed and has_default_queue and (isinstance(obj, Job) or _can_wait_alone(obj)):
            obj = in_queue(obj, DEFAULT_QUEUE)
        elif not (managed and queueing.manage_jobs_without_queue_name and isinstance(obj, Job)):
            return obj
    if isinstance(obj, Pod):
        if is_mirror(metadata):
            return obj
        gated = is_autoscaled(queueing_label(obj.metadata.labels, "queue-name", kueue=kueue))
        return replace(obj, spec=scheduled(obj.spec, scheduler_names, gated=gated))
    template = replace(obj.spec.template, spec=scheduled(obj.spec.template.spec, scheduler_names, gated=False))
    return replace(obj, spec=replace(obj.spec, suspend=True, template=template))


def mutate_operated(
    adapter: Adapter,
    item: OperatorObject,
    *,
    queueing: Queueing,
    kueue_labels: bool,
    scheduler_names: Sequence[str],
    namespace_labels: Mapping[str, str],
    has_default_queue: bool,
    is_autoscaled: Callable[[str], bool] = lambda queue: False,
) -> OperatorObject:
    """The same as `mutate`, for an operator's object that has no queued owner.

    Its templates get the gate, since an admission never changes them and so must give each pod its node labels.
    """
    managed = is_managed(item.metadata.namespace, namespace_labels, queueing)
    kueue = kueue_labels and managed
    labelled = queueing_label(item.metadata.labels, "queue-name", kueue=kueue)
    if not labelled and managed and has_default_queue and not queues_only_its_pods(adapter, item, kueue=kueue):
        item = in_queue(item, DEFAULT_QUEUE)
    queue = queue_of_operated(adapter, item, kueue=kueue, managing=managed and queueing.manage_jobs_without_queue_name)
    if not queue:
        return item
    item = with_scheduled_templates(item, written_templates(adapter, item), scheduler_names, gated=is_autoscaled(queue))
    return replace(item, spec=with_value(item.spec, steps_of(adapter.suspend)[1:], True)) if adapter.suspend else item


def queue_of_operated(adapter: Adapter, item: OperatorObject, *, kueue: bool, managing: bool) -> str:
    """The queue that it is in unless an owner is queued, or "". `managing` is manageJobsWithoutQueueName there."""
    if labelled := queueing_label(item.metadata.labels, "queue-name", kueue=kueue):
        return labelled
    return DEFAULT_QUEUE if managing and waits_for_a_label(adapter, item, kueue=kueue) else ""


def waits_for_a_label(adapter: Adapter, item: OperatorObject, *, kueue: bool) -> bool:
    """Whether manageJobsWithoutQueueName applies to it. Only what can be suspended can be made to wait."""
    return bool(adapter.suspend) and not queues_only_its_pods(adapter, item, kueue=kueue)


def with_scheduled_templates(
    item: OperatorObject, paths: Iterable[Path], scheduler_names: Sequence[str], *, gated: bool
) -> OperatorObject:
    content = {"spec": item.spec}
    for path in paths:
        spec = scheduled_json(part_of(template_at(item, path), "spec"), scheduler_names, gated=gated)
        content = with_value(content, (*path, "spec"), spec)
    return replace(item, spec=content["spec"])


def template_at(item: OperatorObject, path: Path) -> Json:
    return part_of(value_at({"spec": item.spec}, path))


def is_foreign(adapter: Adapter, item: OperatorObject, scheduler_names: Sequence[str]) -> bool:
    """Whether it leaves its pods to another scheduler, as one does that got its queue label after it was made."""
    specs = [part_of(template_at(item, path), "spec") for path in written_templates(adapter, item)]
    return bool(specs) and not any(each.get("schedulerName", "default-scheduler") in scheduler_names for each in specs)


def queues_only_its_pods(adapter: Adapter, item: OperatorObject, *, kueue: bool) -> bool:
    """Whether the queue label is on its templates and not on itself. It is then no workload, and its pods queue."""
    if queueing_label(item.metadata.labels, "queue-name", kueue=kueue) or ADMISSION in item.metadata.annotations:
        return False
    templates = (template_at(item, path) for path in written_templates(adapter, item))
    return any(queueing_label(part_of(each, "metadata", "labels"), "queue-name", kueue=kueue) for each in templates)


def written_templates(adapter: Adapter, item: OperatorObject) -> list[Path]:
    """The paths of the pod templates that are in the object itself. One that cannot be read has none."""
    try:
        return list(dict.fromkeys(each.path for each in Reading(adapter, item).pod_sets() if each.is_written))
    except FieldError:
        return []


def leaves_queueing_to_its_pods(job: Job, *, kueue: bool) -> bool:
    """Whether its pods queue as members of a pod group, so that the Job itself is no workload.

    The Job is the workload all the same if it has been admitted, or if someone gave it a queue label of its own.
    """
    pods = job.spec.template.metadata
    if not (group_of(pods, kueue=kueue) and queueing_label(pods.labels, "queue-name", kueue=kueue)):
        return False
    labelled = queueing_label(job.metadata.labels, "queue-name", kueue=kueue) and not has_its_templates_labels(job)
    return not labelled and ADMISSION not in job.metadata.annotations


def in_queue(obj: Labelled, queue: str) -> Labelled:
    labels = obj.metadata.labels | {f"{GROUP}/queue-name": queue}
    return replace(obj, metadata=replace(obj.metadata, labels=labels))


def _can_wait_alone(pod: Pod) -> bool:
    """False for a Job's pod, since the Job queues in its place, and for a pod that belongs to its node."""
    return not (made_by(pod.metadata, "Job", "DaemonSet") or is_mirror(pod.metadata))


def made_by(pod: ObjectMeta, *kinds: str) -> bool:
    """Whether its controller is of one of these built-in kinds."""
    owner = pod.controller
    return owner is not None and owner.kind in kinds and owner.api_version in ("", "batch/v1", "apps/v1")


def is_mirror(pod: ObjectMeta) -> bool:
    """Whether it only shows a static pod, which its kubelet runs already."""
    return _MIRROR in pod.annotations


def scheduled(spec: PodSpec, scheduler_names: Sequence[str], *, gated: bool) -> PodSpec:
    """A pod's spec, or a template's, such that only Moorage can put the pod on a node."""
    if spec.node_name:
        # A pod that names its node would start there at once, whatever quota and room there were.
        affinity = replace(spec.affinity, node_affinity=spec.affinity.node_affinity.on_node(spec.node_name))
        spec = replace(spec, node_name="", affinity=affinity)
    if gated:
        spec = replace(spec, scheduling_gates=tuple(dict.fromkeys((*spec.scheduling_gates, Named(OWN_GATE)))))
    return spec if spec.scheduler_name in scheduler_names else replace(spec, scheduler_name=scheduler_names[0])


def scheduled_json(spec: Json, scheduler_names: Sequence[str], *, gated: bool) -> Json:
    """The same as `scheduled`, but keeps the fields that Moorage does not read. A faulty spec is left as it is."""
    try:
        before = msgspec.convert({key: spec[key] for key in _SCHEDULING if spec.get(key)} | {"containers": ()}, PodSpec)
    except msgspec.ValidationError:
        return spec
    after = msgspec.json.decode(msgspec.json.encode(scheduled(before, scheduler_names, gated=gated)))
    changed = {key: after[key] for key in ("schedulerName", "schedulingGates") if key in after}
    if before.node_name:
        changed["affinity"] = part_of(spec, "affinity") | {"nodeAffinity": after["affinity"]["nodeAffinity"]}
    return {key: value for key, value in spec.items() if key != "nodeName"} | changed
