"""Running work is evicted only at its owner's word, or for a preemptor that has the right and needs it gone.

A fault is no reason. A commit holds several decisions, so a preemption is judged at each point at which it may have
been decided: policy must allow it at one of them, and it is in vain only if it is so at all.
"""

from collections import defaultdict

from tests.faults.checks import provisioning, resource_quotas
from tests.faults.checks.domains import is_tied
from tests.faults.checks.nodes import objection
from tests.faults.checks.plain import STRANDED_AFTER
from tests.faults.checks.view import amounts_of, is_reservation, priority, usage
from tests.faults.checks.violation import require
from tests.oracle.model import Plan
from tests.oracle.search import Search


def check(commit, history):
    """Yields the kind of each eviction. `history` gives the views since a workload was judged."""
    before, after = commit.before, commit.after
    victims = defaultdict(list)
    for id, admission in after.admissions.items():
        if (why := admission.get("evicted")) and "evicted" not in before.admissions.get(id, {}):
            if why["reason"] == "Preempted":
                victims[why["by"]].append(id)
            else:
                # One that is adopted as evicted had been stopped already.
                require(
                    _has_cause(before, before.admissions.get(id, admission), why),
                    "undisturbed",
                    f"{id} is evicted: {why}",
                )
            yield f"workload evicted: {why['reason']}"
    for id in (id for id in after.evictions if id not in before.evictions):
        pod = after.pods[id]
        if (workload := after.workload_of(pod)) in after.admissions:
            require("evicted" in after.admissions[workload], "gang", f"{id} is evicted without the rest of {workload}")
        elif not pod["shape"].get("terminating"):
            victims[after.evictions[id]["preemptor"]].append(id)
            yield "pod preempted"
    for by, ids in victims.items():
        given_room = by in after.admissions or by in after.placements
        require(given_room and by in before.pending, "undisturbed", f"{ids} are evicted for {by}, which gets no room")
        if by in after.admissions:
            yield from _check_workload(commit, before.pending[by], ids, history)
        else:
            _check_pod(commit, before.pending[by], ids)


def _has_cause(before, admission, why):
    """Nothing here reads an object of another namespace, but for the victims that a reservation waits for."""
    id = admission["id"]
    job, pods, idle = before.jobs.get(id), before.members.get(id, ()), not before.running(id)
    match why["reason"]:
        case "Deactivated":
            return any(each.get("held") for each in ([job] if job else pods))
        case "ClusterQueueStopped":
            return before.queue(admission["clusterQueue"]).get("stopPolicy") == "HoldAndDrain"
        case "Suspended":
            return job and job.get("suspended")
        case "PodsGated":
            return idle and any(pod.get("gated") for pod in pods)
        case "VictimsDidNotLeave":
            return is_reservation(admission) and not _victims_may_yet_leave(before, admission, why["at"])
        case "PodsDenied":
            return idle and any(each["controller"] == id for each in before.facts["failed-create"].values())
        case "NodeFailures":
            return is_tied(pod for pod in pods if pod["id"] in admission.get("unplaced", ()))
        case "QuotaUnavailable":
            return is_reservation(admission)
        case "ProvisioningFailed" | "ProvisioningTimeout" | "CapacityRevoked":
            return provisioning.has_cause(before, admission, why["reason"])
        case "RequeuingLimitExceeded" if "ProvisioningRequest" in why["message"]:
            return provisioning.has_cause(before, admission, "ProvisioningFailed")
        case "PodsDidNotArrive" | "PodsDidNotFit" | "RequeuingLimitExceeded":
            return idle and not admission.get("placed")
        case "Superseded":
            # What runs gives way only if a late write started it, on quota that others have been given.
            others = usage(each for other, each in before.admissions.items() if other != id and "evicted" not in each)
            is_over = before.tree.short(admission["clusterQueue"], amounts_of(admission), others)
            return idle or (job and job.get("suspended")) or (admission.get("adopted") and is_over)
    return False


def _victims_may_yet_leave(view, admission, now):
    """True if it has victims left, all within their grace periods, and no overdue pod can be in its way."""
    workloads = (view.members.get(id, ()) for id in admission.get("waitsForWorkloads", ()))
    named = (view.pods.get(id) for id in admission.get("waitsForPods", ()))
    pods = [pod for pod in (*named, *(pod for each in workloads for pod in each)) if pod and view.node_of(pod)]
    nodes = {node for slots in admission["slots"] for node in slots["nodes"]}
    in_the_way = any(each["node"] in nodes and each["at"] > admission["at"] for each in view.overdue.values())
    return pods and not in_the_way and all(now < pod.get("leavesBy", 0) + STRANDED_AFTER for pod in pods)


def _check_pod(commit, pod, ids):
    """A pod in no queue goes by pod priority, and takes whole workloads."""
    before, node = commit.before, commit.after.placements[pod.id]["node"]
    for id in ids:
        shapes = [each.shape for each in before.occupants if before.owner_of(each) == id]
        outranks = pod.shape.get("preempts", True) and any(priority(each) < priority(pod.shape) for each in shapes)
        require(outranks, "undisturbed", f"{pod.name} may not preempt {id}")

        def is_needed(view, id=id):
            gone = (each for each in view.occupants if each.leaving or view.owner_of(each) in set(ids) - {id})
            leaving_here = {each.id for each in gone if each.node == node}
            return objection(view, [each for each in view.occupants if each.id not in leaving_here], pod.shape, node)

        require(any(map(is_needed, commit.moments(pod.id, ids))), "in vain", f"{pod.name} fits beside {id}")


def _check_workload(commit, workload, ids, history):
    admission, pending = commit.after.admissions[workload.id], workload.plain()
    grants = admission["grants"]
    plan = Plan(tuple(each["flavors"] for each in grants), tuple(each["count"] for each in grants))
    nodes = [each["nodes"] for each in admission["slots"]]

    def judge(view, victims):
        cluster = view.cluster(protected=view.protected_from(workload.queue, admission["at"]), evicted_gone=True)
        return Search(cluster, pending, plan), [each for each in cluster.running if each.name in victims]

    def is_allowed(view):
        search, victims = judge(view, ids)
        return search.policy.has_quota(victims) and search.policy.allows(victims)

    def will_do(view, victims, nodes=None):
        if not view.is_active(workload.queue):
            return False
        gone = [id for id, each in view.admissions.items() if id in victims or "evicted" in each]
        if not resource_quotas.has_room(view, workload, plan.counts[0], gone, lagging=False):
            return False
        search, victims = judge(view, victims)
        return not search.fault(victims, nodes)

    name = workload.name
    require(any(map(is_allowed, commit.moments(workload.id, ids))), "undisturbed", f"{name} may not preempt {ids}")
    for id in ids:
        others = set(ids) - {id}
        fits = all(will_do(view, others, nodes) for view in commit.moments(workload.id, ids))
        require(not fits, "in vain", f"{name} fits beside {id}")
        # A scorer chose the nodes, so others that would have done count only if it could have seen them.
        fits = all(will_do(view, others) for view in commit.moments(workload.id, ids))
        require(
            not (fits and all(will_do(v, others) for v in history(workload))), "in vain", f"{name} could spare {id}"
        )
    queues = {commit.before.admissions[id]["clusterQueue"] for id in ids if id in commit.before.admissions}
    if queues - {workload.queue}:
        yield "preemption in a cohort, by fair share" if commit.before.strategies else "preemption in a cohort, classic"
    if len(ids) > 1:
        yield "preemption of several victims"
