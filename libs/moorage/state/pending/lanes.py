"""Who is first in a StrictFIFO queue while a ResourceQuota, or a LocalQueue's budget, stops its first workload.

A namespace's ResourceQuota must not stall other namespaces. So the workloads that one applies to are in a *lane* for
their namespace, and all others share one lane. A lane whose first workload is stopped is passed over whole, which
keeps the order within that namespace. A LocalQueue with budgets is a lane of its own, for the same reason.
"""

from collections.abc import Mapping

from moorage.state.pending.queue_order import SortedQueue
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import Comparable


class Lanes:
    def __init__(self, local_queue_keys: Mapping[str, Comparable]) -> None:
        self._local_queue_keys = local_queue_keys
        # The keys of the equivalence classes that are stopped in either way.
        self._stopped: set[str] = set()
        # By ClusterQueue and lane.
        self._lanes: dict[str, dict[str, SortedQueue]] = {}
        self._members: dict[str, PendingWorkload] = {}
        # By ClusterQueue, the answer of `head` since the last change.
        self._heads: dict[str, str] = {}

    def is_stopped(self, workload: PendingWorkload) -> bool:
        return workload.class_key in self._stopped

    def set_stopped(self, class_key: str, cluster_queue: str, *, stopped: bool) -> None:
        (self._stopped.add if stopped else self._stopped.discard)(class_key)
        self._heads.pop(cluster_queue, None)

    def head(self, cluster_queue: str, first: str) -> str:
        """`first` is the id of the queue's first workload. It stays the head if every lane is stopped."""
        if not (self._stopped and (member := self._members.get(first)) and self.is_stopped(member)):
            return first
        if cluster_queue not in self._heads:
            firsts = (self._members[lane.first.id] for lane in self._lanes[cluster_queue].values())
            free = [each for each in firsts if not self.is_stopped(each)]
            self._heads[cluster_queue] = min(free, key=self._order, default=member).id
        return self._heads[cluster_queue]

    def add(self, workload: PendingWorkload) -> None:
        if workload.lane is not None:
            self._members[workload.id] = workload
            self._heads.pop(workload.cluster_queue, None)
            lanes = self._lanes.setdefault(workload.cluster_queue, {})
            (lanes.get(workload.lane) or lanes.setdefault(workload.lane, SortedQueue(self._local_queue_keys))).add(
                workload
            )

    def remove(self, workload: PendingWorkload) -> None:
        if workload.lane is not None:
            del self._members[workload.id]
            self._heads.pop(workload.cluster_queue, None)
            lanes = self._lanes[workload.cluster_queue]
            lanes[workload.lane].remove(workload)
            if not lanes[workload.lane]:
                del lanes[workload.lane]
            if not lanes:
                del self._lanes[workload.cluster_queue]

    def rekey(self, cluster_queue: str, local_queue: str) -> None:
        self._heads.pop(cluster_queue, None)
        for lane in self._lanes.get(cluster_queue, {}).values():
            lane.rekey(local_queue)

    def _order(self, workload: PendingWorkload) -> tuple[object, ...]:
        return self._local_queue_keys.get(workload.ordered_local_queue, ()), workload.queue_order
