"""Liveness fails for a process that a restart would mend, and for no other."""

import asyncio
import re
from contextlib import aclosing, asynccontextmanager

import aiohttp
import pytest

from moorage.model.errors import Unavailable
from moorage.queue_manager.core import QueueManager
from moorage.runtime.telemetry import health
from moorage.runtime.watchdog import Watchdog
from tests.pipeline.world import scenario
from tests.simulator.support import node, pod

STUCK = {"queue-manager": "stuck"}
CLUSTER = node("n"), *(pod(f"p{minute}", "10m", submit=f"{minute}m") for minute in range(10))


@asynccontextmanager
async def watched(world):
    """Starts all. Gives the queue manager's own view of the bus, which it has yet to use, and its watchdog."""
    world.start()
    runner = world.processes[world.services.index(QueueManager)][1]
    bus, watchdog = runner.parts[0], Watchdog(runner)
    bus.state_heads = world.bus.state_heads
    task = world.spawn(watchdog.run())
    yield bus, watchdog
    task.cancel()


def hold_pages(world, bus, wait):
    async def read_state():
        async with aclosing(world.bus.read_state()) as pages:
            async for page in pages:
                await wait()
                yield page

    bus.read_state = read_state


async def ever_stuck(watchdog, seconds=900):
    for _ in range(seconds):
        await asyncio.sleep(1)
        if watchdog.status():
            return True
    return False


def gauge(watchdog, name):
    return [sample.value for family in watchdog.collect() for sample in family.samples if sample.name == name]


def test_a_reader_that_stops_while_the_log_grows_is_stuck_until_it_moves(caplog):
    @scenario(*CLUSTER)
    async def _(world):
        async with watched(world) as (bus, watchdog):
            hold_pages(world, bus, (flowing := asyncio.Event()).wait)
            flowing.set()
            await asyncio.sleep(30)
            flowing.clear()
            assert not await ever_stuck(watchdog, 80)
            await asyncio.sleep(30)
            assert watchdog.status() == STUCK
            assert gauge(watchdog, "moorage_state_lag")[0] > 0
            flowing.set()
            await asyncio.sleep(10)
            assert (watchdog.status(), gauge(watchdog, "moorage_state_lag")) == ({}, [0])

    assert caplog.text.count("the reader of the state topic is stuck") == 1


def test_a_leader_that_has_news_and_does_not_step_is_stuck():
    @scenario(*CLUSTER)
    async def _(world):
        async with watched(world) as (bus, watchdog):
            bus.send = lambda topic, batch: asyncio.Event().wait()
            assert await ever_stuck(watchdog)
            assert (watchdog.status(), gauge(watchdog, "moorage_state_lag")) == (STUCK, [0])


def test_a_slow_reader_is_not_stuck():
    @scenario(*CLUSTER)
    async def _(world):
        async with watched(world) as (bus, watchdog):
            hold_pages(world, bus, lambda: asyncio.sleep(25))
            assert not await ever_stuck(watchdog)


def test_an_outage_of_the_bus_is_not_the_process_being_stuck():
    async def state_heads():
        yield 99
        raise Unavailable("the broker is down")

    @scenario(*CLUSTER)
    async def _(world):
        async with watched(world) as (bus, watchdog):
            hold_pages(world, bus, asyncio.Event().wait)
            bus.state_heads = state_heads
            await asyncio.sleep(7)
            assert (gauge(watchdog, "moorage_bus_up"), gauge(watchdog, "moorage_state_lag")) == ([0], [])
            assert not await ever_stuck(watchdog)


def test_neither_is_an_outage_of_the_api_server_nor_an_idle_cluster():
    @scenario(*CLUSTER)
    async def _(world):
        async with watched(world) as (_, watchdog):
            world.refuse = lambda write: 503
            assert not await ever_stuck(watchdog, 120)
            world.refuse = lambda write: 0
            assert not await ever_stuck(watchdog)


@pytest.mark.parametrize(
    ("status", "healthz", "readyz"),
    [("deciding", 200, 200), ("standing by", 200, 200), ("starting", 200, 503), ("stuck", 503, 503)],
)
async def test_the_probes_answer_by_the_worst_service(caplog, status, healthz, readyz):
    caplog.set_level("INFO", "moorage")
    services = {"scorer": "deciding", "binder": status}
    async with health.serving("127.0.0.1", 0, lambda: services), aiohttp.ClientSession() as session:
        address = re.search(r"are at (\S+)", caplog.text)[1]
        for path, expected in (("healthz", healthz), ("readyz", readyz)):
            async with session.get(f"http://{address}/{path}") as response:
                assert (response.status, await response.json()) == (expected, services)
