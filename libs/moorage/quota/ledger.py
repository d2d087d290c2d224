"""Quota usage as the log records it, plus the plans that are assumed and not yet on the log."""

from collections.abc import Iterable, Mapping
from functools import partial
from math import inf
from typing import Any, NamedTuple

from moorage.events.admissions import usage_of
from moorage.events.decisions import Shortfall
from moorage.events.work import Plan
from moorage.model.queueing import Queueing
from moorage.quota.admission_filters import Filters, Wait
from moorage.quota.cohort_cache import CohortCache
from moorage.quota.cohort_tree import Charged, ChargeState, Queue, Tree, Trial, Usage
from moorage.quota.flavors.eligibility import Need, agree, closed, inactive, mismatch, needs_of
from moorage.quota.flavors.search import PlanDraft, PlanSearch, shares_of
from moorage.quota.flavors.shortfalls import shortfalls
from moorage.quota.preemption.base import preempts
from moorage.quota.preemption.classic import ClassicSearch
from moorage.quota.preemption.fair import FairSearch
from moorage.quota.preemption.policy import VictimOrders
from moorage.quota.status import queue_status, share_status
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting, is_reservation
from moorage.state.pending_workload import PendingWorkload
from moorage.state.table import Index

_PROTECTED = "a victimOrder protects work that it could preempt"


class Assignment(NamedTuple):
    """The plans that quota allows a workload. Fields that a Request also has mean the same there."""

    plans: tuple[Plan, ...]
    passed_over: tuple[tuple[str, str], ...]
    shortfalls: tuple[Shortfall, ...] | None
    # The draft of each plan, in the same order.
    drafts: tuple[PlanDraft, ...] = ()
    retry_at: float | None = None
    # Set if an admission filter refuses the workload. That refusal goes to the binder without a scorer.
    wait: Wait | None = None


