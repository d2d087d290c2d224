"""Heartbeats on the bus, by which a standby learns that a leader has died well before its Lease runs out.

All processes beat into one ordered channel. A standby measures another's silence in its own beats that have come back,
and not by the clock. So a bus that is down, or a pause of the standby itself, never counts against the leader.
"""

import asyncio
import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import Protocol

import uvloop

from moorage.model.errors import BadInput, Unavailable

log = logging.getLogger(__name__)

# In seconds, from the end of one beat to the start of the next.
INTERVAL = 0.5
# A count of missed beats is out of date after this long.
_FRESH = 3 * INTERVAL
_ASK_AGAIN = 60.0
# A process that has missed an hour's beats is forgotten.
_FORGOTTEN = 3600 / INTERVAL


class Channel(Protocol):
    async def beat(self, *, listen: bool) -> set[str]:
        """Sends one beat. With `listen`, it returns the identities of all who beat between the last one and this.

        The first call that listens looks a little further back. Raises `Unavailable`.
        """


class Heartbeats:
    """`connect` raises `BadInput` if the bus is not set up for heartbeats. `run` may have a thread of its own."""

    def __init__(self, connect: Callable[[], AbstractAsyncContextManager[Channel]]) -> None:
        self._connect = connect
        self._has_stood_for_election = False
        self._listeners = 0
        # When the latest beat came back, and by identity how many of them each process has missed. Another thread
        # reads this, so it is replaced whole.
        self._count: tuple[float, dict[str, int]] = -math.inf, {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        """`silence` is measured only inside this."""
        self._has_stood_for_election = True
        self._listeners += 1
        try:
            yield
        finally:
            self._listeners -= 1

    def silence(self, identity: str) -> float:
        """For at least how many seconds a process has not beaten while this one could. 0 if it was never heard."""
        counted_at, missed = self._count
        return missed.get(identity, 0) * INTERVAL if asyncio.get_running_loop().time() - counted_at < _FRESH else 0

    async def run(self) -> None:
        # A service stands for election only once it has checked that the topics are this cluster's to write to.
        while not self._has_stood_for_election:  # noqa: ASYNC110
            await asyncio.sleep(INTERVAL / 5)
        warned = False
        while True:
            try:
                async with self._connect() as channel:
                    await self._beat(channel)
            except Unavailable:
                # The runner reports outages of the bus.
                await asyncio.sleep(INTERVAL)
            except BadInput as error:
                if not warned:
                    log.warning("a standby will replace a dead leader only when its Lease runs out, since %s", error)
                    warned = True
                await asyncio.sleep(_ASK_AGAIN)

    async def _beat(self, channel: Channel) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            heard = await channel.beat(listen=(listen := self._listeners > 0))
            now, (counted_at, before) = clock(), self._count
            if not listen:
                missed = {}
            elif now - counted_at < _FRESH:
                missed = {identity: count + 1 for identity, count in before.items() if count < _FORGOTTEN}
            else:
                # Whatever held this beat up may hold up the others' for longer, so every count starts again.
                missed = dict.fromkeys(before, 0)
            self._count = now, missed | dict.fromkeys(heard, 0)
            await asyncio.sleep(INTERVAL)


class HeartbeatThread:
    """Runs the heartbeats on an event loop of their own, so that a long step of a service does not silence them."""

    def __init__(self, heartbeats: Heartbeats) -> None:
        self._heartbeats = heartbeats

    def status(self) -> dict[str, str]:
        return {}

    async def run(self) -> None:
        stop = Future[None]()

        async def until_stopped() -> None:
            beating = asyncio.create_task(self._heartbeats.run())
            asyncio.wrap_future(stop).add_done_callback(lambda _: beating.cancel())
            with suppress(asyncio.CancelledError):
                await beating

        thread = asyncio.get_running_loop().run_in_executor(None, uvloop.run, until_stopped())
        try:
            await asyncio.shield(thread)
        except asyncio.CancelledError:
            stop.set_result(None)
            await thread
            raise
