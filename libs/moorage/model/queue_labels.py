"""The labels and annotations by which a workload says how it queues."""

import re
from collections.abc import Mapping
from functools import cache
from typing import TypedDict

from moorage.model.meta import ObjectMeta
from moorage.model.names import GROUP, KUEUE_GROUP

# Each is spelled after Moorage's prefix or Kueue's.
LABELS = ("queue-name", "priority-class", "max-exec-time-seconds", "pod-group-name")
ANNOTATIONS = ("job-min-parallelism", "pod-group-total-count")
# The labels that a Deployment, a StatefulSet or a CronJob hands to its template.
INHERITED = ("queue-name", "priority-class")

_LARGEST = 2**31 - 1


class TermFields(TypedDict):
    priority_class: str
    max_seconds: int
    min_count: int
    group: str
    group_size: int


@cache
def spellings(*names: str) -> tuple[str, ...]:
    return tuple(f"{group}/{name}" for name in names for group in (GROUP, KUEUE_GROUP))


def key_used(entries: Mapping[str, str], name: str, *, kueue: bool) -> str:
    """The key under which `name` has a value, or nothing. Moorage's spelling wins over Kueue's."""
    if not entries:
        return ""
    ours, kueues = spellings(name)
    return ours if entries.get(ours) else kueues if kueue and entries.get(kueues) else ""


def read_terms(metadata: ObjectMeta, *, kueue: bool) -> TermFields:
    """Raises ValueError, naming the key. With `kueue`, Kueue's spellings count as well."""
    labels, annotations = metadata.labels, metadata.annotations
    group = key_used(labels, "pod-group-name", kueue=kueue)
    size = key_used(annotations, "pod-group-total-count", kueue=kueue)
    if group and not size:
        raise ValueError(f"the label {group} needs the annotation {group.partition('/')[0]}/pod-group-total-count")
    if size and not group:
        raise ValueError(f"the annotation {size} needs the label {size.partition('/')[0]}/pod-group-name")
    return TermFields(
        priority_class=labels.get(key_used(labels, "priority-class", kueue=kueue), ""),
        max_seconds=_positive("label", labels, key_used(labels, "max-exec-time-seconds", kueue=kueue)),
        min_count=_positive("annotation", annotations, key_used(annotations, "job-min-parallelism", kueue=kueue)),
        group=labels.get(group, ""),
        group_size=_positive("annotation", annotations, size),
    )


def _positive(what: str, entries: Mapping[str, str], key: str) -> int:
    if not key:
        return 0
    text = entries[key]
    if not re.fullmatch(r"\+?[0-9]{1,10}", text) or not 1 <= int(text) <= _LARGEST:
        raise ValueError(f"the {what} {key} must be a whole number from 1 to {_LARGEST}, not {text[:80]!r}")
    return int(text)
