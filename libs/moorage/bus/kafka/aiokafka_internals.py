"""Every use of aiokafka's private parts: patches to it, and the requests that its public API cannot make.

Importing this module checks aiokafka's version and applies the patches. To move to another version, compare each use
here with that version's source, then change `WRITTEN_FOR` and the pin in pyproject.toml.
"""

# The version is checked before the other imports, since in another version they may fail with no explanation.
# ruff: noqa: E402

import aiokafka

WRITTEN_FOR = "0.14"

if not aiokafka.__version__.startswith(f"{WRITTEN_FOR}."):
    raise ImportError(
        f"Moorage uses private parts of aiokafka {WRITTEN_FOR}, but {aiokafka.__version__} is installed: "
        f"run `pip install 'aiokafka=={WRITTEN_FOR}.*'`"
    )

import asyncio
import logging
import random
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import AIOKafkaConnection, CloseReason, collect_hosts, create_conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import (
    KafkaConnectionError,
    KafkaError,
    LeaderNotAvailableError,
    OffsetOutOfRangeError,
    UnknownTopicOrPartitionError,
    for_code,
)
from aiokafka.producer.message_accumulator import BatchBuilder, MessageBatch
from aiokafka.protocol.admin import SaslHandShakeRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from moorage.bus.kafka.hedging import first_answer
from moorage.bus.kafka.security import Security

# In seconds.
PROBE_TIMEOUT = 3.0
_FETCH_BYTES = 2**20
# Kafka's numbers for the kinds of coordinator.
_COORDINATORS = {"Group": 0, "TransactionalId": 1}
# In seconds. An answer is overdue after longer than any idle fetch takes. A client looks for such answers at the
# first interval, and at the second while there is one.
_OVERDUE = 2.0
_CALM_INTERVAL, _ALERT_INTERVAL = 1.0, 0.2
# Stands in for a node's id, in a request that any broker can answer.
_ANY_BROKER = "any"
_CONNECTION_SETTINGS = (
    *("client_id", "request_timeout_ms", "security_protocol", "ssl_context"),
    *("sasl_mechanism", "sasl_plain_username", "sasl_plain_password"),
)


# Patches.


