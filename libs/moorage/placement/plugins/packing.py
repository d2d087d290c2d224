"""AcceleratorPacking, Moorage's own score, which keeps accelerator nodes whole for the pods that need all of one.

It ranks below what a user states and above the scores that every pod gets. No weight could do both, because a stated
preference may be worth one point and the other scores hundreds. So its weight is enough to beat those, and it gives
points only to the nodes that the stated scores rate highest.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.model.requests import is_extended
from moorage.placement.kernel import kernel
from moorage.placement.profile import PACKING, Profile
from moorage.placement.snapshot import Cluster

# These scores apply to a pod though nobody asked for them. Any other score comes from something that a user stated.
_UNASKED = ("NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality")


def score(
    cluster: Cluster, profile: Profile, shape: Shape, others: Mapping[str, tuple[kernel.Score, int]]
) -> kernel.Score | None:
    """None if there is nothing to pack. `others` are the pod's scores and their weights, by plugin name."""
    if not cluster.resources.extended:
        return None
    patterns = profile.accelerators
    demands = [
        cluster.resources.demand(resource, amount)
        for resource, amount in shape.requests.items()
        if "/" in resource and _is_accelerator(resource, patterns)
    ] or cluster.table.remember((PACKING, patterns), lambda: _keeping_off(cluster, patterns))
    if not demands:
        return None
    return kernel.BestFit(demands, [weighted for name, weighted in others.items() if _is_stated(name, profile, shape)])


def _keeping_off(cluster: Cluster, patterns: tuple[str, ...]) -> list[kernel.Demand]:
    """The demands of a pod that asks for no accelerator, or an empty list if no node has one.

    Such a pod asks for none of a made-up resource, of which each accelerator node has one free. Every other node is
    then a tighter fit, and the accelerator nodes are all alike.
    """
    if not any(_is_accelerator(resource, patterns) for resource in cluster.resources.extended):
        return []

    def read(node: Node) -> bool | None:
        return any(amount and _is_accelerator(name, patterns) for name, amount in node.allocatable.items()) or None

    accelerated = cluster.table.attribute((PACKING, patterns), read).ids
    return [kernel.Demand(cluster.table.reals(), kernel.as_reals(accelerated), 0)] if kernel.count(accelerated) else []


@lru_cache(maxsize=1024)
def _is_accelerator(resource: str, patterns: tuple[str, ...]) -> bool:
    return is_extended(resource) and any(fnmatchcase(resource, pattern) for pattern in patterns)


def _is_stated(name: str, profile: Profile, shape: Shape) -> bool:
    if name in profile.stated_scores:
        return True
    if name == "PodTopologySpread":
        # With neither of these, the score comes from kube-scheduler's system defaults.
        return bool(shape.spread or profile.default_constraints)
    return name != PACKING and name not in _UNASKED
