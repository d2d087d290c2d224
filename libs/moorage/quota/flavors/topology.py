"""Which flavors suit what a pod set asks of topology, and which topology its flavors then give it."""

from collections.abc import Iterable, Sequence

from moorage.events.admissions import TopologyGrant
from moorage.events.work import Plan
from moorage.model.queues import FlavorQuotas
from moorage.model.topology import TopologyRequest
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload

NO_TOPOLOGY = "it has no topologyName, and the pods ask for topology"
ONLY_ON_REQUEST = "it has a topologyName, and the pods do not ask for topology"


def topology_names(state: State, flavors: Iterable[str]) -> set[str]:
    known = filter(None, map(state.flavors.get, flavors))
    return {flavor.spec.topology_name for flavor in known if flavor.spec.topology_name}


def teammates(workload: PendingWorkload, pod_set: int) -> list[int]:
    """The pod set, and any other that has its podset-group-name."""
    request = workload.pod_sets[pod_set].shape.topology
    if not (request and request.group):
        return [pod_set]
    return [index for index, each in enumerate(workload.pod_sets) if each.shape.topology == request]


def misfits(
    state: State, request: TopologyRequest | None, group: Sequence[FlavorQuotas], others: Iterable[FlavorQuotas]
) -> dict[str, str]:
    """By name, the flavors of one resource group that a pod set may not have, and why.

    `others` are the flavors of all the resource groups that it and its teammate need. A group with no topology at all,
    such as one for licences, is no obstacle if another can give it one.
    """
    names = {each.name: state.flavors[each.name].spec.topology_name for each in group}
    if request is None:
        return {} if all(names.values()) else {flavor: ONLY_ON_REQUEST for flavor, name in names.items() if name}
    if not any(names.values()) and topology_names(state, (each.name for each in others)):
        return {}
    reasons = {
        flavor: request.misfit(name, state.topologies[name].spec.labels) if name else NO_TOPOLOGY
        for flavor, name in names.items()
    }
    return {flavor: reason for flavor, reason in reasons.items() if reason}


def topology_grant(state: State, workload: PendingWorkload, plan: Plan, index: int) -> TopologyGrant | None:
    """None if the flavors of this pod set have no topology that can serve it."""
    pod_set = workload.pod_sets[index]
    flavors = (name for each in teammates(workload, index) for name in plan.shares[each].flavors.values())
    topology = state.topologies.get(min(topology_names(state, flavors), default=""))
    request = pod_set.shape.topology or TopologyRequest()
    if topology is None or request.misfit(topology.id, topology.spec.labels):
        return None
    # A pod group numbers all its pods together, so a pod set's ranks may begin anywhere.
    ranks = [state.pods[uid].rank for uid in pod_set.pods]
    first = max(min(ranks, default=0), 0)
    return TopologyGrant(topology.id, topology.spec.labels, plan.shares[index].count, request, first)
