"""Mends aiokafka 0.14 where it has no setting. Go over each of these when the pin moves."""

import asyncio
import logging
from functools import partial
from typing import Any

import aiokafka.client
from aiokafka import AIOKafkaProducer
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord


def apply() -> None:
    # It logs every retry of an outage, ten times a second. The bus reports what matters itself.
    logger = logging.getLogger("aiokafka")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.CRITICAL)
    # Most brokers would otherwise make a deleted `state` again, uncompacted, as soon as a client asked after it.
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
    PartitionRecords._contains_abort_marker = _contains_abort_marker


def _contains_abort_marker(_: object, batch: Any) -> bool:
    """Compaction can leave a marker's batch empty. The original raises there, so no replay would get past it."""
    record = next(batch, None)
    return record is not None and ControlRecord.parse(record.key) == ABORT_MARKER


async def abandon(client: Any) -> None:
    """Ends whatever a client still runs. Its own `stop` waits for retries that never end while the broker is down."""
    parts = [client, *(part for part in vars(client).values() if type(part).__module__.startswith("aiokafka."))]
    # It keeps no list of its tasks, but each runs a method of one of its parts. Some outlive one cancellation.
    while tasks := [task for task in asyncio.all_tasks() if _runs_method_of(task, parts)]:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=0.05)
        _retrieve(tasks)
    if isinstance(client, AIOKafkaProducer):
        _retrieve_failures(client)
        await client.client.close()
    else:
        await client._client.close()


def _runs_method_of(task: asyncio.Task[Any], parts: list[object]) -> bool:
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is not None and any(frame.f_locals.get("self") is part for part in parts)


def _retrieve_failures(producer: Any) -> None:
    """A failed producer sets its error on futures that nobody awaits, and asyncio would print each one."""
    for batches in producer._message_accumulator._batches.values():
        for batch in batches:
            _retrieve([batch.future, batch._drain_waiter])
    if producer._txn_manager and (waiter := producer._txn_manager.wait_for_transaction_end()):
        _retrieve([waiter])


def _retrieve(futures: list[Any]) -> None:
    for future in futures:
        if future.done() and not future.cancelled():
            future.exception()
