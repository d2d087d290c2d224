"""Follows `audit` and the accountant's changelog into the database, and reads from it."""

import asyncio
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import aclosing
from datetime import date
from typing import TypeVar

from moorage.accountant.whole_changes import WholeChanges
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.history import Message, open_reader
from moorage.console.history.spending import Spending, Sum, WorkloadBooks, needs_workloads
from moorage.console.history.timelines import Moment, Timelines
from moorage.events import audit
from moorage.events.topics import LAYOUTS
from moorage.events.usage import CHANGELOG_TOPIC, Mark
from moorage.model.errors import Unavailable
from moorage.model.prices import DAY

logger = logging.getLogger(__name__)

T = TypeVar("T")

# In milliseconds. Events are kept for as long as Kafka keeps them by default.
_KEPT = int(LAYOUTS["audit"].settings["retention.ms"])
_BEHIND = 60_000
_PAUSE_SECONDS = 2.0
# Questions get their turn between slices of this many records.
_SLICE = 200
_MOST_KEYS = 100


class Archive:
    def __init__(self) -> None:
        # It rises with each change.
        self.version = 0
        # Every namespace that an event has named.
        self.namespaces: set[str] = set()
        # With no name, the database is a file that is deleted when the process ends. Nothing need be committed.
        database = sqlite3.connect("", check_same_thread=False)
        database.execute("PRAGMA journal_mode = OFF")
        self._timelines = Timelines(database)
        self._totals, self._by_workload = Spending(database, "totals"), Spending(database, "by_workload")
        self._books = WorkloadBooks(database, self._by_workload)
        self._turn = asyncio.Lock()
        # By topic and partition, the offset to read next.
        self._next: dict[str, dict[int, int]] = {"audit": {}, CHANGELOG_TOPIC: {}}
        self._troubles = dict.fromkeys(self._next, "history is still being read, so some of it is missing here")
        # The times of the first event, of the last that is billed, and of the last that the accountant has counted.
        self._first_at = self._billed_at = self._counted_at = 0
        self._forgotten_before = 0

    def notes(self, by: Sequence[str] | None = None, first: date = date.max) -> list[str]:
        """What a reader should know of a timeline, or of usage in this grouping from this day."""
        if by is not None and not needs_workloads(by):
            is_behind = self._billed_at > self._counted_at and time.time() * 1000 > self._billed_at + _BEHIND
            is_behind |= 0 < self._counted_at < self._billed_at - _BEHIND
            behind = "the accountant is behind, so recent usage is missing here" if is_behind else ""
            return list(filter(None, [self._troubles[CHANGELOG_TOPIC] or behind]))
        since = audit.from_milliseconds(max(self._first_at, self._forgotten_before)).date()
        lost = f"usage by workload and by label is known only from {since}" if first < since else ""
        return list(filter(None, [self._troubles["audit"], lost]))

    def label_keys(self, namespace: str | None) -> list[str]:
        """The commonest first."""
        known = self._timelines.label_keys
        counts = Counter(key for name, keys in known.items() if namespace in (None, name) for key in sorted(keys))
        return [key for key, _ in counts.most_common(_MOST_KEYS)]

    async def timeline(self, namespace: str, kind: str, name: str, uid: str | None) -> list[Moment]:
        return await self._in_turn(lambda: self._timelines.of(namespace, kind, name, uid))

    async def sums(self, namespace: str | None, by: Sequence[str], first: date, last: date, now: int) -> list[Sum]:
        spending = self._by_workload if needs_workloads(by) else self._totals
        return await self._in_turn(lambda: spending.sums(namespace, by, first, last, now))

    async def follow(self, cluster: Cluster) -> None:
        changes = WholeChanges(cluster.prefix + CHANGELOG_TOPIC, logger.debug)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow(cluster, "audit", self.add_events))
            tasks.create_task(self._follow(cluster, CHANGELOG_TOPIC, lambda page: self.add_totals(changes, page)))

    def add_events(self, messages: Sequence[Message]) -> None:
        for partition, offset, _, value in messages:
            try:
                event = audit.decode_event(value)
                if not self._books.count(partition, offset, event):
                    continue
            except ValueError:
                # The accountant skips the same records, and reports them.
                continue
            self._timelines.add(event)
            at, data = audit.milliseconds(event.time), event.data
            self._first_at = min(self._first_at or at, at)
            if isinstance(event, audit.Admitted | audit.Released):
                self._billed_at = max(self._billed_at, at)
            if isinstance(data, audit.About):
                self.namespaces.add(data.workload.namespace)
            if isinstance(data, audit.Eviction) and data.by:
                self.namespaces.add(data.by.namespace)
            if (before := (at - _KEPT) // DAY * DAY) > max(self._forgotten_before, self._first_at):
                self._forgotten_before = before
                self._timelines.forget(before / 1000)
                self._books.forget(before)

    def add_totals(self, changes: WholeChanges, messages: Sequence[Message]) -> None:
        for key, row in changes.take(messages).items():
            self._totals.put(key, row)
            if isinstance(row, Mark):
                self._counted_at = max(self._counted_at, row.at)

    async def _follow(self, cluster: Cluster, topic: str, add: Callable[[Sequence[Message]], None]) -> None:
        while True:
            try:
                await self._read(cluster, topic, add)
            except Unavailable as error:
                self.set_trouble(topic, "Kafka cannot be read, so recent history is missing here")
                logger.warning("%s; the console will try again", error)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _read(self, cluster: Cluster, topic: str, add: Callable[[Sequence[Message]], None]) -> None:
        position = self._next[topic]
        async with open_reader(cluster, topic, committed=topic == CHANGELOG_TOPIC) as reader:
            extents = await reader.extents()
            for index, extent in extents.items():
                if extent.start <= position.get(index, -1) <= extent.stop:
                    extents[index] = range(position[index], extent.stop)
            async with aclosing(reader.read(extents, follow=True)) as deliveries:
                async for messages, unfinished in deliveries:
                    for start in range(0, len(messages), _SLICE):
                        async with self._turn:
                            add(page := messages[start : start + _SLICE])
                        position |= {each.partition: each.offset + 1 for each in page}
                        self.version += 1
                        await asyncio.sleep(0)
                    if not unfinished:
                        self.set_trouble(topic, "")

    def set_trouble(self, topic: str, trouble: str) -> None:
        """Says why the topic has not been read to its end, or with "" that it has."""
        self.version += self._troubles[topic] != trouble
        self._troubles[topic] = trouble

    async def _in_turn(self, ask: Callable[[], T]) -> T:
        """SQLite lets go of the interpreter while it works, so in a thread a long sum holds up no other page."""
        async with self._turn:
            return await asyncio.to_thread(ask)
