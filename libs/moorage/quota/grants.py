"""What a plan gives a workload, and what that means for its pods."""

from msgspec.structs import replace

from moorage.events.admissions import Grant
from moorage.events.devices import shared_costs
from moorage.events.shape import Shape, derive
from moorage.events.work import Plan
from moorage.model.prices import decimal_price
from moorage.model.selectors import Requirement, having
from moorage.model.taints import Toleration
from moorage.quota.flavors.topology import topology_grant
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload


def grants(state: State, workload: PendingWorkload, plan: Plan) -> tuple[Grant, ...]:
    """One grant for each pod set. A flavor that was deleted after the plan was made adds nothing to the pods."""
    made = []
    for index, (pod_set, share) in enumerate(zip(workload.pod_sets, plan.shares, strict=True)):
        labels: dict[str, str] = {}
        tolerations: dict[Toleration, None] = {}
        for name in dict.fromkeys(share.flavors.values()):
            if flavor := state.flavors.get(name):
                labels |= flavor.spec.node_labels
                tolerations |= dict.fromkeys(flavor.spec.tolerations)
        shape = pod_set.shape
        charge = {resource: 1 if resource == "pods" else shape.charge.get(resource, 0) for resource in share.flavors}
        prices = {
            resource: decimal_price(price)
            for resource, name in share.flavors.items()
            if (flavor := state.flavors.get(name)) and (price := flavor.spec.cost_per_hour.get(resource))
        }
        grant = Grant(shape.pod_set_name, share.count, share.flavors, charge, labels, tuple(tolerations), prices)
        if shape.resource_claims:
            grant = replace(grant, shared=shared_costs(shape.resource_claims))
        topology = topology_grant(state, workload, plan, index) if state.topologies else None
        made.append(replace(grant, topology=topology) if topology else grant)
    return tuple(made)


def flavored(shape: Shape, grant: Grant) -> Shape:
    """The pod's shape plus its flavors' node selector and tolerations. The same object if nothing is added.

    With a topology, its node must also have the label of every level.

    A pod with volume claims also gets the name of its pod set, which one that a controller made lacks. VolumeBinding
    knows by that name that the pod is in a queue.
    """
    if shape.volume_claims and not shape.pod_set_name:
        shape = derive(shape, pod_set_name=grant.pod_set_name)
    if not (grant.node_labels or grant.tolerations or grant.topology):
        return shape
    levels = (Requirement(level, "Exists") for level in (grant.topology.levels if grant.topology else ()))
    selector = tuple(each for each in (*having(grant.node_labels), *levels) if each not in shape.node_selector)
    tolerations = tuple(each for each in grant.tolerations if each not in shape.tolerations)
    if not (selector or tolerations):
        return shape
    return derive(shape, node_selector=shape.node_selector + selector, tolerations=shape.tolerations + tolerations)
