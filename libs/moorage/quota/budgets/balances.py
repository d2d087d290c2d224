"""The part of a Ledger that answers for budgets.

What is left of a budget is its size, less what has been spent in this period, less what is committed. As running work
spends, its commitment falls by as much. So what is left rises only when work ends early, or when the budget renews.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.accounts import Held, held_by, milliseconds
from moorage.events.admissions import Admission
from moorage.events.audit import from_milliseconds
from moorage.events.decisions import Deficit, OverBudget
from moorage.events.reservations import Reservation
from moorage.model.budgets import SHORTEST, bounds
from moorage.quota.admission_filters import Wait
from moorage.quota.budgets.commitments import Commitments
from moorage.state.budgets.in_force import applied_to, limit_of, queues_of
from moorage.state.budgets.purse import Lack, Purse, Usage, least_of, priced
from moorage.state.budgets.spending import NOTHING, rate, spent
from moorage.state.fold import State
from moorage.state.pending_workload import Applied, PendingWorkload
from moorage.state.table import Index, Table

Amounts = dict[Applied, Fraction]


class _Reserved(NamedTuple):
    """What the limit of a Backfill queue's holder comes to."""

    holder: PendingWorkload
    reservation: Reservation
    amounts: Amounts


class Balances:
    def __init__(self, state: State) -> None:
        self.state = state
        self._edits = state.queue_budgets.follow()
        self._accounts = state.accounts.follow()
        # Its followers hear the id of each queue in which what is left may have changed, other than by a renewal.
        self.changed = Table[None]()
        # None while there is no budget, so that a cluster without any pays nothing.
        self.commitments: Commitments | None = None
        # In milliseconds.
        self.now = 0
        self._left: Amounts = {}
        # By holder, by ClusterQueue and holder, and in sum.
        self._reserved: dict[str, _Reserved] = {}
        self._reserved_in = Index[str, _Reserved]()
        self._kept: Amounts = {}
        # What each assumed plan comes to, and what admissions have grown by since the last sync. Then all in sum.
        self._assumed: dict[str, Amounts] = {}
        self._grown: list[Amounts] = []
        self._unlogged: Amounts = {}

    def sync(self, now: float) -> None:
        state, edited, accounts = self.state, self._edits.take(), self._accounts.take()
        if edited:
            self.commitments = Commitments(state, self.changed) if state.queue_budgets else None
        if self.commitments is None:
            return
        self.now = max(self.now, milliseconds(now))
        self.commitments.sync(self.now)
        self._left.clear()
        while self._grown:
            self._count(self._grown.pop(), -1)
        for id in edited | accounts:
            self.changed.put(id, None)
        for id in [*state.reservations, *(id for id in self._reserved if id not in state.reservations)]:
            self._reserve(id)

    def assume(self, workload: PendingWorkload, usage: Usage) -> None:
        self._assumed[workload.id] = amounts = _amounts(workload.budgets, priced(self.state, usage), workload.runs_for)
        self._count(amounts, 1)

    def forget(self, id: str) -> None:
        if id in self._assumed:
            self._count(self._assumed.pop(id), -1)

    def assume_growth(self, admission: Admission) -> None:
        """Call this when an admission that may have grown is put. It counts until the next sync."""
        if self.commitments:
            self._grown.append({key: more for key, more in self._growth(admission).items() if more})
            self._count(self._grown[-1], 1)

    def why_not_grown(self, admission: Admission) -> str:
        """Why its budgets do not cover what this version of an admission has beyond the log's, or ""."""
        for applied, more in self._growth(admission).items() if self.commitments else ():
            if more is None:
                return f"{applied.title} stops it: its workload has no limit on its run time"
            if more > self.left(applied) - self._unlogged.get(applied, 0):
                return f"what is left of {applied.title} does not cover it; {self._renewal(applied)}"
        return ""

    def spent(self, applied: Applied) -> Fraction:
        return spent(applied.budget, self.state.accounts.get(applied.queue), self._time(applied))

    def committed(self, applied: Applied) -> Fraction:
        running = self.commitments.of(applied, self._time(applied)) if self.commitments else NOTHING
        return running + self._kept.get(applied, 0)

    def left(self, applied: Applied) -> Fraction:
        """By the log alone. It is below 0 if the budget is overdrawn."""
        if applied not in self._left:
            self._left[applied] = applied.budget.size - self.spent(applied) - self.committed(applied)
        return self._left[applied]

    def left_for(self, applied: Applied, deficit: Deficit) -> Fraction:
        """What a refusal's deficit of this budget is to be compared with."""
        if deficit.measure == "renewed":
            return self._most_once_renewed(applied)
        return self.left(applied) + (self._kept.get(applied, 0) if deficit.measure == "unreserved" else 0)

    def renews_at(self, applied: Applied) -> int:
        return bounds(applied.budget.period, self._time(applied))[1]

    def purse(self, workload: PendingWorkload) -> Purse | None:
        """What the workload may take, beside the assumed plans of others. None if it is under no budget."""
        if not workload.budgets:
            return None
        reserved = self._reserved_in.members(workload.cluster_queue).values()
        own = [self._assumed.get(workload.id, {}), *(e.amounts for e in reserved if self._passes(workload, e.holder))]
        sums = {
            each: self.left(each) - self._unlogged.get(each, 0) + sum(some.get(each, 0) for some in own)
            for each in workload.budgets
        }
        return Purse(self.state, sums, workload.runs_for)

    def covers(self, workload: PendingWorkload, usage: Usage) -> bool:
        return (purse := self.purse(workload)) is None or purse.lack(usage) is None

    def wait(self, workload: PendingWorkload) -> Wait | None:
        """Why its budgets cover it on no flavors, not even with its fewest pods."""
        queue = self.state.cluster_queues.get(workload.cluster_queue) if workload.budgets else None
        if not (queue and (purse := self.purse(workload))):
            return None
        counts = [workload.min_count or each.size for each in workload.pod_sets]
        if not (lacks := purse.verdict(queue.spec, workload.pod_sets, counts).stopped):
            return None
        # The lacks of a budget that it could never meet say less than the others.
        told = [each for each in lacks if each.amount and each.amount <= each.applied.budget.size] or lacks
        over = replace(self.over_budget(workload, lacks), is_local=all(each.applied.is_local for each in told))
        return Wait("; ".join(self.reason(purse, each) for each in least_of(told)), over_budget=over)

    def reason(self, purse: Purse, lack: Lack) -> str:
        """It never quotes what is left, or every admission would rewrite every waiting Job's message."""
        if lack.amount is None or lack.amount > lack.applied.budget.size:
            return purse.why_never(lack)
        if lack.amount > self._most_once_renewed(lack.applied):
            return f"{purse.takes(lack)}, more than is left beside running work that has no limit on its run time"
        return f"{purse.takes(lack)}, more than is left; {self._renewal(lack.applied)}"

    def over_budget(self, workload: PendingWorkload, lacks: Sequence[Lack], flavors: Iterable[str] = ()) -> OverBudget:
        """What would make up any of these lacks. `flavors` are those that the workload cannot have meanwhile."""
        deficits, renewals = [], []
        reserved = self._reserved_in.members(workload.cluster_queue).values()
        is_bound = not any(self._passes(workload, each.holder) for each in reserved)
        for applied, amount in least_of(lacks):
            if amount is None or amount > applied.budget.size:
                continue
            position = workload.budgets.index(applied)
            deficits.append(Deficit(position, str(amount), "left" if is_bound else "unreserved"))
            if amount > self._most_once_renewed(applied):
                deficits.append(Deficit(position, str(amount), "renewed"))
            else:
                renewals.append(self.renews_at(applied) / 1000)
        return OverBudget(tuple(deficits), min(renewals, default=None), tuple(sorted(flavors)))

    def _time(self, applied: Applied) -> int:
        """The log's time, if this process's clock is behind it."""
        account = self.state.accounts.get(applied.queue)
        return max(self.now, account.at if account else 0)

    def _renewal(self, applied: Applied) -> str:
        return f"the budget renews at {from_milliseconds(self.renews_at(applied)):%Y-%m-%dT%H:%M:%SZ}"

    def _most_once_renewed(self, applied: Applied) -> Fraction:
        unlimited = self.commitments.sums(applied).unlimited if self.commitments else NOTHING
        return applied.budget.size - unlimited * SHORTEST[applied.budget.period]

    def _reserve(self, id: str) -> None:
        """A reservation with no time is no promise, and may last for ever, so it keeps no budget."""
        holder, reservation, old = self.state.pending.get(id), self.state.reservations.get(id), self._reserved.get(id)
        if old and old.holder is holder and old.reservation is reservation:
            return
        if old:
            self._reserved_in.discard(self._reserved.pop(id).holder.cluster_queue, id)
            self._keep(old.amounts, -1)
        if reservation and reservation.at is not None and holder and holder.budgets:
            amounts = _amounts(holder.budgets, held_by(reservation.grants), holder.runs_for)
            self._reserved[id] = _Reserved(holder, reservation, amounts)
            self._reserved_in.add(holder.cluster_queue, id, self._reserved[id])
            self._keep(amounts, 1)

    def _keep(self, amounts: Amounts, sign: int) -> None:
        _add(self._kept, amounts, sign)
        for applied in amounts:
            self.changed.put(applied.queue, None)

    def _passes(self, workload: PendingWorkload, holder: PendingWorkload) -> bool:
        """Whether it may take what is kept for the holder: as the holder, as its preemptor, or as that is assumed."""
        queue = self.state.cluster_queues.get(workload.cluster_queue)
        preempts = queue is not None and queue.spec.preemption.within_cluster_queue != "Never"
        return (
            (preempts and holder.priority < workload.priority) or holder.id == workload.id or holder.id in self._assumed
        )

    def _growth(self, admission: Admission) -> dict[Applied, Fraction | None]:
        """By budget, what the growth will spend. None stands for no end."""
        state = self.state
        logged = state.admissions[admission.id]
        if logged.grants is admission.grants or not (budgets := applied_to(state, *queues_of(admission))):
            return {}
        before, after = held_by(logged.grants), held_by(admission.grants)
        length, end = limit_of(state, state.workloads[admission.id], admission)
        left = max(end - self.now, 0) if end else length
        rates = ((each, rate(each.budget, after) - rate(each.budget, before)) for each in budgets)
        return {each: None if left == inf else more * int(left) for each, more in rates if more > 0 and left}

    def _count(self, amounts: Amounts, sign: int) -> None:
        _add(self._unlogged, amounts, sign)


def _add(sums: Amounts, amounts: Amounts, sign: int) -> None:
    """A sum of 0 is dropped, since its queue may have gone."""
    for applied, amount in amounts.items():
        if total := sums.pop(applied, 0) + sign * amount:
            sums[applied] = total


def _amounts(budgets: Iterable[Applied], held: tuple[Held, ...], length: float) -> Amounts:
    """Work with no limit gets only flavors on which it takes nothing of its budgets."""
    return {each: rate(each.budget, held) * int(length) for each in budgets} if length < inf else {}
