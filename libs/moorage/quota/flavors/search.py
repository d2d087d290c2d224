"""Finds the plans by which quota would admit a workload now, best first."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from moorage.events.decisions import OverBudget
from moorage.events.work import Share
from moorage.model.queueing import Queueing
from moorage.model.queues import FlavorQuotas
from moorage.quota.budgets.balances import Balances
from moorage.quota.cohort_tree import Charged, Key, Queue, Usage
from moorage.quota.flavors.eligibility import agree, needs_of
from moorage.quota.flavors.reasons import NO_COMBINATION, Reasons, shortage
from moorage.quota.flavors.strategies import FlavorFit, Mode, Outcome, fits_first, preferred, ranked
from moorage.quota.flavors.topology import misfits, teammates, topology_names
from moorage.quota.namespaces.room import NamespaceRoom
from moorage.quota.preemption.base import PreemptionRules, may_preempt_for, preempts
from moorage.quota.preemption.shortage import Shortage
from moorage.quota.preemption.victim_set import VictimSet
from moorage.quota.reservations import evictions_awaited
from moorage.quota.steps import BUDGETS, OutOfSteps, Steps, budget_of
from moorage.state.budgets.purse import Lack, least_of
from moorage.state.fold import State
from moorage.state.needs import Need, mismatch
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import PolicyError

# The number of plans multiplies across resource groups and pod sets. These limits keep a request small and the search
# short.
MAX_PLANS = 256
_MAX_STEPS = 8192
# For victims that Kueue's own search misses.
_VICTIM_STEPS = 500

# One flavor for each Need, in the order of `needs_of`.
Flavors = tuple[str, ...]
# Makes classic or fair-share rules, as the Configuration says.
NewRules = Callable[[Queue, PendingWorkload, Usage], PreemptionRules]


class PlanDraft(NamedTuple):
    """A plan in the form that quota arithmetic uses. The Ledger turns it into the `Plan` that a scorer is sent."""

    flavors: Flavors
    # The pod count of each pod set.
    counts: tuple[int, ...]
    usage: Usage
    # The borrowing level. See `Queue.level`.
    level: int
    # The workloads whose quota the plan needs. Those that are already being evicted come first.
    victims: tuple[Charged, ...] = ()


def shares_of(needs: list[Need], flavors: Flavors, counts: tuple[int, ...]) -> tuple[Share, ...]:
    by_resource: list[dict[str, str]] = [{} for _ in counts]
    for need, flavor in zip(needs, flavors, strict=True):
        by_resource[need.pod_set] |= dict.fromkeys(need.charge, flavor)
    return tuple(map(Share, counts, by_resource))


class PlanSearch:
    """Finds `drafts` for a workload that `closed` does not bar. They are valid until the tree's usage changes."""

    def __init__(
        self,
        state: State,
        queue: Queue,
        workload: PendingWorkload,
        queueing: Queueing,
        rules: NewRules,
        namespaces: NamespaceRoom,
        budgets: Balances | None = None,
    ) -> None:
        self._rules = rules
        self._namespaces = namespaces
        self._state = state
        self.queueing = queueing
        self.queue = queue
        self.workload = workload
        # Whether evictions, new or under way, could free any quota.
        self._can_free = preempts(queue) or bool(queue.tree.evicting)
        self._outcomes: dict[tuple[Key, int], Outcome] = {}
        self._steps = 0
        # By flavor, why the workload may not have it, whatever quota is free.
        self._ruled_out: dict[str, str] = {}
        needs = needs_of(workload, queue)
        self._has_topology = bool(state.topologies) or any(each.shape.topology for each in workload.pod_sets)
        self.needs = [self._suited(need, needs) for need in needs]
        self._full = tuple(pod_set.size for pod_set in workload.pod_sets)
        shrinks = len(self._full) == 1 and 0 < workload.min_count < self._full[0]
        # The smallest pod counts with which the workload can start.
        self.fewest = (workload.min_count,) if shrinks else self._full
        self._budgets, self._purse = budgets, budgets.purse(workload) if budgets else None
        # What its budgets lack for the flavors, and then for the combinations of flavors, that they do not cover.
        self._flavor_lacks = (
            self._purse.verdict(queue.spec, workload.pod_sets, self.fewest).lacks if self._purse else {}
        )
        self._lacks: list[Lack] = []
        if self._flavor_lacks:
            self.needs = [self._covered(index, need) for index, need in enumerate(self.needs)]
        # Set if the preferred flavors at full size need a preemption that has no victims. A blocked StrictFIFO head
        # keeps this quota from other queues.
        self.awaited: PlanDraft | None = None
        # Set if a search for victims ran out of steps.
        self.gave_up = False
        # Kueue takes candidates in one fixed order, and so can miss a set of victims that policy allows. Its plans come
        # first. If it may have missed any, a thorough search then looks at the flavors that have no plan.
        self._thorough = self._may_have_missed = False
        self.drafts = self._drafts(set())
        if self._may_have_missed:
            self._thorough = True
            self._outcomes.clear()
            self.drafts += self._drafts({draft.flavors for draft in self.drafts})[: MAX_PLANS - len(self.drafts)]

    def passed_over(self) -> Reasons:
        """Each flavor that is in no plan, with the reason, in the order in which the ClusterQueue lists them."""
        planned = {flavor for draft in self.drafts for flavor in draft.flavors}
        reasons = {name: reason for name, reason in self._ruled_out.items() if name not in planned}
        wanting: dict[str, list[Need]] = {}
        for need in self.needs:
            for name in (flavor.name for flavor in need.flavors if flavor.name not in planned):
                wanting.setdefault(name, []).append(need)
        if wanting:
            asker = "the pod" if sum(self._full) == 1 else "the workload"
            asker += "" if self.fewest == self._full else ", at its smallest,"
            # Quota that is being freed is not counted as lacking, since a plan could have waited for it.
            with self.queue.tree.settled():
                for name, needs in wanting.items():
                    if reason := shortage(self.queue, needs, self.fewest, name, asker):
                        reasons[name] = reason
        listed = (flavor.name for group in self.queue.spec.resource_groups for flavor in group.flavors)
        pairs = tuple((name, reasons[name]) for name in listed if name in reasons)
        if self.drafts or any(all(flavor.name in reasons for flavor in need.flavors) for need in self.needs):
            return pairs
        over = (f"on some combinations, {self._why_not_covered(lack)}" for lack in least_of(self._lacks))
        return (*pairs, ("", NO_COMBINATION), *(("", reason) for reason in over))

    def over_budget(self) -> OverBudget | None:
        """What its budgets must gain before the workload could have any plan that it has not."""
        if not (self._budgets and (lacks := [*self._flavor_lacks.values(), *self._lacks])):
            return None
        usable = {flavor.name for need in self.needs for flavor in need.flavors}
        return self._budgets.over_budget(self.workload, lacks, {name for _, name in self._flavor_lacks} - usable)

    def _covered(self, index: int, need: Need) -> Need:
        """The need, less the flavors on which a budget would not cover even its fewest pods."""
        lacks = {each.name: lack for each in need.flavors if (lack := self._flavor_lacks.get((index, each.name)))}
        self._ruled_out |= {name: self._why_not_covered(lack) for name, lack in lacks.items()}
        return need._replace(flavors=tuple(each for each in need.flavors if each.name not in lacks))

    def _why_not_covered(self, lack: Lack) -> str:
        return self._budgets.reason(self._purse, lack) if self._budgets and self._purse else ""

    def _suited(self, need: Need, needs: list[Need]) -> Need:
        """The need, less the flavors on whose nodes its pods could never run."""
        shape, flavors = self.workload.pod_sets[need.pod_set].shape, self._state.flavors
        reasons = {each.name: reason for each in need.flavors if (reason := mismatch(flavors[each.name].spec, shape))}
        if self._has_topology:
            team = teammates(self.workload, need.pod_set)
            others = (flavor for each in needs if each.pod_set in team for flavor in each.flavors)
            reasons |= misfits(self._state, shape.topology, need.flavors, others)
        self._ruled_out |= reasons
        return need._replace(flavors=tuple(each for each in need.flavors if each.name not in reasons))

    def _drafts(self, planned: set[Flavors]) -> list[PlanDraft]:
        """Plans at full size come first, even those that preempt.

        If the workload can shrink, each other choice of flavors follows, at the largest count that quota allows.
        """
        drafts = self._at(self._full, planned)
        smaller = range(self._full[0] - 1, self.fewest[0] - 1, -1)
        while smaller and len(drafts) < MAX_PLANS:
            taken = planned.union(draft.flavors for draft in drafts)
            index = self._first_that_fits(smaller, taken)
            if index == len(smaller):
                break
            drafts += self._at((smaller[index],), taken)
            smaller = smaller[index + 1 :]
        return drafts[:MAX_PLANS]

    def _first_that_fits(self, counts: range, taken: Collection[Flavors]) -> int:
        """The index of the first of the descending `counts` that has a plan with flavors not in `taken`."""
        return bisect_left(counts, True, key=lambda count: any(self._feasible((count,), taken)))

    def _at(self, counts: tuple[int, ...], taken: Collection[Flavors]) -> list[PlanDraft]:
        drafts = list(islice(self._feasible(counts, taken), MAX_PLANS))
        if len(drafts) > 1 and self._can_free and fits_first(self.queue.spec):
            drafts.sort(key=lambda draft: bool(draft.victims))
        return drafts

    def _feasible(self, counts: tuple[int, ...], taken: Collection[Flavors]) -> Iterator[PlanDraft]:
        """Yields the drafts for these pod counts in order of preference, skipping the flavors in `taken`."""
        self._steps = 0
        first = not (taken or self._thorough)
        for fits, usage in self._combinations(counts, (), {}):
            flavors = tuple(fit.flavor.name for fit in fits)
            if flavors in taken:
                continue
            level = max((outcome.level for fit in fits for outcome in fit.outcomes), default=0)
            short = self._namespaces.shortage(self.workload, counts[0])
            victims = () if not short and all(each.fits for each in fits) else self._victims(usage, short)
            if victims is not None:
                yield PlanDraft(flavors, counts, usage, level, victims)
            elif first and counts == self._full:
                self.awaited = PlanDraft(flavors, counts, usage, level)
            first = False

    def _combinations(
        self, counts: tuple[int, ...], chosen: tuple[FlavorFit, ...], usage: Usage
    ) -> Iterator[tuple[tuple[FlavorFit, ...], Usage]]:
        """Yields each way to extend `chosen` to one flavor for every need, with its total usage.

        Needs are met in order, and each one sees the quota that the earlier ones took.
        """
        if self._purse and (lack := self._purse.lack(usage)):
            self._lacks += [lack] * (counts == self.fewest)
            return
        if len(chosen) == len(self.needs):
            yield chosen, usage
            return
        need = self.needs[len(chosen)]
        beside = [fit.flavor.name for fit, met in zip(chosen, self.needs, strict=False) if met.pod_set == need.pod_set]
        fits, rules = [], self.queue.spec.flavor_fungibility
        for flavor in self._beside_its_team(need, chosen) if self._has_topology else need.flavors:
            wanted = need.usage(flavor.name, counts[need.pod_set])
            outcomes = [self._outcome(key, usage.get(key, 0) + value) for key, value in wanted.items()]
            if Outcome(Mode.NO_FIT) not in outcomes and (not beside or agree(self._state, [*beside, flavor.name])):
                fits.append(FlavorFit(flavor, self._state.flavors[flavor.name].spec, wanted, outcomes, rules))
        for index, fit in enumerate(self._ranked(fits)):
            self._steps += 1
            if self._steps > _MAX_STEPS:
                return
            # If nothing can be evicted, a flavor that does not fit yields no plan. It is followed only as part of the
            # very first combination, which may become `awaited`.
            if self._can_free or fit.fits or (index == 0 and self._steps == len(chosen) + 1):
                total = usage | {key: usage.get(key, 0) + value for key, value in fit.usage.items()}
                yield from self._combinations(counts, (*chosen, fit), total)

    def _beside_its_team(self, need: Need, chosen: tuple[FlavorFit, ...]) -> list[FlavorQuotas]:
        """A pod set has one topology. A leader and its workers have the same flavor of each resource group."""
        team = teammates(self.workload, need.pod_set)
        taken = {fit.flavor.name for fit, met in zip(chosen, self.needs, strict=False) if met.pod_set in team}
        groups = (each for each in self.queue.spec.resource_groups if need.charge.keys() & set(each.covered_resources))
        shared = taken & {flavor.name for group in groups for flavor in group.flavors}
        flavors = (each for each in need.flavors if each.name in shared or not shared)
        return [each for each in flavors if len(topology_names(self._state, [*taken, each.name])) < 2]

    def _ranked(self, fits: list[FlavorFit]) -> list[FlavorFit]:
        """Orders flavors by the queue's flavorOrder. If it has none, or that fails, its strategy decides."""
        if fits and (chosen := self._state.policies.chosen.get(self.queue.name)) and chosen.flavor_order:
            with suppress(PolicyError):
                order = preferred(chosen.flavor_order, self.workload, fits)
                for name in {fit.flavor.name for fit in fits} - {fit.flavor.name for fit in order}:
                    self._ruled_out.setdefault(name, f"flavorOrder {chosen.flavor_order.name} leaves it out")
                return order
        return ranked(self.queue.spec, fits)

    def _outcome(self, key: Key, value: int) -> Outcome:
        """What it would take to get `value` of one resource of one flavor."""
        pool = self.queue.pools[key]
        if value <= pool.available():
            return Outcome(Mode.FIT, pool.lender(value).height, pool.used + value - pool.quota)
        if value > pool.potential:
            return Outcome(Mode.NO_FIT)
        if (key, value) not in self._outcomes:
            self._outcomes[key, value] = self._outcome_of_preempting(key, value)
        return self._outcomes[key, value]

    def _outcome_of_preempting(self, key: Key, value: int) -> Outcome:
        queue, pool = self.queue, self.queue.pools[key]
        with queue.tree.settled() as trial:
            mode = Mode.RECLAIM
            if value > pool.available():
                if not may_preempt_for(self.queueing, queue, key, value):
                    return Outcome(Mode.NO_FIT)
                victims = self._search({key: value})
                if victims is None:
                    mode = Mode.NO_CANDIDATES
                for victim in victims or ():
                    trial.remove(victim)
                    if victim.queue == queue.name:
                        mode = Mode.PREEMPT
            return Outcome(mode, pool.lender(value).height, pool.used + value - pool.quota)

    def _search(self, usage: Usage) -> list[Charged] | None:
        if not preempts(self.queue):
            return None
        rules = self._rules(self.queue, self.workload, usage)
        if (victims := rules.kueue_victims()) is not None or not rules.borrowers:
            return victims
        self._may_have_missed = True
        if not self._thorough:
            return None
        return self._search_thoroughly(rules)

    def _search_thoroughly(self, rules: PreemptionRules, short: Shortage | None = None) -> list[Charged] | None:
        with VictimSet(rules, for_quota=True, shortage=short) as chosen:
            chosen.hope_for_best()
            steps = Steps(_VICTIM_STEPS * BUDGETS[budget_of(self._state, self.workload.class_key)][0])
            try:
                return next((chosen.pared() for _ in chosen.completions(steps)), None)
            except OutOfSteps:
                self.gave_up = True
                return None

    def _victims(self, usage: Usage, short: Shortage | None) -> tuple[Charged, ...] | None:
        """The workloads that must leave for `usage` to fit, or None if policy allows no such set.

        Workloads that are already being evicted are counted first, so that nobody else is evicted for the same quota.
        """
        with self.queue.tree.settled():
            if short:
                # Kueue's search knows nothing of ResourceQuotas.
                victims = self._search_thoroughly(self._rules(self.queue, self.workload, usage), short)
            else:
                victims = [] if self.queue.fits(usage) else self._search(usage)
        return None if victims is None else (*evictions_awaited(self.queue, usage, victims), *victims)
