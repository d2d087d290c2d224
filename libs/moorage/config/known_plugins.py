"""kube-scheduler 1.34's plugins, and Moorage's own."""

from moorage.config.fields import Place, quoted, suggestion
from moorage.placement.profile import PACKING

SCHEDULER_API_VERSION = "kubescheduler.config.k8s.io/v1"

# By plugin, where it can run.
Points = dict[str, tuple[str, ...]]

# All are enabled by default, in this order.
EXTENSION_POINTS: Points = {
    "SchedulingGates": ("preEnqueue",),
    "PrioritySort": ("queueSort",),
    "NodeUnschedulable": ("filter",),
    "NodeName": ("filter",),
    "TaintToleration": ("filter", "preScore", "score"),
    "NodeAffinity": ("preFilter", "filter", "preScore", "score"),
    "NodePorts": ("preFilter", "filter"),
    "NodeResourcesFit": ("preFilter", "filter", "preScore", "score"),
    "VolumeRestrictions": ("preFilter", "filter"),
    "NodeVolumeLimits": ("preFilter", "filter"),
    "VolumeBinding": ("preFilter", "filter", "preScore", "score", "reserve", "preBind"),
    "VolumeZone": ("preFilter", "filter"),
    "PodTopologySpread": ("preFilter", "filter", "preScore", "score"),
    "InterPodAffinity": ("preFilter", "filter", "preScore", "score"),
    "DynamicResources": ("preEnqueue", "preFilter", "filter", "postFilter", "reserve", "preBind"),
    "DefaultPreemption": ("preEnqueue", "postFilter"),
    "NodeResourcesBalancedAllocation": ("preScore", "score"),
    "ImageLocality": ("score",),
    "DefaultBinder": ("bind",),
}
# Every plugin that is not a policy. A KubeSchedulerConfiguration runs Moorage's own only if it enables it.
BUILT_IN: Points = EXTENSION_POINTS | {PACKING: ("score",)}

# A plugin, a point at which it runs, and the earlier point without which kube-scheduler fails there for every pod.
# The plugins not listed work out for themselves what the earlier point would have left them.
PREREQUISITES = (
    ("NodePorts", "filter", "preFilter"),
    ("NodeResourcesFit", "filter", "preFilter"),
    ("VolumeRestrictions", "filter", "preFilter"),
    ("PodTopologySpread", "filter", "preFilter"),
    ("InterPodAffinity", "filter", "preFilter"),
    *(("VolumeBinding", point, "preFilter") for point in ("filter", "reserve", "preBind")),
    *(("DynamicResources", point, "preFilter") for point in ("filter", "postFilter", "reserve", "preBind")),
    ("TaintToleration", "score", "preScore"),
    ("PodTopologySpread", "score", "preScore"),
    ("InterPodAffinity", "score", "preScore"),
)

REMOVED = ("AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits")


def require_known(name: str, points: Points, place: Place) -> None:
    if name in REMOVED:
        raise place.error(f"{name} is no longer a plugin; NodeVolumeLimits does its work")
    if name not in points:
        hint = "Moorage does not support out-of-tree plugins, except for those that `moorage policies` lists"
        raise place.error(f"{_unknown(name, points)}; {hint}")


def warn_if_unknown(name: str, points: Points, place: Place) -> None:
    """For where kube-scheduler passes over a name that it does not know. That hides a misspelling."""
    if name not in points:
        place.warn(f"{_unknown(name, points)}, so this has no effect")


def _unknown(name: str, points: Points) -> str:
    return f"unknown plugin {quoted(name)}{suggestion(name, points)}"
