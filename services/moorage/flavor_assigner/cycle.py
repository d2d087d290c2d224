"""Kueue's cycle over one cohort tree: a head from each queue, in the order of tenants, again while any moves."""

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
from moorage.state.pending.ready import ReadyQueue
from moorage.state.pending.workload import PendingWorkload

Assigned = tuple[PendingWorkload, Assignment]
# By ClusterQueue, the quota that its blocked StrictFIFO head keeps from the heads after it.
Kept = dict[str, Usage]


class Cycle:
    """What a workload may have is decided on `log`. The holds only put that in order, or make it wait."""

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
        """The caller takes each out of the line, and holds its first plan, before asking for the next."""
        queues = sorted(self._tree.queues.keys() & self._ready.queues.keys())
        while queues and all(head.id in nominated for name in queues if (head := self._ready.head(name))):
            heads: list[Assigned] = []
            for name in queues:
                # A refusal takes nothing, so it does not use up its queue's turn.
                while (head := self._ready.head(name)) and head.id in nominated:
                    assignment = self._assignment(head)
                    if assignment.plans:
                        heads.append((head, assignment))
                        break
                    yield head, assignment
            if len(heads) < sum(name in self._ready.queues for name in queues):
                break
            # The other tenants wait too, or they would have all the turns.
            if any(self._assumed.must_wait(workload) for workload, _ in heads):
                break
            yield from self._round(heads)
            blocked = {workload.cluster_queue for workload in self._deferred}
            queues = [name for name in queues if name in self._ready.queues and name not in blocked]
        for workload in self._deferred:
            self._assumed.remove(workload)

    def _round(self, assignments: list[Assigned]) -> Iterator[Assigned]:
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
            if index and not (drafts and all(not each.victims and queue.fits(each.usage) for each in drafts)):
                drafts = self._assumed.reorder(workload, assignment.drafts)
            if drafts is None or (final := self._restrict(kept, head, assignment, drafts)) is None:
                # Until the holds in its way are answered, those after it must leave its quota alone.
                self._deferred.append(workload)
                self._assumed.add(workload, assignment.plans[0])
            else:
                yield workload, final
            if self._by_policy:
                # A policy chooses again after each, so it can give one tenant several in a row.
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
        """StrictFIFO heads with no plan, that wait for quota to which they are entitled."""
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
        """The log stands still during a cycle, so twins share one."""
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
    queue = ledger.queue(cluster_queue)
    with Trial(queue.tree, draft.victims) as trial:
        for name, usage in kept.items():
            trial.add(ledger.queue(name), usage)
        return queue.fits(draft.usage)


def _narrowed(assignment: Assignment, drafts: list[PlanDraft]) -> Assignment:
    """With the plans for these options only, in their order."""
    kept, allowed = ([(each.flavors, each.counts) for each in some] for some in (drafts, assignment.drafts))
    if kept == allowed:
        return assignment
    plans = dict(zip(allowed, assignment.plans, strict=True))
    return assignment._replace(plans=tuple(plans[each] for each in kept), drafts=tuple(drafts))
