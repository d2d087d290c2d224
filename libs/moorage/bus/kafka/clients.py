"""Opens and closes aiokafka's clients in bounded time, and turns their failures into `Unavailable`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, KafkaError, OffsetOutOfRangeError

from moorage.bus.kafka.aiokafka_internals import abandon, parse_hosts
from moorage.bus.kafka.diagnosis import FAILURES, cause, diagnose
from moorage.bus.kafka.security import BadSecret, Security
from moorage.bus.port import LogReset
from moorage.model.errors import BadInput, Unavailable
from moorage.model.kafka import KafkaSettings

# In seconds. An outage shorter than PATIENCE raises no error.
PATIENCE = 30.0
CONNECT_TIMEOUT = 9.0
REQUEST_TIMEOUT = 5.0
CLOSE_TIMEOUT = 1.0


def _worth_logging(record: logging.LogRecord) -> bool:
    """False for asyncio's reports of Kafka errors that were never retrieved.

    A failed client copies its error to futures that nobody awaits, though the call that met the error has reported it.
    A log filter covers every event loop, even one that has closed by the time the futures are collected.
    """
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, KafkaError) and "exception was never retrieved" in record.getMessage())


logging.getLogger("asyncio").addFilter(_worth_logging)
# aiokafka logs every retry during an outage, ten times a second. The bus reports outages itself.
if logging.getLogger("aiokafka").level == logging.NOTSET:
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


class Tenant(NamedTuple):
    """The Kubernetes cluster that is about to use the topics, and which of its services."""

    # The uid of the cluster's kube-system namespace.
    uid: str
    services: tuple[str, ...]


class Cluster:
    """The brokers at HOST:PORT[,HOST:PORT]. `prefix` starts every topic, group and transactional id."""

    def __init__(self, servers: str, prefix: str, settings: KafkaSettings | None = None) -> None:
        try:
            self._hosts = parse_hosts(servers)
        except ValueError:
            raise BadInput(f"the Kafka address {servers!r} is not HOST:PORT[,HOST:PORT]") from None
        self.servers = servers
        self.prefix = prefix
        self.settings = settings or KafkaSettings()
        # If this is set, `prepare_topics` also checks the ACLs, and that the topics belong to this tenant.
        self.tenant: Tenant | None = None
        self.security = Security(self.settings)
        try:
            self.security.for_connection()
        except BadSecret as error:
            raise BadInput(str(error)) from None

    def unreachable(self, why: str) -> Unavailable:
        return Unavailable(f"cannot reach the Kafka broker at {self.servers}: {why}")

    @asynccontextmanager
    async def within(self, seconds: float) -> AsyncIterator[None]:
        """Raises `Unavailable` if the calls inside fail, or take longer."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except KafkaConnectionError:
            raise self.unreachable(await diagnose(self._hosts, self.security)) from None
        except FAILURES as error:
            raise self.unreachable(cause(error)) from None

    def admin(self) -> AbstractAsyncContextManager[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(**self._settings(REQUEST_TIMEOUT))
        return self._running(admin, admin.close, CONNECT_TIMEOUT)

    def producer(self, *, patient: bool = False, **settings: object) -> AbstractAsyncContextManager[AIOKafkaProducer]:
        """A `patient` one keeps its records for as long as a cluster takes to drop a frozen broker."""
        timeout = 3 * REQUEST_TIMEOUT if patient else REQUEST_TIMEOUT
        producer = AIOKafkaProducer(**self._settings(timeout), compression_type="lz4", **settings)
        return self._running(producer, producer.stop, PATIENCE)

    def consumer(self, partition: TopicPartition, **settings: object) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
        """Reads one partition without a group. Seek or pause before the next await."""
        consumer = AIOKafkaConsumer(**self._settings(REQUEST_TIMEOUT), enable_auto_commit=False, **settings)
        consumer.assign([partition])
        return self._running(consumer, consumer.stop, PATIENCE)

    def member(self, topic: str, **settings: object) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
        # The request to join a group is answered only when the rebalance ends.
        consumer = AIOKafkaConsumer(topic, **self._settings(3 * REQUEST_TIMEOUT), **settings)
        return self._running(consumer, consumer.stop, PATIENCE)

    def _settings(self, request_timeout: float) -> dict[str, object]:
        return {
            "bootstrap_servers": self.servers,
            "client_id": "moorage",
            "request_timeout_ms": int(request_timeout * 1000),
            **self.security.for_client(),
        }

    @asynccontextmanager
    async def _running(self, client: Any, stop: Callable[[], Awaitable[None]], seconds: float) -> AsyncIterator[Any]:
        try:
            async with self.within(seconds):
                await client.start()
            yield client
        finally:
            await asyncio.shield(_close(client, stop))


async def _close(client: Any, stop: Callable[[], Awaitable[None]]) -> None:
    stopping = asyncio.ensure_future(stop())
    await asyncio.wait([stopping], timeout=CLOSE_TIMEOUT)
    await abandon(client)
    with suppress(asyncio.CancelledError, *FAILURES):
        await stopping


class Poller:
    """Polls a consumer, and raises `Unavailable` if its fetches go unanswered. aiokafka would retry for ever."""

    def __init__(self, cluster: Cluster, consumer: AIOKafkaConsumer) -> None:
        self._cluster = cluster
        self._consumer = consumer
        self._answered: list[int | None] = []
        # Counts only time spent waiting, so that a pause of this process is not taken for the broker's.
        self._silence = 0.0

    async def next_records(self, seconds: float, limit: int, *, in_group: bool = False) -> Sequence[Any]:
        """Like `poll`, but turns aiokafka's errors into `Unavailable` or `LogReset`."""
        try:
            return await self.poll(seconds, limit)
        except OffsetOutOfRangeError:
            # Only the reader of `state` asks for this error. The others skip to the earliest offset.
            raise LogReset(f"the topic {self._cluster.prefix}state no longer has the offset that comes next") from None
        except FAILURES as error:
            # Outside a group a poll ends by itself, so a timeout means only that this process was paused.
            if isinstance(error, TimeoutError) and not in_group:
                return []
            raise self._cluster.unreachable(cause(error)) from None

    async def poll(self, seconds: float, limit: int, *partitions: TopicPartition) -> Sequence[Any]:
        """From these partitions, or from all if none is given."""
        consumer = self._consumer
        # A member of a group waits out a rebalance, whatever timeout it is given.
        async with asyncio.timeout(PATIENCE):
            fetched = await consumer.getmany(*partitions, timeout_ms=seconds * 1000, max_records=limit)
        if fetched:
            self._silence = 0.0
            return [message for messages in fetched.values() for message in messages]
        answered = [consumer.last_poll_timestamp(partition) for partition in consumer.assignment()]
        self._silence = self._silence + seconds if answered and answered == self._answered else 0.0
        self._answered = answered
        if self._silence > PATIENCE:
            raise self._cluster.unreachable(f"no fetch was answered for {PATIENCE:g} s")
        return []
