"""Which kinds the API server serves. The watches of all absent kinds share one request, which needs no rights."""

import asyncio
import math

import msgspec

from moorage.kube.connection import Connection, Refused, Request
from moorage.model.errors import Unavailable
from moorage.model.meta import Object, Struct

# Seconds between requests.
CRD_POLL = 2.0

# With this the server describes every group in one answer, and with its ETag it sends nothing until that changes.
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class _Resource(Struct, frozen=True):
    resource: str


class _Version(Struct, frozen=True):
    version: str
    resources: tuple[_Resource, ...] = ()


class _Name(Struct, frozen=True):
    name: str = ""


class _Group(Struct, frozen=True):
    metadata: _Name
    versions: tuple[_Version, ...] = ()


class _Groups(Struct, frozen=True):
    items: tuple[_Group, ...]


class Discovery:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._clock = asyncio.get_running_loop().time
        self._asking = asyncio.Lock()
        self._asked_at = -math.inf
        self._etag = ""
        # By group and plural, the API versions. Or why the last request failed.
        self._served: dict[tuple[str, str], list[str]] = {}
        self._failure: Unavailable | None = None

    async def versions(self, kind: type[Object]) -> list[str]:
        """The API versions at which the kind was served a moment ago. Raises `Unavailable`."""
        async with self._asking:
            if self._clock() >= self._asked_at + CRD_POLL:
                self._failure = await self._ask()
                self._asked_at = self._clock()
        if self._failure:
            raise Unavailable(str(self._failure))
        return self._served.get((kind.api_version.rpartition("/")[0], kind.plural), [])

    async def next_versions(self, kind: type[Object]) -> list[str]:
        """The same, from a request that has yet to be made."""
        asked_at = self._asked_at
        while self._asked_at == asked_at:
            await asyncio.sleep(max(asked_at + CRD_POLL - self._clock(), 0))
            versions = await self.versions(kind)
        return versions

    async def _ask(self) -> Unavailable | None:
        headers = {"Accept": _AGGREGATED} | ({"If-None-Match": self._etag} if self._etag else {})
        try:
            answer = await self._connection.call(Request("GET", "/apis", headers=headers))
            groups = msgspec.json.decode(answer.body, type=_Groups).items
        except Unavailable as error:
            return None if isinstance(error, Refused) and error.status.code == 304 else error
        except msgspec.DecodeError as error:
            return Unavailable(f"the Kubernetes API server at {self._connection.url} sent unreadable groups: {error}")
        self._etag, self._served = answer.etag, {}
        for group in groups:
            for version in group.versions:
                for each in version.resources:
                    name = group.metadata.name
                    self._served.setdefault((name, each.resource), []).append(f"{name}/{version.version}")
        return None
