"""The one definition of ready.

A workload is ready if it waits, is not held or backing off, is not behind the head of a StrictFIFO queue, and has no
refusal standing against it.
"""

from collections.abc import Callable, Iterator
from math import inf

from sortedcontainers import SortedList

from moorage.state.fold import State
from moorage.state.pending.queue_order import Order
from moorage.state.pending.workload import NodeSortKey, PendingWorkload, QueueSortKey


class _Twins:
    """Twins stand in line behind their head, so that a refusal parks any number of them in one move."""

    def __init__(self, queue: str | None) -> None:
        self.queue = queue
        self.ranks: SortedList[NodeSortKey | QueueSortKey] = SortedList()
        # Kept only once they have been ahead of a proposal.
        self.sinces: SortedList[int] | None = None
        self.head: PendingWorkload | None = None


class ReadyQueue:
    """The ready workloads in order, less those that its owner has taken out."""

    def __init__(self, state: State) -> None:
        # By ClusterQueue, the head of each set of twins. Those whose LocalQueue is missing are under "".
        self.queues: dict[str, Order] = {}
        self._state = state
        self._waiting = state.pending.follow()
        self._refused = state.active_refusals.follow()
        self._lanes = state.queues.lane_keys.follow()
        self._members: dict[str, PendingWorkload] = {}
        self._twins: dict[str, _Twins] = {}
        self._unqueued: SortedList[NodeSortKey] = SortedList()
        # Pods in no queue are put in order only when that is asked for. None of these has a higher priority than this.
        self._unsorted: dict[str, PendingWorkload] = {}
        self._unsorted_priority = -inf
        self._queue_heads: SortedList[NodeSortKey] = SortedList()
        self._head_of: dict[str, NodeSortKey] = {}
        self._stirred: dict[str, None] = {}
        self._taken: set[str] = set()
        self._paused: set[str] = set()

    def update(self) -> bool:
        """Returns whether the order may have changed."""
        ids, class_keys, lanes = self._waiting.take(), self._refused.take(), self._lanes.take()
        for id in ids:
            self._refresh(id)
        for class_key in class_keys:
            self._advance(class_key)
        for local in filter(None, map(self._state.local_queues.get, lanes)):
            if order := self.queues.get(local.spec.cluster_queue):
                order.rekey(local.id)
                self._crown(local.spec.cluster_queue)
        return bool(ids or class_keys or lanes)

    def first_unqueued(self) -> PendingWorkload | None:
        if self._unsorted:
            self._sort()
        return self._members[self._unqueued[0].turn.id] if self._unqueued else None

    def head(self, cluster_queue: str) -> PendingWorkload | None:
        rank = self._head_of.get(cluster_queue)
        return self._members[rank.id] if rank else None

    def take_changed_heads(self) -> dict[str, None]:
        """The ClusterQueues whose head has changed."""
        stirred, self._stirred = self._stirred, {}
        return stirred

    def take(self, id: str) -> None:
        self._taken.add(id)
        self._leave(id)

    def put_back(self, id: str) -> None:
        self._taken.discard(id)
        self._refresh(id)

    def pause(self, class_key: str, paused: bool) -> None:
        """Keeps a set of twins out of the order, or lets them back."""
        if paused != (class_key in self._paused):
            self._paused ^= {class_key}
            self._advance(class_key)

    def outranked(self, workload: PendingWorkload, offset: int, deferred_to: Callable[[str], int | None]) -> bool:
        """Whether work that was ready at `offset` goes before it, and can be answered without waiting for it."""
        if self._unsorted_priority > workload.shape.priority:
            self._sort()
        if not (self._unqueued or self._queue_heads):
            return False
        return any(self._ready_since(other) <= offset for other in self._ahead(workload, deferred_to))

    def _ahead(self, workload: PendingWorkload, deferred_to: Callable[[str], int | None]) -> Iterator[PendingWorkload]:
        priority, root = workload.node_order.negated_pod_priority, self._state.queues.root
        for rank in self._unqueued:
            if rank.negated_pod_priority >= priority:
                break
            yield self._members[rank.id]
        # Within a cohort tree the flavor assigner's order of tenants holds, and not pod priority.
        for rank in self._queue_heads:
            if rank.negated_pod_priority >= priority:
                break
            head = self._members[rank.id]
            floor, same_tree = deferred_to(head.id), root(head.cluster_queue) == root(workload.cluster_queue)
            if (floor is None or floor > workload.shape.priority) and not (workload.queued and same_tree):
                yield head
        own = self.head(workload.cluster_queue) if workload.queued else None
        queues = self._state.queues
        if (
            own
            and own.node_order < workload.node_order
            and queues.precedes(own, workload)
            and deferred_to(own.id) is None
        ):
            yield own

    def _ready_since(self, workload: PendingWorkload) -> int:
        twins, lapsed = self._twins[workload.class_key], self._state.refusals.get(workload.class_key)
        if twins.sinces is None:
            twins.sinces = SortedList(self._members[rank.id].since for rank in twins.ranks)
        return max(twins.sinces[0], lapsed.judged_at + 1 if lapsed else 0)

    def _refresh(self, id: str) -> None:
        if id in self._members or id in self._unsorted:
            self._leave(id)
        workload = self._state.pending.get(id)
        if workload is None or id in self._taken or workload.backing_off:
            return
        if not (shape := workload.shape).local_queue:
            self._unsorted[id] = workload
            if shape.priority > self._unsorted_priority:
                self._unsorted_priority = shape.priority
        elif not self._state.queues.blocks(workload):
            self._join(workload)

    def _sort(self) -> None:
        unsorted, self._unsorted, self._unsorted_priority = self._unsorted, {}, -inf
        for workload in unsorted.values():
            self._join(workload)

    def _join(self, workload: PendingWorkload) -> None:
        self._members[workload.id] = workload
        twins = self._twins.get(workload.class_key) or self._twins.setdefault(
            workload.class_key, _Twins(_queue_of(workload))
        )
        twins.ranks.add(workload.node_order if twins.queue is None else workload.queue_order)
        if twins.sinces is not None:
            twins.sinces.add(workload.since)
        self._advance(workload.class_key)

    def _leave(self, id: str) -> None:
        if self._unsorted.pop(id, None):
            return
        if workload := self._members.pop(id, None):
            twins = self._twins[workload.class_key]
            if workload is twins.head:
                twins.ranks.pop(0)
            else:
                twins.ranks.remove(workload.node_order if twins.queue is None else workload.queue_order)
            if twins.sinces is not None:
                twins.sinces.remove(workload.since)
            self._advance(workload.class_key)
            if not twins.ranks:
                del self._twins[workload.class_key]

    def _advance(self, class_key: str) -> None:
        twins = self._twins.get(class_key)
        if twins is None:
            return
        parked = class_key in self._paused or class_key in self._state.active_refusals
        old, new = twins.head, self._members[twins.ranks[0].turn.id] if twins.ranks and not parked else None
        if new is old:
            return
        twins.head = new
        if twins.queue is None:
            _replace(self._unqueued, old.node_order if old else None, new.node_order if new else None)
            return
        order = self.queues.get(twins.queue) or self.queues.setdefault(twins.queue, Order(self._state.queues.lane_keys))
        if old:
            order.remove(old.ordered_local_queue, old.queue_order)
        if new:
            order.add(new.ordered_local_queue, new.queue_order)
        self._crown(twins.queue)

    def _crown(self, queue: str) -> None:
        order = self.queues[queue]
        before, after = self._head_of.pop(queue, None), self._members[order.first.id].node_order if order else None
        if after:
            self._head_of[queue] = after
        else:
            del self.queues[queue]
        if before != after:
            _replace(self._queue_heads, before, after)
            self._stirred[queue] = None


def _queue_of(workload: PendingWorkload) -> str | None:
    return workload.cluster_queue if workload.queued else None


def _replace(items: SortedList[NodeSortKey], old: NodeSortKey | None, new: NodeSortKey | None) -> None:
    if old and old is items[0]:
        items.pop(0)
    elif old:
        items.remove(old)
    if new:
        items.add(new)
