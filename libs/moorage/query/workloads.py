"""Where each queued workload stands, for `explain` and `get workloads`. Users' scripts read these structs as JSON."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from moorage.events.admissions import Admission, usage_of
from moorage.kinds.workload import Workload
from moorage.model.meta import Struct, qualified, typed_name
from moorage.model.requests import gpus_in
from moorage.model.topology import Spanned
from moorage.query.accounts import BudgetReport, UsageReport, as_date, budget_report, budgets_of, usage_behind
from moorage.query.admitted import ADMITTED, Started, why_stopping
from moorage.query.catalog import pods_asked_for
from moorage.query.forecast import Forecasts
from moorage.query.listed import listed_usage
from moorage.query.snapshot import Snapshot
from moorage.query.starts import Starts, starts_of
from moorage.quota.flavors.reasons import by_flavor, is_for_want_of_capacity
from moorage.solver.backfill import with_reservation
from moorage.state.domains import spanned_by
from moorage.state.lifecycle import is_evicting, may_run
from moorage.state.pending_workload import PendingWorkload
from moorage.state.waiting_reasons import behind, last_written, name_of, obstacle, read_reservation

NOTHING_WRITTEN = "Moorage has not written why it waits"
_WITH_QUOTA = ("Admitted", "Evicting", "Reserved")
_NOT_STARTED = ("Reserved", "Pending", "Held")


class FlavorReport(Struct, frozen=True):
    name: str
    # Empty if the workload could be admitted on this flavor.
    reason: str


class AdmissionReport(Struct, frozen=True):
    flavors: list[str]
    pods: int
    victims: list[str]
    needs_autoscaler: bool
    # Left out if no pod set has one, or if the nodes cannot be read.
    topology: tuple[Spanned, ...] = ()


class WorkloadReport(Struct, frozen=True):
    namespace: str
    name: str
    kind: str
    local_queue: str
    cluster_queue: str
    state: Literal["Admitted", "Evicting", "Reserved", "Pending", "Held", "Finished"]
    priority: int | None
    # Its position in the queue order of its ClusterQueue, from 1.
    position: int | None
    pods: int
    # For all its pods: those that it is charged for, or else asks for.
    gpus: int
    age_seconds: int | None
    # Why it, or some of its pods, wait. Empty if nothing does, or need.
    message: str
    # What it would be told if it were tried now, if that differs.
    message_now: str | None
    # NAMESPACE/NAME of the head of its StrictFIFO queue, if that is why. The message names no other workload.
    behind: str | None
    # The admission that it has, or else would get.
    admission: AdmissionReport | None
    flavors: list[FlavorReport]
    # For work that has not started: when it is likely to, and when it will if all work runs to its limit.
    estimated_start: datetime | None
    latest_start: datetime | None
    # When that was worked out, and why it has no times if it has none.
    estimated_at: datetime | None
    why_no_estimate: str | None
    # For pending work: the budgets that it is under, and the decayed usage that it is ordered by. Left out if none.
    budgets: tuple[BudgetReport[datetime], ...] = ()
    fair_sharing: tuple[UsageReport, ...] = ()

    @property
    def has_quota(self) -> bool:
        return self.state in _WITH_QUOTA


class Reporter:
    def __init__(self, snapshot: Snapshot, starts: Starts = starts_of) -> None:
        self._starts = starts
        self.forecasts = Forecasts(snapshot)
        self._snapshot = snapshot
        self._state = state = snapshot.state
        orders = map(state.queues.order, {workload.cluster_queue for workload in state.pending.values()})
        self.positions = {key.id: position for order in orders for position, key in enumerate(order, 1)}
        self._reports: dict[str, WorkloadReport] = {}
        self._started: dict[str, Started] = {}
        self._budgets: dict[tuple[str, str], tuple[BudgetReport[datetime], ...]] = {}

    def unfinished(self) -> list[Workload]:
        """The workloads that have not ended, in the namespaces that are asked about."""
        present = (each for each in self._state.workloads.values() if each.controller or each.pods)
        return [each for each in present if not each.ended and self._snapshot.covers(each.object.shape.namespace)]

    def reports(self, workloads: Iterable[Workload]) -> list[WorkloadReport]:
        """By ClusterQueue: first those that have quota, then the pending in queue order, and then the rest by age."""
        by_age = sorted(workloads, key=lambda each: (each.object.created, each.object.arrival))
        waiting = {each.id: report for each in by_age if (report := self.report(each)).state in _NOT_STARTED}
        starts = self._starts(self._snapshot, {id: report.message for id, report in waiting.items()})
        estimated = {id: replace(report, **starts[id]._asdict()) for id, report in waiting.items()}
        return sorted((estimated.get(each.id) or self.report(each) for each in by_age), key=_order)

    def report(self, workload: Workload) -> WorkloadReport:
        """Without its estimates, since those are made for many workloads at once."""
        if workload.id not in self._reports:
            self._reports[workload.id] = self._report(workload)
        return self._reports[workload.id]

    def started(self, workload: Workload) -> Started | None:
        """None unless the workload's pods may be bound."""
        if workload.id not in self._started and (admission := workload.admission) and may_run(admission):
            self._started[workload.id] = Started(self._snapshot, self.forecasts.placer, workload, admission)
        return self._started.get(workload.id)

    def _report(self, workload: Workload) -> WorkloadReport:
        report = self._outline(workload)
        if workload.admission:
            return self._with_quota(report, workload, workload.admission)
        if workload.ended:
            return replace(report, state="Finished")
        found, written = obstacle(self._state, workload.id), last_written(workload)
        message = found.message if found else ""
        if (pending := self._state.pending.get(workload.id)) is None:
            return replace(report, state="Held" if workload.kind.is_on_hold(workload) else "Pending", message=message)
        if written and workload.object.shape.unsupported and not self._snapshot.whole:
            # It may only seem so for want of an object that this user cannot read, such as a TrainJob's runtime.
            message = written
        if pending.backing_off and written not in ("", message):
            message = f"{written}; {message}"
        if self._snapshot.whole:
            return self._judged(replace(report, message=message), pending, written)
        report = self._as_listed(report, pending)
        if not message and (reserved := read_reservation(written)):
            flavors = list(dict.fromkeys(name for _, names in reserved.shares for name in names))
            admission = AdmissionReport(flavors, sum(count for count, _ in reserved.shares), [], False)
            report = replace(report, state="Reserved", cluster_queue=reserved.cluster_queue, admission=admission)
            report = replace(report, position=None, budgets=(), fair_sharing=())
        return replace(report, message=message or written or NOTHING_WRITTEN)

    def _with_quota(self, report: WorkloadReport, workload: Workload, has: Admission) -> WorkloadReport:
        admission = AdmissionReport(has.flavors, has.count, [], False, spanned_by(self._state.labels_of, has))
        report = replace(report, cluster_queue=has.cluster_queue, admission=admission)
        if started := self.started(workload):
            return replace(report, state="Admitted", message=started.message)
        if is_evicting(has):
            return replace(report, state="Evicting", message=why_stopping(workload, has))
        found, written = obstacle(self._state, workload.id), last_written(workload)
        assert found
        return replace(report, state="Reserved", message=written if read_reservation(written) else found.message)

    def _judged(self, report: WorkloadReport, pending: PendingWorkload, written: str) -> WorkloadReport:
        """`report` has a message already if something comes before quota and nodes."""
        queues = self._state.queues
        if not pending.backing_off and queues.blocks(pending):
            report = replace(report, behind=name_of(self._state, queues.strict_head(pending.cluster_queue)))
        if (ids := (pending.local_queue_id, pending.cluster_queue)) not in self._budgets:
            self._budgets[ids] = budgets_of(self._snapshot.ledger.budgets, ids, as_date)
        if self._budgets[ids] or pending.ordered_local_queue:
            report = replace(report, budgets=self._budgets[ids], fair_sharing=usage_behind(self._state, pending))
        forecast = self.forecasts.of(pending)
        report = replace(report, flavors=[FlavorReport(*each) for each in forecast.reasons if each[0]])
        reasons = by_flavor(each for each in forecast.reasons if each[1])
        if report.message:
            return report
        if not (forecast.admissible and forecast.plan):
            reasons = with_reservation(reasons, pending, self._state.reservations.get(pending.id))
            # A refusal is not tried again until it could succeed, so its figures may have moved since it was written.
            # Somebody with rights in one namespace can read nothing newer, and all are to get the same answer.
            if is_for_want_of_capacity(written) and written != reasons and not forecast.barred:
                return replace(report, message=written, message_now=reasons)
            return replace(report, message=reasons)
        pods = sum(share.count for share in forecast.plan.shares)
        admission = AdmissionReport(
            forecast.plan.flavors, pods, list(forecast.victims), forecast.needs_autoscaler, forecast.topology
        )
        waits = forecast.victims or forecast.needs_autoscaler
        return replace(report, message=reasons if waits else "", admission=admission)

    def _as_listed(self, report: WorkloadReport, pending: PendingWorkload) -> WorkloadReport:
        """With what its LocalQueue's status says of it."""
        id = pending.local_queue_id
        if (status := self._snapshot.statuses.get(id)) is None:
            return report
        entry, shared = self._snapshot.entry_of(self._state.workloads[pending.id]), status.cluster_queue
        owned = [(id, status.budgets), *([(shared.name, shared.budgets)] if shared else ())]
        return replace(
            report,
            position=entry.position if entry else None,
            budgets=tuple(budget_report(queue, each, as_date) for queue, budgets in owned for each in budgets),
            fair_sharing=tuple(listed_usage(id, status)),
        )

    def _gpus(self, workload: Workload) -> int:
        if workload.admission:
            return sum(gpus_in({key[1]: amount}) for key, amount in usage_of(workload.admission.grants).items())
        return sum(pods * gpus_in(shape.charge) for pods, shape in pods_asked_for(self._state, workload))

    def _outline(self, workload: Workload) -> WorkloadReport:
        state, item, now = self._state, workload.object, self._snapshot.now
        local = state.local_queues.get(qualified(item.shape.namespace, item.shape.local_queue))
        return WorkloadReport(
            namespace=item.shape.namespace,
            name=workload.kind.name_of(item),
            kind=workload.kind.name,
            local_queue=item.shape.local_queue,
            cluster_queue=local.spec.cluster_queue if local else "",
            state="Pending",
            priority=state.queue_priority(item) if self._snapshot.whole else None,
            position=self.positions.get(workload.id) if self._snapshot.whole else None,
            pods=workload.kind.size(item),
            gpus=self._gpus(workload),
            age_seconds=max(int(now - item.created), 0) if self._snapshot.dated else None,
            message="",
            message_now=None,
            behind=None,
            admission=None,
            flavors=[],
            estimated_start=None,
            latest_start=None,
            estimated_at=None,
            why_no_estimate=None,
        )


def target(report: WorkloadReport) -> str:
    return typed_name(report.kind, report.name)


def outcome(report: WorkloadReport) -> str:
    """The report in one line."""
    admission = report.admission
    if report.behind:
        return behind(report.behind, report.cluster_queue)
    if admission is None or report.state in ("Reserved", "Evicting"):
        return report.message or "it has finished"
    on = f" on flavor {'+'.join(admission.flavors)}" if admission.flavors else ""
    some = f"{admission.pods} of its {report.pods}" if admission.pods < report.pods else str(admission.pods)
    terms = f"{on} with {some} {'pod' if some == '1' else 'pods'}"
    if report.state == "Admitted":
        rest = report.message.removeprefix(ADMITTED)
        return f"{ADMITTED}{terms}{f', but {rest}' if rest and rest == report.message else rest}"
    if admission.victims:
        terms += f", by preempting {', '.join(admission.victims)}"
    return f"it would be admitted{terms}{', and wait for an autoscaler' if admission.needs_autoscaler else ''}"


def _order(report: WorkloadReport) -> tuple[str, int, bool, int]:
    rank = _WITH_QUOTA.index(report.state) if report.has_quota else len(_WITH_QUOTA)
    return report.cluster_queue, rank, report.position is None, report.position or 0
