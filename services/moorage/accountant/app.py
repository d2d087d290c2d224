"""The Faust app: one agent on `audit`, and one table.

Totals, runs and marks share the table so that one changelog keeps their writes in order. A mark records how far
a partition has been counted. The group's offsets cannot serve for that, because Faust may commit an offset before its
writes land, or skip an event.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing
from typing import Any, cast

import faust
from faust.tables import TableManager
from faust.types import TP, EventT

from moorage.accountant.billing import Books, foreign, partition_of
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.history import open_reader
from moorage.events.audit import decode_event
from moorage.events.usage import ACCOUNTANT_GROUP, USAGE_TABLE

# In seconds. The least that a broker allows by default.
SESSION = 6.0
# Events after which the mark is written, even if none of them was billed.
_MARK_EVERY = 5000


class _App(faust.App):
    def _create_directories(self) -> None:
        """Creates nothing, because the table is in memory and the file system may be read-only."""


class _Table(faust.Table[bytes, bytes]):
    """Tracks each write to the changelog until it is acknowledged, and skips rows that no accountant wrote."""

    unsettled: deque[tuple[float, asyncio.Future[Any]]]
    warn: Callable[[str], None]

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]]) -> None:
        own = []
        for event in batch:
            message = event.message
            if partition_of(message.key) == message.partition:
                own.append(event)
            else:
                self.warn(foreign(message.offset, message.partition, message.topic))
        super().apply_changelog_batch(own)

    def send_changelog(self, *args: Any, **kwargs: Any) -> Any:
        write = super().send_changelog(*args, **kwargs)
        self.unsettled.append((time.time(), write))
        return write


class Counting:
    """Counts `audit` events into the table.

    `check` is called before each event. It must not return if another replica may have taken over the partition.
    """

    def __init__(
        self, cluster: Cluster, partitions: int, check: Callable[[], None], warn: Callable[[str], None]
    ) -> None:
        self.results = Counter[str]()
        self._cluster = cluster
        self._check = check
        self._warn = warn
        self._books: dict[int, Books] = {}
        self._audit = cluster.prefix + "audit"
        self.app = app = _App(
            cluster.prefix + ACCOUNTANT_GROUP,
            broker=[f"kafka://{server}" for server in cluster.servers.split(",")],
            broker_client_id="moorage",
            broker_credentials=_credentials(cluster),
            broker_session_timeout=SESSION,
            broker_heartbeat_interval=1.0,
            key_serializer="raw",
            value_serializer="raw",
            store="memory://",
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            topic_partitions=partitions,
            web_enabled=False,
            Table=_Table,
        )
        self._table = cast(_Table, app.Table(USAGE_TABLE, key_type=bytes, value_type=bytes, partitions=partitions))
        self._table.unsettled = self.unsettled = deque[tuple[float, asyncio.Future[Any]]]()
        self._table.warn = warn
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        app.agent(app.topic(self._audit), name="count")(self._count)
        app.on_partitions_revoked.connect(self._hand_over)
        app.on_rebalance_complete.connect(self._take_over)

    @property
    def active(self) -> bool:
        return bool(self.app.rebalancing_count) and not self.app.rebalancing

    @property
    def lag(self) -> int:
        ends = {index: self._end(index) for index in self._books} if self.active else {}
        return sum(max(end - self._books[index].mark.next_offset, 0) for index, end in ends.items())

    @property
    def recovered(self) -> int:
        """A number that keeps changing while Faust replays the changelog, and so shows progress."""
        return sum(filter(None, cast(TableManager, self.app.tables).recovery.active_offsets.values()))

    async def rewind(self) -> None:
        """Seeks back to the marks. If the group's offsets are past them, uncounted events would never arrive."""
        for index, books in list(self._books.items()):
            if self.active and books.mark.next_offset < self._end(index):
                await self.app.consumer.seek(TP(self._audit, index), books.mark.next_offset)

    def drop_settled(self) -> None:
        """Raises the error of a write that failed."""
        while self.unsettled and self.unsettled[0][1].done():
            self.unsettled.popleft()[1].result()

    async def _count(self, stream: Any) -> AsyncIterator[None]:
        async for event in stream.events():
            try:
                await self._receive(event.message)
            except Exception as error:
                # If the error escaped, Faust would acknowledge the event and go on. So report it, and block.
                self.failure.set_exception(error)
                await asyncio.Event().wait()
            yield None

    async def _receive(self, message: Any) -> None:
        index, offset = message.partition, message.offset
        books = self._books.get(index) or self._books.setdefault(index, Books(self._table, index))
        if offset > books.mark.next_offset:
            await self._fetch_skipped(books, index, range(books.mark.next_offset, offset))
        self._apply(books, index, offset, message.value)
        if offset + 1 >= self._end(index) or offset % _MARK_EVERY == 0:
            # Wait for the writes before acknowledging a partition's last event, so that a crash redelivers it.
            books.write_mark()
            await self._settle()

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

    def _apply(self, books: Books, index: int, offset: int, value: bytes | None) -> None:
        self._check()
        self.drop_settled()
        try:
            result = "counted" if books.count(offset, decode_event(value)) else "repeated"
        except ValueError as error:
            self._warn(f"skipped the record at offset {offset} in partition {index} of {self._audit}: {error}")
            books.pass_over(offset)
            result = "unreadable"
        self.results[result] += 1

    def _end(self, index: int) -> int:
        return self.app.consumer.highwater(TP(self._audit, index)) or 0

    async def _settle(self) -> None:
        if self.unsettled:
            await asyncio.wait([write for _, write in self.unsettled])
        self.drop_settled()

    async def _hand_over(self, *_: object, **__: object) -> None:
        """Waits for every write, so that the partitions' next owner finds them. Faust's own flush gives up too soon."""
        await self._settle()
        self._books.clear()

    async def _take_over(self, *_: object, **__: object) -> None:
        """Drops the rows of partitions that have moved away. Faust keeps them, and they would be stale on a return."""
        own = {partition.partition for partition in self.app.consumer.assignment()}
        rows = self._table.data
        for key in [key for key in rows if partition_of(key) not in own]:
            del rows[key]
        self._books = {index: Books(self._table, index) for index in own}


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
