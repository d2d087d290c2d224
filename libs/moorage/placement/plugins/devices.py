"""DynamicResources: checks that a node has the devices for the pod's resource claims and extended resources."""

from typing import TYPE_CHECKING

from moorage.events.shape import Shape
from moorage.placement.index import masks
from moorage.placement.kernel import kernel
from moorage.placement.profile import Profile
from moorage.placement.reasons import NOT_AVAILABLE, Rejected
from moorage.placement.snapshot import Cluster

if TYPE_CHECKING:
    from moorage.placement.devices.demands import Demand

# Of the score for `firstAvailable`, as in kube-scheduler 1.35.
ALTERNATIVES_WEIGHT = 2


def allocatable(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    demand = _checked_demand(cluster, shape)
    outside = (masks.failing_terms(cluster.table, each) for each in demand.limits)
    found: list[kernel.Filter] = [kernel.Marked(NOT_AVAILABLE, mask) for mask in outside]
    # A node that fails both ways says that it cannot allocate, as in kube-scheduler.
    return [demand.need.filter, *found] if demand.entries or demand.need.joining else found


def _checked_demand(cluster: Cluster, shape: Shape) -> "Demand":
    """Raises Rejected if a claim cannot be used, or if a selector fails on a device of a node that suits the pod."""
    from moorage.placement.devices.demands import title

    demand, table = cluster.devices.demands.of(shape), cluster.table
    stocks = cluster.devices.inventory.by_index
    for entry, claim in zip(demand.entries, demand.need.claims, strict=True):
        for option, want in (each for options in claim.requests for each in options):
            problem = want.matcher.problem
            if want.matcher.errors and not problem:
                unmatched = masks.unmatched(table, shape.node_selector, shape.node_affinity.required)
                unsuited = kernel.either(unmatched, masks.repelling(table, shape.tolerations))
                failing = (stock for index in want.matcher.errors if (stock := stocks[index]))
                near = (each for each in failing if not all(map(unsuited.__getitem__, each.reach.rows)))
                if stock := min(near, key=lambda each: each.id, default=None):
                    problem = f"{want.matcher.errors[stock.index]}, for the device {'/'.join(stock.id)}"
            if problem:
                raise Rejected(f"{title(entry)}, request {option.name}: {problem}", "devices")
    return demand
