"""The one definition of ready.

A workload is ready if it is pending, is not backing off, is not behind the head of a StrictFIFO queue, and its
equivalence class has no active refusal. A workload that is on hold is not pending at all.

A class whose refusal is eased is in the order only while it is due: see `waking.sleepers`. It is not nominated until
the binder has cleared that refusal, and meanwhile the work behind it waits.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from math import inf

from sortedcontainers import SortedList

from moorage.state.fold import State
from moorage.state.pending.queue_order import SortedQueue
from moorage.state.pending_workload import NodeSortKey, PendingWorkload, QueueSortKey
from moorage.state.waking.family import Quota
from moorage.state.waking.sleepers import Sleepers

# For a workload that the flavor assigner has deferred, the lowest pod priority that it waits for, which is infinite
# once those requests are answered. For any other workload, None.
DeferredTo = Callable[[str], float | None]
# How many of a ClusterQueue's workloads are answered at a time. Each queue has a window of its own, so that no tenant
# loses quota for being nominated late.
QUEUE_WINDOW = 64


class _Class:
    """One equivalence class. Only its head is sorted among other work, so a refusal removes all of it in one move."""

    def __init__(self, first: PendingWorkload) -> None:
        # None for pods in no queue.
        self.queue = first.cluster_queue if first.queued else None
        self.order: SortedList[NodeSortKey | QueueSortKey] = SortedList()
        # The `since` of each member. It is kept only from the first time that the binder asks.
        self.sinces: SortedList[int] | None = None
        self.head: PendingWorkload | None = None
        self.sleeps = False

    def sort_key(self, workload: PendingWorkload) -> NodeSortKey | QueueSortKey:
        return workload.node_order if self.queue is None else workload.queue_order


class ReadyQueue:
    """The ready workloads in order. Each service has its own, and takes out the workloads that it is working on."""

    def __init__(self, state: State, quota: Quota | None = None) -> None:
        """Without `quota`, queued workloads that are due are left out. Its ledger must be synced before `update`."""
        # The head of each class, by ClusterQueue. Workloads whose LocalQueue is missing are under "".
        self.queues: dict[str, SortedQueue] = {}
        self._state = state
        self._feeds = state.pending.follow(), state.active_refusals.follow(), state.queues.local_queue_keys.follow()
        self._eased = state.eased_refusals.follow()
        self._sleepers = Sleepers(state, quota, self._awake_heads)
        self._members: dict[str, PendingWorkload] = {}
        self._classes: dict[str, _Class] = {}
        # The head of each class of pods in no queue.
        self._unqueued: SortedList[NodeSortKey] = SortedList()
        # Most services seldom need the order of pods in no queue, so new ones wait here until it is asked for.
        self._unsorted: dict[str, PendingWorkload] = {}
        self._highest_unsorted_priority = -inf
        # By ClusterQueue, its head, and its first workload that could want nodes. Then the latter in node order.
        self._head_of: dict[str, NodeSortKey] = {}
        self._contender_of: dict[str, NodeSortKey] = {}
        self._contenders: SortedList[NodeSortKey] = SortedList()
        self._changed_heads: dict[str, None] = {}
        self._taken: set[str] = set()
        self._paused: set[str] = set()

    def update(self) -> bool:
        """Catches up with the State, and returns whether the order may have changed."""
        has_changed = self.follow()
        for class_key in (due := self._sleepers.update()):
            self._update_class_head(class_key)
        return has_changed or bool(due)

    def follow(self) -> bool:
        """The first half of `update`, which leaves open who is due. Work can be put back after it."""
        ids, class_keys, local_queues = (feed.take() for feed in self._feeds)
        for id in ids:
            self._refresh(id)
        class_keys |= self._eased.take()
        if self._unsorted and self._state.eased_refusals:
            self._sort()
        for class_key in class_keys:
            self._update_class_head(class_key)
        for id in local_queues:
            # The id of a group begins with its ClusterQueue.
            queue = local.spec.cluster_queue if (local := self._state.local_queues.get(id)) else id.partition("|")[0]
            if order := self.queues.get(queue):
                order.rekey(id)
                self._update_queue_head(queue)
            self._sleepers.reordered(queue)
        return bool(ids or class_keys or local_queues)

    def take_woken(self) -> list[str]:
        """For the binder, straight after `update`: the keys of the eased refusals that it is to clear."""
        state = self._state
        return list(
            self._sleepers.take_woken(
                lambda w: self._members.get(w.id) is w and not state.is_refused(w.class_key),
                lambda w: self.head(w.cluster_queue) is w,
            )
        )

    def rouse(self, cluster_queue: str) -> None:
        """For the binder, before `update`, if work of this queue has long been deferred.

        Which queues of a crowd are called depends on who has a plan, and so a little on each service's clock. The
        flavor assigner may thus be waiting for a sleeper that is not due here. So all that could start are woken.
        """
        self._sleepers.rouse(cluster_queue)

    def first_unqueued(self) -> PendingWorkload | None:
        if self._unsorted:
            self._sort()
        return self._members[self._unqueued[0].default.id] if self._unqueued else None

    def head(self, cluster_queue: str) -> PendingWorkload | None:
        key = self._head_of.get(cluster_queue)
        return self._members[key.id] if key else None

    def first_of(self, class_key: str) -> PendingWorkload | None:
        """The first member of a class that is ready, or would be but for the class's refusal."""
        members = self._classes.get(class_key)
        return self._members[members.order[0].default.id] if members else None

    def take_changed_heads(self) -> dict[str, None]:
        """The ClusterQueues whose first ready workload has changed since this was last called."""
        changed, self._changed_heads = self._changed_heads, {}
        return changed

    def take(self, id: str) -> None:
        self._taken.add(id)
        self._remove(id)

    def put_back(self, id: str) -> None:
        self._taken.discard(id)
        self._refresh(id)

    def pause(self, class_key: str, paused: bool) -> None:
        """Keeps a whole equivalence class out of the order, or lets it back in."""
        if paused != (class_key in self._paused):
            self._paused ^= {class_key}
            self._update_class_head(class_key)

    def outranked(self, workload: PendingWorkload, offset: int, deferred_to: DeferredTo) -> bool:
        """True if the workload must wait for the answer to other work, which was ready at `offset` and goes first."""
        if self._highest_unsorted_priority > -workload.node_order.negated_pod_priority:
            self._sort()
        if not (self._unqueued or self._head_of):
            return False
        return any(self._ready_since(other) <= offset for other in self._ahead(workload, deferred_to))

    def _awake_heads(self) -> Iterator[PendingWorkload]:
        """The first workload of each queue that is ready without being woken."""
        for order in self.queues.values():
            heads = (self._members[key.id] for key in order)
            yield from islice((each for each in heads if each.class_key not in self._state.eased_refusals), 1)

    def _ahead(self, workload: PendingWorkload, deferred_to: DeferredTo) -> Iterator[PendingWorkload]:
        """Deferred work is left out if it may be waiting for this very workload, since neither would ever go."""
        priority, queues = workload.node_order.negated_pod_priority, self._state.queues
        for key in self._unqueued:
            if key.negated_pod_priority >= priority:
                break
            yield self._members[key.id]
        for key in self._contenders:
            if key.negated_pod_priority >= priority:
                break
            head = self._members[key.id]
            # Within one cohort tree the flavor assigner's order of tenants decides, and pod priority does not.
            same_tree = workload.queued and queues.root(head.cluster_queue) == queues.root(workload.cluster_queue)
            if not same_tree and ((floor := deferred_to(head.id)) is None or floor > workload.shape.priority):
                yield head
        own = self.head(workload.cluster_queue) if workload.queued else None
        first = own and own.node_order < workload.node_order and queues.precedes(own, workload)
        if own and first and deferred_to(own.id) is None:
            yield own

    def _ready_since(self, workload: PendingWorkload) -> int:
        """The offset from which some member of the workload's class has been ready."""
        members, cleared = self._classes[workload.class_key], self._state.refusals.get(workload.class_key)
        if members.sinces is None:
            members.sinces = SortedList(self._members[key.id].since for key in members.order)
        return max(members.sinces[0], cleared.judged_at + 1 if cleared else 0)

    def _refresh(self, id: str) -> None:
        if id in self._members or id in self._unsorted:
            self._remove(id)
        workload = self._state.pending.get(id)
        if workload is None or id in self._taken or workload.backing_off:
            return
        if not workload.shape.local_queue:
            self._unsorted[id] = workload
            if (priority := -workload.node_order.negated_pod_priority) > self._highest_unsorted_priority:
                self._highest_unsorted_priority = priority
        elif not self._state.queues.blocks(workload):
            self._add(workload)

    def _sort(self) -> None:
        unsorted, self._unsorted, self._highest_unsorted_priority = self._unsorted, {}, -inf
        for workload in unsorted.values():
            self._add(workload)

    def _add(self, workload: PendingWorkload) -> None:
        self._members[workload.id], class_key = workload, workload.class_key
        members = self._classes.get(class_key) or self._classes.setdefault(class_key, _Class(workload))
        members.order.add(members.sort_key(workload))
        if members.sinces is not None:
            members.sinces.add(workload.since)
        self._update_class_head(class_key)

    def _remove(self, id: str) -> None:
        if self._unsorted.pop(id, None):
            return
        if workload := self._members.pop(id, None):
            members = self._classes[workload.class_key]
            if workload is members.head:
                members.order.pop(0)
            else:
                members.order.remove(members.sort_key(workload))
            if members.sinces is not None:
                members.sinces.remove(workload.since)
            self._update_class_head(workload.class_key)
            if not members.order:
                del self._classes[workload.class_key]

    def _update_class_head(self, class_key: str) -> None:
        members = self._classes.get(class_key)
        if members is None:
            return
        ready = members.order and class_key not in self._paused and class_key not in self._state.active_refusals
        old, new = members.head, self._members[members.order[0].default.id] if ready else None
        eased = class_key in self._state.eased_refusals
        if eased or members.sleeps:
            members.sleeps = eased
            self._sleepers.put(class_key, new if eased else None)
            if eased and not self._sleepers.is_due(class_key):
                new = None
        if new is old:
            return
        members.head = new
        if (queue := members.queue) is None:
            _replace(self._unqueued, old.node_order if old else None, new.node_order if new else None)
            return
        if not eased:
            self._sleepers.reordered(queue)
        keys = self._state.queues.local_queue_keys
        order = self.queues.get(queue) or self.queues.setdefault(queue, SortedQueue(keys))
        if old:
            order.remove(old)
        if new:
            order.add(new)
        self._update_queue_head(queue)

    def _update_queue_head(self, queue: str) -> None:
        order = self.queues[queue]
        before, after = self._head_of.pop(queue, None), self._members[order.first.id].node_order if order else None
        if after:
            self._head_of[queue] = after
        else:
            del self.queues[queue]
        if before != after:
            self._changed_heads[queue] = None
        if after and self._members[after.id].problem:
            # It is only waiting to be told why it cannot start, and must not hide the pod priority of the next.
            behind = (self._members[key.id] for key in islice(order, QUEUE_WINDOW))
            after = next((each.node_order for each in behind if not each.problem), None)
        if (before := self._contender_of.pop(queue, None)) != after:
            _replace(self._contenders, before, after)
        if after:
            self._contender_of[queue] = after


def _replace(keys: SortedList[NodeSortKey], old: NodeSortKey | None, new: NodeSortKey | None) -> None:
    if old and old is keys[0]:
        keys.pop(0)
    elif old:
        keys.remove(old)
    if new:
        keys.add(new)
