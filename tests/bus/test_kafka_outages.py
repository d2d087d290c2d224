"""A broker that stops, freezes and comes back."""

import asyncio
import signal
from contextlib import aclosing

import pytest

from moorage.bus.kafka import Cluster, KafkaBus, clients, reader, writer
from moorage.bus.port import InDoubt
from moorage.model.errors import Unavailable
from tests.bus.helpers import (
    administering,
    catch_up,
    commit,
    delete_topic,
    namespace,
    noise,
    nominations,
    read_to,
    receiving,
    records,
    replay,
    requests,
    until,
)
from tests.rig.kafka import Kafka

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Kafka({"auto.create.topics.enable": "true"}, log_dir=tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


async def test_a_broker_that_creates_topics_unasked_does_not_bring_back_state(broker, prefix, tidy):
    bus = KafkaBus(Cluster(broker.address, prefix))
    async with bus.connect(), aclosing(bus.read_state()) as pages:
        await catch_up(pages)
        await delete_topic(broker, prefix + "state")
        with pytest.raises(Unavailable, match="is gone"):
            await anext(pages)
    async with administering(broker) as admin:
        assert prefix + "state" not in await admin.list_topics()


async def test_readers_ride_out_a_restart_and_a_writer_starts_over(broker, prefix, tidy, monkeypatch, caplog):
    # On a busy machine the restart itself can outlast the usual patience.
    monkeypatch.setattr(clients, "PATIENCE", 200)
    monkeypatch.setattr(reader, "PATIENCE", 200)
    bus = KafkaBus(Cluster(broker.address, prefix))
    async with bus.connect(), aclosing(bus.read_state()) as pages, receiving(bus, "requests") as items:
        async with bus.writer("watcher", "e") as old:
            await read_to(pages, await old.commit([namespace("before")]))
            await bus.send("requests", requests("before", "a"))
            await until(lambda: items)
            await asyncio.to_thread(broker.stop)
            reading = asyncio.create_task(anext(pages))
            for _ in range(5000):
                await bus.send("nominations", nominations("lost"))
            with monkeypatch.context() as patch:
                patch.setattr(writer, "TRANSACTION_TIMEOUT", 0.5)
                with pytest.raises(InDoubt):
                    await old.commit([namespace("during")])
        await asyncio.to_thread(broker.start)
        await commit(bus, namespace("after"))
        assert records((await reading).entries) == [namespace("after")]
        await bus.send("requests", requests("after", "a"))
        await until(lambda: items[-1].workload == "after")
        assert records(await replay(bus)) == [namespace("before"), namespace("after")]
    assert "dropped work" in caplog.text
    assert len(caplog.messages) < 30


async def test_a_frozen_broker_is_given_up_and_nothing_hangs(broker, prefix, tidy, monkeypatch):
    bus = KafkaBus(Cluster(broker.address, prefix))
    try:
        async with bus.connect(), aclosing(bus.read_state()) as pages, aclosing(bus.receive("requests")) as received:
            await bus.send("requests", requests("w", "a"))
            await anext(received)
            async with bus.writer("watcher", "e") as state:
                await read_to(pages, await state.commit([namespace("before")]))
                monkeypatch.setattr(clients, "PATIENCE", 1.5)
                monkeypatch.setattr(reader, "PATIENCE", 1.5)
                monkeypatch.setattr(reader, "REQUEST_TIMEOUT", 0)
                broker.process.send_signal(signal.SIGSTOP)
                await bus.send("nominations", nominations(noise(100_000)))
                committing = asyncio.create_task(state.commit([namespace("during")]))
                failures = await asyncio.gather(anext(pages), anext(received), return_exceptions=True)
                assert committing.cancel()
    finally:
        broker.process.send_signal(signal.SIGCONT)
    for failure in failures:
        assert isinstance(failure, Unavailable)
        assert f"cannot reach the Kafka broker at {broker.address}" in str(failure)
