"""The keys of the labels and annotations by which a workload says how it queues."""

from collections.abc import Mapping
from functools import cache

from moorage.model.meta import ObjectMeta
from moorage.model.names import GROUP, KUEUE_GROUP

# Each is spelled after Moorage's prefix or Kueue's. A group's name may be a label or an annotation.
LABELS = ("queue-name", "priority-class", "max-exec-time-seconds", "pod-group-name", "pod-group-pod-index")
TOPOLOGY_ANNOTATIONS = (
    "podset-required-topology",
    "podset-preferred-topology",
    "podset-unconstrained-topology",
    "podset-slice-required-topology",
    "podset-slice-size",
    "podset-slice-required-topology-constraints",
    "podset-group-name",
)
_OF_RANKS = ("pod-index-offset", "pod-group-pod-index-label")
ANNOTATIONS = ("job-min-parallelism", "pod-group-total-count", "pod-group-name", *TOPOLOGY_ANNOTATIONS, *_OF_RANKS)
GROUP_KEYS = ("pod-group-name", "pod-group-total-count")
# Kueue puts this annotation on the pods of a Deployment, a StatefulSet or a LeaderWorkerSet. It names that kind.
KUEUE_PARENT = f"{KUEUE_GROUP}/pod-suspending-parent"
# The labels and annotations that Kueue adds to such pods for its own use, and that ask for nothing.
KUEUE_BOOKKEEPING = ("prebuilt-workload-name", "pod-group-fast-admission", "pod-group-serving")


@cache
def spellings(*names: str) -> tuple[str, ...]:
    return tuple(f"{group}/{name}" for name in names for group in (GROUP, KUEUE_GROUP))


def key_used(entries: Mapping[str, str], name: str, *, kueue: bool) -> str:
    """The key under which `name` has a value, or nothing. Moorage's spelling wins over Kueue's."""
    if not entries:
        return ""
    ours, kueues = spellings(name)
    return ours if entries.get(ours) else kueues if kueue and entries.get(kueues) else ""


def without(entries: Mapping[str, str], *names: str) -> dict[str, str]:
    """Labels or annotations, less these in either spelling."""
    unwanted = spellings(*names)
    return {key: value for key, value in entries.items() if key not in unwanted}


def kueues_group_counts(annotations: Mapping[str, str]) -> bool:
    """False for the group that Kueue makes of a StatefulSet's pods. In Moorage each of those queues alone.

    A StatefulSet usually makes its pods one at a time, so their group would never be complete.
    """
    return annotations.get(KUEUE_PARENT) != "statefulset"


def group_of(metadata: ObjectMeta, *, kueue: bool) -> str:
    """The name of a pod's group, or nothing. Moorage's spelling wins, and then an annotation wins over a label."""
    ours, kueues = spellings("pod-group-name")
    labels, annotations = metadata.labels, metadata.annotations
    name = annotations.get(ours) or labels.get(ours, "")
    if name or not (kueue and kueues_group_counts(annotations)):
        return name
    return annotations.get(kueues) or labels.get(kueues, "")
