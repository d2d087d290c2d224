"""What classic and fair-share preemption have in common.

In this package `home` is the preemptor's ClusterQueue. A resource is *contested* if its quota is short. If none is, the
workload preempts only for room on nodes, and all that it requests counts as contested.

Queue policy is a test on a set of victims, and `victim_set.VictimSet` applies it. `kueue_victims` is one quick way to
find a set that passes, and is always tried first.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from heapq import merge
from itertools import chain, pairwise
from math import inf
from typing import Any

from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Charged, Key, Node, Queue, Trial, Usage
from moorage.quota.preemption.policy import VictimOrders
from moorage.state.pending_workload import PendingWorkload

# With reclaimWithinCohort: Any, Kueue's rules let workloads evict each other in a circle for ever. So once two
# workloads have both been preempted this many times, priority and then age decide between them, as they do under every
# other policy. Each workload is below this count only for a while, so evictions must come to an end.
_LOOP_THRESHOLD = 2


def preemptible(workload: PendingWorkload, home: Queue, queue: Queue, ceiling: float = inf) -> Iterator[Charged]:
    """The workloads in `queue`, up to priority `ceiling`, that the preemption policy of `home` allows as victims."""
    policy = _policy(home, queue)
    if policy == "Never":
        return
    if policy != "Any":
        ceiling = min(ceiling, workload.priority - (policy == "LowerPriority"))
    for victim in queue.evictable:
        if victim.priority > ceiling:
            return
        if _passes(policy, workload, victim):
            yield victim


def goes_by_age(workload: PendingWorkload, home: Queue) -> bool:
    """Whether the workload's age affects whom it may evict. If so, its equivalence class cannot share plans."""
    own = home.spec.preemption.within_cluster_queue == "LowerOrNewerEqualPriority"
    return own or workload.preemptions >= _LOOP_THRESHOLD


def _policy(home: Queue, queue: Queue) -> str:
    if queue.spec.stop_policy != "None":
        return "Never"
    preemption = home.spec.preemption
    return preemption.within_cluster_queue if queue is home else preemption.reclaim_within_cohort


def _passes(policy: str, workload: PendingWorkload, victim: Charged) -> bool:
    if policy == "Never":
        return False
    if victim.priority < workload.priority:
        return True
    if policy == "Any" and min(workload.preemptions, victim.preemptions) < _LOOP_THRESHOLD:
        return True
    newer = victim.priority == workload.priority and victim.queued_at > workload.default_order.queued_at
    return newer and policy != "LowerPriority"


def reclaims(queue: Queue) -> bool:
    return queue.parent is not None and queue.spec.preemption.reclaim_within_cohort != "Never"


def preempts(queue: Queue) -> bool:
    return queue.spec.preemption.within_cluster_queue != "Never" or reclaims(queue)


def may_preempt_for(queueing: Queueing, queue: Queue, key: Key, value: int) -> bool:
    """Whether a workload that is short of `value` of one resource may evict for it.

    As in Kueue, it may only if the queue's nominal quota or a cohort below the root could supply the amount, or if the
    queue may preempt in order to borrow.
    """
    pool, policy = queue.pools[key], queue.spec.preemption.borrow_within_cohort.policy
    evicts_to_borrow = policy != "Never" or (bool(queueing.fair_sharing) and reclaims(queue))
    return value <= pool.quota or bool(pool.lender(value).parent) or evicts_to_borrow


def fill_back(trial: Trial, fits: Callable[[], bool]) -> list[Charged]:
    """Puts back each removed workload that can stay while `fits` is true, last removed first. Returns the rest."""
    removed = list(trial.gone.values())
    for victim in reversed(removed):
        trial.restore(victim)
        if not fits():
            trial.remove(victim)
    return [victim for victim in removed if victim.id in trial.gone]


