"""What a manifest may say that would change a decision and is not supported. Each function says why, or nothing."""

from typing import Any

from moorage.model.controllers import (
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
)
from moorage.model.meta import Object, part_of
from moorage.model.pods import Pod, PodTemplate
from moorage.rules.errors import shown
from moorage.rules.known_kinds import UNSUPPORTED_KINDS, is_operators
from moorage.rules.unsupported import unsupported
from moorage.rules.validation import QUEUE_LABELS


def unsupported_document(content: dict[str, Any]) -> str:
    """For what has no struct to be decoded into."""
    kind = content["kind"]
    if is_operators(content["apiVersion"]):
        return _queue_label(part_of(content, "metadata", "labels"), kind)
    if kind in UNSUPPORTED_KINDS:
        return f"Moorage does not support the kind {kind}"
    return ""


def unsupported_object(item: Object) -> str:
    kind, labels = type(item).__name__, item.metadata.labels
    match item:
        case Pod():
            reason = unsupported(item, kueue_labels=True)
        case Job():
            reason = _template(item.spec.template) or unsupported(item, kueue_labels=True)
        case CronJob():
            job = item.spec.job_template
            reason = unsupported_object(Job(metadata=job.metadata, spec=job.spec))
        case Deployment() | StatefulSet() | ReplicaSet() | ReplicationController() | DaemonSet():
            template = item.spec.template
            # A ReplicaSet wears its pods' labels, and a Deployment or a StatefulSet has handed them its own.
            own = {key: value for key, value in labels.items() if key not in template.metadata.labels}
            reason = _queue_label(own, kind) or _template(template)
        case _:
            reason = unsupported(item, kueue_labels=True)
    return reason


def _template(template: PodTemplate) -> str:
    pod = Pod(metadata=template.metadata, spec=template.spec)
    reason = unsupported(pod, kueue_labels=True)
    return reason and f"in the pod template, {reason}"


def _queue_label(labels: dict[str, Any], kind: str) -> str:
    for key in QUEUE_LABELS:
        if labels.get(key):
            return f"Moorage does not support the label {key} on a {shown(kind)}"
    return ""
