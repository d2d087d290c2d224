"""Whom a gang could evict, what that would cost, and a trial that takes victims off their nodes and out of quota."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from heapq import merge
from math import inf
from typing import Any, NamedTuple

from moorage.events.facts import Budget
from moorage.placement.kernel import kernel
from moorage.placement.preemption import budgets_of
from moorage.quota.cohort_tree import Charged, ChargeState
from moorage.quota.ledger import Ledger
from moorage.quota.preemption.victim_set import VictimSet
from moorage.solver.gang import Gang, size_of
from moorage.state.fold import State
from moorage.state.occupancy import Occupant, workload_of_slot

# The key that the queue's victimOrder gives a victim, and then its priority. Lower ranks are evicted first.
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


@dataclass(eq=False, slots=True)
class Victim:
    """A queued workload, which is evicted whole, or a pod in no queue."""

    id: str
    occupants: dict[str, Occupant]
    is_workload: bool
    rank: Rank = _LEAVING
    work: int = 0
    # Decides between victims of equal cost: another queue's before the preemptor's own, and then the newest.
    tie: tuple[bool, float] = (False, 0.0)
    # The quota that its eviction frees. Work that is leaving has been taken out of the cohort tree already.
    charged: Charged | None = None
    # One entry for each of its pods in each disruption budget.
    budgets: tuple[Budget, ...] = ()

    @property
    def leaving(self) -> bool:
        return self.rank == _LEAVING

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(each.node for each in self.occupants.values()))


def occupants_of(state: State, workloads: Iterable[str]) -> list[str]:
    """The ids of the occupants that these workloads have on nodes: their pods and their vacant slots."""
    ids = (id for each in workloads for id in (*state.pods_of(each), *state.vacant_slots.members(each)))
    return [id for id in ids if id in state.occupants]


@contextmanager
def choosing_victims(gang: Gang, ledger: Ledger) -> Iterator["Victims"]:
    with ledger.choosing_victims(gang.workload, gang.plan) as quota:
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
        owner = self._state.workload_ids.get(occupant) or workload_of_slot(occupant) or occupant
        return self._candidate(owner) or (self._candidate(occupant) if occupant in self._cluster.leaving else None)

    def nodes_by_rank(self) -> Iterator[tuple[Rank, str]]:
        """Every node that has a victim who is not leaving anyway, each time with that victim's rank, lowest first."""
        workloads = filter(None, (self._candidate(each.id) for each in self.quota.rules.ranked_candidates()))
        lowest, names = self._cluster.resources.lowest_priority, self._cluster.table.names
        rows = sorted(self._rows_with_lower_pods(), key=lowest.__getitem__)
        of_pods = ((((), lowest[row]), names[row]) for row in rows)
        of_workloads = ((victim.rank, node) for victim in workloads for node in victim.nodes)
        return merge(of_workloads, of_pods, key=lambda each: each[0])

    def hope_for_best(self) -> bool:
        """See `VictimSet.hope_for_best`. More workloads may count as victims afterwards."""
        self._seen.clear()
        return self.quota.hope_for_best()

    def add(self, victim: Victim) -> None:
        """Chooses a victim without asking whether policy allows it beside the others."""
        if victim.charged:
            self.quota.add(victim.charged)
        self.lift(victim)

    def try_add(self, victim: Victim) -> bool:
        if victim.charged and not self.quota.try_add(victim.charged):
            return False
        self.lift(victim)
        return True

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
        spent = Counter[str]()
        for victim in more:
            rank, work = max(rank, victim.rank), work + victim.work
            for budget in victim.budgets:
                spent[budget.id] += 1
                violations += self._spent[budget.id] + spent[budget.id] > budget.allowed
        return Cost(violations, rank, work)

    def _candidate(self, id: str) -> Victim | None:
        if id not in self._seen:
            charged = self._ledger.charged(id)
            if charged and charged.state is ChargeState.ADMITTED:
                self._seen[id] = self._workload(charged) if self.quota.could_go(charged) else self._pod(id)
            else:
                self._seen[id] = self.named(id)
        return self._seen[id]

    def _workload(self, charged: Charged) -> Victim:
        state, rules = self._state, self.quota.rules
        victim = Victim(charged.id, {id: state.occupants[id] for id in occupants_of(state, [charged.id])}, True)
        if charged.state is ChargeState.ADMITTED:
            victim.charged = charged
            rank = rules.orders.key(rules.home, charged)[0], charged.priority
            self._price(victim, rank, (charged.queue == rules.home.name, charged.negated_admitted_at))
        return victim

    def _pod(self, uid: str) -> Victim | None:
        pod, occupant = self._state.pods.get(uid), self._state.occupants.get(uid)
        if not (pod and occupant):
            return None
        victim = Victim(uid, {uid: occupant}, False)
        if uid not in self._cluster.leaving:
            if (
                uid in self._state.workload_ids
                or self._pod_priority is None
                or pod.shape.priority >= self._pod_priority
            ):
                return None
            self._price(victim, ((), pod.shape.priority), (False, -inf if pod.started is None else -pod.started))
        return victim

    def _price(self, victim: Victim, rank: Rank, tie: tuple[bool, float]) -> None:
        victim.rank, victim.tie = rank, tie
        # Even a victim that requests nothing must cost more than none.
        victim.work = 1 + sum(size_of(each.shape) for each in victim.occupants.values())
        if self._state.budgets:
            pods = filter(None, map(self._state.pods.get, victim.occupants))
            victim.budgets = tuple(budget for pod in pods for budget in budgets_of(self._cluster, pod))

    def _rows_with_lower_pods(self) -> Iterable[int]:
        if self._pod_priority is None:
            return ()
        return kernel.rows_of(kernel.below(self._cluster.resources.lowest_priority, self._pod_priority))
