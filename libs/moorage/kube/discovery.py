"""Which of the kinds that CRDs define a cluster has. Every user may ask, whatever they may list."""

import asyncio
from collections.abc import Sequence

import msgspec

from moorage.kube.connection import Connection, Refused, Request
from moorage.model.meta import Object, Struct
from moorage.model.pods import Named


class _Resources(Struct, frozen=True):
    resources: tuple[Named, ...] = ()


async def served(connection: Connection, kinds: Sequence[type[Object]]) -> list[type[Object]]:
    """A kind is kept if the server will not say, so that listing it shows what is wrong."""
    versions = list(dict.fromkeys(kind.api_version for kind in kinds))
    found = dict(zip(versions, await asyncio.gather(*(_plurals(connection, each) for each in versions)), strict=True))
    return [kind for kind in kinds if (plurals := found[kind.api_version]) is None or kind.plural in plurals]


async def _plurals(connection: Connection, api_version: str) -> set[str] | None:
    try:
        answer = await connection.call(Request("GET", f"/apis/{api_version}"))
        return {each.name for each in msgspec.json.decode(answer.body, type=_Resources).resources}
    except Refused as refusal:
        return set() if refusal.status.code == 404 else None
    except msgspec.DecodeError:
        return None
