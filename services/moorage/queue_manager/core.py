"""Sends the first ready workloads on, a window at a time, and repeats those that go unanswered."""

from collections import defaultdict, deque
from collections.abc import Sequence

from sortedcontainers import SortedList

from moorage.config.settings import Settings
from moorage.events.work import Nomination, Request, Work
from moorage.runtime.core import Core, Step
from moorage.state.fold import State
from moorage.state.in_flight import InFlight
from moorage.state.pending_workload import DefaultSortKey, PendingWorkload, QueueSortKey
from moorage.state.ready import QUEUE_WINDOW, ReadyQueue


class QueueManager(Core[None]):
    name = "queue-manager"

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._settings = settings
        self._ready = ReadyQueue(state)
        self._sent = InFlight[Work](state)
        # The sort keys of the workloads in flight. Queued ones are grouped by ClusterQueue, and also by LocalQueue if
        # the queueOrder orders those.
        self._queued_keys: defaultdict[tuple[str, str], SortedList[QueueSortKey]] = defaultdict(SortedList)
        self._unqueued_keys: SortedList[DefaultSortKey] = SortedList()
        # The ClusterQueues whose windows have gained room.
        self._freed: dict[str, None] = {}
        self._deadlines: deque[tuple[float, Work]] = deque()
        # A pod that has been given a node counts against the window until it is bound, so that the API server sets the
        # pace.
        self._binding: dict[str, Work] = {}
        self._placements = state.placements.follow()
        # By equivalence class, how many may be in flight. The change that clears a refusal usually helps only a few, so
        # this starts at one, and grows by one for each workload that leaves the class.
        self._allowances: dict[str, int] = {}
        self._refusals = state.refusals.follow()

    def step(self, now: float, inbox: Sequence[None]) -> Step:
        self._ready.update()
        self._read_answers()
        self._expire(now)
        work = []
        while (workload := self._ready.first_unqueued()) and self._has_room_for(workload):
            work.append(self._nominate(workload, now))
        queues, self._freed = self._ready.take_changed_heads() | self._freed, {}
        for queue in queues:
            while (workload := self._ready.head(queue)) and self._has_room_for(workload):
                work.append(self._nominate(workload, now))
        return Step(work=work, wake_at=self._deadlines[0][0] if self._deadlines else None)

    def _has_room_for(self, workload: PendingWorkload) -> bool:
        if workload.class_key in self._state.eased_refusals:
            # It is due. The binder has yet to wake it, and the pods behind it must not take its room meanwhile.
            return False
        # Only in-flight work that is ahead of the workload counts against the window. The binder may be making the work
        # behind it wait for this workload, which must then still be sent.
        if workload.queued:
            keys = self._queued_keys.get((workload.cluster_queue, workload.ordered_local_queue))
            return not keys or len(keys) < QUEUE_WINDOW or keys.bisect_left(workload.queue_order) < QUEUE_WINDOW
        room = self._settings.window - len(self._binding)
        return len(self._unqueued_keys) < room or self._unqueued_keys.bisect_left(workload.default_order) < room

    def _nominate(self, workload: PendingWorkload, now: float) -> Work:
        uid, offset = workload.id, self._state.offset
        work: Work
        if workload.queued:
            work = Nomination(workload=uid, attempt=workload.attempt, offset=offset)
            self._queued_keys[workload.cluster_queue, workload.ordered_local_queue].add(workload.queue_order)
        else:
            work = Request(workload=uid, attempt=workload.attempt, offset=offset, owner=workload.owner)
            self._unqueued_keys.add(workload.default_order)
        self._ready.take(uid)
        self._sent.add(work)
        self._deadlines.append((now + self._settings.answer_deadline, work))
        self._pace(workload.class_key)
        return work

    def _read_answers(self) -> None:
        state = self._state
        for class_key in self._refusals.take():
            if class_key not in state.refusals:
                self._allowances.pop(class_key, None)
                self._ready.pause(class_key, False)
            elif not state.refusals[class_key].cleared:
                self._allowances[class_key] = 1
            self._pace(class_key)
        for workload, work in self._sent.take_answered():
            if workload.id in state.placements:
                self._binding[workload.id] = work
            if workload.class_key in self._allowances and self._left_its_class(workload):
                self._allowances[workload.class_key] += 1
            self._put_back(workload)
        for uid in self._placements.take():
            if uid not in state.placements:
                self._binding.pop(uid, None)

    def _left_its_class(self, workload: PendingWorkload) -> bool:
        """Whether the workload has started, or has passed the quota check and been refused for want of nodes."""
        state, id = self._state, workload.id
        refused_by_nodes = any(key in state.refusals for key in workload.keys[:-1])
        return id in state.occupants or id in state.admissions or refused_by_nodes

    def _expire(self, now: float) -> None:
        """Handles deadlines. Unanswered work becomes ready again, and a slow binding stops counting in the window."""
        while self._deadlines:
            deadline, work = self._deadlines[0]
            uid = work.workload
            sent = self._sent.items.get(uid)
            if sent and sent[1] is work:
                if deadline > now:
                    return
                self._sent.remove(uid)
                self._put_back(sent[0])
            elif self._binding.get(uid) is work:
                if deadline > now:
                    return
                del self._binding[uid]
            self._deadlines.popleft()

    def _put_back(self, workload: PendingWorkload) -> None:
        if workload.queued:
            key = workload.cluster_queue, workload.ordered_local_queue
            self._queued_keys[key].remove(workload.queue_order)
            if not self._queued_keys[key]:
                del self._queued_keys[key]
            self._freed[workload.cluster_queue] = None
        else:
            self._unqueued_keys.remove(workload.default_order)
        self._ready.put_back(workload.id)
        self._pace(workload.class_key)

    def _pace(self, class_key: str) -> None:
        """Pauses an equivalence class while it has as many workloads in flight as it is allowed."""
        if allowance := self._allowances.get(class_key):
            self._ready.pause(class_key, len(self._sent.classes.members(class_key)) >= allowance)
