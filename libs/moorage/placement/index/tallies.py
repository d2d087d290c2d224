"""Counts that delete themselves at zero, so that an index keeps nothing of the pods that have gone."""

from typing import TypeVar

G = TypeVar("G")
K = TypeVar("K")
Label = tuple[str, str]


def tally(counts: dict[K, int], key: K, change: int) -> bool:
    """Adds to a count, and deletes it at zero. Returns whether the key was added or deleted."""
    if count := counts.get(key, 0) + change:
        counts[key] = count
    else:
        del counts[key]
    return count in (0, change)


def tally_in(groups: dict[G, dict[K, int]], group: G, key: K, sign: int) -> bool:
    """Like `tally`, for the counts of one group. The group is deleted when it becomes empty."""
    counts = groups.setdefault(group, {})
    changed = tally(counts, key, sign)
    if not counts:
        del groups[group]
    return changed
