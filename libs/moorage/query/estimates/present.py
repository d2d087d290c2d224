"""The work that runs and waits at one moment, copied out of a State that may go on changing."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from math import inf

from moorage.events.admissions import Admission, usage_of
from moorage.kinds.workload import Asked, PodSet
from moorage.placement.index.domains import is_tenant
from moorage.query.estimates.demands import Demand, EmptyCluster
from moorage.query.estimates.estimate import AUTOSCALER, Estimate
from moorage.query.estimates.nodes import Free, take
from moorage.query.estimates.runs import Load, Run
from moorage.quota.budgets.balances import Balances
from moorage.quota.cohort_tree import Charged, ChargeState
from moorage.quota.future_budgets import FutureBudgets
from moorage.quota.namespaces.usage import NamespaceUsage
from moorage.state.fold import State
from moorage.state.lifecycle import is_reservation, starts_by
from moorage.state.limits import Departures
from moorage.state.occupancy import workload_of_slot
from moorage.state.pending.assembly import assemble
from moorage.state.pending_workload import PendingWorkload

_EFFORT_OF_RUN, _EFFORT_OF_ASSEMBLY = 12, 80
# Pending workloads cost about a microsecond each, so their effort is reported for this many at a time.
_BATCH = 256


@dataclass(slots=True)
class Queued:
    """What waits in one ClusterQueue, or what waits in none."""

    # In queue order. A workload's index here is its *place*.
    workloads: list[PendingWorkload] = field(default_factory=list)
    # For each class of workloads that get the same answer, their demand and their places.
    classes: dict[Hashable, tuple[Demand, list[int]]] = field(default_factory=dict)


class Present:
    """Making it takes only shallow copies. `read` does the rest, and must be run to its end."""

    def __init__(
        self,
        state: State,
        empty: EmptyCluster,
        departures: Departures,
        usage: NamespaceUsage,
        balances: Balances,
        now: float,
        longest_grace: int,
    ) -> None:
        self.now = now
        self._longest_grace = longest_grace
        self.empty = empty
        self.pending = dict(state.pending)
        self.reservations = [each for each in state.reservations.values() if each.id in state.pending]
        self.orders = {name: list(order) for name in state.cluster_queues if (order := state.queues.order(name))}
        quotas = state.resource_quotas.values()
        self.namespace_room = Counter({(q.id, name): usage.room((q.id, name)) for q in quotas for name in q.hard})
        # Each of the two playouts uses one of these up.
        self.budgets = [FutureBudgets(balances), FutureBudgets(balances)]
        self._state = state
        self._departures = departures
        self._usage = usage
        self._workloads, self._attempts = dict(state.workloads), dict(state.attempts)
        self._admissions, self._occupants = dict(state.admissions), dict(state.occupants)
        self._workload_ids, self._evictions = dict(state.workload_ids), list(state.evictions)
        self._asked_again: dict[str, PendingWorkload | None] = {}

        # By ClusterQueue. Pods in no queue are under "".
        self.by_queue: dict[str, Queued] = {}
        # The work that will join its queue at a known time: after a backoff, or once it has been evicted.
        self.joining: list[tuple[float, PendingWorkload]] = []
        # The estimates that need no playout.
        self.known: dict[str, Estimate] = {}
        self.runs: dict[str, Run] = {}
        self.free: Free = {}
        self.any_repels = False
        self.needs_solver = False

    def read(self) -> Iterator[int]:
        yield from self._read_pending()
        yield from self._read_admissions()
        yield from self._read_nodes()

    def workload_of(self, run: Run) -> PendingWorkload | None:
        """What the run would ask for if it were pending again. None if it is in no queue, or its objects have gone."""
        if run.workload is None and run.id not in self._asked_again:
            self._asked_again[run.id] = None
            self.empty.effort += _EFFORT_OF_ASSEMBLY
            admission, workload = self._admissions.get(run.id), self._workloads.get(run.id)
            if admission and workload and (workload.controller or workload.pods):
                shapes = [each.shape for each in admission.slots] or [workload.object.shape] * len(admission.grants)
                pod_sets = tuple(map(PodSet, shapes, (grant.count for grant in admission.grants)))
                asked = Asked(workload.object, pod_sets, "")
                self._asked_again[run.id] = assemble(self._state, self.empty.state.policies, workload, asked)
        return run.workload or self._asked_again[run.id]

    def comes_back(self, id: str) -> bool:
        """Whether it would be pending again after an eviction."""
        workload = self._workloads.get(id)
        return bool(workload and workload.controller and not (workload.ended or workload.kind.is_on_hold(workload)))

    def grace_of(self, id: str) -> int:
        """As a victim, which gets no more than maxVictimGracePeriod."""
        workload, pod = self._workloads.get(id), self._state.pods.get(id)
        stated = (each.grace_seconds for each in (workload.objects if workload else [pod]) if each)
        return min(max(stated, default=0), self._longest_grace)

    def demand_of(self, workload: PendingWorkload) -> Demand | None:
        """None if it can never start, in which case its estimate is known."""
        demand = self.empty.demand_of(workload)
        if isinstance(demand, str):
            self.known[workload.id] = Estimate(why_none=demand)
            return None
        self.needs_solver |= not all(each.is_plain and len(each.sizes) == 1 for each in demand.options)
        self.any_repels |= any(term.kind == "antiAffinity" for s in workload.pod_sets for term in s.shape.peer_terms)
        return demand

    def _read_pending(self) -> Iterator[int]:
        loose = []
        for index, workload in enumerate(self.pending.values()):
            if workload.backing_off:
                self.joining += [(self._attempts[workload.id].not_before, workload)] if self.demand_of(workload) else []
            elif (workload.problem or workload.cluster_queue not in self.orders) and not workload.admitted:
                loose += [workload] if self.demand_of(workload) else []
            if index % _BATCH == 0 or self.empty.effort:
                yield self._spent(_BATCH // 4 * (index % _BATCH == 0))
        # Whatever is in no queue's order and could start is a pod in no queue.
        self.by_queue[""] = Queued(sorted((each for each in loose if not each.queued), key=lambda e: e.node_order))
        for name, order in self.orders.items():
            self.by_queue[name] = Queued([self.pending[key.default.id] for key in order])
        for name, queued in self.by_queue.items():
            yield from self._classify(name, queued)

    def _classify(self, queue: str, queued: Queued) -> Iterator[int]:
        state = self.empty.state
        has_policies, by_limit = queue in state.policies.chosen, bool(state.backfill_queues)
        places_by_key: dict[str, list[int]] = {}
        for place, workload in enumerate(queued.workloads):
            key = workload.node_key or workload.full_key
            if (places := places_by_key.get(key)) is None and (demand := self.demand_of(workload)):
                alike = demand, workload.priority, workload.lasts if by_limit else 0, workload.resting
                own = key if has_policies or workload.pod_use else (workload.budgets, workload.runs_for)
                places = places_by_key[key] = queued.classes.setdefault((alike, own), (demand, []))[1]
            if places is not None:
                places.append(place)
            if place % _BATCH == 0 or self.empty.effort:
                yield self._spent(_BATCH * (place % _BATCH == 0))

    def _spent(self, effort: int) -> int:
        effort, self.empty.effort = effort + self.empty.effort, 0
        return effort

    def _read_admissions(self) -> Iterator[int]:
        root, reserved = self.empty.state.queues.root, []
        # By cohort tree, when the evictions that are under way will have ended.
        cleared: dict[str, float] = {}
        for id, admission in self._admissions.items():
            run = self.runs[id] = self._run_of(admission)
            if admission.evicted and run.leaves < inf:
                tree = root(admission.cluster_queue)
                cleared[tree] = max(run.leaves, cleared.get(tree, 0))
                returns = self.comes_back(id) and not admission.evicted.puts_on_hold
                if returns and (workload := self.workload_of(run)) and self.demand_of(workload):
                    self.joining.append((run.leaves, workload))
            elif is_reservation(admission) and not admission.evicted:
                reserved.append((admission, run))
            yield self._spent(_EFFORT_OF_RUN)
        # Only the log names a preemptor's victims, and every source is to give one answer, so it waits for them all.
        pods = (self._departures.of(id) for id in self._evictions if id not in self._workload_ids)
        pods_gone = max((each for each in pods if each < inf), default=0)
        for admission, run in reserved:
            if admission.waits_for_request:
                self.known[run.id] = Estimate(why_none=AUTOSCALER)
            else:
                start = max(self.now, pods_gone, cleared.get(root(admission.cluster_queue), 0))
                run.start, run.leaves = start, start + run.leaves - run.start
                self.known[run.id] = Estimate(start, start)

    def _run_of(self, admission: Admission) -> Run:
        id, workload = admission.id, self._workloads.get(admission.id)
        run = Run(id, starts_by(admission), max(self._departures.of(id), self.now), [])
        if admission.evicted and workload and run.leaves < inf:
            # Its pods say when they must go, and without the log nothing says when it was evicted.
            run.start = run.leaves = max([self.now, *(pod.leaves_by or run.leaves for pod in workload.living)])
        # A policy is shown each possible victim, so work whose objects have gone cannot be one.
        is_going = admission.evicted or (self.empty.state.policies.chosen and not self.workload_of(run))
        run.charged = _charged(admission, ChargeState.STUCK if is_going else ChargeState.ADMITTED)
        if self.namespace_room and admission.namespace in self._state.namespace_quotas:
            run.use = dict(self._usage.held_by(id))
        return run

    def _read_nodes(self) -> Iterator[int]:
        rows, width = self.empty.placer.cluster.table.rows, len(self.empty.placer.cluster.table.names)
        self.free["pods"] = [0] * width
        for name, row in rows.items():
            for resource, amount in self.empty.state.nodes[name].allocatable.items():
                (self.free.get(resource) or self.free.setdefault(resource, [0] * width))[row] = amount
            yield 2
        for id, occupant in self._occupants.items():
            if occupant.node in rows:
                owner, shape = self._workload_ids.get(id) or workload_of_slot(id) or id, occupant.shape
                run = self.runs.get(owner) or self.runs.setdefault(owner, self._pod_run(owner, not is_tenant(shape)))
                run.loads.append(load := Load(rows[occupant.node], shape, 1))
                run.occupants[id] = occupant
                take(self.free, [load], 1)
                self.any_repels |= bool(shape.peer_terms) and any(e.kind == "antiAffinity" for e in shape.peer_terms)
            yield _EFFORT_OF_RUN // 2

    def _pod_run(self, id: str, stays: bool) -> Run:
        leaves, pod = max(self._departures.of(id), self.now), self._state.pods.get(id)
        start = (pod.started or pod.created) if pod and pod.leaves_by is None else leaves
        return Run(id, start, leaves, [], stays=stays and leaves == inf)


def _charged(admission: Admission, state: ChargeState) -> Charged:
    usage = {key: value for key, value in usage_of(admission.grants).items() if value}
    order = admission.priority, -admission.at, admission.id
    queue, queued_at = admission.cluster_queue, admission.queued_at
    return Charged(*order, queue, queued_at, usage, admission.preemptions, state, pod_priority=admission.pod_priority)
