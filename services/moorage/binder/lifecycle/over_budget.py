"""Clears the refusals that a budget had a part in, when it is refunded or renews.

A refund has room for few, while thousands may wait. So of the classes that what is left would cover, only the first in
order is cleared, and the next once that one has been answered. A renewal clears them all, to be told of the next.
"""

from fractions import Fraction
from typing import NamedTuple, cast

from moorage.binder.lifecycle.waiting_classes import WaitingClasses
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.events.admissions import usage_of
from moorage.events.decisions import Deficit
from moorage.quota.budgets.balances import Balances
from moorage.state.fold import State
from moorage.state.pending_workload import Applied
from moorage.state.ready import ReadyQueue
from moorage.state.table import Index
from moorage.state.waking.size_index import Entry, Size, SizeIndex


class _Group(NamedTuple):
    """Classes that are in one order, and wait for the same sum."""

    applied: Applied
    # With no amount.
    deficit: Deficit
    ordered_local_queue: str


class OverBudgetClasses(WaitingClasses):
    def __init__(self, state: State, balances: Balances, txn: Transaction, ready: ReadyQueue) -> None:
        super().__init__(state, txn, ready)
        self._balances = balances
        self._changes = balances.changed.follow()
        # By the id of the budget's queue.
        self._groups: dict[str, dict[_Group, SizeIndex]] = {}
        # Both are about the classes in those groups: their entries by class key, and their keys by first workload.
        self._entries: dict[str, list[tuple[_Group, Entry]]] = {}
        self._class_keys: dict[str, str] = {}
        # By group, the classes that were cleared from it and may not be answered yet.
        self._cleared = Index[_Group, None]()
        self.timers = Timers()

    def advance(self, now: float) -> bool:
        """Returns whether it has cleared any refusal."""
        state, self._has_cleared = self._state, False
        class_keys, ids, queues = self._refusals.take(), self._pending.take(), self._changes.take()
        if not (state.queue_budgets or self._entries):
            return False
        for id in ids:
            if id in self._class_keys:
                class_keys[self._class_keys.pop(id)] = None
            if (workload := state.pending.get(id)) and workload.class_key in self._entries:
                class_keys[workload.class_key] = None
        groups = dict.fromkeys(self._cleared)
        for class_key in class_keys:
            self._remove(class_key)
            groups |= self._add(class_key)
        for class_key in self.timers.take_due(now):
            self._clear(class_key)
        groups |= {group: None for queue in queues for group in self._groups.get(queue, ())}
        for group in groups:
            self._clear_next(group)
        for reservation in state.reservations.values():
            # Work that could preempt the holder, or that has overrun, may have spent what was kept for it.
            holder = state.pending.get(reservation.id) if reservation.cluster_queue in queues else None
            if holder and not self._balances.covers(holder, usage_of(reservation.grants)):
                self._clear(holder.class_key)
        return self._has_cleared

    def _clear_next(self, group: _Group) -> None:
        waiting = list(filter(None, map(self._unanswered, self._cleared.pop(group, ()))))
        index = self._groups.get(group.applied.queue, {}).get(group)
        if not index:
            return
        for workload in waiting:
            self._cleared.add(group, workload.class_key, None)
        left = self._balances.left_for(group.applied, group.deficit)
        index.reconsider()
        first = index.first(lambda size, _: size[0] <= left)
        if first and all(first.order < each.queue_order for each in waiting):
            self._clear(first.workload.class_key)
            self._cleared.add(group, first.workload.class_key, None)

    def _clear(self, class_key: str) -> None:
        self._remove(class_key)
        super()._clear(class_key)

    def _add(self, class_key: str) -> dict[_Group, None]:
        refusal = self._state.refusals.get(class_key)
        over = refusal.over_budget if refusal and (refusal.eased or not refusal.cleared) else None
        if not (over and (workload := self._first_of(class_key))):
            return {}
        entries = self._entries[class_key] = []
        self._class_keys[workload.id] = class_key
        for each in (each for each in over.deficits if each.budget < len(workload.budgets)):
            group = _Group(workload.budgets[each.budget], Deficit(0, "0", each.measure), workload.ordered_local_queue)
            entries.append(
                (group, entry := Entry(workload.queue_order, cast(Size, (Fraction(each.amount),)), workload))
            )
            self._groups.setdefault(group.applied.queue, {}).setdefault(group, SizeIndex()).add(entry)
        if over.renews_at is not None:
            self.timers.set(class_key, over.renews_at)
        return {group: None for group, _ in entries}

    def _remove(self, class_key: str) -> None:
        self.timers.cancel(class_key)
        for group, entry in self._entries.pop(class_key, ()):
            groups = self._groups[group.applied.queue]
            groups[group].remove(entry)
            if not groups[group]:
                del groups[group]
            if not groups:
                del self._groups[group.applied.queue]
