"""Joins the accounts and the decayed usage to the binder's cycle."""

from typing import cast

from moorage.binder.lifecycle.accounts import Accounts
from moorage.binder.lifecycle.consumption import Consumption
from moorage.binder.transaction import Transaction
from moorage.events.accounts import Account, Consumed, milliseconds
from moorage.events.admissions import Admission
from moorage.events.records import Record, tag
from moorage.model.queueing import Queueing
from moorage.state.budgets.copies import newer_than_log
from moorage.state.fold import State

_ADMISSION = tag(Admission)


class Bookkeeping:
    def __init__(self, state: State, queueing: Queueing, txn: Transaction) -> None:
        self._state = state
        self._txn = txn
        self._saved = state.saved.follow()
        self._accounts = Accounts(state, txn)
        self._consumption = Consumption(state, queueing.admission_fair_sharing, txn)
        self.timers = self._consumption.timers

    def catch_up(self, now: float) -> bool:
        """Takes in what the log has lost, and samples usage. If it returns True, that must be committed first."""
        state, before = self._state, self._txn.offset
        accounts: list[Account] = []
        consumed: list[Consumed] = []
        if changed := self._saved.take():
            saved = filter(None, map(state.saved.get, changed))
            rows = sorted((row for each in saved for row in newer_than_log(state, each.text)), key=lambda row: row.at)
            accounts += (row for row in rows if isinstance(row, Account))
            consumed += (row for row in rows if isinstance(row, Consumed))
        self._accounts.catch_up(accounts, at := milliseconds(now))
        self._consumption.catch_up(consumed, at)
        return self._txn.offset > before

    def with_accounts(self, records: list[Record], now: float) -> list[Record]:
        """A step's records, after those that account for its admissions. No reader then sees work go unbilled."""
        if not (records and (self._accounts.is_open or self._state.samples)):
            return records
        changed = {each.id: cast("Admission | None", each.fact) for each in records if each.tag == _ADMISSION}
        self._accounts.settle(changed, milliseconds(now))
        self._consumption.settle(changed, milliseconds(now))
        return self._txn.take() + records