class Ledger:
    """Answers questions about quota. Usage and queue specs are as of the last `sync`, plus the assumed plans."""

    def __init__(self, state: State, queueing: Queueing) -> None:
        self._state = state
        self._queueing = queueing
        self._queues = state.cluster_queues.follow()
        self._cohorts = state.cohorts.follow()
        self._admissions = state.admissions.follow()
        self._cache = CohortCache()
        self._filters = Filters(state)
        self._orders = VictimOrders(state)
        self._victim_search = partial(FairSearch if queueing.fair_sharing else ClassicSearch, queueing, self._orders)
        self._now = 0.0
        self._assumed: dict[str, Plan] = {}
        self._assumed_workloads: dict[str, PendingWorkload] = {}
        # By victim, the workloads whose assumed plans would evict it.
        self._preemptors = Index[str, None]()
        # By ClusterQueue, the admissions that still wait for their victims to leave.
        self._reservations = Index[str, Charged]()

    def sync(self, now: float = 0.0) -> None:
        """Catches up with the State. `now` is only passed on to policies."""
        self._now = now
        self._filters.sync()
        self._orders.sync(now)
        for name in self._cohorts.take():
            cohort = self._state.cohorts.get(name)
            self._cache.set_cohort(name, cohort.spec if cohort else None)
        for name in self._queues.take():
            queue = self._state.cluster_queues.get(name)
            self._cache.set_queue(name, queue.spec if queue else None)
        for id in self._admissions.take():
            self._refresh(id)
        self._cache.prune()

    def assume(self, workload: PendingWorkload, plan: Plan) -> None:
        """Charges the plan and counts its victims as evicting, until `forget` or until the log has the admission."""
        id = workload.id
        self.forget(id)
        if id in self._state.admissions:
            return
        if id in self._cache.charges:
            # The workload's previous admission was deleted after the last sync, and is still charged.
            self._refresh(id)
        self._assumed[id], self._assumed_workloads[id] = plan, workload
        self._cache.charge(Charged(0, 0.0, id, plan.cluster_queue, 0.0, _usage(workload, plan), 0, ChargeState.ASSUMED))
        for victim in plan.victims:
            self._preemptors.add(victim, id, None)
            self._refresh(victim)

    def forget(self, id: str) -> None:
        if plan := self._assumed.pop(id, None):
            del self._assumed_workloads[id]
            self._cache.discharge(id)
            for victim in plan.victims:
                self._preemptors.discard(victim, id)
                self._refresh(victim)

    def queue(self, name: str) -> Queue:
        return self._cache.queue(name)

    def wait(self, workload: PendingWorkload) -> Wait | None:
        """Why an admission filter refuses the workload, if one does. Assumed workloads count as admitted."""
        return self._filters.wait(workload, self._assumed_workloads.values(), self._now)

    def orders_tenants(self, cluster_queue: str) -> bool:
        """Whether a tenantOrder policy applies anywhere in the queue's cohort tree."""
        queue = self.queue(cluster_queue)
        return queue.parent is not None and (queue.tree.orders_tenants or self._queueing.tenant_order is not None)

    def choice(self, workload: PendingWorkload) -> PlanSearch | None:
        """The search behind `plans_for`, for callers that need only drafts. None if the workload is barred outright."""
        queue = self.queue(workload.cluster_queue)
        if closed(self._state, workload, queue) or self.wait(workload):
            return None
        return PlanSearch(self._state, queue, workload, self._queueing, self._victim_search)

    def plans_for(self, workload: PendingWorkload) -> Assignment:
        """Every plan that quota allows the workload, best first, and why the other flavors have none."""
        queue = self.queue(workload.cluster_queue)
        if reason := closed(self._state, workload, queue):
            return Assignment((), (("", reason),), None)
        if wait := self.wait(workload):
            return Assignment((), (("", wait.message),), None, wait=wait)
        self._orders.protected_until = None
        search = PlanSearch(self._state, queue, workload, self._queueing, self._victim_search)
        plans, passed_over = tuple(self._plan(search, draft) for draft in search.drafts), search.passed_over()
        until = self._orders.protected_until
        retry_at = None if until == inf else until
        if until is not None:
            passed_over += (("", _PROTECTED if until == inf else f"{_PROTECTED}, for now"),)
        return Assignment(plans, passed_over, shortfalls(search), tuple(search.drafts), retry_at)

    def allows(self, workload: PendingWorkload, plan: Plan) -> bool:
        """Whether a plan can be committed now. The plan comes from a work topic, so it may be stale or malformed."""
        queue = self.queue(workload.cluster_queue)
        if closed(self._state, workload, queue) or not self._suits(workload, queue, plan) or self.wait(workload):
            return False
        usage, tree = _usage(workload, plan), queue.tree
        if not plan.victims and workload.id not in self._assumed:
            return queue.fits(usage)
        charges = [self._cache.charges[id] for id in dict.fromkeys(plan.victims) if id in self._cache.charges]
        victims = [each for each in charges if each.state is ChargeState.ADMITTED]
        if any(victim.queue not in tree.queues for victim in victims):
            return False
        # The plan must fit once its own victims have gone. Policy must then allow the new evictions, judged as the
        # search judged them: with every workload that is already evicting taken out.
        with Trial(tree, self._assumed_in(tree, [workload.id])):
            with Trial(tree, [*victims, *(each for each in charges if each.id in tree.evicting)]):
                if not queue.fits(usage):
                    return False
            with Trial(tree, tree.evicting.values()):
                return not victims or self._victim_search(queue, workload, usage).permits(victims)

    def status(self, kind: str, name: str) -> dict[str, Any]:
        """The quota fields in the status of a ClusterQueue or a Cohort. Assumed plans are left out."""
        node = self.queue(name) if kind == "ClusterQueue" else self._cache.cohort(name)
        member = next((each for each in node.walk() if isinstance(each, Queue)), None) if node else None
        if member is None:
            return share_status(node)
        with Trial(member.tree, self._assumed_in(member.tree, self._assumed)):
            reservations = self._reservations.members(name).values()
            return queue_status(member, reservations) if node is member else share_status(node)

    def inactive(self, cluster_queue: str) -> tuple[str, str] | None:
        """The reason and message of the queue's Active condition, when that is false."""
        return inactive(self._state, self.queue(cluster_queue))

    def infer(self, workload: PendingWorkload, node_labels: Mapping[str, str]) -> Plan | None:
        """Guesses the plan of a workload that is already running, from its node selector or its node's labels.

        Resources that its queue does not cover go uncharged. Returns None if the queue is missing, or if the labels
        rule out every flavor of a resource group.
        """
        if workload.cluster_queue not in self._state.cluster_queues:
            return None
        queue = self.queue(workload.cluster_queue)
        needs, counts = needs_of(workload, queue), tuple(pod_set.size for pod_set in workload.pod_sets)
        flavors = tuple(self._likeliest(queue, need, counts[need.pod_set], node_labels) for need in needs)
        return Plan(queue.name, shares_of(needs, flavors, counts)) if all(flavors) else None

    def _likeliest(self, queue: Queue, need: Need, count: int, labels: Mapping[str, str]) -> str:
        """The flavor that best explains `labels`, or "" if every flavor contradicts them.

        Flavors whose node labels are all present come first, then those with more labels, then those with quota left.
        """
        ranks = {}
        for name in (flavor.name for flavor in need.flavors if flavor.name in self._state.flavors):
            own = self._state.flavors[name].spec.node_labels
            if all(labels.get(key, value) == value for key, value in own.items()):
                ranks[name] = not own.keys() <= labels.keys(), -len(own), not queue.fits(need.usage(name, count))
        return min(ranks, key=ranks.__getitem__, default="")

    def _refresh(self, id: str) -> None:
        """Updates one workload's charge to match the log. An admission on the log replaces an assumed plan."""
        if old := self._cache.charges.get(id):
            self._reservations.discard(old.queue, id)
        admission = self._state.admissions.get(id)
        if admission is None:
            if old and id not in self._assumed:
                self._cache.discharge(id)
            return
        self.forget(id)
        usage = {key: value for key, value in usage_of(admission.grants).items() if value}
        state = ChargeState.EVICTING if is_evicting(admission) or id in self._preemptors else ChargeState.ADMITTED
        queue, preemptions = admission.cluster_queue, admission.preemptions
        charged = Charged(admission.priority, -admission.at, id, queue, admission.queued_at, usage, preemptions, state)
        self._cache.charge(charged)
        if is_reservation(admission):
            self._reservations.add(queue, id, charged)

    def _assumed_in(self, tree: Tree, ids: Iterable[str]) -> list[Charged]:
        """The charges of those of `ids` that are assumed in this tree."""
        charges = (self._cache.charges[id] for id in ids if id in self._assumed)
        return [each for each in charges if each.queue in tree.queues]

    def _plan(self, search: PlanSearch, draft: PlanDraft) -> Plan:
        """Turns a draft into a plan, and adds the candidates that the scorer may evict if nodes are short."""
        queue, evicting = search.queue, search.queue.tree.evicting
        candidates = []
        if preempts(queue):
            with Trial(queue.tree, evicting.values()):
                victims = [victim for victim in draft.victims if victim.id not in evicting]
                candidates = self._victim_search(queue, search.workload, draft.usage).candidates(victims)
        shares = shares_of(search.needs, draft.flavors, draft.counts)
        return Plan(queue.name, shares, tuple(each.id for each in draft.victims), tuple(c.id for c in candidates))

    def _suits(self, workload: PendingWorkload, queue: Queue, plan: Plan) -> bool:
        """Whether the plan is well formed for this workload and queue, whatever quota is in use."""
        if plan.cluster_queue != queue.name or not workload.takes(plan):
            return False
        needs, flavors = needs_of(workload, queue), []
        for need in needs:
            name = plan.shares[need.pod_set].flavors.get(next(iter(need.charge)), "")
            if not any(flavor.name == name for flavor in need.flavors):
                return False
            if mismatch(self._state.flavors[name].spec, workload.pod_sets[need.pod_set].shape):
                return False
            flavors.append(name)
        if plan.shares != shares_of(needs, tuple(flavors), tuple(share.count for share in plan.shares)):
            return False
        return all(agree(self._state, share.flavors.values()) for share in plan.shares)


def _usage(workload: PendingWorkload, plan: Plan) -> Usage:
    """The nonzero part of `usage_of(grants(...))`. Building the grants, with labels and prices, is much slower."""
    usage: Usage = {}
    for pod_set, share in zip(workload.pod_sets, plan.shares, strict=True):
        for resource, flavor in share.flavors.items():
            if value := share.count * (1 if resource == "pods" else pod_set.shape.charge.get(resource, 0)):
                usage[flavor, resource] = usage.get((flavor, resource), 0) + value
    return usage
