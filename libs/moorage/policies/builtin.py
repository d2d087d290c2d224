"""The policies that come with Moorage. Its own entry point names this module, as any other package's would."""

from moorage.policies.admission_filters import ClusterHeadroom, MaxRunningPerLabel
from moorage.policies.flavor_order import InOrder, LowestCost, MinimizeBorrowing
from moorage.policies.node_metric import NodeMetric
from moorage.policies.queue_order import Ageing, FairShareByLabel, LocalQueueFairShare, PriorityFIFO, SortKeys
from moorage.policies.requeue import ExponentialBackoff, Immediate
from moorage.policies.tenant_order import Classic, DominantResourceShare, RoundRobin
from moorage.policies.victim_order import LeastWorkLost, LowestPriorityNewest, MinimumRuntime

__all__ = [
    "Ageing",
    "Classic",
    "ClusterHeadroom",
    "DominantResourceShare",
    "ExponentialBackoff",
    "FairShareByLabel",
    "Immediate",
    "InOrder",
    "LeastWorkLost",
    "LocalQueueFairShare",
    "LowestCost",
    "LowestPriorityNewest",
    "MaxRunningPerLabel",
    "MinimizeBorrowing",
    "MinimumRuntime",
    "NodeMetric",
    "PriorityFIFO",
    "RoundRobin",
    "SortKeys",
]
