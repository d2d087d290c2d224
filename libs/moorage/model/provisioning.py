"""How an autoscaled flavor asks for nodes, with the fields of Kueue's ProvisioningRequestConfig."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from moorage.model.controllers import Count
from moorage.model.meta import Struct
from moorage.model.names import GROUP, KUEUE_GROUP, SUBDOMAIN

# Followed by a parameter's name, each is an annotation by which a workload gives that parameter its own value.
PARAMETER, KUEUE_PARAMETER = f"provreq.{GROUP}/", f"provreq.{KUEUE_GROUP}/"
# The limits of a ProvisioningRequest.
MOST_PARAMETERS, LONGEST_PARAMETER = 100, 255

_Parameters = dict[str, Annotated[str, Meta(max_length=LONGEST_PARAMETER)]]


class RetryStrategy(Struct, frozen=True):
    backoff_limit_count: Count = 3
    backoff_base_seconds: Count = 60
    backoff_max_seconds: Count = 1800


class SelectorUpdate(Struct, frozen=True):
    key: Annotated[str, Meta(max_length=317, pattern=rf"^({SUBDOMAIN}/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$")]
    value_from_provisioning_class_detail: Annotated[str, Meta(min_length=1, max_length=253)]


class PodSetUpdates(Struct, frozen=True):
    node_selector: Annotated[tuple[SelectorUpdate, ...], Meta(max_length=8)] = ()


class Provisioning(Struct, frozen=True):
    """Makes the flavor autoscaled, and asks for all of a workload's nodes at once by ProvisioningRequest."""

    provisioning_class_name: Annotated[str, Meta(max_length=253, pattern=f"^{SUBDOMAIN}$")]
    parameters: Annotated[_Parameters, Meta(max_length=MOST_PARAMETERS)] = {}
    # A pod set that requests none of these is left out of the request. With none given, every pod set is in it.
    managed_resources: Annotated[tuple[str, ...], Meta(max_length=100)] = ()
    retry_strategy: RetryStrategy = RetryStrategy()
    pod_set_updates: PodSetUpdates = PodSetUpdates()
    pod_set_merge_policy: Literal["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"] | None = None


def parameters_in(annotations: Mapping[str, str], *, kueue: bool) -> tuple[tuple[str, str], ...]:
    """A workload's own parameters, by name. With `kueue`, its spelling counts as well. Raises ValueError."""
    found: dict[str, str] = {}
    for prefix in (KUEUE_PARAMETER, PARAMETER) if kueue else (PARAMETER,):
        for key, value in annotations.items():
            if key.startswith(prefix):
                found[key.removeprefix(prefix)] = value
                if len(value) > LONGEST_PARAMETER:
                    raise ValueError(f"the annotation {key} may have at most {LONGEST_PARAMETER} characters")
    if len(found) > MOST_PARAMETERS:
        raise ValueError(f"at most {MOST_PARAMETERS} annotations may give a ProvisioningRequest's parameters")
    return tuple(sorted(found.items()))
