"""Reads `state`, and makes sure that what it has read still describes the log."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from moorage.bus.kafka.aiokafka_internals import describe, topic_setting
from moorage.bus.kafka.clients import PATIENCE, REQUEST_TIMEOUT, Cluster, Poller
from moorage.bus.kafka.diagnosis import FAILURES, cause
from moorage.bus.kafka.history import extents_of
from moorage.bus.port import Entry, LogReset, Page, UnreadableRecord
from moorage.events.codec import decode_headers, decode_record
from moorage.events.records import Epoch
from moorage.model.errors import Unavailable

log = logging.getLogger(__name__)

PAGE_RECORDS = 2000
# Seconds. The broker answers a waiting fetch as soon as there is a record, so this adds no delay.
IDLE_WAIT = 0.5
CHECK_INTERVAL = 2.0


class Identity:
    """Checks now and then that the topic is still the one that was first seen. Offsets alone cannot show that."""

    def __init__(self, cluster: Cluster, admin: AIOKafkaAdminClient, topic: str) -> None:
        self._cluster = cluster
        self._admin = admin
        self._topic = topic
        self._id: str | None = None
        self._checked = 0.0

    async def check_if_due(self) -> None:
        if abs(time.time() - self._checked) < CHECK_INTERVAL:
            return
        async with self._cluster.within(PATIENCE + REQUEST_TIMEOUT):
            id = await self._ask()
        if id is None:
            raise Unavailable(f"the topic {self._topic} is gone from the Kafka broker at {self._cluster.servers}")
        if self._id not in (None, id):
            raise LogReset(f"the topic {self._topic} was deleted and made again")
        self._id = id
        self._checked = time.time()

    async def _ask(self) -> str | None:
        deadline = time.monotonic() + PATIENCE
        warned = False
        while True:
            try:
                found = await describe(self._admin, self._topic)
            except FAILURES as error:
                if time.monotonic() > deadline:
                    raise self._cluster.unreachable(f"no answer for {PATIENCE:g} s") from None
                if not warned:
                    log.warning("waiting for the Kafka broker at %s: %s", self._cluster.servers, cause(error))
                    warned = True
                await asyncio.sleep(0.2)
            else:
                return found.id if found else None


class Horizon:
    """Compaction keeps a deletion only for `retention`, so a reader must reach the head of the log that often.

    This class uses the wall clock, which keeps running while a process or its machine is suspended.
    """

    def __init__(self, partition: TopicPartition, retention: float) -> None:
        self._partition = partition
        self._retention = retention
        self._at_head = self._asked = self._answered = time.time()

    def check(self, consumer: AIOKafkaConsumer, position: int) -> None:
        if (behind := time.time() - self._at_head) > self._retention:
            raise LogReset(
                f"this reader has been behind on {self._partition.topic} for {behind:.1f} s, "
                f"and deletions are kept for only {self._retention:g} s"
            )
        if (answered_ms := consumer.last_poll_timestamp(self._partition)) is None:
            return
        if answered_ms / 1000 != self._answered:
            # An answer may have sat in the socket for long. All we know is that it was asked for after the last one.
            self._asked, self._answered = self._answered, answered_ms / 1000
        if position >= consumer.last_stable_offset(self._partition):
            self._at_head = self._asked


async def read_state(cluster: Cluster) -> AsyncGenerator[Page]:
    partition = TopicPartition(cluster.prefix + "state", 0)
    async with cluster.admin() as admin:
        identity = Identity(cluster, admin, partition.topic)
        await identity.check_if_due()
        async with cluster.within(PATIENCE):
            retention = int(await topic_setting(admin, partition.topic, "delete.retention.ms")) / 1000
        # This end counts open transactions. A read_committed end would stop at one, short of later commits.
        extent = (await extents_of(cluster, "state"))[0]
        start, end = extent.start, extent.stop
        idle_wait = max(0.01, min(IDLE_WAIT, retention / 10))
        async with cluster.consumer(
            partition,
            isolation_level="read_committed",
            auto_offset_reset="none",
            fetch_max_wait_ms=int(idle_wait * 1000),
        ) as consumer:
            consumer.seek(partition, start)
            poller, horizon = Poller(cluster, consumer), Horizon(partition, retention)
            reached, wait, last = None, 0.0, None
            while True:
                messages = await poller.next_records(wait, PAGE_RECORDS)
                await identity.check_if_due()
                position = await consumer.position(partition)
                horizon.check(consumer, position)
                if position - 1 != reached and (position > start or position >= end):
                    entries, replayed = [_entry(message) for message in messages], (reached or 0) + 1 >= end
                    if last and replayed and any(isinstance(entry.record.fact, Epoch) for entry in entries):
                        await _check_still_there(cluster, partition, last)
                    reached, last = position - 1, messages[-1] if messages else last
                    yield Page(entries, reached, caught_up=position >= end)
                if len(messages) == PAGE_RECORDS:
                    # The rest is already fetched, so taking it would not yield to other tasks.
                    await asyncio.sleep(0)
                    wait = 0.0
                else:
                    # A poll does not return early for markers and aborted records, which may be all that is left.
                    wait = idle_wait if position >= end else min(idle_wait, 0.05)


async def _check_still_there(cluster: Cluster, partition: TopicPartition, read: Any) -> None:
    """Raises `LogReset` if the last record that was read has changed or gone.

    A log that is rolled back can grow past the reader's offset between two polls, with a new epoch as the only sign.
    """
    async with cluster.consumer(partition, auto_offset_reset="earliest", fetch_max_wait_ms=10) as consumer:
        consumer.seek(partition, read.offset)
        async with cluster.within(PATIENCE):
            found = await consumer.getone()
    if (found.offset, found.timestamp, found.headers) != (read.offset, read.timestamp, read.headers):
        raise LogReset(f"the topic {partition.topic} no longer has the record that was read at offset {read.offset}")


def _entry(message: Any) -> Entry:
    try:
        writer, epoch, sequence = decode_headers(message.headers)
        record = decode_record(message.key, message.value, message.headers)
        return Entry(message.offset, writer, epoch, record, message.timestamp / 1000, sequence)
    except ValueError as error:
        raise UnreadableRecord(
            f"cannot read {message.topic} at offset {message.offset}: {error}. If a newer Moorage wrote it, upgrade "
            f"this one. Otherwise delete the topic {message.topic} and start again: it is rebuilt from Kubernetes, "
            "and running work is not disturbed"
        ) from None
