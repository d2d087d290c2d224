"""How pods with one `schedulerName` are placed: a kube-scheduler profile with every default filled in."""

from typing import Literal, NamedTuple

from moorage.model.affinity import NodeAffinity, TopologySpreadConstraint
from moorage.model.meta import Struct
from moorage.model.names import SCHEDULER

# A resource that the two resource scores can name, though no pod requests it.
ATTACHABLE_VOLUMES = "attachable-volumes"

# In kube-scheduler's order, which decides the reason that a node is refused for.
DEFAULT_FILTERS = (
    "NodeUnschedulable",
    "NodeName",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
)
# Those whose preFilter can refuse a pod outright or narrow its nodes. It does so even if their filter is disabled.
DEFAULT_PRE_FILTERS = ("NodeAffinity", "VolumeRestrictions", "VolumeBinding", "VolumeZone")
DEFAULT_SCORES = (
    ("TaintToleration", 3),
    ("NodeAffinity", 2),
    ("NodeResourcesFit", 1),
    ("PodTopologySpread", 2),
    ("InterPodAffinity", 2),
    ("NodeResourcesBalancedAllocation", 1),
    ("ImageLocality", 1),
)


class NodePolicy(NamedTuple):
    name: str
    # A NodeFilter, a NodeScore or both, made from its arguments.
    policy: object
    # The keys of the node annotations that it reads.
    annotations: tuple[str, ...]


class Profile(Struct, frozen=True):
    """The defaults are the `moorage` profile's. kube-scheduler's differ in sampling and in the scored resources."""

    name: str = SCHEDULER
    # 0 adapts to the size of the cluster.
    percentage_of_nodes_to_score: int = 100
    pre_filters: tuple[str, ...] = DEFAULT_PRE_FILTERS
    filters: tuple[str, ...] = DEFAULT_FILTERS
    # Plugin and weight.
    scores: tuple[tuple[str, int], ...] = DEFAULT_SCORES
    # Each runs only where `filters` or `scores` names it.
    policies: tuple[NodePolicy, ...] = ()

    # NodeResourcesFit
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    fit_strategy: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    # Resource and weight.
    fit_resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1), (ATTACHABLE_VOLUMES, 1))
    # Utilization from 0 to 100, and score from 0 to 10.
    fit_shape: tuple[tuple[int, int], ...] = ()

    # NodeResourcesBalancedAllocation
    balanced_resources: tuple[str, ...] = ("cpu", "memory", ATTACHABLE_VOLUMES)

    # NodeAffinity
    added_affinity: NodeAffinity = NodeAffinity()

    # PodTopologySpread. None stands for the system's defaults.
    default_constraints: tuple[TopologySpreadConstraint, ...] | None = None

    # InterPodAffinity
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False

    # DefaultPreemption
    preemption: bool = True
    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100

    # VolumeBinding
    bind_timeout_seconds: int = 600
