"""A queue's budgets, as its spec states them and as its status shows them, and the periods that they are for."""

from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Literal, get_args

from msgspec import Meta

from moorage.model.meta import LONGEST_NAME, Struct
from moorage.model.prices import DAY
from moorage.model.quantity import LARGEST, Quantity, not_negative, parse_quantity

Period = Literal["Day", "Week", "Month"]
PERIODS: tuple[Period, ...] = get_args(Period)
# In milliseconds.
SHORTEST: dict[Period, int] = {"Day": DAY, "Week": 7 * DAY, "Month": 28 * DAY}
MOST_BUDGETS = 16

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_Name = Annotated[str, Meta(max_length=LONGEST_NAME)]


class Budget(Struct, frozen=True):
    """The most that a queue's work may use in each period: hours of one resource, or money."""

    period: Period
    # An hour is of a core, of a GiB, or else of a unit.
    resource: _Name = ""
    hours: Quantity | None = None
    # With a flavor, only what is used of that flavor counts.
    flavor: _Name = ""
    cost: Quantity | None = None

    def __post_init__(self) -> None:
        if (self.hours is None) == (self.cost is None) or bool(self.resource) != (self.cost is None):
            raise ValueError("a budget has either resource and hours, or cost")
        if self.flavor and self.cost is not None:
            raise ValueError("a budget of cost has no flavor")
        for field, quantity in ("hours", self.hours), ("cost", self.cost):
            if quantity is not None and not_negative(field, quantity) > LARGEST:
                raise ValueError(f"{field}: {quantity} is too large")

    @property
    def size(self) -> Fraction:
        return _size(self.hours or self.cost or 0)

    def in_words(self, amount: Fraction) -> str:
        """Such as "16 hours of nvidia.com/gpu on flavor a100"."""
        figure = f"{float(amount):.6f}".rstrip("0").rstrip(".")
        if not self.resource:
            return f"a cost of {figure}"
        return f"{figure} hour{'s' * (amount != 1)} of {self.resource}{self.flavor and f' on flavor {self.flavor}'}"


Budgets = Annotated[tuple[Budget, ...], Meta(max_length=MOST_BUDGETS)]


class BudgetStatus(Struct, frozen=True, kw_only=True):
    """One budget in its present period. The amounts are in its own hours, or money."""

    period: Period
    resource: str = ""
    flavor: str = ""
    hours: Quantity | None = None
    cost: Quantity | None = None
    spent: Quantity
    # What admitted and reserving work will still spend if it runs to its limits.
    committed: Quantity
    renews_at: datetime
    # What its owner may not expect of it.
    message: str = ""


def bounds(period: Period, at: int) -> tuple[int, int]:
    """When the period that contains this time begins and ends. All are in milliseconds. Weeks begin on Monday."""
    return _bounds(period, at // DAY)


@lru_cache(maxsize=4096)
def _bounds(period: Period, day: int) -> tuple[int, int]:
    date = _EPOCH + timedelta(days=day)
    if period == "Month":
        first = day - date.day + 1
        later = date.replace(day=1) + timedelta(days=31)
        return first * DAY, (first + 32 - later.day) * DAY
    first, days = (day - date.weekday(), 7) if period == "Week" else (day, 1)
    return first * DAY, (first + days) * DAY


@lru_cache(maxsize=4096)
def _size(quantity: Quantity) -> Fraction:
    return parse_quantity(quantity)
