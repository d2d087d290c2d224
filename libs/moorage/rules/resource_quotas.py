"""What the API server charges to a ResourceQuota for a pod or a volume claim."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from moorage.model.pods import Container, Pod, PodSpec, Resources
from moorage.model.quantity import Amounts, Quantity, amount, amounts, format_amount
from moorage.model.requests import is_extended, pod_requests
from moorage.model.resource_quotas import Footprint, ResourceQuotaSpec, ScopeRequirement

# By the id of a ResourceQuota and a name in its `hard`. No amount is zero, since the server checks only what is added.
Use = dict[tuple[str, str], int]

# This name counts a pod until it is deleted. All others stop counting it when it has finished.
POD_OBJECTS = "count/pods"
RESOURCE_CLAIMS = "count/resourceclaims.resource.k8s.io"
# It follows the name of a DeviceClass.
DEVICES_OF_CLASS = ".deviceclass.resource.k8s.io/devices"
_COMPUTE = ("cpu", "memory")
_LIMITED = (*_COMPUTE, "ephemeral-storage")
_CLAIMS = ("persistentvolumeclaims", "count/persistentvolumeclaims")
_OF_CLASS = ".storageclass.storage.k8s.io/"
_CLAIM_SCOPE = "VolumeAttributesClass"


class Limits(Protocol):
    """A ResourceQuota, with its amounts parsed."""

    @property
    def id(self) -> str: ...
    @property
    def hard(self) -> Amounts: ...
    @property
    def scopes(self) -> tuple[ScopeRequirement, ...]: ...


def scopes_of(spec: ResourceQuotaSpec) -> tuple[ScopeRequirement, ...]:
    """An object counts only if it meets all of these."""
    selected = spec.scope_selector.match_expressions if spec.scope_selector else ()
    return (*(ScopeRequirement(name, "Exists") for name in spec.scopes), *selected)


def counted_amounts(quantities: Mapping[str, Quantity]) -> Amounts:
    """The entries of a `hard` or a `used` that count pods, volume claims or resource claims."""
    return {name: amount(_resource(name), value) for name, value in quantities.items() if _is_counted(name)}


def format_use(name: str, value: int) -> str:
    resource = _resource(name)
    return format_amount("memory" if resource == "storage" else resource, value)


def footprint(pod: Pod) -> Footprint:
    """For a pod that has had its defaults."""
    spec, whole = pod.spec, pod.spec.resources or Resources()
    stated = [container.resources for container in (*spec.init_containers, *spec.containers)]
    unstated = {f"requests.{name}" for name in _COMPUTE for each in stated if name not in each.requests}
    unstated.update(f"limits.{name}" for name in _COMPUTE for each in stated if name not in each.limits)
    is_sized_whole = bool(whole.requests or whole.limits)
    sizes = (each for resources in (whole, *stated) for each in (resources.requests, resources.limits))
    terms = spec.affinity.pod_terms
    inside = {
        "Terminating": spec.active_deadline_seconds is not None,
        "BestEffort": not any(amount(name, each.get(name, 0)) for each in sizes for name in _COMPUTE),
        "CrossNamespacePodAffinity": any(term.namespaces or term.namespace_selector is not None for term in terms),
    }
    scopes = {name: "" for name, is_inside in inside.items() if is_inside}
    if spec.priority_class_name:
        scopes["PriorityClass"] = spec.priority_class_name
    limits = _limits(pod) if whole.limits or any(each.limits for each in stated) else {}
    return Footprint(limits, () if is_sized_whole else tuple(sorted(unstated)), scopes)


def pod_use(quotas: Iterable[Limits], requests: Amounts, pod: Footprint) -> Use:
    """For a pod that has not finished."""

    def charged(name: str) -> int:
        if name in ("pods", POD_OBJECTS):
            return 1
        if name.startswith("limits."):
            return pod.limits.get(name.removeprefix("limits."), 0)
        return requests.get(name.removeprefix("requests."), 0)

    inside = (quota for quota in quotas if _covers_pod(quota, pod))
    return {(quota.id, name): value for quota in inside for name in quota.hard if (value := charged(name))}


def once_finished(use: Use) -> Use:
    """What is left of a pod's use when it has finished, or is past its grace period."""
    return {key: value for key, value in use.items() if key[1] == POD_OBJECTS}


def claim_use(quotas: Iterable[Limits], size: int, storage_class: str, attributes_class: str) -> Use:
    charged = dict.fromkeys((*_CLAIMS, f"{storage_class}{_OF_CLASS}persistentvolumeclaims"), 1)
    charged |= dict.fromkeys(("requests.storage", f"{storage_class}{_OF_CLASS}requests.storage"), size)
    inside = (
        quota
        for quota in quotas
        if all(each.scope_name == _CLAIM_SCOPE and _selects(each, attributes_class or None) for each in quota.scopes)
    )
    return {(quota.id, name): charged[name] for quota in inside for name in quota.hard if charged.get(name)}


def missing(quota: Limits, pod: Footprint) -> list[str]:
    """The names that the quota obliges every container to state, and that the pod leaves out."""
    names = [name for name in quota.hard if (f"requests.{name}" if name in _COMPUTE else name) in pod.unstated]
    return sorted(names) if _covers_pod(quota, pod) else []


def _covers_pod(quota: Limits, pod: Footprint) -> bool:
    return all(_is_in_scope(each, pod) for each in quota.scopes)


def _is_in_scope(requirement: ScopeRequirement, pod: Footprint) -> bool:
    name = requirement.scope_name
    if name == "PriorityClass":
        return _selects(requirement, pod.scopes.get(name))
    return (name.removeprefix("Not") in pod.scopes) != name.startswith("Not")


def _selects(requirement: ScopeRequirement, value: str | None) -> bool:
    found = value in requirement.values if requirement.operator in ("In", "NotIn") else value is not None
    return found == (requirement.operator in ("In", "Exists"))


def _limits(pod: Pod) -> Amounts:
    """Limits add up over containers just as requests do, but overhead is added only to those that are set."""

    def swapped(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            Container(resources=Resources(x.resources.limits), restart_policy=x.restart_policy) for x in containers
        )

    spec = pod.spec
    whole = Resources(spec.resources.limits) if spec.resources else None
    limited = PodSpec(swapped(spec.containers), swapped(spec.init_containers), whole)
    total, overhead = pod_requests(Pod(metadata=pod.metadata, spec=limited)), amounts(spec.overhead)
    return {name: total[name] + overhead.get(name, 0) for name in _LIMITED if name in total}


def _resource(name: str) -> str:
    """The resource whose units a name of a quota has."""
    return name.rpartition(_OF_CLASS)[2].removeprefix("requests.").removeprefix("limits.")


def _is_counted(name: str) -> bool:
    resource = _resource(name)
    if name in ("pods", POD_OBJECTS, "requests.storage", *_CLAIMS) or _OF_CLASS in name or resource in _LIMITED:
        return True
    if name == RESOURCE_CLAIMS or name.endswith(DEVICES_OF_CLASS):
        return True
    if resource.startswith("hugepages-"):
        return not name.startswith("limits.")
    return name.startswith("requests.") and is_extended(resource)
