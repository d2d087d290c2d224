"""Many propose, one commits: every proposal is checked again, against the newest state and with the same kernel."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from moorage.binder.accepting import Acceptor, TooLarge
from moorage.binder.attempts import try_again
from moorage.binder.draft import Draft
from moorage.binder.requeuing import requeue_refused
from moorage.events.decisions import Refusal, unsupported
from moorage.events.work import Proposal
from moorage.model.reports import Judged, report
from moorage.placement.placer import Placer
from moorage.quota.ledger import Ledger
from moorage.runtime.settings import Settings
from moorage.state.fold import State
from moorage.state.line import Line
from moorage.state.unanswered import Unanswered
from moorage.state.workloads import Workload


class Judge:
    def __init__(self, state: State, settings: Settings, placer: Placer, ledger: Ledger, draft: Draft) -> None:
        self._state = state
        self._settings = settings
        self._placer = placer
        self._ledger = ledger
        self._draft = draft
        self._acceptor = Acceptor(placer, ledger, draft)
        self._line = Line(state)
        self._proposals = Unanswered[Proposal](state)
        self._deferred = Unanswered[Proposal](state)
        self._news = False
        self._accepted: list[str] = []

    def hear(self, proposals: Sequence[Proposal]) -> None:
        # The last step's records have been folded by now.
        for id in self._accepted:
            self._ledger.release(id)
            self._line.put_back(id)
        self._accepted.clear()
        self._news |= self._line.update() or bool(proposals)
        self._line.take_stirred()
        self._proposals.take_answered()
        self._deferred.take_answered()
        for proposal in proposals:
            if proposal.deferred_to is None:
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
            elif self._line.outranked(workload, proposal.offset, self._deferred_to):
                # Set aside: that work may want the same room or quota.
                continue
            else:
                self._commit(workload, proposal, now)
            self._proposals.remove(workload.id)

    def _commit(self, workload: Workload, proposal: Proposal, now: float) -> None:
        try:
            if not self._robs_head(workload, proposal) and self._acceptor.accept(workload, proposal, now):
                report(Judged(workload.id, "accepted" if proposal.nodes else "provisioning"))
                self._accepted.append(workload.id)
                self._line.take(workload.id)
            else:
                report(Judged(workload.id, "conflict" if proposal.nodes else "outdated"))
                try_again(self._draft, self._settings, workload.id, now, failed=False)
        except TooLarge as error:
            report(Judged(workload.id, "refused"))
            self._draft.put(unsupported(workload.full_digest, self._state.offset, str(error)))

    def _robs_head(self, workload: Workload, proposal: Proposal) -> bool:
        """Whether it would take quota that work before it in its queue could have without evicting anybody.

        Work that is deferred, or has lower pod priority, cannot be waited for: it may be waiting for this very
        proposal. The flavor assigner leaves it quota, but for its first plan only, and may have counted on some that
        has gone since.
        """
        ledger, plan = self._ledger, proposal.plan
        if not (plan and workload.queued):
            return False
        for head in self._before(workload):
            if head.rank < workload.rank and head.id not in self._deferred.items:
                return False
            # One with no plan is about to be refused, and the next is then the head.
            if before := self._open_to(head):
                if not ledger.allows(workload, plan):
                    return False
                ledger.hold(workload, plan)
                after = self._open_to(head)
                ledger.release(workload.id)
                return not before <= after
        return False

    def _before(self, workload: Workload) -> Iterator[Workload]:
        """The ready work before it in its queue, in order, and only the first of any twins."""
        state = self._state
        if self._line.head(workload.cluster_queue) is not workload:
            line = (state.waiting[place.id] for place in self._line.queues.get(workload.cluster_queue, ()))
            yield from takewhile(lambda other: state.queues.precedes(other, workload), line)

    def _open_to(self, workload: Workload) -> set[str]:
        return {plan.name for plan in self._ledger.offer(workload).plans if not plan.victims}

    def _deferred_to(self, id: str) -> int | None:
        item = self._deferred.items.get(id)
        return item[1].deferred_to if item else None

    def _refusal(self, workload: Workload, proposal: Proposal) -> Refusal | None:
        if reason := self._placer.unsupported(workload.shape):
            return unsupported(workload.full_digest, self._state.offset, reason)
        refusal = proposal.refusal
        return refusal if refusal and refusal.id in (workload.digest, workload.full_digest) else None
