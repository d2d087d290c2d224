"""Lists and then watches one kind of object, and recovers from outages."""

import asyncio
import logging
import math
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from moorage.events.observations import Listed, Listing, Observation
from moorage.kube.connection import Connection, Refused, Request
from moorage.kube.discovery import Discovery
from moorage.kube.reading import is_optional, query, read_event, read_page, versions_of
from moorage.model.adapters import OperatorObject
from moorage.model.errors import Unavailable
from moorage.model.meta import Object

log = logging.getLogger(__name__)

# All in seconds. The server is asked to end each watch early, because only then does silence prove a dead connection.
WATCH_LENGTH = (20, 40)
SILENCE_MARGIN = 5.0
# A watch that stays open this long counts as recovered, even if it has delivered no event.
STEADY = 1.0
FIRST_BACKOFF = 0.1
LONGEST_BACKOFF = 4.0
# Between tries to list an optional kind that the server has, and refuses.
REFUSED_POLL = 10.0
# A server that has just started answers 403 until it has loaded RBAC, so for this long that counts as an outage.
STARTING = 10.0

# Answers that are about the server, and not about one kind.
_SERVER_WIDE = (401, 429, 502, 503, 504)
_INITIALIZING = "storage is (re)initializing"


class Outage:
    """Shared by the watches of every kind, so that they warn once between them."""

    def __init__(self) -> None:
        self._affected: set[Watch] = set()

    def join(self, watch: "Watch", error: Unavailable) -> None:
        if not self._affected:
            log.warning("%s; still trying", error)
        self._affected.add(watch)

    def leave(self, watch: "Watch") -> None:
        self._affected.discard(watch)


