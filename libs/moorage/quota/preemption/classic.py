"""Classic preemption: a queue takes back its nominal quota from borrowers, or makes room among its own work."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, takewhile
from math import inf

from moorage.quota.cohort_tree import Charged, Queue, Trial, Usage
from moorage.quota.preemption.base import PreemptionRules, fill_back


class ClassicRules(PreemptionRules):
    def kueue_victims(self) -> list[Charged] | None:
        # Each queue that borrows a contested resource and has candidates, and whether it owes the preemptor.
        owes = {
            queue: self._owes(self._branch(queue))
            for queue in self.borrowers
            if self._borrows_contested(queue) and any(self._contesting(queue))
        }
        for borrowing in self._attempts(owes):
            fits = partial(self._fits, borrowing)
            with Trial(self.home.tree) as trial:
                for victim in chain(self._reclaimable(owes, borrowing), self._contesting(self.home)):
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

    def _attempts(self, owes: dict[Queue, bool]) -> tuple[bool, ...]:
        """Kueue makes one or two attempts to find victims. For each, whether the preemptor may end up borrowing."""
        if not owes:
            return (True,)
        if self.home.spec.preemption.borrow_within_cohort.policy != "Never":
            return True, False
        if any((pool := self.home.pools[key]).used >= pool.quota for key in self.contested):
            return (True,)
        return (True, False) if any(owes.values()) else (False, True)

    def _ceiling(self, borrowing: bool) -> float:
        """The highest priority that may be evicted from a queue that does not owe the preemptor."""
        if not borrowing:
            return inf
        rule = self.home.spec.preemption.borrow_within_cohort
        if rule.policy == "Never":
            return -inf
        threshold = rule.max_priority_threshold
        return min(self.workload.priority - 1, inf if threshold is None else threshold)

    def _reclaimable(self, owes: dict[Queue, bool], borrowing: bool) -> Iterator[Charged]:
        """Yields the borrowers' candidates in victim order, beginning with the queues that owe the preemptor.

        A queue gives no more once it, or a cohort on its `_branch`, has stopped borrowing.
        """

        def borrowed(victim: Charged) -> bool:
            return self._borrows_contested(self.home.tree.queues[victim.queue])

        for owed in (True, False):
            ceiling = inf if owed else self._ceiling(borrowing)
            by_queue = (takewhile(borrowed, self._contesting(queue, ceiling)) for queue in owes if owes[queue] == owed)
            # Merging reads ahead of the caller's evictions, so each candidate is tested again as it comes out.
            yield from filter(borrowed, self._merged(by_queue))

    def _borrows_contested(self, queue: Queue) -> bool:
        return all(node.borrows(self.contested) for node in self._branch(queue))
