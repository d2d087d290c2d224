"""Heartbeats on a real broker."""

from aiokafka import AIOKafkaProducer

from moorage.bus.kafka import Cluster
from moorage.bus.kafka.liveness import open_channel
from tests.bus.helpers import create_topic, delete_topic


async def test_a_beat_hears_those_since_the_last_and_skips_garbage(kafka, prefix, tidy):
    cluster = Cluster(kafka.address, prefix)
    async with open_channel(cluster, "a") as a, open_channel(cluster, "b") as b:
        assert await a.beat(listen=False) == set()
        assert await b.beat(listen=True) == {"a"}
        async with AIOKafkaProducer(bootstrap_servers=kafka.address) as stray:
            for value in [b"\xff", None, b"[]", b'{"identity":1}', b'{"x":' + b"[" * 900_000, b"x" * 900_000]:
                await stray.send_and_wait(prefix + "liveness", value, b"key")
        assert await b.beat(listen=True) == set()
        assert await a.beat(listen=False) == set()
        assert await b.beat(listen=True) == {"a"}


async def test_beats_are_heard_on_a_topic_that_was_made_again(kafka, prefix, tidy):
    cluster = Cluster(kafka.address, prefix)
    async with open_channel(cluster, "a") as a, open_channel(cluster, "b") as b:
        for _ in range(5):
            await b.beat(listen=True)
        await delete_topic(kafka, prefix + "liveness")
        await create_topic(kafka, prefix + "liveness", {})
        await a.beat(listen=False)
        assert await b.beat(listen=True) == {"a"}
