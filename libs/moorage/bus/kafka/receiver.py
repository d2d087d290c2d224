"""Receives batches from the work topics. Scorers share `requests` as a consumer group."""

import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition

from moorage.bus.kafka.clients import PATIENCE, Cluster, Poller
from moorage.bus.kafka.sender import Losses
from moorage.events.codec import check_format, decode_batch
from moorage.events.topics import GROUPS
from moorage.events.work import Batch, Topic

# A receiver starts this far back, so that it gets the work that was sent while it was starting.
LOOK_BACK_SECONDS = 5
POLL_RECORDS = 500


async def receive(cluster: Cluster, topic: Topic) -> AsyncGenerator[list[Batch]]:
    losses = Losses()
    async with _shared(cluster, topic) if topic == "requests" else _recent(cluster, topic) as consumer:
        poller = Poller(cluster, consumer)
        while True:
            batches = []
            for message in await poller.next_records(1.0, POLL_RECORDS, in_group=topic == "requests"):
                try:
                    check_format(message.headers)
                    batches.append(decode_batch(topic, message.value))
                except (ValueError, RecursionError) as error:
                    where = f"{message.topic}, partition {message.partition}, offset {message.offset}"
                    losses.report(f"skipped unreadable work on {where}: {str(error)!r}")
            if batches:
                yield batches


def _shared(cluster: Cluster, topic: Topic) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
    return cluster.member(
        cluster.prefix + topic,
        group_id=cluster.prefix + GROUPS["scorer"],
        # A new group takes what was sent before its first member joined.
        auto_offset_reset="earliest",
        auto_commit_interval_ms=1000,
        # This is the shortest timeout that brokers allow by default.
        session_timeout_ms=6000,
        # Members learn of a rebalance from their heartbeats.
        heartbeat_interval_ms=500,
    )


@asynccontextmanager
async def _recent(cluster: Cluster, topic: Topic) -> AsyncIterator[AIOKafkaConsumer]:
    partition = TopicPartition(cluster.prefix + topic, 0)
    since_ms = (time.time() - LOOK_BACK_SECONDS) * 1000
    async with cluster.consumer(partition, auto_offset_reset="earliest") as consumer:
        consumer.pause(partition)
        async with cluster.within(PATIENCE):
            # Ask for the end first, so that nothing sent between the two requests is missed.
            end = (await consumer.end_offsets([partition]))[partition]
            recent = (await consumer.offsets_for_times({partition: since_ms}))[partition]
        consumer.seek(partition, min(end, recent.offset) if recent else end)
        consumer.resume(partition)
        yield consumer
