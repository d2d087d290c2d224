"""When a standby takes a Lease, on the virtual clock, with the default Lease of 15 s."""

import asyncio
import logging
import time
from contextlib import asynccontextmanager, nullcontext, suppress
from itertools import count

import pytest
from msgspec.structs import replace

from moorage.config.settings import Election
from moorage.model.errors import BadInput, Unavailable
from moorage.runtime.heartbeats import Heartbeats, HeartbeatThread
from moorage.runtime.leases import LeaseElector, LeaseLost
from moorage.simulator.clock import VirtualLoop

DEFAULT = Election()


class Servers:
    """The API server's one Lease, and the topic."""

    def __init__(self):
        self.lease, self.versions, self.topic, self.candidates = None, count(1), [], []

    def start(self, name, election=DEFAULT, *, beats=True):
        self.candidates.append(Candidate(self, name, election, beats))
        return self.candidates[-1]

    async def pair(self, election=DEFAULT, *, leader_beats=True):
        leader = self.start("leader", election, beats=leader_beats)
        await asyncio.sleep(1.3)
        standby = self.start("standby", election)
        await asyncio.sleep(10)
        version = self.lease.version
        while self.lease.version == version:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return leader, standby


class Candidate:
    """Its calls to the API server and to the bus hang while their events are clear."""

    def __init__(self, servers, name, election, beats):
        self.api, self.bus, self.leading, self.terms = asyncio.Event(), asyncio.Event(), asyncio.Event(), 0
        self.api.set()
        self.bus.set()
        self._servers, self._name, self._read = servers, name, 0
        heartbeats = Heartbeats(lambda: nullcontext(self))
        self.tasks = [asyncio.create_task(self._lead(LeaseElector(self, name, election, heartbeats)))]
        self.tasks += [asyncio.create_task(heartbeats.run())] if beats else []

    def die(self):
        self.api.clear()
        self.bus.clear()

    async def seconds_until_leading(self):
        clock = asyncio.get_running_loop().time
        began = clock()
        await asyncio.wait_for(self.leading.wait(), 1000)
        return clock() - began

    async def _lead(self, elector):
        while True:
            with suppress(LeaseLost):
                async with elector.lead(["binder"]):
                    self.terms += 1
                    self.leading.set()
                    try:
                        await asyncio.Event().wait()
                    finally:
                        self.leading.clear()

    async def beat(self, *, listen):
        await self.bus.wait()
        await asyncio.sleep(0.003)
        topic = self._servers.topic
        topic.append(self._name)
        heard, self._read = set(topic[self._read :]), len(topic)
        return heard if listen else set()

    async def read_lease(self, name):
        await self.api.wait()
        await asyncio.sleep(0.002)
        return self._servers.lease

    async def write_lease(self, lease):
        stored, servers = await self.read_lease(lease.name), self._servers
        if lease.version != (stored.version if stored else ""):
            return None
        servers.lease = replace(lease, version=str(next(servers.versions)))
        return servers.lease


def scene(script):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(script(Servers()))


async def hang(seconds, *links):
    for link in links:
        link.clear()
    await asyncio.sleep(seconds)
    for link in links:
        link.set()


@pytest.mark.parametrize("after_renewal", [0, 0.3, 0.7, 1.2, 1.9])
def test_a_dead_leader_is_replaced_after_three_to_four_seconds(after_renewal, caplog):
    @scene
    async def _(servers):
        leader, standby = await servers.pair()
        await asyncio.sleep(after_renewal)
        leader.die()
        assert 2.5 < await standby.seconds_until_leading() < 4.1

    assert "took the Lease moorage-binder from leader, whose heartbeats and renewals have stopped" in caplog.messages


@pytest.mark.parametrize(
    ("election", "seconds"), [(Election(60, 40, 2), 12), (Election(15, 10, 6), 9), (Election(2, 1.5, 0.2), 2)]
)
def test_the_wait_follows_the_configured_lease(election, seconds):
    @scene
    async def _(servers):
        leader, standby = await servers.pair(election)
        leader.die()
        assert seconds - 0.1 < await standby.seconds_until_leading() < seconds + 1.1


def test_a_leader_that_never_beat_keeps_its_whole_lease():
    @scene
    async def _(servers):
        leader, standby = await servers.pair(leader_beats=False)
        leader.die()
        assert 14.9 < await standby.seconds_until_leading() < 16.1


def test_a_leader_that_beats_but_cannot_renew_leads_for_ten_seconds_and_is_replaced_after_fifteen():
    @scene
    async def _(servers):
        leader, standby = await servers.pair()
        leader.api.clear()
        await asyncio.sleep(9.9)
        assert leader.leading.is_set()
        assert 5 < await standby.seconds_until_leading() < 6.2
        assert not leader.leading.is_set()


def test_a_process_that_starts_after_the_leader_died_need_not_wait_for_the_lease():
    @scene
    async def _(servers):
        leader = servers.start("leader")
        await asyncio.sleep(10)
        leader.die()
        assert 3 < await servers.start("restarted").seconds_until_leading() < 4.1


TROUBLES = {
    "the bus is down": lambda leader, standby: [hang(600, leader.bus, standby.bus)],
    "the leader has no bus": lambda leader, standby: [hang(600, leader.bus)],
    "the standby has no bus, and the leader's renewals are slow": lambda leader, standby: [
        hang(600, standby.bus),
        hang(7, leader.api),
    ],
    "the API server is frozen": lambda leader, standby: [hang(7, leader.api, standby.api)],
    "the leader has no bus, and is last to reach the API server again": lambda leader, standby: [
        hang(600, leader.bus),
        hang(7, leader.api),
        hang(5, standby.api),
    ],
    "the leader cannot renew, and is last to reach the bus again": lambda leader, standby: [
        hang(8, leader.api),
        hang(7, leader.bus),
        hang(5, standby.bus),
    ],
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_leader_is_not_blamed_for_the_servers(trouble):
    @scene
    async def _(servers):
        leader, standby = await servers.pair()
        await asyncio.gather(*TROUBLES[trouble](leader, standby))
        await asyncio.sleep(30)
        assert (leader.terms, standby.terms, leader.leading.is_set()) == (1, 0, True)


def test_nothing_is_sent_before_an_election_and_a_missing_topic_is_reported_once_and_tried_again(caplog):
    @scene
    async def _(servers):
        failures, channel = [BadInput("there is no topic"), Unavailable("down")] * 3, servers.start("a", beats=False)

        @asynccontextmanager
        async def connect():
            if failures:
                raise failures.pop()
            yield channel

        heartbeats = Heartbeats(connect)
        channel.tasks.append(asyncio.create_task(heartbeats.run()))
        await asyncio.sleep(600)
        assert len(failures) == 6
        with heartbeats.listening():
            await asyncio.sleep(600)
        assert servers.topic

    [(_, level, message)] = caplog.record_tuples
    assert level == logging.WARNING
    assert message.endswith("only when its Lease runs out, since there is no topic")


async def test_beats_go_on_while_the_loop_is_busy_and_end_with_their_task():
    beats = []

    class Channel:
        async def beat(self, *, listen):
            beats.append(listen)
            return set()

    heartbeats = Heartbeats(lambda: nullcontext(Channel()))
    running = asyncio.create_task(HeartbeatThread(heartbeats).run())
    await asyncio.sleep(0)
    with heartbeats.listening():
        deadline = time.monotonic() + 60
        while len(beats) < 2:
            assert time.monotonic() < deadline
    running.cancel()
    await asyncio.wait([running], timeout=60)
    assert running.cancelled()
