"""JSON: one value or several in a row. The items of a List are decoded one at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from moorage.manifests import input_limits
from moorage.model.errors import BadInput
from moorage.rules.errors import shown


class _List(msgspec.Struct, rename="camel"):
    api_version: Any = None
    kind: Any = None
    items: list[msgspec.Raw] | None = None


_VALUES = msgspec.json.Decoder(msgspec.Raw)
_LIST = msgspec.json.Decoder(_List)
_OFFSET = re.compile(r" \(byte (\d+)\)")


class NotJson(BadInput):
    """It may yet be YAML in flow style."""


def read_json(data: bytes, name: str) -> Iterator[tuple[Any, str]]:
    """Each value and where it is. NotJson comes before any value."""
    try:
        values = _VALUES.decode_lines(data)
    except RecursionError:
        raise BadInput(f"{name}: {input_limits.TOO_DEEP}") from None
    except msgspec.DecodeError as error:
        offset = _OFFSET.search(str(error))
        line = data.count(b"\n", 0, int(offset[1]) if offset else len(data)) + 1
        raise NotJson(f"{name}, line {line}: {_OFFSET.sub('', str(error))}") from None
    for number, raw in enumerate(values, 1):
        source = f"{name}, document {number}" if len(values) > 1 else name
        outer = _as_list(raw)
        if not outer.items:
            yield _decode(raw, source), source
            continue
        for index, item in enumerate(outer.items):
            where = f"{source}, items[{index}]"
            yield {"apiVersion": outer.api_version, "kind": outer.kind, "items": [_decode(item, where)]}, where


def _as_list(raw: msgspec.Raw) -> _List:
    try:
        outer = _LIST.decode(raw)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # Decoding it whole says what is wrong.
        return _List()
    return outer if str(outer.kind).endswith("List") else _List()


def _decode(raw: msgspec.Raw, source: str) -> Any:
    text = bytes(raw)
    try:
        value = msgspec.json.decode(text)
        if text.count(b"{") + text.count(b"[") > input_limits.NESTING and _too_deep(value):
            raise ValueError(input_limits.TOO_DEEP)
        # msgspec keeps the last of two equal keys, and then a colon is missing.
        if msgspec.json.encode(value).count(b":") != text.count(b":"):
            json.loads(text, object_pairs_hook=_refuse_duplicates)
    except RecursionError:
        raise BadInput(f"{source}: {input_limits.TOO_DEEP}") from None
    except UnicodeError:
        raise BadInput(f"{source}: not UTF-8 text") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"{source}: {error}") from None
    return value


def _too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(input_limits.NESTING + 1):
        children = (child for parent in level for child in (parent.values() if type(parent) is dict else parent))
        level = [child for child in children if type(child) in (dict, list)]
        if not level:
            return False
    return True


def _refuse_duplicates(pairs: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"duplicate key {shown(key)}")
