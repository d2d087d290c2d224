"""Heartbeats and early takeovers: the topic `liveness`, and leaders that die, hang or are cut off."""

import asyncio
from contextlib import nullcontext
from types import SimpleNamespace

from moorage.model.errors import Unavailable
from moorage.runtime.heartbeats import Heartbeats
from moorage.runtime.leases import LeaseElector
from tests.faults.checks.leases import LeaseChecks

TAKEOVERS = "early takeovers"
_BEATS, _LEASES = "heartbeats", "Leases"


class Takeovers:
    def __init__(self, simulation, dice):
        self.loop, self.weather, self.broker, self.dice = simulation.loop, simulation.weather, simulation.broker, dice
        self.server, self.checks = simulation.server, LeaseChecks(simulation.loop.time, simulation.weather.tally)
        # Who sent each beat, in order.
        self.topic = []
        self._simulation = simulation
        self._links = {}

    @staticmethod
    def election(pace):
        """A leader that is replaced early goes on believing in its Lease for half of that Lease's duration."""
        return SimpleNamespace(lease_duration=10 * pace, renew_deadline=8 * pace, retry_period=1.5 * pace)

    def elector(self, process, client):
        link = self._links[process.name] = _Link(self, process, client)
        heartbeats = Heartbeats(lambda: nullcontext(link))
        # The task is not the process's own, since in a long step it goes on.
        link.beating = self.loop.spawn(heartbeats.run())
        return LeaseElector(link, process.name, self._simulation.election, heartbeats)

    def ended(self, process):
        if process.name in self._links:
            self._links[process.name].beating.cancel()

    def stop(self):
        for link in self._links.values():
            link.beating.cancel()

    def changes(self):
        def leaders():
            holders = {lease.holder for lease in self.server.leases.values()}
            return [self._links[each.name] for each in self._simulation.processes if each.name in holders]

        return {
            "leader killed": (leaders, lambda link: link.process.kill()),
            "leader frozen": (leaders, lambda link: link.process.freeze()),
            "leader in a long step": (leaders, _Link.begin_long_step),
            "leader cut off from heartbeats": (leaders, lambda link: link.cut(_BEATS)),
            "leader cut off from Leases": (leaders, lambda link: link.cut(_LEASES)),
            "leader cut off from both": (leaders, lambda link: link.cut(_BEATS, _LEASES)),
        }


class _Link:
    """One process's `Channel` and `Leases`. While they are cut, all its other calls work, which is the worst case."""

    def __init__(self, takeovers, process, client):
        self.process, self.beating = process, None
        self._shared, self._client = takeovers, client
        self._cut_until = {_BEATS: 0.0, _LEASES: 0.0}
        self._read = 0
        self._step = None

    def cut(self, *links):
        shared = self._shared
        self._cut_until |= dict.fromkeys(links, shared.loop.time() + shared.dice.uniform(2, 9) * shared.weather.pace)

    def begin_long_step(self):
        if not self.process.frozen:
            self.process.freeze()
            self._step = self._shared.loop.spawn(self.process.awake())

    async def beat(self, *, listen):
        topic = self._shared.topic
        await self._travel()
        topic.append(self.process.name)
        self._shared.checks.beat(self.process.name)
        end = len(topic)
        await self._travel()
        if not listen:
            return set()
        heard, self._read = topic[self._read : end], end
        return set(heard)

    async def read_lease(self, name):
        self._cross(_LEASES)
        return await self._client.read_lease(name)

    async def write_lease(self, lease):
        self._cross(_LEASES)
        try:
            return await self._client.write_lease(lease)
        finally:
            if stored := self._shared.server.leases.get(lease.name):
                self._shared.checks.stored(stored.name, stored.version, stored.holder, stored.duration_seconds)

    async def _travel(self):
        shared = self._shared
        outage = max(shared.broker.down_until - shared.loop.time(), 0)
        await asyncio.sleep(outage + shared.dice.uniform(0, shared.weather.max_lag))
        if self._step is None or self._step.done():
            await self.process.awake()
        self._cross(_BEATS)

    def _cross(self, link):
        if self._shared.loop.time() < self._cut_until[link]:
            raise Unavailable("the link is cut")
