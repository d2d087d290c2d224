"""Finds nodes for a queued workload. Every plan is tried as it is, before any with more victims or fewer pods."""

from collections.abc import Container, Sequence
from itertools import takewhile

from msgspec.structs import replace

from moorage.events.decisions import MAX_MESSAGE, Help, Refusal
from moorage.events.work import Plan, Request
from moorage.model.selectors import Selector
from moorage.placement.placer import Placer
from moorage.quota.flavors.search import by_flavor
from moorage.solver.gang import Gang, can_provision, diagnose
from moorage.solver.solution import Feasibility, Solution
from moorage.state.pending_workload import PendingWorkload


def _largest(workload: PendingWorkload, request: Request) -> Sequence[Plan]:
    """The first plan for each choice of flavors. A later one has fewer pods, and only `_shrink` uses it."""
    if not workload.min_count:
        return request.plans or ()
    first: dict[str, Plan] = {}
    for plan in request.plans or ():
        first.setdefault(plan.name, plan)
    return list(first.values())


def place(placer: Placer, workload: PendingWorkload, request: Request) -> Solution | None:
    for plan in _largest(workload, request):
        with (gang := Gang(placer, workload, plan)).trial():
            if gang.place():
                return Solution(tuple(gang.nodes), gang.occupants, plan)
        if can_provision(placer.cluster.state, workload, plan):
            return Solution((), {}, plan)
    return None


def preempt(placer: Placer, workload: PendingWorkload, request: Request, evicting: Container[str]) -> Solution | None:
    for plan in _largest(workload, request):
        with (gang := Gang(placer, workload, plan)).trial():
            if gang.preempt(evicting):
                final = replace(plan, victims=tuple(gang.victim_workloads))
                return Solution(tuple(gang.nodes), gang.occupants, final, tuple(gang.victim_pods))
    return _shrink(placer, workload, request) if workload.min_count else None


def _shrink(placer: Placer, workload: PendingWorkload, request: Request) -> Solution | None:
    """The plan that places the most pods, cut down to that count.

    Plans with victims are skipped, because their victims were chosen for more pods than would start.
    """
    best = None
    for plan in (plan for plan in request.plans or () if not plan.victims):
        with (gang := Gang(placer, workload, plan)).trial():
            gang.place()
        if len(gang.nodes) >= (len(best.nodes) + 1 if best else workload.min_count):
            smaller = replace(plan, shares=(replace(plan.shares[0], count=len(gang.nodes)),))
            best = Solution(tuple(gang.nodes), gang.occupants, smaller)
    return best


def passed_over(request: Request, chosen: Plan) -> tuple[tuple[str, str], ...]:
    """Why the workload gets no better plan: first the plans that lacked nodes, then the flavors that lacked a plan."""
    flavors = [share.flavors for share in chosen.shares]
    higher = takewhile(lambda plan: [share.flavors for share in plan.shares] != flavors, request.plans or ())
    return (*((plan.name, "its nodes had no room for all the pods") for plan in higher), *request.passed_over)


def judge(placer: Placer, workload: PendingWorkload, request: Request) -> Refusal | Feasibility:
    """Refuses the workload if no plan can be placed, even by preempting or shrinking."""
    if place(placer, workload, request):
        return Feasibility.FITS
    if preempt(placer, workload, request, placer.cluster.state.evictions):
        return Feasibility.PREEMPTS
    state, plans = placer.cluster.state, _largest(workload, request)
    messages = []
    helped_by: set[Help] = {"queues"} if request.shortfalls is None else {"queues", "quota"}
    watches: list[Selector] = []
    needs: tuple[tuple[str, int], ...] = ()
    counted: tuple[str, ...] = ()
    # A diagnosis covers one pod, and other pods of a group may have labels that something selects.
    by_labels = len({state.pods[uid].shape.key for each in workload.pod_sets for uid in each.pods}) > 1
    # The node label keys that matter, or None for any. A diagnosis covers one pod set, and other pod sets may read
    # other labels.
    keys: set[str] | None = set() if len(workload.pod_sets) == 1 else None
    for plan in plans:
        message, diagnosis = diagnose(placer, workload, plan)
        messages.append((plan.name, message))
        helped_by |= diagnosis.helped_by
        watches += diagnosis.watches
        by_labels |= diagnosis.by_labels
        needs, counted = diagnosis.needs, counted or diagnosis.counted
        keys = None if keys is None or diagnosis.keys is None else keys.union(diagnosis.keys)
    # `needs` keeps the refusal active until a node has room for one such pod. That is safe only if all the pods are
    # alike and no workload could be evicted.
    simple = len(workload.pod_sets) == 1 and not any(plan.victims or plan.candidates for plan in plans)
    return Refusal(
        id=workload.key_for_nodes(by_labels=by_labels) if plans else workload.class_key,
        # Quota was judged earlier than nodes, so the refusal dates from the request.
        judged_at=request.offset,
        # Not "Unschedulable", which would call an autoscaler for a workload that has been given no quota.
        reason="WaitingForQuota",
        message=by_flavor((*messages, *request.passed_over))[:MAX_MESSAGE],
        helped_by=tuple(sorted(helped_by)),
        needs=needs if simple else (),
        watches=tuple(dict.fromkeys(watches)),
        keys=None if keys is None else tuple(sorted(keys)),
        cluster_queue=workload.cluster_queue,
        shortfalls=request.shortfalls or (),
        retry_at=request.retry_at,
        counted=counted if len(workload.pod_sets) == 1 else (),
    )
