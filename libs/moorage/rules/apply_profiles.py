"""What PlacementProfiles do to a new pod, or to new work's template. The webhook and the simulator both call it."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.affinity import REQUIRED_FIELD
from moorage.model.field_paths import with_value
from moorage.model.meta import Json, ObjectMeta, Path, part_of
from moorage.model.names import JOB_NAMES, SCHEDULER
from moorage.model.pod_defaults import RuntimeScheduling
from moorage.model.pods import Resources
from moorage.model.profiles import APPLIED_PROFILES, Applying, Catalogue, PlacementProfile, ProfileSpec
from moorage.model.quantity import amount
from moorage.model.requests import is_extended
from moorage.model.taints import Toleration
from moorage.rules.errors import FieldError
from moorage.rules.mutation import is_mirror, made_by
from moorage.rules.operators import Reading, as_job
from moorage.rules.strategic_merge import merged

# Such as "LimitRanger plugin set: cpu, memory request for container app; cpu limit for container app".
_LIMIT_RANGER = "kubernetes.io/limit-ranger"
_DEFAULTED = re.compile(r"[:;] ([^:;]+) (request|limit) for container ([^;]+)")
# What the API server derives from a class's name. Its admission plugins run again after a webhook's change.
_DERIVED = {"priorityClassName": ("priority", "preemptionPolicy"), "runtimeClassName": ("overhead",)}


def as_its_pods(template: ObjectMeta, job: ObjectMeta) -> ObjectMeta:
    """The API server adds the Job's name to the template's labels, but only after the webhook."""
    return replace(template, labels=dict.fromkeys(JOB_NAMES, job.name) | template.labels)


def due(catalogue: Catalogue, pod: ObjectMeta, namespace: str, namespace_labels: Mapping[str, str]) -> Applying:
    """The profiles that have yet to be applied. A second time would undo what others have added since the first."""
    applied = pod.annotations.get(APPLIED_PROFILES)
    # A Job's pods stay as they were planned, whatever has become of the profiles.
    if is_mirror(pod) or (applied and made_by(pod, "Job")):
        return Applying()
    applying = catalogue.applying(pod, namespace, namespace_labels)
    return applying._replace(profiles=()) if applied and applied == receipt(applying.profiles) else applying


def receipt(profiles: Sequence[PlacementProfile]) -> str:
    """The value of APPLIED_PROFILES. It has a hash of each, so that a copy of an old pod takes a changed profile."""
    return ",".join(
        f"{each.metadata.name}@{sha256(msgspec.json.encode(each.spec, order='sorted')).hexdigest()[:8]}"
        for each in profiles
    )


def profiled(spec: Json, pod: ObjectMeta, profiles: Sequence[ProfileSpec], scheduler_names: Sequence[str]) -> Json:
    """`spec` with the profiles applied. They must have passed `check_profile`."""
    result, node, resources = spec, None, Resources()
    for profile in profiles:
        result = _with_pod_spec(result, profile)
        node = profile.pod_spec.get("nodeName", node)
        resources = Resources(
            resources.requests | profile.resources.requests, resources.limits | profile.resources.limits
        )
        if profile.needs_moorage and result.get("schedulerName") not in scheduler_names:
            result["schedulerName"] = SCHEDULER if SCHEDULER in scheduler_names else scheduler_names[0]
    if node:
        result = _confined(result, node)
    # The pod's own first, since a merge puts new containers in front.
    first = next((each.get("name") for each in spec.get("containers") or ()), None)
    if resources.requests or resources.limits:
        result["containers"] = [
            _with_resources(each, resources, pod) if each.get("name") == first else each
            for each in result.get("containers") or ()
        ]
    return _still_admitted(result, spec, scheduler_names) if made_by(pod, "Job") else result


def profiled_template(
    template: Json, pod: ObjectMeta, profiles: Sequence[PlacementProfile], scheduler_names: Sequence[str]
) -> Json:
    """A pod or a pod template with the profiles applied, and with the receipt for them."""
    spec = profiled(part_of(template, "spec"), pod, [each.spec for each in profiles], scheduler_names)
    made: Json = with_value(template | {"spec": spec}, ("metadata", "annotations", APPLIED_PROFILES), receipt(profiles))
    return made


def pods_of_templates(adapter: Adapter, item: OperatorObject) -> dict[Path, ObjectMeta]:
    """For each template that is written in an operator's object, the metadata that all its pods will have."""
    reading, found = Reading(adapter, item), dict[Path, ObjectMeta]()
    with suppress(FieldError):
        for each in reading.pod_sets():
            if each.is_written:
                found.setdefault(each.path, as_job(reading, each).spec.template.metadata)
    return found


