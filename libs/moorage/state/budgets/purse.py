"""Whether given sums cover a workload's limit, and on which flavors."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import inf
from typing import NamedTuple

from moorage.events.accounts import Held
from moorage.kinds.workload import PodSet
from moorage.model.duration import format_duration
from moorage.model.prices import decimal_price
from moorage.model.queues import ClusterQueueSpec
from moorage.state.budgets.spending import rate
from moorage.state.facts import Facts
from moorage.state.needs import mismatch, needs_in
from moorage.state.pending_workload import Applied

Usage = Mapping[tuple[str, str], int]
NO_LIMIT = (
    "has no limit on its run time; give it the label moorage.dev/max-exec-time-seconds or an activeDeadlineSeconds, "
    "or give its ClusterQueue a defaultExecTime"
)


class Lack(NamedTuple):
    """One budget is short, and would have to have at least `amount`. That is None for work with no limit."""

    applied: Applied
    amount: Fraction | None


class Verdict(NamedTuple):
    # By the number of a need and a flavor, why that need cannot be met with it, whatever meets the others.
    lacks: dict[tuple[int, str], Lack]
    # If some need has no flavor left, the lack of each of its flavors.
    stopped: list[Lack]


class Purse:
    """`sums` has the most that the workload may take of each budget, and `length` is its limit in milliseconds."""

    def __init__(self, facts: Facts, sums: Mapping[Applied, Fraction], length: float) -> None:
        self._facts = facts
        self.sums = sums
        self.length = length

    def lack(self, usage: Usage) -> Lack | None:
        return self._lack(self._rates(usage))

    def verdict(self, spec: ClusterQueueSpec, pod_sets: Sequence[PodSet], counts: Sequence[int]) -> Verdict:
        """Each flavor is judged with the other needs on whichever flavors take least of each budget."""
        flavors, options = self._facts.flavors, []
        for need in needs_in(pod_sets, spec):
            shape, names = pod_sets[need.pod_set].shape, (each.name for each in need.flavors)
            usable = (name for name in names if name in flavors and not mismatch(flavors[name].spec, shape))
            options.append({name: self._rates(need.usage(name, counts[need.pod_set])) for name in usable})
        lacks: dict[tuple[int, str], Lack] = {}
        if not all(options):
            return Verdict(lacks, [])
        least = [list(map(min, zip(*each.values(), strict=True))) for each in options]
        total, stopped = list(map(sum, zip(*least, strict=True))), list[Lack]()
        for index, by_flavor in enumerate(options):
            for name, rates in by_flavor.items():
                if lack := self._lack([a + b - c for a, b, c in zip(rates, total, least[index], strict=True)]):
                    lacks[index, name] = lack
            if not stopped and all((index, name) in lacks for name in by_flavor):
                stopped = [lacks[index, name] for name in by_flavor]
        return Verdict(lacks, stopped)

    def why_never(self, lack: Lack) -> str:
        """For a lack that the whole budget would not make up."""
        if lack.amount is None:
            return f"{_stops(lack.applied)}: it {NO_LIMIT}"
        return f"{self.takes(lack)}, so even the whole budget could never cover it"

    def takes(self, lack: Lack) -> str:
        limit, amount = format_duration(self.length / 1000), lack.applied.budget.in_words(lack.amount or Fraction())
        return f"{_stops(lack.applied)}: its limit of {limit} comes to {amount}"

    def _rates(self, usage: Usage) -> list[Fraction]:
        held = priced(self._facts, usage)
        return [rate(each.budget, held) for each in self.sums]

    def _lack(self, rates: Sequence[Fraction]) -> Lack | None:
        """Work that takes nothing of a budget passes, even if that is overdrawn."""
        for (applied, most), each in zip(self.sums.items(), rates, strict=True):
            if each and self.length == inf:
                return Lack(applied, None)
            if each and (amount := each * int(self.length)) > most:
                return Lack(applied, amount)
        return None


def priced(facts: Facts, usage: Usage) -> tuple[Held, ...]:
    """At the flavors' present prices."""
    held = []
    for (name, resource), amount in usage.items():
        price = flavor.spec.cost_per_hour.get(resource) if (flavor := facts.flavors.get(name)) else None
        held.append(Held(name, resource, amount, decimal_price(price) if price else "0"))
    return tuple(held)


def why_never_covered(
    facts: Facts,
    queue: ClusterQueueSpec,
    budgets: Sequence[Applied],
    length: float,
    sets: Sequence[PodSet],
    fewest: int,
) -> str:
    """Why no choice of flavors would be covered even if nothing had been spent, or ""."""
    purse = Purse(facts, {each: each.budget.size for each in budgets}, length)
    stopped = purse.verdict(queue, sets, [fewest or each.size for each in sets]).stopped
    return "; ".join(map(purse.why_never, least_of(stopped)))


def least_of(lacks: Sequence[Lack]) -> list[Lack]:
    """The smallest lack of each budget."""
    least: dict[Applied, Lack] = {}
    for lack in sorted(lacks, key=lambda each: inf if each.amount is None else each.amount):
        least.setdefault(lack.applied, lack)
    return list(least.values())


def _stops(applied: Applied) -> str:
    return f"{applied.title} stops it"
