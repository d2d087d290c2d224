"""The binder's cycle."""

from collections.abc import Sequence

from moorage.binder.commit.proposals import Judge
from moorage.binder.lifecycle.admissions import Admissions
from moorage.binder.lifecycle.cleanup import Upkeep
from moorage.binder.lifecycle.nominated_pods import Preemptors
from moorage.binder.sync.bindings import Bindings
from moorage.binder.sync.evictions import Evictions
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.queue_status import Statuses
from moorage.binder.sync.waiting_reasons import Reports
from moorage.binder.sync.workloads import Jobs
from moorage.binder.transaction import Draft
from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.work import PolicyFailures, ToBinder
from moorage.events.writes import Written
from moorage.quota.ledger import Ledger
from moorage.runtime.core import Core, Step, earliest
from moorage.state.fold import State


class Binder(Core[ToBinder | Written]):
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

    def step(self, now: float, inbox: Sequence[ToBinder | Written]) -> Step:
        # 1. Catch up.
        self._placer.cluster.sync()
        self._ledger.sync(now)
        self._draft.folded()
        self._judge.hear([each for each in inbox if not isinstance(each, Written | PolicyFailures)])
        for message in inbox:
            if isinstance(message, Written):
                self._outbox.answer(message, now)
            elif isinstance(message, PolicyFailures):
                self._failures.hear(message.failures)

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
