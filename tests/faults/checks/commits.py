"""What one commit gives out: room, within every hard constraint; quota, within its limits; and gangs, whole."""

from collections import Counter

from tests.faults.checks import provisioning, resource_quotas
from tests.faults.checks.charges import by_resource
from tests.faults.checks.nodes import objection
from tests.faults.checks.view import amounts_of, has_victims, is_in, is_reservation, usage
from tests.faults.checks.violation import Violation, require


def check(commit):
    """Yields the name of each thing that it did."""
    before, after = commit.before, commit.after
    admitted = new_admissions(commit)
    for id, admission in after.admissions.items():
        old = before.admissions.get(id)
        if id in admitted:
            yield from _check_admission(commit, admission)
        # After a rollback the log may have only the reservation of a Job that has since started.
        elif _is_new(admission, old) or (admission["at"] != old["at"] and _is_stamped(after, admission)):
            yield "adoption"
        # A tenant can break its own gang, by making one of its pods with a node.
        elif admission.get("placed") and not (old.get("placed") or any("node" in pod for pod in after.members[id])):
            placed = sum(bool(after.node_of(pod)) for pod in after.members[id])
            early = (
                slots.get("early", grant["count"])
                for grant, slots in zip(admission["grants"], admission["slots"], strict=True)
            )
            require(placed >= sum(early), "gang", f"only {placed} pods of {id} are placed")
    _check_quota(after, admitted)
    yield from _check_starts(commit)
    for id in new_placements(commit):
        yield "placement"
        require(id in after.pods and not before.node_of(before.pods[id]), "room", f"{id} is gone or has a node")
        if workload := after.workload_of(after.pods[id]):
            _check_member(after, workload, id)
    _check_growth(commit, admitted)
    yield from (
        "withdrawal"
        for id, new in after.placements.items()
        if "withdrawnAt" in new.keys() - before.placements.get(id, {}).keys()
    )
    _check_occupants(commit, admitted)


def new_admissions(commit):
    """Those that give quota out. An adoption only writes down what was given before."""
    old, after = commit.before.admissions, commit.after
    return {
        id: new for id, new in after.admissions.items() if _is_new(new, old.get(id)) and not _is_stamped(after, new)
    }


def new_placements(commit):
    old = commit.before.placements
    return [id for id, new in commit.after.placements.items() if new["node"] != old.get(id, {}).get("node")]


def _is_new(admission, old):
    """A reservation gets a new time when its victims have left."""
    return (
        old is None
        or old["attempt"] != admission["attempt"]
        or (old["at"] != admission["at"] and not is_reservation(old))
    )


def _is_stamped(view, admission):
    id = admission["id"]
    stamped = view.jobs.get(id, {}), view.pods.get(id, {}), *view.members.get(id, ())
    is_stamped = any(each.get("stamp", {}).get("at") == admission["at"] for each in stamped)
    return is_stamped or provisioning.is_recorded(view, admission)


def _check_admission(commit, admission):
    id, grants = admission["id"], admission["grants"]
    workload = commit.before.pending.get(id)
    require(workload, "admission", f"{id} was not pending")
    require(workload.queue == admission["clusterQueue"], "admission", f"{id} waits in {workload.queue}")
    require("stopPolicy" not in commit.before.queue(workload.queue), "admission", f"{workload.queue} is stopped")
    require(len(grants) == len(admission["slots"]) == len(workload.shapes), "gang", f"{id} lacks a pod set")
    awaits_nodes = provisioning.is_autoscaled(commit.after, admission) and not _slots(admission)
    for grant, slots, shape, count in zip(grants, admission["slots"], workload.shapes, workload.counts, strict=True):
        require(grant["charge"] == shape["requests"], "quota", f"{id} is charged wrongly")
        require("early" not in slots or commit.before.may_come_late(id, grant["role"]), "gang", f"{id} starts in part")
        least = min(workload.min_count or count, count)
        require(least <= grant["count"] <= count, "gang", f"{id} has the wrong number of pods")
        require(len(slots["nodes"]) == (0 if awaits_nodes else grant["count"]), "gang", f"{id} lacks slots")
    require(not commit.after.is_filtered_out(id, workload.queue), "admission", f"{id} passes its queue's filter")
    yield "admission"
    yield from resource_quotas.check_admission(commit, workload, admission)
    if "policies" in commit.after.queue(workload.queue):
        yield "admission under a queue policy"
    if grants[0]["count"] < workload.counts[0]:
        yield "admission with fewer pods"
    if any("early" in slots for slots in admission["slots"]):
        yield "admission with a late pod set"
    if admission.get("kind") in ("JobSet", "LeaderWorkerSet"):
        yield f"admission of a {admission['kind']}"
    if len(grants) > 1:
        yield "admission of mixed shapes"
    if any(shape.affinity for shape in workload.plain().shapes):
        yield "admission with affinity to its own pods"
    borrows = commit.after.tree.is_over(workload.queue, amounts_of(admission), usage(commit.after.admissions.values()))
    if borrows and not is_reservation(admission):
        yield "admission that borrows"


