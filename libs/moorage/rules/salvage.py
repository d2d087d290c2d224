"""Reads what can be read of an object that does not decode, as when a newer Kubernetes has added an enum value.

Such an object cannot be passed over. A pod still takes its room, a Job its quota, and a node still has its pods.
"""

from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import fields, replace

from moorage.model.cluster import Node
from moorage.model.controllers import Job, ReplicaSet, ReplicationController, StatefulSet
from moorage.model.meta import Json, Object, Struct
from moorage.model.pod_defaults import Limit, LimitRange
from moorage.model.pods import Pod
from moorage.model.quantity import LARGEST, Quantity, parse_quantity
from moorage.model.selectors import LabelSelector
from moorage.model.taints import Toleration

K = TypeVar("K", bound=Object)

# These are marked as unreadable, so that Moorage accounts for them but starts nothing with them.
_MARKED = (Pod, Job, Node)
# Of these, Moorage needs only one part, and an odd value in another part does not matter.
SALVAGED = (*_MARKED, ReplicaSet, StatefulSet, ReplicationController, LimitRange)
# With a part left out, these would mean something else. A selector, for one, would select more.
_WHOLE_OR_NOTHING = (LabelSelector, Limit, Toleration)
_LONGEST_PROBLEM = 1024


def salvage(content: Json, kind: type[K], problem: str) -> K | None:
    """The object without the parts that do not decode. None if it cannot do without one of them."""
    try:
        item: K = _read(content, kind)
    except ValueError:
        return None
    if len(problem) > _LONGEST_PROBLEM:
        # The start names the value, and the end names the field.
        problem = f"{problem[: _LONGEST_PROBLEM // 2]} ... {problem[-_LONGEST_PROBLEM // 2 :]}"
    return replace(item, metadata=replace(item.metadata, unreadable=problem)) if kind in _MARKED else item


def _read(raw: Any, expected: Any) -> Any:
    """Raises ValueError if nothing of it can be kept."""
    origin, arguments = get_origin(expected), get_args(expected)
    if expected == Quantity:
        return _quantity(raw)
    if type(None) in arguments and len(arguments) == 2:
        return None if raw is None else _read(raw, arguments[0])
    if origin is tuple and type(raw) is list:
        return tuple(_readable(dict(enumerate(raw)), dict.fromkeys(range(len(raw)), arguments[0])).values())
    if origin is dict and type(raw) is dict:
        return _readable(raw, dict.fromkeys(raw, arguments[1]))
    if type(raw) is dict and (types := _field_types(expected)):
        raw = _readable(raw, types)
    try:
        return msgspec.convert(raw, expected)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _readable(parts: dict[Any, Any], types: dict[Any, Any]) -> dict[Any, Any]:
    kept = {}
    for key, part in parts.items():
        if key in types:
            with suppress(ValueError):
                kept[key] = _read(part, types[key])
    return kept


@cache
def _field_types(expected: Any) -> dict[str, Any]:
    """By JSON name, for a struct that can be read in parts. Empty for any other type."""
    in_parts = isinstance(expected, type) and issubclass(expected, Struct) and expected not in _WHOLE_OR_NOTHING
    return {field.encode_name: field.type for field in fields(expected)} if in_parts else {}


def _quantity(raw: Any) -> Quantity:
    """An API server accepts numbers that are too long for Moorage to parse. They are more than any node has."""
    if str(raw).startswith("-"):
        raise ValueError(f"{raw} is negative")
    try:
        parse_quantity(raw)
    except ValueError:
        return LARGEST
    return str(raw)
