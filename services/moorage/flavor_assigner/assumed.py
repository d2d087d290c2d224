"""Quota promised to requests that the log has not answered yet."""

from collections.abc import Sequence

from moorage.events.work import Plan
from moorage.quota.flavors.search import PlanDraft
from moorage.quota.flavors.strategies import heeds_borrowing
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.pending.workload import PendingWorkload, QueueSortKey
from moorage.state.table import Index


class AssumedPlans:
    """Each holds its first plan. Any may yet fail for want of nodes, so none is a reason to refuse."""

    def __init__(self, state: State, ledger: Ledger) -> None:
        self._state = state
        self.ledger = ledger
        # Both by ClusterQueue. No hold has a later place than `_last`.
        self._by_queue = Index[str, tuple[PendingWorkload, Plan]]()
        self._last: dict[str, QueueSortKey] = {}
        # Holds are numbered. By ClusterQueue, the latest.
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
        """A hold is later than any turn on the log."""
        if cluster_queue in self._by_queue:
            return self._state.offset + self._numbers[cluster_queue]
        served = self._state.served.get(cluster_queue)
        return served.turn if served else 0

    def must_wait(self, workload: PendingWorkload) -> bool:
        """Whether its queueOrder needs the holds of its queue answered first.

        Scorers give room by Rank, so it must not join work that it would overtake there. And where LocalQueues are
        ordered and several have work waiting, each answer may change who is next.
        """
        if not (workload.policy_key and (assumed := self._by_queue.get(workload.cluster_queue))):
            return False
        if self._state.queues.order(workload.cluster_queue).local_queues > 1:
            return True
        order = workload.queue_order
        return any(each.node_order > workload.node_order and each.queue_order < order for each, _ in assumed.values())

    def reorder(self, workload: PendingWorkload, allowed: Sequence[PlanDraft]) -> list[PlanDraft] | None:
        """The options as they rank with the holds. None if the holds close one, or change who would be evicted."""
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
        if not (queue.spec.policies.flavor_order or any(draft.victims for draft in allowed)):
            # The usual case, which needs no second search.
            if not all(queue.fits(draft.usage) for draft in allowed) or self.ledger.wait(workload):
                return None
            drafts = [PlanDraft(flavors, counts, usage, queue.level(usage)) for flavors, counts, usage, _, _ in allowed]
            if len(drafts) == 1 or not (any(draft.level for draft in drafts) and heeds_borrowing(queue.spec)):
                return drafts
        search = self.ledger.choice(workload)
        return search.drafts if search and set(map(_identity, search.drafts)) == set(map(_identity, allowed)) else None


def _identity(draft: PlanDraft) -> object:
    return draft.flavors, draft.counts, frozenset(victim.id for victim in draft.victims)