class Watch:
    def __init__(self, connection: Connection, kind: type[Object], outage: Outage, discovery: Discovery) -> None:
        self._connection = connection
        self._kind = kind
        self._outage = outage
        self._discovery = discovery
        # Where to resume: a watch from the version, or else a list from the continuation.
        self._version = ""
        self._continuation = ""
        self._api_version = kind.api_version
        self._crd_missing = False
        # Whether the reader is waiting for a `Listed`, and since when the server has been refusing this kind alone.
        self._owes_list = True
        self._refused_since = math.inf
        self._told_of_refusal = False
        # The next pause, and the HTTP statuses already warned of. Both are reset when the watch recovers.
        self._backoff = 0.0
        self._warned: set[int] = set()
        self._clock = asyncio.get_running_loop().time
        self._unreachable_at = -math.inf

    async def run(self) -> AsyncGenerator[list[Observation]]:
        try:
            while True:
                try:
                    async with aclosing(self._follow() if self._version else self._list()) as batches:
                        async for batch in batches:
                            yield batch
                except Unavailable as error:
                    if isinstance(error, Refused) and await self._is_out_of_reach(error):
                        self._outage.leave(self)
                        self._version = self._continuation = ""
                        if self._owes_list:
                            self._owes_list = False
                            yield [Listing(self._kind), Listed(self._kind)]
                        await self._until_worth_asking(error)
                    else:
                        await self._pause(self._failed(error))
        finally:
            self._outage.leave(self)

    async def _list(self) -> AsyncGenerator[list[Observation]]:
        kind = self._kind
        while (page := await read_page(self._connection, kind, self._continuation)) is not None:
            batch: list[Observation] = [*page.objects] if self._continuation else [Listing(kind), *page.objects]
            self._crd_missing, self._api_version = False, page.api_version
            self._continuation, self._owes_list = page.continuation, bool(page.continuation)
            self._refused_since, self._told_of_refusal = math.inf, False
            if not page.continuation:
                self._version = page.version
                yield [*batch, Listed(kind)]
                return
            yield batch
        self._continuation = ""
        self._recovered()
        if not self._crd_missing:
            self._crd_missing, self._owes_list = True, False
            if not is_optional(kind):
                log.warning(
                    "the cluster has no %s CRD; to use queues, run `moorage crds | kubectl apply -f -`", kind.__name__
                )
            yield [Listing(kind), Listed(kind)]
        await self._until_served()

    async def _until_served(self) -> None:
        kind, told = self._kind, list[str]()
        while True:
            try:
                versions = await self._discovery.next_versions(kind)
            except Unavailable:
                # The watches of the other kinds tell of an outage.
                continue
            if set(versions_of(kind)).intersection(versions):
                return
            if versions and versions != told:
                log.warning(
                    "the cluster serves %s as %s; Moorage passes them by, since it reads only %s",
                    kind.plural,
                    ", ".join(told := versions),
                    kind.api_version,
                )

    async def _is_out_of_reach(self, error: Refused) -> bool:
        """Whether the server keeps refusing to list an optional kind, which must not hold up all other work."""
        code, now = error.status.code, self._clock()
        # A kind whose conversion webhook is down is answered so, though the server is not busy.
        is_about_kind = code not in (410, *_SERVER_WIDE) or _INITIALIZING in error.status.message
        # Devices that are in use must not come to look free, so their kinds are given up on only for lack of rights.
        may_lack = is_optional(self._kind) if code == 403 else issubclass(self._kind, OperatorObject)
        if self._version or not (is_about_kind and may_lack):
            return False
        if code != 403:
            self._refused_since = min(self._refused_since, now)
            return now >= self._refused_since + STARTING
        if self._refused_since <= now:
            return True
        # Discovery is granted by RBAC too. Once it answers, the next refusal is not that of a server that is starting.
        with suppress(Unavailable):
            await self._discovery.versions(self._kind)
            self._refused_since = now
        self._warned.add(code)
        return False

    async def _until_worth_asking(self, error: Refused) -> None:
        """Rights are checked before the kind is looked for, so a refusal matters only if the cluster has the kind."""
        with suppress(Unavailable):
            if set(versions_of(self._kind)).isdisjoint(await self._discovery.versions(self._kind)):
                await self._until_served()
                return
        if not self._told_of_refusal:
            self._told_of_refusal = True
            log.warning("%s; other work goes on", explain_refusal(self._kind, error))
        await asyncio.sleep(REFUSED_POLL)

    async def _follow(self) -> AsyncGenerator[list[Observation]]:
        if self._backoff:
            await self._check_version()
        length = random.randint(*WATCH_LENGTH)
        path = query(
            self._kind,
            self._api_version,
            {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": self._version, "timeoutSeconds": length},
        )
        async with self._connection.stream(path, length + SILENCE_MARGIN) as chunks:
            opened = self._clock()
            steady = asyncio.get_running_loop().call_later(STEADY, self._recovered)
            try:
                unfinished = b""
                async for chunk in chunks:
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    batch, error = self._read(lines)
                    if batch:
                        self._recovered()
                        yield batch
                    if error:
                        raise error
            finally:
                steady.cancel()
        # A server that ends every watch at once must not be asked in a tight loop.
        if self._clock() - opened < STEADY:
            await self._pause(0.0)

    def _read(self, lines: list[bytes]) -> tuple[list[Observation], Unavailable | None]:
        """Stops at an error, and keeps what came before it."""
        batch: list[Observation] = []
        try:
            for line in lines:
                observation, self._version = read_event(self._connection, self._kind, line)
                if observation is not None:
                    batch.append(observation)
        except Unavailable as error:
            return batch, error
        return batch, None

    async def _check_version(self) -> None:
        """Raises `Refused` if the server is behind our resourceVersion, as it is after a restore from backup.

        A watch from such a version would hang without an error, but a list is refused.
        """
        newer = {"resourceVersion": self._version, "resourceVersionMatch": "NotOlderThan"}
        await self._connection.call(Request("GET", query(self._kind, self._api_version, {"limit": 1, **newer})))

    def _failed(self, error: Unavailable) -> float:
        """Warns or starts over, as the error calls for. Returns the pause that the server asked for."""
        if not isinstance(error, Refused):
            self._unreachable_at = self._clock()
            # One dropped connection is not yet an outage.
            if self._backoff:
                self._outage.join(self, error)
            return 0.0
        code, message = error.status.code, error.status.message
        if code == 410 or (code == 404 and self._version) or "Too large resource version" in message:
            self._version = self._continuation = ""
            return 0.0
        if _INITIALIZING in message and self._backoff < STEADY:
            # A CRD that has just been installed is answered so for a moment.
            return error.retry_after or 0.0
        if code in _SERVER_WIDE or self._clock() < self._unreachable_at + STARTING:
            self._outage.join(self, error)
        elif code not in self._warned:
            self._warned.add(code)
            self._outage.leave(self)
            log.warning("%s; still trying", explain_refusal(self._kind, error))
        return error.retry_after or 0.0

    async def _pause(self, at_least: float) -> None:
        pause = at_least + self._backoff * random.uniform(0.5, 1.0)
        self._backoff = min(max(2 * self._backoff, FIRST_BACKOFF), LONGEST_BACKOFF)
        await asyncio.sleep(pause)

    def _recovered(self) -> None:
        self._backoff = 0.0
        self._warned.clear()
        self._outage.leave(self)


def explain_refusal(kind: type[Object], refusal: Refused) -> str:
    group = kind.api_version.rpartition("/")[0]
    resource = f"{kind.plural}.{group}" if group else kind.plural
    if refusal.status.code == 403:
        return f"Moorage needs permission to list and watch {resource} in all namespaces: {refusal}"
    return f"cannot read {resource}: {refusal}"
