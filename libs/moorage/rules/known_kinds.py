"""Which struct a document is, and Kueue's older spellings."""

import re
from functools import lru_cache
from typing import Any

from moorage.model import (
    cluster,
    controllers,
    devices,
    pod_defaults,
    pods,
    profiles,
    queues,
    resource_quotas,
    storage,
    topology,
)
from moorage.model.meta import Object, part_of
from moorage.model.names import API_VERSION, GROUP, KUEUE_GROUP
from moorage.rules.errors import FieldError, Unsupported, shown
from moorage.rules.spelling import near_miss

_MODULES = cluster, controllers, devices, pod_defaults, pods, profiles, queues, resource_quotas, storage, topology
KINDS: dict[str, type[Object]] = {
    name: kind
    for module in _MODULES
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Object) and kind is not Object
}
UNSUPPORTED_KINDS = ("AdmissionCheck", "DeviceTaintRule")

_KUEUE_V1BETA1 = f"{KUEUE_GROUP}/v1beta1"
_KUEUE_V1ALPHA1 = f"{KUEUE_GROUP}/v1alpha1"
_QUEUEING_VERSIONS = (API_VERSION, f"{KUEUE_GROUP}/v1beta2", _KUEUE_V1BETA1)
_NAMES = (*KINDS, *UNSUPPORTED_KINDS, "List")
# Kubernetes' own groups that have a dot. The suffix alone does not tell, since operators such as Spark's use it too.
# The webhook's registration repeats this expression.
KUBERNETES_GROUPS = (
    "(^|[.])(admissionregistration|apiextensions|apiregistration|apiserver|authentication|authorization|autoscaling"
    "|certificates|config|coordination|discovery|events|metrics|networking|node|resource|scheduling|storage"
    "|storagemigration)[.]k8s[.]io$"
)


@lru_cache(maxsize=256)
def is_operators(api_version: str) -> bool:
    """Whether the group is a third party's, whose Service or Job is not the one we know."""
    group = api_version.rpartition("/")[0]
    ours = group.startswith(("moorage.", "kueue.")) or near_miss(group, (GROUP, KUEUE_GROUP))
    return "." in group and not re.search(KUBERNETES_GROUPS, group) and not ours


@lru_cache(maxsize=256)
def struct_for(api_version: str, name: str) -> type[Object] | None:
    """None for a kind that is not loaded. Raises FieldError for a misspelt kind or a wrong version."""
    if not re.fullmatch(r"[-A-Za-z0-9]+", name):
        raise FieldError(f"{name[:80]!r} is not the name of a kind, which has only ASCII letters and digits", "kind")
    kind = KINDS.get(name)
    # A Job in `batch.k8s.io` is a mistake, and not an operator's kind.
    mistaken = kind is not None and ".k8s.io/" in api_version
    if (is_operators(api_version) and not mistaken) or name in UNSUPPORTED_KINDS:
        return None
    if kind is None:
        if meant := near_miss(name, _NAMES):
            raise FieldError(f"unknown kind; did you mean {meant}?", "kind")
        if api_version.startswith(f"{GROUP}/") and name != "Configuration":
            raise FieldError(f"{GROUP} has no such kind", "kind")
        return None
    kueues_too = kind.api_version == API_VERSION and kind is not profiles.PlacementProfile
    versions = _QUEUEING_VERSIONS if kueues_too else (kind.api_version,)
    if api_version not in versions and not (
        kind in (queues.Cohort, topology.Topology) and api_version == _KUEUE_V1ALPHA1
    ):
        raise FieldError(f"expected {' or '.join(versions)}, got {shown(api_version)}", "apiVersion")
    return kind


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """An older ClusterQueue or Cohort as v1beta2 spells it, and anything else as it is.

    Raises Unsupported for a field that Kueue's kind has and Moorage's lacks.
    """
    spec = content.get("spec")
    if content["kind"] == "ClusterQueue" and part_of(spec).get("concurrentAdmissionPolicy") is not None:
        raise Unsupported("Moorage does not support spec.concurrentAdmissionPolicy (concurrent admission)")
    if content["apiVersion"] not in (_KUEUE_V1BETA1, _KUEUE_V1ALPHA1) or not isinstance(spec, dict):
        return content
    if content["kind"] == "Cohort":
        return content | {"spec": _renamed(spec, "parent", "parentName")}
    if content["kind"] != "ClusterQueue":
        return content
    spec = _renamed(spec, "cohort", "cohortName")
    if checks := spec.pop("admissionChecks", None):
        names = checks if isinstance(checks, list) else [checks]
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in names]}
    if isinstance(fungibility := spec.get("flavorFungibility"), dict):
        spec["flavorFungibility"] = {
            key: "MayStopSearch"
            if (key, value) in (("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt"))
            else value
            for key, value in fungibility.items()
        }
    return content | {"spec": spec}


def _renamed(spec: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    if spec.get(old) and spec.get(new, spec[old]) != spec[old]:
        raise FieldError(f"is the older name of {new}; give only one", "spec", old)
    return {new if key == old else key: value for key, value in spec.items() if key != old or value}
