"""How a ClusterQueue's quota was used over time, and what that cost."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from moorage.events.admissions import Grant, usage_of
from moorage.model.prices import priced_unit
from moorage.model.queues import ClusterQueueSpec


@dataclass(slots=True)
class Gauge:
    """For one flavor and resource. A level that lasts no time counts for nothing."""

    nominal: int = 0
    level: int = 0
    since: float = 0.0
    # Amounts times seconds.
    offered: float = 0.0
    used: float = 0.0
    borrowed: float = 0.0
    peak_borrowed: int = 0

    @property
    def borrowing(self) -> int:
        return max(self.level - self.nominal, 0)

    def advance(self, now: float) -> None:
        if (seconds := now - self.since) > 0:
            self.offered += self.nominal * seconds
            self.used += self.level * seconds
            self.borrowed += self.borrowing * seconds
            self.peak_borrowed = max(self.peak_borrowed, self.borrowing)
            self.since = now


class Meter:
    def __init__(self) -> None:
        # By flavor and resource.
        self.gauges: defaultdict[tuple[str, str], Gauge] = defaultdict(Gauge)
        # By reason.
        self.evictions = Counter[str]()
        # By resource and price.
        self._priced: defaultdict[tuple[str, str], Gauge] = defaultdict(Gauge)

    def set_quotas(self, now: float, spec: ClusterQueueSpec | None) -> None:
        """None once the queue is deleted."""
        quotas = spec.nominal_quotas() if spec else {}
        for key in (*self.gauges, *quotas):
            self.gauges[key].advance(now)
            self.gauges[key].nominal = quotas.get(key, 0)

    def add(self, now: float, grants: Sequence[Grant], sign: int) -> None:
        for key, value in usage_of(grants).items():
            _shift(self.gauges[key], now, sign * value)
        for grant in grants:
            for resource, price in grant.prices.items():
                _shift(self._priced[resource, price], now, sign * grant.total(resource))

    def cost(self, now: float) -> float:
        """As the accountant bills: from admission to release, at the prices of the admission."""
        total = Fraction()
        for key, gauge in self._priced.items():
            gauge.advance(now)
            total += Fraction(gauge.used) * _per_second(*key)
        return float(total)


def utilisation(gauges: Sequence[Gauge]) -> float | None:
    """Use over nominal quota, both as they were from moment to moment. They must have been advanced."""
    used, offered = sum(each.used for each in gauges), sum(each.offered for each in gauges)
    if not offered:
        # No time has passed, or there is no quota.
        used, offered = sum(each.level for each in gauges), sum(each.nominal for each in gauges)
    return round(used / offered, 4) if offered else None


def _shift(gauge: Gauge, now: float, change: int) -> None:
    gauge.advance(now)
    gauge.level += change


@lru_cache(maxsize=1024)
def _per_second(resource: str, price: str) -> Fraction:
    return Fraction(price) / priced_unit(resource) / 3600
