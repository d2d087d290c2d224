"""Runs a queue's admission filters. What a filter reads is recorded, since a change to that clears its refusal."""

from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.decisions import Help, OverBudget, Refusal
from moorage.model.extension_points import AdmissionFilter
from moorage.model.policy_views import Demand, Running
from moorage.model.quantity import Amounts
from moorage.model.selectors import ANY_LABEL, Selector, having
from moorage.quota.discretion import Shown, others_in, without_others
from moorage.state.fold import State
from moorage.state.occupancy import Occupant
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import Nonsense, PolicyError, described, encodable
from moorage.state.policy.views import as_running, demand_of

_MAX_REASON = 1024
# A refusal watches the labels that its filter read. Beyond this many, it watches every workload of the queue.
_MAX_WATCHES = 32


class Wait(NamedTuple):
    """An admission filter's reason to wait, and the changes that could end the wait."""

    message: str
    helped_by: tuple[Help, ...] = ("queues",)
    watches: tuple[Selector, ...] = ()
    # Set if the reason is no filter's, but a ResourceQuota's.
    resource_quota: bool = False
    # Set if it is a budget's.
    over_budget: OverBudget | None = None

    def refusal(self, workload: PendingWorkload, offset: int) -> Refusal:
        return Refusal(
            id=workload.class_key,
            judged_at=offset,
            reason="WaitingForQuota",
            message=self.message,
            helped_by=self.helped_by,
            watches=self.watches,
            keys=(),
            resource_quota=self.resource_quota,
            over_budget=self.over_budget,
            cluster_queue=workload.cluster_queue,
        )


class _Totals:
    """The allocatable resources of all nodes that are not cordoned, and the requests of their occupants."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._feeds = state.nodes.follow(), state.occupants.follow()
        self._nodes: dict[str, Amounts] = {}
        self._occupants: dict[str, Occupant] = {}
        self.capacity = Counter[str]()
        self.used = Counter[str]()
        self.sync()

    def sync(self) -> None:
        state = self._state
        names, ids = (feed.take() for feed in self._feeds)
        for name in names:
            node, old = state.nodes.get(name), self._nodes.pop(name, None)
            self.capacity.subtract(old or {})
            if node and not node.cordoned:
                self._nodes[name] = node.allocatable
                self.capacity.update(node.allocatable)
            # If the node has just begun or ceased to count, so have its occupants.
            if (old is None) == (name in self._nodes):
                ids |= dict.fromkeys(state.node_occupants.members(name))
        for id in ids:
            if before := self._occupants.pop(id, None):
                self.used.subtract(before.shape.requests | {"pods": 1})
            if (occupant := state.occupants.get(id)) and occupant.node in self._nodes:
                self._occupants[id] = occupant
                self.used.update(occupant.shape.requests | {"pods": 1})


class Filters:
    def __init__(self, state: State) -> None:
        self._state = state
        # Tracking totals costs time on every change, so it starts only when a filter first asks for them.
        self._totals: _Totals | None = None

    def sync(self) -> None:
        if self._totals:
            self._totals.sync()

    def totals(self) -> _Totals:
        self._totals = self._totals or _Totals(self._state)
        return self._totals

    def wait(self, workload: PendingWorkload, assumed: Collection[PendingWorkload], now: float) -> Wait | None:
        """The first filter's reason for the workload to wait, if any. Workloads in `assumed` count as admitted."""
        queue = workload.cluster_queue
        chosen = self._state.policies.chosen.get(queue)
        for each in chosen.filters if chosen else ():
            others = [other for other in assumed if other.id != workload.id]
            cluster = _Cluster(self._state, self, queue, others, now)
            demand = demand_of(workload, each.label_keys)
            try:
                reason = each.ask(queue, partial(_reason, demand, cluster))
            except PolicyError as error:
                # The error may quote anything that the filter saw, and the ClusterQueue's status has all of it.
                private = others_in(cluster._shown, demand)
                failure = replace(error.failure, message=f"see the status of ClusterQueue {queue}")
                return cluster._wait(described(failure) if private else str(error))
            if reason:
                reason = without_others(reason, demand, cluster._shown)[:_MAX_REASON]
                return cluster._wait(f"{each.name}: {reason}")
        return None


class _Cluster:
    """The `Cluster` view for one call to one filter. It records what the filter reads."""

    def __init__(self, state: State, filters: Filters, queue: str, assumed: list[PendingWorkload], now: float) -> None:
        self._labelled = state.policy_inputs.labelled
        self._filters = filters
        self._queue = queue
        self._assumed = assumed
        self._now = now
        self._labels_read: dict[tuple[str, str], None] = {}
        self._nodes_read = False
        self._shown: list[Shown] = []

    def running(self, label: str | None = None, value: str = "") -> Collection[Running]:
        if not (isinstance(label, str | None) and isinstance(value, str)):
            raise TypeError("a label and its value are strings")
        wanted = (label, value) if label else ANY_LABEL
        self._labels_read[wanted] = None
        ours = (each for each in self._assumed if each.cluster_queue == self._queue)
        assumed = (as_running(each, self._now) for each in ours if not label or each.labels.get(label) == value)
        self._shown.append(Shown((*self._labelled.members((self._queue, wanted)).values(), *assumed)))
        return self._shown[-1]

    def capacity(self, resource: str) -> int:
        self._nodes_read = True
        return self._filters.totals().capacity[resource]

    def free(self, resource: str) -> int:
        pod_sets = (pod_set for each in self._assumed for pod_set in each.pod_sets)
        assumed = (each.size * (1 if resource == "pods" else each.shape.requests.get(resource, 0)) for each in pod_sets)
        return self.capacity(resource) - self._filters.totals().used[resource] - sum(assumed)

    def _wait(self, message: str) -> Wait:
        read = self._labels_read
        everyone = ANY_LABEL in read or len(read) > _MAX_WATCHES
        watches = ((),) if everyone else tuple(having({encodable(key): encodable(value)}) for key, value in read)
        helped_by: list[Help] = ["queues", "running"] if read else ["queues"]
        # The deletion of a node is reported as a change to "peers".
        helped_by += ("nodes", "peers", "room") if self._nodes_read else ()
        return Wait(message, tuple(helped_by), watches)


def _reason(demand: Demand, cluster: _Cluster, policy: AdmissionFilter) -> str:
    reason = policy.reason_to_wait(demand, cluster)
    if not isinstance(reason, str | None):
        raise Nonsense(f"expected a string or None, got {type(reason).__name__}")
    return encodable(reason or "")
