"""A pod that is on a node takes its room there, even if Moorage does not support something about it."""

from typing import Any

from moorage.model.meta import Json, part_of
from moorage.model.names import SIMULATE_COPIES, SIMULATE_DELETE, SIMULATE_RUNTIME, SIMULATE_SUBMIT, SIMULATE_UPDATE
from moorage.model.pods import Pod
from moorage.rules.validation import is_accepted, usable_labels

_METADATA = ("name", "generateName", "namespace", "uid", "creationTimestamp", "deletionTimestamp", "ownerReferences")
_ANNOTATIONS = (SIMULATE_COPIES, SIMULATE_DELETE, SIMULATE_RUNTIME, SIMULATE_SUBMIT, SIMULATE_UPDATE)
_CONTAINERS = ("containers", "initContainers")
_CONTAINER = ("name", "image", "ports", "restartPolicy")
_SPEC = ("nodeName", "overhead", "hostNetwork", "priority", "priorityClassName", "terminationGracePeriodSeconds")
# These bear on other pods too, but any of them may be what is unsupported.
_OPTIONAL = ("affinity", "volumes", "nodeSelector", "runtimeClassName")


def node_of(content: Json) -> str:
    """The node on which this object takes room. Nothing unless it is a bound pod that has not finished."""
    is_pod = (content.get("apiVersion"), content.get("kind")) == ("v1", "Pod")
    if not is_pod or part_of(content, "status").get("phase") in ("Succeeded", "Failed"):
        return ""
    return str(part_of(content, "spec").get("nodeName") or "")


def stand_in(content: Json) -> Json:
    """The bound pod with only what it takes from its node and its queue, and what it means to other pods.

    It is in no group, since the group's other members may have been left out.
    """
    metadata, spec, status = (part_of(content, key) for key in ("metadata", "spec", "status"))
    labels = usable_labels(part_of(metadata, "labels"))
    annotations = _only(part_of(metadata, "annotations"), *_ANNOTATIONS)
    containers = {key: [_only(each, *_CONTAINER) | _size(each) for each in spec.get(key) or ()] for key in _CONTAINERS}
    pod: Json = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _only(metadata, *_METADATA) | _filled({"labels": labels, "annotations": annotations}),
        "spec": _only(spec, *_SPEC) | _size(spec) | _filled(containers),
    }
    for key in _OPTIONAL:
        pod = _with_if_supported(pod, "spec", pod["spec"] | _only(spec, key))
    return _with_if_supported(pod, "status", status) if status else pod


def _with_if_supported(pod: Json, field: str, value: Json) -> Json:
    fuller = pod | {field: value}
    return fuller if is_accepted(fuller, Pod) else pod


def _size(holder: Any) -> Json:
    """The requests and limits of a container or a whole pod."""
    return _filled({"resources": _only(part_of(holder, "resources"), "requests", "limits")})


def _only(mapping: Any, *keys: str) -> Json:
    return {key: value for key, value in part_of(mapping).items() if key in keys}


def _filled(mapping: Json) -> Json:
    return {key: value for key, value in mapping.items() if value}