class _Client(AIOKafkaClient):  # type: ignore[misc]
    """The client inside every consumer, producer and admin client, changed so that a frozen broker holds up little.

    Such a broker accepts connections and answers nothing. The original waits out a timeout each time that it picks
    that broker, and opens no other connection meanwhile. This one differs in three ways.

    - A question that any broker can answer goes to another as well if the first is slow.
    - Connections are opened side by side.
    - While a broker owes an answer, the client keeps asking the others for metadata. Once the cluster has dropped that
      broker, all that waits for it fails, and aiokafka tries again with the new leaders and coordinators.
    """

    _sync_task: asyncio.Task[None] | None

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # By node and group, as `_conns` is.
        self._opening: dict[tuple[object, int], asyncio.Task[AIOKafkaConnection | None]] = {}
        self._watching: asyncio.Task[None] | None = None

    async def bootstrap(self) -> None:
        async def metadata_from(host: tuple[str, int]) -> Any:
            connection = await self._connect(*host)
            try:
                return await connection.send(MetadataRequest([]))
            finally:
                connection.close()

        hosts = [(host, port) for host, port, _ in self.hosts]
        try:
            # One name may stand for several brokers, so a second connection to it may reach another.
            metadata = await first_answer(metadata_from, hosts * 2)
        except (OSError, KafkaError) as error:
            raise KafkaConnectionError(f"Unable to bootstrap from {hosts}") from error
        if not metadata.brokers:
            raise KafkaConnectionError(f"{hosts} know of no broker yet")
        self.cluster.update_metadata(metadata)
        if self._sync_task is None:
            self._sync_task = asyncio.create_task(self._md_synchronizer())
            self._watching = asyncio.create_task(self._watch_brokers())

    async def close(self) -> None:
        tasks = [task for task in (self._sync_task, self._watching, *self._opening.values()) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await super().close()

    def get_random_node(self) -> str:
        return _ANY_BROKER

    async def send(self, node_id: object, request: Request, *, group: int = ConnectionGroup.DEFAULT) -> Any:
        if node_id != _ANY_BROKER:
            return await super().send(node_id, request, group=group)
        # The best to ask is one that owes no answer, and to which a connection is open.
        owing, nodes = {node for node, _ in self._awaited()}, [broker.nodeId for broker in self.cluster.brokers()]
        nodes.sort(key=lambda node: (node in owing, (node, group) not in self._conns, random.random()))
        return await first_answer(partial(super().send, request=request, group=group), nodes)

    async def _metadata_update(self, cluster_metadata: Any, topics: set[str] | None) -> bool:
        # Most brokers would otherwise recreate a deleted `state`, uncompacted, as soon as a client asked about it.
        request = MetadataRequest(list(topics) if topics else None, allow_auto_topic_creation=False)
        try:
            metadata = await self.send(_ANY_BROKER, request)
        except KafkaError:
            return False
        cluster_metadata.update_metadata(metadata)
        return bool(metadata.brokers)

    async def _get_conn(self, node_id: object, *, group: int = ConnectionGroup.DEFAULT) -> AIOKafkaConnection | None:
        key = node_id, group
        if key in self._conns and self._conns[key].connected():
            return self._conns[key]
        if key not in self._opening:
            self._opening[key] = asyncio.create_task(self._open(key))
            self._opening[key].add_done_callback(lambda _: self._opening.pop(key))
        await asyncio.wait([opening := self._opening[key]])
        return None if opening.cancelled() else opening.result()

    async def _open(self, key: tuple[object, int]) -> AIOKafkaConnection | None:
        with suppress(OSError, KafkaError):
            if broker := self.cluster.broker_metadata(key[0]):
                self._conns[key] = await self._connect(broker.host, broker.port, on_close=self._on_connection_closed)
                return self._conns[key]
        self.force_metadata_update()
        return None

    async def _connect(self, host: str, port: int, **arguments: Any) -> AIOKafkaConnection:
        for name in _CONNECTION_SETTINGS:
            arguments[name] = getattr(self, f"_{name}")
        # `Security.for_client` passes itself in place of what is in the TLS and SASL files, which are read anew here.
        if isinstance(security := self._ssl_context or self._sasl_plain_password, Security):
            arguments |= security.for_connection()
        return await create_conn(host, port, max_idle_ms=self._connections_max_idle_ms, **arguments)

    def _awaited(self) -> list[tuple[object, asyncio.Future[Any]]]:
        """Each connection that is being opened and each request that is unanswered, with its node."""
        requests = [(node, sent[-1]) for (node, _), each in self._conns.items() for sent in each._requests]
        return [*requests, *((node, task) for (node, _), task in self._opening.items())]

    async def _watch_brokers(self) -> None:
        since: dict[asyncio.Future[Any], float] = {}
        overdue = False
        while True:
            await asyncio.sleep(_ALERT_INTERVAL if overdue else _CALM_INTERVAL)
            now = self._loop.time()
            since = {each: since.get(each, now) for _, each in self._awaited() if not each.done()}
            if overdue := len(self.cluster.brokers()) > 1 and any(now - at >= _OVERDUE for at in since.values()):
                await self.force_metadata_update()
            for (node, _), connection in list(self._conns.items()):
                if not self.cluster.broker_metadata(node):
                    connection.close(CloseReason.CONNECTION_BROKEN)
            for (node, _), opening in self._opening.items():
                if not self.cluster.broker_metadata(node):
                    opening.cancel()


def _contains_abort_marker(_: object, batch: Any) -> bool:
    """Compaction can leave a marker's batch empty. The original raises there, so no replay would get past it."""
    record = next(batch, None)
    return record is not None and ControlRecord.parse(record.key) == ABORT_MARKER


for module in (aiokafka.admin.client, aiokafka.consumer.consumer, aiokafka.producer.producer):
    module.AIOKafkaClient = _Client
PartitionRecords._contains_abort_marker = _contains_abort_marker
# At DEBUG this logger prints each request, and with SASL PLAIN one of them holds the password.
logging.getLogger("aiokafka.conn").addFilter(lambda record: record.levelno > logging.DEBUG)


# Clients and connections.


def parse_hosts(servers: str) -> list[tuple[str, int]]:
    """Splits HOST:PORT[,HOST:PORT] as aiokafka's clients do. Raises ValueError if an address is malformed."""
    hosts = [(host, port) for host, port, _ in collect_hosts(servers, randomize=False)]
    if not all(host and 0 < port < 2**16 for host, port in hosts):
        raise ValueError(servers)
    return hosts


async def abandon(client: Any) -> None:
    """Cancels a client's tasks and closes its connections. While the broker is down, its own `stop` never returns."""
    parts = [client, _inside(client)]
    parts += (part for part in vars(client).values() if type(part).__module__.startswith("aiokafka."))
    # A client keeps no list of its tasks, but each runs a method of one of its parts. Some survive a cancellation.
    while tasks := [task for task in asyncio.all_tasks() if _runs_method_of(task, parts)]:
        for task in tasks:
            task.cancel()
        # Gathering retrieves the tasks' errors, so that asyncio does not log them.
        await asyncio.wait([asyncio.gather(*tasks, return_exceptions=True)], timeout=0.05)
    await _inside(client).close()


def _inside(client: Any) -> Any:
    return client.client if isinstance(client, AIOKafkaProducer) else client._client


def _runs_method_of(task: asyncio.Task[Any], parts: list[object]) -> bool:
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is not None and any(frame.f_locals.get("self") is part for part in parts)


async def probe_metadata(host: str, port: int, **arguments: Any) -> None:
    """Makes one request on a new connection, and raises the error that a client would hide."""
    await _probe(host, port, MetadataRequest([]), arguments)


async def probe_mechanisms(host: str, port: int, **arguments: Any) -> list[str]:
    """The SASL mechanisms that a port offers."""
    return sorted((await _probe(host, port, SaslHandShakeRequest(""), arguments)).enabled_mechanisms)


async def _probe(host: str, port: int, request: Request, arguments: dict[str, Any]) -> Any:
    broker = await create_conn(host, port, client_id="moorage", request_timeout_ms=PROBE_TIMEOUT * 1000, **arguments)
    try:
        return await broker.send(request)
    finally:
        broker.close()


# Requests.


async def coordinator_error(admin: AIOKafkaAdminClient, kind: str, name: str) -> int:
    """The broker's error code when it is asked who coordinates a Group or a TransactionalId."""
    return int((await admin._send_request(FindCoordinatorRequest(name, _COORDINATORS[kind]))).error_code)


def plain_batch(producer: AIOKafkaProducer) -> BatchBuilder:
    """A batch that is in no transaction, though the producer has a transactional id."""
    return BatchBuilder(producer._message_accumulator._batch_size, producer._message_accumulator._compression_type)


async def send_plain(producer: AIOKafkaProducer, batch: BatchBuilder, partition: TopicPartition) -> int:
    """Sends a `plain_batch` under the producer's id, epoch and sequence numbers. Returns its first offset."""
    accumulator = producer._message_accumulator
    if accumulator._exception:
        raise accumulator._exception
    queued = MessageBatch(partition, batch, accumulator._batch_ttl, 0)
    accumulator._batches[partition].append(queued)
    if not accumulator._waiter_future.done():
        accumulator._waiter_future.set_result(None)
    return int((await asyncio.shield(queued.future)).offset)


def producer_epoch(producer: AIOKafkaProducer) -> int:
    return int(producer._txn_manager.producer_epoch)


async def fetch_batches(client: AIOKafkaConsumer | AIOKafkaProducer, partition: TopicPartition, offset: int) -> bytes:
    """The raw record batches from `offset` on, with the headers that a consumer hides. Empty if it is out of range."""
    leader = _inside(client).cluster.leader_for_partition(partition)
    if leader is None or leader < 0:
        raise LeaderNotAvailableError(partition.topic)
    request = FetchRequest(0, 1, _FETCH_BYTES, 0, [(partition.topic, [(0, offset, _FETCH_BYTES)])])
    [(_, [(_, error, *_, data)])] = (await _inside(client).send(leader, request)).topics
    if error and error != OffsetOutOfRangeError.errno:
        raise for_code(error)(partition.topic)
    return bytes(data or b"")


async def fetch_records(producer: AIOKafkaProducer, partition: TopicPartition, offsets: range) -> list[Any]:
    """The records at these offsets, read on a producer's own connection. Raises if the broker lacks some."""
    records: list[Any] = []
    start = offsets.start
    while start < offsets.stop:
        batches = MemoryRecords(await fetch_batches(producer, partition, start))
        if not batches.has_next():
            raise OffsetOutOfRangeError({partition: start})
        while batches.has_next():
            batch = batches.next_batch()
            records += (record for record in batch if record.offset in offsets)
            start = batch.next_offset
    return records


async def topic_setting(admin: AIOKafkaAdminClient, topic: str, name: str) -> str:
    while True:
        [answer] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {name: None})])
        [(error, message, _, _, entries)] = answer.resources
        if not error:
            return str(entries[0][1])
        if error != UnknownTopicOrPartitionError.errno:
            raise for_code(error)(f"{topic}: {message}")
        # Not every broker has heard of a new topic yet.
        await asyncio.sleep(0.05)


