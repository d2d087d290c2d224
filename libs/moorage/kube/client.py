"""The client of a real API server."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager

from moorage.events.observations import Malformed, Observation, Seen
from moorage.events.writes import Write, Written
from moorage.kube.connection import Connection, Refused, Request
from moorage.kube.discovery import Discovery
from moorage.kube.leases import HeldLease, LeaseStore
from moorage.kube.namespaced import Forbidden, list_in
from moorage.kube.objects import Objects
from moorage.kube.port import Kubernetes
from moorage.kube.reading import read_page
from moorage.kube.watching import Outage, Watch, explain_refusal
from moorage.kube.writing import Writer
from moorage.model.errors import Unavailable
from moorage.model.meta import Object

# Seconds that the server has to answer the first request.
CHECK_TIMEOUT = 15.0


class Client(Kubernetes):
    def __init__(self, connection: Connection, writer: Writer, leases: LeaseStore, namespace: str) -> None:
        self.namespace = namespace
        self.objects = Objects(connection)
        self.leases = leases
        self._connection = connection
        self._writer = writer
        self._outage = Outage()
        self._discovery = Discovery(connection)

    def status(self) -> dict[str, str]:
        """For the probes. It is empty unless the server keeps rejecting the credentials, or keeps being untrusted."""
        return {"kubernetes": "locked out"} if self._connection.locked_out else {}

    def watch(self, kind: type[Object]) -> AsyncGenerator[list[Observation]]:
        return Watch(self._connection, kind, self._outage, self._discovery).run()

    async def write(self, write: Write) -> Written:
        return await self._writer.write(write)

    async def held_leases(self, name: str) -> list[HeldLease]:
        return await self.leases.held(name)

    async def snapshot(self, kinds: Iterable[type[Object]]) -> list[Seen | Malformed]:
        """Lists each kind once, or raises `Unavailable`. A kind whose CRD is missing has no objects."""
        objects: list[Seen | Malformed] = []
        for kind in kinds:
            continuation = ""
            try:
                while page := await read_page(self._connection, kind, continuation):
                    objects += page.objects
                    if not (continuation := page.continuation):
                        break
            except Refused as refusal:
                failure = Forbidden if refusal.status.code == 403 else Unavailable
                raise failure(explain_refusal(kind, refusal)) from None
        return objects

    async def served(self, kinds: Sequence[type[Object]]) -> list[type[Object]]:
        """Those of these CRD kinds that the server has. If it will not say, all, so that listing shows the fault."""
        try:
            return [kind for kind in kinds if kind.api_version in await self._discovery.versions(kind)]
        except Unavailable:
            return list(kinds)

    async def list_in(self, kind: type[Object], namespace: str) -> list[Seen | Malformed]:
        return await list_in(self._connection, kind, namespace)


@asynccontextmanager
async def connect(kubeconfig: str | None, *, qps: float = 0, burst: int = 0) -> AsyncIterator[Client]:
    """Raises `BadInput` without usable credentials, and `Unavailable` if the server is down or rejects them.

    With `qps` above 0, writes are limited to that many a second, and to `burst` at once. Leases are not limited.
    """
    # Deferred, because importing kubernetes-asyncio is slow and takes much memory.
    from moorage.kube.credentials import find_credentials

    credentials = await find_credentials(kubeconfig)
    # Leases have their own pool, so that a renewal never picks up a dead connection that a write left behind.
    async with aclosing(Connection(credentials)) as connection, aclosing(Connection(credentials)) as for_leases:
        await _check(connection, credentials.source)
        leases = LeaseStore(for_leases, credentials.lease_namespace)
        refreshing = asyncio.create_task(credentials.keep_fresh())
        try:
            yield Client(connection, Writer(connection, qps, burst), leases, credentials.namespace)
        finally:
            refreshing.cancel()


async def _check(connection: Connection, source: str) -> None:
    server = f"the Kubernetes API server at {connection.url}"
    try:
        await asyncio.wait_for(connection.call(Request("GET", "/version")), CHECK_TIMEOUT)
    except TimeoutError:
        raise Unavailable(f"cannot reach {server}: no answer in {CHECK_TIMEOUT:g} s") from None
    except Refused as refusal:
        code = refusal.status.code
        if code == 401:
            raise Unavailable(f"{server} rejected the credentials from {source} (401 Unauthorized)") from None
        # A server that is only busy, or that hides its version, is there.
        if code not in (403, 429):
            raise Unavailable(f"cannot reach {server}: {code} {refusal.status.message}") from None
