"""Kueue's scheduling cycle over one cohort tree.

Each round takes the head of every queue, in the order of tenants. Rounds repeat while they make progress.
"""

from collections.abc import Container, Iterator

from moorage.flavor_assigner.assumed import AssumedPlans
from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Tree, Trial, Usage
from moorage.quota.flavors.search import PlanDraft
from moorage.quota.flavors.strategies import chooses_as_kueue
from moorage.quota.ledger import Assignment, Ledger
from moorage.quota.preemption.base import goes_by_age
from moorage.quota.tenant_order import Head, TenantSorter
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.ready import ReadyQueue

Assigned = tuple[PendingWorkload, Assignment]
# By ClusterQueue, the quota that its blocked StrictFIFO head keeps from the heads after it.
Kept = dict[str, Usage]


class Cycle:
    """Plans are decided on the `committed` ledger. Assumed plans can only reorder them, or defer the workload."""

    def __init__(
        self, state: State, ready: ReadyQueue, committed: Ledger, assumed: AssumedPlans, tree: Tree, queueing: Queueing
    ) -> None:
        self._state = state
        self._ready = ready
        self._committed = committed
        self._assumed = assumed
        self._tree = tree
        self._by_policy = committed.orders_tenants(next(iter(tree.queues)))
        self._tenants = TenantSorter(state.policies, queueing, assumed.last_turn)
        self._assignments: dict[str, Assignment] = {}
        self._deferred: list[PendingWorkload] = []
        self._blocked_heads: dict[str, Head | None] = {}

    def run(self, nominated: Container[str]) -> Iterator[Assigned]:
        """Yields each workload that can be answered, with its assignment.

        Before asking for the next, the caller must take the workload out of the ready queue and assume its first plan.
        """
        queues = sorted(self._tree.queues.keys() & self._ready.queues.keys())
        # A round needs every queue's head to be nominated, or a tenant could lose quota by being nominated late.
        while queues and all(head.id in nominated for name in queues if (head := self._ready.head(name))):
            heads: list[Assigned] = []
            for name in queues:
                # A head with no plan takes no quota, so the next workload of its queue joins this round instead.
                while (head := self._ready.head(name)) and head.id in nominated:
                    assignment = self._assignment(head)
                    if assignment.plans:
                        heads.append((head, assignment))
                        break
                    yield head, assignment
            if len(heads) < sum(name in self._ready.queues for name in queues):
                break
            # If one head must wait, the other tenants wait too, or they would take all the quota meanwhile.
            if any(self._assumed.must_wait(workload) for workload, _ in heads):
                break
            yield from self._round(heads)
            blocked = {workload.cluster_queue for workload in self._deferred}
            queues = [name for name in queues if name in self._ready.queues and name not in blocked]
        for workload in self._deferred:
            self._assumed.remove(workload)

    def _round(self, assignments: list[Assigned]) -> Iterator[Assigned]:
        """Takes the heads in the order of tenants, and yields or defers each."""
        ledger = self._assumed.ledger
        judged, heads = {}, []
        for workload, assignment in assignments:
            drafts = self._assumed.reorder(workload, assignment.drafts)
            judged[workload.id] = assignment, drafts
            heads.append(Head(ledger.queue(workload.cluster_queue), workload, (drafts or assignment.drafts)[0]))
        kept: Kept = {}
        heads += self._blocked_strict_heads() if heads else []
        for index, head in enumerate(self._tenants.order(heads)):
            queue, workload, _ = head
            if workload.id not in judged:
                kept[queue.name] = _kept_by(head)
                continue
            assignment, drafts = judged[workload.id]
            # Earlier heads of this round have been assumed since `drafts` was ranked, and may have taken its quota.
            if index and not (drafts and all(not each.victims and queue.fits(each.usage) for each in drafts)):
                drafts = self._assumed.reorder(workload, assignment.drafts)
            if drafts is None or (final := self._restrict(kept, head, assignment, drafts)) is None:
                # The workload waits for the assumed plans in its way to be answered. Its own plan is assumed until the
                # cycle ends, so that the workloads after it leave that quota alone.
                self._deferred.append(workload)
                self._assumed.add(workload, assignment.plans[0])
            else:
                yield workload, final
            if self._by_policy:
                # With a tenantOrder policy a round ends after one pick, so that one tenant can get several in a row.
                self._tenants.rounds[queue.name] += 1
                return

    def _restrict(self, kept: Kept, head: Head, assignment: Assignment, drafts: list[PlanDraft]) -> Assignment | None:
        """Drops the plans that need quota which StrictFIFO heads have kept. None if the workload must be deferred.

        A plan may be dropped only on the evidence of the log. If assumed plans have a part in it, the workload waits.
        """
        if not (drafts and kept):
            return _narrowed(assignment, drafts)
        name = head.queue.name
        left = [draft for draft in drafts if _fits(self._committed, name, draft, kept)]
        if left[:1] != drafts[:1] and chooses_as_kueue(head.queue.spec):
            # Kueue has chosen the flavor by this point, and does not fall back on another.
            left = []
        if not all(_fits(self._assumed.ledger, name, draft, kept) for draft in left):
            return None
        if len(left) == len(drafts):
            return _narrowed(assignment, drafts)
        if drafts[0].level > assignment.drafts[0].level:
            # Assumed plans make the workload borrow, which may be why it came after the StrictFIFO head.
            return None
        lost = {key for draft in drafts if draft not in left for key in draft.usage}
        keeper = min((queue for queue, usage in kept.items() if not lost.isdisjoint(usage)), default="")
        reason = f"the cohort's unused quota is held for the head of StrictFIFO ClusterQueue {keeper}"
        return _narrowed(assignment, left)._replace(passed_over=(*assignment.passed_over, ("", reason)), shortfalls=())

    def _blocked_strict_heads(self) -> list[Head]:
        """The StrictFIFO heads that have no plan, and wait for quota that they could preempt for if it had victims."""
        heads = []
        for name in self._tree.strict:
            id = self._state.queues.strict_head(name)
            if id and id not in self._blocked_heads:
                search = self._committed.choice(self._state.pending[id])
                awaited = search.awaited if search and not search.drafts else None
                queue = self._assumed.ledger.queue(name)
                self._blocked_heads[id] = Head(queue, self._state.pending[id], awaited) if awaited else None
            if head := self._blocked_heads.get(id):
                heads.append(head)
        return heads

    def _assignment(self, workload: PendingWorkload) -> Assignment:
        """The log does not change during a cycle, so the workloads of an equivalence class share one assignment."""
        queue = self._committed.queue(workload.cluster_queue)
        key = workload.id if goes_by_age(workload, queue) else workload.class_key
        if key not in self._assignments:
            self._assignments[key] = self._committed.plans_for(workload)
        return self._assignments[key]