@dataclass
class PreemptionRules(ABC):
    """Whom a workload that wants `usage` may evict.

    The caller must first take the workloads that are already being evicted out of the tree, with `Tree.settled`.
    """

    queueing: Queueing
    orders: VictimOrders
    home: Queue
    workload: PendingWorkload
    usage: Usage

    def __post_init__(self) -> None:
        home = self.home
        self.contested = home.short_of(self.usage) or list(self.usage)
        # The other queues that may have to give. One that is within its nominal quota of everything never does.
        others = home.tree.queues.values() if reclaims(home) else ()
        self.borrowers = [queue for queue in others if queue is not home and queue.borrows(queue.pools)]
        # Fast path. In these queues all work of a lower priority is a candidate, since no victimOrder can protect it.
        may_give = (queue for queue in (home, *self.borrowers) if _policy(home, queue) != "Never")
        self._unguarded = {
            q.name for q in may_give if not (q.spec.policies.victim_order or home.spec.policies.victim_order)
        }
        # The preemptor is *owed* its request by all that lies beside its own side of a cohort, if the request fits in
        # the unused nominal quota of that side. These are the cohorts for which that holds.
        self._owing: set[Node] = set()
        wanted = self._owed_usage()
        for ours, cohort in pairwise(home.path):
            if self._owing or ours.within_nominal(wanted):
                self._owing.add(cohort)
            wanted = {key: ours.pools[key].passed_up(value) for key, value in wanted.items()}

    @abstractmethod
    def kueue_victims(self) -> list[Charged] | None:
        """The victims that Kueue would choose for quota, none of which could be spared. None if it would find none."""

    @abstractmethod
    def position(self) -> Any:
        """What the rules between queues need to know of the preemptor's side, as the tree's usage is at this moment.

        Evicting work on the preemptor's own side can only improve its position.
        """

    @abstractmethod
    def _owed_usage(self) -> Usage:
        """The part of the request that must fit in nominal quota for the preemptor to be owed it."""

    @abstractmethod
    def _outranks(self, victim: Charged, position: Any) -> bool:
        """Whether a preemptor that is not owed its request may still evict this workload of another queue."""

    def may_preempt_for_quota(self) -> bool:
        """Whether the workload may evict for all the quota that it is short of. Ask before any victim is taken out."""
        short = self.home.short_of(self.usage)
        return all(may_preempt_for(self.queueing, self.home, key, self.usage[key]) for key in short)

    def is_candidate(self, victim: Charged) -> bool:
        """Whether the victim passes the tests that do not depend on who else is evicted."""
        if victim.priority < self.workload.priority and victim.queue in self._unguarded:
            return True
        queue = self.home.tree.queues.get(victim.queue)
        if queue is None or not (queue is self.home or queue in self.borrowers):
            return False
        return _passes(_policy(self.home, queue), self.workload, victim) and not self.orders.protects(self.home, victim)

    def candidates(self) -> Iterator[Charged]:
        """All that pass `is_candidate`, in victim order: first in the other queues, and then in `home`."""
        return chain(self._merged(map(self._evictable, self.borrowers)), self._evictable(self.home))

    def may_go_next(self, victim: Charged, position: Any, keys: Collection[Key]) -> bool:
        """Whether a candidate in another queue, which is still charged, may be evicted next.

        Its queue, and each cohort above that which the preemptor is not in, must be borrowing one of `keys`.
        """
        branch = self._branch(self.home.tree.queues[victim.queue])
        return all(node.borrows(keys) for node in branch) and (self._owes(branch) or self._outranks(victim, position))

    def uses_contested(self, victim: Charged) -> bool:
        return not victim.usage.keys().isdisjoint(self.contested)

    def _owes(self, branch: list[Node]) -> bool:
        return branch[-1].parent in self._owing

    def _evictable(self, queue: Queue, ceiling: float = inf) -> Iterator[Charged]:
        return self.orders.ordered(self.home, queue, preemptible(self.workload, self.home, queue, ceiling))

    def _contesting(self, queue: Queue, ceiling: float = inf) -> Iterator[Charged]:
        return filter(self.uses_contested, self._evictable(queue, ceiling))

    def _merged(self, by_queue: Iterable[Iterator[Charged]]) -> Iterator[Charged]:
        key = partial(self.orders.key, self.home) if self.home.spec.policies.victim_order else None
        return merge(*by_queue, key=key)

    def _branch(self, queue: Queue) -> list[Node]:
        """`queue` and its ancestors, up to but not including the first cohort that it shares with `home`."""
        return [node for node in queue.path if node not in self.home.path]
