"""Everything that a policy is written with. The built-in policies, in this package, import nothing else."""

from moorage.model.duration import parse_duration
from moorage.model.extension_points import (
    AdmissionFilter,
    FlavorOrder,
    GiveUp,
    Key,
    OrdersLabelValues,
    OrdersLocalQueues,
    Protects,
    QueueOrder,
    ReadsLabels,
    Requeue,
    RequeuesRefused,
    Retry,
    TenantOrder,
    VictimOrder,
)
from moorage.model.policies import Args, Policy
from moorage.model.policy_views import Cluster, Demand, Flavor, LabelValue, LocalQueue, Running, Tenant, Workload
from moorage.model.resources import check_resource_name
from moorage.placement.points import NodeFilter, NodeScore, NodesView, PodView, ReadsAnnotations
from moorage.quota.flavors.strategies import in_listed_order
from moorage.quota.tenant_order import by_borrowing_level, by_share

__all__ = [
    "AdmissionFilter",
    "Args",
    "Cluster",
    "Demand",
    "Flavor",
    "FlavorOrder",
    "GiveUp",
    "Key",
    "LabelValue",
    "LocalQueue",
    "NodeFilter",
    "NodeScore",
    "NodesView",
    "OrdersLabelValues",
    "OrdersLocalQueues",
    "PodView",
    "Policy",
    "Protects",
    "QueueOrder",
    "ReadsAnnotations",
    "ReadsLabels",
    "Requeue",
    "RequeuesRefused",
    "Retry",
    "Running",
    "Tenant",
    "TenantOrder",
    "VictimOrder",
    "Workload",
    "by_borrowing_level",
    "by_share",
    "check_resource_name",
    "in_listed_order",
    "parse_duration",
]
