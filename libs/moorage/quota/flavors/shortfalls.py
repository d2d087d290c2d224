"""How much quota must be released before a refused workload is worth trying again.

Each shortfall is a lower bound, so no retry is missed. A release raises the available quota by at most its own size,
and work that is admitted in the meantime can at best be evicted again.
"""

from moorage.events.decisions import Shortfall
from moorage.quota.cohort_tree import Queue, Usage
from moorage.quota.flavors.eligibility import beyond_reach, total_of
from moorage.quota.flavors.search import PlanSearch
from moorage.quota.preemption.base import FEW_QUEUES, preemptible, reclaims, takes_only_owed


def shortfalls(search: PlanSearch) -> tuple[Shortfall, ...] | None:
    """Amounts whose release, any one of them, could give the workload a new plan.

    An empty tuple means that any release in the cohort tree may help. None means that no release can.
    """
    home = search.queue
    if search.drafts and reclaims(home):
        # The workload may yet be refused for want of nodes. Any release can change which queues borrow, and so which
        # workloads it may evict to make room.
        return ()
    planned = {pair for draft in search.drafts for pair in enumerate(draft.flavors)}
    # For each need, its usage of each flavor that is in no plan but would fit if the tree were empty.
    wanted = [
        [
            usage
            for flavor in need.flavors
            if (index, flavor.name) not in planned
            and not beyond_reach(home, usage := need.usage(flavor.name, search.fewest[need.pod_set]))
        ]
        for index, need in enumerate(search.needs)
    ]
    # Pod sets compete for a resource group. A flavor can be in some plan for each of them and still be too small for
    # them together, so no bound is known.
    if search.drafts and len(search.fewest) > 1:
        return ()
    if not (any(wanted) if search.drafts else all(wanted)):
        return None
    with home.tree.settled() as trial:
        # In a flat cohort with classic preemption and no borrowWithinCohort, a queue can take from others only while it
        # stays within its nominal quota.
        only_nominal = len(home.path) == 2 and takes_only_owed(search.queueing, home)
        if reclaims(home) and not only_nominal and len(home.tree.queues) > FEW_QUEUES:
            # With so many queues to take from there would hardly ever be a bound, and to look for one takes long.
            return ()
        # Take out everything that the workload might evict, so that the bounds are never too high.
        for queue in home.tree.queues.values() if reclaims(home) and not only_nominal else [home]:
            trial.add(queue, total_of(charged.usage for charged in preemptible(search.workload, home, queue)), -1)
        bounds = [_bounds(home, usages, reclaims(home) and only_nominal) for usages in wanted]
    if not search.drafts:
        # A plan must meet every need, so the bounds of any single need are enough.
        return next((tuple(each) for each in bounds if each), ())
    return () if None in bounds else tuple(shortfall for each in bounds for shortfall in each or ())


def _bounds(home: Queue, usages: list[Usage], by_reclaiming: bool) -> list[Shortfall] | None:
    """A shortfall for each way to get each usage: from available quota and, if `by_reclaiming`, by reclaiming.

    Returns None if one of those ways lacks no quota, since then something other than an amount is in the way.
    """
    found = []
    for usage in usages:
        pools = {key: home.pools[key] for key in usage}
        at_limit = {
            key: pool.used + usage[key] - pool.quota - ((pool.borrowing_limit or 0) if pool.parent else 0)
            for key, pool in pools.items()
            if pool.borrowing_limit is not None or pool.parent is None
        }
        unavailable = {key: usage[key] - pool.available() for key, pool in pools.items()}
        found.append(_largest(usage, at_limit, own=True) or _largest(usage, unavailable, own=False))
        if by_reclaiming and all(usage[key] <= pool.quota for key, pool in pools.items()):
            beyond_nominal = {key: pool.used + usage[key] - pool.quota for key, pool in pools.items()}
            found.append(_largest(usage, beyond_nominal, own=True))
    return None if None in found else [shortfall for shortfall in found if shortfall]


def _largest(usage: Usage, lacking: Usage, own: bool) -> Shortfall | None:
    """The resource that lacks the largest part of its request. None if nothing is lacking."""
    key = max(lacking, key=lambda key: lacking[key] / usage[key], default=None)
    return Shortfall(*key, lacking[key], own) if key and lacking[key] > 0 else None
