"""Decides which of the proposals and refusals that have come are committed, and in what order.

Many scorers propose, and only the binder commits. Work that would have fitted must never lose to work behind it, so a
proposal waits here for as long as any work that goes before it is unanswered.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from math import inf

from moorage.binder.commit.backfill import Backfill
from moorage.binder.commit.recheck import Recheck, TooLarge
from moorage.binder.lifecycle.over_budget import OverBudgetClasses
from moorage.binder.lifecycle.requeue import requeue_refused, try_again
from moorage.binder.lifecycle.stopped_classes import StoppedClasses
from moorage.binder.transaction import Transaction
from moorage.config.settings import Settings
from moorage.events.decisions import Refusal, unsupported
from moorage.events.reservations import Reservation
from moorage.events.work import Awaited, Deferred, Proposal, Refused
from moorage.model.notifications import Judged, report
from moorage.placement.placer import Placer
from moorage.quota.headroom import Headroom
from moorage.quota.ledger import Ledger
from moorage.solver.reserved_room import ReservedRoom
from moorage.state.fold import State
from moorage.state.in_flight import InFlight
from moorage.state.pending_workload import PendingWorkload
from moorage.state.ready import QUEUE_WINDOW, ReadyQueue


class Proposals:
    def __init__(self, state: State, settings: Settings, placer: Placer, ledger: Ledger, txn: Transaction) -> None:
        self._state = state
        self._settings = settings
        self._placer = placer
        self._ledger = ledger
        self._txn = txn
        self._room = ReservedRoom(placer, lambda: ledger)
        self._recheck = Recheck(placer, ledger, txn, self._room)
        self.backfill = Backfill(placer, ledger, self._room, txn, settings.queueing.backfill_patience)
        self._ready = ReadyQueue(state, Headroom(state, ledger, settings.queueing))
        self._stopped = StoppedClasses(state, ledger, txn, self._ready)
        self.over_budget = OverBudgetClasses(state, ledger.budgets, txn, self._ready)
        self._proposals = InFlight[Proposal | Refused](state)
        self._deferred = InFlight[Deferred](state)
        self._awaited = InFlight[Awaited](state)
        # By cohort tree, the lowest pod priority that its deferred work is known to wait for.
        self._lowest_awaited: dict[str, int] = {}
        self._has_news = False
        self._accepted: list[str] = []

    def receive(self, proposals: Sequence[Proposal | Refused | Deferred | Awaited]) -> None:
        # What the last step accepted is on the log by now, so it need no longer be assumed.
        for id in self._accepted:
            self._ledger.forget(id)
            self._ready.put_back(id)
        self._accepted.clear()
        for each in (each for each in proposals if isinstance(each, Deferred)):
            # A workload is deferred a second time only once its nomination has gone unanswered and been repeated.
            if (earlier := self._deferred.items.get(each.workload)) and self._state.unanswered(earlier[1]):
                self._ready.rouse(each.cluster_queue)
        self._has_news |= self._ready.update() or bool(proposals)
        self._ready.take_changed_heads()
        self._proposals.take_answered()
        self._deferred.take_answered()
        self._awaited.take_answered()
        for proposal in proposals:
            if isinstance(proposal, Awaited):
                self._awaited.add(proposal)
            elif not isinstance(proposal, Deferred):
                self._proposals.add(proposal)
                self._deferred.remove(proposal.workload)
            elif proposal.workload not in self._proposals.items:
                self._deferred.add(proposal)
                # A workload that is deferred has no request, so nothing waits for that any more.
                self._awaited.remove(proposal.workload)

    def decide(self, now: float) -> None:
        # Clear the eased refusals whose turn has come. This must follow `Cleanup.advance`, and precede taking any work.
        for class_key in self._ready.take_woken():
            self._txn.clear_refusal(class_key)
        self._room.sync(now)
        self.backfill.advance(now)
        # Work that has just been cleared may go before these proposals, and is ready only once that is on the log.
        if self._stopped.advance() | self.over_budget.advance(now) or not self._has_news:
            return
        self._has_news = False
        self._lowest_awaited.clear()
        for workload, awaited in self._awaited.items.values():
            tree = self._state.queues.root(workload.cluster_queue)
            self._lowest_awaited[tree] = min(awaited.priority, self._lowest_awaited.get(tree, awaited.priority))
        self._decide_each(now)
        self._room.clear()

    def _decide_each(self, now: float) -> None:
        refused: set[str] = set()
        for workload, proposal in self._proposals.in_order():
            reservation = proposal.reservation if isinstance(proposal, Refused) else None
            if not self.backfill.accept(workload, reservation):
                report(Judged(workload.id, "conflict"))
                try_again(self._txn, self._settings, workload.id, now, failed=False)
            elif refusal := self._refusal(workload, proposal):
                report(Judged(workload.id, "refused"))
                if refusal.id not in refused:
                    refused.add(refusal.id)
                    self._txn.put(refusal)
                    requeue_refused(self._state, self._txn, workload, refusal, now)
            elif self._is_outranked(workload, proposal):
                # The proposal is kept for a later step, because the work ahead of it may want the same room or quota.
                continue
            elif isinstance(proposal, Refused):
                report(Judged(workload.id, "outdated"))
                try_again(self._txn, self._settings, workload.id, now, failed=False)
            else:
                self._commit(workload, proposal, now)
            self._proposals.remove(workload.id)
            if reservation and self._txn.get(Reservation, workload.id) != self._state.reservations.get(workload.id):
                # The other proposals must be checked against the new reservation, so it has to be on the log first.
                self._has_news = True
                return

    def _is_outranked(self, workload: PendingWorkload, proposal: Proposal | Refused) -> bool:
        is_behind = self._ready.outranked(workload, proposal.offset, self._deferred_to)
        return is_behind or self.backfill.waits_for_a_reservation(workload)

    def _commit(self, workload: PendingWorkload, proposal: Proposal, now: float) -> None:
        try:
            if not self._takes_quota_from_earlier(workload, proposal) and self._recheck.accept(workload, proposal, now):
                report(Judged(workload.id, "accepted" if proposal.nodes else "provisioning"))
                self._accepted.append(workload.id)
                self._ready.take(workload.id)
            else:
                report(Judged(workload.id, "conflict" if proposal.nodes else "outdated"))
                try_again(self._txn, self._settings, workload.id, now, failed=False)
        except TooLarge as error:
            report(Judged(workload.id, "refused"))
            self._txn.put(unsupported(workload.full_key, self._state.offset, str(error)))

    def _takes_quota_from_earlier(self, workload: PendingWorkload, proposal: Proposal) -> bool:
        """True if the proposal takes quota that work ahead of it in its queue could have without evicting anybody.

        Usually the binder waits until that work is answered. It cannot wait for work that is deferred or has a lower
        pod priority, because that work may be waiting for this very proposal. The flavor assigner does leave quota for
        such work, but only for its first plan, and it may have counted on quota that has gone since.
        """
        ledger, plan = self._ledger, proposal.plan
        if not (plan and workload.queued):
            return False
        for head in islice(self._before(workload), QUEUE_WINDOW):
            if head.ordered_local_queue != workload.ordered_local_queue and self._plans_without_victims(head):
                # Usage has been sampled or restored since the request was sent, and it is now another's turn.
                return True
            if head.node_order < workload.node_order and head.id not in self._deferred.items:
                # It became ready only after the proposal was made, or the binder would be waiting for it.
                continue
            if before := self._plans_without_victims(head):
                if not ledger.allows(workload, plan):
                    return False
                ledger.assume(workload, plan)
                after = self._plans_without_victims(head)
                ledger.forget(workload.id)
                # One that loses nothing does not speak for the next, which may need another flavor or a ResourceQuota.
                if not before <= after:
                    return True
        return False

    def _before(self, workload: PendingWorkload) -> Iterator[PendingWorkload]:
        """The ready workloads ahead of this one in its queue, in order. Only the first of each class is given."""
        state = self._state
        if self._ready.head(workload.cluster_queue) is not workload:
            ready = (state.pending[key.id] for key in self._ready.queues.get(workload.cluster_queue, ()))
            yield from takewhile(lambda other: state.queues.precedes(other, workload), ready)

    def _plans_without_victims(self, workload: PendingWorkload) -> set[str]:
        return {plan.name for plan in self._ledger.plans_for(workload).plans if not plan.victims}

    def _deferred_to(self, id: str) -> float | None:
        item = self._deferred.items.get(id)
        return self._lowest_awaited.get(self._state.queues.root(item[0].cluster_queue), inf) if item else None

    def _refusal(self, workload: PendingWorkload, proposal: Proposal | Refused) -> Refusal | None:
        if not workload.admitted and (reason := self._placer.unsupported(workload.shape)):
            return unsupported(workload.full_key, self._state.offset, reason)
        refusal = proposal.refusal if isinstance(proposal, Refused) else None
        return refusal if refusal and refusal.id in workload.keys else None