def without_scheduling(spec: Json, scheduling: RuntimeScheduling) -> Json:
    """Takes back what the API server has added from a RuntimeClass that a profile replaces."""
    selector = {k: v for k, v in part_of(spec, "nodeSelector").items() if scheduling.node_selector.get(k) != v}
    own = [t for t in spec.get("tolerations") or () if msgspec.convert(t, Toleration) not in scheduling.tolerations]
    return spec | {"nodeSelector": selector, "tolerations": own}


def _with_pod_spec(spec: Json, profile: ProfileSpec) -> Json:
    patch = profile.pod_spec
    stale = [
        field
        for name, fields in _DERIVED.items()
        if patch.get(name, spec.get(name)) != spec.get(name)
        for field in fields
    ]
    if profile.merge.affinity == "Replace" and "affinity" in patch:
        stale.append("affinity")
    result = merged({field: value for field, value in spec.items() if field not in stale}, patch)
    if profile.merge.tolerations == "Append" and patch.get("tolerations") is not None:
        result["tolerations"] = _appended(spec.get("tolerations") or [], result["tolerations"])
    return result


def _appended(tolerations: list[Json], more: list[Json]) -> list[Json]:
    """Of two that differ only in tolerationSeconds, the later stays."""

    def tolerated(each: Json) -> tuple[Any, ...]:
        return each.get("operator") == "Exists", *(each.get(field) or "" for field in ("key", "value", "effect"))

    return list({tolerated(each): each for each in (*tolerations, *more)}.values())


def _confined(spec: Json, node: str) -> Json:
    """A pod with a nodeName would never be scheduled, so the name joins each term of its required node affinity."""
    named = {"key": "metadata.name", "operator": "In", "values": [node]}
    terms = [
        # An empty term matches no node, and must go on doing so.
        term | {"matchFields": [*(each for each in term.get("matchFields") or () if each != named), named]}
        if any(term.values())
        else term
        for term in part_of(spec, "affinity", "nodeAffinity", REQUIRED_FIELD).get("nodeSelectorTerms") or ()
    ]
    required = {"nodeSelectorTerms": terms or [{"matchFields": [named]}]}
    return merged(spec, {"nodeName": None, "affinity": {"nodeAffinity": {REQUIRED_FIELD: required}}})


def _with_resources(container: Json, offered: Resources, pod: ObjectMeta) -> Json:
    stated = {field: dict(part_of(container, "resources", f"{field}s")) for field in ("request", "limit")}
    # A LimitRange's defaults are not the container's own. It fills in again what is still missing.
    for names, field, name in _DEFAULTED.findall(pod.annotations.get(_LIMIT_RANGER, "")):
        for resource in names.split(", ") if name == container.get("name") else ():
            if resource in offered.requests or resource in offered.limits:
                stated[field].pop(resource, None)
    # A limit alone is also a request. The API server has said so already for a pod, but not for a template.
    own = stated["limit"] | stated["request"]
    requests, limits = offered.limits | offered.requests | own, offered.limits | stated["limit"]
    for resource in (offered.requests | offered.limits).keys() - stated["limit"].keys():
        request = requests[resource]
        exact = is_extended(resource) or resource.startswith("hugepages-")
        if exact or amount(resource, request) > amount(resource, limits.get(resource, request)):
            limits[resource] = request
    return merged(container, {"resources": {"requests": requests, "limits": limits}})


def _still_admitted(spec: Json, before: Json, scheduler_names: Sequence[str]) -> Json:
    """For a profile that is newer than the pod's Job. What an admission may have put in the template must stay."""
    if before.get("schedulerName") not in scheduler_names:
        return spec
    return spec | {
        "schedulerName": before["schedulerName"],
        "nodeSelector": part_of(spec, "nodeSelector") | part_of(before, "nodeSelector"),
        "tolerations": _appended(before.get("tolerations") or [], spec.get("tolerations") or []),
    }
