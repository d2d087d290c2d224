"""What policies are shown. Every view is read-only. Amounts are whole numbers: millicores of cpu, bytes, or units."""

from collections.abc import Collection, Mapping
from fractions import Fraction
from types import MappingProxyType
from typing import Protocol

import msgspec


class Demand(msgspec.Struct, frozen=True, kw_only=True):
    """What a workload asks for. It has no name and no age, so one answer applies to all that ask alike."""

    namespace: str
    local_queue: str
    cluster_queue: str
    priority: int
    # Its pods' labels, with a Job's own laid over them.
    labels: Mapping[str, str]
    pods: int
    # Of all its pods together.
    requests: Mapping[str, int]


class Workload(Demand, frozen=True, kw_only=True):
    """A Job, an operator's object, a pod group or one pod."""

    name: str
    # Seconds since 1970: its creation, unless it has been sent to the back since.
    queued_at: float
    # From the label max-exec-time-seconds.
    max_seconds: int | None
    preemptions: int


class Running(Workload, frozen=True, kw_only=True):
    """An admitted workload."""

    admitted_at: float


class LocalQueue(msgspec.Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    # Its spec.fairSharing.weight.
    weight: float
    # How many of its workloads are admitted, and the quota that they use.
    running: int
    usage: Mapping[str, int]
    # The nominal quota of its ClusterQueue, over all flavors.
    quota: Mapping[str, int]
    # Higher for one that was admitted from more recently. 0 if it never was.
    last_turn: int
    # The mean of the quota that it has used, in which the past counts half as much after each half-life. Then the sum
    # of that by the Configuration's resourceWeights, in cores, bytes and units.
    decayed_usage: Mapping[str, float] = MappingProxyType({})
    weighted_usage: float = 0.0


class LabelValue(msgspec.Struct, frozen=True, kw_only=True):
    """The work of one ClusterQueue that has one value of a label. Work that lacks the label has the value ""."""

    label: str
    value: str
    # These are as for a LocalQueue.
    quota: Mapping[str, int]
    decayed_usage: Mapping[str, float]
    weighted_usage: float


class Tenant(msgspec.Struct, frozen=True, kw_only=True):
    """A ClusterQueue or a Cohort, among the children of one Cohort."""

    name: str
    weight: float
    # The workload that the tenant would admit next.
    head: Workload
    # How many workloads the head's queue has been given in this scheduling cycle.
    round: int
    # How many levels up the cohort tree the head must go to borrow. 0 if it need not.
    borrowing_level: int
    # With the head admitted: whether the tenant borrows, and its weighted share as in status.fairSharing.
    borrows: bool
    share: float
    # Higher for one that was admitted from more recently. 0 if it never was.
    last_turn: int
    # A tenant that borrows with a weight of 0 has an infinite `share`. This is then its share before weighting, which
    # tells such tenants apart. It is 0 for all others.
    zero_weight_share: float = 0.0


class Flavor(msgspec.Struct, frozen=True, kw_only=True):
    """A flavor that quota may allow for one pod set's part of one resource group."""

    name: str
    node_labels: Mapping[str, str]
    priority: int | None
    # Whether there is quota for it with nobody evicted.
    fits: bool
    # Sorts a fit before a preemption, and then a higher priority before a lower.
    tier: tuple[bool, bool, int]
    # The largest part of a resource's request that would be borrowed, and the sum of the parts.
    borrowed: tuple[Fraction | int, Fraction | int]
    # For an hour, by the flavor's costPerHour.
    cost: Fraction | int
    # By the queue's flavorFungibility: whether to look no further, and else how bad it is.
    ends_search: bool
    drawback: tuple[int, int]


class Cluster(Protocol):
    """A filter's refusal is active until something that it read here changes."""

    def running(self, label: str | None = None, value: str = "") -> Collection[Running]:
        """The admitted workloads of this ClusterQueue: all, or those where `label` is `value`."""

    def capacity(self, resource: str) -> int:
        """Allocatable on all nodes that are not cordoned."""

    def free(self, resource: str) -> int:
        """The capacity, less what pods and admitted workloads request of it."""
