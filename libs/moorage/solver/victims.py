"""Whom a gang could evict, what that would cost, and a trial that takes victims off their nodes and out of quota."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from heapq import merge
from math import inf
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from moorage.events.facts import DisruptionBudget
from moorage.placement.kernel import kernel
from moorage.placement.preemption import budgets_of
from moorage.quota.cohort_tree import Charged, ChargeState
from moorage.quota.ledger import Ledger
from moorage.quota.preemption.victim_set import VictimSet
from moorage.solver.gang import Gang, size_of
from moorage.state.fold import State
from moorage.state.occupancy import Occupant, workload_of_slot

# Lower ranks are evicted first: borrowers in other queues, then by the queue's victimOrder, and then by priority.
Rank = tuple[Any, ...]
# Work that is leaving anyway ranks below all other.
_LEAVING: Rank = ()


class Cost(NamedTuple):
    """What some victims cost. Lower is better."""

    # How many of them a disruption budget protects.
    violations: float = 0
    highest_rank: Rank = _LEAVING
    work: float = 0


FREE, IMPOSSIBLE = Cost(), Cost(inf)


def total(costs: Iterable[Cost]) -> Cost:
    violations, ranks, work = zip(*costs, strict=True)
    return Cost(sum(violations), max(ranks), sum(work))


@dataclass(eq=False, slots=True)
class Victim:
    """A queued workload, which is evicted whole, or a pod in no queue."""

    id: str
    occupants: dict[str, Occupant]
    is_workload: bool
    rank: Rank = _LEAVING
    work: int = 0
    # Between victims of equal cost the newest goes, so this is the time at which it started, negated.
    tie: float = 0.0
    # The quota that its eviction frees. Work that is leaving has been taken out of the cohort tree already.
    charged: Charged | None = None
    # One entry for each of its pods in each disruption budget.
    budgets: tuple[DisruptionBudget, ...] = ()

    @property
    def leaving(self) -> bool:
        return self.rank == _LEAVING

    @property
    def harm(self) -> tuple[bool, Rank, int, float]:
        """Sorts the victims that are the least loss first."""
        return bool(self.budgets), self.rank, self.work, self.tie

    @property
    def nodes(self) -> list[str]:
        return list({each.node: None for each in self.occupants.values()})


def occupants_of(state: State, workload: str) -> dict[str, Occupant]:
    """What a workload has on nodes: its pods and its vacant slots, less the overdue pods, which will not leave."""
    found = {}
    for id in (*state.pods_of(workload), *state.vacant_slots.members(workload)):
        if (occupant := state.occupants.get(id)) and id not in state.overdue:
            found[id] = occupant
    return found


@contextmanager
def choosing_victims(gang: Gang, ledger: Ledger) -> Iterator["Victims"]:
    with ledger.choosing_victims(gang.workload, gang.plan) as quota, gang.placer.cluster.counting_on_releases():
        victims = Victims(gang, ledger, quota)
        try:
            yield victims
        finally:
            for id in (id for victim in victims.chosen for id in victim.occupants):
                gang.placer.cluster.restore(id)


class Victims:
    def __init__(self, gang: Gang, ledger: Ledger, quota: VictimSet) -> None:
        self._cluster = cluster = gang.placer.cluster
        self._state = cluster.state
        self._ledger = ledger
        self.quota = quota
        self._has_policy = quota.rules.orders.has_order(quota.rules.home)
        # A pod in no queue may be evicted if its priority is below that of every pod of the gang.
        shapes = gang.shapes
        preempts = all(shape.preempts and gang.placer.program(shape).profile.preemption for shape in shapes)
        self._pod_priority = min(shape.priority for shape in shapes) if shapes and preempts else None
        self.chosen: dict[Victim, None] = {}
        self._spent = Counter[str]()
        # Everything that a search has looked at, by id. None stands for work that cannot be evicted.
        self._seen: dict[str, Victim | None] = {}

    @property
    def seen(self) -> list[Victim]:
        return list(filter(None, self._seen.values()))

    @property
    def outranks_a_pod(self) -> bool:
        return bool(self._rows_with_lower_pods())

    @property
    def exist(self) -> bool:
        rules = self.quota.rules
        return bool(self._cluster.leaving or self.outranks_a_pod or rules.home.tree.evicting or any(rules.candidates()))

    def named(self, id: str) -> Victim | None:
        """The workload or the pod with this id, unless it has gone or the gang may never evict it."""
        if charged := self._ledger.charged(id):
            admitted = charged.state is ChargeState.ADMITTED
            if charged.state is ChargeState.EVICTING or (admitted and self.quota.rules.is_candidate(charged)):
                return self._workload(charged)
        return self._pod(id)

    def of(self, occupant: str) -> Victim | None:
        """Who would have to go for this occupant to leave its node. None if policy rules that out."""
        if self._must_stay(occupant):
            return None
        owner = self._state.workload_ids.get(occupant) or workload_of_slot(occupant) or occupant
        return self._candidate(owner) or (self._candidate(occupant) if occupant in self._cluster.leaving else None)

    def rank_of(self, occupant: str) -> Rank | None:
        """The rank of the victim that `of` would give. This is several times quicker, since it does not make one."""
        if self._must_stay(occupant):
            return None
        charged = self._ledger.charged(self._state.workload_ids.get(occupant, ""))
        if charged and charged.state is ChargeState.ADMITTED and occupant not in self._cluster.leaving:
            return self._rank(charged) if self.quota.could_go(charged) else None
        return victim.rank if (victim := self.of(occupant)) else None

    def nodes_by_rank(self) -> Iterator[tuple[Rank, str]]:
        """Every node that has a victim who is not leaving anyway, each time with that victim's rank, lowest first."""
        workloads = filter(None, map(self._candidate, map(attrgetter("id"), self.quota.rules.candidates())))
        lowest, names = self._cluster.resources.lowest_priority, self._cluster.table.names
        rows = sorted(self._rows_with_lower_pods(), key=lowest.__getitem__)
        of_pods = (((True, (), lowest[row]), names[row]) for row in rows)
        of_workloads = ((victim.rank, each.node) for victim in workloads for each in victim.occupants.values())
        return merge(of_workloads, of_pods, key=itemgetter(0))

    def hope_for_best(self) -> bool:
        """See `VictimSet.hope_for_best`. More workloads may count as victims afterwards."""
        self._seen.clear()
        return self.quota.hope_for_best()

    def add(self, victim: Victim) -> None:
        """Chooses a victim without asking whether policy allows it beside the others."""
        if victim.charged:
            self.quota.add(victim.charged)
        self.lift(victim)

    def add_neighbours_that_are_leaving(self) -> None:
        """A node counts both an earlier preemptor and its victims, so it has room again only once those go too."""
        cluster = self._cluster
        for node in dict.fromkeys(node for victim in self.chosen for node in victim.nodes) if cluster.leaving else ():
            for id in list(cluster.node_occupants.members(node)):
                if id in cluster.leaving and id in cluster.occupants and (victim := self.of(id)) and victim.leaving:
                    self.add(victim)

    def discard(self, victim: Victim) -> None:
        if victim.charged:
            self.quota.discard(victim.charged)
        self.restore(victim)

    def lift(self, victim: Victim) -> None:
        """Like `add`, but leaves quota alone."""
        self.chosen[victim] = None
        for budget in victim.budgets:
            self._spent[budget.id] += 1
        for id in victim.occupants:
            self._cluster.lift(id)

    def restore(self, victim: Victim) -> None:
        del self.chosen[victim]
        for budget in victim.budgets:
            self._spent[budget.id] -= 1
        for id in victim.occupants:
            self._cluster.restore(id)

    def cost_of(self, more: Iterable[Victim], cost: Cost = FREE) -> Cost:
        """`cost` plus that of some victims that have not been chosen yet."""
        violations, rank, work = cost
        spent: dict[str, int] = {}
        for victim in more:
            rank, work = victim.rank if victim.rank > rank else rank, work + victim.work
            for budget in victim.budgets:
                spent[budget.id] = spent.get(budget.id, 0) + 1
                violations += self._spent[budget.id] + spent[budget.id] > budget.allowed
        return Cost(violations, rank, work)

    def _must_stay(self, occupant: str) -> bool:
        """An occupant that is only assumed is not part of a victim, even if its workload is admitted."""
        return occupant in self._state.overdue or occupant not in self._state.occupants

    def _candidate(self, id: str) -> Victim | None:
        if id in self._seen:
            return self._seen[id]
        charged = self._ledger.charged(id)
        if charged and charged.state is ChargeState.ADMITTED:
            victim = self._workload(charged) if self.quota.could_go(charged) else self._pod(id)
        else:
            victim = self.named(id)
        self._seen[id] = victim
        return victim

    def _workload(self, charged: Charged) -> Victim:
        occupants = occupants_of(self._state, charged.id)
        if charged.state is not ChargeState.ADMITTED:
            return Victim(charged.id, occupants, True)
        rank, tie = self._rank(charged), charged.negated_admitted_at
        return Victim(charged.id, occupants, True, rank, _work(occupants), tie, charged, self._budgets(occupants))

    def _rank(self, charged: Charged) -> Rank:
        rules = self.quota.rules
        key = rules.orders.key(rules.home, charged)[0] if self._has_policy else ()
        return charged.queue == rules.home.name, key, charged.priority

    def _pod(self, uid: str) -> Victim | None:
        pod, occupant = self._state.pods.get(uid), self._state.occupants.get(uid)
        if not (pod and occupant) or uid in self._state.overdue:
            return None
        occupants, priority = {uid: occupant}, pod.shape.priority
        if uid in self._cluster.leaving:
            return Victim(uid, occupants, False)
        if uid in self._state.workload_ids or self._pod_priority is None or priority >= self._pod_priority:
            return None
        tie = -inf if pod.started is None else -pod.started
        return Victim(
            uid, occupants, False, (True, (), priority), _work(occupants), tie, None, self._budgets(occupants)
        )

    def _budgets(self, occupants: Iterable[str]) -> tuple[DisruptionBudget, ...]:
        if not self._state.disruption_budgets:
            return ()
        pods = filter(None, map(self._state.pods.get, occupants))
        return tuple(budget for pod in pods for budget in budgets_of(self._cluster, pod))

    def _rows_with_lower_pods(self) -> Iterable[int]:
        if self._pod_priority is None:
            return ()
        return kernel.rows_of(kernel.below(self._cluster.resources.lowest_priority, self._pod_priority))


def _work(occupants: dict[str, Occupant]) -> int:
    # Even a victim that requests nothing must cost more than none.
    work = 1
    for occupant in occupants.values():
        work += size_of(occupant.shape)
    return work
