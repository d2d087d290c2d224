"""Implements the `Bus` protocol on Kafka."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager

from moorage.bus.kafka.clients import Cluster
from moorage.bus.kafka.head import state_heads
from moorage.bus.kafka.reader import read_state
from moorage.bus.kafka.receiver import receive
from moorage.bus.kafka.sender import Sender, open_sender
from moorage.bus.kafka.topics import prepare_topics
from moorage.bus.kafka.writer import open_writer
from moorage.bus.port import Page, StateWriter
from moorage.events.records import Writer
from moorage.events.work import Batch, Topic


class KafkaBus:
    private = False

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._senders: list[Sender] = []
        # The offset that this bus's latest reader of `state` has reached.
        self._reached = -1

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        partitions = await prepare_topics(self._cluster)
        async with open_sender(self._cluster, partitions["requests"]) as sender:
            # Services in one process may share the bus, and each connects for itself.
            self._senders.append(sender)
            try:
                yield
            finally:
                self._senders.remove(sender)

    async def read_state(self) -> AsyncGenerator[Page]:
        async with aclosing(read_state(self._cluster)) as pages:
            async for page in pages:
                self._reached = page.reached
                yield page

    def state_heads(self) -> AsyncGenerator[int]:
        return state_heads(self._cluster)

    def writer(self, name: Writer, epoch: str) -> AbstractAsyncContextManager[StateWriter]:
        return open_writer(self._cluster, name, epoch, lambda: self._reached)

    async def send(self, topic: Topic, batch: Batch) -> None:
        self._senders[-1].send(topic, batch)

    def receive(self, topic: Topic) -> AsyncGenerator[list[Batch]]:
        return receive(self._cluster, topic)
