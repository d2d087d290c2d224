"""Quota follows real pods: a queue is charged for what they hold on working nodes, and not for stranded ones."""

from collections import Counter

from tests.faults.checks.plain import OVERDUE_AFTER, STRANDED_AFTER, without_predecessors
from tests.faults.checks.view import amounts_of, is_reservation
from tests.faults.checks.violation import require


def by_resource(admission):
    total = Counter()
    for (_, resource), amount in amounts_of(admission).items() if admission else ():
        total[resource] += amount
    return total


def check(commit):
    """A commit that gives quota back, or places a pod, must leave enough. Yields what it did about real pods."""
    before, after = commit.before, commit.after
    placed = {after.workload_of(after.pods[id]) for id in after.placements.keys() - before.placements.keys()}
    for id, old in before.admissions.items():
        new = after.admissions.get(id)
        if new is old and id not in placed:
            continue
        # An adoption is made good by the commit after it, before any quota is given out.
        is_adoption = new and new["at"] != old["at"] and not is_reservation(old)
        if id in placed or not (is_adoption or by_resource(old) <= by_resource(new)):
            lacking = _held(after, id) - by_resource(new)
            require(not lacking, "charged", f"the pods of {id} hold {dict(lacking)} more than it is charged")
        if new:
            yield from _news(old, new)
    for id, overdue in after.overdue.items():
        if overdue != before.overdue.get(id):
            yield _check_overdue(after, overdue)


def _held(view, id):
    pods = (pod for pod in view.members.get(id, ()) if view.node_of(pod) and not view.is_down(view.node_of(pod)))
    return without_predecessors([(pod["shape"]["requests"], pod["shape"].get("terminating")) for pod in pods])


def _news(old, new):
    for field, name in ("extra", "quota charged beyond a grant"), ("givenBack", "quota of a stranded pod given back"):
        if any(field in each for each in new["grants"]) and not any(field in each for each in old["grants"]):
            yield name
    for field, name in ("successors", "slot taken over from a terminating pod"), ("stuck", "evicted workload stuck"):
        if field in new and field not in old:
            yield name


def _check_overdue(view, overdue):
    pod, stranded = view.pods[overdue["id"]], overdue.get("stranded")
    due = pod.get("leavesBy", float("inf")) + (STRANDED_AFTER if stranded else OVERDUE_AFTER)
    require(overdue["at"] >= due, "charged", f"{pod['name']} is given up on before its time")
    require(not stranded or view.is_down(pod["node"]), "charged", f"{pod['name']} is stranded on a working node")
    return "pod stranded" if stranded else "pod overdue"
