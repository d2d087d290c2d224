"""What happens to a Job or a pod as it is created. The webhook does it to a cluster's, and the simulator to its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from moorage.model.controllers import Job
from moorage.model.meta import ObjectMeta
from moorage.model.names import ADMISSION, GROUP, NAMESPACE_NAME, OWN_GATE, queueing_label
from moorage.model.pods import Named, Pod, PodSpec, PodTemplate
from moorage.model.queue_labels import group_of
from moorage.model.queueing import Queueing
from moorage.model.selectors import matches
from moorage.rules.copied_labels import has_its_templates_labels

Work = TypeVar("Work", bound=Job | Pod)
Labelled = TypeVar("Labelled", bound=Job | Pod | PodTemplate)

DEFAULT_QUEUE = "default"
_MIRROR = "kubernetes.io/config.mirror"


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
        spec, gate = _scheduled(obj.spec, scheduler_names), Named(OWN_GATE)
        if is_autoscaled(queueing_label(obj.metadata.labels, "queue-name", kueue=kueue)):
            spec = replace(spec, scheduling_gates=tuple(dict.fromkeys((*spec.scheduling_gates, gate))))
        return replace(obj, spec=spec)
    template = replace(obj.spec.template, spec=_scheduled(obj.spec.template.spec, scheduler_names))
    return replace(obj, spec=replace(obj.spec, suspend=True, template=template))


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
    """False for a Job's pod, since the Job queues in its place, and for a pod that is already tied to a node."""
    return not (made_by(pod.metadata, "Job", "DaemonSet") or pod.spec.node_name or is_mirror(pod.metadata))


def made_by(pod: ObjectMeta, *kinds: str) -> bool:
    """Whether its controller is of one of these built-in kinds."""
    owner = pod.controller
    return owner is not None and owner.kind in kinds and owner.api_version in ("", "batch/v1", "apps/v1")


def is_mirror(pod: ObjectMeta) -> bool:
    """Whether it only shows a static pod, which its kubelet runs already."""
    return _MIRROR in pod.annotations


def _scheduled(spec: PodSpec, scheduler_names: Sequence[str]) -> PodSpec:
    if spec.node_name:
        # A pod that names its node would start there at once, whatever quota and room there were.
        affinity = replace(spec.affinity, node_affinity=spec.affinity.node_affinity.on_node(spec.node_name))
        spec = replace(spec, node_name="", affinity=affinity)
    return spec if spec.scheduler_name in scheduler_names else replace(spec, scheduler_name=scheduler_names[0])
