"""A pod that is on a node takes its room there, even if Moorage does not support something about it."""

from typing import Any

from moorage.model.meta import Json, ObjectMeta, part_of
from moorage.model.names import SIMULATE_COPIES, SIMULATE_DELETE, SIMULATE_RUNTIME, SIMULATE_SUBMIT, SIMULATE_UPDATE
from moorage.model.pods import Pod, PodSpec
from moorage.model.quantity import format_amount
from moorage.model.requests import is_extended, pod_requests
from moorage.rules.decoding import decode
from moorage.rules.validation import is_accepted, usable_labels

_METADATA = ("name", "generateName", "namespace", "uid", "creationTimestamp", "deletionTimestamp", "ownerReferences")
_ANNOTATIONS = (SIMULATE_COPIES, SIMULATE_DELETE, SIMULATE_RUNTIME, SIMULATE_SUBMIT, SIMULATE_UPDATE)
_SPEC = ("nodeName", "hostNetwork", "priority", "priorityClassName", "terminationGracePeriodSeconds")
# These bear on other pods or on its flavor, but any of them may be what is unsupported.
_OPTIONAL = ("affinity", "volumes", "nodeSelector", "runtimeClassName")


def node_of(content: Json) -> str:
    """The node on which this object takes room. Nothing unless it is a bound pod that has not finished."""
    is_pod = (content.get("apiVersion"), content.get("kind")) == ("v1", "Pod")
    if not is_pod or part_of(content, "status").get("phase") in ("Succeeded", "Failed"):
        return ""
    return str(part_of(content, "spec").get("nodeName") or "")


def stand_in(content: Json) -> Json:
    """A supported pod that takes what this bound one takes from its node and its queue.

    It starts from the least that a pod can be, and takes on each further part that leaves it supported. It is in no
    group, since the group's other members may have been left out.
    """
    metadata, spec = part_of(content, "metadata"), part_of(content, "spec")
    annotations = _only(part_of(metadata, "annotations"), *_ANNOTATIONS)
    pod: Json = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _only(metadata, *_METADATA) | _filled({"annotations": annotations}),
        "spec": _only(spec, *_SPEC) | {"containers": [{"name": "main"}]},
    }
    whole = _with(pod, "spec", _sizes(spec, "image", "ports"))
    pod = _with_total(pod, spec) if whole is pod else whole
    pod = _with(pod, "metadata", _filled({"labels": usable_labels(part_of(metadata, "labels"))}))
    for key in _OPTIONAL:
        pod = _with(pod, "spec", _only(spec, key))
    return _with(pod, "status", part_of(content, "status"))


def _with(pod: Json, field: str, more: Json) -> Json:
    """The pod with `more` in that field, or the same pod if it would then be refused."""
    fuller = pod | {field: part_of(pod, field) | more}
    return fuller if more and is_accepted(fuller, Pod) else pod


def _with_total(pod: Json, spec: Json) -> Json:
    """For a pod past a limit: one container that requests the total, of as many resources as a pod may name."""
    total = pod_requests(Pod(metadata=ObjectMeta(), spec=decode(_sizes(spec), PodSpec)))
    requests: Json = {}
    for name in sorted(total, key=is_extended):
        requests = requests | {name: format_amount(name, total[name])}
        fuller = _with(pod, "spec", {"containers": [{"name": "main", "resources": {"requests": requests}}]})
        if fuller is pod:
            break
        pod = fuller
    return pod


def _sizes(spec: Json, *container_fields: str) -> Json:
    """The fields of a pod's spec from which its requests are worked out."""
    containers = {
        key: [_only(each, "name", "restartPolicy", *container_fields) | _size(each) for each in spec.get(key) or ()]
        for key in ("containers", "initContainers")
    }
    return _filled(containers) | _only(spec, "overhead") | _size(spec)


def _size(part: Any) -> Json:
    """The requests and limits of a container or a whole pod."""
    return _filled({"resources": _only(part_of(part, "resources"), "requests", "limits")})


def _only(mapping: Any, *keys: str) -> Json:
    return {key: value for key, value in part_of(mapping).items() if key in keys}


def _filled(mapping: Json) -> Json:
    return {key: value for key, value in mapping.items() if value}
