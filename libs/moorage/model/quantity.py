"""Kubernetes quantities, and the whole amounts that decisions are made in."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

Quantity = str | int | float
# By resource: millicores for cpu, whole units for the rest.
Amounts = dict[str, int]

# Kubernetes caps amounts here too.
LARGEST = 2**63 - 1

_BINARY = ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SUFFIXES = {suffix: Fraction(1024) ** power for power, suffix in enumerate(_BINARY, 1)} | {
    suffix: Fraction(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)
}
# Lengths are bounded so that no input makes a huge integer.
PATTERN = r"^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?$"
_QUANTITY = re.compile(PATTERN)


def parse_quantity(quantity: Quantity) -> Fraction:
    match = _QUANTITY.match(str(quantity).strip())
    if not match:
        raise ValueError(f"{str(quantity)[:80]!r} is not a quantity such as 2, 500m, 129e6 or 1.5Gi")
    number, exponent, suffix = match.groups()
    return Fraction(number) * (Fraction(10) ** int(exponent) if exponent else _SUFFIXES[suffix or ""])


def not_negative(field: str, quantity: Quantity) -> Fraction:
    """Raises ValueError, which names the field."""
    try:
        value = parse_quantity(quantity)
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
    if value < 0:
        raise ValueError(f"{field}: {quantity} is negative")
    return value


def amount(resource: str, quantity: Quantity) -> int:
    """Rounds up, as Kubernetes does."""
    return _whole(quantity, resource == "cpu")


# The resource's name is no part of the key, since a pod can make up any number of names.
@lru_cache(maxsize=16384)
def _whole(quantity: Quantity, in_thousandths: bool) -> int:
    value = parse_quantity(quantity)
    if value < 0:
        raise ValueError(f"{quantity} is negative")
    return min(ceil(value * 1000 if in_thousandths else value), LARGEST)


def amounts(quantities: Mapping[str, Quantity]) -> Amounts:
    return {resource: _whole(quantity, resource == "cpu") for resource, quantity in quantities.items()}


def thousandths(quantity: Quantity) -> int:
    """The unit of a device's capacities and counters, which may be fractions."""
    return _whole(quantity, True)


def format_thousandths(value: int) -> str:
    return f"{value}m" if value % 1000 else format_amount("memory", value // 1000)


def is_in_bytes(resource: str) -> bool:
    """No pod can request a name such as gpu.memory. It is one that `deviceClassMappings` gives to a capacity."""
    is_mapped = resource.endswith(".memory") and "/" not in resource
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-") or is_mapped


def format_amount(resource: str, value: int) -> str:
    if resource == "cpu":
        return f"{value}m" if value % 1000 else str(value // 1000)
    if value and is_in_bytes(resource):
        for suffix in reversed(_BINARY):
            if value % _SUFFIXES[suffix] == 0:
                return f"{value // _SUFFIXES[suffix]}{suffix}"
    return str(value)
