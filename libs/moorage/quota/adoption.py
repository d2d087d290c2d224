"""Admissions for work that is running without one: from its stamp, or else from where Kueue started it."""

from collections import Counter

from msgspec.structs import replace

from moorage.events.admissions import Admission, Grant, Slots, Stamp
from moorage.events.facts import Job, Pod
from moorage.quota.admissions import admission_of
from moorage.quota.grants import grants
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.pending.assembly import in_order, is_over
from moorage.state.pending.workload import PendingWorkload, PodSet


def adopt(state: State, ledger: Ledger, id: str, now: float) -> Admission | None:
    """None if the workload is not running, or the log already knows better."""
    job, known, attempt = state.jobs.get(id), state.admissions.get(id), state.attempts.get(id)
    if job:
        if job.suspended or job.finished:
            return None
        subject: Job | Pod = job
        stamp = job.stamp
    else:
        bound = [pod for pod in state.members.members(id).values() if pod.node and not pod.finished]
        if not bound:
            return None
        subject = max(bound, key=lambda pod: pod.stamp.at if pod.stamp else 0.0)
        stamp = subject.stamp
    if known and not (stamp and stamp.at > known.at):
        return None
    # A start that was on its way when its admission was taken back.
    if job and attempt and not known and (stamp.attempt if stamp else -1) < attempt.number:
        return None
    workload = state.assembly.of_job(job) if job else _running_pods(state, id, subject)
    if stamp is None:
        if job and not job.from_kueue:
            return None
        stamp = _infer(state, ledger, workload, subject, now)
    return _admission(state, workload, stamp, job, now) if stamp else None


def _running_pods(state: State, id: str, subject: Job | Pod) -> PendingWorkload:
    """As they are, even if the group is no longer complete."""
    by_role: dict[str, list[Pod]] = {}
    for pod in in_order(pod for pod in state.members.members(id).values() if not is_over(pod)):
        by_role.setdefault(pod.shape.pod_set_name, []).append(pod)
    pod_sets = tuple(PodSet(pods[0].shape, len(pods), tuple(pod.id for pod in pods)) for pods in by_role.values())
    return state.assembly.queued(id, subject.terms.group or subject.name, subject, pod_sets)


def _infer(state: State, ledger: Ledger, workload: PendingWorkload, subject: Job | Pod, now: float) -> Stamp | None:
    occupants = (state.occupants.get(uid) for uid in state.members.members(workload.id))
    node = next(
        (state.nodes[occupant.node] for occupant in occupants if occupant and occupant.node in state.nodes), None
    )
    selector = {each.key: each.values[0] for each in subject.shape.node_selector}
    plan = ledger.infer(workload, (node.labels if node else {}) | selector)
    if plan is None:
        return None
    return Stamp(workload.id, workload.attempt, plan.cluster_queue, now, grants(state, workload, plan))


def _admission(state: State, workload: PendingWorkload, stamp: Stamp, job: Job | None, now: float) -> Admission:
    nodes, members = seated(state, workload.id), state.members.members(workload.id).values()
    shapes = {each.shape.pod_set_name: each.shape for each in workload.pod_sets}
    living = Counter({each.shape.pod_set_name: each.size for each in workload.pod_sets})
    failed = Counter(pod.shape.pod_set_name for pod in members if pod.phase == "Failed")
    granted: list[Grant] = [
        grant
        if job
        else replace(grant, count=min(grant.count, living[grant.pod_set_name] + failed[grant.pod_set_name]))
        for grant in stamp.grants
    ]
    slots = [
        Slots(shapes.get(g.pod_set_name, workload.shape), tuple(nodes.get(g.pod_set_name, ()))[: g.count])
        for g in granted
    ]
    return replace(
        admission_of(state, workload, stamp.cluster_queue, granted, slots, now),
        attempt=stamp.attempt,
        at=stamp.at,
        placed=any(pod.node for pod in members),
        adopted=True,
    )


def seated(state: State, workload: str) -> dict[str, list[str]]:
    """The nodes of its pods, by role."""
    nodes: dict[str, list[str]] = {}
    for pod in state.members.members(workload).values():
        if occupant := state.occupants.get(pod.id):
            nodes.setdefault(state.pod_set_of(pod), []).append(occupant.node)
    return nodes
