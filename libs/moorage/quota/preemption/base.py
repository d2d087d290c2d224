"""What classic and fair-share preemption have in common.

In this package `home` is the preemptor's ClusterQueue, and a *contested* resource is one that it preempts for.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import inf

from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Charged, Node, Queue, Trial, Usage
from moorage.quota.preemption.policy import VictimOrders
from moorage.state.pending_workload import PendingWorkload

MAX_CANDIDATES = 256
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


def fill_back(trial: Trial, fits: Callable[[], bool]) -> list[Charged]:
    """Puts back each removed workload that can stay while `fits` is true, last removed first. Returns the rest."""
    removed = list(trial.gone.values())
    for victim in reversed(removed):
        trial.restore(victim)
        if not fits():
            trial.remove(victim)
    return [victim for victim in removed if victim.id in trial.gone]


@dataclass
class VictimSearch(ABC):
    """Chooses and checks victims for a workload that wants `usage`.

    The caller must first take the workloads that are already being evicted out of the tree, with a Trial.
    """

    _queueing: Queueing
    _orders: VictimOrders
    _home: Queue
    _workload: PendingWorkload
    _usage: Usage

    def __post_init__(self) -> None:
        # The contested resources are those whose quota is short. If none is, the workload preempts for room on nodes,
        # and nodes may lack any resource that it requests.
        short = [key for key, value in self._usage.items() if value > self._home.pools[key].available()]
        self._contested = short or list(self._usage)

    @abstractmethod
    def search(self) -> list[Charged] | None:
        """Victims whose eviction makes the usage fit, none of which could be spared. None if there is no such set."""

    def candidates(self, victims: Sequence[Charged]) -> list[Charged]:
        """Workloads that may be evicted in addition to `victims`, first choice first.

        Policy permits any subset of them, so the scorer can choose among them without knowing the policy.
        """
        with Trial(self._home.tree, victims) as trial:
            others = self._cohort_candidates(trial) if reclaims(self._home) else ()
            own = (victim for victim in self._evictable(self._home) if victim.id not in trial.gone)
            return list(islice(chain(others, own), MAX_CANDIDATES))

    def permits(self, victims: Sequence[Charged]) -> bool:
        """Whether policy allows all these victims to be evicted together."""
        queues = self._home.tree.queues
        for victim in victims:
            policy = _policy(self._home, queues[victim.queue])
            allowed = _passes(policy, self._workload, victim) and self._uses_contested(victim)
            if not allowed or self._orders.protects(self._home, victim):
                return False
        return all(victim.queue == self._home.name for victim in victims) or self._permits_in_cohort(victims)

    @abstractmethod
    def _cohort_candidates(self, trial: Trial) -> Iterator[Charged]:
        """Yields candidates in other queues. Each is removed from `trial`, so that the next is judged without it."""

    @abstractmethod
    def _permits_in_cohort(self, victims: Sequence[Charged]) -> bool:
        """Whether the rules between queues allow these victims. Those in `home` are passed too, as they free quota."""

    def _uses_contested(self, victim: Charged) -> bool:
        return not victim.usage.keys().isdisjoint(self._contested)

    def _evictable(self, queue: Queue, ceiling: float = inf) -> Iterator[Charged]:
        allowed = filter(self._uses_contested, preemptible(self._workload, self._home, queue, ceiling))
        return self._orders.ordered(self._home, queue, allowed)

    def _branch(self, queue: Queue) -> list[Node]:
        """`queue` and its ancestors, up to but not including the first cohort that it shares with `home`."""
        return [node for node in queue.path if node not in self._home.path]

    def _branches(self, victims: Sequence[Charged]) -> dict[Node, list[Charged]]:
        """For each node on the `_branch` of any victim's queue, the victims below that node."""
        under: dict[Node, list[Charged]] = {}
        for victim in victims:
            for node in self._branch(self._home.tree.queues[victim.queue]):
                under.setdefault(node, []).append(victim)
        return under

    def _passes_with_one_back(self, victims: Sequence[Charged], test: Callable[[], bool]) -> bool:
        """True if `test` passes with some one victim put back. The caller has removed them all.

        That victim can be evicted last, and since usage only falls, the test also passed before each earlier eviction.
        """
        for victim in victims:
            with Trial(self._home.tree) as trial:
                trial.add(self._home.tree.queues[victim.queue], victim.usage)
                if test():
                    return True
        return False
