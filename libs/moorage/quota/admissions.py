"""What an admission records, whether it is decided or adopted."""

from collections.abc import Iterable

from moorage.events.admissions import Admission, Grant, Slots, usage_of
from moorage.events.work import Plan
from moorage.model.quantity import Amounts
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.pending.assembly import GROUP_PREFIX
from moorage.state.pending.workload import PendingWorkload


def admission_of(
    state: State,
    workload: PendingWorkload,
    cluster_queue: str,
    grants: Iterable[Grant],
    slots: Iterable[Slots],
    now: float,
) -> Admission:
    id, job = workload.id, state.jobs.get(workload.id)
    return Admission(
        id=id,
        attempt=workload.attempt,
        namespace=workload.shape.namespace,
        local_queue=workload.shape.local_queue,
        cluster_queue=cluster_queue,
        priority=workload.priority,
        queued_at=workload.default_order.queued_at,
        at=now,
        active_since=now,
        grants=tuple(grants),
        slots=() if job and job.foreign else tuple(slots),
        succeeded=()
        if job
        else tuple(uid for uid, pod in state.members.members(id).items() if pod.phase == "Succeeded"),
        kind="Job" if job else "PodGroup" if id.startswith(GROUP_PREFIX) else "Pod",
        name=workload.name,
    )


def borrowed(state: State, ledger: Ledger, plan: Plan, grants: tuple[Grant, ...]) -> dict[str, Amounts]:
    """How much of `grants` lies beyond the queue's nominal quota once the plan's victims have gone."""
    victims = filter(None, map(state.admissions.get, dict.fromkeys(plan.victims)))
    freed = usage_of(grant for each in victims if each.cluster_queue == plan.cluster_queue for grant in each.grants)
    pools = ledger.queue(plan.cluster_queue).pools
    beyond: dict[str, Amounts] = {}
    for (flavor, resource), amount in usage_of(grants).items():
        pool = pools[flavor, resource]
        if (excess := min(pool.used - freed.get((flavor, resource), 0) + amount - pool.quota, amount)) > 0:
            beyond.setdefault(flavor, {})[resource] = excess
    return beyond
