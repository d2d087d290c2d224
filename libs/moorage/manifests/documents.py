"""From a path to the mappings in it, whatever they mean."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from moorage.manifests import input_limits
from moorage.manifests.json_reader import NotJson, read_json
from moorage.manifests.yaml_reader import read_yaml
from moorage.model.errors import BadInput
from moorage.rules.errors import described, shown

_SUFFIXES = (".yaml", ".yml", ".json")
_OPENS_AS_JSON = re.compile(rb"\s*[{\[]")


class Document(msgspec.Struct, frozen=True):
    # Aliases make documents share parts, so this is for reading only.
    content: dict[str, Any]
    # Such as "a.yaml".
    file: str
    # Such as "a.yaml, line 12".
    source: str


def read_documents(path: str) -> Iterator[Document]:
    """The mappings in a file, a folder or `-`, with lists of objects taken apart. Raises BadInput."""
    try:
        if path == "-":
            yield from _documents(sys.stdin.buffer, "standard input")
            return
        files = list(_files_under(Path(path), set())) if os.path.isdir(path) else [path]
        if not files:
            raise BadInput(f"{shown(path)}: the folder has no .yaml, .yml or .json files")
        for file in files:
            with open(file, "rb") as stream:
                yield from _documents(stream, shown(file))
    except OSError as error:
        raise BadInput(f"{shown(str(error.filename or path))}: {error.strerror}") from None


def _files_under(folder: Path, visited: set[Path]) -> Iterator[str]:
    # A link may lead back up.
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _files_under(entry, visited)
        elif entry.suffix.lower() in _SUFFIXES:
            yield str(entry)


def _documents(stream: BinaryIO, name: str) -> Iterator[Document]:
    for value, source in _values(_read(stream, name).removeprefix(codecs.BOM_UTF8), name):
        yield from _unlisted(value, name, source)


def _read(stream: BinaryIO, name: str) -> bytes:
    size = os.fstat(stream.fileno()).st_size if isinstance(stream, io.BufferedReader) else 0
    data = io.BytesIO()
    # A pipe states no size.
    while max(size, data.tell()) <= input_limits.FILE_BYTES:
        if not data.write(stream.read(2**20)):
            return data.getvalue()
    raise BadInput(f"{name}: larger than the limit of {input_limits.FILE_BYTES >> 30} GiB")


def _values(data: bytes, name: str) -> Iterator[tuple[Any, str]]:
    if _OPENS_AS_JSON.match(data):
        try:
            yield from read_json(data, name)
            return
        except NotJson:
            if name.lower().endswith(".json"):
                raise
    yield from read_yaml(data, name)


def _unlisted(value: Any, file: str, source: str) -> Iterator[Document]:
    if value is None or value == {}:
        return
    if isinstance(value, list):
        items, implied = value, {}
    elif not isinstance(value, dict):
        raise BadInput(f"{source}: expected an object with apiVersion and kind, got {described(value)}")
    elif isinstance(kind := value.get("kind"), str) and kind.endswith("List") and (kind == "List" or "items" in value):
        if "items" not in value or not isinstance(value["items"], list | None):
            raise BadInput(f"{source}: items: expected a list, got {described(value.get('items'))}")
        items = value["items"] or []
        implied = {} if kind == "List" else {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
    else:
        yield Document(value, file, source)
        return
    for index, item in enumerate(items):
        where = f"{source}, items[{index}]" if len(items) > 1 else source
        yield from _unlisted(implied | item if implied and isinstance(item, dict) else item, file, where)
