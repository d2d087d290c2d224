"""The queue order within one ClusterQueue.

Usually that is one sorted list, since a workload's key stays the same while it is pending. But a queueOrder policy may
also order LocalQueues, whose keys change with their usage. Each LocalQueue then has its own list and only the heads of
those lists compete, so that a new key for a LocalQueue moves one entry.
"""

from collections.abc import Iterator, Mapping
from heapq import merge
from itertools import repeat

from sortedcontainers import SortedList

from moorage.state.pending_workload import PendingWorkload, QueueSortKey
from moorage.state.policy.guard import Comparable


class SortedQueue:
    def __init__(self, local_queue_keys: Mapping[str, Comparable]) -> None:
        self._local_queue_keys = local_queue_keys
        # By the id of a LocalQueue. If LocalQueues are not ordered, all the workloads are under "".
        self._lists: dict[str, SortedList[QueueSortKey]] = {}
        self._heads: SortedList[tuple[Comparable, QueueSortKey]] = SortedList()
        self._head_of: dict[str, tuple[Comparable, QueueSortKey]] = {}

    def __bool__(self) -> bool:
        return bool(self._lists)

    def __iter__(self) -> Iterator[QueueSortKey]:
        lists = (zip(repeat(self._local_queue_keys.get(id, ())), keys) for id, keys in self._lists.items())
        return (key for _, key in merge(*lists))

    @property
    def local_queues(self) -> int:
        """How many LocalQueues are competing."""
        return len(self._lists)

    @property
    def first(self) -> QueueSortKey:
        return self._lists[""][0] if "" in self._lists else self._heads[0][1]

    def add(self, workload: PendingWorkload) -> None:
        id = workload.ordered_local_queue
        (self._lists.get(id) or self._lists.setdefault(id, SortedList())).add(workload.queue_order)
        if id:
            self.rekey(id)

    def remove(self, workload: PendingWorkload) -> None:
        id = workload.ordered_local_queue
        self._lists[id].remove(workload.queue_order)
        if not self._lists[id]:
            del self._lists[id]
        if id:
            self.rekey(id)

    def rekey(self, local_queue: str) -> None:
        """Sorts a LocalQueue in again, after its key or its first workload has changed."""
        if old := self._head_of.pop(local_queue, None):
            self._heads.remove(old)
        if keys := self._lists.get(local_queue):
            head = self._head_of[local_queue] = self._local_queue_keys.get(local_queue, ()), keys[0]
            self._heads.add(head)
