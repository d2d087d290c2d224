"""The binder's cycle."""

from collections.abc import Sequence

from moorage.binder.admissions import Admissions
from moorage.binder.bindings import Bindings
from moorage.binder.draft import Draft
from moorage.binder.evictions import Evictions
from moorage.binder.jobs import Jobs
from moorage.binder.judge import Judge
from moorage.binder.outbox import Outbox
from moorage.binder.preemptors import Preemptors
from moorage.binder.reports import Reports
from moorage.binder.statuses import Statuses
from moorage.binder.upkeep import Upkeep
from moorage.events.work import Proposal
from moorage.events.writes import Written
from moorage.quota.ledger import Ledger
from moorage.runtime.core import Core, Step, earliest
from moorage.runtime.placing import placer_for
from moorage.runtime.settings import Settings
from moorage.state.fold import State


class Binder(Core[Proposal | Written]):
    name = "binder"
    writer = "binder"
    listens = "proposals"

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._placer = placer = placer_for(state, settings, seed)
        self._ledger = ledger = Ledger(state, settings.queueing)
        self._draft = draft = Draft(state, placer.cluster)
        self._outbox = outbox = Outbox(settings)
        self._judge = Judge(state, settings, placer, ledger, draft)
        self._admissions = Admissions(state, settings, placer, ledger, draft)
        self._upkeep = Upkeep(state, draft)
        preemptors = Preemptors(state, settings, placer, draft)
        bindings = Bindings(state, settings, placer, outbox, draft)
        jobs, evictions = Jobs(state, outbox), Evictions(state, outbox, draft)
        reports, statuses = Reports(state, outbox, self._admissions.notes), Statuses(state, ledger, outbox)
        self._failures = statuses.failures
        # In the order in which they get to write to Kubernetes.
        self._parts = self._admissions, preemptors, bindings, jobs, evictions, reports, statuses
        with_alarms = self._upkeep, self._admissions, preemptors, bindings, evictions, reports, statuses
        self._alarms = [each.alarms for each in (*with_alarms, jobs.errands, reports.errands, statuses.errands)]
        self._alarms.append(self._upkeep.lapses)

    def step(self, now: float, inbox: Sequence[Proposal | Written]) -> Step:
        # 1. Catch up.
        self._placer.cluster.sync()
        self._ledger.sync(now)
        self._draft.folded()
        proposals = [message for message in inbox if isinstance(message, Proposal)]
        self._judge.hear(proposals)
        self._failures.hear(failure for proposal in proposals for failure in proposal.failures)
        for message in inbox:
            if isinstance(message, Written):
                self._outbox.answer(message, now)

        # 2. Work that is running unknown to the log goes on it first, before it is stopped or its quota given away.
        if not self._admissions.adopt(now):
            # 3. Drop what is done with, and act on earlier commits.
            self._upkeep.advance(now)
            for part in self._parts:
                part.advance(now)
            # 4. Decide.
            self._judge.decide(now)

        wake_at = earliest(*(each.next for each in self._alarms))
        return Step(records=self._draft.take(), writes=self._outbox.take(), wake_at=wake_at)
