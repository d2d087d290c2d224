"""The order in which a resource group's flavors are preferred. docs/flavors.md gives the reasons."""

from collections.abc import Sequence
from enum import IntEnum
from fractions import Fraction
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from moorage.model.extension_points import FlavorOrder
from moorage.model.policy_views import Flavor
from moorage.model.prices import priced_unit
from moorage.model.quantity import parse_quantity
from moorage.model.queues import ClusterQueueSpec, FlavorFungibility, FlavorQuotas, FlavorSpec
from moorage.quota.cohort_tree import Usage
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import Guarded, Nonsense
from moorage.state.policy.views import demand_of


class Mode(IntEnum):
    """What it takes to get some quota, best first."""

    FIT = 0
    # RECLAIM evicts only in other queues, or waits for evictions under way. PREEMPT evicts in the workload's own queue
    # too.
    RECLAIM = 1
    PREEMPT = 2
    # The queue may preempt for this quota, but no set of victims would free enough.
    NO_CANDIDATES = 3
    NO_FIT = 4


class Outcome(NamedTuple):
    """What it takes to get one resource of one flavor. `level` and `excess` are measured with the victims gone."""

    mode: Mode
    level: int = 0
    # How far the queue would then be beyond its nominal quota.
    excess: int = 0


class FlavorFit(NamedTuple):
    """A flavor that could meet a need, and how well it would fit."""

    flavor: FlavorQuotas
    spec: FlavorSpec
    usage: Usage
    # One for each entry of `usage`.
    outcomes: list[Outcome]
    rules: FlavorFungibility

    # The properties below are explained in `policy_views.Flavor`, which has fields of the same names.

    @property
    def priority(self) -> int | None:
        return self.flavor.priority

    @property
    def fits(self) -> bool:
        return all(outcome.mode is Mode.FIT for outcome in self.outcomes)

    @property
    def tier(self) -> tuple[bool, bool, int]:
        hopeless = any(outcome.mode is Mode.NO_CANDIDATES for outcome in self.outcomes)
        return not self.fits, hopeless, -(self.flavor.priority or 0)

    @property
    def ends_search(self) -> bool:
        mode, level, _ = _worst(self)
        return (
            mode is not Mode.NO_CANDIDATES
            and (mode is Mode.FIT or self.rules.when_can_preempt == "MayStopSearch")
            and (level == 0 or self.rules.when_can_borrow == "MayStopSearch")
        )

    @property
    def drawback(self) -> tuple[int, int]:
        return _badness(self.rules, _worst(self))

    def view(self) -> Flavor:
        return Flavor(
            name=self.flavor.name,
            node_labels=MappingProxyType(self.spec.node_labels),
            priority=self.priority,
            fits=self.fits,
            tier=self.tier,
            borrowed=_borrowed(self),
            cost=_cost(self),
            ends_search=self.ends_search,
            drawback=self.drawback,
        )


Listed = TypeVar("Listed", FlavorFit, Flavor)


def strategy_of(spec: ClusterQueueSpec) -> str:
    tiered = (group.flavors[0].priority is not None for group in spec.resource_groups)
    return spec.flavor_assignment_strategy or ("MinimizeBorrowing" if any(tiered) else "InOrder")


def fits_first(spec: ClusterQueueSpec) -> bool:
    """Whether every plan without victims ranks above every plan with victims."""
    rules = spec.flavor_fungibility
    patient = rules.when_can_preempt == "TryNextFlavor" and rules.preference != "PreemptionOverBorrowing"
    return patient or (strategy_of(spec) != "InOrder" and not spec.policies.flavor_order)


def heeds_borrowing(spec: ClusterQueueSpec) -> bool:
    """Whether the order of flavors that all fit depends on how much each would borrow."""
    return spec.flavor_fungibility.when_can_borrow == "TryNextFlavor" or strategy_of(spec) != "InOrder"


def ranked(spec: ClusterQueueSpec, fits: Sequence[FlavorFit]) -> list[FlavorFit]:
    """Orders the flavors by the queue's flavorAssignmentStrategy, best first. Ties keep the listed order."""
    if len(fits) < 2:
        return list(fits)
    strategy = strategy_of(spec)
    if strategy == "MinimizeBorrowing":
        return sorted(fits, key=lambda fit: (fit.tier, _borrowed(fit)))
    if strategy == "LowestCost":
        return sorted(fits, key=lambda fit: (fit.tier, _cost(fit), _borrowed(fit)))
    return in_listed_order(fits)


def preferred(order: Guarded[FlavorOrder], workload: PendingWorkload, fits: Sequence[FlavorFit]) -> list[FlavorFit]:
    """Orders the flavors by a flavorOrder policy, which may leave some out. Raises PolicyError if it fails."""
    demand, flavors = demand_of(workload, order.label_keys), [fit.view() for fit in fits]
    left = {fit.flavor.name: fit for fit in fits}

    def question(policy: FlavorOrder) -> list[FlavorFit]:
        chosen = []
        for flavor in islice(policy.order_flavors(demand, flavors), len(fits) + 1):
            if not isinstance(flavor, Flavor):
                raise Nonsense(f"expected the flavors that it was given, got {type(flavor).__name__}")
            if flavor.name not in left:
                raise Nonsense(f"flavor {flavor.name!r:.100} is repeated, or was not on offer")
            chosen.append(left.pop(flavor.name))
        return chosen

    return order.ask(workload.cluster_queue, question)


def in_listed_order(flavors: Sequence[Listed]) -> list[Listed]:
    """Repeats Kueue's flavor search within the best tier, each time without the flavors already chosen."""
    left, order = list(flavors), []
    while left:
        priority = min(left, key=lambda each: each.tier).priority if left[0].priority is not None else None
        equals = [each for each in left if each.priority == priority]
        best = next((each for each in equals if each.ends_search), None) or min(equals, key=lambda each: each.drawback)
        order.append(best)
        left = [each for each in left if each is not best]
    return order


def _worst(fit: FlavorFit) -> Outcome:
    return max(fit.outcomes, key=lambda outcome: _badness(fit.rules, outcome), default=Outcome(Mode.FIT))


def _badness(rules: FlavorFungibility, outcome: Outcome) -> tuple[int, int]:
    if rules.preference == "PreemptionOverBorrowing":
        return outcome.level, outcome.mode
    return outcome.mode, outcome.level


def _borrowed(fit: FlavorFit) -> tuple[Fraction | int, Fraction | int]:
    """For each resource, take the part of its request that is borrowed. Returns the largest part, and their sum."""
    pairs = zip(fit.usage.values(), fit.outcomes, strict=True)
    parts = [Fraction(min(outcome.excess, value), value) for value, outcome in pairs if outcome.excess > 0]
    return max(parts, default=0), sum(parts)


def _cost(fit: FlavorFit) -> Fraction | int:
    prices = fit.spec.cost_per_hour
    used = [(resource, value) for (_, resource), value in fit.usage.items() if resource in prices]
    return sum(parse_quantity(prices[resource]) * value / priced_unit(resource) for resource, value in used)
