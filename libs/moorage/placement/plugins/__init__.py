"""kube-scheduler's plugins, under their kube-scheduler names.

A plugin is a function that turns one shape into kernel filters or a kernel score, which read the cluster's columns. The
plugin never loops over nodes; the kernel does. Moorage's own `packing` is not listed here, because it is built from a
pod's other scores.
"""

from collections.abc import Callable

from moorage.events.shape import Shape
from moorage.placement.kernel import kernel
from moorage.placement.plugins import devices, nodes, pod_affinity, resources, spread, volume_binding, volumes
from moorage.placement.profile import DEVICES, Profile
from moorage.placement.snapshot import Cluster

# A filter plugin raises `Rejected` if the pod can go on no node at all.
FilterPlugin = Callable[[Cluster, Profile, Shape], list[kernel.Filter]]
# A score plugin returns None if it does not apply to the pod.
ScorePlugin = Callable[[Cluster, Profile, Shape], kernel.Score | None]

PRE_FILTERS: dict[str, FilterPlugin] = {
    "NodeAffinity": nodes.named_nodes,
    "VolumeRestrictions": volumes.claims_exist,
    "VolumeBinding": volume_binding.claims_are_usable,
    "VolumeZone": volumes.volumes_exist,
}
FILTERS: dict[str, FilterPlugin] = {
    "NodeUnschedulable": nodes.cordons,
    "NodeName": nodes.node_name,
    "TaintToleration": nodes.taints,
    "NodeAffinity": nodes.affinity,
    "NodePorts": nodes.ports,
    "NodeResourcesFit": resources.fit,
    "VolumeRestrictions": volumes.restrictions,
    "NodeVolumeLimits": volumes.limits,
    "VolumeBinding": volume_binding.binding,
    "VolumeZone": volumes.zones,
    "PodTopologySpread": spread.hard,
    "InterPodAffinity": pod_affinity.required,
    DEVICES: devices.allocatable,
}
SCORES: dict[str, ScorePlugin] = {
    "TaintToleration": nodes.soft_taints,
    "NodeAffinity": nodes.preferred_affinity,
    "NodeResourcesFit": resources.allocation,
    "PodTopologySpread": spread.soft,
    "InterPodAffinity": pod_affinity.preferred,
    "NodeResourcesBalancedAllocation": resources.balance,
    "ImageLocality": nodes.images,
}
