"""Mends aiokafka 0.14 where it has no setting. Go over each of these when the pin moves."""

import asyncio
import logging
from functools import partial
from typing import Any

import aiokafka.client
from aiokafka import AIOKafkaProducer
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord


def apply() -> None:
    # It logs every retry of an outage, ten times a second. The bus reports what matters itself.
    logger = logging.getLogger("aiokafka")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").addFilter(_is_news)
    # Most brokers would otherwise make a deleted `state` again, uncompacted, as soon as a client asked after it.
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
    PartitionRecords._contains_abort_marker = _contains_abort_marker


def _is_news(record: logging.LogRecord) -> bool:
    """A failed client copies its error to futures that nobody awaits, and asyncio logs each whenever it is collected.

    The call that met the error has reported it. Filtering the log covers every loop, even one that has closed.
    """
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, KafkaError) and "exception was never retrieved" in record.getMessage())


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
        # Gathering takes their errors, which say only that they were cut short.
        await asyncio.wait([asyncio.gather(*tasks, return_exceptions=True)], timeout=0.05)
    await (client.client if isinstance(client, AIOKafkaProducer) else client._client).close()


def _runs_method_of(task: asyncio.Task[Any], parts: list[object]) -> bool:
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is not None and any(frame.f_locals.get("self") is part for part in parts)
