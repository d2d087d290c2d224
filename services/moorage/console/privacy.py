"""Takes the names of other namespaces' work out of an answer.

Reasons name work as NAMESPACE/NAME: a preemptor, victims, or the head of a queue. Every string of an answer passes
here, so a field that is added later is covered too.
"""

import re
from collections.abc import Container
from typing import Any

import msgspec

ELSEWHERE = "work in another namespace"

# Resources, labels and racks are also written with a slash, so only what starts with a namespace is taken for a name.
_PATH = re.compile(r"(?P<by>Preempted by )?(?P<path>[\w.-]+(?:/[\w.-]*\w)+)")
_REPEATED = re.compile(rf"{ELSEWHERE}(?:, {ELSEWHERE})+")


def as_seen_from(namespace: str, answer: object, namespaces: Container[str]) -> Any:
    """The answer as plain data. `namespaces` are all that the console has heard of."""

    def hide(found: re.Match[str]) -> str:
        *prefixes, _ = found["path"].split("/")
        # A preemptor's namespace may have been deleted before the console could hear of it.
        is_foreign = prefixes[0] != namespace and (found["by"] or any(each in namespaces for each in prefixes))
        return (found["by"] or "") + ELSEWHERE if is_foreign else found[0]

    def cleaned(value: Any) -> Any:
        if isinstance(value, str):
            return _REPEATED.sub(ELSEWHERE, _PATH.sub(hide, value)) if "/" in value else value
        if isinstance(value, dict):
            return {key: cleaned(each) for key, each in value.items()}
        return [cleaned(each) for each in value] if isinstance(value, list | tuple) else value

    return cleaned(msgspec.to_builtins(answer))
