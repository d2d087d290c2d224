"""NodeResourcesFit and NodeResourcesBalancedAllocation."""

from array import array
from functools import cache, lru_cache
from itertools import pairwise

from moorage.events.shape import Shape
from moorage.model.requests import is_extended
from moorage.placement.index.node_table import Reals
from moorage.placement.kernel import kernel
from moorage.placement.profile import ATTACHABLE_VOLUMES, Profile
from moorage.placement.reasons import Reason
from moorage.placement.snapshot import Cluster

# These are scored on every node that has them. Any other resource is scored only for a pod that requests it.
_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")
_TOO_MANY_PODS = Reason("Too many pods", "room", resource="pods")


def fit(cluster: Cluster, profile: Profile, shape: Shape) -> list[kernel.Filter]:
    demand, ignores = cluster.resources.demand, profile.ignored_resources or profile.ignored_resource_groups
    filters: list[kernel.Filter] = [kernel.Insufficient(_TOO_MANY_PODS, demand("pods", 1))]
    for resource, amount in shape.requests.items():
        if not (ignores and _ignored(profile, resource)):
            filters.append(kernel.Insufficient(_insufficient(resource), demand(resource, amount)))
    return filters


@lru_cache(maxsize=256)
def _insufficient(resource: str) -> Reason:
    return Reason(f"Insufficient {resource}", "room", joins=True, resource=resource)


def _ignored(profile: Profile, resource: str) -> bool:
    return is_extended(resource) and (
        resource in profile.ignored_resources or resource.partition("/")[0] in profile.ignored_resource_groups
    )


def allocation(cluster: Cluster, profile: Profile, shape: Shape) -> kernel.Score:
    strategy = profile.fit_strategy
    demands, weights = [], []
    for resource, weight in profile.fit_resources:
        demand: kernel.Demand | None
        if resource in ("cpu", "memory"):
            demand = cluster.resources.scored_demand(resource, shape)
        else:
            demand = _demand(cluster, shape, resource, levelled=strategy == "LeastAllocated")
        if demand:
            demands.append(demand)
            weights.append(weight)
    if strategy == "RequestedToCapacityRatio":
        return kernel.Curve(demands, weights, _curve(profile.fit_shape))
    return kernel.Allocation(demands, weights, strategy == "MostAllocated")


def balance(cluster: Cluster, profile: Profile, shape: Shape) -> kernel.Score | None:
    demands, asks = [], False
    for resource in profile.balanced_resources:
        if demand := _demand(cluster, shape, resource, levelled=False):
            demands.append(demand)
            asks |= resource in shape.requests or resource == ATTACHABLE_VOLUMES
    return kernel.Balance(demands) if asks else None


def _demand(cluster: Cluster, shape: Shape, resource: str, *, levelled: bool) -> kernel.Demand | None:
    if resource == ATTACHABLE_VOLUMES:
        drivers = cluster.attachments.columns(shape) if shape.volume_claims or shape.disks else None
        return kernel.FullestDriver(drivers, levelled) if drivers else None
    amount = shape.requests.get(resource, 0)
    return cluster.resources.demand(resource, amount) if amount or resource in _ALWAYS_SCORED else None


@cache
def _curve(points: tuple[tuple[int, int], ...]) -> Reals:
    """The RequestedToCapacityRatio score for each whole percentage used, from 0 to 100."""

    def score(used: int) -> int:
        if used <= points[0][0]:
            return 10 * points[0][1]
        for (x0, y0), (x1, y1) in pairwise(points):
            if used <= x1:
                # Go's division rounds toward zero, which matters where the curve falls.
                return 10 * y0 + int(10 * (y1 - y0) * (used - x0) / (x1 - x0))
        return 10 * points[-1][1]

    return array("d", map(score, range(101)))
