"""Quota promised to requests that the log has not answered yet."""

from collections.abc import Sequence

from moorage.events.work import Plan
from moorage.quota.flavors.search import Option
from moorage.quota.flavors.strategies import heeds_borrowing
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload, QueueSortKey
from moorage.state.table import Index


class Holds:
    """Each holds its first plan. Any may yet fail for want of nodes, so none is a reason to refuse."""

    def __init__(self, state: State, ledger: Ledger) -> None:
        self._state = state
        self.ledger = ledger
        # Both by ClusterQueue. No hold has a later place than `_last`.
        self._held = Index[str, tuple[PendingWorkload, Plan]]()
        self._last: dict[str, QueueSortKey] = {}
        # Holds are numbered. By ClusterQueue, the latest.
        self._count = 0
        self._numbers: dict[str, int] = {}

    def add(self, workload: PendingWorkload, plan: Plan) -> None:
        queue, place = workload.cluster_queue, workload.queue_order
        self._last[queue] = max(place, self._last[queue]) if queue in self._held else place
        self._numbers[queue] = self._count = self._count + 1
        self._held.add(queue, workload.id, (workload, plan))
        self.ledger.assume(workload, plan)

    def remove(self, workload: PendingWorkload) -> None:
        queue = workload.cluster_queue
        self._held.discard(queue, workload.id)
        if queue not in self._held:
            self._last.pop(queue, None)
            self._numbers.pop(queue, None)
        self.ledger.forget(workload.id)

    def last_turn(self, cluster_queue: str) -> int:
        """A hold is later than any turn on the log."""
        if cluster_queue in self._held:
            return self._state.offset + self._numbers[cluster_queue]
        served = self._state.served.get(cluster_queue)
        return served.turn if served else 0

    def keep_back(self, workload: PendingWorkload) -> bool:
        """Whether its queueOrder needs the holds of its queue answered first.

        Scorers give room by Rank, so it must not join work that it would overtake there. And where LocalQueues are
        ordered and several have work waiting, each answer may change who is next.
        """
        if not (workload.policy_key and (held := self._held.get(workload.cluster_queue))):
            return False
        if self._state.queues.order(workload.cluster_queue).local_queues > 1:
            return True
        place = workload.queue_order
        return any(other.node_order > workload.node_order and other.queue_order < place for other, _ in held.values())

    def reorder(self, workload: PendingWorkload, offered: Sequence[Option]) -> list[Option] | None:
        """The options as they rank with the holds. None if the holds close one, or change who would be evicted."""
        behind = self._behind(workload)
        for other, _ in behind:
            self.ledger.forget(other.id)
        options = self._reorder(workload, offered)
        for held in behind:
            self.ledger.assume(*held)
        return options

    def _reorder(self, workload: PendingWorkload, offered: Sequence[Option]) -> list[Option] | None:
        queue = self.ledger.queue(workload.cluster_queue)
        if not (queue.spec.policies.flavor_order or any(option.victims for option in offered)):
            # The usual case, which needs no second search.
            if not all(queue.fits(option.usage) for option in offered) or self.ledger.wait(workload):
                return None
            options = [Option(flavors, counts, usage, queue.level(usage)) for flavors, counts, usage, _, _ in offered]
            if len(options) == 1 or not (any(option.level for option in options) and heeds_borrowing(queue.spec)):
                return options
        choice = self.ledger.choice(workload)
        return choice.options if choice and set(map(_gist, choice.options)) == set(map(_gist, offered)) else None

    def _behind(self, workload: PendingWorkload) -> list[tuple[PendingWorkload, Plan]]:
        held, place = self._held.members(workload.cluster_queue), workload.queue_order
        if not held or self._last[workload.cluster_queue] < place:
            return []
        return [each for each in held.values() if each[0].queue_order > place]


def _gist(option: Option) -> object:
    return option.flavors, option.counts, frozenset(victim.id for victim in option.victims)
