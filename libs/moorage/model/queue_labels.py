"""The keys of the labels and annotations by which a workload says how it queues."""

from collections.abc import Mapping
from functools import cache

from moorage.model.names import GROUP, KUEUE_GROUP

# Each is spelled after Moorage's prefix or Kueue's.
LABELS = ("queue-name", "priority-class", "max-exec-time-seconds", "pod-group-name")
ANNOTATIONS = ("job-min-parallelism", "pod-group-total-count")


@cache
def spellings(*names: str) -> tuple[str, ...]:
    return tuple(f"{group}/{name}" for name in names for group in (GROUP, KUEUE_GROUP))


def key_used(entries: Mapping[str, str], name: str, *, kueue: bool) -> str:
    """The key under which `name` has a value, or nothing. Moorage's spelling wins over Kueue's."""
    if not entries:
        return ""
    ours, kueues = spellings(name)
    return ours if entries.get(ours) else kueues if kueue and entries.get(kueues) else ""
