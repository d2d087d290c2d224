"""Quota promised to requests that the log has not answered yet."""

from collections.abc import Sequence

from moorage.events.work import Plan
from moorage.quota.choice import Option
from moorage.quota.ledger import Ledger
from moorage.quota.strategies import heeds_borrowing
from moorage.state.table import Index
from moorage.state.workloads import Turn, Workload


class Holds:
    """Each holds its first plan. Any may yet fail for want of nodes, so none is a reason to refuse."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        # Both by ClusterQueue. No hold has a later turn than `_last`.
        self._held = Index[str, tuple[Workload, Plan]]()
        self._last: dict[str, Turn] = {}

    def add(self, workload: Workload, plan: Plan) -> None:
        queue, turn = workload.cluster_queue, workload.rank.turn
        self._last[queue] = max(turn, self._last[queue]) if queue in self._held else turn
        self._held.add(queue, workload.id, (workload, plan))
        self.ledger.hold(workload, plan)

    def remove(self, workload: Workload) -> None:
        self._held.discard(workload.cluster_queue, workload.id)
        self.ledger.release(workload.id)

    def reorder(self, workload: Workload, offered: Sequence[Option]) -> list[Option] | None:
        """The options as they rank with the holds. None if the holds close one, or change who would be evicted."""
        behind = self._behind(workload)
        for other, _ in behind:
            self.ledger.release(other.id)
        options = self._reorder(workload, offered)
        for held in behind:
            self.ledger.hold(*held)
        return options

    def _reorder(self, workload: Workload, offered: Sequence[Option]) -> list[Option] | None:
        queue = self.ledger.queue(workload.cluster_queue)
        if not any(option.victims for option in offered):
            # The usual case, which needs no second search.
            if not all(queue.fits(option.usage) for option in offered):
                return None
            options = [Option(flavors, counts, usage, queue.level(usage)) for flavors, counts, usage, _, _ in offered]
            if len(options) == 1 or not (any(option.level for option in options) and heeds_borrowing(queue.spec)):
                return options
        choice = self.ledger.choice(workload)
        return choice.options if choice and set(map(_gist, choice.options)) == set(map(_gist, offered)) else None

    def _behind(self, workload: Workload) -> list[tuple[Workload, Plan]]:
        held, turn = self._held.members(workload.cluster_queue), workload.rank.turn
        if not held or self._last[workload.cluster_queue] < turn:
            return []
        return [each for each in held.values() if each[0].rank.turn > turn]


def _gist(option: Option) -> object:
    return option.flavors, option.counts, frozenset(victim.id for victim in option.victims)
