"""Quota that is assumed for requests that the log has not answered yet."""

from collections.abc import Sequence

from moorage.events.work import Plan
from moorage.quota.flavors.search import PlanDraft
from moorage.quota.flavors.strategies import heeds_borrowing
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload, QueueSortKey
from moorage.state.table import Index


class AssumedPlans:
    """The first plan of each unanswered request, charged in a ledger of its own.

    Any of these plans may still fail for want of nodes, so none is a reason to refuse another workload.
    """

    def __init__(self, state: State, ledger: Ledger) -> None:
        self._state = state
        self.ledger = ledger
        ledger.namespaces.by_tree = True
        # Both are keyed by ClusterQueue. No assumed workload is later in queue order than `_last`.
        self._by_queue = Index[str, tuple[PendingWorkload, Plan]]()
        self._last: dict[str, QueueSortKey] = {}
        # Plans are numbered as they are assumed. `_numbers` has each ClusterQueue's latest, for `last_turn`.
        self._count = 0
        self._numbers: dict[str, int] = {}

    def add(self, workload: PendingWorkload, plan: Plan) -> None:
        queue, order = workload.cluster_queue, workload.queue_order
        self._last[queue] = max(order, self._last[queue]) if queue in self._by_queue else order
        self._numbers[queue] = self._count = self._count + 1
        self._by_queue.add(queue, workload.id, (workload, plan))
        self.ledger.assume(workload, plan)

    def remove(self, workload: PendingWorkload) -> None:
        queue = workload.cluster_queue
        self._by_queue.discard(queue, workload.id)
        if queue not in self._by_queue:
            self._last.pop(queue, None)
            self._numbers.pop(queue, None)
        self.ledger.forget(workload.id)

    def last_turn(self, cluster_queue: str) -> int:
        """The queue's `Tenant.last_turn`. An assumed plan counts as more recent than any admission on the log."""
        if cluster_queue in self._by_queue:
            return self._state.offset + self._numbers[cluster_queue]
        return self._state.last_turn(cluster_queue)

    def must_wait(self, workload: PendingWorkload) -> bool:
        """Whether a queueOrder policy makes the workload wait until its queue's assumed plans are answered.

        Scorers ignore queueOrder, so the workload must not be sent while it could overtake, in a scorer, one that the
        policy puts first. Also, if the policy orders LocalQueues and several have pending work, each answer may change
        which is next.
        """
        if not (workload.policy_key and (assumed := self._by_queue.get(workload.cluster_queue))):
            return False
        if self._state.queues.order(workload.cluster_queue).local_queues > 1:
            return True
        order = workload.queue_order
        return any(each.node_order > workload.node_order and each.queue_order < order for each, _ in assumed.values())

    def reorder(self, workload: PendingWorkload, allowed: Sequence[PlanDraft]) -> list[PlanDraft] | None:
        """Ranks the drafts that the log allows again, this time counting the assumed plans.

        Returns None if the assumed plans rule out a draft or make it need victims. The workload must then be deferred.
        Plans that are behind the workload in its own queue do not count.
        """
        plans, order = self._by_queue.members(workload.cluster_queue), workload.queue_order
        is_last = not plans or self._last[workload.cluster_queue] < order
        behind = [] if is_last else [each for each in plans.values() if each[0].queue_order > order]
        for other, _ in behind:
            self.ledger.forget(other.id)
        drafts = self._reorder(workload, allowed)
        for assumed in behind:
            self.ledger.assume(*assumed)
        return drafts

    def _reorder(self, workload: PendingWorkload, allowed: Sequence[PlanDraft]) -> list[PlanDraft] | None:
        queue = self.ledger.queue(workload.cluster_queue)
        if not (workload.pod_use or queue.spec.policies.flavor_order or any(draft.victims for draft in allowed)):
            # Fast path. Without victims or a flavorOrder, only borrowing can change the order, so a second search is
            # rarely needed.
            if not all(queue.fits(draft.usage) for draft in allowed) or self.ledger.wait(workload):
                return None
            if workload.budgets and not all(self.ledger.budgets.covers(workload, draft.usage) for draft in allowed):
                return None
            drafts = [PlanDraft(flavors, counts, usage, queue.level(usage)) for flavors, counts, usage, _, _ in allowed]
            if len(drafts) == 1 or not (any(draft.level for draft in drafts) and heeds_borrowing(queue.spec)):
                return drafts
        if not self._by_queue:
            return list(allowed)
        search = self.ledger.choice(workload)
        return search.drafts if search and set(map(_identity, search.drafts)) == set(map(_identity, allowed)) else None


def _identity(draft: PlanDraft) -> object:
    """Who the victims are does not matter, since the scorer chooses them."""
    return draft.flavors, draft.counts, bool(draft.victims)
