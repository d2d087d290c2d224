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
from moorage.binder.sync.controllers import Controllers
from moorage.binder.sync.denials import Denials
from moorage.binder.sync.evictions import Evictions
from moorage.binder.sync.kept_nodes import KeptNodes
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.queue_status import QueueStatuses
from moorage.binder.sync.request_objects import RequestObjects
from moorage.binder.sync.waiting_reasons import WaitingReasons
from moorage.binder.sync.warnings import Warnings
from moorage.binder.timers import first_due
from moorage.binder.transaction import Transaction
from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.work import Awaited, Deferred, Estimates, PolicyFailures, Proposal, Refused, ToBinder
from moorage.events.writes import Written
from moorage.quota.ledger import Ledger
from moorage.runtime.core import Core, Step
from moorage.state.fold import State

_ANSWERS = Proposal, Refused, Deferred, Awaited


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
        self._claim_users = users = ClaimUsers(state)
        self._cleanup = cleanup = Cleanup(state, users, txn)
        nominated = NominatedPods(state, settings, placer, txn)
        denials = Denials(state, settings.queueing, outbox, txn)
        bindings = Bindings(state, settings, placer, users, outbox, txn)
        evictions, claims = Evictions(state, settings, outbox, txn), ClaimRelease(state, users, outbox, txn)
        controllers = Controllers(state, outbox, denials.start_denied)
        reasons = WaitingReasons(state, ledger, outbox, admissions.notes)
        requests = RequestObjects(state, outbox, admissions.request_errors)
        kept = KeptNodes(state, outbox)
        # Earlier parts get to write to Kubernetes first.
        deciding = cleanup, admissions, denials, nominated
        acting = bindings, controllers, evictions, claims, requests
        self._parts = [each.advance for each in (*deciding, *acting, kept, reasons)]
        self._timers = [each.timers for each in (*deciding, bindings, evictions, claims, kept, reasons)]
        self._timers += [each.retries for each in (controllers, claims, requests, kept, reasons)]
        self._timers += admissions.overdue_timers, cleanup.refusal_timers, self._proposals.backfill.timers
        self._timers += self._books.timers, self._proposals.over_budget.timers
        # In a simulation nobody reads a status or an Event.
        self._statuses: QueueStatuses | None = None
        if settings.observed:
            accounts = AccountStatus(state, ledger.budgets)
            self._statuses = statuses = QueueStatuses(state, ledger, outbox, accounts)
            self._parts += (
                statuses.advance,
                Warnings(state, outbox).advance,
                ContestedPools(placer.cluster, outbox).advance,
            )
            self._timers += statuses.timers, statuses.retries, accounts.timers

    def step(self, now: float, inbox: Sequence[ToBinder | Written]) -> Step:
        # 1. Catch up with the log and with the messages that have come.
        self._placer.cluster.sync()
        self._ledger.sync(now)
        self._txn.folded()
        self._admissions.folded()
        self._claim_users.sync()
        self._proposals.receive([each for each in inbox if isinstance(each, _ANSWERS)])
        for message in inbox:
            if isinstance(message, Written):
                self._outbox.answer(message, now)
            elif self._statuses and isinstance(message, PolicyFailures):
                self._statuses.failures.receive(message.failures)
            elif self._statuses and isinstance(message, Estimates):
                self._statuses.listings.receive(message)

        # 2. Note overdue pods, and adopt the running work and the spending that the log does not know. That must be
        # committed before anything else is done, or the work would be stopped, or its quota or budget given away.
        if not (self._admissions.catch_up(now) or self._books.catch_up(now)):
            # 3. Act on earlier commits.
            if self._statuses:
                self._statuses.send_copies(now)
            for advance in self._parts:
                advance(now)

            # 4. Commit new decisions.
            if not self._admissions.has_found_stuck:
                self._proposals.decide(now)

        records = self._books.with_accounts(self._txn.take(), now)
        can_wait = bool(records) and all(map(self._cleanup.can_wait, records))
        return Step(records=records, can_wait=can_wait, writes=self._outbox.take(), wake_at=first_due(self._timers))
