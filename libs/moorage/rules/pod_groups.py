"""The PodGroup of scheduling.x-k8s.io. With a queue label on it, its pods form one of Moorage's pod groups."""

from msgspec.structs import replace

from moorage.model.adapters import OperatorObject
from moorage.model.meta import ObjectMeta
from moorage.model.names import GROUP, HOLD, queueing_label
from moorage.model.pods import Pod
from moorage.model.queue_labels import LABELS

# On a pod, the name of its PodGroup.
POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"


def marks_of(group: OperatorObject, *, kueue: bool) -> ObjectMeta | None:
    """The labels and annotations by which its pods would form the same group themselves. None if it is in no queue."""
    own = group.metadata
    labels = {f"{GROUP}/{name}": value for name in LABELS if (value := queueing_label(own.labels, name, kueue=kueue))}
    if f"{GROUP}/queue-name" not in labels:
        return None
    annotations = {f"{GROUP}/pod-group-total-count": str(group.spec.get("minMember") or 1)}
    annotations |= {HOLD: own.annotations[HOLD]} if HOLD in own.annotations else {}
    # A PodGroup's name may be too long for a label, and the annotation has no such limit.
    return ObjectMeta(labels=labels, annotations=annotations | {f"{GROUP}/pod-group-name": own.name})


def as_member(pod: Pod, marks: ObjectMeta) -> Pod:
    own = pod.metadata
    return replace(
        pod, metadata=replace(own, labels=own.labels | marks.labels, annotations=own.annotations | marks.annotations)
    )