# Version 10 of the Metadata request (Kafka 2.8), which is the first to give a topic's id. aiokafka stops short of it.

_TEXT = CompactString("utf-8")
_ID = ("id", Schema(("high", Int64), ("low", Int64)))
_TAGS = ("tags", TaggedFields)
_PARTITIONS = CompactArray(
    ("error", Int16),
    ("index", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", CompactArray(Int32)),
    ("in_sync", CompactArray(Int32)),
    ("offline", CompactArray(Int32)),
    _TAGS,
)
_TOPICS = CompactArray(
    ("error", Int16),
    ("name", _TEXT),
    _ID,
    ("internal", Boolean),
    ("partitions", _PARTITIONS),
    ("operations", Int32),
    _TAGS,
)


class _Answer(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster", _TEXT),
        ("controller", Int32),
        ("topics", _TOPICS),
        ("operations", Int32),
        _TAGS,
    )


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(_ID, ("name", _TEXT), _TAGS)),
        ("create", Boolean),
        ("with_cluster_operations", Boolean),
        ("with_topic_operations", Boolean),
        _TAGS,
    )


class _Request(Request[_Question]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, question: type[_Question]) -> _Question:
        return question([((0, 0), self._topic, {})], False, False, True, {})


class Topic(NamedTuple):
    # Tells the topic from one that was deleted and created again under the same name.
    id: str
    partitions: int
    # A bit for each operation that the ACLs allow this client.
    operations: int


async def describe(admin: AIOKafkaAdminClient, topic: str) -> Topic | None:
    """Returns None if there is no such topic."""
    answer = await admin._send_request(_Request(topic))
    [(error, _, id, _, partitions, operations, _)] = answer.topics
    if error == UnknownTopicOrPartitionError.errno:
        return None
    if error:
        raise for_code(error)(topic)
    return Topic("".join(f"{half % 2**64:016x}" for half in id), len(partitions), operations)
