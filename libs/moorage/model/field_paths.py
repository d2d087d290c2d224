"""Paths into an object's JSON, such as `spec.replicatedJobs[name=workers].replicas`.

A step is `.key`, `[key]` for a key with dots in it, or `[field=value]` for the item of a list that has that value.
"""

import re
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta

from moorage.model.meta import Json, Path

# A path that begins so starts at the whole object, wherever it is written.
ROOT = "$."

_STEP = re.compile(r"\[([^\]]+)\]|([^.\[\]]+)")
FieldPath = Annotated[str, Meta(pattern=r"^(|(\$\.)?[^.\[\]$]+(\.[^.\[\]]+|\[[^\]]+\])*)$")]


@lru_cache(maxsize=1024)
def steps_of(path: str) -> Path:
    return tuple(bracketed or plain for bracketed, plain in _STEP.findall(path.removeprefix(ROOT)))


def value_at(content: Any, steps: Path) -> Any:
    """None if there is nothing there. In a list, a step may also be an index."""
    for step in steps:
        if isinstance(content, dict):
            content = content.get(step)
        elif not isinstance(content, list):
            return None
        elif step.isdecimal():
            content = content[int(step)] if int(step) < len(content) else None
        else:
            field, _, wanted = step.partition("=")
            content = next((each for each in content if isinstance(each, dict) and each.get(field) == wanted), None)
    return content


def with_value(content: Any, steps: Path, value: object) -> Any:
    """A copy of `content` that has the value there. What lies on the way is made if it is missing."""
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    field, selects, wanted = step.partition("=")
    if isinstance(content, list) or (selects and content is None):
        items = list(content or ())
        matching = (i for i, each in enumerate(items) if isinstance(each, dict) and each.get(field) == wanted)
        index = int(step) if step.isdecimal() else next(matching, len(items))
        items[index : index + 1] = [with_value(items[index] if index < len(items) else {field: wanted}, rest, value)]
        return items
    known: Json = content if isinstance(content, dict) else {}
    return known | {step: with_value(known.get(step), rest, value)}
