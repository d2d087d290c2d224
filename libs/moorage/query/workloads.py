"""Where each queued workload stands, for `explain` and `get workloads`."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from moorage.events.admissions import Admission
from moorage.events.facts import Job, Pod
from moorage.model.meta import Struct, qualified
from moorage.model.names import ON_HOLD
from moorage.query.forecast import Prospects, name_of
from moorage.query.snapshot import Snapshot
from moorage.quota.flavors.search import by_flavor
from moorage.state.pending.assembly import in_order, is_over
from moorage.state.pending.workload import PendingWorkload

GATED = "it is held back by a scheduling gate"
NOTHING_WRITTEN = "Moorage has not written why it waits"


class FlavorReport(Struct, frozen=True):
    name: str
    # Empty if it would do.
    reason: str


class AdmissionReport(Struct, frozen=True):
    flavors: list[str]
    pods: int
    victims: list[str]
    needs_autoscaler: bool


class WorkloadReport(Struct, frozen=True):
    namespace: str
    name: str
    kind: Literal["Job", "PodGroup", "Pod"]
    local_queue: str
    cluster_queue: str
    state: Literal["Admitted", "Pending", "Held", "Finished"]
    priority: int | None
    # From 1, among those in line in its ClusterQueue.
    position: int | None
    pods: int
    age_seconds: int | None
    # Why it waits. Empty if it does not, or need not.
    message: str
    # The one that it has, or else would get.
    admission: AdmissionReport | None
    flavors: list[FlavorReport]


class Reporter:
    def __init__(self, snapshot: Snapshot) -> None:
        self.prospects = Prospects(snapshot)
        self._snapshot = snapshot
        self._state = state = snapshot.state
        lines = map(state.queues.order, {workload.cluster_queue for workload in state.pending.values()})
        self._positions = {turn.id: position for line in lines for position, turn in enumerate(line, 1)}

    def unfinished(self) -> list[str]:
        """In the namespaces asked about."""
        return [id for id in self._state.queued if self._snapshot.covers(self._subject(id).shape.namespace)]

    def reports(self, ids: Iterable[str]) -> list[WorkloadReport]:
        """By ClusterQueue: the admitted, those in line in their order, and then the rest."""
        return sorted(map(self.report, sorted(ids, key=self._arrival)), key=_order)

    def report(self, id: str) -> WorkloadReport:
        state, subject = self._state, self._subject(id)
        report = self._outline(id, subject)
        members: list[Job | Pod] = [subject] if isinstance(subject, Job) else [*state.members.members(id).values()]
        if admission := state.admissions.get(id):
            return replace(report, state="Admitted", cluster_queue=admission.cluster_queue, admission=_has(admission))
        if id not in state.queued:
            return replace(report, state="Finished")
        if any(each.on_hold for each in members):
            written = subject.waiting if isinstance(subject, Job) else ""
            return replace(report, state="Held", message=written if written.endswith(ON_HOLD) else ON_HOLD)
        workload = state.pending.get(id)
        if workload is None:
            return replace(report, message=_out_of_line(subject))
        if not self._snapshot.whole:
            return replace(report, message=next(filter(None, map(written_on, members)), NOTHING_WRITTEN))
        return self._judged(report, workload)

    def _subject(self, id: str) -> Job | Pod:
        if job := self._state.jobs.get(id):
            return job
        return min(in_order(self._state.members.members(id).values()), key=is_over)

    def _arrival(self, id: str) -> tuple[float, int]:
        subject = self._subject(id)
        return subject.created, subject.arrival

    def _outline(self, id: str, subject: Job | Pod) -> WorkloadReport:
        state, shape, terms, now = self._state, subject.shape, subject.terms, self._snapshot.now
        local = state.local_queues.get(qualified(shape.namespace, shape.local_queue))
        job = state.jobs.get(id)
        return WorkloadReport(
            namespace=shape.namespace,
            name=subject.name if job else terms.group or subject.name,
            kind="Job" if job else "PodGroup" if terms.group else "Pod",
            local_queue=shape.local_queue,
            cluster_queue=local.spec.cluster_queue if local else "",
            state="Pending",
            priority=state.assembly.priority(subject) if self._snapshot.whole else None,
            position=self._positions.get(id),
            pods=job.count if job else terms.group_size or 1,
            age_seconds=None if now is None else max(int(now - subject.created), 0),
            message="",
            admission=None,
            flavors=[],
        )

    def _judged(self, report: WorkloadReport, workload: PendingWorkload) -> WorkloadReport:
        prospect, queues = self.prospects.of(workload), self._state.queues
        report = replace(report, flavors=[FlavorReport(*each) for each in prospect.reasons if each[0]])
        if workload.backing_off:
            return replace(report, message="it is backing off before it is tried again")
        if queues.blocks(workload):
            head = name_of(self._state, queues.strict_head(workload.cluster_queue))
            return replace(report, message=f"it is behind {head} in the StrictFIFO ClusterQueue {report.cluster_queue}")
        message = by_flavor(each for each in prospect.reasons if each[1])
        if not (prospect.admissible and prospect.plan):
            return replace(report, message=message)
        pods = sum(share.count for share in prospect.plan.shares)
        admission = AdmissionReport(prospect.plan.flavors, pods, list(prospect.victims), prospect.needs_autoscaler)
        waits = prospect.victims or prospect.needs_autoscaler
        return replace(report, message=message if waits else "", admission=admission)


def written_on(subject: Job | Pod) -> str:
    """Why it waits, as its scheduler last told it."""
    if isinstance(subject, Job):
        return subject.waiting
    return subject.scheduled.message if subject.scheduled else ""


def target(report: WorkloadReport) -> str:
    """As `explain` takes it."""
    return f"{'group' if report.kind == 'PodGroup' else report.kind.lower()}/{report.name}"


def outcome(report: WorkloadReport) -> str:
    """In one line."""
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


def _has(admission: Admission) -> AdmissionReport:
    flavors = dict.fromkeys(flavor for grant in admission.grants for flavor in grant.flavors.values())
    return AdmissionReport(list(flavors), sum(grant.count for grant in admission.grants), [], False)


def _out_of_line(subject: Job | Pod) -> str:
    if isinstance(subject, Pod):
        return GATED if subject.gated else "it runs, but no ClusterQueue can be charged for it"
    if not subject.suspended:
        return "it is not suspended, and has no admission"
    return "its earlier pods have yet to leave their nodes" if subject.count else "it has no pods to run"


def _order(report: WorkloadReport) -> tuple[str, bool, bool, int]:
    return report.cluster_queue, report.state != "Admitted", report.position is None, report.position or 0
