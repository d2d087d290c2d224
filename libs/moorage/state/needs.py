"""What a workload asks of each of its queue's resource groups, and which flavors could supply that."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from moorage.events.devices import cost_in, shared_costs
from moorage.events.shape import Shape
from moorage.kinds.workload import PodSet
from moorage.model.quantity import Amounts
from moorage.model.queues import ClusterQueueSpec, FlavorQuotas, FlavorSpec
from moorage.model.selectors import Selector, matches
from moorage.model.taints import repels


class Need(NamedTuple):
    """What one pod set asks of one resource group. A single flavor must supply all of it."""

    pod_set: int
    # What each pod is charged.
    charge: Amounts
    flavors: tuple[FlavorQuotas, ...]
    # As in a Grant.
    shared: Mapping[str, Amounts] = MappingProxyType({})

    def usage(self, flavor: str, count: int) -> dict[tuple[str, str], int]:
        if self.shared and count:
            totals = ((name, value * count + cost_in(self.shared, name)) for name, value in self.charge.items())
            return {(flavor, resource): total for resource, total in totals if total}
        return {(flavor, resource): value * count for resource, value in self.charge.items() if value and count}


def needs_in(pod_sets: Sequence[PodSet], spec: ClusterQueueSpec) -> list[Need]:
    needs = []
    for index, pod_set in enumerate(pod_sets):
        wanted, shared = pod_set.shape.charge | {"pods": 1}, shared_costs(pod_set.shape.resource_claims)
        for group in spec.resource_groups:
            if charge := {resource: wanted[resource] for resource in group.covered_resources if resource in wanted}:
                needs.append(Need(index, charge, group.flavors, shared))
    return needs


def mismatch(flavor: FlavorSpec, shape: Shape) -> str:
    """Why the pod can never run on this flavor's nodes, or "". Only the flavor's own label keys are compared."""
    if flavor.node_taints and (taint := repels(flavor.node_taints, shape.tolerations + flavor.tolerations)):
        return f"untolerated taint {taint.key}"
    required = shape.node_affinity.required
    if not (shape.node_selector or required):
        return ""

    def allows(selector: Selector) -> bool:
        return matches(tuple(each for each in selector if each.key in flavor.node_labels), flavor.node_labels)

    terms = required.node_selector_terms if required else ()
    if not allows(shape.node_selector) or (terms and not any(allows(term.match_expressions) for term in terms)):
        return "its node labels do not match the pod's node affinity/selector"
    return ""
