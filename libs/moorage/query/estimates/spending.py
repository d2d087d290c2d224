"""What is left of the budgets during a playout. No refund is counted on, so work waits for the renewal."""

from msgspec.structs import replace

from moorage.events.accounts import milliseconds
from moorage.events.work import Plan
from moorage.model.budgets import bounds
from moorage.query.estimates.demands import Demand
from moorage.quota.future_budgets import FutureBudgets
from moorage.state.pending_workload import PendingWorkload


class Spending:
    def __init__(self, budgets: FutureBudgets) -> None:
        self._budgets = budgets
        # By workload, until when its limit is committed already, as a holder's is and a victim's.
        self._committed: dict[str, float] = {}

    def covered_from(self, workload: PendingWorkload, plan: Plan, now: float) -> float:
        is_paid = not workload.budgets or self._committed.get(workload.id, 0) > now
        return now if is_paid else self._budgets.covered_from(workload, plan, now)

    def first_covered(self, workload: PendingWorkload, demand: Demand, now: float) -> float:
        """On any of its flavors, with as few pods as it can start with."""
        return min(self.covered_from(workload, each.plan, now) for each in demand.smallest)

    def is_stopped_locally(self, workload: PendingWorkload, demand: Demand, now: float) -> bool:
        """For work that is not covered. True if its ClusterQueue's budgets alone would cover it."""
        shared = replace(workload, budgets=tuple(each for each in workload.budgets if not each.is_local))
        return self.first_covered(shared, demand, now) <= now

    def commit(self, workload: PendingWorkload, plan: Plan, now: float) -> None:
        if workload.budgets and self._committed.get(workload.id, 0) <= now:
            self._budgets.commit(workload, plan, now)
            self.note_committed(workload, now)

    def note_committed(self, workload: PendingWorkload, now: float) -> None:
        if workload.budgets:
            renewals = (bounds(each.budget.period, milliseconds(now))[1] for each in workload.budgets)
            self._committed[workload.id] = min(renewals) / 1000
