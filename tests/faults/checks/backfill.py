"""Backfill never delays a reservation, and a Backfill queue whose work is blocked has one."""

from collections import Counter
from math import inf

from tests.faults.checks.commits import new_admissions, new_placements
from tests.faults.checks.limits import may_be_stopped
from tests.faults.checks.view import amounts_of, priority, usage
from tests.faults.checks.violation import require
from tests.oracle.search import Search, plans

# The slack in seconds between a decision's clock and the times that it writes.
_SLACK = 0.001


def check(commit):
    """Yields a name for each thing that it did beside a reservation."""
    before, after = commit.before, commit.after
    started = [before.pending[id] for id in (*new_admissions(commit), *new_placements(commit)) if id in before.pending]
    queues = [each["clusterQueue"] for each in after.reservations.values()]
    require(len(queues) == len(set(queues)), "backfill", "a queue has two reservations")
    for id, reservation in after.reservations.items():
        old = before.reservations.get(id)
        if old != reservation:
            yield "reservation with no time" if reservation["at"] is None else "reservation with a time"
        if old != reservation or reservation["at"] is None:
            continue
        bound = [each for each in started if not _may_pass(before, each, reservation)]
        if bound and not _lacks(before, reservation):
            # What else this commit did, such as to adopt work or to start a preemptor, may have taken the room.
            lacking = _lacks(after, reservation) - _lacks(after.without(each.id for each in bound), reservation)
            names = ", ".join(each.name for each in bound)
            require(not lacking, "backfill", f"{names} would keep {before.pending[id].name} from {sorted(lacking)}")
            yield "start beside a reservation"


def check_at_rest(view):
    for id in view.facts["reservation"]:
        require(id in view.pending, "outlives", f"{id} is not pending, and has a reservation")
    reserving = {each["clusterQueue"] for each in view.reservations.values()}
    for queue in view.facts["cluster-queue"].keys() - reserving:
        if view.queue(queue).get("queueingStrategy") == "Backfill" and view.is_active(queue):
            for workload in view.pending_in(queue):
                require(not _would_fit_alone(view, workload), "backfill", f"{workload.name} has no reservation")


def _would_fit_alone(view, workload):
    if (
        view.is_filtered_out(workload.id, workload.queue)
        or view.facts["resource-quota"]
        or may_be_stopped(view, workload)
    ):
        return False
    empty = view.only(tag for tag in view.facts if tag not in ("pod", "admission", "placement"))
    cluster, pending = empty.cluster(), workload.plain()
    offered = (
        each
        for each in plans(cluster, pending)
        if not empty.tree.short(workload.queue, each.usage(pending.shapes), Counter())
    )
    return any(Search(cluster, pending, plan).has_nodes(()) for plan in offered)


def _may_pass(view, workload, reservation):
    """True for work that might be able to preempt the holder, or to lend to it, or whose own reservation is older."""
    holder, own = view.pending[reservation["id"]], view.reservations.get(workload.id)
    if own and own["since"] <= reservation["since"]:
        return True
    if not workload.queue:
        return priority(workload.shape) > min(map(priority, holder.shapes))
    if workload.queue == holder.queue:
        policy = view.queue(holder.queue).get("preemption", {}).get("withinClusterQueue", "Never")
        is_older = policy != "LowerPriority" and workload.queued_at < holder.queued_at
        return policy != "Never" and (workload.priority, is_older) > (holder.priority, False)
    return workload.queue in view.tenants and bool(view.tree.branches(workload.queue, holder.queue))


def _leaves(view, id):
    """By when a workload, or a pod in no queue, is gone if it keeps to its limit."""
    pods = [pod for pod in view.members.get(id) or [view.pods.get(id)] if pod and view.node_of(pod)]
    admission, job = view.admissions.get(id), view.jobs.get(id)
    if any(pod["id"] in view.overdue for pod in pods):
        return inf
    if admission is None:
        # The log has a victim's eviction before it has its deletion.
        by = view.evictions.get(id, {}).get("preemptor")
        evicted_at = (view.admissions.get(by) or view.placements.get(by, {})).get("at", inf)
        return max((pod.get("leavesBy", evicted_at + pod.get("graceSeconds", 30)) for pod in pods), default=inf)
    if "evicted" in admission:
        return admission["evicted"]["at"] + max((pod.get("graceSeconds", 30) for pod in pods), default=0)
    items = [job] if job else view.members.get(id, ())
    limit = min((each.get("terms", {}).get("maxSeconds") or inf for each in items), default=0)
    left = min(limit, inf if limit < inf else admission.get("defaultSeconds", inf)) - view.attempt(id).get(
        "ranSeconds", 0
    )
    start = admission["activeSince"] + admission["victimsGrace"] if "victimsGrace" in admission else admission["at"]
    return start + max(left, 0) + max((each.get("graceSeconds", 30) for each in items), default=0)


def _lacks(view, reservation):
    """The quota, and the resources of nodes, that its holder would be short of at its time."""

    def stays(id):
        return _leaves(view, id) > reservation["at"] + _SLACK

    used = usage(each for id, each in view.admissions.items() if stays(id))
    lacking = {str(key) for key in view.tree.short(reservation["clusterQueue"], amounts_of(reservation), used)}
    held = Counter()
    for slots in reservation["slots"]:
        for node in slots["nodes"]:
            held.update({(node, resource): amount for resource, amount in slots["shape"]["requests"].items()})
    for each in (each for each in view.occupants if stays(view.owner_of(each))):
        held.update(
            {key: n for resource, n in each.shape["requests"].items() if (key := (each.node, resource)) in held}
        )
    allocatable = {name: node["allocatable"] for name, node in view.nodes.items()}
    return lacking | {
        f"{resource} on {node}"
        for (node, resource), n in held.items()
        if n > allocatable.get(node, {}).get(resource, 0)
    }
