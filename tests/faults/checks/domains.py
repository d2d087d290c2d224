"""Pods that must share a topology domain do: in their slots, when they are placed, and when they are replaced."""

from tests.faults.checks.commits import new_admissions, new_placements
from tests.faults.checks.plain import ties_of
from tests.faults.checks.view import is_in
from tests.faults.checks.violation import require


def check(commit):
    """Yields the name of each thing that it did. What is asked is read from the pods, and not from the admission."""
    before, after = commit.before, commit.after
    for id, admission in new_admissions(commit).items():
        for shape, slots in zip(before.pending[id].shapes, admission["slots"], strict=True):
            nodes = slots["nodes"]
            for key, size in ties_of(shape):
                runs = (nodes[start : start + size] for start in range(0, len(nodes), size))
                is_split = any(len({_domain(after, node, key) for node in run}) > 1 for run in runs)
                require(not is_split, "domains", f"the slots of {id} are on {nodes}")
                yield "admission within a domain"
    placed = set(new_placements(commit))
    for pod in map(after.pods.get, sorted(placed)):
        for key, size in ties_of(pod["shape"]) if after.workload_of(pod) in after.admissions else ():
            fellows = list(_fellows(after, pod, size))
            # A write from a lost log, or a pod that was made with its node, may have split the earlier ones already.
            earlier = {_domain(after, after.node_of(each), key) for each in fellows if each["id"] not in placed}
            own = _domain(after, after.node_of(pod), key)
            together = {_domain(after, after.node_of(each), key) for each in fellows}
            require(own in earlier if earlier else together <= {own}, "domains", f"{pod['name']} is placed in {own}")
            if earlier:
                yield "replacement within a domain"


def is_tied(pods):
    return any(ties_of(pod["shape"]) for pod in pods)


def _fellows(view, pod, size):
    """The other pods that surely must share the pod's domain."""
    workload = view.workload_of(pod)
    grant = next(each for each in view.admissions[workload]["grants"] if is_in(pod, each))
    count, job = grant["topology"]["size"], view.jobs.get(workload, {})
    # Slices follow the pods' own ranks only while no index has finished, or waits for its turn.
    ranks = [each.get("rank", -1) for each in view.members[workload]]
    is_ranked = job.get("count") == count and all(0 <= rank < count for rank in ranks)
    for other in view.members[workload]:
        is_there = view.node_of(other) in view.nodes and not other["shape"].get("terminating")
        is_tied_to_it = size >= count or (is_ranked and other["rank"] // size == pod["rank"] // size)
        if other is not pod and is_there and is_in(other, grant) and is_tied_to_it:
            yield other


def _domain(view, node, key):
    return view.nodes[node]["labels"][key]
