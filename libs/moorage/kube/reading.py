"""Lists and watch events, from bytes to observations."""

from functools import cache
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from moorage.events.observations import Gone, Malformed, Seen
from moorage.kube.connection import Connection, Refused, Request, Status, collection
from moorage.model.errors import Unavailable
from moorage.model.meta import Object, Ref, Struct
from moorage.model.names import API_VERSION

PAGE_SIZE = 500


class _Metadata(Struct, frozen=True):
    """Only what the server itself vouches for, so that it can be read from any object."""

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


class Page(NamedTuple):
    objects: list[Seen | Malformed]
    version: str
    # Empty on the last page.
    continuation: str


def query(kind: type[Object], parameters: dict[str, str | int]) -> str:
    return f"{collection(kind.api_version, kind.plural)}?{urlencode(parameters)}"


async def read_page(connection: Connection, kind: type[Object], continuation: str) -> Page | None:
    """None if the kind's CRD is not installed."""
    try:
        answer = await connection.call(Request("GET", query(kind, {"limit": PAGE_SIZE, "continue": continuation})))
    except Refused as refusal:
        if refusal.status.code == 404 and kind.api_version == API_VERSION:
            return None
        raise
    try:
        page = _LIST.decode(answer.body)
        objects = [_observe(kind, item)[0] for item in page.items or ()]
    except msgspec.DecodeError as error:
        raise _unreadable(connection, kind, error) from None
    return Page(objects, page.metadata.resource_version, page.metadata.continuation)


def read_event(connection: Connection, kind: type[Object], line: bytes) -> tuple[Seen | Malformed | Gone | None, str]:
    """What one line of a watch says, which for a bookmark is nothing, and the version to resume from."""
    try:
        event = _EVENT.decode(line)
        if event.type in ("ADDED", "MODIFIED"):
            return _observe(kind, event.object)
        if event.type == "ERROR":
            raise Refused(connection.url, msgspec.json.decode(event.object, type=Status))
        metadata = _HEADER.decode(event.object).metadata
    except msgspec.DecodeError as error:
        raise _unreadable(connection, kind, error) from None
    return Gone(metadata.ref(kind)) if event.type == "DELETED" else None, metadata.resource_version


def _observe(kind: type[Object], raw: msgspec.Raw) -> tuple[Seen | Malformed, str]:
    try:
        item = _decoder(kind).decode(raw)
    except msgspec.ValidationError as error:
        metadata = _HEADER.decode(raw).metadata
        return Malformed(metadata.ref(kind), str(error)), metadata.resource_version
    return Seen(item), item.metadata.resource_version


@cache
def _decoder(kind: type[Object]) -> msgspec.json.Decoder[Object]:
    return msgspec.json.Decoder(kind)


def _unreadable(connection: Connection, kind: type[Object], error: Exception) -> Unavailable:
    return Unavailable(f"the Kubernetes API server at {connection.url} sent unreadable {kind.plural}: {error}")
