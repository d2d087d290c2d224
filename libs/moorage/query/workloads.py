"""Where each queued workload stands, for `explain` and `get workloads`. Users' scripts read these structs as JSON."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from moorage.events.admissions import KindName
from moorage.kinds.workload import Workload
from moorage.model.meta import Struct, qualified
from moorage.query.forecast import Forecasts
from moorage.query.snapshot import Snapshot
from moorage.quota.flavors.reasons import by_flavor
from moorage.state.waiting_reasons import obstacle

NOTHING_WRITTEN = "Moorage has not written why it waits"


class FlavorReport(Struct, frozen=True):
    name: str
    # Empty if the workload could be admitted on this flavor.
    reason: str


class AdmissionReport(Struct, frozen=True):
    flavors: list[str]
    pods: int
    victims: list[str]
    needs_autoscaler: bool


class WorkloadReport(Struct, frozen=True):
    namespace: str
    name: str
    kind: KindName
    local_queue: str
    cluster_queue: str
    state: Literal["Admitted", "Pending", "Held", "Finished"]
    priority: int | None
    # Its position in the queue order of its ClusterQueue, from 1.
    position: int | None
    pods: int
    age_seconds: int | None
    # Why it waits. Empty if it does not, or need not.
    message: str
    # The admission that it has, or else would get.
    admission: AdmissionReport | None
    flavors: list[FlavorReport]


class Reporter:
    def __init__(self, snapshot: Snapshot) -> None:
        self.forecasts = Forecasts(snapshot)
        self._snapshot = snapshot
        self._state = state = snapshot.state
        orders = map(state.queues.order, {workload.cluster_queue for workload in state.pending.values()})
        self._positions = {key.id: position for order in orders for position, key in enumerate(order, 1)}

    def unfinished(self) -> list[Workload]:
        """The workloads that have not ended, in the namespaces that are asked about."""
        present = (each for each in self._state.workloads.values() if each.controller or each.pods)
        return [each for each in present if not each.ended and self._snapshot.covers(each.object.shape.namespace)]

    def reports(self, workloads: Iterable[Workload]) -> list[WorkloadReport]:
        """By ClusterQueue: first the admitted, then the pending in queue order, and then the rest by age."""
        by_age = sorted(workloads, key=lambda each: (each.object.created, each.object.arrival))
        return sorted(map(self.report, by_age), key=_order)

    def report(self, workload: Workload) -> WorkloadReport:
        report, pending = self._outline(workload), self._state.pending.get(workload.id)
        if has := workload.admission:
            admission = AdmissionReport(has.flavors, has.count, [], False)
            return replace(report, state="Admitted", cluster_queue=has.cluster_queue, admission=admission)
        if workload.ended:
            return replace(report, state="Finished")
        found = obstacle(self._state, workload.id, names_others=True)
        message = found.message if found else ""
        if pending is None:
            return replace(report, state="Held" if workload.kind.is_on_hold(workload) else "Pending", message=message)
        if not self._snapshot.whole:
            items = [workload.controller] if workload.controller else workload.kind.by_rank(workload.pods.values())
            return replace(report, message=next(filter(None, map(workload.kind.message, items)), NOTHING_WRITTEN))
        forecast = self.forecasts.of(pending)
        report = replace(report, flavors=[FlavorReport(*each) for each in forecast.reasons if each[0]])
        reasons = by_flavor(each for each in forecast.reasons if each[1])
        if found or not (forecast.admissible and forecast.plan):
            return replace(report, message=message or reasons)
        pods = sum(share.count for share in forecast.plan.shares)
        admission = AdmissionReport(forecast.plan.flavors, pods, list(forecast.victims), forecast.needs_autoscaler)
        waits = forecast.victims or forecast.needs_autoscaler
        return replace(report, message=reasons if waits else "", admission=admission)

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
            position=self._positions.get(workload.id),
            pods=workload.kind.size(item),
            age_seconds=None if now is None else max(int(now - item.created), 0),
            message="",
            admission=None,
            flavors=[],
        )


def target(report: WorkloadReport) -> str:
    """The workload's name as `explain` takes it, such as job/train."""
    return f"{'group' if report.kind == 'PodGroup' else report.kind.lower()}/{report.name}"


def outcome(report: WorkloadReport) -> str:
    """The report in one line."""
    admission = report.admission
    if admission is None:
        return report.message or "it has finished"
    on = f" on flavor {'+'.join(admission.flavors)}" if admission.flavors else ""
    some = f"{admission.pods} of its {report.pods}" if admission.pods < report.pods else str(admission.pods)
    terms = f"{on} with {some} {'pod' if some == '1' else 'pods'}"
    if report.state == "Admitted":
        return f"it is admitted{terms}"
    if admission.victims:
        terms += f", by preempting {', '.join(admission.victims)}"
    return f"it would be admitted{terms}{', and wait for an autoscaler' if admission.needs_autoscaler else ''}"


def _order(report: WorkloadReport) -> tuple[str, bool, bool, int]:
    return report.cluster_queue, report.state != "Admitted", report.position is None, report.position or 0
