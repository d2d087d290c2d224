"""The order within one ClusterQueue.

Each workload has a key that stays as it is while it waits. What changes with usage is the key of its lane, which is its
LocalQueue. Only the first of each lane competes, so a new key for a lane moves one entry.
"""

from collections.abc import Iterator, Mapping
from heapq import merge
from itertools import repeat

from sortedcontainers import SortedList

from moorage.state.pending.workload import QueueSortKey
from moorage.state.policy.guard import Comparable


class Order:
    def __init__(self, lane_keys: Mapping[str, Comparable]) -> None:
        self._lane_keys = lane_keys
        # Under "" are those in no lane, which is usually all.
        self._lanes: dict[str, SortedList[QueueSortKey]] = {}
        self._heads: SortedList[tuple[Comparable, QueueSortKey]] = SortedList()
        self._head_of: dict[str, tuple[Comparable, QueueSortKey]] = {}

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def __iter__(self) -> Iterator[QueueSortKey]:
        lanes = (zip(repeat(self._lane_keys.get(lane, ())), places) for lane, places in self._lanes.items())
        return (place for _, place in merge(*lanes))

    @property
    def local_queues(self) -> int:
        return len(self._lanes)

    @property
    def first(self) -> QueueSortKey:
        return self._lanes[""][0] if "" in self._lanes else self._heads[0][1]

    def add(self, lane: str, place: QueueSortKey) -> None:
        (self._lanes.get(lane) or self._lanes.setdefault(lane, SortedList())).add(place)
        if lane:
            self.rekey(lane)

    def remove(self, lane: str, place: QueueSortKey) -> None:
        self._lanes[lane].remove(place)
        if not self._lanes[lane]:
            del self._lanes[lane]
        if lane:
            self.rekey(lane)

    def rekey(self, lane: str) -> None:
        if old := self._head_of.pop(lane, None):
            self._heads.remove(old)
        if places := self._lanes.get(lane):
            head = self._head_of[lane] = self._lane_keys.get(lane, ()), places[0]
            self._heads.add(head)
