"""Keeps the first of the line in flight, a window at a time."""

from collections import defaultdict, deque
from collections.abc import Sequence

from sortedcontainers import SortedList

from moorage.events.work import Nomination, Request, Work
from moorage.runtime.core import Core, Step
from moorage.runtime.settings import Settings
from moorage.state.fold import State
from moorage.state.line import Line
from moorage.state.unanswered import Unanswered
from moorage.state.workloads import Place, Turn, Workload

# Every ClusterQueue has a window of its own, so that no tenant loses quota for being nominated late.
_QUEUE_WINDOW = 64


class QueueManager(Core[None]):
    name = "queue-manager"

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._settings = settings
        self._line = Line(state)
        self._sent = Unanswered[Work](state)
        # In flight: by ClusterQueue and lane, and the pods in no queue.
        self._places: defaultdict[tuple[str, str], SortedList[Place]] = defaultdict(SortedList)
        self._turns: SortedList[Turn] = SortedList()
        self._freed: dict[str, None] = {}
        self._deadlines: deque[tuple[float, Work]] = deque()
        # Placed pods keep their place in the window until they are bound, so the API server sets the pace.
        self._binding: dict[str, Work] = {}
        self._placements = state.placements.follow()
        # After a refusal the change that undid it probably helps few, so twins go one more for each that starts.
        self._allowances: dict[str, int] = {}
        self._refusals = state.refusals.follow()

    def step(self, now: float, inbox: Sequence[None]) -> Step:
        self._line.update()
        self._read_answers()
        self._expire(now)
        work = []
        while (workload := self._line.first_unqueued()) and self._has_room_for(workload):
            work.append(self._nominate(workload, now))
        queues, self._freed = self._line.take_stirred() | self._freed, {}
        for queue in queues:
            while (workload := self._line.head(queue)) and self._has_room_for(workload):
                work.append(self._nominate(workload, now))
        return Step(work=work, wake_at=self._deadlines[0][0] if self._deadlines else None)

    def _has_room_for(self, workload: Workload) -> bool:
        # Work behind it does not count. The binder may be holding that work back until this is answered.
        if workload.queued:
            places = self._places.get((workload.cluster_queue, workload.lane))
            return not places or len(places) < _QUEUE_WINDOW or places.bisect_left(workload.place) < _QUEUE_WINDOW
        room = self._settings.window - len(self._binding)
        return len(self._turns) < room or self._turns.bisect_left(workload.rank.turn) < room

    def _nominate(self, workload: Workload, now: float) -> Work:
        uid, offset = workload.id, self._state.offset
        work: Work
        if workload.queued:
            work = Nomination(workload=uid, attempt=workload.attempt, offset=offset)
            self._places[workload.cluster_queue, workload.lane].add(workload.place)
        else:
            work = Request(workload=uid, attempt=workload.attempt, offset=offset, owner=workload.owner)
            self._turns.add(workload.rank.turn)
        self._line.take(uid)
        self._sent.add(work)
        self._deadlines.append((now + self._settings.answer_deadline, work))
        self._pace(workload.digest)
        return work

    def _read_answers(self) -> None:
        state = self._state
        for digest in self._refusals.take():
            if digest not in state.refusals:
                self._allowances.pop(digest, None)
                self._line.pause(digest, False)
            elif not state.refusals[digest].lapsed:
                self._allowances[digest] = 1
            self._pace(digest)
        for workload, work in self._sent.take_answered():
            if workload.id in state.placements:
                self._binding[workload.id] = work
            if workload.digest in self._allowances and self._has_left_its_twins(workload):
                self._allowances[workload.digest] += 1
            self._put_back(workload)
        for uid in self._placements.take():
            if uid not in state.placements:
                self._binding.pop(uid, None)

    def _has_left_its_twins(self, workload: Workload) -> bool:
        """It has started, or has had an offer of quota and been refused for want of nodes."""
        state = self._state
        return workload.id in state.seats or workload.id in state.admissions or workload.finer_digest in state.refusals

    def _expire(self, now: float) -> None:
        """Unanswered work goes back in line, to be repeated. A slow binding gives up its place in the window."""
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

    def _put_back(self, workload: Workload) -> None:
        if workload.queued:
            key = workload.cluster_queue, workload.lane
            self._places[key].remove(workload.place)
            if not self._places[key]:
                del self._places[key]
            self._freed[workload.cluster_queue] = None
        else:
            self._turns.remove(workload.rank.turn)
        self._line.put_back(workload.id)
        self._pace(workload.digest)

    def _pace(self, digest: str) -> None:
        if allowance := self._allowances.get(digest):
            self._line.pause(digest, len(self._sent.twins.members(digest)) >= allowance)
