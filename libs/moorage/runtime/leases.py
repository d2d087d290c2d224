"""Leader election on Kubernetes Leases.

A standby takes a Lease that has expired. With heartbeats it also takes one early, if the holder has for some seconds
neither beaten nor renewed. Either alone is no sign of death: it may be the bus, or the API server, that is slow.
"""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Protocol

from moorage.config.settings import Election
from moorage.kube.port import Lease, Leases
from moorage.model.errors import Unavailable
from moorage.runtime.heartbeats import Heartbeats

log = logging.getLogger(__name__)

# In seconds. A standby sees a release within one poll, and an expiry within two: one to see the last renewal.
LONGEST_POLL = 0.5
RELEASE_TIMEOUT = 2.0
# A longer time between two answered polls shows trouble with the API server.
_LONGEST_GAP = 3 * LONGEST_POLL
# A holder is taken for dead after a silence of this many seconds, or this share of its Lease's duration, or this many
# of the periods between renewals, whichever is longest.
_SILENT_SECONDS, _SILENT_SHARE, _SILENT_PERIODS = 3.0, 0.2, 1.5


class LeaseLost(Exception):
    """Another process may now be the leader."""


class Elector(Protocol):
    def lead(self, services: Sequence[str]) -> AbstractAsyncContextManager[None]:
        """Waits until this process holds the Lease of each service, and releases them all on leaving.

        If one is lost, the body is cancelled and `LeaseLost` is raised.
        """


class LeaseElector(Elector):
    """Times Leases by the event loop's clock alone. `identity` must be unique among running processes."""

    def __init__(self, leases: Leases, identity: str, election: Election, heartbeats: Heartbeats | None = None) -> None:
        self._leases = leases
        self._identity = identity
        self._election = election
        self._heartbeats = heartbeats
        # Concurrent calls share the identity, so only this set stops two of them from holding the same Lease.
        self._in_use: set[str] = set()

    @asynccontextmanager
    async def lead(self, services: Sequence[str]) -> AsyncIterator[None]:
        leading = False
        # A Lease lost while waiting for the next one interrupts nothing, so that only starts the wait again.
        while not leading:
            locks = [
                _Lock(self._leases, f"moorage-{service}", self._identity, self._election, self._heartbeats)
                for service in dict.fromkeys(services)
            ]
            deadline = asyncio.timeout(None)
            campaign = _Campaign(locks, deadline, self._election, self._in_use)
            try:
                async with deadline:
                    with self._heartbeats.listening() if self._heartbeats else nullcontext():
                        await campaign.begin()
                    leading = True
                    yield
            except TimeoutError:
                if not deadline.expired():
                    raise
            finally:
                await campaign.end()
        if deadline.expired():
            raise LeaseLost(campaign.loss)


