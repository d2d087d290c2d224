"""Running work is evicted only at its owner's word, or for a preemptor that has the right. A fault is no reason."""

from tests.faults.checks.view import priority, usage
from tests.faults.checks.violation import require


def check(commit):
    """Yields the kind of each eviction."""
    before, after = commit.before, commit.after
    for id, admission in after.admissions.items():
        if (why := admission.get("evicted")) and "evicted" not in before.admissions.get(id, {}):
            require(_has_cause(commit, admission, why), "undisturbed", f"{id} is evicted: {why}")
            yield f"workload evicted: {why['reason']}"
    for id in (id for id in after.evictions if id not in before.evictions):
        pod, by = after.pods[id], after.evictions[id]["preemptor"]
        if (workload := after.workload_of(pod)) in after.admissions:
            require("evicted" in after.admissions[workload], "gang", f"{id} is evicted without the rest of {workload}")
        elif not pod["shape"].get("terminating"):
            require(_outranks(after, by, [pod["shape"]]), "undisturbed", f"{by} may not preempt {id}")
            yield "pod preempted"


def _has_cause(commit, admission, why):
    before, after, id = commit.before, commit.after, admission["id"]
    if not before.running(id):
        return True
    match why["reason"]:
        case "Deactivated":
            return before.jobs[id].get("held")
        case "ClusterQueueStopped":
            return before.queue(admission["clusterQueue"]).get("stopPolicy") == "HoldAndDrain"
        case "Preempted" if why["by"] in after.admissions:
            return _policy_allows(before, after.admissions[why["by"]], admission)
        case "Preempted":
            return _outranks(after, why["by"], [pod["shape"] for pod in before.members[id]])
    return False


def _outranks(view, preemptor, victims):
    """It must have been given its room in the same commit."""
    if preemptor in view.admissions:
        shape = view.admissions[preemptor]["slots"][0]["shape"]
    elif preemptor in view.placements:
        shape = view.pods[preemptor]["shape"]
    else:
        return False
    return shape.get("preempts", True) and priority(shape) > min(map(priority, victims))


def _policy_allows(view, preemptor, victim):
    queue, other = preemptor["clusterQueue"], victim["clusterQueue"]
    policy, lower = view.queue(queue).get("preemption", {}), victim["priority"] < preemptor["priority"]
    if queue == other:
        return policy.get("withinClusterQueue") == "LowerPriority" and lower
    used, quotas = usage(view.admissions.values()), view.quotas
    borrows = any(used[other, flavor] > quotas.nominal(other, flavor) for flavor in quotas.flavors(other))
    reclaims = {"Any": True, "LowerPriority": lower}.get(policy.get("reclaimWithinCohort"))
    return reclaims and borrows and quotas.root(queue) == quotas.root(other)
