"""Many propose, one commits: every proposal is checked again, against the newest state and with the same kernel."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from moorage.binder.attempts import try_again
from moorage.binder.commit.recheck import Acceptor, TooLarge
from moorage.binder.lifecycle.requeue import requeue_refused
from moorage.binder.transaction import Draft
from moorage.config.settings import Settings
from moorage.events.decisions import Refusal, unsupported
from moorage.events.work import Deferred, Proposal, Refused
from moorage.model.notifications import Judged, report
from moorage.placement.placer import Placer
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.in_flight import InFlight
from moorage.state.pending.ready import ReadyQueue
from moorage.state.pending.workload import PendingWorkload


class Judge:
    def __init__(self, state: State, settings: Settings, placer: Placer, ledger: Ledger, draft: Draft) -> None:
        self._state = state
        self._settings = settings
        self._placer = placer
        self._ledger = ledger
        self._draft = draft
        self._acceptor = Acceptor(placer, ledger, draft)
        self._ready = ReadyQueue(state)
        self._proposals = InFlight[Proposal | Refused](state)
        self._deferred = InFlight[Deferred](state)
        self._news = False
        self._accepted: list[str] = []

    def hear(self, proposals: Sequence[Proposal | Refused | Deferred]) -> None:
        # The last step's records have been folded by now.
        for id in self._accepted:
            self._ledger.forget(id)
            self._ready.put_back(id)
        self._accepted.clear()
        self._news |= self._ready.update() or bool(proposals)
        self._ready.take_changed_heads()
        self._proposals.take_answered()
        self._deferred.take_answered()
        for proposal in proposals:
            if not isinstance(proposal, Deferred):
                self._proposals.add(proposal)
                self._deferred.remove(proposal.workload)
            elif proposal.workload not in self._proposals.items:
                self._deferred.add(proposal)

    def decide(self, now: float) -> None:
        if not self._news:
            return
        self._news = False
        refused: set[str] = set()
        for workload, proposal in self._proposals.in_order():
            if refusal := self._refusal(workload, proposal):
                report(Judged(workload.id, "refused"))
                if refusal.id not in refused:
                    refused.add(refusal.id)
                    self._draft.put(refusal)
                    requeue_refused(self._state, self._draft, workload, refusal, now)
            elif self._ready.outranked(workload, proposal.offset, self._deferred_to):
                # Set aside: that work may want the same room or quota.
                continue
            elif isinstance(proposal, Refused):
                report(Judged(workload.id, "outdated"))
                try_again(self._draft, self._settings, workload.id, now, failed=False)
            else:
                self._commit(workload, proposal, now)
            self._proposals.remove(workload.id)

    def _commit(self, workload: PendingWorkload, proposal: Proposal, now: float) -> None:
        try:
            if not self._robs_head(workload, proposal) and self._acceptor.accept(workload, proposal, now):
                report(Judged(workload.id, "accepted" if proposal.nodes else "provisioning"))
                self._accepted.append(workload.id)
                self._ready.take(workload.id)
            else:
                report(Judged(workload.id, "conflict" if proposal.nodes else "outdated"))
                try_again(self._draft, self._settings, workload.id, now, failed=False)
        except TooLarge as error:
            report(Judged(workload.id, "refused"))
            self._draft.put(unsupported(workload.full_key, self._state.offset, str(error)))

    def _robs_head(self, workload: PendingWorkload, proposal: Proposal) -> bool:
        """Whether it would take quota that work before it in its queue could have without evicting anybody.

        Work that is deferred, or has lower pod priority, cannot be waited for: it may be waiting for this very
        proposal. The flavor assigner leaves it quota, but for its first plan only, and may have counted on some that
        has gone since.
        """
        ledger, plan = self._ledger, proposal.plan
        if not (plan and workload.queued):
            return False
        for head in self._before(workload):
            if head.node_order < workload.node_order and head.id not in self._deferred.items:
                return False
            # One with no plan is about to be refused, and the next is then the head.
            if before := self._open_to(head):
                if not ledger.allows(workload, plan):
                    return False
                ledger.assume(workload, plan)
                after = self._open_to(head)
                ledger.forget(workload.id)
                return not before <= after
        return False

    def _before(self, workload: PendingWorkload) -> Iterator[PendingWorkload]:
        """The ready work before it in its queue, in order, and only the first of any twins."""
        state = self._state
        if self._ready.head(workload.cluster_queue) is not workload:
            line = (state.pending[place.id] for place in self._ready.queues.get(workload.cluster_queue, ()))
            yield from takewhile(lambda other: state.queues.precedes(other, workload), line)

    def _open_to(self, workload: PendingWorkload) -> set[str]:
        return {plan.name for plan in self._ledger.plans_for(workload).plans if not plan.victims}

    def _deferred_to(self, id: str) -> int | None:
        item = self._deferred.items.get(id)
        return item[1].deferred_to if item else None

    def _refusal(self, workload: PendingWorkload, proposal: Proposal | Refused) -> Refusal | None:
        if reason := self._placer.unsupported(workload.shape):
            return unsupported(workload.full_key, self._state.offset, reason)
        refusal = proposal.refusal if isinstance(proposal, Refused) else None
        return refusal if refusal and refusal.id in (workload.class_key, workload.full_key) else None
