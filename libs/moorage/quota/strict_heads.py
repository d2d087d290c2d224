"""The quota that the blocked head of a StrictFIFO queue keeps from the other queues of its cohort, as in Kueue.

A head is blocked if it has no plan, and waits for quota that it could preempt for if it had victims. It keeps that
quota from the tenants that come after it.
"""

from moorage.quota.cohort_tree import Trial, Usage
from moorage.quota.flavors.reasons import KEPT_FOR_HEAD
from moorage.quota.flavors.search import PlanDraft
from moorage.quota.ledger import Assignment, Ledger
from moorage.quota.tenant_order import Head
from moorage.state.fold import State

# By ClusterQueue, the quota that its blocked head keeps.
Kept = dict[str, Usage]


def blocked_head(state: State, ledger: Ledger, cluster_queue: str) -> Head | None:
    id = state.queues.strict_head(cluster_queue)
    search = ledger.choice(state.pending[id]) if id else None
    return (
        Head(search.queue, search.workload, search.awaited) if search and search.awaited and not search.drafts else None
    )


def kept_by(head: Head) -> Usage:
    if head.queue.spec.preemption.reclaim_within_cohort == "Any":
        # This queue can always take its quota back, so others may borrow it meanwhile.
        return {}
    kept = {}
    for key, value in head.draft.usage.items():
        pool = head.queue.pools[key]
        limit = pool.borrowing_limit if head.draft.level else 0
        kept[key] = value if limit is None else min(value, pool.quota + limit - pool.used)
    return {key: value for key, value in kept.items() if value > 0}


def fits_beside(kept: Kept, ledger: Ledger, cluster_queue: str, draft: PlanDraft) -> bool:
    """Whether the draft fits with its victims gone and the kept quota in use."""
    queue = ledger.queue(cluster_queue)
    with Trial(queue.tree, draft.victims) as trial:
        for name, usage in kept.items():
            trial.add(ledger.queue(name), usage)
        return queue.fits(draft.usage)


def restricted(assignment: Assignment, left: list[PlanDraft], kept: Kept) -> Assignment:
    """The assignment with only the drafts that are `left` beside the kept quota, and with the reason if any is not."""
    narrowed = assignment.narrowed(left)
    if len(left) == len(assignment.drafts):
        return narrowed
    planned = {(each.flavors, each.counts) for each in left}
    lost = {key for each in assignment.drafts if (each.flavors, each.counts) not in planned for key in each.usage}
    keeper = min((queue for queue, usage in kept.items() if not lost.isdisjoint(usage)), default="")
    reason = f"{KEPT_FOR_HEAD} {keeper}"
    return narrowed._replace(passed_over=(*assignment.passed_over, ("", reason)), shortfalls=())
