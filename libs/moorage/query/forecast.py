"""What would become of a pending workload if it were tried now. It takes the same steps as the services."""

from itertools import islice, takewhile
from typing import NamedTuple

from moorage.events.work import Plan, Request
from moorage.model.topology import Spanned
from moorage.query.snapshot import Snapshot
from moorage.quota.flavors.eligibility import closed
from moorage.quota.flavors.reasons import Reasons
from moorage.quota.grants import grants
from moorage.quota.ledger import Assignment
from moorage.quota.preemption.base import goes_by_age
from moorage.quota.strict_heads import blocked_head, fits_beside, kept_by, restricted
from moorage.quota.tenant_order import Head, TenantSorter
from moorage.solver import unqueued
from moorage.solver.backfill import why_held_back
from moorage.solver.queued import QueuedSearch
from moorage.solver.refusals import diagnose
from moorage.solver.reserved_room import ReservedRoom
from moorage.solver.verdicts import Verdicts
from moorage.state.domains import spanned
from moorage.state.pending_workload import PendingWorkload
from moorage.state.waiting_reasons import name_of


class Forecast(NamedTuple):
    # For each flavor, what is in the way, or "". A reason that holds for the whole queue has no flavor.
    reasons: Reasons
    # The plan that it would be admitted by, or else the first that quota allows.
    plan: Plan | None = None
    admissible: bool = False
    victims: tuple[str, ...] = ()
    needs_autoscaler: bool = False
    # Whether it is refused whatever quota and nodes are free.
    barred: bool = False
    topology: tuple[Spanned, ...] = ()


class Forecasts:
    def __init__(self, snapshot: Snapshot) -> None:
        self._state = snapshot.state
        self._ledger = snapshot.ledger
        self.placer = snapshot.placer
        self.placer.cluster.sync()
        self._tenants = TenantSorter(snapshot.state.policies, snapshot.settings.queueing, snapshot.state.last_turn)
        self.room = ReservedRoom(self.placer, lambda: self._ledger)
        self.room.sync(snapshot.now)
        self._known: dict[str, Forecast] = {}

    def start_again(self) -> None:
        """For a State whose reservations have changed. The answers are then those that a new one would give."""
        self.room.clear()
        self.room.sync(self.room.now)
        self.placer.seed(0)
        self._known.clear()

    def of(self, workload: PendingWorkload) -> Forecast:
        queue = self._ledger.queue(workload.cluster_queue)
        key = workload.id if goes_by_age(workload, queue) else workload.full_key
        if key not in self._known:
            self._known[key] = self._judge(workload)
        return self._known[key]

    def why_pod_is_held_back(self, pod: PendingWorkload) -> str:
        """For a pod in no queue. "" unless only a reservation is in its way."""
        if not self.room.reservations or self.placer.unsupported(pod.shape):
            return ""
        found = self.room.beside(pod, None, lambda: unqueued.solve(self.placer, pod))
        self.room.clear()
        free = None if found else unqueued.solve(self.placer, pod)
        return why_held_back(self.room, pod, free) if free else ""

    def _judge(self, workload: PendingWorkload) -> Forecast:
        placer, state = self.placer, self._state
        queue = self._ledger.queue(workload.cluster_queue)
        if reason := placer.unsupported(workload.shape) or closed(state, workload, queue):
            return Forecast((("", reason),), barred=True)
        quota = self._plans(workload)
        request = Request(
            workload=workload.id, attempt=0, offset=0, owner="", plans=quota.plans, passed_over=quota.passed_over
        )
        bound = QueuedSearch(placer, lambda: self._ledger, workload, request, self.room)
        found = bound.solve()
        search = bound.without_reservations() if self.room.reservations else bound
        if not found and search is not bound and (free := search.solve()):
            return Forecast((("", why_held_back(self.room, workload, free)),), free.plan)
        reasons = Verdicts(search, [self._obstacle(search, plan) for plan in quota.plans]).reasons
        if not (found and found.plan):
            return Forecast(reasons, next(iter(quota.plans), None))
        victims = tuple(name_of(state, id) for id in (*found.plan.victims, *(found.victims or ())))
        nodes = iter(found.nodes)
        by_pod_set = [list(islice(nodes, share.count)) for share in found.plan.shares]
        spans = spanned(state.labels_of, grants(state, workload, found.plan), by_pod_set)
        return Forecast(reasons, found.plan, True, victims, not found.nodes, topology=spans)

    def _plans(self, workload: PendingWorkload) -> Assignment:
        """The plans that the flavor assigner would send on, if the workload were the next of its queue."""
        state, ledger = self._state, self._ledger
        assignment, queue = ledger.plans_for(workload), ledger.queue(workload.cluster_queue)
        others = [name for name in queue.tree.strict if name != queue.name] if assignment.plans else []
        if not (blocked := list(filter(None, (blocked_head(state, ledger, name) for name in others)))):
            return assignment
        in_order = self._tenants.order([Head(queue, workload, assignment.drafts[0]), *blocked])
        kept = {each.queue.name: kept_by(each) for each in takewhile(lambda each: each.queue is not queue, in_order)}
        left = [draft for draft in assignment.drafts if fits_beside(kept, ledger, queue.name, draft)]
        return restricted(assignment, left, kept)

    def _obstacle(self, search: QueuedSearch, plan: Plan) -> str:
        """What keeps the workload from starting on this plan without evicting anybody."""
        if (found := search.as_planned(plan)) is None or not (found.nodes and found.plan):
            return diagnose(search, plan)[0]
        victims = ", ".join(name_of(self._state, id) for id in found.plan.victims)
        return f"the quota that it needs is held by {victims}" if victims else ""
