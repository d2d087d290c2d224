"""The quota and the nodes of a cluster at some moment of a playout."""

from collections.abc import Callable, Iterator
from itertools import count
from math import inf

from moorage.model.policy_views import Running
from moorage.query.estimates.demands import Demand, Option, rules_for
from moorage.query.estimates.estimate import FILTERED, OVER_BUDGET, RESOURCE_QUOTA
from moorage.query.estimates.nodes import Found, Nodes
from moorage.query.estimates.present import Present
from moorage.query.estimates.runs import Run
from moorage.query.estimates.spending import Spending
from moorage.quota.admission_filters import Filters
from moorage.quota.cohort_cache import CohortCache
from moorage.quota.namespaces.room import fewest
from moorage.quota.preemption.policy import VictimOrders
from moorage.quota.reserved import as_charged
from moorage.state.pending.resource_quotas import units
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.views import as_running

_EFFORT_OF_CHARGE, _EFFORT_OF_POLICY = 5, 30


class Future:
    """`prepare` must be run to its end first."""

    def __init__(self, present: Present) -> None:
        self.present = present
        self.now = present.now
        self.runs = dict(present.runs)
        self.nodes = Nodes(present.empty.placer, present.free, self.runs.values(), any_repels=present.any_repels)
        self.spending = Spending(present.budgets.pop())
        self.victim_orders = VictimOrders(present.empty.state, self._view_of)
        self.rules = rules_for(present.empty.settings.queueing, self.victim_orders)
        # It hears of each run that comes (1) or goes (-1).
        self.listener: Callable[[Run, int], None] = lambda run, sign: None
        self._state = present.empty.state
        self._quota = CohortCache()
        self.queue = self._quota.queue
        self._namespace_room = present.namespace_room.copy()
        self._filters = Filters(self._state)
        # By ClusterQueue, the turn of its latest start in the playout. Each is later than any turn on the log.
        self._turns: dict[str, int] = {}
        self._next_turn = count(1 + max((each.turn for each in self._state.served.values()), default=0))

    def prepare(self) -> Iterator[int]:
        for name, cohort in self._state.cohorts.items():
            self._quota.set_cohort(name, cohort.spec)
        for name, queue in self._state.cluster_queues.items():
            self._quota.set_queue(name, queue.spec)
            yield _EFFORT_OF_CHARGE
        for run in self.runs.values():
            if run.charged:
                self._quota.charge(run.charged)
                yield _EFFORT_OF_CHARGE
        if self.present.needs_solver or self.present.any_repels:
            yield from self.nodes.prepare_solver()

    def run_of(self, workload: PendingWorkload, option: Option, found: Found, start: float) -> Run:
        run = Run(workload.id, start, start + workload.lasts, *found, workload=workload)
        if workload.cluster_queue:
            run.charged = as_charged(workload, option.usage, start)
        if workload.pod_use:
            pods = units(workload.pod_sets, option.grants[0].count)
            run.use = {key: value * pods for key, value in workload.pod_use.items()}
        return run

    def add(self, run: Run) -> None:
        self.runs[run.id] = run
        if run.charged:
            self._quota.charge(run.charged)
        self._count(run, 1)

    def note_turn(self, cluster_queue: str) -> None:
        self._turns[cluster_queue] = next(self._next_turn)

    def last_turn(self, cluster_queue: str) -> int:
        return self._turns.get(cluster_queue) or self._state.last_turn(cluster_queue)

    def remove(self, run: Run) -> None:
        del self.runs[run.id]
        if run.charged:
            self._quota.discharge(run.id)
        self._count(run, -1)

    def is_covered(self, workload: PendingWorkload, option: Option) -> bool:
        return not workload.budgets or self.spending.covered_from(workload, option.plan, self.now) <= self.now

    def why_stopped(self, workload: PendingWorkload, demand: Demand) -> str:
        """What keeps the workload waiting, whatever quota and nodes are free."""
        if workload.pod_use:
            pods = fewest(workload)
            if any(value * pods > self._namespace_room[key] for key, value in workload.pod_use.items()):
                return RESOURCE_QUOTA
        if workload.budgets:
            self.nodes.effort += _EFFORT_OF_POLICY * len(demand.smallest)
            if self.spending.first_covered(workload, demand, self.now) > self.now:
                return OVER_BUDGET
        if (chosen := self._state.policies.chosen.get(workload.cluster_queue)) and chosen.filters:
            running = list(filter(None, map(self.present.workload_of, self.runs.values())))
            self.nodes.effort += _EFFORT_OF_POLICY + 5 * len(running)
            if self._filters.wait(workload, running, self.now):
                return FILTERED
        return ""

    def _count(self, run: Run, sign: int) -> None:
        self.nodes.move(run, sign)
        self.nodes.effort += _EFFORT_OF_CHARGE
        for key, value in run.use.items():
            self._namespace_room[key] -= sign * value
        self.listener(run, sign)

    def _view_of(self, id: str) -> Running:
        workload = self.present.workload_of(run := self.runs[id])
        assert workload
        return as_running(workload, run.start if run.start < inf else self.now)
