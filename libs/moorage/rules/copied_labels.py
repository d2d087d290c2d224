"""Tells a queue label that a person wrote from one that a controller copied.

Controllers copy a pod's labels to many objects, such as its network endpoint. Such a label asks for nothing. The rule
reads the object alone, since a file does not say who wrote it, and since people deploy through service accounts too.
"""

from collections.abc import Container

from moorage.model.controllers import Job
from moorage.model.names import BATCH_CONTROLLER_UID, BATCH_JOB_NAME, CONTROLLER_UIDS, JOB_NAMES, KUEUE_GROUP

# Only controllers write these, on pods or on what describes a pod. An object that has one took its labels from a pod.
# The webhook's registration repeats the list, so that such objects never wait for the webhook.
POD_MARKS = (
    "pod-template-hash",
    "controller-revision-hash",
    BATCH_CONTROLLER_UID,
    BATCH_JOB_NAME,
    f"{KUEUE_GROUP}/managed",
    "io.kubernetes.pod.namespace",
)
_ADDED_TO_A_TEMPLATE = frozenset({*JOB_NAMES, *CONTROLLER_UIDS})


def are_copied(labels: Container[str], *, owned: bool) -> bool:
    """Any owner counts, since some controllers do not mark their reference as the controlling one."""
    return owned or any(key in labels for key in POD_MARKS)


def has_its_templates_labels(job: Job) -> bool:
    """The API server gives a Job that has no labels those of its pod template."""
    own, pods = job.metadata.labels, job.spec.template.metadata.labels
    return all(own.get(key) == value or key in _ADDED_TO_A_TEMPLATE for key, value in pods.items())
