"""Tells each waiting pod why it waits, and each flawed object what is wrong. Only changes are written."""

from collections import OrderedDict
from functools import partial

from moorage.binder.alarms import Alarms
from moorage.binder.notices import failed_scheduling, flawed, mark_unscheduled
from moorage.binder.outbox import Outbox
from moorage.binder.preemptors import victims_left
from moorage.events.facts import Pod
from moorage.events.writes import MarkPod, Written
from moorage.state.fold import State
from moorage.state.table import Index, take_all

_RETRY_SECONDS = 5.0
# A full cluster's figures change with every pod. More twins than this hear of it only so often.
_CROWD = 100
_CROWD_SECONDS = 60.0


class Reports:
    def __init__(self, state: State, outbox: Outbox) -> None:
        self._state = state
        self._outbox = outbox
        self._pod_feeds = state.pods.follow(), state.waiting.follow(), state.placements.follow()
        self._refusals = state.refusals.follow()
        self._flaws = state.flaws.follow()
        self._due = OrderedDict[str, None]()
        # By digest: the message that the twins were last given and when, and those that have come since.
        self._told: dict[str, tuple[str, float]] = {}
        self._latecomers = Index[str, None]()
        # By uid, the version that a mark was sent for. The next must wait for a newer one.
        self._marked: dict[str, str] = {}
        self.pod_alarms = Alarms()
        self.crowd_alarms = Alarms()

    def advance(self, now: float) -> None:
        state = self._state
        for id in self._flaws.take():
            if flaw := state.flaws.get(id):
                self._outbox.events.append(flawed(flaw, now))
        for digest in self._refusals.take() | self.crowd_alarms.take_due(now):
            self._refusal_changed(digest, now)
        for uid in take_all(self._pod_feeds):
            self._pod_changed(uid)
        for uid in self.pod_alarms.take_due(now):
            self._marked.pop(uid, None)
            self._pod_changed(uid)
        while self._due and self._outbox.has_room("reports"):
            pod = state.pods.get(self._due.popitem(last=False)[0])
            if pod and self._marked.get(pod.id) != pod.version and (mark := self._mark(pod, now)):
                self._marked[pod.id] = pod.version
                self._outbox.send("reports", mark, partial(self._answered, pod, mark))

    def _refusal_changed(self, digest: str, now: float) -> None:
        refusal, twins = self._state.refusals.get(digest), self._state.twins.members(digest)
        self._due.update(self._latecomers.pop(digest, {}))
        if refusal is None:
            self._told.pop(digest, None)
            self.crowd_alarms.cancel(digest)
            return
        message, at = self._told.get(digest, (None, -_CROWD_SECONDS))
        if message == refusal.message:
            return
        if len(twins) > _CROWD and now < at + _CROWD_SECONDS:
            self.crowd_alarms.set(digest, at + _CROWD_SECONDS)
        else:
            self._told[digest] = refusal.message, now
            self._due.update(dict.fromkeys(twins))

    def _pod_changed(self, uid: str) -> None:
        state = self._state
        workload, placement = state.waiting.get(uid), state.placements.get(uid)
        if (workload and workload.shape.digest in self._told) or (placement and placement.waits_for):
            self._due[uid] = None
        elif not workload:
            self._marked.pop(uid, None)
            self.pod_alarms.cancel(uid)

    def _mark(self, pod: Pod, now: float) -> MarkPod | None:
        state = self._state
        workload, placement = state.waiting.get(pod.id), state.placements.get(pod.id)
        if workload and (refusal := state.refusal_of(workload)):
            mark = mark_unscheduled(pod, refusal.reason, refusal.message, now)
        elif placement and not (pod.node or placement.withdrawn_at) and victims_left(state, placement):
            mark = mark_unscheduled(pod, "Unschedulable", placement.message, now, placement.node)
        else:
            if workload and workload.shape.digest in self._told:
                self._latecomers.add(workload.shape.digest, pod.id, None)
            return None
        return None if mark.condition == pod.scheduled and mark.nominated_node is None else mark

    def _answered(self, pod: Pod, mark: MarkPod, written: Written, now: float) -> None:
        if written.ok:
            self._outbox.events.append(failed_scheduling(pod, mark.condition.message, now))
        elif pod.id in self._marked:
            self.pod_alarms.set(pod.id, now + _RETRY_SECONDS)
