"""Asks for the last offset of `state`. It uses its own connection, so a stuck reader cannot affect the answer."""

from collections.abc import AsyncGenerator

from aiokafka import TopicPartition

from moorage.bus.kafka.clients import REQUEST_TIMEOUT, Cluster


async def state_heads(cluster: Cluster) -> AsyncGenerator[int]:
    partition = TopicPartition(cluster.prefix + "state", 0)
    # Like the reader, this consumer stops short of an open transaction.
    async with cluster.consumer(partition, isolation_level="read_committed") as consumer:
        consumer.pause(partition)
        while True:
            async with cluster.within(REQUEST_TIMEOUT):
                ends = await consumer.end_offsets([partition])
            yield ends[partition] - 1
