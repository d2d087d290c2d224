"""Resource-hours and a flavor's `costPerHour`, in exact arithmetic."""

import re
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache

from moorage.model.quantity import Quantity, is_in_bytes, parse_quantity

PRICE = re.compile(r"^[0-9]{1,1100}(\.[0-9]{1,1100})?$")
# More digits than any quantity has.
_EXACT = Context(prec=200)
# In milliseconds.
HOUR = 3_600_000
DAY = 24 * HOUR


def priced_unit(resource: str) -> int:
    """The amount that a price is for: a core, a GiB, or one."""
    if resource == "cpu":
        return 1000
    return 2**30 if resource == "storage" or is_in_bytes(resource) else 1


def hours_of(resource: str, used: int) -> Fraction:
    """`used` is an amount times milliseconds. The hours are of a core, of a GiB, or else of a unit."""
    return Fraction(used, priced_unit(resource) * HOUR)


def cost_of(resource: str, price: str, used: int) -> Fraction:
    return Fraction(price) * hours_of(resource, used)


@lru_cache(maxsize=1024)
def decimal_price(price: Quantity) -> str:
    """Such as 0.25 for 250m."""
    value = parse_quantity(price)
    return f"{_EXACT.divide(Decimal(value.numerator), value.denominator):f}"
