"""What classic and fair-share preemption have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import inf

from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Charged, Node, Queue, Trial, Usage
from moorage.quota.preemption.policy import VictimOrders
from moorage.state.pending.workload import PendingWorkload

MAX_CANDIDATES = 256
# Kueue's rules let workloads evict each other in a circle for ever, by way of reclaimWithinCohort: Any. So between two
# that have both been preempted this often, it goes by priority and then age. Every other policy does already, and each
# workload has its first preemptions only once, so evictions must end.
_LOOP_THRESHOLD = 2


def preemptible(workload: PendingWorkload, home: Queue, queue: Queue, ceiling: float = inf) -> Iterator[Charged]:
    """Those in `queue`, up to a priority, that the policy of the workload's own queue lets it evict."""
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
    """Whether it may have other victims than its twins have."""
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
    """Restores each that there is still room for, from the last removed back. Returns the others."""
    removed = list(trial.gone.values())
    for victim in reversed(removed):
        trial.restore(victim)
        if not fits():
            trial.remove(victim)
    return [victim for victim in removed if victim.id in trial.gone]


@dataclass
class VictimSearch(ABC):
    """A workload's bid for `usage`. Those who are leaving already must have been taken out of the tree."""

    _queueing: Queueing
    _orders: VictimOrders
    _home: Queue
    _workload: PendingWorkload
    _usage: Usage

    def __post_init__(self) -> None:
        # If no quota is short, the contest
        short = [key for key, value in self._usage.items() if value > self._home.pools[key].available()]
        self._contested = short or list(self._usage)

    @abstractmethod
    def search(self) -> list[Charged] | None:
        """Victims that make it fit, none of which could be spared."""

    def candidates(self, victims: Sequence[Charged]) -> list[Charged]:
        """Those who could be evicted besides. Any selection from them is permitted, so the scorer needs no policy."""
        with Trial(self._home.tree, victims) as trial:
            others = self._cohort_candidates(trial) if reclaims(self._home) else ()
            own = (victim for victim in self._evictable(self._home) if victim.id not in trial.gone)
            return list(islice(chain(others, own), MAX_CANDIDATES))

    def permits(self, victims: Sequence[Charged]) -> bool:
        """Whether policy allows all of them to be evicted together."""
        queues = self._home.tree.queues
        for victim in victims:
            policy = _policy(self._home, queues[victim.queue])
            allowed = _passes(policy, self._workload, victim) and self._uses_contested(victim)
            if not allowed or self._orders.protects(self._home, victim):
                return False
        return all(victim.queue == self._home.name for victim in victims) or self._permits_in_cohort(victims)

    @abstractmethod
    def _cohort_candidates(self, trial: Trial) -> Iterator[Charged]:
        """Candidates in other queues. Each is removed, so that the next is judged without it."""

    @abstractmethod
    def _permits_in_cohort(self, victims: Sequence[Charged]) -> bool: ...

    def _uses_contested(self, victim: Charged) -> bool:
        return not victim.usage.keys().isdisjoint(self._contested)

    def _evictable(self, queue: Queue, ceiling: float = inf) -> Iterator[Charged]:
        allowed = filter(self._uses_contested, preemptible(self._workload, self._home, queue, ceiling))
        return self._orders.ordered(self._home, queue, allowed)

    def _branch(self, queue: Queue) -> list[Node]:
        """From another queue up to just below the cohort that it shares with the preemptor's."""
        return [node for node in queue.path if node not in self._home.path]

    def _branches(self, victims: Sequence[Charged]) -> dict[Node, list[Charged]]:
        """The victims under each node of those branches."""
        under: dict[Node, list[Charged]] = {}
        for victim in victims:
            for node in self._branch(self._home.tree.queues[victim.queue]):
                under.setdefault(node, []).append(victim)
        return under

    def _passes_with_one_back(self, victims: Sequence[Charged], test: Callable[[], bool]) -> bool:
        """Whether one of them, all now gone, could have gone last with the test holding. It then held for the rest."""
        for victim in victims:
            with Trial(self._home.tree) as trial:
                trial.add(self._home.tree.queues[victim.queue], victim.usage)
                if test():
                    return True
        return False
