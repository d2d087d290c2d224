"""Sends work without ever waiting. What cannot be delivered is dropped, and the queue manager repeats it."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial

from aiokafka import AIOKafkaProducer
from msgspec.structs import replace

from moorage.bus.kafka.clients import Cluster
from moorage.bus.kafka.diagnosis import FAILURES, cause
from moorage.bus.kafka.topics import MAX_RECORD_BYTES
from moorage.bus.port import share
from moorage.events.codec import FORMAT_HEADERS, encode_batch
from moorage.events.work import Batch, Topic

log = logging.getLogger(__name__)

QUIET_SECONDS = 10.0
BACKLOG_RECORDS = 4096
BATCH_BYTES = 256 * 1024


class Losses:
    """Warns of dropped or skipped records, at most once in `QUIET_SECONDS`, so as not to flood the log."""

    def __init__(self) -> None:
        self._reported = -math.inf
        self._unreported = 0

    def report(self, message: str) -> None:
        if time.monotonic() - self._reported < QUIET_SECONDS:
            self._unreported += 1
            return
        log.warning(
            "%s%s", message, f" (and {self._unreported} more since the last report)" if self._unreported else ""
        )
        self._reported = time.monotonic()
        self._unreported = 0


class Sender:
    def __init__(self, producer: AIOKafkaProducer, prefix: str, request_partitions: int) -> None:
        self._producer = producer
        self._prefix = prefix
        self._request_partitions = request_partitions
        # aiokafka's own `send` blocks once its buffer is full, so only `forward` calls it.
        self._backlog = asyncio.Queue[tuple[Topic, int, bytes]](BACKLOG_RECORDS)
        self._losses = Losses()

    def send(self, topic: Topic, batch: Batch) -> None:
        for partition, part in share(batch, self._request_partitions if topic == "requests" else 1).items():
            for value in self._values(topic, part):
                if self._backlog.full():
                    self._lose(topic, "the broker is not keeping up")
                else:
                    self._backlog.put_nowait((topic, partition, value))

    async def forward(self) -> None:
        while True:
            topic, partition, value = await self._backlog.get()
            try:
                delivery = await self._producer.send(
                    self._prefix + topic, value, partition=partition, headers=list(FORMAT_HEADERS)
                )
            # aiokafka asserts that the partition exists, and a topic made again may have fewer.
            except (*FAILURES, AssertionError) as error:
                self._lose(topic, cause(error))
            else:
                delivery.add_done_callback(partial(self._delivered, topic))

    def _values(self, topic: Topic, batch: Batch) -> Iterator[bytes]:
        value = encode_batch(batch)
        if len(value) <= MAX_RECORD_BYTES:
            yield value
        elif half := len(batch.items) // 2:
            yield from self._values(topic, replace(batch, items=batch.items[:half]))
            yield from self._values(topic, replace(batch, items=batch.items[half:]))
        else:
            self._lose(topic, f"one item takes {len(value):,} bytes, and a record may take {MAX_RECORD_BYTES:,}")

    def _delivered(self, topic: Topic, delivery: asyncio.Future[object]) -> None:
        if not delivery.cancelled() and (error := delivery.exception()):
            self._lose(topic, cause(error))

    def _lose(self, topic: Topic, why: str) -> None:
        self._losses.report(f"dropped work for {self._prefix}{topic}: {why}")


@asynccontextmanager
async def open_sender(cluster: Cluster, request_partitions: int) -> AsyncIterator[Sender]:
    async with cluster.producer(patient=True, acks=1, max_batch_size=BATCH_BYTES) as producer:
        sender = Sender(producer, cluster.prefix, request_partitions)
        forwarding = asyncio.create_task(sender.forward())
        try:
            yield sender
        finally:
            forwarding.cancel()
            await asyncio.wait([forwarding])
