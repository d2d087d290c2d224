"""YAML, fed as events to PyYAML's C emitter.

PyYAML's own way there, through a node for each value, gives the same text. It takes several times as long, and holds
the whole document many times over.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from functools import lru_cache
from io import BytesIO
from typing import Any

import msgspec
import yaml

# PyYAML would leave some of these bare, such as y, 1e3, 08 and 0o7, and kubectl would not take them for text.
_NOT_TEXT = re.compile(r"[yYnN]|[-+]?(0[xXoObB][0-9a-fA-F_]+|[0-9_.]+([eE][-+]?[0-9_]+)?)")
_WIDTH = 2**30
_MOST_SCALARS = 2**14
_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()
_RESOLVER: Any = yaml.resolver.Resolver()


def write_yaml(documents: Iterable[object]) -> str:
    """Manifests, so that kubectl reads them back as they were meant."""
    writer = _Writer(for_kubectl=True)
    return b"".join([*(piece for each in documents for piece in writer.document(each)), writer.end()]).decode()


def result_yaml(result: object) -> Iterator[bytes]:
    """The text of `msgspec.yaml.encode`, in pieces. If `result` is a dict, an iterator in it stands for a list."""
    if isinstance(result, dict):
        result = {key: (map(_plain, e) if isinstance(e, Iterator) else _plain(e)) for key, e in result.items()}
    else:
        result = _plain(result)
    writer = _Writer(for_kubectl=False)
    yield from writer.document(result)
    yield writer.end()


def _plain(value: object) -> Any:
    return msgspec.to_builtins(value, builtin_types=(datetime, date))


def _scalar(value: object, style: str | None = None) -> yaml.ScalarEvent:
    node: Any = yaml.representer.SafeRepresenter().represent_data(value)
    bare, quoted = (_RESOLVER.resolve(yaml.ScalarNode, node.value, each) for each in ((True, False), (False, True)))
    return yaml.ScalarEvent(
        None, node.tag, (bare == node.tag, quoted == node.tag), node.value, style=style or node.style
    )


# For text, whole numbers and the like. 0.0 and -0.0 are equal, so floats cannot be looked up.
_known_scalar = lru_cache(_MOST_SCALARS, typed=True)(_scalar)
_known_text = lru_cache(_MOST_SCALARS)(_scalar)


@lru_cache(_MOST_SCALARS)
def _text_for_kubectl(text: str) -> yaml.ScalarEvent:
    if _NOT_TEXT.fullmatch(text) or not text.replace("\n", "").isprintable():
        return _scalar(text, '"')
    return _scalar(text, "|" if "\n" in text else None)


class _Writer:
    def __init__(self, *, for_kubectl: bool) -> None:
        self._text = _text_for_kubectl if for_kubectl else _known_text
        self._written = BytesIO()
        dumper: Any = yaml.CSafeDumper(self._written, allow_unicode=True, width=_WIDTH if for_kubectl else None)
        self._emit = dumper.emit
        self._events: list[yaml.Event] = [yaml.StreamStartEvent(encoding="utf-8")]
        # In a result, a time that comes again is an alias. This has the first event of each, by the time's identity.
        self._times: dict[int, tuple[date, yaml.ScalarEvent]] | None = None if for_kubectl else {}
        self._anchors = 0

    def document(self, value: object) -> Iterator[bytes]:
        self._events.append(yaml.DocumentStartEvent(explicit=False))
        if isinstance(value, dict):
            self._events.append(_MAPPING[0])
            for key, part in value.items():
                self._add(key)
                if isinstance(part, Iterator):
                    yield from self._items(part)
                else:
                    self._add(part)
            self._events.append(_MAPPING[1])
        else:
            self._add(value)
        self._events.append(yaml.DocumentEndEvent(explicit=False))
        yield self._take()

    def end(self) -> bytes:
        self._events.append(yaml.StreamEndEvent())
        return self._take()

    def _items(self, items: Iterator[object]) -> Iterator[bytes]:
        self._events.append(_SEQUENCE[0])
        for item in items:
            self._add(item)
            yield self._take()
        self._events.append(_SEQUENCE[1])

    def _add(self, value: Any) -> None:
        kind, append, text = type(value), self._events.append, self._text
        if kind is str:
            append(text(value))
        elif kind is dict:
            append(_MAPPING[0])
            for key, part in value.items():
                # Most of a document is keys and their plain values, so these are spared a call.
                append(text(key) if type(key) is str else _scalar(key))
                if type(part) is str:
                    append(text(part))
                elif type(part) is int:
                    append(_known_scalar(part))
                else:
                    self._add(part)
            append(_MAPPING[1])
        elif kind is list or kind is tuple:
            append(_SEQUENCE[0])
            for item in value:
                self._add(item)
            append(_SEQUENCE[1])
        elif isinstance(value, date):
            append(self._time(value))
        else:
            append(_scalar(value) if kind is float else _known_scalar(value))

    def _time(self, time: date) -> yaml.Event:
        if self._times is None:
            return _scalar(time)
        if id(time) not in self._times:
            self._times[id(time)] = time, (event := _scalar(time))
            return event
        _, first = self._times[id(time)]
        if first.anchor is None:
            self._anchors += 1
            first.anchor = f"id{self._anchors:03}"
        return yaml.AliasEvent(first.anchor)

    def _take(self) -> bytes:
        """Emits the events so far. The emitter may keep the end of their text back until the next call."""
        deque(map(self._emit, self._events), maxlen=0)
        self._events.clear()
        if self._times:
            self._times.clear()
        text = self._written.getvalue()
        self._written.seek(0)
        self._written.truncate()
        return text
