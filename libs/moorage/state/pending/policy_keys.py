"""Asks each queueOrder policy for its sort keys.

Keys from a policy cannot be compared with default ones. So while a policy fails for any workload or LocalQueue, its
whole ClusterQueue falls back to the default order.

Where the values of a label are ordered, a *group* takes the place of a LocalQueue in the queue order. It is the pending
work with one value, within one LocalQueue if those are ordered too.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.accounts import consumer
from moorage.events.shape import hash_of
from moorage.model.extension_points import OrdersLocalQueues
from moorage.model.notifications import PolicyFailed
from moorage.model.policy_views import LocalQueue
from moorage.state.facts import Facts
from moorage.state.pending.equivalence import victims_go_by_age
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.decay import fair_share, label_group
from moorage.state.policy.guard import Comparable, Policies, PolicyError, comparable
from moorage.state.policy.views import label_value_view, view_of
from moorage.state.table import Index, Table


class Group(NamedTuple):
    cluster_queue: str
    # Empty unless LocalQueues are ordered too.
    local_queue: str
    # LABEL=VALUE.
    value: str

    @property
    def id(self) -> str:
        return "|".join(self)

    @property
    def causes(self) -> tuple[str, ...]:
        """The ids of what its key depends on: its queues, and its decayed usage."""
        return self.cluster_queue, self.local_queue, consumer(self.cluster_queue, self.value)


class PolicyKeys:
    def __init__(self, policies: Policies, facts: Facts) -> None:
        self._facts = facts
        self._chosen = policies.chosen
        self._cluster_queues = facts.cluster_queues
        self._refusals = facts.refusals
        self._attempts = facts.attempts
        # Both are by ClusterQueue: its workloads with their keys, and its failures by workload or LocalQueue.
        self._keyed = Index[str, PendingWorkload]()
        self._failures = Index[str, PolicyFailed]()
        self._queue_of: dict[str, str] = {}
        # The queues whose failures have changed since `take_reordered`.
        self._touched: dict[str, None] = {}
        # The queues that have fallen back to the default order, and why.
        self.broken = Table[PolicyFailed]()
        # The workloads of each group that has any, the group of each workload, and the groups that have come or gone.
        self.groups = Index[Group, None]()
        self._group_of: dict[str, Group] = {}
        self._regrouped: dict[Group, None] = {}

    @property
    def idle(self) -> bool:
        """True in the usual case that no queue has a policy, so that the fold can skip all this."""
        return not (self._chosen or self._queue_of)

    def with_key(self, id: str, workload: PendingWorkload | None) -> PendingWorkload | None:
        """The workload with the key that its queue's policy gives it. None says that it is no longer pending."""
        self._forget(id)
        chosen = self._chosen.get(workload.cluster_queue) if workload else None
        if not (workload and chosen and (chosen.queue_order or chosen.by_usage)) or workload.problem:
            return workload
        queue, order, default = workload.cluster_queue, chosen.queue_order, workload.default_order
        self._queue_of[id] = queue
        try:
            view = view_of(workload)
            key = (
                order.ask(queue, lambda policy: comparable(policy.sort_key(view)))
                if order
                else comparable(-view.priority)
            )
        except PolicyError as error:
            self._fail(queue, id, error)
            key = ()
        # A preemptor whose victims overstayed stays first. Otherwise the policy could give their room to work that it
        # would have to preempt again, for ever.
        rank = not ((attempt := self._attempts.get(id)) and attempt.had_turn), key
        if victims_go_by_age(self._cluster_queues[queue], workload.preemptions):
            # The first of a class is refused for all the others, so it must be the oldest, which has the most possible
            # victims. That holds only among workloads with the same key, so the key splits the class.
            node_key, full_key = (hash_of((each, str(rank))) for each in (workload.node_key, workload.full_key))
            class_key = full_key if full_key in self._refusals else node_key
            workload = replace(workload, class_key=class_key, node_key=node_key, full_key=full_key)
        local = workload.local_queue_id if chosen.orders_local_queues else ""
        if chosen.shared_label:
            group = self._group_of[id] = Group(queue, local, label_group(chosen.shared_label, workload.labels))
            self.groups.add(group, id, None)
            self._regrouped[group], local = None, group.id
        keyed = replace(workload, policy_key=(*rank, default.queued_at, default.arrival), ordered_local_queue=local)
        self._keyed.add(queue, id, keyed)
        return workload if queue in self._failures else keyed

    def local_queue_key(self, id: str, cluster_queue: str, view: LocalQueue | None) -> Comparable | None:
        self._forget(id)
        if view is None:
            return None
        chosen, key = self._chosen[cluster_queue], comparable(0)
        try:
            if (order := chosen.queue_order) and order.can(OrdersLocalQueues):
                key = order.ask(cluster_queue, lambda policy: comparable(policy.local_queue_key(view)))
        except PolicyError as error:
            self._fail(cluster_queue, id, error)
            return None
        return _in_turn(comparable(fair_share(self._facts, cluster_queue, id)), key) if chosen.by_usage else key

    def group_key(self, group: Group, of_local_queue: Comparable) -> Comparable | None:
        """None for a group that has gone, or whose queue no longer orders its label."""
        self._forget(group.id)
        queue, chosen = group.cluster_queue, self._chosen.get(group.cluster_queue)
        if not (group in self.groups and chosen and chosen.queue_order and chosen.shared_label):
            return None
        view = label_value_view(self._facts, queue, group.value)
        try:
            key = chosen.queue_order.ask(queue, lambda policy: comparable(policy.label_value_key(view)))
        except PolicyError as error:
            self._fail(queue, group.id, error)
            return None
        return _in_turn(of_local_queue, key)

    def take_regrouped(self) -> dict[Group, None]:
        regrouped, self._regrouped = self._regrouped, {}
        return regrouped

    def take_reordered(self) -> Iterator[PendingWorkload]:
        """The workloads of the queues that have just fallen back or recovered, with the keys that they now have."""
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
        if group := self._group_of.pop(id, None):
            self.groups.discard(group, id)
            self._regrouped[group] = None
        if queue := self._queue_of.pop(id, ""):
            self._keyed.discard(queue, id)
            if id in self._failures.members(queue):
                self._failures.discard(queue, id)
                self._touched[queue] = None


def _in_turn(first: Comparable, second: Comparable) -> Comparable:
    """A key that compares by one and then by the other. It has the form that `comparable` gives a tuple."""
    return 2, (first, second)
