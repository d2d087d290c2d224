"""What the simulator and a long-running single process need of the in-memory bus."""

import asyncio
from contextlib import aclosing

from moorage.bus.memory import MemoryBus
from moorage.bus.port import share
from moorage.events.facts import Namespace
from moorage.events.records import delete
from tests.bus.helpers import commit, namespace, nominations, records, replay, requests


async def test_only_the_latest_record_of_a_live_key_is_kept():
    bus = MemoryBus()
    await commit(bus, namespace("a"), namespace("b"), namespace("c"), namespace("a", v="2"), delete(Namespace, "b"))
    assert records(await replay(bus)) == [namespace("c"), namespace("a", v="2")]


async def test_work_with_no_receiver_is_lost_and_the_rest_comes_at_once():
    bus = MemoryBus()
    await bus.send("nominations", nominations("lost"))
    async with aclosing(bus.receive("nominations")) as received:
        sends = [bus.send("nominations", nominations(name)) for name in "ab"]
        batches, *_ = await asyncio.gather(anext(received), *sends)
    assert batches == [nominations("a"), nominations("b")]


def test_an_owner_has_the_same_share_in_every_process():
    # The CRC-32 of "123456789" is 0xCBF43926.
    assert list(share(requests("w", ["123456789"]), 1000)) == [0xCBF43926 % 1000]
