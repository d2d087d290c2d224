"""Reads and checks the annotations by which a pod set asks for topology, and the labels that give a pod its rank.

Throughout, `kueue` says whether Kueue's spellings count as well as Moorage's.
"""

import re
from collections.abc import Mapping
from itertools import pairwise

import msgspec

from moorage.model.meta import ObjectMeta, read_json
from moorage.model.names import COMPLETION_INDEX, GROUP, queueing_label
from moorage.model.queue_labels import TOPOLOGY_ANNOTATIONS, key_used, spellings
from moorage.model.topology import LABEL_KEY, LONGEST_KEY, Slice, TopologyRequest
from moorage.rules.field_validation import DNS_SUBDOMAIN
from moorage.rules.queueing_labels import positive

_REQUIRED, _PREFERRED, _UNCONSTRAINED, _SLICE_LEVEL, _SLICE_SIZE, _LAYERS, _GROUP = TOPOLOGY_ANNOTATIONS
_SPELT = frozenset(spellings(*TOPOLOGY_ANNOTATIONS))
_MOST_LAYERS = 3
_NUMBER = re.compile(r"[0-9]{1,9}")


class _Layer(msgspec.Struct, forbid_unknown_fields=True):
    topology: str
    size: int


def keys_used(annotations: Mapping[str, str], *, kueue: bool) -> dict[str, str]:
    """The key of each topology annotation that has a value, by its name without a prefix."""
    if _SPELT.isdisjoint(annotations):
        return {}
    keys = {name: key for name in TOPOLOGY_ANNOTATIONS if (key := key_used(annotations, name, kueue=kueue))}
    if annotations.get(keys.get(_UNCONSTRAINED, ""), "").lower() == "false":
        del keys[_UNCONSTRAINED]
    return keys


def read_request(annotations: Mapping[str, str], *, kueue: bool) -> TopologyRequest | None:
    """None if the pod set does not ask for topology. Raises ValueError, naming the key."""
    if not (keys := keys_used(annotations, kueue=kueue)):
        return None
    values = {name: annotations[key] for name, key in keys.items()}
    _check_together(keys)
    for name in (name for name in (_REQUIRED, _PREFERRED, _SLICE_LEVEL) if name in keys):
        _check_level(keys[name], values[name])
    if (flag := values.get(_UNCONSTRAINED, "true")).lower() != "true":
        raise ValueError(f'the annotation {keys[_UNCONSTRAINED]} must be "true" or "false", not {flag[:80]!r}')
    if (group := values.get(_GROUP, "")) and (group.isdecimal() or not DNS_SUBDOMAIN.fullmatch(group.lower())):
        raise ValueError(f"the annotation {keys[_GROUP]} must be a name that is not a number, not {group[:80]!r}")
    slices = _layers(keys[_LAYERS], values[_LAYERS]) if _LAYERS in keys else ()
    if _SLICE_LEVEL in keys:
        slices = (Slice(values[_SLICE_LEVEL], positive("annotation", annotations, keys[_SLICE_SIZE])),)
    return TopologyRequest(values.get(_REQUIRED, ""), values.get(_PREFERRED, ""), slices, group)


def annotations_for(request: TopologyRequest) -> dict[str, str]:
    """The reverse of `read_request`."""
    layers = msgspec.json.encode(request.slices).decode() if request.slices else ""
    values = {_REQUIRED: request.required, _PREFERRED: request.preferred, _LAYERS: layers, _GROUP: request.group}
    return {f"{GROUP}/{name}": value for name, value in values.items() if value} or {
        f"{GROUP}/{_UNCONSTRAINED}": "true"
    }


def check_pod_set(annotations: Mapping[str, str], pods: int, *, kueue: bool, alone: bool) -> None:
    """Also checks a pod template's request against its number of pods, and whether its workload has other pod sets."""
    request, keys = read_request(annotations, kueue=kueue), keys_used(annotations, kueue=kueue)
    index_offset(annotations, kueue=kueue)
    if request and request.slices and 0 < pods < (size := request.slices[0].size):
        key = keys.get(_SLICE_SIZE) or keys[_LAYERS]
        raise ValueError(f"the annotation {key} asks for slices of {size} pods, but the pod set has only {pods}")
    if request and request.group and alone:
        raise ValueError(f"the annotation {keys[_GROUP]} needs two pod sets, a leader and its workers")


def index_offset(annotations: Mapping[str, str], *, kueue: bool) -> int:
    """What to subtract from a pod's index to get its rank. Raises ValueError, naming the key."""
    if not (key := key_used(annotations, "pod-index-offset", kueue=kueue)):
        return 0
    if not _NUMBER.fullmatch(annotations[key]):
        raise ValueError(f"the annotation {key} must be a whole number from 0 up, not {annotations[key][:80]!r}")
    return int(annotations[key])


def rank_of(metadata: ObjectMeta, *, kueue: bool) -> int:
    """By the pod's index in its pod group, or else by its Job's completion index. It is -1 if the pod has neither."""
    labels, annotations = metadata.labels, metadata.annotations
    named = queueing_label(annotations, "pod-group-pod-index-label", kueue=kueue)
    index = labels.get(named or key_used(labels, "pod-group-pod-index", kueue=kueue) or COMPLETION_INDEX, "")
    try:
        return max(int(index) - index_offset(annotations, kueue=kueue), -1) if _NUMBER.fullmatch(index) else -1
    except ValueError:
        return -1


def _check_together(keys: Mapping[str, str]) -> None:
    excluded = (
        (_UNCONSTRAINED, _REQUIRED),
        (_UNCONSTRAINED, _PREFERRED),
        (_LAYERS, _SLICE_LEVEL),
        (_LAYERS, _SLICE_SIZE),
        (_GROUP, _SLICE_LEVEL),
        (_GROUP, _LAYERS),
    )
    for one, other in excluded:
        if one in keys and other in keys:
            raise ValueError(f"the annotations {keys[one]} and {keys[other]} exclude each other")
    for one, *others in ((_SLICE_LEVEL, _SLICE_SIZE), (_SLICE_SIZE, _SLICE_LEVEL), (_GROUP, _REQUIRED, _PREFERRED)):
        if one in keys and keys.keys().isdisjoint(others):
            wanted = " or ".join(f"{keys[one].partition('/')[0]}/{other}" for other in others)
            raise ValueError(f"the annotation {keys[one]} needs {wanted}")


def _check_level(key: str, level: str) -> None:
    if len(level) > LONGEST_KEY or not re.fullmatch(LABEL_KEY, level):
        raise ValueError(f"the annotation {key} must name a node label, not {level[:80]!r}")


def _layers(key: str, text: str) -> tuple[Slice, ...]:
    try:
        layers = read_json(text, list[_Layer])
    except ValueError as error:
        raise ValueError(f'the annotation {key} must be a JSON list of {{"topology", "size"}}: {error}') from None
    if not 1 <= len(layers) <= _MOST_LAYERS:
        raise ValueError(f"the annotation {key} must have 1 to {_MOST_LAYERS} entries, not {len(layers)}")
    for layer in layers:
        _check_level(key, layer.topology)
        positive("sizes in the annotation", {key: str(layer.size)}, key)
    if len({layer.topology for layer in layers}) < len(layers):
        raise ValueError(f"the annotation {key} names a level twice")
    for outer, inner in pairwise(layers):
        if outer.size % inner.size:
            raise ValueError(f"in the annotation {key}, the size {inner.size} must divide the size {outer.size}")
    return tuple(Slice(layer.topology, layer.size) for layer in layers)
