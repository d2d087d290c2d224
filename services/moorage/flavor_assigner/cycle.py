"""Kueue's scheduling cycle over one cohort tree.

Each round takes the head of every queue, in the order of tenants. Rounds repeat while they make progress.
"""

from collections.abc import Container, Iterator

from moorage.flavor_assigner.assumed import AssumedPlans
from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Queue, Tree
from moorage.quota.flavors.search import PlanDraft
from moorage.quota.ledger import Assignment, Ledger
from moorage.quota.preemption.base import goes_by_age
from moorage.quota.strict_heads import Kept, blocked_head, fits_beside, kept_by, restricted
from moorage.quota.tenant_order import Head, TenantSorter
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.ready import ReadyQueue

Assigned = tuple[PendingWorkload, Assignment]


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
                kept[queue.name] = kept_by(head)
                continue
            assignment, drafts = judged[workload.id]
            # Earlier heads of this round have been assumed since `drafts` was ranked. They may have taken its quota, or
            # its room in a ResourceQuota.
            if index and (workload.pod_use or not _all_fit(queue, drafts)):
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
            return assignment.narrowed(drafts)
        name = head.queue.name
        left = [draft for draft in drafts if fits_beside(kept, self._committed, name, draft)]
        if not all(fits_beside(kept, self._assumed.ledger, name, draft) for draft in left):
            return None
        if len(left) < len(drafts) and drafts[0].level > assignment.drafts[0].level:
            # Assumed plans make the workload borrow, which may be why it came after the StrictFIFO head.
            return None
        return restricted(assignment, left, kept)

    def _blocked_strict_heads(self) -> list[Head]:
        heads = []
        for name in self._tree.strict:
            if name not in self._blocked_heads:
                self._blocked_heads[name] = blocked_head(self._state, self._committed, name)
            if head := self._blocked_heads[name]:
                heads.append(head._replace(queue=self._assumed.ledger.queue(name)))
        return heads

    def _assignment(self, workload: PendingWorkload) -> Assignment:
        """The log does not change during a cycle, so the workloads of an equivalence class share one assignment."""
        queue = self._committed.queue(workload.cluster_queue)
        key = workload.id if goes_by_age(workload, queue) else workload.class_key
        if key not in self._assignments:
            self._assignments[key] = self._committed.plans_for(workload)
        return self._assignments[key]


def _all_fit(queue: Queue, drafts: list[PlanDraft] | None) -> bool:
    return bool(drafts) and all(not each.victims and queue.fits(each.usage) for each in drafts or ())
