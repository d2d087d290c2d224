"""The binder's cycle."""

from collections.abc import Sequence

from moorage.binder.commit.proposals import Proposals
from moorage.binder.lifecycle.admissions import Admissions
from moorage.binder.lifecycle.bookkeeping import Bookkeeping
from moorage.binder.lifecycle.claim_users import ClaimUsers
from moorage.binder.lifecycle.cleanup import Cleanup
from moorage.binder.lifecycle.nominated_pods import NominatedPods
from moorage.binder.sync.account_status import AccountStatus
from moorage.binder.sync.bindings import Bindings
from moorage.binder.sync.claim_release import ClaimRelease
from moorage.binder.sync.contested_pools import ContestedPools
from moorage.binder.sync.denials import Denials
from moorage.binder.sync.evictions import Evictions
from moorage.binder.sync.kept_nodes import KeptNodes
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.queue_status import QueueStatuses
from moorage.binder.sync.request_objects import RequestObjects
from moorage.binder.sync.waiting_reasons import WaitingReasons
from moorage.binder.sync.warnings import Warnings
from moorage.binder.sync.workloads import Controllers
from moorage.binder.transaction import Transaction
from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.work import Estimates, PolicyFailures, ToBinder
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
        self._txn = txn = Transaction(state, placer.cluster)
        self._outbox = outbox = Outbox(settings)
        self._proposals = Proposals(state, settings, placer, ledger, txn)
        self._admissions = admissions = Admissions(state, settings, placer, ledger, txn)
        self._books = Bookkeeping(state, settings.queueing, txn)
        accounts = AccountStatus(state, ledger.budgets, observed=settings.observed)
        self._claim_users = users = ClaimUsers(state)
        cleanup, nominated = Cleanup(state, users, txn), NominatedPods(state, settings, placer, txn)
        denials = Denials(state, settings.queueing, outbox, txn)
        bindings = Bindings(state, settings, placer, users, outbox, txn)
        evictions, claims = Evictions(state, settings, outbox, txn), ClaimRelease(state, users, outbox, txn)
        controllers = Controllers(state, outbox, denials.start_denied)
        reasons, statuses = (
            WaitingReasons(state, ledger, outbox, admissions.notes),
            QueueStatuses(state, ledger, outbox, accounts, observed=settings.observed),
        )
        requests = RequestObjects(state, outbox, admissions.request_errors)
        kept, warnings = KeptNodes(state, outbox), Warnings(state, outbox)
        self._failures, self._listings = statuses.failures, statuses.listings
        self._send_copies = statuses.send_copies
        # Earlier parts get to write to Kubernetes first.
        deciding = cleanup, admissions, denials, nominated
        acting = bindings, controllers, evictions, claims, requests
        self._parts = *deciding, *acting, kept, reasons, statuses, warnings, ContestedPools(placer.cluster, outbox)
        self._timers = [each.timers for each in (*deciding, bindings, evictions, claims, kept, reasons, statuses)]
        self._timers += [each.retries for each in (controllers, claims, requests, kept, reasons, statuses)]
        self._timers += admissions.overdue_timers, cleanup.refusal_timers, self._proposals.backfill.timers
        self._timers += self._books.timers, accounts.timers, self._proposals.over_budget.timers

    def step(self, now: float, inbox: Sequence[ToBinder | Written]) -> Step:
        # 1. Catch up with the log and with the messages that have come.
        self._placer.cluster.sync()
        self._ledger.sync(now)
        self._txn.folded()
        self._claim_users.sync()
        self._proposals.receive([each for each in inbox if not isinstance(each, Written | PolicyFailures | Estimates)])
        for message in inbox:
            if isinstance(message, Written):
                self._outbox.answer(message, now)
            elif isinstance(message, PolicyFailures):
                self._failures.receive(message.failures)
            elif isinstance(message, Estimates):
                self._listings.receive(message)

        # 2. Note overdue pods, and adopt the running work and the spending that the log does not know. That must be
        # committed before anything else is done, or the work would be stopped, or its quota or budget given away.
        if not (self._admissions.catch_up(now) or self._books.catch_up(now)):
            # 3. Act on earlier commits.
            self._send_copies(now)
            for part in self._parts:
                part.advance(now)

            # 4. Commit new decisions.
            self._proposals.decide(now)

        records = self._books.with_accounts(self._txn.take(), now)
        wake_at = earliest(*(each.next for each in self._timers))
        return Step(records=records, writes=self._outbox.take(), wake_at=wake_at)
