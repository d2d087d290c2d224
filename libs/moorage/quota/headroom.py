"""The most quota that a workload could have now, whatever its size, with everything evicted that it might evict.

These are upper bounds, by which `state.waking` leaves a refused workload asleep. One that is too high costs a needless
refusal. One that is too low would strand work that can start, so any new right to preempt must be allowed for here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain

from moorage.events.reservations import Reservation
from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Pool, Queue, Trial, Usage
from moorage.quota.crowds.calling import Crowd, is_crowd
from moorage.quota.flavors.eligibility import inactive
from moorage.quota.ledger import Ledger
from moorage.quota.preemption.base import (
    FEW_QUEUES,
    goes_by_age,
    other_borrowers,
    outranks_in_queue,
    preemptible,
    preemptible_in,
    preempts,
    reclaims,
    takes_only_owed,
)
from moorage.quota.preemption.givers import givers, owing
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
        if goes_by_age(workload, home) and len(home.tree.queues) > FEW_QUEUES:
            # To list its victims would take longer than to work out its limits.
            return workload.id
        if goes_by_age(workload, home):
            others = preemptible_in(workload, home, other_borrowers(home))
            return tuple(victim.id for victim in chain(preemptible(workload, home, home), others))
        return workload.priority

    def limit(self, workload: PendingWorkload) -> Limit:
        home = self._ledger.queue(workload.cluster_queue)
        if inactive(self._state, home):
            # It is woken, to be told why.
            return Limit(())
        with home.tree.settled(), Trial(home.tree, preemptible(workload, home, home)) as trial:
            return Limit(self._groups(workload, home, Pool.available), list(trial.gone))

    def may_reclaim(self, workload: PendingWorkload, usage: Usage | None) -> bool:
        home = self._ledger.queue(workload.cluster_queue)
        if not reclaims(home) or inactive(self._state, home):
            return False
        if usage is None:
            return True
        with home.tree.settled():
            wanted = {key: usage[key] for key in home.short_of(usage)} if self._queueing.fair_sharing else usage
            own = partial(preemptible, workload, home, home)
            return bool(givers(self._queueing, home, usage, own, is_owed=bool(owing(home, wanted))))

    def limit_by_reclaiming(self, workload: PendingWorkload, enough: Usage | None) -> Limit | None:
        home = self._ledger.queue(workload.cluster_queue)
        with home.tree.settled() as trial:
            theirs = preemptible_in(workload, home, other_borrowers(home))
            for victim in preemptible(workload, home, home):
                trial.remove(victim)
            owed, own = self._groups(workload, home, Pool.owed), len(trial.gone)
            for victim in theirs:
                trial.remove(victim)
                if enough is not None and home.fits(enough):
                    break
            if len(trial.gone) == own:
                return None
            groups = self._groups(workload, home, Pool.available)
            for group, most in zip(groups, owed, strict=True) if takes_only_owed(self._queueing, home) else ():
                for name, amounts in group.items():
                    group[name] = {resource: min(amount, most[name][resource]) for resource, amount in amounts.items()}
            return Limit(groups, list(trial.gone))

    def crowd(self, cluster_queue: str) -> Crowd | None:
        if not is_crowd(self._state, self._ledger, cluster_queue):
            return None
        return Crowd(self._state, self._ledger, self._queueing, self._ledger.queue(cluster_queue).tree)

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
        is_owed = home.tree.evicting or any(value <= home.pools[key].owed() for key, value in usage.items())
        return reclaims(home) and bool(is_owed or not takes_only_owed(self._queueing, home))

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
