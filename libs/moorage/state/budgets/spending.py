"""The arithmetic of accounts. Times are in milliseconds, and amounts are exact."""

from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache

from msgspec.structs import replace

from moorage.events.accounts import Account, Held, Spent
from moorage.model.budgets import PERIODS, Budget, bounds
from moorage.model.prices import cost_of, hours_of

NOTHING = Fraction()


@lru_cache(maxsize=8192)
def rate(budget: Budget, held: tuple[Held, ...]) -> Fraction:
    """How much of the budget it takes to hold this for a millisecond."""
    if not budget.resource:
        return _cost(held)
    counted = (each for each in held if each.resource == budget.resource and budget.flavor in ("", each.flavor))
    return hours_of(budget.resource, sum(each.amount for each in counted))


def spent(budget: Budget, account: Account | None, now: int) -> Fraction:
    """In the period that contains `now`, which must not be before the account's own time."""
    if account is None:
        return NOTHING
    since = bounds(budget.period, now)[0]
    total = rate(budget, account.held) * (now - max(account.at, since))
    if (earlier := account.spent.get(budget.period)) is None or earlier.since != since:
        return total
    if not budget.resource:
        return total + Fraction(earlier.cost)
    by_flavor = earlier.used.get(budget.resource, {})
    return total + hours_of(
        budget.resource, by_flavor.get(budget.flavor, 0) if budget.flavor else sum(by_flavor.values())
    )


def billed(account: Account, held: tuple[Held, ...], start: int, end: int, now: int) -> Account:
    """The account as of `now`, with `held` added from `start` to `end`. Periods that have ended are dropped."""
    totals, cost = {}, _cost(held)
    for period in PERIODS:
        since = bounds(period, now)[0]
        total = account.spent.get(period)
        total = total if total and total.since == since else None
        if held and (length := end - max(start, since)) > 0:
            total = total or Spent(since)
            total = Spent(since, _with(total, held, length), str(Fraction(total.cost) + cost * length))
        if total:
            totals[period] = total
    return replace(account, at=now, spent=totals)


def _with(total: Spent, held: Iterable[Held], length: int) -> dict[str, dict[str, int]]:
    used = {resource: dict(by_flavor) for resource, by_flavor in total.used.items()}
    for each in held:
        by_flavor = used.setdefault(each.resource, {})
        by_flavor[each.flavor] = by_flavor.get(each.flavor, 0) + each.amount * length
    return used


def _cost(held: Iterable[Held]) -> Fraction:
    return sum((cost_of(each.resource, each.price, each.amount) for each in held if each.price != "0"), NOTHING)
