"""Kubernetes' strategic merge patch, for a PodSpec. It works on plain JSON, and changes neither of its inputs."""

from collections import deque
from collections.abc import Hashable
from typing import Any

from moorage.model.meta import Json, Path, part_of
from moorage.rules.errors import FieldError

_IN_A_CONTAINER = {"env": "name", "ports": "containerPort", "volumeDevices": "devicePath", "volumeMounts": "mountPath"}
_CONTAINERS = ("containers", "initContainers", "ephemeralContainers")
# The lists that merge item by item, and the field that tells their items apart. Any other list is replaced whole.
MERGE_KEYS: dict[Path, str] = {
    **{
        (field,): "name" for field in (*_CONTAINERS, "imagePullSecrets", "resourceClaims", "schedulingGates", "volumes")
    },
    **{(field, inner): key for field in _CONTAINERS for inner, key in _IN_A_CONTAINER.items()},
    ("hostAliases",): "ip",
    ("topologySpreadConstraints",): "topologyKey",
}
_PATCH, _RETAIN = "$patch", "$retainKeys"
# Of the items that share a key, only so many are compared with an item of the patch.
_MOST_COMPARED = 16


def merged(original: Json, patch: Json, path: Path = ()) -> Json:
    """Raises FieldError for a patch that is not one."""
    directive = _directive(patch)
    if directive == "delete":
        return {}
    result = {} if directive == "replace" else _retained(original, patch)
    for field, value in patch.items():
        if field in (_PATCH, _RETAIN):
            continue
        try:
            if field.startswith("$"):
                raise FieldError(f"Moorage does not support this directive, only {_PATCH} and {_RETAIN}")
            if value is None:
                result.pop(field, None)
            else:
                result[field] = _value(result.get(field), value, (*path, field))
        except FieldError as error:
            raise error.under(field) from None
    return result


def _directive(patch: Json) -> str | None:
    if (directive := patch.get(_PATCH)) not in (None, "delete", "replace"):
        raise FieldError("expected delete or replace", _PATCH)
    return directive


def _retained(original: Json, patch: Json) -> Json:
    kept = patch.get(_RETAIN)
    if not isinstance(kept, list | None):
        raise FieldError("expected a list of fields", _RETAIN)
    return {field: value for field, value in original.items() if kept is None or field in kept}


def _value(original: Any, patch: Any, path: Path) -> Any:
    if isinstance(patch, dict):
        return merged(original if isinstance(original, dict) else {}, patch, path)
    if not isinstance(patch, list):
        return patch
    if path in MERGE_KEYS:
        return _merged_list(original if isinstance(original, list) else [], patch, path)
    for index, item in enumerate(patch):
        if isinstance(item, dict) and _PATCH in item:
            raise FieldError(f"this list is replaced whole, so it takes no {_PATCH}", index)
    return [_value(None, item, path) for item in patch]


def _merged_list(original: list[Json], patch: list[Any], path: Path) -> list[Json]:
    key = MERGE_KEYS[path]
    for index, item in enumerate(patch):
        if not isinstance(item, dict) or (item.get(key) is None and item.get(_PATCH) != "replace"):
            raise FieldError(f"needs a {key}, by which this list is merged", index)
    if any(item.get(_PATCH) == "replace" for item in patch):
        original = []
    deleted = {_key_of(item, key) for item in patch if item.get(_PATCH) == "delete"}
    untouched = {place: item for place, item in enumerate(original) if _key_of(item, key) not in deleted}
    places: dict[Hashable, list[int]] = {}
    for place, item in untouched.items():
        places.setdefault(_key_of(item, key), []).append(place)
    # In the patch's order, each with its place in the original, or -1 if it is new.
    patched: list[tuple[int, Json]] = []
    for index, item in enumerate(patch):
        try:
            if not _directive(item):
                place = _take_counterpart(item, places.get(_key_of(item, key), []), original)
                patched.append((place, merged(untouched.pop(place, {}), item, path)))
        except FieldError as error:
            raise error.under(index) from None
    result, left = [], deque(untouched)
    for place, item in patched:
        while left and left[0] < place:
            result.append(untouched.pop(left.popleft()))
        result.append(item)
    return [*result, *untouched.values()]


def _key_of(item: object, key: str) -> Hashable:
    """An operator's template has not been validated, so an item or its key may be of any type."""
    value = part_of(item).get(key)
    return value if isinstance(value, Hashable) else repr(value)


def _take_counterpart(item: Json, places: list[int], original: list[Json]) -> int:
    """Of the `places` that have the item's key, removes and returns the one most like it. It is -1 if there is none.

    A key may repeat, as for one port under TCP and UDP. Kubernetes would fold the two into one.
    """
    if not places:
        return -1
    best = max(places[:_MOST_COMPARED], key=lambda place: sum(original[place].get(f) == v for f, v in item.items()))
    places.remove(best)
    return best
