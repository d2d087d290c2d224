"""A copy of what is left of each budget, which estimates can play forward through later periods."""

from fractions import Fraction
from math import inf

from moorage.events.accounts import milliseconds
from moorage.events.work import Plan
from moorage.model.budgets import bounds
from moorage.quota.budgets.balances import Balances
from moorage.quota.ledger import usage_by
from moorage.state.budgets.in_force import applied_to
from moorage.state.budgets.purse import priced
from moorage.state.budgets.spending import NOTHING, rate
from moorage.state.pending_workload import Applied, PendingWorkload

# No start is foreseen further ahead than this, in milliseconds.
_HORIZON = 400 * 86_400_000


class FutureBudgets:
    """All work is taken to run to its limit. Times are in seconds. It is false if there is no budget."""

    def __init__(self, balances: Balances) -> None:
        self._state, self._now = balances.state, balances.now
        everyone = (each for id in self._state.queue_budgets for each in applied_to(self._state, id, ""))
        # By budget and the start of a period, how much is taken in that period.
        self._taken: dict[Applied, dict[int, Fraction]] = {
            each: {self._period(each, self._now)[0]: each.budget.size - balances.left(each)} for each in everyone
        }
        # By budget and amount: no time from the first up to the second has that much left.
        self._passed: dict[tuple[Applied, Fraction], tuple[int, int]] = {}
        for budgets, held, (length, end) in balances.commitments.runs() if balances.commitments else ():
            for each in budgets:
                renews = self._period(each, self._now)[1]
                self._take(each, rate(each.budget, held), renews, end or self._now + length)

    def __bool__(self) -> bool:
        return bool(self._taken)

    def covered_from(self, workload: PendingWorkload, plan: Plan, at: float) -> float:
        """`at` if its budgets cover the plan then, or else the first renewal at which they do. It may be infinite."""
        rates = self._rates(workload, plan)
        if not rates or at == inf:
            return at
        if workload.runs_for == inf:
            return inf
        first = time = max(milliseconds(at), self._now)
        while time < self._now + _HORIZON:
            later = max(self._first(each, value * int(workload.runs_for), time) for each, value in rates.items())
            if later == time:
                return at if time == first else time / 1000
            time = later
        return inf

    def commit(self, workload: PendingWorkload, plan: Plan, at: float) -> None:
        """Takes its whole limit, as an admission at that time would."""
        for applied, value in self._rates(workload, plan).items() if at < inf else ():
            start = max(milliseconds(at), self._now)
            self._take(applied, value, start, start + workload.runs_for)

    def _rates(self, workload: PendingWorkload, plan: Plan) -> dict[Applied, Fraction]:
        held = priced(self._state, usage_by(workload, plan)) if workload.budgets else ()
        return {each: value for each in workload.budgets if each in self._taken and (value := rate(each.budget, held))}

    def _first(self, applied: Applied, amount: Fraction, time: int) -> int:
        since, until = self._passed.get((applied, amount), (time, time))
        since, time = (since, until) if since <= time <= until else (time, time)
        most, taken = applied.budget.size - amount, self._taken[applied]
        while time < self._now + _HORIZON and taken.get(self._period(applied, time)[0], NOTHING) > most:
            time = self._period(applied, time)[1]
        self._passed[applied, amount] = since, time
        return time

    def _take(self, applied: Applied, value: Fraction, start: int, end: float) -> None:
        """Each period that a run reaches into has all the rest of that run committed."""
        taken = self._taken[applied]
        while value and start < min(end, self._now + _HORIZON):
            since, renews = self._period(applied, start)
            taken[since] = taken.get(since, NOTHING) + value * ((renews if end == inf else int(end)) - start)
            start = renews

    @staticmethod
    def _period(applied: Applied, time: int) -> tuple[int, int]:
        return bounds(applied.budget.period, time)
