"""A scheduler profile: the plugins and arguments for pods with one `schedulerName`, with every default filled in."""

from typing import Literal, NamedTuple

from moorage.model.affinity import NodeAffinity, TopologySpreadConstraint
from moorage.model.meta import Struct
from moorage.model.names import SCHEDULER

# A pseudo-resource for volume attachments. The two resource scores can name it, though no pod requests it.
ATTACHABLE_VOLUMES = "attachable-volumes"

DEVICES = "DynamicResources"
# These are in kube-scheduler's order. The order matters, since a node reports the first filter that it fails.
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
    DEVICES,
)
# The plugins whose preFilter can refuse a pod outright, or narrow its nodes. A preFilter runs even if the plugin's
# filter is disabled.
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

# Moorage's own score, which kube-scheduler's defaults above do not have.
PACKING = "AcceleratorPacking"
# The best fit leads by over 50 points, so by over 500 with this weight. The scores that it must beat can differ by 450:
# 100 for NodeResourcesFit, 50 for the balance, 100 for ImageLocality and 200 for the system's default spreading.
PACKING_WEIGHT = 10
# A `*` stands for any text. NVIDIA's and Intel's whole domains are not listed, because they name network devices too.
DEFAULT_ACCELERATORS = (
    "*/gpu",
    "*/gpu.shared",
    "*/vgpu",
    "*/tpu",
    "*/npu",
    "nvidia.com/pgpu",
    "nvidia.com/mig-*",
    "amd.com/*px_nps*",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
    "cloud-tpus.google.com/*",
    "aws.amazon.com/neuron*",
    "huawei.com/Ascend*",
    "cambricon.com/mlu",
    "hygon.com/dcu",
)


class NodePolicy(NamedTuple):
    name: str
    # The user's policy, built with its configured arguments. It is a NodeFilter, a NodeScore or both.
    policy: object
    # The keys of the node annotations that the policy reads.
    annotations: tuple[str, ...]


class Profile(Struct, frozen=True):
    """The defaults are the `moorage` profile's. kube-scheduler's differ in sampling, scored resources and packing."""

    name: str = SCHEDULER
    # 0 means a percentage that depends on the size of the cluster.
    percentage_of_nodes_to_score: int = 100
    pre_filters: tuple[str, ...] = DEFAULT_PRE_FILTERS
    filters: tuple[str, ...] = DEFAULT_FILTERS
    # Pairs of a plugin's name and its weight.
    scores: tuple[tuple[str, int], ...] = (*DEFAULT_SCORES, (PACKING, PACKING_WEIGHT))
    # A policy runs only if `filters` or `scores` names it.
    policies: tuple[NodePolicy, ...] = ()

    # NodeResourcesFit
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    fit_strategy: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    # Pairs of a resource and its weight.
    fit_resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1), (ATTACHABLE_VOLUMES, 1))
    # The points of the RequestedToCapacityRatio curve: utilization from 0 to 100, and score from 0 to 10.
    fit_shape: tuple[tuple[int, int], ...] = ()

    # NodeResourcesBalancedAllocation
    balanced_resources: tuple[str, ...] = ("cpu", "memory", ATTACHABLE_VOLUMES)

    # AcceleratorPacking
    accelerators: tuple[str, ...] = DEFAULT_ACCELERATORS
    # The plugins that a PlacementProfile has enabled or given arguments. Packing gives way to their scores.
    stated_scores: frozenset[str] = frozenset()

    # NodeAffinity
    added_affinity: NodeAffinity = NodeAffinity()

    # PodTopologySpread. None means kube-scheduler's system defaults.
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