class _Lock:
    """One Lease, as one candidate sees it."""

    def __init__(
        self, leases: Leases, name: str, identity: str, election: Election, heartbeats: Heartbeats | None
    ) -> None:
        self.name = name
        # The leader may act until this time, unless a renewal extends it.
        self.held_until = math.inf
        # Why the latest call failed.
        self.trouble = ""
        self._leases = leases
        self._identity = identity
        self._election = election
        self._heartbeats = heartbeats
        self._clock = asyncio.get_running_loop().time
        self._seen = Lease(name, "", 0)
        # When this version was first seen. None before the first answer.
        self._seen_since: float | None = None
        # When the last look was answered, and since when every look has promptly shown this version. The holder
        # cannot renew while the API server is away, so only this stretch counts against it.
        self._looked = self._steady_since = self._clock()

    @property
    def free(self) -> bool:
        if self._seen_since is None:
            return False
        expired = self._clock() >= self._seen_since + self._seen.duration_seconds
        return expired or self._seen.holder in ("", self._identity) or self._holder_is_dead

    @property
    def _holder_is_dead(self) -> bool:
        if not self._heartbeats:
            return False
        silence = min(self._heartbeats.silence(self._seen.holder), self._looked - self._steady_since)
        longest = self._seen.duration_seconds * _SILENT_SHARE, self._election.retry_period * _SILENT_PERIODS
        return silence >= max(_SILENT_SECONDS, *longest)

    async def look(self) -> None:
        async with self._bounded_call():
            before = self._seen.version
            await self._read()
            now = self._clock()
            if self._seen.version != before or now - self._looked > _LONGEST_GAP:
                self._steady_since = now
            self._looked = now
            # If the Lease is free, the failing call may be the write that takes it, so keep the message.
            if not self.free:
                self.trouble = ""

    async def take(self) -> bool:
        holder, dead, held = self._seen.holder, self._holder_is_dead, False
        async with self._bounded_call():
            held = await self._hold()
        if held and dead and holder not in ("", self._identity):
            log.warning("took the Lease %s from %s, whose heartbeats and renewals have stopped", self.name, holder)
        return held

    async def renew(self) -> bool:
        """Returns False if another candidate has taken the Lease."""
        async with self._bounded_call():
            if not await self._hold():
                # The version also moves when someone edits the Lease, or a renewal lands unanswered.
                await self._read()
                if self._seen.version and self._seen.holder != self._identity:
                    self.held_until = -math.inf
                    self.trouble = f"it is now held by {self._seen.holder or 'nobody'}"
                    return False
                await self._hold()
        return True

    async def release(self) -> None:
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(RELEASE_TIMEOUT):
                # A write that was cut short may have landed.
                await self._read()
                while self._seen.holder == self._identity and not await self._write(""):
                    await self._read()

    async def _hold(self) -> bool:
        # The deadline counts from the request, since others may see the new version long before the answer arrives.
        asked = self._clock()
        if held := await self._write(self._identity):
            self.held_until = asked + self._election.renew_deadline
            self.trouble = ""
        return held

    async def _read(self) -> None:
        self._saw(await self._leases.read_lease(self.name) or Lease(self.name, "", 0))

    async def _write(self, holder: str) -> bool:
        duration = math.ceil(self._election.lease_duration)
        stored = await self._leases.write_lease(Lease(self.name, holder, duration, self._seen.version))
        if stored is not None:
            self._saw(stored)
        return stored is not None

    def _saw(self, lease: Lease) -> None:
        if self._seen_since is None or lease.version != self._seen.version:
            self._seen, self._seen_since = lease, self._clock()

    @asynccontextmanager
    async def _bounded_call(self) -> AsyncIterator[None]:
        """Ends a call that fails or hangs, in time for another try. Warns once for each run of failures."""
        try:
            async with asyncio.timeout(self._election.renew_deadline / 2):
                yield
        except (Unavailable, TimeoutError) as error:
            trouble = str(error) or "the Kubernetes API server did not answer in time"
            if not self.trouble:
                log.warning("Lease %s: %s; still trying", self.name, trouble)
            self.trouble = trouble


class _Campaign:
    """One try at holding several Leases. It keeps `deadline` at the moment when the first of them runs out."""

    def __init__(self, locks: list[_Lock], deadline: asyncio.Timeout, election: Election, in_use: set[str]) -> None:
        self._locks = locks
        self._deadline = deadline
        self._election = election
        self._in_use = in_use
        self._clock = asyncio.get_running_loop().time
        self._tried: list[_Lock] = []
        self._renewals: list[asyncio.Task[None]] = []
        self.loss = ""

    async def begin(self) -> None:
        """Takes the Leases in order, to avoid deadlock. It polls them all meanwhile, so that they expire together."""
        waiting = list(self._locks)
        while waiting:
            next_poll = self._clock() + min(self._election.retry_period, LONGEST_POLL)
            await asyncio.gather(*(lock.look() for lock in waiting))
            while waiting and await self._take(waiting[0]):
                del waiting[0]
            # With nothing left to wait for, this still lets a deadline that has already passed take effect.
            await asyncio.sleep(next_poll - self._clock() if waiting else 0)

    async def end(self) -> None:
        for renewal in self._renewals:
            renewal.cancel()
        try:
            await asyncio.gather(*(lock.release() for lock in self._tried))
        finally:
            self._in_use.difference_update(lock.name for lock in self._tried)

    async def _take(self, lock: _Lock) -> bool:
        if not lock.free:
            return False
        if lock not in self._tried:
            if lock.name in self._in_use:
                return False
            self._in_use.add(lock.name)
            self._tried.append(lock)
        if not await lock.take():
            return False
        self._move_deadline()
        self._renewals.append(asyncio.create_task(self._renew(lock)))
        return True

    async def _renew(self, lock: _Lock) -> None:
        held, asked = True, self._clock()
        while held:
            await asyncio.sleep(asked + self._election.retry_period - self._clock())
            asked = self._clock()
            held = await lock.renew()
            self._move_deadline()

    def _move_deadline(self) -> None:
        if self._deadline.expired():
            return
        first = min(self._tried, key=lambda lock: lock.held_until)
        late = f"not renewed for {self._election.renew_deadline:g} s"
        self.loss = f"lost the Lease {first.name}: {first.trouble or late}"
        self._deadline.reschedule(first.held_until)
