"""Writes events to `audit`, and then saves the auditor's position."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from zlib import crc32

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient

from moorage.bus.kafka.aiokafka_internals import Topic
from moorage.bus.kafka.clients import PATIENCE, Cluster
from moorage.bus.kafka.diagnosis import cause
from moorage.bus.kafka.history import find
from moorage.bus.kafka.topics import MAX_RECORD_BYTES
from moorage.bus.port import LogReset
from moorage.events.audit import HEADERS, AnyEvent, Gap, key_of, milliseconds
from moorage.events.usage import POSITION_TOPIC, Position

log = logging.getLogger(__name__)

_BATCH_BYTES = 256 * 1024
_BUFFER_BYTES = 4 * 2**20


class Publisher:
    def __init__(self, cluster: Cluster, admin: AIOKafkaAdminClient, producer: AIOKafkaProducer, topic: Topic) -> None:
        self.topic = topic
        self._cluster = cluster
        self._admin = admin
        self._producer = producer
        # By partition: the timestamp, key and value of each event that is yet to be written.
        self._buffered: dict[int, list[tuple[int, bytes, bytes]]] = {}
        self._buffered_bytes = 0

    async def send(self, event: AnyEvent) -> None:
        """Buffers an event, which is sure to be on `audit` only after the next `save`."""
        key, value, count = key_of(event).encode(), msgspec.json.encode(event), self.topic.partitions
        if len(key) + len(value) > MAX_RECORD_BYTES:
            log.warning("left out event %s about %s, which takes %d bytes", event.id, event.subject, len(value))
            return
        for partition in range(count) if isinstance(event, Gap) else [crc32(key) % count]:
            self._buffered.setdefault(partition, []).append((milliseconds(event.time), key, value))
        self._buffered_bytes += len(value)
        if self._buffered_bytes > _BUFFER_BYTES:
            await self._flush()

    async def save(self, position: Position) -> None:
        await self._flush()
        async with self._cluster.within(PATIENCE):
            topic, value = self._cluster.prefix + POSITION_TOPIC, msgspec.json.encode(position)
            await self._producer.send_and_wait(topic, value, b"position", partition=0)

    async def _flush(self) -> None:
        buffered, self._buffered, self._buffered_bytes = self._buffered, {}, 0
        if not buffered:
            return
        async with self._cluster.within(PATIENCE):
            results = await asyncio.gather(*map(self._write, buffered, buffered.values()), return_exceptions=True)
        for result in results:
            # Not only KafkaError: a producer that has failed in the background trips aiokafka's assertions.
            if isinstance(result, BaseException):
                raise self._cluster.unreachable(f"cannot write to {self._cluster.prefix}audit: {cause(result)}")
        if (await find(self._cluster, self._admin, "audit")).id != self.topic.id:
            raise LogReset(f"the topic {self._cluster.prefix}audit was deleted and made again")

    async def _write(self, partition: int, events: list[tuple[int, bytes, bytes]]) -> None:
        """Sends one batch at a time, so that no batch is stored after an earlier one has failed."""
        batches = [self._producer.create_batch()]
        for timestamp, key, value in events:
            while batches[-1].append(timestamp=timestamp, key=key, value=value, headers=list(HEADERS)) is None:
                batches.append(self._producer.create_batch())
        for batch in batches:
            await (await self._producer.send_batch(batch, self._cluster.prefix + "audit", partition=partition))


@asynccontextmanager
async def open_publisher(cluster: Cluster) -> AsyncIterator[Publisher]:
    async with (
        cluster.admin() as admin,
        cluster.producer(patient=True, acks="all", max_batch_size=_BATCH_BYTES) as producer,
    ):
        yield Publisher(cluster, admin, producer, await find(cluster, admin, "audit"))
