"""Says when a flavor's nodes could not hold a workload even if they were empty, so that waiting will not help.

It is a bound and not a search. What it says is certain, and it says nothing of a gang that only packing rules out.
"""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from moorage.events.shape import Shape, derive
from moorage.model.names import HOSTNAME
from moorage.model.quantity import format_amount
from moorage.model.taints import CORDON, Toleration
from moorage.placement.index.resources import request_of
from moorage.placement.kernel import kernel
from moorage.placement.placer import Placer
from moorage.placement.program import Program
from moorage.placement.reasons import Reason
from moorage.solver.waste import could_hold

# A node that is cordoned or unwell may come back, so it counts.
_PASSING = ("not-ready", "unreachable", "memory-pressure", "disk-pressure", "pid-pressure", "network-unavailable")
_TOLERATIONS = tuple(
    Toleration(key, "Exists") for key in (CORDON.key, *(f"node.kubernetes.io/{name}" for name in _PASSING))
)
_NOT_EVEN_EMPTY = "its nodes could never hold it: even empty, they have"
_TOO_SMALL = Reason("node(s) were too small")


class Pods(NamedTuple):
    """One pod set, with its flavors applied and as few pods as it can start with."""

    shape: Shape
    number: int


def without_peers(shape: Shape) -> Shape:
    """The shape, less its rules about other pods, which workloads that quota refuses alike need not share."""
    return derive(shape, peer_terms=(), ports=()) if shape.peer_terms or shape.ports else shape


def too_large(placer: Placer, pod_sets: Sequence[Pods], *, together: bool) -> str:
    """Why these pods could never run, or "". Unless they must be `together`, each pod set is judged alone.

    Nothing is said of pods that no node suits, since the reason for that is not their size.
    """
    sets = [_EmptyNodes(placer, each) for each in pod_sets if each.number and not placer.unsupported(each.shape)]
    sets = [each for each in sets if each.suitable]
    for each in sets:
        if not each.room:
            return f"no node could ever hold it: {each.excess()}"
        if each.room < each.pods.number:
            return f"{_NOT_EVEN_EMPTY} room for {each.room} of {each.pods.number} pods"
    if together and len(sets) > 1:
        rows, allocatable = kernel.rows_of(reduce(kernel.either, (each.copies for each in sets))), sets[0].allocatable
        for resource in dict.fromkeys(resource for each in sets for resource in each.asked):
            sizes = Counter[int]()
            for each in (each for each in sets if resource in each.asked):
                sizes[each.asked[resource]] += each.pods.number
            if not could_hold(map(allocatable(resource).__getitem__, rows), sizes):
                return f"{_NOT_EVEN_EMPTY} too little {resource} for all its pods"
    return ""


def amounts_checked(placer: Placer, shape: Shape) -> dict[str, int]:
    """What a node must be able to allocate to hold the pod. A profile may ignore some of what it requests."""
    program = _program(placer, shape)
    return {name: amount for name, amount in _asked(program, shape).items() if name not in program.backed}


def keys_read(placer: Placer, shape: Shape) -> set[str]:
    """The node labels on which the answer for this pod depends."""
    return {HOSTNAME, *(_program(placer, shape).node_keys or ())}


def _program(placer: Placer, shape: Shape) -> Program:
    """The pod's filters that hold whatever other pods, volumes and devices there are."""
    dropped = dict.fromkeys(("peer_terms", "ports", "spread", "volume_claims", "disks", "resource_claims"), ())
    return placer.program(derive(shape, tolerations=shape.tolerations + _TOLERATIONS, **dropped))


def _asked(program: Program, shape: Shape) -> dict[str, int]:
    resources = (each.reason.resource for each in program.local_filters)
    return {resource: amount for resource in resources if (amount := request_of(shape, resource))}


class _EmptyNodes:
    """What the nodes that suit one pod set would hold of it if nothing else ran."""

    def __init__(self, placer: Placer, pods: Pods) -> None:
        self.pods, shape, resources = pods, pods.shape, placer.cluster.resources
        self.allocatable = resources.allocatable
        program = _program(placer, shape)
        suits = [each for each in program.local_filters if each.reason.hopeless]
        self.asked = _asked(program, shape)
        fits = [kernel.Insufficient(_TOO_SMALL, resources.demand_on_empty(*each)) for each in self.asked.items()]
        self._suiting, self.suitable = placer.sweep.copies(suits, 1)
        most = 1 if _is_one_to_a_node(placer, shape, program.profile.filters) else pods.number
        self.copies, self.room = placer.sweep.copies([*suits, *fits], most)

    def excess(self) -> str:
        """For a pod that no node would hold: each resource of which it asks for more than the largest node has."""
        rows, parts = kernel.rows_of(self._suiting), []
        for resource, asked in self.asked.items():
            most = max(map(self.allocatable(resource).__getitem__, rows))
            if asked > most:
                amounts = format_amount(resource, asked), format_amount(resource, int(most))
                parts.append(f"{amounts[0]} {resource} and the largest node that suits it has {amounts[1]}")
        if parts:
            return f"a pod asks for {', and for '.join(parts)}"
        return "no one node that suits it has enough of every resource that a pod asks for"


def _is_one_to_a_node(placer: Placer, shape: Shape, filters: Sequence[str]) -> bool:
    repels = (term.peers for term in shape.peer_terms if term.kind == "antiAffinity" and term.key == HOSTNAME)
    if shape.ports and "NodePorts" in filters:
        return True
    if "InterPodAffinity" not in filters:
        return False
    if not any(placer.cluster.pod_counts.includes(peers, shape.namespace, shape.labels) for peers in repels):
        return False
    # Anti-affinity does not apply on a node without the label.
    return all(HOSTNAME in node.labels for node in placer.cluster.state.nodes.values())
