"""One partition of the accountant's changelog, which has one writer at a time.

Each partition has a transactional id of its own. Whoever opens the partition fences all who opened it before: the
broker aborts what they had not committed, and refuses whatever else arrives from them, however late.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager

from aiokafka import AIOKafkaProducer

from moorage.bus.kafka.clients import Cluster
from moorage.bus.kafka.diagnosis import cause
from moorage.bus.kafka.history import Message, extents_of, open_reader
from moorage.bus.kafka.writer import TRANSACTION_TIMEOUT
from moorage.bus.port import InDoubt
from moorage.events.usage import CHANGELOG_TOPIC, changelog_writer


class Changelog:
    def __init__(self, cluster: Cluster, producer: AIOKafkaProducer, partition: int) -> None:
        self._producer = producer
        self._topic = cluster.prefix + CHANGELOG_TOPIC
        self._partition = partition

    async def commit(self, rows: Mapping[bytes, bytes | None]) -> None:
        """Writes all the rows, in order, or none. None deletes a row. After `InDoubt`, open the partition again."""
        producer = self._producer
        try:
            async with asyncio.timeout(TRANSACTION_TIMEOUT):
                await producer.begin_transaction()
                sent = [await producer.send(self._topic, value, key, self._partition) for key, value in rows.items()]
                # aiokafka would commit the rest even if the broker refused one.
                await asyncio.gather(*sent)
                await producer.commit_transaction()
        # A producer that has failed in the background raises more than KafkaError.
        except Exception as error:
            raise InDoubt(f"cannot commit to partition {self._partition} of {self._topic}: {cause(error)}") from error


@asynccontextmanager
async def open_changelog(cluster: Cluster, partition: int) -> AsyncIterator[Changelog]:
    async with cluster.producer(
        transactional_id=cluster.prefix + changelog_writer(partition), transaction_timeout_ms=TRANSACTION_TIMEOUT * 1000
    ) as producer:
        yield Changelog(cluster, producer, partition)


async def read_changelog(cluster: Cluster, partitions: set[int]) -> AsyncGenerator[list[Message]]:
    """All that was committed to these partitions. Open them first, so that nobody else can add to it."""
    # These ends count open transactions. A read_committed end would stop at a stranger's, short of later commits.
    extents = await extents_of(cluster, CHANGELOG_TOPIC)
    async with (
        open_reader(cluster, CHANGELOG_TOPIC, committed=True) as reader,
        aclosing(reader.read({index: extents[index] for index in partitions})) as deliveries,
    ):
        async for delivery in deliveries:
            yield delivery.messages
