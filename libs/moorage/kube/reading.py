"""Decodes lists and watch events into observations."""

import re
from functools import cache
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from moorage.events.observations import Gone, Malformed, Seen
from moorage.kube.connection import Connection, Refused, Request, Status, collection
from moorage.model.adapters import OperatorObject
from moorage.model.devices import RESOURCE_API, DeviceTaintRule
from moorage.model.errors import Unavailable
from moorage.model.meta import Json, Object, Ref, Struct
from moorage.model.names import API_VERSION
from moorage.rules.salvage import SALVAGED, salvage

T = TypeVar("T")

PAGE_SIZE = 500
# Only the metadata of these kinds is read, so whichever version the cluster serves will do.
_LATER_VERSIONS: dict[type[Object], tuple[str, ...]] = {DeviceTaintRule: ("resource.k8s.io/v1beta2", RESOURCE_API)}
# JSON that is too deep to decode is cut off at this depth, which is far below any field that Moorage reads.
_DEEPEST = 100
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"|[\[\]{}]')


class _Metadata(Struct, frozen=True):
    """The fields that the API server always validates, so they can be decoded even from a malformed object."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    continuation: str = msgspec.field(default="", name="continue")

    def ref(self, kind: type[Object]) -> Ref:
        return Ref(kind.api_version, kind.__name__, self.namespace, self.name, self.uid)


class _Header(Struct, frozen=True):
    metadata: _Metadata


class _List(_Header, frozen=True):
    items: list[msgspec.Raw] | None = None


class _Event(Struct, frozen=True):
    type: str
    object: msgspec.Raw


_HEADER = msgspec.json.Decoder(_Header)
_LIST = msgspec.json.Decoder(_List)
_EVENT = msgspec.json.Decoder(_Event)
# Without the hook, a number beyond the range of a float would be an error.
_ANYTHING = msgspec.json.Decoder(Json, float_hook=float)


class Page(NamedTuple):
    objects: list[Seen | Malformed]
    version: str
    # Empty on the last page.
    continuation: str
    api_version: str = ""


def is_optional(kind: type[Object]) -> bool:
    """True for an operator's kind, and for those of dynamic resource allocation, which came with Kubernetes 1.34."""
    return issubclass(kind, OperatorObject) or kind.api_version.startswith("resource.k8s.io/")


def versions_of(kind: type[Object]) -> tuple[str, ...]:
    """The API versions at which it can be read."""
    return kind.api_version, *_LATER_VERSIONS.get(kind, ())


def query(kind: type[Object], api_version: str, parameters: dict[str, str | int]) -> str:
    selected = {"fieldSelector": kind.field_selector} if kind.field_selector else {}
    selected |= {"labelSelector": kind.label_selector} if kind.label_selector else {}
    return f"{collection(api_version, kind.plural)}?{urlencode(parameters | selected)}"


async def read_page(connection: Connection, kind: type[Object], continuation: str) -> Page | None:
    """None if the kind's CRD is not installed, or the server is too old for it."""
    for api_version in versions_of(kind):
        if page := await _read_page(connection, kind, api_version, continuation):
            return page._replace(api_version=api_version)
    return None


async def _read_page(connection: Connection, kind: type[Object], api_version: str, continuation: str) -> Page | None:
    try:
        path = query(kind, api_version, {"limit": PAGE_SIZE, "continue": continuation})
        answer = await connection.call(Request("GET", path))
    except Refused as refusal:
        if refusal.status.code == 404 and (kind.api_version == API_VERSION or is_optional(kind)):
            return None
        raise
    try:
        return decode_page(kind, answer.body)
    except msgspec.DecodeError as error:
        raise _unreadable(connection, kind, error) from None


def decode_page(kind: type[Object], body: bytes) -> Page:
    page = decode_pruned(_LIST, body)
    objects = [_observe(kind, item)[0] for item in page.items or ()]
    return Page(objects, page.metadata.resource_version, page.metadata.continuation)


def read_event(connection: Connection, kind: type[Object], line: bytes) -> tuple[Seen | Malformed | Gone | None, str]:
    """Decodes one line of a watch. Returns its observation, or None for a bookmark, and the version to resume from."""
    try:
        event = decode_pruned(_EVENT, line)
        if event.type in ("ADDED", "MODIFIED"):
            return _observe(kind, event.object)
        if event.type == "ERROR":
            raise Refused(connection.url, msgspec.json.decode(event.object, type=Status))
        metadata = decode_pruned(_HEADER, event.object).metadata
    except msgspec.DecodeError as error:
        raise _unreadable(connection, kind, error) from None
    return Gone(metadata.ref(kind)) if event.type == "DELETED" else None, metadata.resource_version


def decode_pruned(decoder: msgspec.json.Decoder[T], text: bytes | msgspec.Raw) -> T:
    try:
        return decoder.decode(text)
    except RecursionError:
        # The server stores free-form fields nested deeper than Python can even skip over.
        return decoder.decode(_prune(bytes(text)))


def _prune(text: bytes) -> bytes:
    """Puts null in the place of whatever is nested too deep."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept.append(text[start : token.start()])
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"null".join([*kept, text[start:]])


def _observe(kind: type[Object], raw: msgspec.Raw) -> tuple[Seen | Malformed, str]:
    try:
        item = decode_pruned(_decoder(kind), raw)
    except msgspec.ValidationError as error:
        metadata = decode_pruned(_HEADER, raw).metadata
        salvaged = salvage(decode_pruned(_ANYTHING, raw), kind, str(error)) if kind in SALVAGED else None
        return Malformed(metadata.ref(kind), str(error), salvaged), metadata.resource_version
    return Seen(item), item.metadata.resource_version


@cache
def _decoder(kind: type[Object]) -> msgspec.json.Decoder[Object]:
    return msgspec.json.Decoder(kind)


def _unreadable(connection: Connection, kind: type[Object], error: Exception) -> Unavailable:
    return Unavailable(f"the Kubernetes API server at {connection.url} sent unreadable {kind.plural}: {error}")
