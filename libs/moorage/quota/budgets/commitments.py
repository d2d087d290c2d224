"""What admitted work will still spend of each budget if it runs to its limit. Times are in milliseconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from typing import NamedTuple

from sortedcontainers import SortedList

from moorage.events.accounts import Held, held_by
from moorage.model.budgets import bounds
from moorage.state.budgets.in_force import Limit, applied_to, limit_of, queues_of
from moorage.state.budgets.spending import NOTHING, rate
from moorage.state.fold import State
from moorage.state.pending_workload import Applied
from moorage.state.table import Table


class Run(NamedTuple):
    budgets: tuple[Applied, ...]
    held: tuple[Held, ...]
    limit: Limit


@dataclass(slots=True)
class Sums:
    """The runs under one budget. Summing them like this makes a question cost the same however many there are."""

    # Of the runs that have started and have time left: their rates, and their rates times their ends.
    rates: Fraction = NOTHING
    ends: Fraction = NOTHING
    # The whole limits of those that have yet to start.
    waiting: Fraction = NOTHING
    # The rates of those that have no limit, since they began before the budget did.
    unlimited: Fraction = NOTHING


class Commitments:
    """`changed` is told the id of each queue whose commitments change other than by the passing of time."""

    def __init__(self, state: State, changed: Table[None]) -> None:
        self._state = state
        self._changed = changed
        self._workloads = state.workloads.follow()
        # Most workloads may be pending, so the first sync looks at the admissions only.
        self._workloads.take()
        self._unseen = dict.fromkeys(state.admissions)
        self._runs: dict[str, Run] = {}
        self._by_end: SortedList[tuple[float, str]] = SortedList()
        self._sums: dict[Applied, Sums] = {}

    def sync(self, now: int) -> None:
        changed, self._unseen = self._unseen | self._workloads.take(), {}
        for id in changed:
            if (run := self._run(id, now)) != self._runs.get(id):
                self._remove(id)
                if run:
                    self._runs[id] = run
                    self._count(id, 1)
        while self._by_end and self._by_end[0][0] <= now:
            self._remove(self._by_end[0][1])

    def of(self, applied: Applied, now: int) -> Fraction:
        """Work with no limit is taken to run until the budget renews."""
        sums = self.sums(applied)
        unlimited = sums.unlimited and sums.unlimited * (bounds(applied.budget.period, now)[1] - now)
        return max(sums.ends - sums.rates * now, NOTHING) + sums.waiting + unlimited

    def sums(self, applied: Applied) -> Sums:
        return self._sums.get(applied) or Sums()

    def runs(self) -> Iterator[Run]:
        return iter(self._runs.values())

    def _run(self, id: str, now: int) -> Run | None:
        state, admission = self._state, self._state.admissions.get(id)
        if not (admission and (budgets := applied_to(state, *queues_of(admission)))):
            return None
        limit = limit_of(state, state.workloads[id], admission)
        return None if 0 < limit.end <= now else Run(budgets, held_by(admission.grants), limit)

    def _remove(self, id: str) -> None:
        if id in self._runs:
            self._count(id, -1)
            del self._runs[id]

    def _count(self, id: str, sign: int) -> None:
        budgets, held, (length, end) = self._runs[id]
        if 0 < end < inf:
            (self._by_end.add if sign > 0 else self._by_end.remove)((end, id))
        for applied in budgets:
            sums, each = self._sums.setdefault(applied, Sums()), sign * rate(applied.budget, held)
            self._changed.put(applied.queue, None)
            if length == inf:
                sums.unlimited += each
            elif end:
                sums.rates += each
                sums.ends += each * int(end)
            else:
                sums.waiting += each * int(length)
