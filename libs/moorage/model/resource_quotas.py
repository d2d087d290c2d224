"""ResourceQuotas, and what they read of a pod."""

from typing import Literal

from moorage.model.meta import Object, Struct
from moorage.model.quantity import Amounts, Quantity

Scope = Literal[
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
]


class ScopeRequirement(Struct, frozen=True):
    scope_name: Scope
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class ScopeSelector(Struct, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(Struct, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[Scope, ...] = ()
    scope_selector: ScopeSelector | None = None


class ResourceQuotaStatus(Struct, frozen=True):
    hard: dict[str, Quantity] = {}
    used: dict[str, Quantity] = {}


class ResourceQuota(Object, frozen=True, kw_only=True):
    api_version = "v1"
    plural = "resourcequotas"
    namespaced = True

    spec: ResourceQuotaSpec = ResourceQuotaSpec()
    status: ResourceQuotaStatus = ResourceQuotaStatus()


class Footprint(Struct, frozen=True):
    """What a ResourceQuota reads of a pod, beside its requests."""

    # Of cpu, memory and ephemeral-storage. No quota counts any other limit.
    limits: Amounts = {}
    # Those of requests.cpu, requests.memory, limits.cpu and limits.memory that some container leaves out.
    unstated: tuple[str, ...] = ()
    # The scopes that it is in, other than those that begin with "Not". Only PriorityClass has a value.
    scopes: dict[str, str] = {}
