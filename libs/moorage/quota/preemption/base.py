"""What classic and fair-share preemption have in common.

In this package `home` is the preemptor's ClusterQueue. A resource is *contested* if its quota is short. If none is, the
workload preempts only for room on nodes, and all that it requests counts as contested.

Queue policy is a test on a set of victims, and `victim_set.VictimSet` applies it. `kueue_victims` is one quick way to
find a set that passes, and is always tried first.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from heapq import merge
from itertools import chain, takewhile
from math import inf
from typing import Any

from moorage.model.queueing import Queueing
from moorage.model.queues import ClusterQueueSpec
from moorage.quota.cohort_tree import Charged, Key, Node, Queue, Trial, Usage
from moorage.quota.preemption.givers import givers, owing
from moorage.quota.preemption.policy import VictimOrders
from moorage.state.pending_workload import PendingWorkload

# With reclaimWithinCohort: Any, Kueue's rules let workloads evict each other in a circle for ever. So once two
# workloads have both been preempted this many times, priority and then age decide between them, as they do under every
# other policy. Each workload is below this count only for a while, so evictions must come to an end.
_LOOP_THRESHOLD = 2
# The victims of up to this many queues are merged. For more it is quicker to pick them from those of the whole tree.
FEW_QUEUES = 8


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


def preemptible_in(
    workload: PendingWorkload, home: Queue, queues: Collection[Queue], ceiling: float = inf
) -> Iterator[Charged]:
    """The same for several other queues, in the default victim order."""
    if len(queues) <= FEW_QUEUES:
        yield from merge(*(preemptible(workload, home, queue, ceiling) for queue in queues))
        return
    if home.spec.preemption.reclaim_within_cohort != "Any":
        ceiling = min(ceiling, workload.priority - (home.spec.preemption.reclaim_within_cohort == "LowerPriority"))
    for victim in takewhile(lambda each: each.priority <= ceiling, home.tree.evictable()):
        if (queue := home.tree.queues[victim.queue]) in queues and _passes(_policy(home, queue), workload, victim):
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


def outranks_in_queue(spec: ClusterQueueSpec, workload: PendingWorkload, other: Charged) -> bool:
    """Whether the policy of the queue that they are both in lets the workload evict the other."""
    return _passes(spec.preemption.within_cluster_queue, workload, other)


def _passes(policy: str, workload: PendingWorkload, victim: Charged) -> bool:
    if policy == "Never":
        return False
    may_be_circling = workload.preemptions >= _LOOP_THRESHOLD and victim.preemptions >= _LOOP_THRESHOLD
    if may_be_circling and victim.pod_priority > workload.pod_priority:
        # A pod in no queue whose priority lies between theirs can evict this workload, and be evicted by the victim.
        return False
    if victim.priority < workload.priority or (policy == "Any" and not may_be_circling):
        return True
    newer = victim.priority == workload.priority and victim.queued_at > workload.default_order.queued_at
    return newer and policy != "LowerPriority"


def reclaims(queue: Queue) -> bool:
    return queue.parent is not None and queue.spec.preemption.reclaim_within_cohort != "Never"


def preempts(queue: Queue) -> bool:
    return queue.spec.preemption.within_cluster_queue != "Never" or reclaims(queue)


def other_borrowers(home: Queue) -> Collection[Queue]:
    """The queues that `home` might reclaim from, in no order."""
    borrowers = home.tree.borrowers() if reclaims(home) else {}
    borrowers.pop(home, None)
    return borrowers


def takes_only_owed(queueing: Queueing, home: Queue) -> bool:
    """Under classic preemption with no borrowWithinCohort, a queue can take from others only what it is owed."""
    return not queueing.fair_sharing and home.spec.preemption.borrow_within_cohort.policy == "Never"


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
        self._owing = owing(home, self._owed_usage())
        # The other queues that may have to give, in no order.
        self.borrowers: Collection[Queue] = ()
        if reclaims(home):
            own = partial(preemptible, self.workload, home, home)
            self.borrowers = givers(self.queueing, home, self.usage, own, is_owed=bool(self._owing))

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
        home = self.home
        queue = home.tree.queues.get(victim.queue)
        if queue is None or not (queue is home or queue in self.borrowers):
            return False
        passes = _passes(_policy(home, queue), self.workload, victim)
        return passes and not (home.tree.orders_victims and self.orders.protects(home, victim))

    def candidates(self) -> Iterator[Charged]:
        """All that pass `is_candidate`, in victim order: first in the other queues, and then in `home`."""
        return chain(self._borrowed(), self._evictable(self.home))

    def candidates_below(self, node: Node) -> Iterator[Charged]:
        """Those in the queues at or below a node, in no order."""
        queues = (each for each in node.walk() if isinstance(each, Queue))
        return chain.from_iterable(self._evictable(q) for q in queues if q is self.home or q in self.borrowers)

    def may_go_next(self, victim: Charged, position: Any, keys: Collection[Key]) -> bool:
        """Whether a candidate in another queue, which is still charged, may be evicted next.

        Its queue, and each cohort above that which the preemptor is not in, must be borrowing one of `keys`.
        """
        branch = self._branch(self.home.tree.queues[victim.queue])
        return all(node.borrows(keys) for node in branch) and (self._owes(branch) or self._outranks(victim, position))

    def could_reclaim(self, victim: Charged) -> bool:
        """For work of another queue, which is charged for a trial and has not started, so that no policy is asked."""
        allowed = _passes(_policy(self.home, self.home.tree.queues[victim.queue]), self.workload, victim)
        return allowed and self.may_go_next(victim, self.position(), victim.usage)

    def uses_contested(self, victim: Charged) -> bool:
        return not victim.usage.keys().isdisjoint(self.contested)

    def _owes(self, branch: list[Node]) -> bool:
        return branch[-1].parent in self._owing

    def _evictable(self, queue: Queue, ceiling: float = inf) -> Iterator[Charged]:
        return self.orders.ordered(self.home, queue, preemptible(self.workload, self.home, queue, ceiling))

    def _contesting(self, queue: Queue, ceiling: float = inf) -> Iterator[Charged]:
        return filter(self.uses_contested, self._evictable(queue, ceiling))

    def _borrowed(self, ceiling: float = inf, keep: Callable[[Charged], bool] | None = None) -> Iterator[Charged]:
        """The candidates in the other queues, in victim order. Each must pass `keep` at the time that it is read."""
        home = self.home
        if not home.tree.orders_victims:
            return filter(keep, preemptible_in(self.workload, home, self.borrowers, ceiling))
        key = partial(self.orders.key, home) if home.spec.policies.victim_order else None
        # Merging reads ahead of the caller's evictions, so each candidate is tested again as it comes out.
        return filter(keep, merge(*(filter(keep, self._evictable(each, ceiling)) for each in self.borrowers), key=key))

    def _branch(self, queue: Queue) -> list[Node]:
        """`queue` and its ancestors, up to but not including the first cohort that it shares with `home`."""
        return [node for node in queue.path if node not in self.home.path]
