"""Counts the quota that is released, so that a refusal is cleared only once its shortfall has been made up."""

from collections import Counter
from collections.abc import Iterator, Mapping

from sortedcontainers import SortedList

# A cohort tree's root or a ClusterQueue's name, then a flavor and a resource.
Pool = tuple[str, str, str]


class ReleasedQuota:
    def __init__(self) -> None:
        self._released = Counter[Pool]()
        # For each pool, the refusals sorted by the total of released quota at which each is cleared.
        self._thresholds: dict[Pool, SortedList[tuple[int, str]]] = {}
        self._by_class: dict[str, dict[Pool, int]] = {}

    def add(self, class_key: str, short: Mapping[Pool, int]) -> None:
        thresholds = self._by_class[class_key] = {pool: self._released[pool] + amount for pool, amount in short.items()}
        for pool, threshold in thresholds.items():
            self._thresholds.setdefault(pool, SortedList()).add((threshold, class_key))

    def discard(self, class_key: str) -> None:
        for pool, threshold in self._by_class.pop(class_key, {}).items():
            self._thresholds[pool].remove((threshold, class_key))
            if not self._thresholds[pool]:
                del self._thresholds[pool], self._released[pool]

    def release(self, released: Mapping[Pool, int]) -> Iterator[str]:
        """Counts a release, and returns the class keys of the refusals whose shortfall is now made up."""
        for pool, amount in released.items():
            if thresholds := self._thresholds.get(pool):
                self._released[pool] += amount
                yield from (class_key for _, class_key in thresholds.irange(maximum=(self._released[pool] + 1, "")))
