"""Writes `state`. Each commit lands whole or not at all, and none lands after a successor's first.

A transaction gives both, but takes three requests and a marker. Most commits need none. One record batch is appended
whole. And a successor gets the same producer id with a higher epoch, so once it has written, the partition's leader
refuses every batch of the lower one, whether it is in a transaction or not.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition

from moorage.bus.kafka.aiokafka_internals import plain_batch, producer_epoch, send_plain
from moorage.bus.kafka.clients import CLOSE_TIMEOUT, Cluster
from moorage.bus.kafka.diagnosis import cause
from moorage.bus.kafka.topics import MAX_RECORD_BYTES
from moorage.bus.port import InDoubt, StateWriter
from moorage.events.codec import Headers, encode_headers, encode_record, with_sequence, with_trace
from moorage.events.records import Record, Writer
from moorage.model.errors import BadInput

# Seconds. A dead writer's open transaction holds every reader back for this long, unless a successor fences it.
# A cluster takes 9 to 13 s to drop a frozen broker. A commit that outlasts that saves its writer from starting over.
TRANSACTION_TIMEOUT = 20
BATCH_BYTES = 512 * 1024
# A successor gets another producer id if the broker has forgotten the transactional id, or if the epochs have run out
# at 32,767. So a writer makes a transaction after this many seconds without one, and always from this epoch on.
SECONDS_BETWEEN_TRANSACTIONS = 60
HIGH_EPOCH = 32_000

# A key, a value and headers.
_Encoded = tuple[bytes, bytes | None, Headers]


class KafkaWriter:
    def __init__(self, producer: AIOKafkaProducer, topic: str, headers: Headers, reached: Callable[[], int]) -> None:
        """`reached` gives the offset up to which this process has read what is committed."""
        self._producer = producer
        self._partition = TopicPartition(topic, 0)
        self._headers = headers
        self._reached = reached
        self._written = 0
        # The latest transaction's time and its last offset. The wall clock runs on while a machine is suspended.
        self._transaction_at, self._transaction_end = -math.inf, -1
        # True from the start of a commit until it is known to have landed.
        self._unsettled = False

    async def commit(self, records: Sequence[Record]) -> int:
        if self._unsettled:
            raise InDoubt(f"an earlier commit to {self._partition.topic} did not finish")
        if not records:
            raise ValueError("a commit needs at least one record")
        # All are encoded before any is sent, so that a record that is too large leaves nothing open.
        encoded = list(self._encode(records))
        plain = _pack(encoded, partial(plain_batch, self._producer)) if self._may_skip_transaction() else []
        self._unsettled = True
        try:
            async with asyncio.timeout(TRANSACTION_TIMEOUT):
                if len(plain) == 1:
                    last = await send_plain(self._producer, plain[0], self._partition) + len(records) - 1
                else:
                    last = await self._transact(_pack(encoded, self._producer.create_batch))
        # Not only KafkaError: a producer that has failed in the background trips aiokafka's assertions.
        except Exception as error:
            raise InDoubt(f"cannot commit to {self._partition.topic}: {cause(error)}") from error
        self._unsettled = False
        self._written += len(records)
        return last

    async def abort(self) -> None:
        """Tries to abort an unfinished transaction, so that readers need not wait for it to time out."""
        if self._unsettled:
            with suppress(Exception):
                async with asyncio.timeout(CLOSE_TIMEOUT):
                    await self._producer.abort_transaction()

    def _may_skip_transaction(self) -> bool:
        """The broker refuses a plain batch until the last transaction's marker is written, which a reader can tell."""
        is_recent = abs(time.time() - self._transaction_at) < SECONDS_BETWEEN_TRANSACTIONS
        return is_recent and self._reached() >= self._transaction_end and producer_epoch(self._producer) < HIGH_EPOCH

    async def _transact(self, batches: list[Any]) -> int:
        self._transaction_at = time.time()
        await self._producer.begin_transaction()
        for batch in batches:
            # aiokafka would commit the rest even if the broker refused this one.
            delivered = await (await self._producer.send_batch(batch, self._partition.topic, partition=0))
        await self._producer.commit_transaction()
        self._transaction_end = int(delivered.offset + batches[-1].record_count() - 1)
        return self._transaction_end

    def _encode(self, records: Sequence[Record]) -> Iterator[_Encoded]:
        for sequence, record in enumerate(records, self._written):
            try:
                key, value = encode_record(record)
                if (size := len(key) + len(value or b"")) > MAX_RECORD_BYTES:
                    raise ValueError(f"it takes {size:,} bytes, and a record may take {MAX_RECORD_BYTES:,}")
            except ValueError as error:
                topic = self._partition.topic
                raise BadInput(f"cannot write {record.tag} {record.id!r} to {topic}: {error}") from None
            yield key, value, with_trace(with_sequence(self._headers, sequence), record)


def _pack(records: Sequence[_Encoded], new_batch: Callable[[], Any]) -> list[Any]:
    batches, now = [new_batch()], int(time.time() * 1000)
    for key, value, headers in records:
        # An empty batch takes a record of any size.
        while batches[-1].append(timestamp=now, key=key, value=value, headers=headers) is None:
            batches.append(new_batch())
    return batches


@asynccontextmanager
async def open_writer(
    cluster: Cluster, name: Writer, epoch: str, reached: Callable[[], int]
) -> AsyncIterator[StateWriter]:
    async with cluster.producer(
        transactional_id=cluster.prefix + name,
        transaction_timeout_ms=TRANSACTION_TIMEOUT * 1000,
        max_batch_size=BATCH_BYTES,
    ) as producer:
        writer = KafkaWriter(producer, cluster.prefix + "state", encode_headers(name, epoch), reached)
        try:
            yield writer
        finally:
            await writer.abort()
