"""Keeps each queue's Account, in the same transaction as every change to what its admissions hold.

An account is billed for what it held since it was last written, and is then given what is held now. Accounts are kept
from when the cluster first has a budget, and for all its queues, so that a budget that is added later finds its period
counted already.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from moorage.binder.transaction import Transaction
from moorage.events.accounts import Account, Held, held_by, milliseconds
from moorage.events.admissions import Admission
from moorage.model.meta import qualified
from moorage.model.prices import DAY
from moorage.state.budgets.in_force import in_milliseconds, limit_of, queues_of
from moorage.state.budgets.spending import billed
from moorage.state.fold import State
from moorage.state.lifecycle import is_reservation
from moorage.state.limits import runs_for
from moorage.state.table import Index

# A limit beyond this, in milliseconds since 1970, is as good as none.
_NEVER = 2**46
# With fewer runs than this, it is cheap to look whether the last one with no limit has gone.
_FEW = 64


class _Run(NamedTuple):
    """An admission that is being billed. Times are in milliseconds."""

    queues: tuple[str, str]
    held: tuple[Held, ...]
    at: int
    end: float


class Accounts:
    def __init__(self, state: State, txn: Transaction) -> None:
        self._state = state
        self._txn = txn
        self._budgets, self._local_queues = state.queue_budgets.follow(), state.local_queues.follow()
        self.is_open = False
        self._runs: dict[str, _Run] = {}
        # Both are by the id of a queue. Amounts are by flavor, resource and price.
        self._by_queue = Index[str, _Run]()
        self._held: dict[str, Counter[tuple[str, str, str]]] = {}
        self._swept = 0

    def catch_up(self, saved: Iterable[Account], now: int) -> None:
        """`saved` are the copies that are newer than the log. Call it once running work has been adopted."""
        state, edited = self._state, self._budgets.take() | self._local_queues.take()
        copies = {each.id: each for each in saved}
        if not self.is_open and (state.queue_budgets or state.accounts or copies):
            self.is_open = True
            for admission in state.admissions.values():
                self._replace(admission.id, self._run(admission))
            for id in {*state.accounts, *self._by_queue} - copies.keys():
                self._resume(id, now)
        if copies:
            ended = self._ended_unseen()
            for copy in copies.values():
                self._restore(copy, ended.members(copy.id).values(), now)
        for id in edited | dict.fromkeys(copies) if self.is_open else ():
            self._remember_budgets(id, now)

    def settle(self, changed: Mapping[str, Admission | None], now: int) -> None:
        """Takes the admissions that this step puts and deletes."""
        if not self.is_open:
            return
        added: dict[str, list[_Run]] = {}
        for id, admission in changed.items():
            old, new = self._runs.get(id), self._run(admission) if admission else None
            if (old and old[:3]) == (new and new[:3]):
                continue
            self._replace(id, new)
            for queue in (queue for run in (old, new) if run for queue in run.queues):
                added.setdefault(queue, [])
            for queue in new.queues if new and not (old and old.at == new.at) else ():
                added[queue].append(self._runs[id])
        for queue, runs in added.items():
            self._put(self._advanced(self._account(queue), now), runs, now)
        if now // DAY > self._swept:
            self._swept = now // DAY
            self._sweep(now)

    def _resume(self, id: str, now: int) -> None:
        """The log has this account whole, but may have admissions that were adopted, or ended, since it was written."""
        account = self._account(id)
        unseen = [run for run in self._by_queue.members(id).values() if run.at > account.at]
        if unseen or account.held != self._holding(id):
            self._put(self._advanced(account, now), unseen, now)

    def _restore(self, copy: Account, ended: Iterable[_Run], now: int) -> None:
        """Nobody knows when the work ended that has gone since the copy was made, so it is billed until now.

        That stops at its limit. From there on, only the work that is known to run is billed.
        """
        now, workloads = max(now, copy.at), self._state.workloads
        cut = now if copy.until is None else min(max(copy.until, copy.at), now)
        account, runs = billed(copy, copy.held, copy.at, cut, now), self._by_queue.members(copy.id)
        for id, run in runs.items() if copy.held else ():
            if run.at <= copy.at and not workloads[id].kind.has_run(workloads[id]):
                account = billed(account, run.held, cut, now, now)
        for run in ended:
            if run.at > copy.at:
                account = billed(account, run.held, run.at, int(min(run.end, now)), now)
        self._put(account, [run for run in runs.values() if run.at > copy.at], now)

    def _ended_unseen(self) -> Index[str, _Run]:
        """By queue, the work that has a stamp but no admission. It may have run wholly since the copy was made."""
        ended = Index[str, _Run]()
        for workload in self._state.workloads.values():
            stamps = () if workload.admission else (each.stamp for each in workload.objects)
            if stamp := max(filter(None, stamps), key=lambda each: each.at, default=None):
                shape, at = workload.object.shape, milliseconds(stamp.at)
                queues = stamp.cluster_queue, qualified(shape.namespace, shape.local_queue)
                end = at + in_milliseconds(runs_for(workload, stamp.default_seconds, 0.0))
                for queue in queues:
                    ended.add(queue, workload.id, _Run(queues, held_by(stamp.grants), at, end))
        return ended

    def _remember_budgets(self, id: str, now: int) -> None:
        """So that they outlast their LocalQueue. A queue with a budget has an account even before it spends."""
        account, local = self._account(id), self._state.local_queues.get(id)
        changed = account
        if local and (local.spec.budgets is not None or local.object.uid == account.stated_by):
            budgets = local.spec.budgets or ()
            stated_by = local.object.uid if budgets else ""
            home = local.spec.cluster_queue if budgets else ""
            changed = replace(account, budgets=budgets, stated_by=stated_by, cluster_queue=home)
        if changed != account or (id in self._state.queue_budgets and not self._txn.get(Account, id)):
            self._put(self._advanced(changed, now), (), now)

    def _sweep(self, now: int) -> None:
        for id in self._state.accounts.keys() - self._state.queue_budgets.keys():
            if (account := self._txn.get(Account, id)) and not (account.held or self._advanced(account, now).spent):
                self._txn.delete(Account, id)

    def _account(self, id: str) -> Account:
        return self._txn.get(Account, id) or Account(id=id, at=0)

    def _advanced(self, account: Account, now: int) -> Account:
        now = max(now, account.at)
        return billed(account, account.held, account.at, now, now)

    def _put(self, account: Account, added: Iterable[_Run], now: int) -> None:
        """`account` has been billed up to now. Added work that was adopted is billed back to its admission."""
        until = inf if account.until is None else account.until
        for run in added:
            until = max(until, run.end)
            if run.at < now:
                account = billed(account, run.held, run.at, now, account.at)
        held = self._holding(account.id)
        if held and until == inf and len(runs := self._by_queue.members(account.id)) < _FEW:
            until = max(run.end for run in runs.values())
        self._txn.put(replace(account, held=held, until=0 if not held else None if until > _NEVER else int(until)))

    def _holding(self, queue: str) -> tuple[Held, ...]:
        amounts = sorted(self._held.get(queue, {}).items())
        return tuple(Held(flavor, resource, amount, price) for (flavor, resource, price), amount in amounts)

    def _run(self, admission: Admission) -> _Run | None:
        if is_reservation(admission):
            return None
        workload = self._state.workloads.get(admission.id)
        end = limit_of(self._state, workload, admission).end if workload else 0
        return _Run(queues_of(admission), held_by(admission.grants), milliseconds(admission.at), end)

    def _replace(self, id: str, new: _Run | None) -> None:
        old = self._runs.pop(id, None)
        for run, sign in (old, -1), (new, 1):
            for queue in run.queues if run else ():
                assert run
                amounts = self._held.pop(queue, Counter())
                for each in run.held:
                    amounts[each.flavor, each.resource, each.price] += sign * each.amount
                if amounts := +amounts:
                    self._held[queue] = amounts
                if sign > 0:
                    self._by_queue.add(queue, id, run)
                else:
                    self._by_queue.discard(queue, id)
        if new:
            self._runs[id] = new
