"""The Faust app: one agent on `audit`, and one table.

Totals, runs and marks share the table so that one transaction covers them all. A mark records how far a partition has
been counted. The group's offsets cannot serve for that, because Faust may commit an offset before its writes land, or
skip an event.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any, cast

import faust
from faust.types import TP

from moorage.accountant.billing import Books
from moorage.accountant.table import Partitions, Table, Tables
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.history import open_reader
from moorage.events.audit import decode_event
from moorage.events.usage import ACCOUNTANT_GROUP, USAGE_TABLE

# In seconds. The least that a broker allows by default.
_SESSION = 6.0
# A backlog is committed after this many events.
_COMMIT_EVERY = 5000


class _App(faust.App):
    def _create_directories(self) -> None:
        """Creates nothing, because the table is in memory and the file system may be read-only."""


class Counting:
    """Counts `audit` events into the table."""

    def __init__(self, cluster: Cluster, partitions: int, warn: Callable[[str], None]) -> None:
        self.results = Counter[str]()
        self._cluster = cluster
        self._warn = warn
        self._turn = asyncio.Lock()
        self._audit = cluster.prefix + "audit"
        self.app = app = _App(
            cluster.prefix + ACCOUNTANT_GROUP,
            broker=[f"kafka://{server}" for server in cluster.servers.split(",")],
            broker_client_id="moorage",
            broker_credentials=_credentials(cluster),
            broker_session_timeout=_SESSION,
            broker_heartbeat_interval=1.0,
            key_serializer="raw",
            value_serializer="raw",
            store="memory://",
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            topic_partitions=partitions,
            web_enabled=False,
            Table=Table,
            TableManager=Tables,
        )
        table = cast(Table, app.Table(USAGE_TABLE, key_type=bytes, value_type=bytes, partitions=partitions))
        self._partitions = Partitions(cluster, table, warn)
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        app.agent(app.topic(self._audit), name="count")(self._count)
        app.on_rebalance_complete.connect(self._take_over)

    @property
    def active(self) -> bool:
        return bool(self.app.rebalancing_count) and not self.app.rebalancing

    @property
    def lag(self) -> int:
        behind = (self._end(index) - books.mark.next_offset for index, books in self._partitions.books.items())
        return sum(max(events, 0) for events in behind)

    @property
    def replayed(self) -> int:
        return self._partitions.replayed

    async def rewind(self) -> None:
        """Seeks back to the marks. If the group's offsets are past them, uncounted events would never arrive."""
        for index, books in list(self._partitions.books.items()):
            if books.mark.next_offset < self._end(index):
                await self.app.consumer.seek(TP(self._audit, index), books.mark.next_offset)

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """Keeps counting and rebalancing apart, and stops both for good at an error."""
        async with self._turn:
            try:
                yield
            except Exception as error:
                # If the error escaped, Faust would acknowledge the event and go on. So report it, and block.
                self.failure.set_exception(error)
                await asyncio.Event().wait()

    async def _take_over(self, *_: object, **__: object) -> None:
        async with self._alone():
            await self._partitions.keep({each.partition for each in self.app.consumer.assignment()})

    async def _count(self, stream: Any) -> AsyncIterator[None]:
        async for event in stream.events():
            async with self._alone():
                await self._receive(event.message)
            yield None

    async def _receive(self, message: Any) -> None:
        index, offset = message.partition, message.offset
        if (books := self._partitions.books.get(index)) is None:
            # The event was fetched before its partition moved away.
            return
        if offset > books.mark.next_offset:
            await self._fetch_skipped(books, index, range(books.mark.next_offset, offset))
        self._apply(books, index, offset, message.value)
        if offset + 1 >= self._end(index) or offset % _COMMIT_EVERY == 0:
            # Commit before acknowledging a partition's last event, so that a crash redelivers it.
            await self._partitions.commit(index)

    async def _fetch_skipped(self, books: Books, index: int, offsets: range) -> None:
        async with open_reader(self._cluster, "audit") as reader:
            kept = (await reader.extents())[index]
            if books.mark.applied and kept.start > offsets.start:
                lost = f"{kept.start - offsets.start} events in partition {index} of {self._audit}"
                self._warn(f"{lost} expired before they were counted")
            async with aclosing(reader.read({index: range(max(kept.start, offsets.start), offsets.stop)})) as skipped:
                async for delivery in skipped:
                    for each in delivery.messages:
                        self._apply(books, index, each.offset, each.value)
                    await self._partitions.commit(index)

    def _apply(self, books: Books, index: int, offset: int, value: bytes | None) -> None:
        try:
            result = "counted" if books.count(offset, decode_event(value)) else "repeated"
        except ValueError as error:
            self._warn(f"skipped the record at offset {offset} in partition {index} of {self._audit}: {error}")
            books.pass_over(offset)
            result = "unreadable"
        self.results[result] += 1

    def _end(self, index: int) -> int:
        """0 if that is not known, as during a rebalance."""
        return (self.app.consumer.highwater(TP(self._audit, index)) or 0) if self.active else 0


def _credentials(cluster: Cluster) -> faust.SASLCredentials | faust.SSLCredentials | None:
    """The cluster's TLS and SASL settings, in the form that Faust takes."""
    security = cluster.security
    arguments = security.for_client()
    if security.sasl:
        return faust.SASLCredentials(
            username=arguments["sasl_plain_username"],
            password=arguments["sasl_plain_password"],
            ssl_context=arguments["ssl_context"],
            mechanism=security.sasl.mechanism,
        )
    return faust.SSLCredentials(arguments["ssl_context"]) if security.tls else None
