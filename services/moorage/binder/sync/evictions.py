"""Carries out committed evictions. A pod gets the DisruptionTarget condition, and is then deleted gracefully."""

from collections import OrderedDict
from functools import partial

from moorage.binder.sync.messages import mark_victim, preempted
from moorage.binder.sync.outbox import Outbox
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.events.decisions import Eviction
from moorage.events.facts import Pod
from moorage.events.writes import DeletePod, MarkPod, Written
from moorage.kinds import names_controller
from moorage.state.fold import State
from moorage.state.table import take_all

_RETRY_SECONDS = 2.0


class Evictions:
    def __init__(self, state: State, outbox: Outbox, txn: Transaction) -> None:
        self._txn = txn
        self._state = state
        self._outbox = outbox
        self._feeds = state.evictions.follow(), state.pods.follow()
        self._due = OrderedDict[str, None]()
        self._begun: set[str] = set()
        self.timers = Timers()

    def advance(self, now: float) -> None:
        state = self._state
        for uid in take_all(self._feeds):
            if uid in state.evictions:
                self._due[uid] = None
            else:
                self._begun.discard(uid)
                self.timers.cancel(uid)
        for uid in self.timers.take_due(now):
            self._begun.discard(uid)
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
            # A queued controller is suspended instead, since it would count a deleted pod as a failure.
            if names_controller(victim, owner := state.owner_of(victim)) and owner in state.controllers:
                continue
            if not (victim.finished or victim.shape.terminating or uid in self._begun):
                self._begun.add(uid)
                self._outbox.send(
                    "evictions", mark_victim(victim, eviction, now), partial(self._answered, victim, eviction)
                )

    def _is_needed(self, uid: str) -> bool:
        state = self._state
        return (
            uid in state.workload_ids
            or any(uid in placement.waits_for for placement in state.placements.values())
            or any(uid in admission.waits_for_pods for admission in state.admissions.values())
        )

    def _answered(self, victim: Pod, eviction: Eviction, written: Written, now: float) -> None:
        if not written.ok:
            if victim.id in self._begun:
                self.timers.set(victim.id, now + _RETRY_SECONDS)
        elif isinstance(written.write, MarkPod):
            self._outbox.send("evictions", DeletePod(victim.ref), partial(self._answered, victim, eviction))
        else:
            self._outbox.events.append(preempted(victim, eviction, self._state.pods.get(eviction.preemptor), now))
