import asyncio
import gc

import pytest

from moorage.bus.kafka import Cluster, KafkaBus


@pytest.fixture
async def tidy(caplog):
    """Fails a test that leaves a task running, a client unclosed or an exception unretrieved."""
    before = asyncio.all_tasks()
    yield
    await asyncio.sleep(0.01)
    gc.collect()
    assert asyncio.all_tasks() - before - {asyncio.current_task()} == set()
    logged = caplog.get_records("call") + caplog.records
    assert [record.getMessage() for record in logged if record.name == "asyncio"] == []


@pytest.fixture
async def kafka_bus(kafka, prefix, tidy):
    bus = KafkaBus(Cluster(kafka.address, prefix))
    async with bus.connect():
        yield bus