def _check_member(view, workload, pod):
    admission = view.admissions.get(workload)
    require(
        admission and not is_reservation(admission), "admission", f"{pod} is placed, and {workload} is not admitted"
    )
    grant = _grant_of(view, workload, pod)
    placed = [each for each in view.members[workload] if is_in(each, grant) and view.node_of(each)]
    leaving = [each for each in placed if each["shape"].get("terminating")]
    require(len(placed) - len(leaving) <= grant["count"], "quota", f"{workload} has more pods than it is charged for")
    lost = sum(view.is_down(view.node_of(each)) for each in leaving)
    require(len(placed) - lost <= 2 * grant["count"], "predecessors", f"a slot of {workload} has two predecessors")


def _grant_of(view, workload, occupant_id):
    grants = view.admissions[workload]["grants"]
    pod = view.pods.get(occupant_id)
    grant = next((each for each in grants if (is_in(pod, each) if pod else each["role"] == occupant_id[1])), None)
    require(grant, "quota", f"{occupant_id} is in no pod set that {workload} is charged for")
    return grant


def _check_quota(view, admitted):
    """Each must fit once the evicted have gone, and unless it waits for that, now as well."""
    counted = [each for id, each in view.admissions.items() if id not in admitted]
    for id, admission in admitted.items():
        later = [each for each in counted if "evicted" not in each or "stuck" in each]
        now = [each for each in counted if not has_victims(each)]
        for others in [later] if has_victims(admission) else [later, now]:
            require(_has_quota(view, admission, others), "quota", f"{id} takes {admission['clusterQueue']} too far")
        counted.append(admission)


def _check_growth(commit, admitted):
    """A pod that is larger than its slot, or replaces a stranded one, gets the difference from free quota."""
    before, after = commit.before, commit.after
    for id in {after.workload_of(after.pods[each]) for each in new_placements(commit)} & before.admissions.keys():
        admission = after.admissions[id]
        grown = amounts_of(admission) - amounts_of(before.admissions[id])
        # A resize is charged whether or not it fits, so what the pods that were there already hold is left out.
        unpaid = Counter()
        for grant in before.admissions[id]["grants"]:
            there = (pod for pod in before.members[id] if before.node_of(pod) and is_in(pod, grant))
            held = sum((Counter(pod["shape"]["requests"]) for pod in there), Counter())
            unpaid += held - by_resource({"grants": [grant]})
        grown = {key: each for key, each in grown.items() if not unpaid[key[1]]}
        others = [
            before.admissions.get(other, each)
            for other, each in after.admissions.items()
            if other not in admitted and not is_reservation(each) and "evicted" not in each
        ]
        used = usage(others) & usage(after.admissions.values())
        require(not after.tree.short(admission["clusterQueue"], grown, used), "quota", f"{id} grows beyond its limits")


def _has_quota(view, admission, others):
    return not view.tree.short(admission["clusterQueue"], amounts_of(admission), usage(others))


def _check_starts(commit):
    """A reservation starts only when it fits beside the work that has started, evicted or not."""
    before, after = commit.before, commit.after
    for id, admission in after.admissions.items():
        was_reserved = has_victims(before.admissions.get(id, {}))
        if was_reserved and not (is_reservation(admission) or "evicted" in admission or _is_stamped(after, admission)):
            others = [each for other, each in after.admissions.items() if other != id and not has_victims(each)]
            require(_has_quota(after, admission, others), "quota", f"{id} starts before its quota is free")
            yield "reservation started"


def _check_occupants(commit, admitted):
    """There must be an order in which each new occupant fits."""
    before, after = commit.before, commit.after
    placed, gained = set(new_placements(commit)), set()
    for id, admission in after.admissions.items():
        if id in admitted or not _is_new(admission, before.admissions.get(id)):
            gained |= {(id, *slot) for slot in _slots(admission) - _slots(before.admissions.get(id, {}))}
    new = [occupant for occupant in after.occupants if occupant.id in placed or occupant.id[:3] in gained]
    occupants = [occupant for occupant in after.occupants if occupant not in new]
    # A reservation may be counted on top of its victims, so it must not be in the way of an earlier occupant.
    new.sort(key=lambda occupant: occupant.reserved)
    # For spreading, what the commit releases may count either way.
    ids = {occupant.id for occupant in after.occupants}
    released = [occupant for occupant in before.occupants if occupant.id not in ids and "spread" in occupant.shape]
    while new:
        found = {
            occupant.id: _objection(after, occupants, occupant) and _objection(after, occupants + released, occupant)
            for occupant in new
        }
        fitting = next((occupant for occupant in new if not found[occupant.id]), None)
        if fitting is None:
            invariant, why = found[new[0].id]
            raise Violation(invariant, f"{new[0].id} is given node {new[0].node}: {why}")
        new.remove(fitting)
        occupants.append(fitting)


def _slots(admission):
    pod_sets = zip(admission.get("grants", ()), admission.get("slots", ()), strict=False)
    return Counter((grant["role"], node) for grant, slots in pod_sets for node in slots["nodes"])


def _objection(view, occupants, occupant):
    """A reservation counts on the departure of those that are leaving its own node, or its workload's victims."""
    workload = view.workload_of(view.pods[occupant.id]) if occupant.id in view.pods else occupant.id[0]
    labels = _grant_of(view, workload, occupant.id).get("nodeLabels") if workload else None
    if not occupant.reserved:
        return objection(view, occupants, occupant.shape, occupant.node, labels)
    staying = [each for each in occupants if not (each.leaving and (workload or each.node == occupant.node))]
    return objection(view, staying, occupant.shape, occupant.node, labels)
