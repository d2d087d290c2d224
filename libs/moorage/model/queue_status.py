"""The status of queues and cohorts, as Kueue has it. It is for people, and decisions read only `accounts`."""

from datetime import datetime
from typing import Literal

from moorage.model.budgets import BudgetStatus
from moorage.model.meta import Struct
from moorage.model.quantity import Quantity


class QueueCondition(Struct, frozen=True):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None
    observed_generation: int = 0


class ResourceUsage(Struct, frozen=True):
    name: str
    total: Quantity = 0
    borrowed: Quantity = 0


class FlavorUsage(Struct, frozen=True):
    name: str
    resources: tuple[ResourceUsage, ...] = ()


class DecayedUsage(Struct, frozen=True):
    consumed_resources: dict[str, Quantity] = {}
    last_update: datetime | None = None


class Share(Struct, frozen=True):
    """Thousandths of the cohort's quota that are borrowed, for the resource where that is most, over the weight."""

    weighted_share: int = 0
    # Only for a LocalQueue.
    admission_fair_sharing_status: DecayedUsage | None = None


class CohortStatus(Struct, frozen=True):
    fair_sharing: Share | None = None


class QueueStatus(Struct, frozen=True):
    conditions: tuple[QueueCondition, ...] = ()
    pending_workloads: int = 0
    reserving_workloads: int = 0
    admitted_workloads: int = 0
    flavors_reservation: tuple[FlavorUsage, ...] = ()
    flavors_usage: tuple[FlavorUsage, ...] = ()
    budgets: tuple[BudgetStatus, ...] = ()
    # Only for a ClusterQueue: a copy of its and its LocalQueues' spending and decayed usage, which outlasts the log.
    accounts: str = ""
    fair_sharing: Share | None = None


class PendingEntry(Struct, frozen=True):
    """A workload that waits. It has both times, or else the reason why it has none."""

    kind: str
    name: str
    # In the queue order of its ClusterQueue, from 1. It has none while it is backing off or is barred from the queue.
    position: int | None = None
    estimated_start: datetime | None = None
    latest_start: datetime | None = None
    why_no_estimate: str = ""


class SharedResource(Struct, frozen=True):
    name: str
    nominal_quota: Quantity = 0
    total: Quantity = 0
    borrowed: Quantity = 0
    # For work that waits for its victims to leave.
    reserved: Quantity = 0


class SharedFlavor(Struct, frozen=True):
    name: str
    resources: tuple[SharedResource, ...] = ()


class SharedQueue(Struct, frozen=True):
    """A ClusterQueue's quota and use, with the work of every namespace counted."""

    name: str
    cohort_name: str = ""
    queueing_strategy: str = ""
    pending_workloads: int = 0
    reserving_workloads: int = 0
    admitted_workloads: int = 0
    flavors_usage: tuple[SharedFlavor, ...] = ()
    budgets: tuple[BudgetStatus, ...] = ()
    fair_sharing: Share | None = None


class LocalQueueStatus(QueueStatus, frozen=True):
    # Its first workloads in queue order, and when their estimates were made.
    pending: tuple[PendingEntry, ...] = ()
    estimated_at: datetime | None = None
    cluster_queue: SharedQueue | None = None
