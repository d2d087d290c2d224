"""YAML, built from the events of PyYAML's C parser.

PyYAML's own builder overflows the C stack on deep input, passes duplicate keys, and holds a whole List twice over.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from moorage.manifests import input_limits
from moorage.model.errors import BadInput
from moorage.rules.errors import shown

_WORDS = {
    spelling: value
    for value, words in ((None, ("", "~", "null")), (True, ("true", "yes", "on")), (False, ("false", "no", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,39}|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,22}|0b[01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAB_INDENT = re.compile(rb"\n *\t")
# Text that is pasted from a web page often has these. They look like spaces, and YAML takes them for letters.
_NO_BREAK = "a no-break space (U+00A0) stands where YAML needs a plain one"
_NO_BREAK_SYNTAX = re.compile(rb"(:|\n *-?)\xc2\xa0")
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
# Roughly what punctuation and indentation add to each value.
_OVERHEAD_BYTES = 8


def read_yaml(data: bytes, name: str) -> Iterator[tuple[Any, str]]:
    """Each document and where it is. Items of a List that state their kind come one by one, ahead of the List."""
    try:
        for value, line in _Builder(data).documents():
            yield value, f"{name}, line {line + 1}"
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}"
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = "; YAML is indented with spaces, not tabs" if _TAB_INDENT.search(data) and "token" in context else ""
        if error.problem != _NO_BREAK and (found := _NO_BREAK_SYNTAX.search(data)):
            line = data.count(b"\n", 0, found.end()) + 1
            hint += f"; on line {line}, {_NO_BREAK}"
        raise BadInput(f"{name}, {where}: {error.problem}{context}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise BadInput(f"{name}, line {line}: not UTF-8 text ({error.reason})") from None


@lru_cache(maxsize=65536)
def _unquoted(text: str) -> object:
    """As kubectl reads it: 1e3 is a number, while 12:30 and timestamps stay text."""
    if text in _WORDS:
        return _WORDS[text]
    digits = text.replace("_", "") if text[0] != "_" else text
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Builder:
    def __init__(self, data: bytes) -> None:
        parser: Any = yaml.CSafeLoader(data)
        self._next = parser.get_event
        self._anchors: dict[str, Any] = {}
        # By anchor, once an alias has used it: bytes and levels.
        self._extents: dict[str, tuple[int, int]] = {}
        self._aliased_in_object = 0
        self._aliased_in_file = 0

    def documents(self) -> Iterator[tuple[Any, int]]:
        self._next()
        while type(self._next()) is yaml.DocumentStartEvent:
            self._aliased_in_object = 0
            start = self._next()
            if type(start) is MappingStartEvent:
                yield from self._root(start)
            else:
                yield self._value(start, 1), start.start_mark.line
            self._next()

    def _root(self, start: Any) -> Iterator[tuple[Any, int]]:
        root: dict[str, Any] = {}
        while type(event := self._next()) is not MappingEndEvent:
            key = self._key(event, root)
            event = self._next()
            if key != "items" or type(event) is not SequenceStartEvent:
                root[key] = self._value(event, 2)
                continue
            # Items without a kind wait for the List's, which kubectl prints last.
            waiting = root[key] = []
            while type(event := self._next()) is not SequenceEndEvent:
                self._aliased_in_object = 0
                item = self._value(event, 3)
                if not waiting and type(item) is dict and "kind" in item and "apiVersion" in item:
                    yield item, event.start_mark.line
                else:
                    waiting.append(item)
        yield _merged(root, start), start.start_mark.line

    def _value(self, start: Any, level: int) -> Any:
        kind = type(start)
        value: Any
        if kind is ScalarEvent:
            if level == 1 and ":\xa0" in start.value:
                raise _refusal(_NO_BREAK, start)
            value = _unquoted(start.value) if start.implicit[0] or start.tag in _TYPED else start.value
        elif kind is AliasEvent:
            return self._alias(start, level)
        elif level > input_limits.NESTING:
            raise _refusal(input_limits.TOO_DEEP, start)
        elif kind is MappingStartEvent:
            value = {}
            while type(event := self._next()) is not MappingEndEvent:
                key = self._key(event, value)
                value[key] = self._value(self._next(), level + 1)
            value = _merged(value, start)
        else:
            value = []
            while type(event := self._next()) is not SequenceEndEvent:
                value.append(self._value(event, level + 1))
        if start.anchor:
            self._remember(start.anchor, value)
        return value

    def _key(self, event: Any, mapping: dict[str, Any]) -> str:
        key: object
        if type(event) is ScalarEvent:
            key = event.value
            if event.anchor:
                self._remember(event.anchor, key)
        else:
            key = self._alias(event, 1) if type(event) is AliasEvent else None
        if not isinstance(key, str):
            raise _refusal("a key must be text (a template such as {{ … }} must be rendered first)", event)
        if key.startswith("\xa0"):
            raise _refusal(_NO_BREAK, event)
        if key in mapping:
            hint = "; a line of --- separates objects" if key in ("apiVersion", "kind") else ""
            raise _refusal(f"duplicate key {shown(key)}{hint}", event)
        return key

    def _remember(self, anchor: str, value: Any) -> None:
        self._anchors[anchor] = value
        self._extents.pop(anchor, None)

    def _alias(self, event: Any, level: int) -> Any:
        anchor = event.anchor
        if anchor not in self._anchors:
            raise _refusal(f"the alias *{shown(anchor)} has no anchor before it, or is inside its own anchor", event)
        if anchor not in self._extents:
            self._extents[anchor] = _extent(self._anchors[anchor])
        size, levels = self._extents[anchor]
        self._aliased_in_object += size
        self._aliased_in_file += size
        if self._aliased_in_object > input_limits.ALIAS_BYTES_PER_OBJECT:
            raise _refusal(
                f"aliases expand past the limit of {input_limits.ALIAS_BYTES_PER_OBJECT >> 20} MiB an object", event
            )
        if self._aliased_in_file > input_limits.ALIAS_BYTES_PER_FILE:
            raise _refusal(
                f"aliases expand past the limit of {input_limits.ALIAS_BYTES_PER_FILE >> 30} GiB a file", event
            )
        if level - 1 + levels > input_limits.NESTING:
            raise _refusal(input_limits.TOO_DEEP, event)
        return self._anchors[anchor]


def _extent(value: Any) -> tuple[int, int]:
    if not isinstance(value, dict | list):
        return _OVERHEAD_BYTES + len(str(value)), 0
    size, levels = _OVERHEAD_BYTES, 0
    for child in [*value, *value.values()] if isinstance(value, dict) else value:
        child_size, child_levels = _extent(child)
        size += child_size
        levels = max(levels, child_levels)
    return size, levels + 1


def _merged(mapping: dict[str, Any], start: Any) -> dict[str, Any]:
    if "<<" in mapping:
        sources = mapping.pop("<<")
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                raise _refusal("<< takes a mapping or a list of mappings", start)
            for key, value in source.items():
                mapping.setdefault(key, value)
    return mapping
