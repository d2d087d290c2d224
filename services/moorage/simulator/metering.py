"""How a ClusterQueue's quota was used over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from moorage.events.admissions import Grant, usage_of
from moorage.model.quantity import amount
from moorage.model.queues import ClusterQueueSpec


@dataclass(slots=True)
class Gauge:
    """For one flavor and resource. A level that lasts no time counts for nothing."""

    nominal: int = 0
    level: int = 0
    since: float = 0.0
    # Amounts times seconds.
    used: float = 0.0
    borrowed: float = 0.0
    peak_borrowed: int = 0

    @property
    def borrowing(self) -> int:
        return max(self.level - self.nominal, 0)

    def advance(self, now: float) -> None:
        if (seconds := now - self.since) > 0:
            self.used += self.level * seconds
            self.borrowed += self.borrowing * seconds
            self.peak_borrowed = max(self.peak_borrowed, self.borrowing)
            self.since = now


class Meter:
    def __init__(self) -> None:
        self.opened_at = 0.0
        # By flavor and resource.
        self.gauges: defaultdict[tuple[str, str], Gauge] = defaultdict(Gauge)
        # By reason.
        self.evictions = Counter[str]()

    def open(self, now: float, spec: ClusterQueueSpec) -> None:
        self.opened_at = now
        for flavor in (flavor for group in spec.resource_groups for flavor in group.flavors):
            for quota in flavor.resources:
                key = flavor.name, quota.name
                self.gauges[key] = Gauge(amount(quota.name, quota.nominal_quota), self.gauges[key].level, now)

    def add(self, now: float, grants: Iterable[Grant], sign: int) -> None:
        for key, value in usage_of(grants).items():
            gauge = self.gauges[key]
            gauge.advance(now)
            gauge.level += sign * value
