"""Which of a workload's pods hold its slots, and so its quota.

A pod that is being deleted keeps its slot only until a replacement takes it over. It is then that pod's *predecessor*,
and is not charged for. If the replacement is deleted too, the next must wait for the predecessor to leave, or a tenant
could run any number of terminating pods in one slot. None of this counts on a node that is down, where nothing runs.
"""

from collections.abc import Container, Mapping

from moorage.events.admissions import Admission
from moorage.events.decisions import Overdue
from moorage.events.facts import Pod
from moorage.kinds.pods import creation_order
from moorage.kinds.workload import Workload
from moorage.state.facts import Facts

# An admission must fit in one record. Terminating pods beyond this many are charged for in full.
_MOST_PREDECESSORS = 2048


def pods_on_nodes(occupants: Container[str], workload: Workload) -> dict[str, list[Pod]]:
    """The workload's pods that are placed or bound, by pod set."""
    found: dict[str, list[Pod]] = {}
    pod_set_of = workload.kind.pod_set_of
    for uid, pod in workload.pods.items():
        if uid in occupants:
            found.setdefault(pod_set_of(pod), []).append(pod)
    return found


def is_lost(facts: Facts, pod: Pod) -> bool:
    """True if the pod is being deleted on a node that is down. Unless the node comes back, it will be stranded."""
    return pod.shape.terminating and bool(pod.node) and facts.is_down(pod.node)


def successors(facts: Facts, admission: Admission, on_nodes: Mapping[str, list[Pod]]) -> dict[str, str]:
    """The admission's `successors`, without those that have served, and with a pair for each new replacement."""
    pairs: dict[str, str] = {}
    for grant in admission.grants:
        everyone = on_nodes.get(grant.pod_set_name, ())
        if len(everyone) <= grant.count and not admission.successors:
            continue
        pods = {pod.id: pod for pod in sorted(everyone, key=creation_order) if not is_lost(facts, pod)}
        kept = {old: new for old, new in admission.successors.items() if old in pods and new in pods}
        paired = {*kept, *kept.values()}
        single = [uid for uid in pods if uid not in paired]
        too_many = min(len(pods) - len(kept) - grant.count, len(single) // 2, _MOST_PREDECESSORS - len(pairs | kept))
        leaving = dict.fromkeys([uid for uid in single if pods[uid].shape.terminating][: max(too_many, 0)])
        pairs |= kept | dict(zip(leaving, (uid for uid in reversed(single) if uid not in leaving), strict=False))
    return pairs


def holders(facts: Facts, admission: Admission, pods: list[Pod]) -> list[Pod]:
    """Those of one pod set's pods on nodes that hold a slot."""
    return [
        pod for pod in pods if not (pod.shape.terminating and (pod.id in admission.successors or is_lost(facts, pod)))
    ]


def overdue_message(pod: Pod, overdue: Overdue) -> str:
    if not overdue.stranded:
        return f"Pod {pod.name} has not left node {overdue.node}, though its grace period is over"
    return (
        f"Pod {pod.name} is stranded on node {overdue.node}, which is unreachable, not ready or gone. It holds no slot "
        "or quota, and stays until the node comes back, is deleted or is tainted node.kubernetes.io/out-of-service"
    )
