"""Which workloads are pending in which queue, and which queues share quota."""

from moorage.state.facts import Facts
from moorage.state.pending.lanes import Lanes
from moorage.state.pending.queue_order import SortedQueue
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import Comparable
from moorage.state.table import Index, Table

_EMPTY = SortedQueue({})


class Queues:
    def __init__(self, facts: Facts) -> None:
        # The ids of pending workloads, by the id of their LocalQueue.
        self.members = Index[str, None]()
        # The sort keys of LocalQueues, where a queueOrder policy gives them any.
        self.local_queue_keys = Table[Comparable]()
        self.lanes = Lanes(self.local_queue_keys)
        self._cluster_queues = facts.cluster_queues
        self._cohorts = facts.cohorts
        self._orders: dict[str, SortedQueue] = {}

    def cohorts_above(self, cluster_queue: str) -> list[str]:
        """From the queue's own cohort up to the root. If the cohorts form a cycle, each is listed once."""
        queue, names = self._cluster_queues.get(cluster_queue), []
        name = queue.spec.cohort_name if queue else ""
        while name and name not in names:
            names.append(name)
            name = cohort.spec.parent_name if (cohort := self._cohorts.get(name)) else ""
        return names

    def root(self, cluster_queue: str) -> str:
        """A name for the queue's cohort tree, which is the same for all queues that can borrow from each other."""
        above = self.cohorts_above(cluster_queue)
        return f"cohort/{above[-1]}" if above else f"queue/{cluster_queue}"

    def order(self, cluster_queue: str) -> SortedQueue:
        """The queue's pending workloads, refused or not. Those that are backing off or have a problem are left out."""
        return self._orders.get(cluster_queue, _EMPTY)

    def strict_head(self, cluster_queue: str) -> str:
        """The id of the first workload of a StrictFIFO queue. Any other queue has none."""
        queue = self._cluster_queues.get(cluster_queue)
        if queue is None or queue.spec.queueing_strategy != "StrictFIFO":
            return ""
        order = self._orders.get(cluster_queue)
        return self.lanes.head(cluster_queue, order.first.id) if order else ""

    def blocks(self, workload: PendingWorkload) -> bool:
        """True if the workload is behind the head of a StrictFIFO queue."""
        queue = workload.cluster_queue
        return bool(queue) and self.strict_head(queue) not in ("", workload.id) and _is_ordered(workload)

    def precedes(self, one: PendingWorkload, other: PendingWorkload) -> bool:
        """Compares two workloads of the same ClusterQueue by its queue order."""
        a, b = ((self.local_queue_keys.get(each.ordered_local_queue, ()), each.queue_order) for each in (one, other))
        return a < b

    def rekey(self, cluster_queue: str, local_queue: str, key: Comparable | None) -> None:
        self.local_queue_keys.put(local_queue, key)
        self.order(cluster_queue).rekey(local_queue)
        self.lanes.rekey(cluster_queue, local_queue)

    def add(self, workload: PendingWorkload) -> None:
        self.members.add(workload.local_queue_id, workload.id, None)
        if _is_ordered(workload):
            if workload.cluster_queue not in self._orders:
                self._orders[workload.cluster_queue] = SortedQueue(self.local_queue_keys)
            self._orders[workload.cluster_queue].add(workload)
            self.lanes.add(workload)

    def remove(self, workload: PendingWorkload) -> None:
        self.members.discard(workload.local_queue_id, workload.id)
        if _is_ordered(workload):
            order = self._orders[workload.cluster_queue]
            order.remove(workload)
            self.lanes.remove(workload)
            if not order:
                del self._orders[workload.cluster_queue]


def _is_ordered(workload: PendingWorkload) -> bool:
    return bool(workload.cluster_queue) and not (workload.backing_off or workload.problem)
