"""Reads and checks the labels and annotations by which a workload says how it queues.

Throughout, `kueue` says whether Kueue's spellings count as well as Moorage's.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypedDict

from moorage.model.meta import ObjectMeta
from moorage.model.names import KUEUE_GROUP, queueing_label
from moorage.model.profiles import PROFILE, PROFILE_ANNOTATIONS
from moorage.model.provisioning import parameters_in
from moorage.model.queue_labels import ANNOTATIONS, LABELS, group_of, key_used, kueues_group_counts, spellings
from moorage.rules.spelling import near_miss

# By the kind of owner that hands its queue down, the field of its spec that holds the template.
INHERITING = {"Deployment": "template", "StatefulSet": "template", "CronJob": "jobTemplate"}

_INHERITED = spellings("queue-name", "priority-class")
_LABELS, _ANNOTATIONS = spellings(*LABELS), spellings(*ANNOTATIONS)
_KEYS = {"labels": _LABELS, "annotations": (*_ANNOTATIONS, *PROFILE_ANNOTATIONS)}
_MISPLACED = {"labels": (*_ANNOTATIONS, PROFILE), "annotations": _LABELS}
_LARGEST = 2**31 - 1
# Like a label's value, but as long as an object's name. The API server does not check an annotation's value.
_GROUP_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,251}[A-Za-z0-9])?")


class TermFields(TypedDict):
    priority_class: str
    max_seconds: int
    min_count: int
    group: str
    group_size: int
    provisioning_parameters: tuple[tuple[str, str], ...]


def inherited_labels(owner_labels: Mapping[str, str], *, kueue: bool) -> dict[str, str]:
    """The labels that an owner hands down to its template. One that is in no queue hands down none."""
    if not queueing_label(owner_labels, "queue-name", kueue=kueue):
        return {}
    return {key: owner_labels[key] for key in _INHERITED if key in owner_labels}


@lru_cache(maxsize=4096)
def key_fault(key: str, field: str, *, kueue: bool) -> str:
    """Says so if one of Moorage's keys is misspelt, or is in the wrong `field`, "labels" or "annotations"."""
    meant = key if key in _MISPLACED[field] else near_miss(key, _KEYS[field])
    if not meant or key in _KEYS[field] or (meant.startswith(KUEUE_GROUP) and not kueue):
        return ""
    if meant != key:
        return f"unknown {field.removesuffix('s')}; did you mean {meant}?"
    return "this is an annotation, not a label" if field == "labels" else "this is a label, not an annotation"


def read_terms(metadata: ObjectMeta, *, kueue: bool) -> TermFields:
    """The values of all but the queue's name. Raises ValueError, naming the key."""
    labels, annotations = metadata.labels, metadata.annotations
    group = group_of(metadata, kueue=kueue)
    size = key_used(annotations, "pod-group-total-count", kueue=kueue and kueues_group_counts(annotations))
    if group and not (size and _GROUP_NAME.fullmatch(group)):
        raise ValueError(_group_fault(metadata, group))
    if size and not group:
        raise ValueError(f"the annotation {size} needs the label {size.partition('/')[0]}/pod-group-name")
    return TermFields(
        priority_class=labels.get(key_used(labels, "priority-class", kueue=kueue), ""),
        max_seconds=positive("label", labels, key_used(labels, "max-exec-time-seconds", kueue=kueue)),
        min_count=positive("annotation", annotations, key_used(annotations, "job-min-parallelism", kueue=kueue)),
        group=group,
        group_size=positive("annotation", annotations, size),
        provisioning_parameters=parameters_in(annotations, kueue=kueue),
    )


def _group_fault(metadata: ObjectMeta, group: str) -> str:
    what, key = next(
        (what, key)
        for key in spellings("pod-group-name")
        for what, entries in (("annotation", metadata.annotations), ("label", metadata.labels))
        if entries.get(key) == group
    )
    if _GROUP_NAME.fullmatch(group):
        return f"the {what} {key} needs the annotation {key.partition('/')[0]}/pod-group-total-count"
    return f"the {what} {key} must be a name of at most 253 letters, digits, '-', '_' or '.', not {group[:80]!r}"


def positive(what: str, entries: Mapping[str, str], key: str) -> int:
    if not key:
        return 0
    text = entries[key]
    if not re.fullmatch(r"\+?[0-9]{1,10}", text) or not 1 <= int(text) <= _LARGEST:
        raise ValueError(f"the {what} {key} must be a whole number from 1 to {_LARGEST}, not {text[:80]!r}")
    return int(text)
