"""Counts the quota that is released, so that a refusal lapses only once enough has been."""

from collections import Counter
from collections.abc import Iterator, Mapping

from sortedcontainers import SortedList

# A cohort tree's root or a ClusterQueue's name, then a flavor and a resource.
Pool = tuple[str, str, str]


class Shortfalls:
    def __init__(self) -> None:
        self._released = Counter[Pool]()
        # For each pool, the totals at which refusals are made up.
        self._marks: dict[Pool, SortedList[tuple[int, str]]] = {}
        self._by_digest: dict[str, dict[Pool, int]] = {}

    def add(self, class_key: str, short: Mapping[Pool, int]) -> None:
        marks = self._by_digest[class_key] = {pool: self._released[pool] + amount for pool, amount in short.items()}
        for pool, mark in marks.items():
            self._marks.setdefault(pool, SortedList()).add((mark, class_key))

    def discard(self, class_key: str) -> None:
        for pool, mark in self._by_digest.pop(class_key, {}).items():
            self._marks[pool].remove((mark, class_key))

    def release(self, released: Mapping[Pool, int]) -> Iterator[str]:
        """The refusals that it makes up."""
        for pool, amount in released.items():
            if marks := self._marks.get(pool):
                self._released[pool] += amount
                yield from (class_key for _, class_key in marks.irange(maximum=(self._released[pool] + 1, "")))
