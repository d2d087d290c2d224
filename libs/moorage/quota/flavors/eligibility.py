"""Which queues and flavors a workload may use at all, whatever quota is in use."""

from collections.abc import Iterable

from moorage.events.facts import ClusterQueue, Flavor, LocalQueue, Topology
from moorage.events.records import Fact, tag
from moorage.model.devices import CLASS_RESOURCE
from moorage.model.meta import qualified
from moorage.quota.cohort_tree import Key, Queue, Usage
from moorage.quota.flavors.topology import teammates
from moorage.state.fold import State
from moorage.state.needs import Need, needs_in
from moorage.state.pending_workload import PendingWorkload

# Begins a reason that no release of quota can change.
NEVER = "it could never fit: "


def needs_of(workload: PendingWorkload, queue: Queue | ClusterQueue) -> list[Need]:
    return needs_in(workload.pod_sets, queue.spec)


def total_of(usages: Iterable[Usage]) -> Usage:
    total: Usage = {}
    for usage in usages:
        for key, value in usage.items():
            total[key] = total.get(key, 0) + value
    return total


def beyond_reach(queue: Queue, usage: Usage) -> list[Key]:
    """What the queue could not have or borrow even if nothing else were in use."""
    return [key for key, value in usage.items() if value > queue.pools[key].potential]


def inactive(state: State, queue: Queue) -> tuple[str, str] | None:
    """The reason and message of a ClusterQueue's Active condition, when that is false."""
    name = queue.name
    if name not in state.cluster_queues:
        return "Unknown", f"ClusterQueue {name} {_missing(state, ClusterQueue, name)}"
    if queue.spec.stop_policy != "None":
        return "Stopped", f"ClusterQueue {name} is stopped"
    for group in queue.spec.resource_groups:
        for flavor in group.flavors:
            if flavor.name not in state.flavors:
                cause = f"ResourceFlavor {flavor.name} {_missing(state, Flavor, flavor.name)}"
                return "FlavorNotFound", f"ClusterQueue {name} is inactive: {cause}"
            if (topology := state.flavors[flavor.name].spec.topology_name) and topology not in state.topologies:
                cause = f"Topology {topology} of ResourceFlavor {flavor.name} {_missing(state, Topology, topology)}"
                return "TopologyNotFound", f"ClusterQueue {name} is inactive: {cause}"
    if queue.tree.cycle:
        return "Unknown", f"ClusterQueue {name} is inactive: Cohort {queue.tree.cycle} is its own ancestor"
    if (chosen := state.policies.chosen.get(name)) and chosen.problem:
        return "InvalidPolicy", f"ClusterQueue {name} is inactive: {chosen.problem}"
    for node in queue.path if queue.tree.orders_tenants else ():
        if node.tenant_order and isinstance(problem := state.policies.tenant_order(node.name, node.tenant_order), str):
            return "InvalidPolicy", f"ClusterQueue {name} is inactive: Cohort {node.name}: {problem}"
    return None


def closed(state: State, workload: PendingWorkload, queue: Queue) -> str:
    """Why the workload's queue cannot admit it however much quota is free, or ""."""
    shape = workload.shape
    local_id = qualified(shape.namespace, shape.local_queue)
    if local_id not in state.local_queues:
        return f"LocalQueue {local_id} {_missing(state, LocalQueue, local_id)}"
    if workload.problem:
        return workload.problem
    if condition := inactive(state, queue):
        return condition[1]
    covered = {resource for group in queue.spec.resource_groups for resource in group.covered_resources}
    charged = {resource for each in workload.pod_sets for resource, value in each.shape.charge.items() if value}
    uses = (use for each in workload.pod_sets for use in each.shape.resource_claims)
    claimed = {resource for use in uses for resource, value in use.cost if value}
    if uncovered := sorted((charged | claimed) - covered):
        is_unmapped = any(each.startswith(CLASS_RESOURCE) and each in claimed for each in uncovered)
        meaning = ", which stands for devices that deviceClassMappings does not count" if is_unmapped else ""
        return f"{NEVER}ClusterQueue {queue.name} does not cover {', '.join(uncovered)}{meaning}"
    for index, each in enumerate(workload.pod_sets):
        team = (workload.pod_sets[other].shape for other in teammates(workload, index))
        if each.shape.topology and not any(covered & {"pods", *shape.charge} for shape in team):
            cause = f"pod set {each.shape.pod_set_name} requests no resource that ClusterQueue {queue.name} covers"
            return f"{NEVER}{cause}, so it gets no flavor, and no topology to be placed by"
    return ""


def agree(state: State, flavors: Iterable[str]) -> bool:
    """Whether the flavors' node labels are free of conflicts, so that one node could belong to them all."""
    labels: dict[str, str] = {}
    wanted = (label for name in flavors for label in state.flavors[name].spec.node_labels.items())
    return all(labels.setdefault(key, value) == value for key, value in wanted)


def _missing(state: State, kind: type[Fact], id: str) -> str:
    flaw = state.flaws.get(f"{tag(kind)}/{id}")
    return f"is refused: {flaw.message}" if flaw else "does not exist"