def _kept_by(head: Head) -> Usage:
    """The quota that a blocked StrictFIFO head keeps from the heads after it, as in Kueue."""
    if head.queue.spec.preemption.reclaim_within_cohort == "Any":
        # This queue can always take its quota back, so others may borrow it meanwhile.
        return {}
    kept = {}
    for key, value in head.draft.usage.items():
        pool = head.queue.pools[key]
        limit = pool.borrowing_limit if head.draft.level else 0
        kept[key] = value if limit is None else min(value, pool.quota + limit - pool.used)
    return {key: value for key, value in kept.items() if value > 0}


def _fits(ledger: Ledger, cluster_queue: str, draft: PlanDraft, kept: Kept) -> bool:
    """Whether the draft fits with its victims gone and the kept quota in use."""
    queue = ledger.queue(cluster_queue)
    with Trial(queue.tree, draft.victims) as trial:
        for name, usage in kept.items():
            trial.add(ledger.queue(name), usage)
        return queue.fits(draft.usage)


def _narrowed(assignment: Assignment, drafts: list[PlanDraft]) -> Assignment:
    """The assignment with only the plans of these drafts, in their order."""
    kept, allowed = ([(each.flavors, each.counts) for each in some] for some in (drafts, assignment.drafts))
    if kept == allowed:
        return assignment
    plans = dict(zip(allowed, assignment.plans, strict=True))
    return assignment._replace(plans=tuple(plans[each] for each in kept), drafts=tuple(drafts))
