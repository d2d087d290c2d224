"""Priority preemption: kube-scheduler's choice of a node and of the pods to evict from it."""

from array import array
from collections import Counter
from collections.abc import Collection, Container, Iterator
from math import inf
from typing import NamedTuple

from moorage.events.decisions import Help
from moorage.events.facts import Pod
from moorage.events.shape import Shape
from moorage.model.selectors import Selector, matches
from moorage.placement.cluster import Cluster
from moorage.placement.diagnosis import Diagnosis, summary
from moorage.placement.kernel import kernel
from moorage.placement.placer import Placer
from moorage.placement.reasons import Reason

_HOPELESS = "Preemption is not helpful for scheduling"
_NO_VICTIMS = "No preemption victims found for incoming pod"


class Candidate(NamedTuple):
    node: str
    # Most important first. There may be none, if pods that are already being evicted leave room enough.
    victims: list[Pod]
    priorities: list[int]
    # How many of them break a disruption budget.
    violations: int

    @property
    def harm(self) -> tuple[float, ...]:
        priorities = self.priorities
        # Priorities may be negative, and one more victim must never look better.
        total = sum(priority + 2**31 for priority in priorities)
        return self.violations, max(priorities, default=-inf), total, len(priorities), -_started(self.victims[:1])


class Preemption:
    """A search for one pod that fits nowhere. `doomed` holds the uids of pods already being evicted.

    For a pod of a queued workload, `candidates` are the other workloads that its queue's policy lets it evict.
    """

    def __init__(
        self,
        placer: Placer,
        shape: Shape,
        diagnosis: Diagnosis,
        doomed: Container[str],
        candidates: Collection[str] = (),
    ) -> None:
        self._allowed = frozenset(candidates)
        self._placer = placer
        self._cluster = placer.cluster
        self._shape = shape
        program = placer.program(shape)
        self._profile = program.profile
        self._rejected = program.rejection is not None
        self._tiers = program.tiers
        self._doomed = doomed
        resolvable = diagnosis.resolvable
        self._resolvable = kernel.count(resolvable)
        lower = kernel.below(self._cluster.resources.lowest_priority, shape.priority)
        self._by_priority = self._profile.preemption and shape.preempts
        worth_a_try = lower if self._by_priority else array("i", [0]) * len(lower)
        state, rows = self._cluster.state, self._cluster.table.rows
        for uid in (uid for workload in candidates for uid in state.members.members(workload)):
            if (seat := state.seats.get(uid)) and seat.node in rows:
                worth_a_try[rows[seat.node]] = 1
        self._rows = kernel.rows_of(kernel.both(resolvable, worth_a_try))
        # Why nodes failed even without their lower pods.
        self._failures = Counter[Reason]()

    def possible(self) -> bool:
        return next(self._candidates(), None) is not None

    def best(self, nominated: str = "") -> Candidate | None:
        """A pod that is waiting for earlier victims to leave its `nominated` node does not look for more."""
        row = self._cluster.table.rows.get(nominated)
        again = self._try(row) if row is not None and row in self._rows else None
        if again and all(victim.shape.terminating for victim in again.victims):
            return again
        profile, found = self._profile, []
        share = self._resolvable * profile.min_candidate_nodes_percentage // 100
        within_budgets = False
        for candidate in self._candidates():
            found.append(candidate)
            within_budgets |= not candidate.violations
            if within_budgets and len(found) >= max(share, profile.min_candidate_nodes_absolute):
                break
        return min(found, key=self._preference, default=None)

    @property
    def message(self) -> str:
        """What follows the refusal, after a search that found nothing."""
        nodes = len(self._cluster.table)
        if self._rejected or not (nodes and self._profile.preemption):
            return ""
        if not self._shape.preempts:
            return " preemption: not eligible due to preemptionPolicy=Never."
        counts = Counter({_HOPELESS: nodes - self._resolvable, _NO_VICTIMS: self._resolvable - len(self._rows)})
        for reason, count in self._failures.items():
            counts[reason.text] += count
        return f" preemption: {summary(nodes, counts)}"

    @property
    def helped_by(self) -> set[Help]:
        return {reason.help for reason in self._failures}

    @property
    def watches(self) -> list[Selector]:
        return [selector for reason in self._failures for selector in reason.watches if selector is not None]

    def _preference(self, candidate: Candidate) -> tuple[float, ...]:
        """Only disruption budgets count for more than the order of replica targets."""
        return candidate.violations, self._tier(self._cluster.table.rows[candidate.node]), *candidate.harm

    def _tier(self, row: int) -> int:
        return next((index for index, tier in enumerate(self._tiers) if not tier.outside[row]), len(self._tiers))

    def _candidates(self) -> Iterator[Candidate]:
        self._failures.clear()
        if self._rows:
            start = self._placer.random.randrange(len(self._rows))
            rows = self._rows[start:] + self._rows[:start]
            for row in sorted(rows, key=self._tier) if self._tiers else rows:
                if candidate := self._try(row):
                    yield candidate

    def _try(self, row: int) -> Candidate | None:
        """Takes off every lower pod, then puts back all that can stay, the most important first."""
        cluster, placer, shape = self._cluster, self._placer, self._shape
        node = cluster.table.names[row]
        residents, owners = cluster.residents.members(node), cluster.state.workload_ids
        lower = [uid for uid in residents if owners.get(uid) in self._allowed]
        if self._by_priority:
            lower = list(dict.fromkeys(lower + evictable(cluster, shape, node, self._doomed)))
        if not lower:
            self._failures[Reason(_NO_VICTIMS)] += 1
            return None
        with cluster.without(lower):
            filters = placer.program(shape).filters
            if not placer.sweep.accepts(filters, row):
                masks, _ = placer.sweep.diagnose(filters, row)
                self._failures.update(each.reason for each, mask in zip(filters, masks, strict=True) if mask[0])
                return None
            pods = sorted((cluster.state.pods[uid] for uid in lower if uid not in self._doomed), key=self._importance)
            protected = self._protected(pods)
            in_turn = [pod.id for pod in sorted(pods, key=lambda pod: pod.id not in protected)]
            victims = [cluster.state.pods[uid] for uid in reprieve(placer, shape, node, in_turn)]
        victims.sort(key=self._importance)
        priorities = [-self._importance(victim)[0] for victim in victims]
        return Candidate(node, victims, priorities, sum(victim.id in protected for victim in victims))

    def _importance(self, pod: Pod) -> tuple[int, float, int, str]:
        """Between queued workloads it is their priority in the queue that counts."""
        state = self._cluster.state
        admission = state.admissions.get(state.workload_ids.get(pod.id, "")) if self._allowed else None
        return -(admission.priority if admission else pod.shape.priority), _started([pod]), pod.arrival, pod.id

    def _protected(self, pods: list[Pod]) -> set[str]:
        """Those that a budget would not cover, if all were evicted in this order."""
        spent, protected = Counter[str](), set()
        for pod in pods:
            for budget in self._cluster.budgets.members(pod.shape.namespace) if pod.shape.labels else ():
                if matches(budget.selector, pod.shape.labels) and pod.name not in budget.disrupted:
                    spent[budget.id] += 1
                    if spent[budget.id] > budget.allowed:
                        protected.add(pod.id)
        return protected


def evictable(cluster: Cluster, shape: Shape, node: str, doomed: Container[str]) -> list[str]:
    """By pod priority, which never lets one queued workload evict another. Slots and assumed pods stay."""
    state = cluster.state
    return [
        uid
        for uid, resident in cluster.residents.members(node).items()
        if resident.priority < shape.priority
        and uid in state.pods
        and uid in state.seats
        and (uid in doomed or not (shape.local_queue and uid in state.workload_ids))
    ]


def reprieve(placer: Placer, shape: Shape, node: str, lifted: list[str]) -> list[str]:
    """Puts lifted pods back in turn while `shape` still fits, and returns those that cannot stay."""
    victims = []
    for uid in lifted:
        placer.cluster.restore(uid)
        if not placer.fits(shape, node):
            placer.cluster.lift(uid)
            victims.append(uid)
    return victims


def _started(pods: list[Pod]) -> float:
    """A pod that has not started is the youngest."""
    return min((pod.started for pod in pods if pod.started is not None), default=inf)
