"""A bound for pods of mixed sizes: a node's room counts only as far as some of the pods would fill it exactly."""

from collections import Counter
from collections.abc import Iterable
from math import gcd

# Sizes are worked with in units of their greatest common divisor. Room of more units than this counts in full.
_MAX_UNITS = 1024


def could_hold(rooms: Iterable[float], sizes: Counter[int]) -> bool:
    """False if nodes with these amounts of one resource free certainly cannot hold so many pods of each size."""
    unit = gcd(*sizes)
    # Bit n is set if some of the pods add up to n units.
    sums, everything = 1, (2 << _MAX_UNITS) - 1
    for size, count in sizes.items():
        for _ in range(min(count, _MAX_UNITS * unit // size)):
            sums |= sums << size // unit & everything
    left = sum(size * count for size, count in sizes.items()) // unit
    for room in rooms:
        units = max(int(room // unit), 0)
        left -= units if units > _MAX_UNITS else (sums & (2 << units) - 1).bit_length() - 1
        if left <= 0:
            return True
    return False
