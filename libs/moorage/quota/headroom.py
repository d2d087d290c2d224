"""The most quota that a workload could have now, whatever its size, with everything evicted that it might evict.

These are upper bounds, by which `state.waking` leaves a refused workload asleep. One that is too high costs a needless
refusal. One that is too low would strand work that can start, so any new right to preempt must be allowed for here.
"""

from collections.abc import Callable
from dataclasses import dataclass

from moorage.events.reservations import Reservation
from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Charged, Pool, Queue, Usage
from moorage.quota.flavors.eligibility import inactive
from moorage.quota.ledger import Ledger
from moorage.quota.preemption.base import goes_by_age, outranks_in_queue, preemptible, preempts, reclaims
from moorage.quota.reserved import ReservedQuota, as_charged
from moorage.state.fold import State
from moorage.state.needs import mismatch
from moorage.state.outlook import Outlook
from moorage.state.pending_workload import PendingWorkload
from moorage.state.waking.family import Binding, Limit


@dataclass
class Headroom:
    _state: State
    _ledger: Ledger
    _queueing: Queueing

    def rank(self, workload: PendingWorkload) -> object:
        home = self._ledger.queue(workload.cluster_queue)
        if not preempts(home):
            return None
        if goes_by_age(workload, home):
            return tuple(victim.id for queue in _victim_queues(home) for victim in preemptible(workload, home, queue))
        return workload.priority

    def limits(self, workload: PendingWorkload) -> list[Limit]:
        """One for evicting within its own queue, and one for reclaiming as well if any other queue has borrowed."""
        home = self._ledger.queue(workload.cluster_queue)
        if inactive(self._state, home):
            # It is woken, to be told why.
            return [Limit(())]
        with home.tree.settled() as trial:
            borrowers = [queue for queue in _victim_queues(home)[1:] if queue.borrows(list(queue.pools))]
            for victim in preemptible(workload, home, home):
                trial.remove(victim)
            limits = [Limit(self._groups(workload, home, Pool.available), list(trial.gone))]
            theirs: list[Charged] = [victim for queue in borrowers for victim in preemptible(workload, home, queue)]
            if not theirs:
                return limits
            owed = self._groups(workload, home, _owed)
            for victim in theirs:
                trial.remove(victim)
            groups = self._groups(workload, home, Pool.available)
            for group, most in zip(groups, owed, strict=True) if self._takes_only_owed(home) else ():
                for name, amounts in group.items():
                    group[name] = {resource: min(amount, most[name][resource]) for resource, amount in amounts.items()}
            return [*limits, Limit(groups, list(trial.gone))]

    def binding(
        self, outlook: Outlook, workload: PendingWorkload, usage: Usage, lasts: int, evicts: bool
    ) -> Binding | None:
        home = self._ledger.queue(workload.cluster_queue)
        binding = [each for each in outlook.overlapped(lasts) if not self._may_outrank(workload, home, usage, each)]
        # Victims would give quota back, and to count them all for each size would take too long.
        if not (evicts or home.tree.evicting) and ReservedQuota(outlook, self._ledger).is_taken(binding, home, usage):
            return None
        return tuple(each.id for each in binding)

    def _may_outrank(self, workload: PendingWorkload, home: Queue, usage: Usage, reservation: Reservation) -> bool:
        """False only if it could not preempt the holder, and is no lender that wants its own quota."""
        if reservation.cluster_queue == home.name:
            return outranks_in_queue(home.spec, workload, as_charged(self._state.pending[reservation.id], {}))
        if not (reservation.borrows and reservation.cluster_queue in home.tree.queues):
            return False
        if home.within_nominal(usage):
            return True
        is_owed = home.tree.evicting or any(value <= _owed(home.pools[key]) for key, value in usage.items())
        return reclaims(home) and bool(is_owed or not self._takes_only_owed(home))

    def _takes_only_owed(self, home: Queue) -> bool:
        """Under classic preemption with no borrowWithinCohort, a queue can take from others only what it is owed."""
        return not self._queueing.fair_sharing and home.spec.preemption.borrow_within_cohort.policy == "Never"

    def _groups(
        self, workload: PendingWorkload, home: Queue, amount: Callable[[Pool], int]
    ) -> list[dict[str, dict[str, int]]]:
        wanted = {"pods", *(resource for each in workload.pod_sets for resource in each.shape.charge)}
        flavors, several = self._state.flavors, len(workload.pod_sets) > 1
        return [
            {
                flavor.name: {resource: max(amount(home.pools[flavor.name, resource]), 0) for resource in resources}
                for flavor in group.flavors
                if several or not mismatch(flavors[flavor.name].spec, workload.shape)
            }
            for group in home.spec.resource_groups
            if (resources := wanted.intersection(group.covered_resources))
        ]


def _victim_queues(home: Queue) -> list[Queue]:
    """`home` comes first."""
    return [home, *(queue for queue in home.tree.queues.values() if queue is not home)] if reclaims(home) else [home]


def _owed(pool: Pool) -> int:
    """The most that fits in the unused quota of the queue, or of a cohort above it other than the root."""
    most = withheld = 0
    while pool.parent:
        most = max(most, withheld + max(pool.quota - pool.used, 0))
        withheld += max(pool.withheld - pool.used, 0)
        pool = pool.parent
    return most
