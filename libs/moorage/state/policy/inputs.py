"""Keeps what policies read up to date: the admitted workloads of their queues, and the usage of each LocalQueue.

Only queues that have a policy are indexed, so other queues pay nothing for this.
"""

from collections import Counter
from collections.abc import Callable
from types import MappingProxyType
from typing import Protocol

from moorage.events.accounts import consumer
from moorage.events.admissions import Grant, usage_of
from moorage.events.facts import LocalQueue
from moorage.model import policy_views
from moorage.model.meta import qualified
from moorage.model.policy_views import Running
from moorage.model.quantity import parse_quantity
from moorage.model.selectors import ANY_LABEL
from moorage.state.facts import Facts
from moorage.state.policy.decay import decayed_usage, weighted_usage
from moorage.state.policy.guard import Policies
from moorage.state.policy.views import quota_of, running_view
from moorage.state.refusals.tracker import Change
from moorage.state.table import Index


class Ordering(Protocol):
    """The index of pending workloads, which is told when its order may have changed."""

    def put_local_queue(self, id: str, cluster_queue: str, view: policy_views.LocalQueue | None) -> None: ...

    def rekey_groups(self, cause: str) -> None: ...


class PolicyInputs:
    def __init__(
        self,
        facts: Facts,
        policies: Policies,
        pending: Ordering,
        notice: Callable[[Change], None],
    ) -> None:
        self._facts = facts
        self._policies = policies
        self._pending = pending
        self._notice = notice
        self._admitted: dict[str, tuple[Running, tuple[Grant, ...]]] = {}
        # By ClusterQueue and label. Each workload is also listed under ANY_LABEL.
        self.labelled = Index[tuple[str, tuple[str, str]], Running]()
        # By ClusterQueue and LocalQueue: the amount of each resource, and under "" the number of workloads.
        self._usage: dict[tuple[str, str], Counter[str]] = {}
        # By ClusterQueue, the ids of its `Consumed` facts.
        self.consumers = Index[str, None]()

    def cluster_queue_changed(self, name: str) -> None:
        facts, chosen = self._facts, self._policies.chosen
        had_policies = name in chosen
        self._policies.refresh(name, facts.cluster_queues.get(name))
        if had_policies != (name in chosen):
            for id in [id for id, admission in facts.admissions.items() if admission.cluster_queue == name]:
                self.workload_changed(id)
        if had_policies or name in chosen:
            for id in [id for id, local in facts.local_queues.items() if local.spec.cluster_queue == name]:
                self.local_queue_changed(id)
            self._pending.rekey_groups(name)

    def consumed_changed(self, id: str) -> None:
        queue, _, group = id.partition("|")
        if id in self._facts.consumed:
            self.consumers.add(queue, id, None)
        else:
            self.consumers.discard(queue, id)
        self._usage_changed(queue, group)

    def sampled(self, queue: str) -> None:
        for id in self.consumers.members(queue):
            self._usage_changed(queue, id.partition("|")[2])

    def _usage_changed(self, queue: str, group: str) -> None:
        if "=" in group:
            self._pending.rekey_groups(consumer(queue, group))
        else:
            self.local_queue_changed(group)

    def workload_changed(self, id: str) -> None:
        admission, old, new = self._facts.admissions.get(id), self._admitted.pop(id, None), None
        if admission and admission.cluster_queue in self._policies.chosen:
            new = self._admitted[id] = running_view(self._facts, id), admission.grants
        changed = [(*entry, sign) for entry, sign in ((old, -1), (new, 1)) if entry and old != new]
        for view, grants, sign in changed:
            self._count(id, view, grants, sign)
            self._notice(Change("running", cluster_queue=view.cluster_queue, labels=view.labels))
        for local_queue in dict.fromkeys(qualified(view.namespace, view.local_queue) for view, _, _ in changed):
            self.local_queue_changed(local_queue)

    def local_queue_changed(self, id: str) -> None:
        local = self._facts.local_queues.get(id)
        queue = local.spec.cluster_queue if local else ""
        chosen = self._policies.chosen.get(queue)
        self._pending.put_local_queue(
            id, queue, self._view(local) if local and chosen and chosen.orders_local_queues else None
        )

    def _count(self, id: str, view: Running, grants: tuple[Grant, ...], sign: int) -> None:
        for label in (*view.labels.items(), ANY_LABEL):
            if sign > 0:
                self.labelled.add((view.cluster_queue, label), id, view)
            else:
                self.labelled.discard((view.cluster_queue, label), id)
        key = view.cluster_queue, qualified(view.namespace, view.local_queue)
        usage = self._usage.setdefault(key, Counter())
        usage[""] += sign
        for (_, resource), used in usage_of(grants).items():
            usage[resource] += sign * used
        if not usage[""]:
            del self._usage[key]

    def _view(self, local: LocalQueue) -> policy_views.LocalQueue:
        name = local.spec.cluster_queue
        usage, decayed = self._usage.get((name, local.id), Counter()), decayed_usage(self._facts, name, local.id)
        namespace, _, own_name = local.id.partition("/")
        return policy_views.LocalQueue(
            namespace=namespace,
            name=own_name,
            weight=float(parse_quantity(local.spec.fair_sharing.weight)),
            running=usage[""],
            usage=MappingProxyType({resource: used for resource, used in sorted(usage.items()) if resource and used}),
            quota=quota_of(self._facts, name),
            last_turn=self._facts.last_turn(local.id),
            decayed_usage=MappingProxyType(decayed),
            weighted_usage=weighted_usage(self._facts, name, decayed),
        )
