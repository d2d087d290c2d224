"""Counts that keep no zeros, so that they take room only for what is there."""

from typing import TypeVar

G = TypeVar("G")
K = TypeVar("K")


def tally(counts: dict[K, int], key: K, sign: int) -> bool:
    """Returns whether the key has just come or gone."""
    if count := counts.get(key, 0) + sign:
        counts[key] = count
    else:
        del counts[key]
    return count == (sign > 0)


def tally_in(groups: dict[G, dict[K, int]], group: G, key: K, sign: int) -> bool:
    """As `tally`, in a group that exists only while it has members."""
    counts = groups.setdefault(group, {})
    changed = tally(counts, key, sign)
    if not counts:
        del groups[group]
    return changed
