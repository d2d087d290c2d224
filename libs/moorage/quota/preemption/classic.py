"""Classic preemption: a queue takes back its nominal quota from borrowers, or makes room among its own work."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from math import inf

from moorage.quota.cohort_tree import Charged, Queue, Trial, Usage
from moorage.quota.preemption.base import PreemptionRules, fill_back


class ClassicRules(PreemptionRules):
    def kueue_victims(self) -> list[Charged] | None:
        for borrowing in self._attempts():
            fits = partial(self._fits, borrowing)
            with Trial(self.home.tree) as trial:
                for victim in chain(self._reclaimable(borrowing), self._contesting(self.home)):
                    trial.remove(victim)
                    if fits():
                        return fill_back(trial, fits)
        return None

    def position(self) -> bool:
        """Whether the preemptor would be borrowing."""
        return not self.home.within_nominal(self.usage)

    def _owed_usage(self) -> Usage:
        return self.usage

    def _outranks(self, victim: Charged, position: bool) -> bool:
        return victim.priority <= self._ceiling(position)

    def _fits(self, borrowing: bool) -> bool:
        return self.home.fits(self.usage) and (borrowing or self.home.within_nominal(self.usage))

    def _attempts(self) -> tuple[bool, ...]:
        """Kueue makes one or two attempts to find victims. For each, whether the preemptor may end up borrowing."""
        is_owed = any(self._given(owed=True))
        if not (is_owed or any(self._given(owed=False))):
            return (True,)
        if self.home.spec.preemption.borrow_within_cohort.policy != "Never":
            return True, False
        if any((pool := self.home.pools[key]).used >= pool.quota for key in self.contested):
            return (True,)
        return (True, False) if is_owed else (False, True)

    def _ceiling(self, borrowing: bool) -> float:
        """The highest priority that may be evicted from a queue that does not owe the preemptor."""
        if not borrowing:
            return inf
        rule = self.home.spec.preemption.borrow_within_cohort
        if rule.policy == "Never":
            return -inf
        threshold = rule.max_priority_threshold
        return min(self.workload.priority - 1, inf if threshold is None else threshold)

    def _reclaimable(self, borrowing: bool) -> Iterator[Charged]:
        """The borrowers' candidates in victim order, beginning with the queues that owe the preemptor."""
        return chain(self._given(owed=True), self._given(owed=False, ceiling=self._ceiling(borrowing)))

    def _given(self, *, owed: bool, ceiling: float = inf) -> Iterator[Charged]:
        """The candidates of the queues that owe the preemptor, or of those that do not.

        A queue gives no more once it, or a cohort on its `_branch`, has stopped borrowing a contested resource.
        """

        def gives(victim: Charged) -> bool:
            queue = self.home.tree.queues[victim.queue]
            borrows = self.uses_contested(victim) and self._borrows_contested(queue)
            return borrows and self._owes(self._branch(queue)) == owed

        has_none = len(self._owing) == (0 if owed else len(self.home.path) - 1)
        return iter(()) if has_none else self._borrowed(ceiling, gives)

    def _borrows_contested(self, queue: Queue) -> bool:
        return all(node.borrows(self.contested) for node in self._branch(queue))
