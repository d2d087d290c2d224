"""What would become of a waiting workload if its turn came now, by the steps that the services take."""

from typing import NamedTuple

from moorage.config.placing import placer_for
from moorage.events.work import Plan, Request
from moorage.model.meta import qualified
from moorage.query.snapshot import Snapshot
from moorage.quota.preemption.base import goes_by_age
from moorage.solver import queued
from moorage.solver.gang import Gang, diagnose
from moorage.state.fold import State
from moorage.state.pending.assembly import GROUP_PREFIX
from moorage.state.pending.workload import PendingWorkload


class Prospect(NamedTuple):
    # By flavor, what stands in the way as things are, or "". A reason that holds for the whole queue names none.
    reasons: list[tuple[str, str]]
    # The plan that it would be admitted by, or else the first that quota allows.
    plan: Plan | None = None
    admissible: bool = False
    victims: tuple[str, ...] = ()
    needs_autoscaler: bool = False


def name_of(state: State, id: str) -> str:
    """NAMESPACE/NAME of a workload or a pod."""
    subject = state.jobs.get(id) or state.pods.get(id)
    return qualified(subject.shape.namespace, subject.name) if subject else id.removeprefix(GROUP_PREFIX)


class Prospects:
    def __init__(self, snapshot: Snapshot) -> None:
        self._state = snapshot.state
        self._ledger = snapshot.ledger
        self.placer = placer_for(snapshot.state, snapshot.settings, seed=0)
        self.placer.cluster.sync()
        self._known: dict[str, Prospect] = {}

    def of(self, workload: PendingWorkload) -> Prospect:
        queue = self._ledger.queue(workload.cluster_queue)
        key = workload.id if goes_by_age(workload, queue) else workload.full_key
        if key not in self._known:
            self._known[key] = self._judge(workload)
        return self._known[key]

    def _judge(self, workload: PendingWorkload) -> Prospect:
        placer, state = self.placer, self._state
        if reason := placer.unsupported(workload.shape):
            return Prospect([("", reason)])
        offer = self._ledger.plans_for(workload)
        request = Request(workload=workload.id, attempt=workload.attempt, offset=0, owner="", plans=offer.plans)
        found = queued.place(placer, workload, request) or queued.preempt(placer, workload, request, state.evictions)
        reasons = [*((plan.name, self._obstacle(workload, plan)) for plan in offer.plans), *offer.passed_over]
        if not (found and found.plan):
            return Prospect(reasons, next(iter(offer.plans), None))
        victims = tuple(name_of(state, id) for id in (*found.plan.victims, *(found.victims or ())))
        return Prospect(reasons, found.plan, True, victims, not found.nodes)

    def _obstacle(self, workload: PendingWorkload, plan: Plan) -> str:
        with (gang := Gang(self.placer, workload, plan)).trial():
            fits = gang.place()
        if not fits:
            return diagnose(self.placer, workload, plan)[0]
        holders = ", ".join(name_of(self._state, id) for id in plan.victims)
        return f"the quota that it needs is held by {holders}" if holders else ""
