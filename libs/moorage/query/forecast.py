"""What would become of a pending workload if it were tried now. It takes the same steps as the services."""

from typing import NamedTuple

from moorage.config.placing import placer_for
from moorage.events.work import Plan, Request
from moorage.query.snapshot import Snapshot
from moorage.quota.preemption.base import goes_by_age
from moorage.solver import queued
from moorage.solver.gang import Gang, diagnose
from moorage.state.pending_workload import PendingWorkload
from moorage.state.waiting_reasons import name_of


class Forecast(NamedTuple):
    # For each flavor, what is in the way, or "". A reason that holds for the whole queue has no flavor.
    reasons: list[tuple[str, str]]
    # The plan that it would be admitted by, or else the first that quota allows.
    plan: Plan | None = None
    admissible: bool = False
    victims: tuple[str, ...] = ()
    needs_autoscaler: bool = False


class Forecasts:
    def __init__(self, snapshot: Snapshot) -> None:
        self._state = snapshot.state
        self._ledger = snapshot.ledger
        self.placer = placer_for(snapshot.state, snapshot.settings, seed=0)
        self.placer.cluster.sync()
        self._known: dict[str, Forecast] = {}

    def of(self, workload: PendingWorkload) -> Forecast:
        queue = self._ledger.queue(workload.cluster_queue)
        key = workload.id if goes_by_age(workload, queue) else workload.full_key
        if key not in self._known:
            self._known[key] = self._judge(workload)
        return self._known[key]

    def _judge(self, workload: PendingWorkload) -> Forecast:
        placer, state = self.placer, self._state
        if reason := placer.unsupported(workload.shape):
            return Forecast([("", reason)])
        quota = self._ledger.plans_for(workload)
        request = Request(workload=workload.id, attempt=workload.attempt, offset=0, owner="", plans=quota.plans)
        found = queued.place(placer, workload, request) or queued.preempt(placer, workload, request, state.evictions)
        reasons = [*((plan.name, self._obstacle(workload, plan)) for plan in quota.plans), *quota.passed_over]
        if not (found and found.plan):
            return Forecast(reasons, next(iter(quota.plans), None))
        victims = tuple(name_of(state, id) for id in (*found.plan.victims, *(found.victims or ())))
        return Forecast(reasons, found.plan, True, victims, not found.nodes)

    def _obstacle(self, workload: PendingWorkload, plan: Plan) -> str:
        with (gang := Gang(self.placer, workload, plan)).trial():
            fits = gang.place()
        if not fits:
            return diagnose(self.placer, workload, plan)[0]
        victims = ", ".join(name_of(self._state, id) for id in plan.victims)
        return f"the quota that it needs is held by {victims}" if victims else ""
