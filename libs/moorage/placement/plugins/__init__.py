"""kube-scheduler's plugins, by their names.

A plugin is a function that turns one pod into kernel objects over the cluster's columns. It never loops over nodes.
"""

from collections.abc import Callable

from moorage.events.shape import Shape
from moorage.placement.kernel import kernel
from moorage.placement.plugins import nodes, pod_affinity, resources, spread, volume_binding, volumes
from moorage.placement.profile import Profile
from moorage.placement.snapshot import Cluster

# May raise `Rejected`.
FilterPlugin = Callable[[Cluster, Profile, Shape], list[kernel.Filter]]
# None when it has nothing to say about the pod.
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
