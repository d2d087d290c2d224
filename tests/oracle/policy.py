"""Which sets of victims a workload's queue lets it evict, and whether its quota then fits."""

from functools import cache, cached_property

from tests.oracle.model import FINAL_SHARE, INITIAL_SHARE
from tests.oracle.quota import Tree, charged, usage_of


class Policy:
    """For one workload with one usage, which is by quota key."""

    def __init__(self, cluster, pending, usage):
        self._cluster, self._pending, self._asked = cluster, pending, usage
        self._queue, self._tree = cluster.tenants[pending.queue], Tree(cluster.tenants)
        self._before, self._added = usage_of(cluster.running), charged(pending.queue, usage)
        self.short = self._tree.short(pending.queue, usage, self._before)
        self._contested = self.short or set(usage)

    @cached_property
    def candidates(self):
        """Those that pass the tests that do not depend on the other victims."""
        return [each for each in self._cluster.running if self._is_candidate(each)]

    def may_preempt(self):
        """Whether the queue may preempt for all that it is short of."""
        return all(map(self._may_preempt_for, self.short))

    def has_quota(self, victims):
        return self.may_preempt() and not self._tree.short(self._pending.queue, self._asked, self._without(victims))

    def allows(self, victims, *, for_quota_only=False):
        """With `for_quota_only`, a victim in another queue must hold and borrow what the workload is short of."""
        if not all(each in self.candidates for each in victims):
            return False
        outside = frozenset(each for each in victims if each.queue not in ("", self._pending.queue))
        final = self._without(victims) + self._added

        @cache
        def can_all_go(gone):
            before = self._without(gone)
            return gone == outside or any(
                self._borrows(each, before, for_quota_only)
                and self._yields(each, before, final)
                and can_all_go(gone | {each})
                for each in outside - gone
            )

        return can_all_go(frozenset())

    def may_go_after(self, gone, victim):
        """Whether a victim in another queue may go for quota after these, with nobody gone from the workload's own."""
        before = self._without(gone)
        return self._borrows(victim, before, True) and self._yields(victim, before, before + self._added)

    def _without(self, victims):
        return self._before - usage_of(victims)

    def _may_preempt_for(self, key):
        queue, *cohorts = self._tree.path(self._pending.queue)
        return (
            self._asked[key] <= self._tree.quota(queue, key)
            or self._is_owed(cohorts[:-1], [key])
            or self._queue.borrow_threshold is not None
            or (bool(self._cluster.strategies) and self._queue.reclaim != "Never")
        )

    def _is_owed(self, tenants, keys):
        """Whether one of these tenants has the workload's amounts of these keys unused, before any eviction."""
        return any(not self._tree.is_over(name, keys, self._before + self._added) for name in tenants)

    def _is_candidate(self, victim):
        pending = self._pending
        if victim.protected:
            return False
        if not victim.queue:
            return all(shape.preempts and victim.priority < shape.priority for shape in pending.shapes)
        if self._cluster.tenants[victim.queue].stopped or not self._tree.branches(pending.queue, victim.queue):
            return False
        if victim.queue != pending.queue and not self._borrows(victim, self._before, for_quota_only=False):
            return False
        circling = min(victim.preemptions, pending.preemptions) >= 2
        if circling and any(shape.priority < victim.pod_priority for shape in pending.shapes):
            return False
        lower = victim.priority < pending.priority
        lower_or_newer = lower or (victim.priority == pending.priority and victim.queued_at > pending.queued_at)
        return {
            "Never": False,
            "LowerPriority": lower,
            "LowerOrNewerEqualPriority": lower_or_newer,
            "Any": lower_or_newer or not circling,
        }[self._queue.within if victim.queue == pending.queue else self._queue.reclaim]

    def _borrows(self, victim, usage, for_quota_only):
        held = set(victim.usage)
        keys = self._contested if held & self._contested else set()
        if not for_quota_only:
            keys = keys | held
        _, theirs = self._tree.branches(self._pending.queue, victim.queue)
        return all(self._tree.is_over(name, keys, usage) for name in theirs)

    def _yields(self, victim, before, final):
        """`before` is the usage just before this victim goes, and `final` is that after the whole decision."""
        tree, pending, strategies = self._tree, self._pending, self._cluster.strategies
        ours, theirs = tree.branches(pending.queue, victim.queue)
        if self._is_owed(ours, self._contested if strategies else self._asked):
            return True
        if not strategies:
            threshold = self._queue.borrow_threshold
            outranked = threshold is not None and victim.priority < pending.priority and victim.priority <= threshold
            return outranked or not tree.is_over(pending.queue, self._asked, final)
        our_share = tree.share(ours[-1], final)
        below_initial = our_share < tree.share(theirs[-1], before)
        within_final = our_share <= tree.share(theirs[-1], before - usage_of([victim]))
        moves_a_share = below_initial or our_share > tree.share(ours[-1], self._before)
        passed = {INITIAL_SHARE: below_initial, FINAL_SHARE: within_final and moves_a_share}
        return any(passed[each] for each in strategies)
