"""One broker for every run, warmed first. A new JVM spends its first minute compiling itself, on the same two cores."""

import asyncio
import atexit
from contextlib import aclosing
from functools import cache
from time import monotonic

from moorage.events.records import put
from moorage.events.work import Batch
from tests.benchmarks.clusters import node_manifest, state_of
from tests.benchmarks.logs import BINDER, log_of
from tests.rig.kafka import Kafka

WARM_SECONDS, READERS = 45, 3


@cache
def warm_broker():
    broker = Kafka().__enter__()
    atexit.register(broker.__exit__)
    asyncio.run(_exercise(broker))
    return broker


async def _exercise(broker):
    """Transactions, plain sends and waiting fetches, on topics that no run uses."""
    records = [put(node) for node in state_of(map(node_manifest, range(3))).nodes.values()]
    async with log_of(broker, "warming.", []) as (bus, writer, _), asyncio.TaskGroup() as tasks:
        sources = [bus.receive("proposals"), *(bus.read_state() for _ in range(READERS - 1))]
        readers = [tasks.create_task(_drain(source)) for source in sources]
        deadline = monotonic() + WARM_SECONDS
        async with aclosing(bus.read_state()) as pages:
            while monotonic() < deadline:
                await bus.send("proposals", Batch(epoch=BINDER, items=()))
                offset = await writer.commit(records)
                while (await anext(pages)).reached < offset:
                    pass
        for reader in readers:
            reader.cancel()


async def _drain(source):
    async with aclosing(source):
        async for _ in source:
            pass
