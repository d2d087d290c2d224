"""Which of a workload's pods hold its slots, and so its quota.

A pod that is being deleted keeps its slot only until a replacement takes it over. It is then that pod's *predecessor*,
and is not charged for. If the replacement is deleted too, the next must wait for the predecessor to leave, or a tenant
could run any number of terminating pods in one slot. None of this counts on a node that is down, where nothing runs.
"""

from collections.abc import Container, Hashable, Iterator, Mapping

from moorage.events.admissions import Admission
from moorage.events.decisions import Overdue
from moorage.events.facts import Node, Pod
from moorage.kinds.pods import creation_order, is_leaving
from moorage.kinds.workload import Workload, WorkloadKind
from moorage.state.facts import Facts

# An admission must fit in one record. Terminating pods beyond this many are charged for in full.
_MOST_PREDECESSORS = 2048
# Pods by pod set, and then by uid.
OnNodes = Mapping[str, Mapping[str, Pod]]


def pods_on_nodes(occupants: Container[str], workload: Workload) -> OnNodes:
    """The workload's pods that are placed or bound. `occupants` must be the State's own."""
    return workload.pods.by(_pod_set_on_node, occupants, workload.kind)


def is_lost(facts: Facts, pod: Pod) -> bool:
    """True if the pod is being deleted on a node that is down. Unless the node comes back, it will be stranded."""
    return _is_lost(facts.nodes, pod)


def successors(facts: Facts, workload: Workload, admission: Admission, on_nodes: OnNodes) -> dict[str, str]:
    """The admission's `successors`, without those that have served, and with a pair for each new replacement."""
    pairs: dict[str, str] = {}
    for grant in admission.grants:
        everyone = on_nodes.get(grant.pod_set_name, {})
        if len(everyone) <= grant.count and not admission.successors:
            continue
        lost = everyone.keys() & workload.pods.where(_is_lost, facts.nodes).keys()
        kept = {
            old: new
            for old, new in admission.successors.items()
            if old in everyone and new in everyone and lost.isdisjoint((old, new))
        }
        pairs |= kept
        unpaired = len(everyone) - len(lost) - len(paired := {*kept, *kept.values()})
        too_many = min(len(everyone) - len(lost) - len(kept) - grant.count, unpaired // 2)
        too_many, left_out = min(too_many, _MOST_PREDECESSORS - len(pairs)), lost | paired
        terminating = workload.pods.where(is_leaving).values() if too_many > 0 else ()
        single = (pod for pod in terminating if pod.id in everyone and pod.id not in left_out)
        if leaving := [pod.id for pod in sorted(single, key=creation_order)[:too_many]]:
            left_out.update(leaving)
            newest = (pod.id for pod in workload.pods.descending(creation_order) if pod.id in everyone)
            pairs |= zip(leaving, (uid for uid in newest if uid not in left_out), strict=False)
    return pairs


class PodsInSlots:
    """Those of one pod set's pods on nodes that hold a slot."""

    def __init__(
        self, facts: Facts, occupants: Container[str], workload: Workload, admission: Admission, pod_set_name: str
    ) -> None:
        self._occupants, self._workload, self._name = occupants, workload, pod_set_name
        self._on_nodes = pods = pods_on_nodes(occupants, workload).get(pod_set_name, {})
        self.lost = {uid for uid in workload.pods.where(_is_lost, facts.nodes) if uid in pods}
        self._idle = self.lost.union(uid for uid in admission.successors if uid in pods and pods[uid].shape.terminating)

    def __len__(self) -> int:
        return len(self._on_nodes) - len(self._idle)

    def __iter__(self) -> Iterator[Pod]:
        return (pod for uid, pod in self._on_nodes.items() if uid not in self._idle)

    def get(self, uid: str) -> Pod | None:
        return None if uid in self._idle else self._on_nodes.get(uid)

    def alike(self) -> Iterator[tuple[Pod, int]]:
        """One of each set of them that cost the same in quota, and how many there are."""
        for key, pods in self._workload.pods.by(_cost_on_node, self._occupants, self._workload.kind).items():
            if key[0] == self._name and (count := len(pods) - sum(uid in pods for uid in self._idle)):
                yield next(pod for uid, pod in reversed(pods.items()) if uid not in self._idle), count


def _pod_set_on_node(occupants: Container[str], kind: WorkloadKind, pod: Pod) -> str | None:
    return kind.pod_set_of(pod) if pod.id in occupants else None


def _cost_on_node(occupants: Container[str], kind: WorkloadKind, pod: Pod) -> tuple[Hashable, ...] | None:
    if pod.id not in occupants:
        return None
    claims = ((use.template or use.claim, bool(use.template), use.cost) for use in pod.shape.resource_claims)
    return kind.pod_set_of(pod), *pod.shape.requests.items(), *claims


def _is_lost(nodes: Mapping[str, Node], pod: Pod) -> bool:
    return is_leaving(pod) and bool(pod.node) and ((node := nodes.get(pod.node)) is None or node.down)


def overdue_message(pod: Pod, overdue: Overdue) -> str:
    if not overdue.stranded:
        return f"Pod {pod.name} has not left node {overdue.node}, though its grace period is over"
    return (
        f"Pod {pod.name} is stranded on node {overdue.node}, which is unreachable, not ready or gone. It holds no slot "
        "or quota, and stays until the node comes back, is deleted or is tainted node.kubernetes.io/out-of-service"
    )
