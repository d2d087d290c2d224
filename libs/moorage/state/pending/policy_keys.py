"""Asks each queueOrder for its keys. While it fails for anyone in its queue, the whole queue has the default order."""

from collections.abc import Iterator, Mapping
from hashlib import blake2b

from msgspec.structs import replace

from moorage.events.facts import ClusterQueue
from moorage.model.notifications import PolicyFailed
from moorage.model.policy_views import LocalQueue
from moorage.state.pending.queues import local_queue_of
from moorage.state.pending.workload import PendingWorkload
from moorage.state.policy.guard import Comparable, Policies, PolicyError, comparable
from moorage.state.policy.views import view_of
from moorage.state.table import Index, Table


class Ranking:
    def __init__(self, policies: Policies, cluster_queues: Mapping[str, ClusterQueue]) -> None:
        self._chosen = policies.chosen
        self._cluster_queues = cluster_queues
        # By ClusterQueue: its workloads with their keys, and the failures by the id of a workload or a LocalQueue.
        self._keyed = Index[str, PendingWorkload]()
        self._failures = Index[str, PolicyFailed]()
        self._queue_of: dict[str, str] = {}
        self._touched: dict[str, None] = {}
        # The queues that have fallen back, and why.
        self.broken = Table[PolicyFailed]()

    @property
    def idle(self) -> bool:
        return not (self._chosen or self._queue_of)

    def rank(self, id: str, workload: PendingWorkload | None) -> PendingWorkload | None:
        self._forget(id)
        chosen = self._chosen.get(workload.cluster_queue) if workload else None
        if not (workload and chosen and chosen.queue_order) or workload.problem:
            return workload
        queue, view, turn = workload.cluster_queue, view_of(workload), workload.default_order
        self._queue_of[id] = queue
        try:
            key = chosen.queue_order.ask(queue, lambda policy: comparable(policy.sort_key(view)))
        except PolicyError as error:
            self._fail(queue, id, error)
            key = ()
        rule = self._cluster_queues[queue].spec.preemption.within_cluster_queue
        if rule == "LowerOrNewerEqualPriority" or workload.preemptions:
            # Its victims may depend on its age, so it can be refused for a twin only if that is no older.
            workload = replace(
                workload, class_key=blake2b(f"{workload.class_key}{key}".encode(), digest_size=16).hexdigest()
            )
        lane = local_queue_of(workload) if chosen.has_lanes else ""
        keyed = replace(workload, policy_key=(key, turn.queued_at, turn.arrival), ordered_local_queue=lane)
        self._keyed.add(queue, id, keyed)
        return workload if queue in self._failures else keyed

    def lane_key(self, id: str, cluster_queue: str, view: LocalQueue | None) -> Comparable | None:
        self._forget(id)
        if view is None or not (order := self._chosen[cluster_queue].queue_order):
            return None
        try:
            return order.ask(cluster_queue, lambda policy: comparable(policy.local_queue_key(view)))
        except PolicyError as error:
            self._fail(cluster_queue, id, error)
            return None

    def take_moved(self) -> Iterator[PendingWorkload]:
        """The workloads of the queues that have just fallen back, or recovered."""
        touched, self._touched = self._touched, {}
        for queue in touched:
            failure, was_broken = next(iter(self._failures.members(queue).values()), None), queue in self.broken
            if failure != self.broken.get(queue):
                self.broken.put(queue, failure)
            if bool(failure) != was_broken:
                for workload in self._keyed.members(queue).values():
                    yield replace(workload, policy_key=(), ordered_local_queue="") if failure else workload

    def _fail(self, queue: str, id: str, error: PolicyError) -> None:
        self._queue_of[id] = queue
        self._failures.add(queue, id, error.failure)
        self._touched[queue] = None

    def _forget(self, id: str) -> None:
        if queue := self._queue_of.pop(id, ""):
            self._keyed.discard(queue, id)
            if id in self._failures.members(queue):
                self._failures.discard(queue, id)
                self._touched[queue] = None
