"""What workloads could be given in an empty cluster. That changes only with the nodes and queues, so it is kept."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events import accounts, decisions, facts
from moorage.events.admissions import Admission, AdmissionPart, Grant
from moorage.events.provisioning import Requested
from moorage.events.records import Epoch, Record, Synced, tag
from moorage.events.reservations import Reservation
from moorage.events.shape import Shape, hash_of
from moorage.events.work import Plan, Share
from moorage.kinds import CONTROLLER_TAG
from moorage.model.queueing import Queueing
from moorage.model.requests import is_extended
from moorage.model.resource_quotas import Footprint
from moorage.placement.index.resources import request_of
from moorage.placement.kernel import kernel
from moorage.query.estimates.estimate import NEVER_QUOTA
from moorage.quota.cohort_tree import Usage
from moorage.quota.flavors.eligibility import closed
from moorage.quota.flavors.search import NewRules, PlanSearch, shares_of
from moorage.quota.grants import flavored
from moorage.quota.ledger import Ledger, usage_by
from moorage.quota.preemption.classic import ClassicRules
from moorage.quota.preemption.fair import FairRules
from moorage.quota.preemption.policy import VictimOrders
from moorage.solver.gang import Gang
from moorage.solver.too_large import amounts_checked
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import only

# The facts about work and about decisions. All the others describe the cluster itself.
_LEFT_OUT = {
    CONTROLLER_TAG,
    tag(AdmissionPart),
    *map(tag, (Epoch, Synced, Admission, Reservation, Requested, facts.Pod, facts.FailedCreate, facts.ResourceQuota)),
    *map(tag, (decisions.Placement, decisions.Attempt, decisions.Eviction, decisions.Overdue, decisions.Refusal)),
}
# These change often, and no demand depends on them.
_USE = accounts.Account, accounts.Consumed, accounts.Sample, accounts.Saved
_PASSING = frozenset(map(tag, (facts.NodeAnnotations, facts.DisruptionBudget, decisions.Served, *_USE)))
_EFFORT_OF_FACT, _EFFORT_OF_DEMAND, _EFFORT_OF_PROGRAM = 40, 100, 300


class PodSize(NamedTuple):
    """All that decides how many such pods a node takes, if no rule about other pods applies."""

    asks: tuple[tuple[str, int], ...]
    # The rows of the nodes that suit it.
    rows: frozenset[int]
    # Whether it goes to the fullest node that has room, or else to the emptiest.
    packs: bool


class _Suited(NamedTuple):
    rows: frozenset[int]
    # The resources that a node must have enough of.
    checked: tuple[str, ...]
    packs: bool
    is_plain: bool


@dataclass(slots=True, eq=False)
class Option:
    """One choice of flavors and pod counts."""

    plan: Plan
    usage: Usage
    grants: tuple[Grant, ...]
    # One for each pod set.
    sizes: tuple[PodSize, ...]
    # False if more than its pods' sizes decides where they fit, so that only the solver can tell.
    is_plain: bool
    can_provision: bool


@dataclass(slots=True, eq=False)
class Demand:
    """What alike workloads could have, in order of preference."""

    # One of those workloads.
    workload: PendingWorkload
    options: list[Option]
    # The same with as few pods as it can start with.
    smallest: list[Option]
    _resized: dict[tuple[Option, int], Option] = field(default_factory=dict)

    def resized(self, option: Option, count: int) -> Option:
        if (option, count) not in self._resized:
            plan = replace(option.plan, shares=(replace(option.plan.shares[0], count=count),))
            usage, grants = usage_by(self.workload, plan), (replace(option.grants[0], count=count),)
            made = Option(plan, usage, grants, option.sizes, option.is_plain, option.can_provision)
            self._resized[option, count] = made
        return self._resized[option, count]


class EmptyCluster:
    """A private copy of a State without its work. It changes only in `sync`, so it can be read over a long time."""

    def __init__(self, source: State, settings: Settings) -> None:
        self.settings = settings
        self.state = State(settings.policies)
        self._pods = source.pods
        self.placer = placer_for(self.state, settings, seed=0)
        self._ledger = Ledger(self.state, settings.queueing)
        self._feeds = [(name, table, table.follow()) for name, table in source.tables.items() if name not in _LEFT_OUT]
        # By node key, and by a wider key. Each `sync` forgets what was not asked for since the one before.
        self._demands: dict[str, Demand | str] = {}
        self._earlier: dict[str, Demand | str] = {}
        # These two are kept for one round only, so that they cannot grow for ever.
        self._suiting: dict[str, _Suited] = {}
        self._rows: dict[frozenset[int], frozenset[int]] = {}
        # The caller takes this, to account for the demands that have been worked out.
        self.effort = 0

    def sync(self) -> Iterator[int]:
        state = self.state
        self._earlier, self._demands, self._suiting, self._rows = self._demands, {}, {}, {}
        for name, table, ids in [(name, table, feed.take()) for name, table, feed in self._feeds]:
            for id in ids:
                state.apply(state.offset + 1, Record(name, id, table.get(id)))
                self.placer.cluster.sync()
                yield _EFFORT_OF_FACT
            if ids and name not in _PASSING:
                self._earlier = {}
        self._ledger.sync()
        # The services report the failures of their own policies.
        state.policies.take_failures()

    def demand_of(self, workload: PendingWorkload) -> Demand | str:
        """Or else why it cannot start, whatever ends."""
        key = workload.node_key or workload.full_key
        if (found := self._demands.get(key)) is None:
            found = self._demands[key] = self._earlier.get(key) or self._barred(workload) or self._shared(workload)
        return found

    def _barred(self, workload: PendingWorkload) -> str:
        self.effort += _EFFORT_OF_FACT
        queue = self._ledger.queue(workload.cluster_queue)
        if why := self.placer.unsupported(workload.shape):
            return why
        # Alike pods may each have volume claims of their own, so the first of a pod set does not speak for the rest.
        uids = (uid for each in workload.pod_sets if each.shape.volume_claims for uid in each.pods)
        mounting = [pod.shape for pod in map(self._pods.get, uids) if pod]
        self.effort += _EFFORT_OF_PROGRAM * len(mounting)
        rejections = filter(None, (self.placer.program(shape).rejection for shape in mounting))
        why = closed(self.state, workload, queue) if workload.queued else ""
        return why or next((each.text for each in rejections), "")

    def _shared(self, workload: PendingWorkload) -> Demand | str:
        """Workloads that differ only in their limits, images, priorities and the like have one demand."""
        chosen = self.state.policies.chosen.get(workload.cluster_queue)
        if chosen and chosen.flavor_order:
            return self._demand(workload)
        pod_sets = [(self._as_it_fits(each.shape), each.size) for each in workload.pod_sets]
        key = hash_of((workload.queued, workload.cluster_queue, workload.min_count, workload.timed_out, pod_sets))
        if key not in self._demands:
            self._demands[key] = self._earlier.get(key) or self._demand(workload)
        return self._demands[key]

    def _as_it_fits(self, shape: Shape) -> Shape:
        if _has_rules(shape):
            return shape
        namespace = shape.namespace if self.state.placement_profiles else ""
        labels = dict(only(shape.labels, self.state.profile_labels))
        return replace(shape, namespace=namespace, labels=labels, local_queue="", images=(), owner="", key="")

    def _demand(self, workload: PendingWorkload) -> Demand | str:
        # This State has no pods, so those of a pod set are all taken to be like its first.
        workload = replace(workload, pod_sets=tuple(replace(each, pods=()) for each in workload.pod_sets), pod_use={})
        plans = self._plans(workload) if workload.queued else [Plan("", (Share(1, {}),))]
        options = [self._option(workload, plan) for plan in plans]
        self.effort += _EFFORT_OF_DEMAND * (1 + len(options))
        demand = Demand(workload, options, options)
        if workload.min_count:
            demand.smallest = [demand.resized(each, workload.min_count) for each in options]
        return demand if options else NEVER_QUOTA

    def _plans(self, workload: PendingWorkload) -> list[Plan]:
        """ResourceQuotas, admission filters and budgets are left out, since what they allow changes as work ends."""
        queue, queueing = self._ledger.queue(workload.cluster_queue), self.settings.queueing
        rules = rules_for(queueing, VictimOrders(self.state))
        search = PlanSearch(self.state, queue, workload, queueing, rules, self._ledger.namespaces)
        return [Plan(queue.name, shares_of(search.needs, each.flavors, each.counts)) for each in search.drafts]

    def _option(self, workload: PendingWorkload, plan: Plan) -> Option:
        gang = Gang(self.placer, workload, plan)
        shapes = [flavored(each.shape, grant) for each, grant in zip(workload.pod_sets, gang.grants, strict=True)]
        suited, sizes = list(map(self._suited, shapes)), []
        for shape, each in zip(shapes, suited, strict=True):
            sizes.append(
                PodSize(tuple((name, request_of(shape, name)) for name in each.checked), each.rows, each.packs)
            )
        is_plain = not gang.ties and all(each.is_plain for each in suited)
        return Option(plan, usage_by(workload, plan), gang.grants, tuple(sizes), is_plain, gang.can_provision)

    def _suited(self, shape: Shape) -> _Suited:
        """It does not depend on how much the pod asks for, so a backlog of many sizes needs few programs."""
        asked = {name: min(amount, 1) for name, amount in shape.requests.items()}
        key = hash_of(
            replace(
                self._as_it_fits(shape),
                requests=asked,
                charge={},
                scored=(0, 0),
                scored_placed=(0, 0),
                footprint=Footprint(),
            )
        )
        if key not in self._suiting:
            self.effort += _EFFORT_OF_PROGRAM + len(self.state.nodes) // 4
            placer, program = self.placer, self.placer.program(shape)
            suiting, _ = placer.sweep.copies([each for each in program.local_filters if each.reason.hopeless], 1)
            rows = frozenset(() if program.rejection else kernel.rows_of(suiting))
            by_size = sum(bool(each.reason.hopeless or each.reason.resource) for each in program.local_filters)
            has_rules = _has_rules(shape) or program.needs_refresh or placer.cluster.wants_devices(shape)
            is_plain = not has_rules and by_size == len(program.filters)
            checked = tuple(amounts_checked(placer, shape))
            packs = program.profile.fit_strategy != "LeastAllocated" or any(map(is_extended, checked))
            self._suiting[key] = _Suited(self._rows.setdefault(rows, rows), checked, packs, is_plain)
        return self._suiting[key]


def rules_for(queueing: Queueing, orders: VictimOrders) -> NewRules:
    return partial(FairRules if queueing.fair_sharing else ClassicRules, queueing, orders)


def _has_rules(shape: Shape) -> bool:
    claims = shape.volume_claims or shape.disks or shape.resource_claims
    return bool(shape.peer_terms or shape.spread or shape.ports or claims or shape.node_affinity.preferred)
