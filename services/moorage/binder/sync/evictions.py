"""Carries out committed evictions. A pod gets the DisruptionTarget condition, and is then deleted gracefully."""

from collections import OrderedDict
from functools import partial

from moorage.binder.sync.messages import mark_victim, preempted
from moorage.binder.sync.outbox import Outbox
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.config.settings import Settings
from moorage.events.decisions import Eviction
from moorage.events.facts import Pod
from moorage.events.writes import DeletePod, MarkPod, Written
from moorage.kinds import names_controller
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting
from moorage.state.table import take_all

_RETRY_SECONDS = 2.0


class Evictions:
    def __init__(self, state: State, settings: Settings, outbox: Outbox, txn: Transaction) -> None:
        self._txn = txn
        self._state = state
        self._outbox = outbox
        self._longest_grace = settings.queueing.max_victim_grace_period
        self._feeds = state.evictions.follow(), state.pods.follow()
        self._controllers = state.controllers.follow()
        self._due = OrderedDict[str, None]()
        # The pods that have been sent the first write of their eviction, and those whose grace period has been cut.
        self._begun: set[str] = set()
        self._hurried: set[str] = set()
        self.timers = Timers()

    def advance(self, now: float) -> None:
        state = self._state
        for uid in take_all(self._feeds):
            if uid in state.evictions:
                self._due[uid] = None
            else:
                self._begun.discard(uid)
                self._hurried.discard(uid)
                self.timers.cancel(uid)
        for id in self._controllers.take():
            # A controller that has finished or gone deletes no more pods.
            if is_evicting(state.admissions.get(id)):
                self._due.update(dict.fromkeys(state.pods_of(id)))
        for uid in self.timers.take_due(now):
            self._begun.discard(uid)
            self._hurried.discard(uid)
            if self._is_needed(uid):
                self._due[uid] = None
            else:
                # The last try failed, and no preemptor is waiting for this pod any more.
                self._txn.delete(Eviction, uid)
        while self._due and self._outbox.has_room("evictions"):
            uid = self._due.popitem(last=False)[0]
            eviction, victim = state.evictions.get(uid), state.pods.get(uid)
            # A victim that is not bound yet is not deleted. Its placement is withdrawn instead.
            if not (eviction and victim and victim.node == eviction.node):
                continue
            answered = partial(self._answered, victim, eviction)
            if victim.shape.terminating:
                if uid not in self._hurried and (delete := self._delete(victim, eviction)).grace_seconds:
                    self._hurried.add(uid)
                    self._outbox.send("evictions", delete, answered)
            elif not (victim.finished or uid in self._begun or self._is_left_to_controller(victim)):
                self._begun.add(uid)
                self._outbox.send("evictions", mark_victim(victim, eviction, now), answered)

    def _is_left_to_controller(self, victim: Pod) -> bool:
        """A queued controller is suspended instead, since it would count a deleted pod as a failure."""
        workload = self._state.workload_of(victim.id)
        if not (workload and workload.kind.suspends and names_controller(victim, workload.id)):
            return False
        return not workload.kind.is_finished(workload)

    def _delete(self, victim: Pod, eviction: Eviction) -> DeletePod:
        """Only a preemptor's wait is limited. A pod that nobody waits for keeps all its grace period."""
        is_too_long = eviction.preemptor and victim.grace_seconds > self._longest_grace
        return DeletePod(victim.ref, self._longest_grace if is_too_long else None)

    def _is_needed(self, uid: str) -> bool:
        state = self._state
        return (
            uid in state.workload_ids
            or any(uid in placement.waits_for for placement in state.placements.values())
            or any(uid in admission.waits_for_pods for admission in state.admissions.values())
        )

    def _answered(self, victim: Pod, eviction: Eviction, written: Written, now: float) -> None:
        if not written.ok:
            if victim.id in self._begun or victim.id in self._hurried:
                self.timers.set(victim.id, now + _RETRY_SECONDS)
        elif isinstance(written.write, MarkPod):
            self._outbox.send("evictions", self._delete(victim, eviction), partial(self._answered, victim, eviction))
        elif not victim.shape.terminating:
            self._outbox.events.append(preempted(victim, eviction, self._state.pods.get(eviction.preemptor), now))
