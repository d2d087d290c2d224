"""The status of queues and cohorts, as Kueue has it. Moorage writes it for people, and never reads it back."""

from datetime import datetime
from typing import Literal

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


class Share(Struct, frozen=True):
    """Thousandths of the cohort's quota that are borrowed, for the resource where that is most, over the weight."""

    weighted_share: int = 0


class CohortStatus(Struct, frozen=True):
    fair_sharing: Share | None = None


class QueueStatus(Struct, frozen=True):
    conditions: tuple[QueueCondition, ...] = ()
    pending_workloads: int = 0
    reserving_workloads: int = 0
    admitted_workloads: int = 0
    flavors_reservation: tuple[FlavorUsage, ...] = ()
    flavors_usage: tuple[FlavorUsage, ...] = ()
    fair_sharing: Share | None = None
