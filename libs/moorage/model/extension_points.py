"""The extension points of queues. An answer must depend on the arguments alone, since several processes ask."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Protocol, TypeAlias, runtime_checkable

import msgspec

from moorage.model.policy_views import Cluster, Demand, Flavor, LabelValue, LocalQueue, Running, Tenant, Workload

# Lower goes first. Numbers come before text, and text before tuples.
Key: TypeAlias = int | float | Fraction | str | tuple["Key", ...]


@runtime_checkable
class QueueOrder(Protocol):
    def sort_key(self, workload: Workload) -> Key:
        """Age breaks ties."""


@runtime_checkable
class OrdersLocalQueues(Protocol):
    """Optional, for a queueOrder."""

    def local_queue_key(self, queue: LocalQueue) -> Key:
        """It is compared before `sort_key`, and asked again whenever the LocalQueue's usage changes."""


@runtime_checkable
class OrdersLabelValues(Protocol):
    """Optional, for a queueOrder that shares its queue between the values of a label, such as users."""

    def shared_label(self) -> str: ...

    def label_value_key(self, value: LabelValue) -> Key:
        """It is compared after `local_queue_key` and before `sort_key`, and asked again whenever usage is sampled."""


@runtime_checkable
class TenantOrder(Protocol):
    def tenant_key(self, tenant: Tenant) -> Key:
        """The priority and then the age of the heads break ties."""


@runtime_checkable
class AdmissionFilter(Protocol):
    def reason_to_wait(self, demand: Demand, cluster: Cluster) -> str | None:
        """None lets it pass."""


@runtime_checkable
class FlavorOrder(Protocol):
    def order_flavors(self, demand: Demand, flavors: Sequence[Flavor]) -> Iterable[Flavor]:
        """Best first. One that is left out is not used."""


@runtime_checkable
class ReadsLabels(Protocol):
    """Optional, for an admission filter or a flavorOrder."""

    def label_keys(self) -> Iterable[str]:
        """The only labels that its Demand is to have. Workloads that differ in no other are judged once for all."""


@runtime_checkable
class VictimOrder(Protocol):
    def victim_key(self, victim: Running, now: float) -> Key:
        """Lower is evicted first. Kueue's order breaks ties."""


@runtime_checkable
class Protects(Protocol):
    """Optional, for a victimOrder."""

    def protected_until(self, victim: Running) -> float:
        """The time from which it may be evicted: 0 for at once, math.inf for never."""


class Retry(msgspec.Struct, frozen=True, kw_only=True):
    # Seconds to stand aside.
    after: float = 0.0
    # Whether it counts as queued from now, or keeps its age.
    to_back: bool = False


class GiveUp(msgspec.Struct, frozen=True):
    """A Job is put on hold, until its owner removes the annotation."""


@runtime_checkable
class Requeue(Protocol):
    def after_eviction(self, workload: Workload, reason: str, retries: int) -> Retry | GiveUp:
        """`reason` is Preempted, PodsReadyTimeout, PodsDidNotArrive or PodsDidNotFit. `retries` starts at 0."""


@runtime_checkable
class RequeuesRefused(Protocol):
    """Optional, for a requeue."""

    def after_refusal(self, workload: Workload, retries: int) -> Retry | None:
        """For one that found no quota or no nodes. None leaves it in its place."""


# As manifests spell them.
QUEUE_POINTS: dict[str, type] = {
    "queueOrder": QueueOrder,
    "tenantOrder": TenantOrder,
    "admissionFilters": AdmissionFilter,
    "flavorOrder": FlavorOrder,
    "victimOrder": VictimOrder,
    "requeue": Requeue,
}
