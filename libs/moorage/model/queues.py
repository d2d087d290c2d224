"""Flavors and queues, with the fields of Kueue's v1beta2. The CRDs are generated from these structs."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from moorage.model.meta import Object, Struct
from moorage.model.names import API_VERSION
from moorage.model.quantity import Quantity, amount
from moorage.model.selectors import LabelSelector
from moorage.model.taints import Taint, Toleration

Name = Annotated[str, Meta(min_length=1, max_length=253)]
StopPolicy = Literal["None", "Hold", "HoldAndDrain"]


class FlavorSpec(Struct, frozen=True):
    node_labels: Annotated[dict[str, str], Meta(max_length=8)] = {}
    node_taints: Annotated[tuple[Taint, ...], Meta(max_length=8)] = ()
    tolerations: Annotated[tuple[Toleration, ...], Meta(max_length=8)] = ()
    topology_name: str = ""
    autoscaled: bool = False
    # A duration, such as 10m.
    provisioning_timeout: str = "10m"
    # By resource: for a core, for a GiB of memory or storage, or else for a unit.
    cost_per_hour: dict[str, Quantity] = {}


class ResourceFlavor(Object, frozen=True, kw_only=True):
    """A kind of node that quota is given for."""

    api_version = API_VERSION
    plural = "resourceflavors"

    spec: FlavorSpec = FlavorSpec()


class ResourceQuota(Struct, frozen=True):
    name: Name
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None

    def __post_init__(self) -> None:
        try:
            amount(self.name, self.nominal_quota)
        except ValueError as error:
            raise ValueError(f"nominalQuota: {error}") from None


class FlavorQuotas(Struct, frozen=True):
    name: Name
    resources: Annotated[tuple[ResourceQuota, ...], Meta(min_length=1, max_length=64)]
    priority: int | None = None


class ResourceGroup(Struct, frozen=True):
    covered_resources: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=64)]
    flavors: Annotated[tuple[FlavorQuotas, ...], Meta(min_length=1, max_length=64)]

    def __post_init__(self) -> None:
        for flavor in self.flavors:
            if sorted(quota.name for quota in flavor.resources) != sorted(self.covered_resources):
                raise ValueError(f"flavor {flavor.name} must list exactly the coveredResources")


class BorrowWithinCohort(Struct, frozen=True):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: int | None = None


class Preemption(Struct, frozen=True):
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class FlavorFungibility(Struct, frozen=True):
    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor"] = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


class FairSharing(Struct, frozen=True):
    weight: Quantity = 1


class ClusterQueueSpec(Struct, frozen=True):
    resource_groups: Annotated[tuple[ResourceGroup, ...], Meta(max_length=16)] = ()
    # Absent, as in Kueue, it admits no namespace.
    namespace_selector: LabelSelector | None = None
    cohort_name: str = ""
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO"] = "BestEffortFIFO"
    flavor_assignment_strategy: Literal["InOrder", "MinimizeBorrowing", "LowestCost"] | None = None
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    preemption: Preemption = Preemption()
    fair_sharing: FairSharing = FairSharing()
    stop_policy: StopPolicy = "None"
    # Declared so that they are refused by name, and not dropped by the API server.
    admission_checks_strategy: dict[str, Any] = {}
    admission_scope: dict[str, Any] = {}
    policies: dict[str, Any] = {}

    def __post_init__(self) -> None:
        groups = self.resource_groups
        _once("resource", [resource for group in groups for resource in group.covered_resources])
        _once("flavor", [flavor.name for group in groups for flavor in group.flavors])


def _once(what: str, names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"resourceGroups: {what} {name} is listed twice")
        seen.add(name)


class ClusterQueue(Object, frozen=True, kw_only=True):
    """A pool of quota, by flavor and resource."""

    api_version = API_VERSION
    plural = "clusterqueues"

    spec: ClusterQueueSpec = ClusterQueueSpec()


class LocalQueueSpec(Struct, frozen=True):
    cluster_queue: Name
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing = FairSharing()


class LocalQueue(Object, frozen=True, kw_only=True):
    """A namespace's way in to a ClusterQueue."""

    api_version = API_VERSION
    plural = "localqueues"
    namespaced = True

    spec: LocalQueueSpec


class CohortSpec(Struct, frozen=True):
    parent_name: str = ""
    resource_groups: Annotated[tuple[ResourceGroup, ...], Meta(max_length=16)] = ()
    fair_sharing: FairSharing = FairSharing()


class Cohort(Object, frozen=True, kw_only=True):
    """ClusterQueues and other Cohorts that lend each other their unused quota."""

    api_version = API_VERSION
    plural = "cohorts"

    spec: CohortSpec = CohortSpec()


class WorkloadPriorityClass(Object, frozen=True, kw_only=True):
    """A priority in the queue, which leaves the priority of the pods alone."""

    api_version = API_VERSION
    plural = "workloadpriorityclasses"

    value: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
    description: Annotated[str, Meta(max_length=2048)] = ""
