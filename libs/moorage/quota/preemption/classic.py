"""Classic preemption: a queue takes back its nominal quota from borrowers, or makes room among its own work."""

from collections.abc import Iterator, Sequence
from functools import partial
from heapq import merge
from itertools import chain, pairwise, takewhile
from math import inf

from moorage.quota.cohort_tree import Charged, Node, Queue, Trial
from moorage.quota.preemption.base import VictimSearch, fill_back, reclaims


class ClassicSearch(VictimSearch):
    def search(self) -> list[Charged] | None:
        borrowers = self._borrowers()
        for borrowing in self._attempts(borrowers):
            fits = partial(self._fits, borrowing)
            with Trial(self._home.tree) as trial:
                for victim in chain(self._reclaimable(borrowers, borrowing), self._evictable(self._home)):
                    trial.remove(victim)
                    if fits():
                        return fill_back(trial, fits)
        return None

    def _cohort_candidates(self, trial: Trial) -> Iterator[Charged]:
        # Which queues borrow is judged before any eviction, as `search` judges it.
        with Trial(self._home.tree) as before:
            for victim in trial.gone.values():
                before.add(self._home.tree.queues[victim.queue], victim.usage)
            borrowers = self._borrowers()
        for victim in self._reclaimable(borrowers, borrowing=not self._home.within_nominal(self._usage)):
            if victim.id not in trial.gone:
                trial.remove(victim)
                yield victim

    def _permits_in_cohort(self, victims: Sequence[Charged]) -> bool:
        borrowers = self._borrowers()
        with Trial(self._home.tree, victims):
            borrowing = not self._home.within_nominal(self._usage)
            for node, under in self._branches(victims).items():
                if not self._passes_with_one_back(under, partial(node.borrows, self._contested)):
                    return False
                if isinstance(node, Queue):
                    highest = max(victim.priority for victim in under)
                    if node not in borrowers or highest > self._ceiling(borrowers[node], borrowing):
                        return False
        return True

    def _fits(self, borrowing: bool) -> bool:
        return self._home.fits(self._usage) and (borrowing or self._home.within_nominal(self._usage))

    def _borrowers(self) -> dict[Queue, bool]:
        """The other queues that borrow a contested resource and have candidates.

        Each maps to whether the preemptor is *owed* its request: whether the request fits in the unused nominal quota
        of `home`, or of a cohort above `home` that does not contain the borrower.
        """
        borrowers: dict[Queue, bool] = {}
        if reclaims(self._home):
            owed, wanted = False, self._usage
            for ours, cohort in pairwise(self._home.path):
                owed = owed or ours.within_nominal(wanted)
                wanted = {key: ours.pools[key].passed_up(value) for key, value in wanted.items()}
                for sibling in cohort.children:
                    if sibling is not ours:
                        borrowers |= dict.fromkeys(self._borrowing_under(sibling), owed)
        return borrowers

    def _borrowing_under(self, node: Node) -> Iterator[Queue]:
        if node.borrows(self._contested):
            if isinstance(node, Queue) and any(self._evictable(node)):
                yield node
            for child in node.children:
                yield from self._borrowing_under(child)

    def _attempts(self, borrowers: dict[Queue, bool]) -> tuple[bool, ...]:
        """Kueue makes one or two attempts to find victims. For each, whether the preemptor may end up borrowing."""
        if not borrowers:
            return (True,)
        if self._home.spec.preemption.borrow_within_cohort.policy != "Never":
            return True, False
        if any((pool := self._home.pools[key]).used >= pool.quota for key in self._contested):
            return (True,)
        return (True, False) if any(borrowers.values()) else (False, True)

    def _ceiling(self, owed: bool, borrowing: bool) -> float:
        """The highest priority that may be evicted from a borrower. reclaimWithinCohort applies as well."""
        if owed or not borrowing:
            return inf
        rule = self._home.spec.preemption.borrow_within_cohort
        if rule.policy == "Never":
            return -inf
        threshold = rule.max_priority_threshold
        return min(self._workload.priority - 1, inf if threshold is None else threshold)

    def _reclaimable(self, borrowers: dict[Queue, bool], borrowing: bool) -> Iterator[Charged]:
        """Yields the borrowers' candidates in victim order, beginning with the queues that owe the preemptor.

        A queue gives no more once it, or a cohort on its `_branch`, has stopped borrowing.
        """
        for owed in (True, False):
            ceiling = self._ceiling(owed, borrowing)
            by_queue = [self._evictable(queue, ceiling) for queue in borrowers if borrowers[queue] == owed]
            # `merge` reads ahead of the caller's evictions, so each candidate is tested again as it comes out.
            key = partial(self._orders.key, self._home) if self._home.spec.policies.victim_order else None
            yield from filter(self._borrowed, merge(*(takewhile(self._borrowed, each) for each in by_queue), key=key))

    def _borrowed(self, victim: Charged) -> bool:
        return all(node.borrows(self._contested) for node in self._branch(self._home.tree.queues[victim.queue]))
