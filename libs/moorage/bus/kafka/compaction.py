"""Tells whether compaction has removed anything from a stretch of `state`.

A consumer cannot tell, because transaction markers and aborted records also leave gaps in the offsets that it sees.
So this module reads the headers of the raw record batches.
"""

import struct
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition

from moorage.bus.kafka.aiokafka_internals import fetch_batches, topic_setting
from moorage.bus.kafka.clients import PATIENCE, Cluster
from moorage.bus.kafka.history import find

# Four fields of a batch's header: its base offset, its length, its last offset delta, and its count of records.
_HEADER = struct.Struct(">qi11xi30xi")
_BEFORE_LENGTH = 12
# Only this share of the compaction lag is relied on, since clocks differ and a replay takes time.
_MARGIN = 0.75


class Compaction:
    def __init__(self, cluster: Cluster, consumer: AIOKafkaConsumer, log: str, lag: float) -> None:
        # The topic's id.
        self.log = log
        self._cluster = cluster
        self._consumer = consumer
        self._partition = TopicPartition(cluster.prefix + "state", 0)
        self._lag = lag

    def spares(self, written: float) -> bool:
        """Whether a record is too young to be compacted, or to have displaced another."""
        return time.time() - written < self._lag * _MARGIN

    async def has_removed(self, first: int, last: int, *, written_since: float) -> bool:
        if self.spares(written_since):
            return False
        async with self._cluster.within(PATIENCE):
            while first <= last:
                data, start = await fetch_batches(self._consumer, self._partition, first), 0
                if len(data) < _HEADER.size:
                    return True
                while first <= last and start + _HEADER.size <= len(data):
                    base, length, span, count = _HEADER.unpack_from(data, start)
                    if base > first or count != span + 1:
                        return True
                    first, start = base + count, start + _BEFORE_LENGTH + length
        return False


@asynccontextmanager
async def watch_compaction(cluster: Cluster) -> AsyncIterator[Compaction]:
    partition = TopicPartition(cluster.prefix + "state", 0)
    async with cluster.admin() as admin:
        topic = await find(cluster, admin, "state")
        async with cluster.within(PATIENCE):
            lag = int(await topic_setting(admin, partition.topic, "min.compaction.lag.ms")) / 1000
    async with cluster.consumer(partition) as consumer:
        consumer.pause(partition)
        yield Compaction(cluster, consumer, topic.id, lag)
