"""The cluster-wide settings of queueing, with every default filled in."""

from typing import Literal

from moorage.model.device_mappings import DeviceClassMapping
from moorage.model.meta import Struct
from moorage.model.names import NAMESPACE_NAME
from moorage.model.policies import PolicyChoice
from moorage.model.quantity import Quantity
from moorage.model.selectors import Requirement, Selector

FairSharingStrategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]


class Transformation(Struct, frozen=True):
    """Charges `outputs` for each unit of the resource `input`."""

    input: str
    outputs: dict[str, Quantity] = {}
    strategy: Literal["Retain", "Replace"] = "Retain"
    multiply_by: str = ""


class WaitForPodsReady(Struct, frozen=True):
    """In seconds."""

    timeout: float
    # 0 never evicts a workload that has once been ready.
    recovery_timeout: float
    # Whether an eviction sends it to the back of its priority, or it keeps its place.
    requeue_at_eviction: bool = True
    backoff_limit_count: int | None = None
    backoff_base: float = 60.0
    backoff_max: float = 3600.0


class AdmissionFairSharing(Struct, frozen=True):
    """How usage decays. Times are in seconds."""

    half_life: float = 7 * 86400.0
    interval: float = 300.0
    # By resource. One that is not named weighs 1.
    weights: dict[str, float] = {}


class Queueing(Struct, frozen=True):
    # Empty when fair sharing is off.
    fair_sharing: tuple[FairSharingStrategy, ...] = ()
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()
    wait_for_pods_ready: WaitForPodsReady | None = None
    managed_namespaces: Selector = (Requirement(NAMESPACE_NAME, "NotIn", ("kube-system",)),)
    manage_jobs_without_queue_name: bool = False
    # Seconds that a started Job has to make its first pod, and then each of the others.
    arrival_deadline: float = 300.0
    # The longest grace period, in seconds, that a preemptor waits for. A victim's longer one is cut down to it.
    max_victim_grace_period: int = 3600
    # Seconds that a Backfill queue at first keeps room for a workload that waits for work with no limit.
    backfill_patience: float = 86400.0
    admission_fair_sharing: AdmissionFairSharing = AdmissionFairSharing()
    # For the cohorts that name none.
    tenant_order: PolicyChoice | None = None
