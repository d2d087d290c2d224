"""Orders within a ClusterQueue."""

from math import inf
from typing import Annotated, Literal

from msgspec import Meta

from moorage.policies import Args, Key, LabelValue, LocalQueue, Policy, Workload, check_resource_name, parse_duration


class PriorityFIFO(Policy, frozen=True):
    """Higher priority first, then the oldest. This is the default."""

    def sort_key(self, workload: Workload) -> Key:
        return -workload.priority


class SortKey(Args, frozen=True):
    key: Literal["Priority", "Age", "PodCount", "Request", "MaxExecTime", "Label"]
    label: str = ""
    order: tuple[str, ...] = ()
    resource: str = ""
    # Left out, it is true for Priority and Age, and false for the others.
    descending: bool | None = None

    def __post_init__(self) -> None:
        if (self.key == "Label") != bool(self.label) or (self.order and not self.label):
            raise ValueError("the key Label needs a label, and only it takes a label or an order")
        if (self.key == "Request") != bool(self.resource):
            raise ValueError("the key Request needs a resource, and only it takes one")
        if self.resource:
            check_resource_name(self.resource)

    def of(self, workload: Workload) -> Key:
        """A workload that has no value comes last, in either direction."""
        value = self._value(workload)
        sign = -1 if self.descending or (self.descending is None and self.key in ("Priority", "Age")) else 1
        if value is None:
            return (2,)
        if isinstance(value, str):
            # The closing 0 puts a prefix first when ascending, and last when descending.
            return 1, *(sign * ord(char) for char in value), 0
        return 0, sign * value

    def _value(self, workload: Workload) -> float | str | None:
        match self.key:
            case "Priority":
                return workload.priority
            case "Age":
                return -workload.queued_at
            case "PodCount":
                return workload.pods
            case "Request":
                return workload.requests.get(self.resource, 0)
            case "MaxExecTime":
                return workload.max_seconds
        text = workload.labels.get(self.label)
        if self.order:
            return self.order.index(text) if text in self.order else None
        return float(text) if text and text.isascii() and text.replace(".", "", 1).isdecimal() else text


class SortKeys(Policy, frozen=True):
    """By each key of `by` in turn, then the oldest."""

    by: Annotated[tuple[SortKey, ...], Meta(min_length=1, max_length=16)]

    def sort_key(self, workload: Workload) -> Key:
        return tuple(each.of(workload) for each in self.by)


class Ageing(Policy, frozen=True):
    """As if priority grew steadily with waiting, by `step` in each period of `every`."""

    step: Annotated[int, Meta(ge=1, le=2**31)] = 1
    every: str = "1m"

    def __post_init__(self) -> None:
        if not parse_duration(self.every):
            raise ValueError("every must be longer than 0")

    def sort_key(self, workload: Workload) -> Key:
        # All age at one rate, so the present time drops out of every comparison.
        return workload.queued_at - workload.priority * parse_duration(self.every) / self.step


class LocalQueueFairShare(PriorityFIFO, frozen=True):
    """The LocalQueue that uses least of the quota for its weight goes first. Equals take turns."""

    def local_queue_key(self, queue: LocalQueue) -> Key:
        if not queue.weight:
            return inf, inf, queue.last_turn
        parts = [used / queue.quota[resource] for resource, used in queue.usage.items() if queue.quota.get(resource)]
        # The count decides for a ClusterQueue that only borrows.
        return max(parts, default=0) / queue.weight, 0 if parts else queue.running / queue.weight, queue.last_turn


class FairShareByLabel(PriorityFIFO, frozen=True):
    """The value of `label`, such as a user, that has lately used least of the quota for its weight goes first."""

    label: Annotated[str, Meta(min_length=1, max_length=317)]
    # By value. One that is not named weighs 1.
    weights: dict[str, Annotated[float, Meta(ge=0, le=1e18)]] = {}

    def shared_label(self) -> str:
        return self.label

    def label_value_key(self, value: LabelValue) -> Key:
        if not (weight := self.weights.get(value.value, 1)):
            return inf, inf
        parts = [used / value.quota[name] for name, used in value.decayed_usage.items() if value.quota.get(name)]
        # The sum decides for a ClusterQueue that only borrows.
        return max(parts, default=0) / weight, value.weighted_usage / weight
