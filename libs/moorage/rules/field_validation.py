"""The rules for single fields, by struct. Most are the API server's own, as far as they bear on a decision.

`decoding` applies each rule as it builds the struct. A rule raises FieldError.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from moorage.model.affinity import PodAffinityTerm, TopologySpreadConstraint
from moorage.model.cluster import BudgetSpec, NodeStatus
from moorage.model.controllers import (
    DaemonSetSpec,
    JobSpec,
    ReplicasSpec,
    ReplicationControllerSpec,
    StatefulSetSpec,
    selector_of,
)
from moorage.model.devices import ClaimMeta
from moorage.model.duration import parse_duration
from moorage.model.meta import ObjectMeta
from moorage.model.names import (
    GROUP,
    SIMULATE_COPIES,
    SIMULATE_DELETE,
    SIMULATE_ORPHAN,
    SIMULATE_RESUME,
    SIMULATE_RUNTIME,
    SIMULATE_RUNTIMES,
    SIMULATE_SUBMIT,
    SIMULATE_UPDATE,
)
from moorage.model.pods import Container, PodSpec, PodTemplate, Resources
from moorage.model.profiles import ProfileSpec, ReplicaTarget
from moorage.model.quantity import Quantity, amount, parse_quantity
from moorage.model.queues import ClusterQueueSpec, CohortSpec, FlavorQuotas, FlavorSpec, LocalQueueSpec
from moorage.model.requests import is_extended
from moorage.model.resources import CONTAINER_RESOURCES, check_resource_name
from moorage.model.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement, matches
from moorage.model.taints import Taint, Toleration
from moorage.rules.device_validation import DEVICE_RULES, check_pod_claims
from moorage.rules.errors import FieldError, described
from moorage.rules.spelling import near_miss
from moorage.rules.timing import parse_runtimes

_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DNS_LABEL = re.compile(rf"(?=.{{1,63}}\Z){_PART}")
DNS_SUBDOMAIN = re.compile(rf"(?=.{{1,253}}\Z){_PART}(\.{_PART})*")
LABEL_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_LABEL_FORM = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
# No valid key is this long. Keys are cut here before they are judged, so that the caches never hold a huge one.
_PAST_ANY_KEY = 320
_DURATIONS = (SIMULATE_RUNTIME, SIMULATE_SUBMIT, SIMULATE_UPDATE, SIMULATE_DELETE)
_SIMULATE = (SIMULATE_COPIES, *_DURATIONS, SIMULATE_RUNTIMES, SIMULATE_RESUME, SIMULATE_ORPHAN)


def check_quantity(raw: Any) -> Quantity:
    if isinstance(raw, bool) or not isinstance(raw, str | int | float):
        raise FieldError(f"expected a quantity such as 2, 500m or 1.5Gi, got {described(raw)}")
    try:
        amount("", raw)
    except ValueError as error:
        raise FieldError(str(error)) from None
    return raw


def is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(LABEL_WORD.fullmatch(name) and (not slash or DNS_SUBDOMAIN.fullmatch(prefix)))


@lru_cache(maxsize=4096)
def _label_key_fault(key: str) -> str:
    if not is_label_key(key):
        return f"not a valid key: after an optional DNS name and '/', it has {_LABEL_FORM}"
    return "this is an annotation, not a label" if key in _SIMULATE else ""


@lru_cache(maxsize=4096)
def _annotation_key_fault(key: str) -> str:
    if key.startswith(f"{GROUP}/sim") and key not in _SIMULATE:
        return f"unknown annotation; expected one of {', '.join(_SIMULATE)}"
    return ""


def _label(key: str, value: str, *path: str) -> None:
    if fault := _label_key_fault(key[:_PAST_ANY_KEY]):
        raise FieldError(fault, *path)
    if value and not LABEL_WORD.fullmatch(value):
        raise FieldError(f"{value[:80]!r} is not a label value, which has {_LABEL_FORM}", *path)


def _labels(labels: Mapping[str, str], field: str) -> None:
    for key, value in labels.items():
        _label(key, value, field, key)


def _metadata(metadata: ObjectMeta) -> None:
    _labels(metadata.labels, "labels")
    for key, value in metadata.annotations.items():
        if key in _DURATIONS or key == SIMULATE_RUNTIMES:
            try:
                (parse_runtimes if key == SIMULATE_RUNTIMES else parse_duration)(value)
            except ValueError as error:
                raise FieldError(str(error), "annotations", key) from None
        elif key in (SIMULATE_RESUME, SIMULATE_ORPHAN) and value not in ("true", "false"):
            raise FieldError(f'expected "true" or "false", got {described(value)}', "annotations", key)
        elif fault := _annotation_key_fault(key[:_PAST_ANY_KEY]):
            raise FieldError(fault, "annotations", key)


def _template(template: PodTemplate) -> None:
    for key in _SIMULATE:
        if key in template.metadata.annotations and key != SIMULATE_RUNTIME:
            raise FieldError("belongs on the object, not on its template", "metadata", "annotations", key)


def _whole(quantities: Mapping[str, Quantity], *path: str) -> None:
    for resource, quantity in quantities.items():
        if (is_extended(resource) or resource == "pods") and parse_quantity(quantity).denominator != 1:
            raise FieldError(f"must be a whole number, not {quantity}", *path, resource)


def check_resources(resources: Resources) -> None:
    for field, quantities in (("requests", resources.requests), ("limits", resources.limits)):
        _whole(quantities, "resources", field)
        for resource in quantities:
            if "/" in resource:
                _label(resource, "", "resources", field, resource)
            try:
                check_resource_name(resource)
            except ValueError as error:
                raise FieldError(str(error), "resources", field, resource) from None
    check_within_limits(resources)


def check_within_limits(resources: Resources) -> None:
    for resource, request in resources.requests.items():
        limit = resources.limits.get(resource, request)
        if amount(resource, request) > amount(resource, limit):
            raise FieldError(f"{request} is above the limit of {limit}", "resources", "requests", resource)


def _pod_spec(spec: PodSpec) -> None:
    if not spec.containers:
        raise FieldError("needs at least one container", "containers")
    _labels(spec.node_selector, "nodeSelector")
    if spec.resources:
        check_resources(spec.resources)
    if spec.resource_claims:
        check_pod_claims(spec.resource_claims)


def _node_status(status: NodeStatus) -> None:
    known = (*CONTAINER_RESOURCES, "pods")
    for field, quantities in (("capacity", status.capacity), ("allocatable", status.allocatable)):
        _whole(quantities, field)
        for resource in quantities:
            # "gpu" is one slip from "cpu", and no pod could ask for it either.
            if resource not in known and "/" not in resource and (meant := near_miss(resource, known)):
                raise FieldError(f"unknown resource; did you mean {meant}, or a name with a domain?", field, resource)


def values_fault(requirement: Requirement) -> str:
    """Says so if a requirement has the wrong number of values for its operator."""
    operator, count = requirement.operator, len(requirement.values)
    if operator in ("In", "NotIn") and not count:
        return f"{operator} needs at least one value"
    if operator in ("Exists", "DoesNotExist") and count:
        return f"{operator} takes no values"
    return f"{operator} takes exactly one value" if operator in ("Gt", "Lt") and count != 1 else ""


def _requirement(requirement: Requirement) -> None:
    _label(requirement.key, "", "key")
    if fault := values_fault(requirement):
        raise FieldError(fault, "values")


def _label_selector(selector: LabelSelector) -> None:
    _labels(selector.match_labels, "matchLabels")
    for index, requirement in enumerate(selector.match_expressions):
        if requirement.operator in ("Gt", "Lt"):
            raise FieldError(f"{requirement.operator} is for node affinity only", "matchExpressions", index, "operator")


def _node_selector(selector: NodeSelector) -> None:
    if not selector.node_selector_terms:
        raise FieldError("needs at least one term", "nodeSelectorTerms")


def _node_selector_term(term: NodeSelectorTerm) -> None:
    for index, field in enumerate(term.match_fields):
        if field.key != "metadata.name" or field.operator not in ("In", "NotIn") or len(field.values) != 1:
            raise FieldError("takes the key metadata.name, In or NotIn, and one value", "matchFields", index)


def _topology_key(term: PodAffinityTerm | TopologySpreadConstraint) -> None:
    if not term.topology_key:
        raise FieldError("is required", "topologyKey")


def _taint(taint: Taint) -> None:
    _label(taint.key, "", "key")
    _label(taint.key, taint.value, "value")


def _toleration(toleration: Toleration) -> None:
    if fault := toleration.fault:
        raise FieldError(fault)


def _selects_own_pods(spec: ReplicasSpec | DaemonSetSpec | ReplicationControllerSpec) -> None:
    selector = selector_of(spec)
    if not selector or not matches(selector, spec.template.metadata.labels):
        raise FieldError("must name labels that template.metadata.labels has", "selector")


def _job(spec: JobSpec) -> None:
    if spec.completion_mode == "Indexed" and spec.completions is None and spec.parallelism != 1:
        raise FieldError("is required in an Indexed Job that sets parallelism", "completions")


def _budget(spec: BudgetSpec) -> None:
    if spec.min_available is not None and spec.max_unavailable is not None:
        raise FieldError("takes minAvailable or maxUnavailable, not both")
    for field, value in (("minAvailable", spec.min_available), ("maxUnavailable", spec.max_unavailable)):
        if value is not None and not re.fullmatch(r"[0-9]{1,10}|([0-9]{1,2}|100)%", str(value)):
            raise FieldError(f"expected a count or a percentage such as 50%, got {described(value)}", field)


def check_reference(name: str, field: str) -> None:
    if name and not DNS_SUBDOMAIN.fullmatch(name):
        raise FieldError(f"{name[:80]!r} cannot be a name, which has lower-case letters, digits, '-' or '.'", field)


def _flavor(spec: FlavorSpec) -> None:
    _labels(spec.node_labels, "nodeLabels")
    check_reference(spec.topology_name, "topologyName")


RULES: dict[type, Callable[[Any], None]] = {
    **DEVICE_RULES,
    BudgetSpec: _budget,
    ClaimMeta: _metadata,
    ClusterQueueSpec: lambda spec: check_reference(spec.cohort_name, "cohortName"),
    CohortSpec: lambda spec: check_reference(spec.parent_name, "parentName"),
    Container: lambda container: check_resources(container.resources),
    DaemonSetSpec: _selects_own_pods,
    FlavorQuotas: lambda flavor: check_reference(flavor.name, "name"),
    FlavorSpec: _flavor,
    JobSpec: _job,
    LabelSelector: _label_selector,
    LocalQueueSpec: lambda spec: check_reference(spec.cluster_queue, "clusterQueue"),
    NodeSelector: _node_selector,
    NodeSelectorTerm: _node_selector_term,
    NodeStatus: _node_status,
    ObjectMeta: _metadata,
    PodAffinityTerm: _topology_key,
    PodSpec: _pod_spec,
    PodTemplate: _template,
    ProfileSpec: lambda spec: check_resources(spec.resources),
    ReplicaTarget: lambda target: check_reference(target.node_name, "nodeName"),
    ReplicasSpec: _selects_own_pods,
    ReplicationControllerSpec: _selects_own_pods,
    Requirement: _requirement,
    StatefulSetSpec: _selects_own_pods,
    Taint: _taint,
    Toleration: _toleration,
    TopologySpreadConstraint: _topology_key,
}
