"""Quota usage as the log records it, plus the plans that are assumed and not yet on the log."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import inf
from typing import Any, NamedTuple

from msgspec.structs import replace

from moorage.events.admissions import usage_of
from moorage.events.decisions import OverBudget, Shortfall
from moorage.events.devices import cost_in, shared_costs
from moorage.events.work import Plan
from moorage.model.queueing import Queueing
from moorage.quota.admission_filters import Filters, Wait
from moorage.quota.budgets.balances import Balances
from moorage.quota.cohort_cache import CohortCache
from moorage.quota.cohort_tree import Charged, ChargeState, Queue, Trial, Usage
from moorage.quota.flavors.eligibility import agree, closed, inactive, needs_of
from moorage.quota.flavors.search import PlanDraft, PlanSearch, shares_of
from moorage.quota.flavors.shortfalls import shortfalls
from moorage.quota.namespaces.room import NamespaceRoom
from moorage.quota.preemption.base import outranks_in_queue
from moorage.quota.preemption.classic import ClassicRules
from moorage.quota.preemption.fair import FairRules
from moorage.quota.preemption.policy import VictimOrders
from moorage.quota.preemption.victim_set import VictimSet
from moorage.quota.reservations import evictions_awaited, in_the_way
from moorage.quota.status import queue_status, share_status
from moorage.quota.steps import RAN_OUT
from moorage.state.fold import State
from moorage.state.lifecycle import has_victims, is_evicting
from moorage.state.needs import Need, mismatch
from moorage.state.pending_workload import PendingWorkload
from moorage.state.table import Index


class Assignment(NamedTuple):
    """The plans that quota allows a workload. Fields that a Request also has mean the same there."""

    plans: tuple[Plan, ...]
    passed_over: tuple[tuple[str, str], ...]
    shortfalls: tuple[Shortfall, ...] | None
    # The draft of each plan, in the same order.
    drafts: tuple[PlanDraft, ...] = ()
    retry_at: float | None = None
    # Set if a filter, a ResourceQuota or a budget stops the workload. That refusal goes to the binder without a scorer.
    wait: Wait | None = None
    over_budget: OverBudget | None = None

    def narrowed(self, drafts: list[PlanDraft]) -> "Assignment":
        """With only the plans of these drafts, in their order and with their victims."""
        kept, allowed = ([(each.flavors, each.counts, each.victims) for each in some] for some in (drafts, self.drafts))
        if kept == allowed:
            return self
        by_choice = {each[:2]: plan for each, plan in zip(allowed, self.plans, strict=True)}
        plans = (replace(by_choice[each[:2]], victims=tuple(victim.id for victim in each[2])) for each in kept)
        return self._replace(plans=tuple(plans), drafts=tuple(drafts))


class Ledger:
    """Answers questions about quota. Usage and queue specs are as of the last `sync`, plus the assumed plans."""

    def __init__(self, state: State, queueing: Queueing) -> None:
        self._state = state
        self._queueing = queueing
        self._queues = state.cluster_queues.follow()
        self._cohorts = state.cohorts.follow()
        self._admissions = state.charges.follow()
        self._cache = CohortCache()
        self.namespaces = NamespaceRoom(state, self._cache)
        self.budgets = Balances(state)
        self._filters = Filters(state)
        self._orders = VictimOrders(state)
        self._rules = partial(FairRules if queueing.fair_sharing else ClassicRules, queueing, self._orders)
        self._now = 0.0
        self._assumed: dict[str, Plan] = {}
        self._assumed_workloads: dict[str, PendingWorkload] = {}
        # By victim, the workloads whose assumed plans would evict it.
        self._preemptors = Index[str, None]()

    def sync(self, now: float = 0.0) -> None:
        """Catches up with the State. `now` is for policies and budgets."""
        self._now = now
        self.budgets.sync(now)
        self._filters.sync()
        self.namespaces.usage.sync()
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
        self.namespaces.assume(workload, plan)
        usage, reserved = usage_by(workload, plan), bool(plan.victims)
        if workload.budgets:
            self.budgets.assume(workload, usage)
        self._cache.charge(Charged(0, 0.0, id, plan.cluster_queue, 0.0, usage, 0, ChargeState.ASSUMED, reserved))
        for victim in plan.victims:
            self._preemptors.add(victim, id, None)
            self._refresh(victim)

    def forget(self, id: str) -> None:
        if plan := self._assumed.pop(id, None):
            del self._assumed_workloads[id]
            self.namespaces.forget(id)
            self.budgets.forget(id)
            self._cache.discharge(id)
            for victim in plan.victims:
                self._preemptors.discard(victim, id)
                self._refresh(victim)

    def queue(self, name: str) -> Queue:
        return self._cache.queue(name)

    def wait(self, workload: PendingWorkload) -> Wait | None:
        """Why a ResourceQuota, a budget or an admission filter stops the workload. Assumed plans count as admitted."""
        return (
            self.namespaces.wait(workload)
            or self.budgets.wait(workload)
            or self._filters.wait(workload, self._assumed_workloads.values(), self._now)
        )

    def orders_tenants(self, cluster_queue: str) -> bool:
        """Whether a tenantOrder policy applies anywhere in the queue's cohort tree."""
        queue = self.queue(cluster_queue)
        return queue.parent is not None and (queue.tree.orders_tenants or self._queueing.tenant_order is not None)

    def choice(self, workload: PendingWorkload) -> PlanSearch | None:
        """The search behind `plans_for`, for callers that need only drafts. None if the workload is barred outright."""
        queue = self.queue(workload.cluster_queue)
        if closed(self._state, workload, queue) or self.wait(workload):
            return None
        return self._search(workload, queue)

    def plans_for(self, workload: PendingWorkload) -> Assignment:
        """Every plan that quota allows the workload, best first, and why the other flavors have none."""
        queue = self.queue(workload.cluster_queue)
        if reason := closed(self._state, workload, queue):
            return Assignment((), (("", reason),), None)
        if wait := self.wait(workload):
            return Assignment((), (("", wait.message),), None, wait=wait)
        self.take_protection()
        search = self._search(workload, queue)
        plans = tuple(
            Plan(queue.name, shares_of(search.needs, each.flavors, each.counts), tuple(v.id for v in each.victims))
            for each in search.drafts
        )
        until, passed_over = self.take_protection(), search.passed_over()
        passed_over += protection_notes(until)
        if not plans and self.namespaces.is_in_doubt(workload):
            passed_over += (("", self.namespaces.reason(workload)),)
        passed_over += (RAN_OUT,) if search.gave_up else ()
        retry_at, drafts = None if until == inf else until, tuple(search.drafts)
        return Assignment(plans, passed_over, shortfalls(search), drafts, retry_at, over_budget=search.over_budget())

    def offers(self, workload: PendingWorkload, plan: Plan) -> bool:
        """Whether the workload could have the plan if quota were free. A plan may be stale, or even malformed."""
        queue = self.queue(workload.cluster_queue)
        if closed(self._state, workload, queue) or not self._suits(workload, queue, plan) or self.wait(workload):
            return False
        return not workload.budgets or self.budgets.covers(workload, usage_by(workload, plan))

    def has_quota(self, workload: PendingWorkload, plan: Plan) -> bool:
        """Whether the plan fits in the quota that is free now."""
        fits = self.queue(workload.cluster_queue).fits(usage_by(workload, plan))
        return fits and not self.namespaces.shortage(workload, plan.shares[0].count)

    def allows(self, workload: PendingWorkload, plan: Plan) -> bool:
        """Whether a plan can be committed now, with exactly its victims. The workload must not be assumed."""
        if not self.offers(workload, plan):
            return False
        if not (charges := self._charges_of(plan)):
            return self.has_quota(workload, plan)
        with self.choosing_victims(workload, plan) as chosen:
            for victim in (each for each in charges if each.state is ChargeState.ADMITTED):
                if not chosen.rules.is_candidate(victim):
                    return False
                chosen.add(victim)
            return chosen.suffices()

    @contextmanager
    def choosing_victims(self, workload: PendingWorkload, plan: Plan) -> Iterator[VictimSet]:
        """An empty set of victims for the plan's flavors and counts, in a tree that evictions under way have left."""
        queue = self.queue(workload.cluster_queue)
        usage, shortage = usage_by(workload, plan), self.namespaces.shortage(workload, plan.shares[0].count)
        with queue.tree.settled(), VictimSet(self._rules(queue, workload, usage), shortage=shortage) as chosen:
            yield chosen

    def could_preempt(self, workload: PendingWorkload, plan: Plan, other: Charged) -> bool:
        """Whether the workload could evict another of its cohort tree, if that one were running."""
        queue = self.queue(plan.cluster_queue)
        if other.queue == queue.name:
            return outranks_in_queue(queue.spec, workload, other)
        with Trial(queue.tree) as trial:
            trial.add(self.queue(other.queue), other.usage)
            return self._rules(queue, workload, usage_by(workload, plan)).could_reclaim(other)

    def with_evictions_awaited(self, workload: PendingWorkload, plan: Plan) -> Plan:
        """The plan, with any evictions under way that it must wait for beside its own victims."""
        queue = self.queue(workload.cluster_queue)
        in_tree = [each for each in self._charges_of(plan) if each.queue in queue.tree.queues]
        awaited = evictions_awaited(queue, usage_by(workload, plan), in_tree)
        return replace(plan, victims=(*(each.id for each in awaited), *plan.victims))

    def start(self, id: str) -> list[str] | None:
        """Counts a reservation as started if its quota is free. If not, returns the evictions that it must wait for.

        Returns None if no eviction will free it, as when quota has been lowered since the reservation was given.
        """
        charged = self._cache.charges[id]
        queue = self.queue(charged.queue)
        if waits := in_the_way(queue, charged.usage):
            return [each.id for each in waits]
        with queue.tree.in_use():
            if not queue.fits(charged.usage):
                return None
        if (leaving := self.namespaces.in_the_way(id)) != []:
            return leaving
        self._cache.charge(charged._replace(reserved=False))
        return []

    def charged(self, id: str) -> Charged | None:
        return self._cache.charges.get(id)

    def take_protection(self) -> float | None:
        """When a victimOrder first stops protecting any workload that a search has passed over since the last call."""
        until, self._orders.protected_until = self._orders.protected_until, None
        return until

    def status(self, kind: str, name: str) -> dict[str, Any]:
        """The quota fields in the status of a ClusterQueue or a Cohort. Ask when no plan is assumed."""
        node = self.queue(name) if kind == "ClusterQueue" else self._cache.cohort(name)
        return queue_status(node) if isinstance(node, Queue) else share_status(node)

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

    def _search(self, workload: PendingWorkload, queue: Queue) -> PlanSearch:
        return PlanSearch(self._state, queue, workload, self._queueing, self._rules, self.namespaces, self.budgets)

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
        admission = self._state.admissions.get(id)
        if admission is None:
            if id not in self._assumed:
                self._cache.discharge(id)
            return
        self.forget(id)
        usage = {key: value for key, value in usage_of(admission.grants).items() if value}
        state = ChargeState.EVICTING if is_evicting(admission) or id in self._preemptors else ChargeState.ADMITTED
        state = ChargeState.STUCK if admission.stuck else state
        queue, preemptions = admission.cluster_queue, admission.preemptions
        order = admission.priority, -admission.at, id
        reserved, pod_priority = has_victims(admission), admission.pod_priority
        self._cache.charge(
            Charged(*order, queue, admission.queued_at, usage, preemptions, state, reserved, pod_priority)
        )

    def _charges_of(self, plan: Plan) -> list[Charged]:
        """The charges of the plan's victims. One that has left already has none."""
        charges = filter(None, map(self._cache.charges.get, dict.fromkeys(plan.victims)))
        return [each for each in charges if each.state in (ChargeState.ADMITTED, ChargeState.EVICTING)]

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


def protection_notes(until: float | None) -> tuple[tuple[str, str], ...]:
    """What to tell a workload about the answer of `Ledger.take_protection`."""
    reason = f"a victimOrder protects work that it could preempt{'' if until == inf else ', for now'}"
    return () if until is None else (("", reason),)


def usage_by(workload: PendingWorkload, plan: Plan) -> Usage:
    """The nonzero part of `usage_of(grants(...))`. Building the grants, with labels and prices, is much slower."""
    usage: Usage = {}
    for pod_set, share in zip(workload.pod_sets, plan.shares, strict=True):
        shape = pod_set.shape
        shared = shared_costs(shape.resource_claims) if shape.resource_claims and share.count else None
        for resource, flavor in share.flavors.items():
            value = share.count * (1 if resource == "pods" else shape.charge.get(resource, 0))
            if value := value + cost_in(shared, resource) if shared else value:
                usage[flavor, resource] = usage.get((flavor, resource), 0) + value
    return usage
