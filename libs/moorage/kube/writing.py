"""Sends writes to the API server, at the pace that the configuration and the server allow."""

import asyncio

from aiolimiter import AsyncLimiter

from moorage.events.writes import PatchClaim, ReserveClaim, Write, Written
from moorage.kube.connection import Connection, Refused, Request
from moorage.kube.protobuf_claims import PROTOBUF, patched
from moorage.kube.requests import claim_path, fallback_for, request_for
from moorage.model.errors import Unavailable

# The most writes in flight at once. Each takes a connection of its own.
IN_FLIGHT = 64
TRIES = 10
# Seconds to wait after a 429 with no Retry-After header.
DEFAULT_RETRY_AFTER = 1.0


class Writer:
    def __init__(self, connection: Connection, qps: float, burst: int) -> None:
        self._connection = connection
        self._clock = asyncio.get_running_loop().time
        self._in_flight = asyncio.Semaphore(IN_FLIGHT)
        burst = max(burst, 1)
        self._limiter = AsyncLimiter(burst, burst / qps) if qps > 0 else None
        self._paused_until = 0.0

    async def write(self, write: Write) -> Written:
        written = await self._send(write, request_for(write))
        if written.status == 422 and (fallback := fallback_for(write)):
            second = await self._send(write, fallback)
            return written if second.status == 422 else second
        if written.status == 422 and isinstance(write, PatchClaim | ReserveClaim):
            return await self._put_claim(write) or written
        return written

    async def _put_claim(self, write: PatchClaim | ReserveClaim) -> Written | None:
        """None if the resource claim cannot be read."""
        path = claim_path(write)
        try:
            stored = await self._connection.call(Request("GET", path, headers={"Accept": PROTOBUF}))
        except Unavailable:
            return None
        return await self._send(write, Request("PUT", path, patched(stored.body, write), PROTOBUF))

    async def _send(self, write: Write, request: Request) -> Written:
        async with self._in_flight:
            for _ in range(TRIES):
                await self._wait_until_allowed()
                try:
                    return Written(write, (await self._connection.call(request)).status)
                except Refused as refusal:
                    written = Written(write, refusal.status.code, refusal.status.message)
                    if (pause := _pause_asked(refusal)) is None:
                        break
                    self._paused_until = max(self._paused_until, self._clock() + pause)
                except Unavailable as error:
                    return Written(write, 0, str(error))
        return written

    async def _wait_until_allowed(self) -> None:
        """Waits for the rate limit, and for any pause that the server asked for, which may grow in the meantime."""
        while True:
            if (pause := self._paused_until - self._clock()) > 0:
                await asyncio.sleep(pause)
                continue
            if self._limiter:
                await self._limiter.acquire()
            if self._paused_until <= self._clock():
                return


def _pause_asked(refusal: Refused) -> float | None:
    if refusal.status.code == 429:
        return DEFAULT_RETRY_AFTER if refusal.retry_after is None else refusal.retry_after
    return refusal.retry_after if refusal.status.code >= 500 else None
