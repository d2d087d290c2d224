"""One process's connection to the simulated API server, and the server's Leases."""

import asyncio
from contextlib import aclosing
from itertools import count

import msgspec
from msgspec.structs import replace

from moorage.events.writes import Written
from moorage.model.errors import Unavailable
from moorage.simulator.cluster.api import SimulatedKubernetes


class Server(SimulatedKubernetes):
    def __init__(self, cluster):
        super().__init__(cluster.store, cluster.agenda)
        self.down_until = 0.0
        self.leases = {}
        # Once it is false, whoever asks about another's Lease waits for good.
        self.answers_standbys = True
        self._versions = count(1)

    def write_lease(self, lease):
        stored = self.leases.get(lease.name)
        if lease.version != (stored.version if stored else ""):
            return None
        self.leases[lease.name] = replace(lease, version=str(next(self._versions)))
        return self.leases[lease.name]


class Client:
    """Implements `Kubernetes` and `Leases`."""

    def __init__(self, process, loop, weather, server, broker, checks):
        self._process, self._loop, self._weather = process, loop, weather
        self._server, self._broker, self._checks = server, broker, checks

    @property
    def _outage(self):
        return max(self._server.down_until - self._loop.time(), 0)

    async def watch(self, kind):
        weather = self._weather
        while True:
            async with aclosing(self._server.watch(kind)) as batches:
                async for batch in batches:
                    stall = weather.random.uniform(0, 6) if weather.strikes("watch lagging") else 0
                    await asyncio.sleep(self._outage + stall + weather.latency())
                    if weather.strikes("watch broken and relisted"):
                        break
                    if len(batch) > 1 and weather.strikes("watch cut short"):
                        cut = weather.random.randrange(1, len(batch))
                        yield batch[:cut]
                        batch = batch[cut:]
                        await asyncio.sleep(weather.random.uniform(0, 1))
                    yield batch

    async def write(self, write):
        weather, process = self._weather, self._process
        losses = None if process.misled else self._broker.losses
        await process.reach("before an API write")
        if self._outage or weather.strikes("API write timed out"):
            await asyncio.sleep(1)
            return Written(write, 0, "timed out")
        if weather.strikes("API error"):
            await weather.lag()
            return Written(write, weather.random.choice([429, 500, 503]), "try later")
        if weather.strikes("API write timed out and landed late"):
            self._loop.spawn(self._land(write, losses, weather.random.uniform(1, 12)))
            await asyncio.sleep(1)
            return Written(write, 0, "timed out")
        written = await asyncio.shield(self._loop.spawn(self._land(write, losses, weather.latency())))
        return Written(write, 0, "timed out") if weather.strikes("API write landed unanswered") else written

    async def _land(self, write, losses, delay):
        await asyncio.sleep(delay)
        with self._checks.writing(msgspec.to_builtins(write), late=losses != self._broker.losses):
            return await self._server.write(write)

    async def read_lease(self, name):
        await self._ask()
        lease = self._server.leases.get(name)
        if not self._server.answers_standbys and lease and lease.holder not in ("", self._process.name):
            await asyncio.Event().wait()
        return lease

    async def write_lease(self, lease):
        await self._ask()
        before, stored = self._server.leases.get(lease.name), self._server.write_lease(lease)
        if stored and before and stored.holder not in ("", before.holder):
            self._weather.tally["Lease expired and taken" if before.holder else "Lease released and taken"] += 1
        if self._weather.strikes("Lease write landed unanswered"):
            raise Unavailable("timed out")
        return stored

    async def _ask(self):
        await self._process.reach()
        if self._outage or self._weather.strikes("Lease call failed"):
            raise Unavailable("the API server is down")
