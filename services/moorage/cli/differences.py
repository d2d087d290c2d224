"""Says in a few words how one version of some JSON differs from the one before."""

from collections.abc import Iterator
from typing import Any

import msgspec


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Such as `weight 1 → 2`, `labels.pool unset → a` or `removed taints {"key":"k"}`. None stands for absence."""
    if old == new:
        return
    if maps := _both(dict, old, new):
        for key in maps[0] | maps[1]:
            yield from differences(maps[0].get(key), maps[1].get(key), f"{path}.{key}" if path else key)
    elif lists := _both(list, old, new):
        yield from _of_lists(*lists, path)
    else:
        yield f"{path} {_text(old)} → {_text(new)}"


def _both(kind: type, old: Any, new: Any) -> tuple[Any, Any] | None:
    """Both as that kind of container, if they are. One that is absent counts as empty, unless that hides the change."""
    before, after = (kind() if each is None else each for each in (old, new))
    return (before, after) if isinstance(before, kind) and isinstance(after, kind) and before != after else None


def _of_lists(old: list[Any], new: list[Any], path: str) -> Iterator[str]:
    before, after = _by_identity(old), _by_identity(new)
    if before is None or after is None:
        yield f"{path} {_text(old)} → {_text(new)}"
        return
    gone = [each for key, each in before.items() if key not in after]
    come = [each for key, each in after.items() if key not in before]
    if len(gone) == len(come) and all(isinstance(each, dict) and "name" not in each for each in gone + come):
        # Items with no name, such as resource groups, have most likely been edited where they stand.
        for was, now in zip(gone, come, strict=True):
            yield from differences(was, now, f"{path}[{new.index(now)}]" if len(new) > 1 else path)
    else:
        yield from (f"removed {path} {_text(each)}" for each in gone)
        yield from (f"added {path} {_text(each)}" for each in come)
    kept = [key for key in after if key in before]
    for key in kept:
        yield from differences(before[key], after[key], f"{path}[{key}]")
    # The order of a ClusterQueue's flavors is its preference.
    if kept != (order := [key for key in before if key in after]):
        yield f"order of {path} {', '.join(order)} → {', '.join(kept)}"


def _by_identity(items: list[Any]) -> dict[str, Any] | None:
    """By name, or by content for an item that has none. None if two are alike in that."""
    found = {_text(each.get("name", each) if isinstance(each, dict) else each): each for each in items}
    return found if len(found) == len(items) else None


def _text(value: Any) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) and value else msgspec.json.encode(value).decode()
