"""Lists objects in one namespace, for a user who may not list the whole cluster."""

from urllib.parse import quote

import msgspec

from moorage.events.observations import Malformed, Seen
from moorage.kube.connection import Connection, Refused, Request, collection
from moorage.kube.reading import decode_page
from moorage.model.errors import Unavailable
from moorage.model.meta import Object


class Forbidden(Unavailable):
    """The server knows the user, and does not let them list this."""


async def list_in(connection: Connection, kind: type[Object], namespace: str) -> list[Seen | Malformed]:
    path = collection(kind.api_version, kind.plural, quote(namespace, safe=""))
    path += f"?fieldSelector={quote(kind.field_selector)}" if kind.field_selector else ""
    try:
        answer = await connection.call(Request("GET", path))
        return decode_page(kind, answer.body).objects
    except (Refused, msgspec.DecodeError) as error:
        forbidden = isinstance(error, Refused) and error.status.code == 403
        message = f"cannot list {kind.plural} in namespace {namespace}: {error}"
        raise (Forbidden if forbidden else Unavailable)(message) from None
