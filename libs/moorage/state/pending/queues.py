"""Who waits in which queue, and which queues share quota."""

from collections.abc import Mapping

from moorage.events.facts import ClusterQueue, Cohort
from moorage.model.meta import qualified
from moorage.state.pending.queue_order import Order
from moorage.state.pending.workload import PendingWorkload
from moorage.state.policy.guard import Comparable
from moorage.state.table import Index, Table

_NOBODY = Order({})


class Queues:
    def __init__(self, cluster_queues: Mapping[str, ClusterQueue], cohorts: Mapping[str, Cohort]) -> None:
        # Waiting workloads, by the id of their LocalQueue.
        self.members = Index[str, None]()
        self._cluster_queues = cluster_queues
        self._cohorts = cohorts
        self._orders: dict[str, Order] = {}
        # By the id of a LocalQueue, where a queueOrder orders those.
        self.lane_keys = Table[Comparable]()

    def cohorts_above(self, cluster_queue: str) -> list[str]:
        """From its own up to the root, or once round a cycle."""
        queue, names = self._cluster_queues.get(cluster_queue), []
        name = queue.spec.cohort_name if queue else ""
        while name and name not in names:
            names.append(name)
            name = cohort.spec.parent_name if (cohort := self._cohorts.get(name)) else ""
        return names

    def root(self, cluster_queue: str) -> str:
        """The same for all the queues that can borrow from each other."""
        above = self.cohorts_above(cluster_queue)
        return f"cohort/{above[-1]}" if above else f"queue/{cluster_queue}"

    def order(self, cluster_queue: str) -> Order:
        """Those in line, refused or not. One that is backing off or has a problem stands aside."""
        return self._orders.get(cluster_queue, _NOBODY)

    def strict_head(self, cluster_queue: str) -> str:
        queue = self._cluster_queues.get(cluster_queue)
        if queue is None or queue.spec.queueing_strategy != "StrictFIFO":
            return ""
        order = self._orders.get(cluster_queue)
        return order.first.id if order else ""

    def blocks(self, workload: PendingWorkload) -> bool:
        """Whether it stands behind the head of a StrictFIFO queue."""
        queue = workload.cluster_queue
        return bool(queue) and self.strict_head(queue) not in ("", workload.id) and _in_line(workload)

    def precedes(self, one: PendingWorkload, other: PendingWorkload) -> bool:
        """For two in one queue."""
        keys = self.lane_keys
        return (keys.get(one.ordered_local_queue, ()), one.queue_order) < (
            keys.get(other.ordered_local_queue, ()),
            other.queue_order,
        )

    def rekey(self, cluster_queue: str, lane: str, key: Comparable | None) -> None:
        self.lane_keys.put(lane, key)
        self.order(cluster_queue).rekey(lane)

    def add(self, workload: PendingWorkload) -> None:
        self.members.add(local_queue_of(workload), workload.id, None)
        if _in_line(workload):
            if workload.cluster_queue not in self._orders:
                self._orders[workload.cluster_queue] = Order(self.lane_keys)
            self._orders[workload.cluster_queue].add(workload.ordered_local_queue, workload.queue_order)

    def remove(self, workload: PendingWorkload) -> None:
        self.members.discard(local_queue_of(workload), workload.id)
        if _in_line(workload):
            order = self._orders[workload.cluster_queue]
            order.remove(workload.ordered_local_queue, workload.queue_order)
            if not order:
                del self._orders[workload.cluster_queue]


def local_queue_of(workload: PendingWorkload) -> str:
    return qualified(workload.shape.namespace, workload.shape.local_queue)


def _in_line(workload: PendingWorkload) -> bool:
    return bool(workload.cluster_queue) and not (workload.backing_off or workload.problem)
