"""Why no plan of a queued workload can be placed, and which changes could help."""

from math import inf

from moorage.events.decisions import MAX_MESSAGE, Help, Refusal
from moorage.events.work import Plan
from moorage.model.notifications import GaveUp, report
from moorage.model.selectors import Selector
from moorage.placement.diagnosis import Diagnosis
from moorage.quota.flavors.reasons import by_flavor
from moorage.quota.steps import BUDGETS
from moorage.solver.gang import Gang
from moorage.solver.nearest_domain import why_no_domain
from moorage.solver.queued import QueuedSearch
from moorage.solver.too_large import amounts_checked, keys_read
from moorage.solver.verdicts import Verdicts
from moorage.solver.victims import occupants_of


def diagnose(search: QueuedSearch, plan: Plan) -> tuple[str, Diagnosis]:
    """Why a plan's pods do not all fit: a message, and the diagnosis of a pod that has no node."""
    placer = search.placer
    victims = [id for victim in plan.victims for id in occupants_of(placer.cluster.state, victim)]
    with placer.cluster.without(victims), Gang(placer, search.workload, plan) as gang:
        if message := why_no_domain(gang):
            return message, Diagnosis(placer, gang.pods[0].flavored)
        if (shape := gang.place()) is None:
            # The plan is out of date, since its pods would fit if its victims could still be evicted.
            return "the work that holds its quota cannot be preempted", Diagnosis(placer, search.workload.shape)
        diagnosis, placed = Diagnosis(placer, shape), len(gang.layout)
        # What it says of devices holds only while the gang's other pods are on their nodes.
        message = diagnosis.message + diagnosis.example
    some = f"only {placed} of {len(gang.pods)} pods fit; for the next, " if placed else ""
    return some + message, diagnosis


def refusal(search: QueuedSearch, now: float) -> Refusal:
    """For a search that has found nothing."""
    workload, request, plans = search.workload, search.request, search.plans
    messages = []
    helped_by: set[Help] = {"queues"} if request.shortfalls is None else {"queues", "quota"}
    watches: list[Selector | None] = []
    needs: tuple[tuple[str, int], ...] = ()
    counted: tuple[str, ...] = ()
    by_labels = False
    # The node label keys that matter, or None for any. A diagnosis covers one pod set, and other pod sets may read
    # other labels.
    keys: set[str] | None = set() if len(workload.pod_sets) == 1 else None
    for plan in plans:
        message, diagnosis = diagnose(search, plan)
        messages.append(message)
        helped_by |= diagnosis.helped_by
        watches += diagnosis.watches
        needs, counted = diagnosis.needs, counted or diagnosis.counted
        keys = None if keys is None or diagnosis.keys is None else keys.union(diagnosis.keys)
        gang = Gang(search.placer, workload, plan)
        # A diagnosis covers one pod, and other pods of a group may have labels that something selects.
        by_labels |= diagnosis.by_labels or len(gang.shapes) > 1
        if len(gang.pods) > 1 or search.may_evict:
            # With other nodes for its first pods, or with victims, a different filter may have been in the way.
            reasons = [each.reason for shape in gang.shapes for each in search.placer.program(shape).filters]
            helped_by.update(reason.help for reason in reasons)
            if any(map(search.placer.cluster.wants_devices, gang.shapes)):
                helped_by.add("devices")
            watches += (selector for reason in reasons for selector in reason.watches)
    verdicts, by_nodes = Verdicts(search, messages), bool(plans)
    for shape in verdicts.oversized:
        helped_by.add("nodes")
        if not plans:
            # Only a node that could hold a pod is news.
            needs = tuple(amounts_checked(search.placer, shape).items())
        keys = None if keys is None else keys | keys_read(search.placer, shape)
        # A PlacementProfile may change which nodes suit a pod, and need not apply to all that quota refuses alike.
        if search.placer.cluster.profiles.of(shape).names:
            helped_by.add("profiles")
            by_nodes = True
    times = [request.retry_at, search.protected_until]
    if search.gave_up:
        report(GaveUp(workload.cluster_queue))
        times.append(now + BUDGETS[search.budget][1])
    return Refusal(
        id=workload.key_for_nodes(by_labels=by_labels) if by_nodes else workload.class_key,
        # Quota was judged earlier than nodes, so the refusal dates from the request.
        judged_at=request.offset,
        # Not "Unschedulable", which would call an autoscaler for a workload that has been given no quota.
        reason="WaitingForQuota",
        message=by_flavor(verdicts.reasons)[:MAX_MESSAGE],
        helped_by=tuple(sorted(helped_by)),
        # `needs` keeps the refusal active until a node has room for one such pod. That is safe only if all the pods are
        # alike and no workload could be evicted.
        needs=needs if len(workload.pod_sets) == 1 and not search.may_evict else (),
        watches=tuple(each for each in dict.fromkeys(watches) if each is not None),
        keys=None if keys is None else tuple(sorted(keys)),
        cluster_queue=workload.cluster_queue,
        shortfalls=request.shortfalls or (),
        retry_at=min((each for each in times if each is not None and each < inf), default=None),
        counted=counted if len(workload.pod_sets) == 1 else (),
        budget=(search.budget + 1) % len(BUDGETS) if search.gave_up else 0,
    )
