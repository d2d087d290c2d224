"""Reads `audit`, and what the auditor and the accountant keep. It joins no group and creates nothing."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from moorage.bus.kafka.aiokafka_internals import Topic, describe
from moorage.bus.kafka.clients import CONNECT_TIMEOUT, PATIENCE, Cluster, Poller
from moorage.bus.port import UnreadableRecord
from moorage.events.usage import POSITION_TOPIC, Position
from moorage.model.errors import Unavailable

_PAGE_RECORDS = 2000
# In seconds.
_WAIT = 0.25


class Message(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Delivery(NamedTuple):
    # The messages of each partition are in order.
    messages: list[Message]
    # The partitions that have not yet been read to the end of their extent.
    unfinished: frozenset[int]


async def find(cluster: Cluster, admin: AIOKafkaAdminClient, name: str) -> Topic:
    """Describes a topic, or raises `Unavailable` if it is missing. `name` is without the prefix."""
    async with cluster.within(CONNECT_TIMEOUT):
        found = await describe(admin, cluster.prefix + name)
    if found is None:
        raise Unavailable(
            f"there is no topic {cluster.prefix}{name} on the Kafka broker at {cluster.servers}: "
            "Moorage has not run on it, or --config must give its topicPrefix"
        )
    return found


class Reader:
    """Reads chosen ranges of offsets from the partitions of one topic."""

    def __init__(self, cluster: Cluster, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        self._cluster = cluster
        self._consumer = consumer
        self._partitions = partitions

    async def extents(self, since: float | None = None) -> dict[int, range]:
        """Each partition's range of offsets. With `since`, a range starts at the first record of that time or later."""
        consumer, partitions = self._consumer, self._partitions
        async with self._cluster.within(PATIENCE):
            starts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
            if since is not None:
                found = await consumer.offsets_for_times(dict.fromkeys(partitions, max(int(since * 1000), 0)))
                starts = {each: found[each].offset if found[each] else ends[each] for each in partitions}
        return {each.partition: range(min(starts[each], ends[each]), ends[each]) for each in partitions}

    async def read(
        self, extents: Mapping[int, range], *, follow: bool = False, reached: Callable[[int], str] | None = None
    ) -> AsyncGenerator[Delivery]:
        """Reads the extents, skipping expired offsets. With `follow`, it reads on past their ends for ever.

        A caller that merges the partitions says how far each has `reached`, and is given only those that are furthest
        behind. Whatever it got of the others it would have to keep until these had caught up.
        """
        consumer, poller = self._consumer, Poller(self._cluster, self._consumer)
        consumer.pause(*self._partitions)
        for index, extent in extents.items():
            if extent or follow:
                consumer.seek(self._partitions[index], extent.start)
                consumer.resume(self._partitions[index])
        unfinished = {index for index, extent in extents.items() if extent}
        while unfinished or follow:
            behind: list[TopicPartition] = []
            if reached and unfinished:
                least = min(map(reached, unfinished))
                behind = [self._partitions[index] for index in unfinished if reached(index) == least]
            async with self._cluster.within(2 * PATIENCE):
                fetched = await poller.poll(_WAIT, _PAGE_RECORDS, *behind)
                for index in list(unfinished):
                    if await consumer.position(self._partitions[index]) >= extents[index].stop:
                        unfinished.remove(index)
            wanted = (each for each in fetched if follow or each.offset < extents[each.partition].stop)
            messages = [Message(each.partition, each.offset, each.key, each.value) for each in wanted]
            yield Delivery(messages, frozenset(unfinished))


@asynccontextmanager
async def open_reader(cluster: Cluster, name: str, *, committed: bool = False) -> AsyncIterator[Reader]:
    """With `committed` it skips aborted transactions, and its extents end where the first open one begins."""
    async with cluster.admin() as admin:
        count = (await find(cluster, admin, name)).partitions
    partitions = [TopicPartition(cluster.prefix + name, index) for index in range(count)]
    settings = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": int(_WAIT * 1000)}
    isolation = "read_committed" if committed else "read_uncommitted"
    async with cluster.consumer(partitions[0], isolation_level=isolation, **settings) as consumer:
        consumer.assign(partitions)
        consumer.pause(*partitions)
        yield Reader(cluster, consumer, partitions)


async def extents_of(cluster: Cluster, name: str) -> dict[int, range]:
    async with open_reader(cluster, name) as reader:
        return await reader.extents()


async def saved_position(cluster: Cluster) -> Position | None:
    value = None
    async with open_reader(cluster, POSITION_TOPIC) as reader:
        last = (await reader.extents())[0][-1:]
        async with aclosing(reader.read({0: last})) as deliveries:
            async for delivery in deliveries:
                for message in delivery.messages:
                    value = message.value
    try:
        return msgspec.json.decode(value, type=Position) if value else None
    except msgspec.DecodeError as error:
        raise UnreadableRecord(
            f"cannot read {cluster.prefix}{POSITION_TOPIC} at offset {last[0]}: {error}. If a newer Moorage wrote it, "
            "upgrade this one. Otherwise delete that topic: the auditor then publishes a gap, and goes on"
        ) from None
