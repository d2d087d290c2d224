"""Deletes decisions that have served their purpose, ends backoffs, and records that refusals have been cleared."""

from msgspec.structs import replace

from moorage.binder.lifecycle.claim_users import ClaimUsers
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.events.decisions import Attempt, Eviction, Placement, Refusal, Served
from moorage.events.records import Record, tag
from moorage.kinds.pods import is_over
from moorage.state.fold import State
from moorage.state.pending.unplaced import entry_id, workload_behind
from moorage.state.table import take_all

# The binder waits this long before it records that a refusal is cleared. Most are replaced or deleted sooner, which
# saves a record.
_CLEARING_SECONDS = 1.0
_PLACEMENT = tag(Placement)


class Cleanup:
    def __init__(self, state: State, users: ClaimUsers, txn: Transaction) -> None:
        self._state = state
        self._users = users
        self._txn = txn
        tables = state.pods, state.placements, state.attempts, state.evictions, state.workloads
        self._by_id = [table.follow() for table in tables]
        self._by_class = state.refusals.follow(), state.class_shapes.follow(), state.active_refusals.follow()
        self._admissions = state.admissions.follow()
        self._eased = state.eased_refusals.follow()
        self._by_queue = state.served.follow(), state.local_queues.follow(), state.cluster_queues.follow()
        self._resource_claims = state.resource_claims.follow()
        # The placements whose pods have gone, and that keep their devices until no allocation of them can land.
        self._lingering: dict[str, None] = {}
        self.timers = Timers()
        self.refusal_timers = Timers()

    def advance(self, now: float) -> None:
        state = self._state
        entries = dict.fromkeys(map(entry_id, self._admissions.take()))
        if self._resource_claims.take():
            entries, self._lingering = entries | self._lingering, {}
        for id in take_all(self._by_id) | entries | self.timers.take_due(now):
            if id in state.placements or id in state.attempts or id in state.evictions:
                self._clean(id, now)
        due = self.refusal_timers.take_due(now)
        for class_key in take_all(self._by_class) | self._eased.take() | due:
            self._clean_refusal(class_key, now, is_due=class_key in due)
        for id in take_all(self._by_queue):
            if id not in state.local_queues and id not in state.cluster_queues:
                self._txn.delete(Served, id)

    def can_wait(self, record: Record) -> bool:
        """True for the deletion of a bound pod's placement, which frees nothing unless it has devices."""
        state, is_deletion = self._state, record.fact is None and record.tag == _PLACEMENT
        placement = state.placements.get(record.id) if is_deletion else None
        return bool(placement and not placement.devices and (pod := state.pods.get(record.id)) and pod.node)

    def _clean_refusal(self, class_key: str, now: float, *, is_due: bool) -> None:
        state, refusal = self._state, self._state.refusals.get(class_key)
        active, eased = class_key in state.active_refusals, class_key in state.eased_refusals
        if class_key not in state.class_shapes:
            self._txn.delete(Refusal, class_key)
            self.refusal_timers.cancel(class_key)
        elif refusal is None or (refusal.cleared and refusal.eased == eased) or (active and refusal.retry_at is None):
            self.refusal_timers.cancel(class_key)
        elif active and refusal.retry_at is not None and refusal.retry_at > now:
            self.refusal_timers.set(class_key, refusal.retry_at)
        elif is_due:
            self._txn.put(replace(refusal, cleared=True, eased=eased))
        else:
            self.refusal_timers.bring_forward(class_key, now + _CLEARING_SECONDS)

    def _clean(self, id: str, now: float) -> None:
        state, txn = self._state, self._txn
        pod = state.pods.get(id)
        done = (pod and pod.node) or is_over(pod)
        if done and (placement := state.placements.get(id)):
            if placement.devices and any(map(self._users.is_open, self._users.claims_of(id))):
                self._lingering[id] = None
            else:
                txn.delete(Placement, id)
        if attempt := state.attempts.get(id):
            # The attempts of a workload's unplaced pods are counted for as long as its admission lists any.
            listed = (admission := state.admissions.get(workload_behind(id))) and admission.unplaced
            if done and not listed and ((workload := state.workloads.get(id)) is None or workload.ended):
                txn.delete(Attempt, id)
                self.timers.cancel(id)
            elif attempt.not_before or attempt.rests_until:
                not_before, rests_until = (each * (each > now) for each in (attempt.not_before, attempt.rests_until))
                if (later := replace(attempt, not_before=not_before, rests_until=rests_until)) != attempt:
                    txn.put(later)
                else:
                    self.timers.set(id, min(filter(None, (not_before, rests_until))))
        eviction, occupant = state.evictions.get(id), state.occupants.get(id)
        if eviction and not (occupant and occupant.node == eviction.node):
            txn.delete(Eviction, id)
