"""Writes `state`, one Kafka transaction for each commit."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaProducer

from moorage.bus.kafka.clients import CLOSE_TIMEOUT, Cluster
from moorage.bus.kafka.diagnosis import cause
from moorage.bus.kafka.topics import MAX_RECORD_BYTES
from moorage.bus.port import InDoubt, StateWriter
from moorage.events.codec import Headers, encode_headers, encode_record, with_sequence, with_trace
from moorage.events.records import Record, Writer
from moorage.model.errors import BadInput

# Seconds. A dead writer's open transaction holds every reader back for this long, unless a successor fences it.
TRANSACTION_TIMEOUT = 10
BATCH_BYTES = 512 * 1024


class KafkaWriter:
    def __init__(self, producer: AIOKafkaProducer, topic: str, headers: Headers) -> None:
        self._producer = producer
        self._topic = topic
        self._headers = headers
        self._written = 0
        # True from the start of a transaction until it is known to have committed.
        self._unsettled = False

    async def commit(self, records: Sequence[Record]) -> int:
        if self._unsettled:
            raise InDoubt(f"an earlier commit to {self._topic} did not finish")
        if not records:
            raise ValueError("a commit needs at least one record")
        batches = self._pack(records)
        self._unsettled = True
        try:
            async with asyncio.timeout(TRANSACTION_TIMEOUT):
                await self._producer.begin_transaction()
                for batch in batches:
                    # aiokafka would commit the rest even if the broker refused this one.
                    delivered = await (await self._producer.send_batch(batch, self._topic, partition=0))
                await self._producer.commit_transaction()
        # Not only KafkaError: a producer that has failed in the background trips aiokafka's assertions.
        except Exception as error:
            raise InDoubt(f"cannot commit to {self._topic}: {cause(error)}") from error
        self._unsettled = False
        self._written += len(records)
        return int(delivered.offset + batches[-1].record_count() - 1)

    async def abort(self) -> None:
        """Tries to abort an unfinished transaction, so that readers need not wait for it to time out."""
        if self._unsettled:
            with suppress(Exception):
                async with asyncio.timeout(CLOSE_TIMEOUT):
                    await self._producer.abort_transaction()

    def _pack(self, records: Sequence[Record]) -> list[Any]:
        """Encodes the batches before the transaction begins, so that a record that is too large leaves nothing open."""
        batches = [self._producer.create_batch()]
        for sequence, record in enumerate(records, self._written):
            try:
                key, value = encode_record(record)
                if (size := len(key) + len(value or b"")) > MAX_RECORD_BYTES:
                    raise ValueError(f"it takes {size:,} bytes, and a record may take {MAX_RECORD_BYTES:,}")
            except ValueError as error:
                raise BadInput(f"cannot write {record.tag} {record.id!r} to {self._topic}: {error}") from None
            headers = with_trace(with_sequence(self._headers, sequence), record)
            # An empty batch takes a record of any size.
            while batches[-1].append(timestamp=None, key=key, value=value, headers=headers) is None:
                batches.append(self._producer.create_batch())
        return batches


@asynccontextmanager
async def open_writer(cluster: Cluster, name: Writer, epoch: str) -> AsyncIterator[StateWriter]:
    async with cluster.producer(
        transactional_id=cluster.prefix + name,
        transaction_timeout_ms=TRANSACTION_TIMEOUT * 1000,
        max_batch_size=BATCH_BYTES,
    ) as producer:
        writer = KafkaWriter(producer, cluster.prefix + "state", encode_headers(name, epoch))
        try:
            yield writer
        finally:
            await writer.abort()
