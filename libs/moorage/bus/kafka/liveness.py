"""Sends and reads heartbeats on the topic `liveness`, which Moorage can do without."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition

from moorage.bus.kafka.aiokafka_internals import fetch_records
from moorage.bus.kafka.clients import PATIENCE, Cluster
from moorage.bus.kafka.topics import prepare_optional_topic
from moorage.events.codec import FORMAT_HEADERS
from moorage.events.topics import LIVENESS_TOPIC, Heartbeat

# A process that starts to listen reads this many earlier beats, so that it knows a leader that died just before.
_LOOK_BACK = 1000


class KafkaChannel:
    """Fetches once after each of its own beats. A consumer would wake the process for every other process's too."""

    def __init__(self, cluster: Cluster, producer: AIOKafkaProducer, identity: str) -> None:
        self._cluster = cluster
        self._producer = producer
        self._partition = TopicPartition(cluster.prefix + LIVENESS_TOPIC, 0)
        self._value = msgspec.json.encode(Heartbeat(identity))
        # The offset after the last beat that listened.
        self._next = 0

    async def beat(self, *, listen: bool) -> set[str]:
        heard = set()
        async with self._cluster.within(PATIENCE):
            sent = await self._producer.send_and_wait(
                self._partition.topic, self._value, partition=0, headers=list(FORMAT_HEADERS)
            )
            if listen:
                # The offsets go back if the topic is made again.
                unread = self._next if self._next <= sent.offset else 0
                offsets = range(max(unread, sent.offset - _LOOK_BACK, sent.log_start_offset), sent.offset)
                for record in await fetch_records(self._producer, self._partition, offsets):
                    # A stray record is nobody's heartbeat. Those of any format count, so that upgrades are safe.
                    with suppress(ValueError, RecursionError):
                        heard.add(msgspec.json.decode(record.value or b"", type=Heartbeat).identity)
                self._next = sent.offset + 1
        return heard


@asynccontextmanager
async def open_channel(cluster: Cluster, identity: str) -> AsyncIterator[KafkaChannel]:
    await prepare_optional_topic(cluster, LIVENESS_TOPIC)
    # Once all replicas have a beat, all that came before it can be read.
    async with cluster.producer(acks="all") as producer:
        yield KafkaChannel(cluster, producer, identity)
