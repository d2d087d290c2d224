"""Flavors and queues, with the fields of Kueue's v1beta2. The CRDs are generated from these structs."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import inf
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from moorage.model.budgets import Budget, Budgets
from moorage.model.duration import parse_duration
from moorage.model.meta import Json, Object, Struct
from moorage.model.names import API_VERSION
from moorage.model.pods import Priority
from moorage.model.policies import CohortPolicies, QueuePolicies
from moorage.model.provisioning import Provisioning
from moorage.model.quantity import Quantity, amount, not_negative, parse_quantity
from moorage.model.selectors import LabelSelector
from moorage.model.taints import Taint, Toleration

Name = Annotated[str, Meta(min_length=1, max_length=253)]
StopPolicy = Literal["None", "Hold", "HoldAndDrain"]

# Kueue's limits: on the flavors and on the resources of a queue, and on their pairs in one group.
MOST_NAMES = 256
MOST_QUOTAS = 512


class FlavorSpec(Struct, frozen=True):
    node_labels: Annotated[dict[str, str], Meta(max_length=8)] = {}
    node_taints: Annotated[tuple[Taint, ...], Meta(max_length=8)] = ()
    tolerations: Annotated[tuple[Toleration, ...], Meta(max_length=8)] = ()
    topology_name: str = ""
    autoscaled: bool = False
    # A duration, such as 10m. Without it a ProvisioningRequest has no time limit, and waiting pods have 10 minutes.
    provisioning_timeout: str | None = None
    provisioning: Provisioning | None = None
    # By resource: for a core, for a GiB of memory or storage, or else for a unit.
    cost_per_hour: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        if self.provisioning:
            force_setattr(self, "autoscaled", True)
        try:
            timeout = self.provisioning_seconds
        except ValueError as error:
            raise ValueError(f"provisioningTimeout: {error}") from None
        if not timeout:
            raise ValueError("provisioningTimeout: must be longer than 0")
        for resource, cost in self.cost_per_hour.items():
            not_negative(f"costPerHour[{resource!r}]", cost)
        if len({(taint.key, taint.effect) for taint in self.node_taints}) < len(self.node_taints):
            raise ValueError("nodeTaints: two have the same key and effect")
        for index, toleration in enumerate(self.tolerations):
            if fault := toleration.fault:
                raise ValueError(f"tolerations[{index}]: {fault}")

    @property
    def provisioning_seconds(self) -> float:
        return parse_duration("10m" if self.provisioning_timeout is None else self.provisioning_timeout)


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
        not_negative("nominalQuota", self.nominal_quota)
        for field, limit in self.limits.items():
            not_negative(field, limit)

    @property
    def limits(self) -> dict[str, Quantity]:
        """Those that are set, by field."""
        limits = {"borrowingLimit": self.borrowing_limit, "lendingLimit": self.lending_limit}
        return {field: limit for field, limit in limits.items() if limit is not None}


class FlavorQuotas(Struct, frozen=True):
    name: Name
    resources: Annotated[tuple[ResourceQuota, ...], Meta(min_length=1, max_length=64)]
    priority: Priority | None = None


class ResourceGroup(Struct, frozen=True):
    covered_resources: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=64)]
    flavors: Annotated[tuple[FlavorQuotas, ...], Meta(min_length=1, max_length=64)]

    def __post_init__(self) -> None:
        for flavor in self.flavors:
            if sorted(quota.name for quota in flavor.resources) != sorted(self.covered_resources):
                raise ValueError(f"flavor {flavor.name} must list exactly the coveredResources")
        if len(self.flavors) * len(self.covered_resources) > MOST_QUOTAS:
            raise ValueError(f"flavors times coveredResources may not pass {MOST_QUOTAS}")
        for earlier, later in pairwise(self.flavors):
            if (earlier.priority is None) != (later.priority is None):
                without = earlier if earlier.priority is None else later
                raise ValueError(f"flavor {without.name} has no priority; give one to all the group's flavors or none")
            if (later.priority or 0) > (earlier.priority or 0):
                raise ValueError(
                    f"flavor priorities may not rise along the list, but {later.name} ({later.priority}) "
                    f"follows {earlier.name} ({earlier.priority})"
                )


def _check_groups(groups: tuple[ResourceGroup, ...], parent_field: str, parent: str) -> None:
    _once("resource", [resource for group in groups for resource in group.covered_resources])
    _once("flavor", [flavor.name for group in groups for flavor in group.flavors])
    if not parent:
        for where, quota in _quotas(groups):
            for field in quota.limits:
                raise ValueError(f"{where}: {field} needs a {parent_field}")


def _quotas(groups: tuple[ResourceGroup, ...]) -> Iterator[tuple[str, ResourceQuota]]:
    for group in groups:
        for flavor in group.flavors:
            for quota in flavor.resources:
                yield f"resourceGroups: {quota.name} of flavor {flavor.name}", quota


def _once(what: str, names: list[str]) -> None:
    if len(names) > MOST_NAMES:
        raise ValueError(f"resourceGroups: there may be at most {MOST_NAMES} {what}s")
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"resourceGroups: {what} {name} is listed twice")
        seen.add(name)


class BorrowWithinCohort(Struct, frozen=True):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: Priority | None = None


class Preemption(Struct, frozen=True):
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()

    def __post_init__(self) -> None:
        if self.borrow_within_cohort.policy != "Never" and self.reclaim_within_cohort == "Never":
            raise ValueError("borrowWithinCohort needs a reclaimWithinCohort other than Never")


class FlavorFungibility(Struct, frozen=True):
    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor"] = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None

    def __post_init__(self) -> None:
        if self.preference and not self.when_can_borrow == self.when_can_preempt == "TryNextFlavor":
            raise ValueError("preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor")


class FairSharing(Struct, frozen=True):
    weight: Quantity = 1

    def __post_init__(self) -> None:
        if 0 < not_negative("weight", self.weight) <= Fraction(1, 10**9):
            raise ValueError("weight: must be 0, or above 1e-9")


class AdmissionScope(Struct, frozen=True):
    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"] = "NoAdmissionFairSharing"


class ClusterQueueSpec(Struct, frozen=True):
    resource_groups: Annotated[tuple[ResourceGroup, ...], Meta(max_length=16)] = ()
    # Absent, as in Kueue, it admits no namespace.
    namespace_selector: LabelSelector | None = None
    cohort_name: str = ""
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO", "Backfill"] = "BestEffortFIFO"
    # Durations: the limit on the run time of work that states none, and the most that work may state.
    default_exec_time: str | None = None
    max_exec_time: str | None = None
    flavor_assignment_strategy: Literal["InOrder", "MinimizeBorrowing", "LowestCost"] | None = None
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    preemption: Preemption = Preemption()
    fair_sharing: FairSharing = FairSharing()
    stop_policy: StopPolicy = "None"
    policies: QueuePolicies = QueuePolicies()
    admission_scope: AdmissionScope = AdmissionScope()
    budgets: Budgets = ()
    # Declared so that it is refused by name, and not dropped by the API server.
    admission_checks_strategy: dict[str, Any] = {}

    def nominal_quotas(self) -> dict[tuple[str, str], int]:
        """By flavor and resource."""
        return {
            (flavor.name, quota.name): amount(quota.name, quota.nominal_quota)
            for group in self.resource_groups
            for flavor in group.flavors
            for quota in flavor.resources
        }

    def __post_init__(self) -> None:
        _check_groups(self.resource_groups, "cohortName", self.cohort_name)
        if self.default_seconds > (self.max_seconds or inf):
            raise ValueError(f"defaultExecTime {self.default_exec_time} is above maxExecTime {self.max_exec_time}")
        # A Cohort is free of this rule, since it lends its children's quota too.
        for where, quota in _quotas(self.resource_groups):
            lent, nominal = quota.lending_limit, quota.nominal_quota
            if lent is not None and parse_quantity(lent) > parse_quantity(nominal):
                raise ValueError(f"{where}: lendingLimit {lent} is above nominalQuota {nominal}")
        for index, budget in enumerate(self.budgets):
            if fault := self.why_uncounted(budget):
                raise ValueError(f"budgets[{index}]: the queue {fault}")

    def why_uncounted(self, budget: Budget) -> str:
        """Why no work of this queue could ever spend a budget of hours, or ""."""
        group = next((each for each in self.resource_groups if budget.resource in each.covered_resources), None)
        if group is None:
            return budget.resource and f"does not cover {budget.resource}"
        is_listed = budget.flavor in ("", *(each.name for each in group.flavors))
        return "" if is_listed else f"has no flavor {budget.flavor} of {budget.resource}"

    @property
    def shares_by_usage(self) -> bool:
        return self.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing"

    @property
    def default_seconds(self) -> int:
        return _whole_seconds("defaultExecTime", self.default_exec_time)

    @property
    def max_seconds(self) -> int:
        return _whole_seconds("maxExecTime", self.max_exec_time)


@lru_cache(maxsize=256)
def _whole_seconds(field: str, text: str | None) -> int:
    """0 if the field is absent."""
    try:
        seconds = 0 if text is None else int(parse_duration(text))
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
    if text is not None and not seconds:
        raise ValueError(f"{field}: must be at least 1s")
    return seconds


class ClusterQueue(Object, frozen=True, kw_only=True):
    """A pool of quota, by flavor and resource."""

    api_version = API_VERSION
    plural = "clusterqueues"

    spec: ClusterQueueSpec = ClusterQueueSpec()
    # Decisions read only its `accounts`. See `queue_status` for the rest.
    status: Json = {}


class LocalQueueSpec(Struct, frozen=True):
    cluster_queue: Name
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing = FairSharing()
    # Absent, it keeps those of an earlier LocalQueue with its name. An empty list lifts them.
    budgets: Budgets | None = None


class LocalQueue(Object, frozen=True, kw_only=True):
    """A namespace's way in to a ClusterQueue."""

    api_version = API_VERSION
    plural = "localqueues"
    namespaced = True

    spec: LocalQueueSpec
    status: Json = {}


class CohortSpec(Struct, frozen=True):
    parent_name: str = ""
    resource_groups: Annotated[tuple[ResourceGroup, ...], Meta(max_length=16)] = ()
    fair_sharing: FairSharing = FairSharing()
    policies: CohortPolicies = CohortPolicies()

    def __post_init__(self) -> None:
        _check_groups(self.resource_groups, "parentName", self.parent_name)


class Cohort(Object, frozen=True, kw_only=True):
    """ClusterQueues and other Cohorts that lend each other their unused quota."""

    api_version = API_VERSION
    plural = "cohorts"

    spec: CohortSpec = CohortSpec()


class WorkloadPriorityClass(Object, frozen=True, kw_only=True):
    """A priority in the queue, which leaves the priority of the pods alone."""

    api_version = API_VERSION
    plural = "workloadpriorityclasses"

    value: Priority
    description: Annotated[str, Meta(max_length=2048)] = ""
