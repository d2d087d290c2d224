"""Drops decisions that have served their purpose, and ends backoffs."""

from msgspec.structs import replace

from moorage.binder.timers import Alarms
from moorage.binder.transaction import Draft
from moorage.events.decisions import Attempt, Eviction, Placement, Refusal, Served
from moorage.state.fold import State
from moorage.state.pending.assembly import is_over
from moorage.state.table import take_all

# Most lapsed refusals are replaced or dropped sooner than this, which saves writing that they lapsed.
_LAPSE_SECONDS = 1.0


class Upkeep:
    def __init__(self, state: State, draft: Draft) -> None:
        self._state = state
        self._draft = draft
        tables = state.pods, state.placements, state.attempts, state.evictions, state.queued
        self._by_id = [table.follow() for table in tables]
        self._by_digest = state.refusals.follow(), state.class_shapes.follow(), state.active_refusals.follow()
        self._by_queue = state.served.follow(), state.local_queues.follow(), state.cluster_queues.follow()
        self.alarms = Alarms()
        self.lapses = Alarms()

    def advance(self, now: float) -> None:
        state = self._state
        for id in take_all(self._by_id) | self.alarms.take_due(now):
            if id in state.placements or id in state.attempts or id in state.evictions:
                self._settle(id, now)
        due = self.lapses.take_due(now)
        for class_key in take_all(self._by_digest) | due:
            self._settle_refusal(class_key, now, overdue=class_key in due)
        for id in take_all(self._by_queue):
            if id not in state.local_queues and id not in state.cluster_queues:
                self._draft.delete(Served, id)

    def _settle_refusal(self, class_key: str, now: float, *, overdue: bool) -> None:
        state, refusal = self._state, self._state.refusals.get(class_key)
        if class_key not in state.class_shapes:
            self._draft.delete(Refusal, class_key)
            self.lapses.cancel(class_key)
        elif refusal is None or refusal.cleared or (class_key in state.active_refusals and refusal.retry_at is None):
            self.lapses.cancel(class_key)
        elif class_key in state.active_refusals and refusal.retry_at is not None and refusal.retry_at > now:
            self.lapses.set(class_key, refusal.retry_at)
        elif overdue:
            self._draft.put(replace(refusal, cleared=True))
        else:
            self.lapses.bring_forward(class_key, now + _LAPSE_SECONDS)

    def _settle(self, id: str, now: float) -> None:
        state, draft = self._state, self._draft
        pod = state.pods.get(id)
        done = (pod and pod.node) or is_over(pod)
        if done and id in state.placements:
            draft.delete(Placement, id)
        if attempt := state.attempts.get(id):
            if done and id not in state.queued:
                draft.delete(Attempt, id)
                self.alarms.cancel(id)
            elif attempt.not_before > now:
                self.alarms.set(id, attempt.not_before)
            elif attempt.not_before:
                draft.put(replace(attempt, not_before=0.0))
        eviction, occupant = state.evictions.get(id), state.occupants.get(id)
        if eviction and not (occupant and occupant.node == eviction.node):
            draft.delete(Eviction, id)
