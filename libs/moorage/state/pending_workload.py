"""A pending workload as the deciding services see it, and the keys by which they sort it. Lower keys go first."""

from collections.abc import Mapping
from math import inf
from types import MappingProxyType
from typing import Any, NamedTuple

from moorage.events.shape import Shape
from moorage.events.work import Plan
from moorage.kinds.workload import PodSet
from moorage.model.budgets import Budget
from moorage.model.meta import Struct, qualified


class DefaultSortKey(NamedTuple):
    """The queue order when no policy sets one: by priority in the queue, and then by age."""

    negated_priority: int
    queued_at: float
    arrival: int
    id: str


class NodeSortKey(NamedTuple):
    """The order in which workloads get nodes. All services use this one, so none can wait for another in a circle."""

    negated_pod_priority: float
    default: DefaultSortKey

    @property
    def id(self) -> str:
        return self.default.id


class QueueSortKey(NamedTuple):
    """The order within one queue. A queueOrder policy has a say only here, so it gains nothing over other queues."""

    policy_key: tuple[Any, ...]
    default: DefaultSortKey

    @property
    def id(self) -> str:
        return self.default.id


class Applied(NamedTuple):
    """One budget of the ClusterQueue or LocalQueue with the id `queue`."""

    queue: str
    budget: Budget

    @property
    def is_local(self) -> bool:
        return "/" in self.queue

    @property
    def title(self) -> str:
        budget, kind = self.budget, "LocalQueue" if self.is_local else "ClusterQueue"
        return f"the budget of {kind} {self.queue} ({budget.in_words(budget.size)} a {budget.period.lower()})"


class PendingWorkload(Struct, frozen=True):
    """What a workload asks for while it is not admitted. A pod in no queue is one too, until it has a node."""

    id: str
    name: str
    # Workloads with the same class key form an equivalence class, and one refusal answers for them all. It is their
    # quota key until nodes refuse them, and their node key or full key from then on. See `pending.equivalence`.
    class_key: str
    full_key: str
    pod_sets: tuple[PodSet, ...]
    node_order: NodeSortKey
    # Requests with the same owner reach the same scorer.
    owner: str
    attempt: int
    backing_off: bool
    # The offset from which it has been pending with this full key and this queue order.
    since: int = 0
    # Set if this is no workload, but the entry for the unplaced pods of the one with this id. See `pending.unplaced`.
    admitted: str = ""
    # The most seconds from its start until its pods have left.
    lasts: float = inf

    # The other fields are for a workload in a queue. This one is empty if its LocalQueue does not exist.
    cluster_queue: str = ""
    # The fewest pods that it can start with, or 0 if it needs them all.
    min_count: int = 0
    # The autoscaled flavors that did not provide nodes for it in time.
    timed_out: tuple[str, ...] = ()
    # Why it cannot be admitted whatever the quota, such as a missing WorkloadPriorityClass.
    problem: str = ""
    preemptions: int = 0
    # Only policies read these two: the labels that it has beside its pods', and its max-exec-time-seconds.
    own_labels: Mapping[str, str] = MappingProxyType({})
    max_seconds: int = 0
    # The sort key that its queue's queueOrder gave it.
    policy_key: tuple[Any, ...] = ()
    # The id of its LocalQueue if its queue orders those, or of its group if that orders the values of a label.
    ordered_local_queue: str = ""
    # The full key, less the pod labels that cannot help it to a node.
    node_key: str = ""
    # What each of its pods will add to the ResourceQuotas of its namespace, if they have yet to be made.
    pod_use: Mapping[tuple[str, str], int] = MappingProxyType({})
    # Set in a StrictFIFO queue. See `pending.lanes`.
    lane: str | None = None
    # The limit on its run time that its queue gives it, if it has none of its own.
    default_seconds: int = 0
    # As in its Attempt.
    gave_way: int = 0
    rests_until: float = 0.0
    # The budgets that it is under and, if there are any, the milliseconds for which they must cover it.
    budgets: tuple[Applied, ...] = ()
    runs_for: float = inf

    @property
    def resting(self) -> bool:
        return bool(self.rests_until)

    @property
    def grouped_by_quota(self) -> bool:
        """True while its class may also hold workloads that nodes would tell apart from it."""
        return self.class_key not in (self.node_key, self.full_key)

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys under which it can be refused, narrowest first. None is wider than its class key."""
        if self.class_key == self.full_key:
            return (self.full_key,)
        return tuple(dict.fromkeys(filter(None, (self.full_key, self.node_key, self.class_key))))

    def key_for_nodes(self, *, by_labels: bool) -> str:
        """The id of a refusal by nodes. `by_labels` says whether labels outside its node key may have had a part."""
        return self.full_key if by_labels or self.class_key == self.full_key else self.node_key or self.full_key

    @property
    def default_order(self) -> DefaultSortKey:
        return self.node_order.default

    @property
    def queue_order(self) -> QueueSortKey:
        return QueueSortKey(self.policy_key, self.node_order.default)

    @property
    def labels(self) -> Mapping[str, str]:
        return {**self.shape.labels, **self.own_labels}

    @property
    def shape(self) -> Shape:
        return self.pod_sets[0].shape

    @property
    def queued(self) -> bool:
        return bool(self.pod_sets[0].shape.local_queue)

    @property
    def local_queue_id(self) -> str:
        return qualified(self.shape.namespace, self.shape.local_queue)

    @property
    def priority(self) -> int:
        """Its priority in the queue, which may differ from that of its pods."""
        return -self.node_order.default.negated_priority

    @property
    def pod_priority(self) -> int:
        """The lowest among its pods."""
        return min(each.shape.priority for each in self.pod_sets)

    def takes(self, plan: Plan) -> bool:
        """True if the plan gives each of its pod sets a number of pods that it can start with."""
        return len(plan.shares) == len(self.pod_sets) and all(
            (self.min_count or pod_set.size) <= share.count <= pod_set.size
            for pod_set, share in zip(self.pod_sets, plan.shares, strict=True)
        )
