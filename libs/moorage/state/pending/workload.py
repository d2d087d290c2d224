"""Who waits."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from moorage.events.shape import Shape
from moorage.events.work import Plan
from moorage.model.meta import Struct


class DefaultSortKey(NamedTuple):
    """The default order of a queue. Lower goes first: by priority, then age."""

    negated_priority: int
    queued_at: float
    arrival: int
    id: str


class NodeSortKey(NamedTuple):
    """Its claim to room. Every service sorts alike, so that none waits on another in a circle."""

    negated_pod_priority: int
    turn: DefaultSortKey

    @property
    def id(self) -> str:
        return self.turn.id


class QueueSortKey(NamedTuple):
    """Its place in its queue. A queueOrder has no say in its Rank, and so gains nothing over other queues."""

    key: tuple[Any, ...]
    turn: DefaultSortKey

    @property
    def id(self) -> str:
        return self.turn.id


class PodSet(Struct, frozen=True):
    # For a pod group, that of its first member.
    shape: Shape
    size: int
    # Uids, unless the pods are yet to be made.
    pods: tuple[str, ...] = ()


class PendingWorkload(Struct, frozen=True):
    """A Job, a pod group or one pod, that Moorage has yet to start."""

    id: str
    name: str
    # Workloads with one digest are twins.
    class_key: str
    pod_sets: tuple[PodSet, ...]
    node_order: NodeSortKey
    # Requests with the same owner reach the same scorer.
    owner: str
    attempt: int
    backing_off: bool
    # The offset from which it has been waiting with this digest.
    since: int
    # The rest is for one in a queue. Empty if its LocalQueue does not exist.
    cluster_queue: str = ""
    # The fewest pods that a Job can start with, or 0 if it needs them all.
    min_count: int = 0
    timed_out: tuple[str, ...] = ()
    # Why it cannot be admitted whatever the quota, such as a missing WorkloadPriorityClass.
    problem: str = ""
    preemptions: int = 0
    # For policies: a Job's own labels, and its max-exec-time-seconds.
    job_labels: Mapping[str, str] = MappingProxyType({})
    max_seconds: int = 0
    # From its queueOrder. A lane is the id of its LocalQueue.
    policy_key: tuple[Any, ...] = ()
    ordered_local_queue: str = ""
    # Set while `digest` covers only what quota reads. See `twins`.
    finer_digest: str = ""

    @property
    def full_key(self) -> str:
        """The same for those that nodes cannot tell apart either."""
        return self.finer_digest or self.class_key

    @property
    def queue_order(self) -> QueueSortKey:
        return QueueSortKey(self.policy_key, self.default_order)

    @property
    def default_order(self) -> DefaultSortKey:
        return self.node_order.turn

    @property
    def labels(self) -> Mapping[str, str]:
        return {**self.shape.labels, **self.job_labels}

    @property
    def shape(self) -> Shape:
        return self.pod_sets[0].shape

    @property
    def queued(self) -> bool:
        return bool(self.pod_sets[0].shape.local_queue)

    @property
    def priority(self) -> int:
        """In its queue."""
        return -self.default_order.negated_priority

    def takes(self, plan: Plan) -> bool:
        """Whether the plan has a share of a possible size for each of its pod sets."""
        return len(plan.shares) == len(self.pod_sets) and all(
            (self.min_count or pod_set.size) <= share.count <= pod_set.size
            for pod_set, share in zip(self.pod_sets, plan.shares, strict=True)
        )
