"""AcceleratorPacking, Moorage's own score, which keeps accelerator nodes whole for the pods that need all of one.

It ranks below what a user states and above the scores that every pod gets. No weight could do both, because a stated
preference may be worth one point and the other scores hundreds. So its weight is enough to beat those, and it gives
points only to the nodes that the stated scores rate highest.

Where accelerators are devices that ResourceSlices publish, it prefers the nodes on which the pod strands the least.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.model.requests import is_extended
from moorage.placement.index.resources import UNLISTED
from moorage.placement.kernel import kernel
from moorage.placement.profile import PACKING, Profile
from moorage.placement.snapshot import Cluster

if TYPE_CHECKING:
    from moorage.placement.devices.demands import Demand

# These scores apply to a pod though nobody asked for them. Any other score comes from something that a user stated.
_UNASKED = ("NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality")


def score(
    cluster: Cluster,
    profile: Profile,
    shape: Shape,
    of_devices: "Demand | None",
    others: Mapping[str, tuple[kernel.Score, int]],
) -> kernel.Score | None:
    """None if there is nothing to pack. `others` are the pod's scores and their weights, by plugin name."""
    if not (cluster.resources.extended or cluster.has_devices):
        return None
    patterns, resources = profile.accelerators, cluster.resources
    asked = _asked(shape, patterns)
    demands = [resources.demand(resource, shape.requests[resource]) for resource in asked]
    if not (demands or of_devices):
        demands = cluster.table.remember((PACKING, patterns), lambda: _keeping_off(cluster, patterns))
    by_devices = cluster.has_devices and cluster.devices.inventory.stocks and all(e in resources.backed for e in asked)
    if not (demands or by_devices):
        return None
    stated = [weighted for name, weighted in others.items() if _is_stated(name, profile, shape)]
    if not by_devices:
        return kernel.BestFit(demands, stated)
    devices = cluster.devices
    if not (of_devices or devices.has_mix):
        # Nothing is known yet of what the devices are good for, so the pod just keeps off the nodes that have any.
        demands = [*demands, kernel.Demand(cluster.table.reals(), devices.inventory.equipped, 0)]
    stranding = devices.stranding(shape, of_devices.need if of_devices else None)
    return kernel.LeastStranding(stranding, demands, UNLISTED, stated)


def packed_alone(profile: Profile, shape: Shape, scores: Mapping[str, tuple[kernel.Score, int]]) -> list[str]:
    """The accelerators by which the pod is packed. Empty if anything that a user stated ranks its nodes too."""
    ranking = (name for name, (each, _) in scores.items() if not isinstance(each, kernel.Constant))
    is_alone = PACKING in scores and not any(_is_stated(name, profile, shape) for name in ranking)
    return _asked(shape, profile.accelerators) if is_alone else []


def _asked(shape: Shape, patterns: tuple[str, ...]) -> list[str]:
    return [each for each in shape.requests if "/" in each and _is_accelerator(each, patterns)]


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
