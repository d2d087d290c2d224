"""How a simulation ended. The JSON of these structs is what users' scripts read."""

from typing import Literal

import msgspec

from moorage.model.meta import typed_name
from moorage.model.topology import Spanned
from moorage.query.accounts import BudgetReport, UsageReport

PodState = Literal["Pending", "Running", "Succeeded", "Preempted", "Failed", "Deleted"]
WorkloadState = Literal["Pending", "Admitted", "Finished"]


class _Part(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """Unlike a Kubernetes object, it prints every field."""


class DeviceResult(_Part, frozen=True):
    # REQUEST, or REQUEST/ALTERNATIVE.
    request: str
    driver: str
    pool: str
    device: str
    # Of a share, what it takes of each capacity. Any other result lacks the key.
    consumed_capacity: dict[str, str] | msgspec.UnsetType = msgspec.UNSET


class PodResult(_Part, frozen=True):
    namespace: str
    name: str
    node: str | None
    state: PodState
    message: str
    # Those that it has, or had while it ran.
    devices: tuple[DeviceResult, ...] = ()


class PodSetResult(_Part, frozen=True):
    name: str
    count: int
    # Of one pod: in cores for cpu, and in bytes or units for the rest.
    requests: dict[str, int | float]


class WorkloadResult(_Part, frozen=True):
    # Such as Job, JobSet, PodGroup or Pod.
    kind: str
    namespace: str
    name: str
    # Empty if its LocalQueue does not exist.
    cluster_queue: str
    state: WorkloadState
    # These three are of its latest admission. Where pod sets differ in flavor, the flavors are joined by commas.
    flavors: dict[str, str]
    count: int
    admitted_at: float | None
    evictions: int
    message: str
    # Where each pod set that has a topology was last placed.
    topology: tuple[Spanned, ...]
    # As it asks for them, whatever it was given.
    pod_sets: list[PodSetResult]
    submitted_at: float
    # When it succeeded, failed or was deleted.
    finished_at: float | None

    @property
    def title(self) -> str:
        return typed_name(self.kind, self.name)


class PodsNotMade(_Part, frozen=True):
    """Pods that a ResourceQuota refused, and that are still lacking at the end."""

    namespace: str
    # Of their controller, or of the pod itself if it has none.
    kind: str
    name: str
    count: int
    message: str


class Usage(_Part, frozen=True):
    """In cores for cpu, and in bytes or units for the rest."""

    requested: int | float
    allocatable: int | float


class Waits(_Part, frozen=True):
    """From arrival to first admission. What came already running, or was never admitted, is left out."""

    median: float
    p95: float
    longest: float


class NeverStarted(_Part, frozen=True):
    """The workloads that were never admitted, and the longest that one waited until the end or until it was deleted."""

    workloads: int
    longest_wait_seconds: float | None


class QuotaUse(_Part, frozen=True):
    """In the units of `Usage`."""

    flavor: str
    resource: str
    nominal: int | float
    # Use over nominal quota, both summed over the queue's life. Borrowing can take it above 1.
    utilisation: float | None
    peak_borrowed: int | float
    borrowed_hours: float


class QueueResult(_Part, frozen=True):
    workloads: dict[str, int]
    wait_seconds: Waits | None
    quotas: list[QuotaUse]
    # By reason.
    evictions: dict[str, int]
    never_started: NeverStarted
    gpu_hours_lost: float
    # At the end, as `get queues` gives them.
    budgets: tuple[BudgetReport[float], ...] = ()
    fair_sharing: tuple[UsageReport, ...] = ()


class Summary(_Part, frozen=True):
    simulated_seconds: float
    # False if it was cut short while more could happen.
    at_rest: bool
    nodes: int
    pods: dict[str, int]
    workloads: dict[str, int]
    never_started: NeverStarted
    # The GPU time of evicted pods, whose work must be done again.
    gpu_hours_lost: float
    # By the pods that are on nodes at the end.
    resources: dict[str, Usage]
    # By ClusterQueue.
    queues: dict[str, QueueResult]


class Result(_Part, frozen=True):
    pods: list[PodResult]
    workloads: list[WorkloadResult]
    summary: Summary
    pods_not_made: list[PodsNotMade]
