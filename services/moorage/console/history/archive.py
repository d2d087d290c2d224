"""Follows `audit` and the accountant's changelog into the database, and reads from it."""

import asyncio
import logging
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from datetime import date

import msgspec

from moorage.accountant.whole_changes import WholeChanges
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.history import Message, open_reader
from moorage.console.history.spending import Spending, Sum, WorkloadBooks, needs_workloads
from moorage.console.history.timelines import Moment, Timelines
from moorage.events import audit
from moorage.events.topics import LAYOUTS
from moorage.events.usage import CHANGELOG_TOPIC, POSITION_TOPIC, Position
from moorage.model.errors import Unavailable
from moorage.model.prices import DAY

logger = logging.getLogger(__name__)

# In milliseconds. Events are kept for as long as Kafka keeps them by default.
_KEPT = int(LAYOUTS["audit"].settings["retention.ms"])
_PAUSE_SECONDS = 2.0
# Questions get their turn between slices of this many records.
_SLICE = 200
_MOST_KEYS = 100


class Archive:
    def __init__(self) -> None:
        # It rises with each change.
        self.version = 0
        # The offset of `state` that the auditor has reached.
        self.audited = -1
        # Every namespace that an event has named.
        self.namespaces: set[str] = set()
        # With no name, the database is a file that is deleted when the process ends. Nothing need be committed.
        database = sqlite3.connect("", check_same_thread=False)
        database.execute("PRAGMA journal_mode = OFF")
        self._timelines = Timelines(database)
        self._totals, self._by_workload = Spending(database, "totals"), Spending(database, "by_workload")
        self._books = WorkloadBooks(database, self._by_workload)
        self._changes = WholeChanges(CHANGELOG_TOPIC, logger.debug)
        self._turn = asyncio.Lock()
        # By topic and partition, the offset to read next.
        self._next: dict[str, dict[int, int]] = {"audit": {}, CHANGELOG_TOPIC: {}, POSITION_TOPIC: {}}
        self._troubles = dict.fromkeys(self._next, "history is still being read, so some of it is missing here")
        # The first offset that `audit` still had, by partition.
        self._starts: dict[int, int] = {}
        # In milliseconds: the time of the first event, and the time before which events have been dropped here.
        self._first_at = self._forgotten_before = 0

    def notes(self, topic: str = "audit", first: date = date.max) -> list[str]:
        """Why what is made from this topic, from this day on, may be incomplete."""
        since = audit.from_milliseconds(max(self._first_at, self._forgotten_before)).date()
        lost = f"usage by workload and by label is known only from {since}, when the kept events begin"
        return list(filter(None, [self._troubles[topic], lost if topic == "audit" and first < since else ""]))

    @property
    def uncounted(self) -> int:
        """How many of the events that have been read here the accountant has yet to count."""
        counted = self._changes.counted
        return sum(
            len(range(max(self._starts.get(index, 0), counted.get(index, 0)), end))
            for index, end in self._next["audit"].items()
        )

    def label_keys(self, namespace: str | None) -> list[str]:
        """The commonest first."""
        known = self._timelines.label_keys
        counts = Counter(key for name, keys in known.items() if namespace in (None, name) for key in sorted(keys))
        return [key for key, _ in counts.most_common(_MOST_KEYS)]

    async def timeline(self, namespace: str, kind: str, name: str, uid: str | None) -> list[Moment]:
        async with self._turn:
            return self._timelines.of(namespace, kind, name, uid)

    async def sums(self, namespace: str | None, by: Sequence[str], first: date, last: date, now: int) -> list[Sum]:
        spending = self._by_workload if needs_workloads(by) else self._totals
        # SQLite lets go of the interpreter while it works, so in a thread a long sum holds up no other page.
        async with self._turn:
            return await asyncio.to_thread(spending.sums, namespace, by, first, last, now)

    async def follow(self, cluster: Cluster) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow(cluster, "audit", self.add_events))
            tasks.create_task(self._follow(cluster, CHANGELOG_TOPIC, self.add_totals))
            tasks.create_task(self._follow(cluster, POSITION_TOPIC, self._note_position))

    async def read_events(self, cluster: Cluster) -> None:
        """Reads `audit` once, to its present end."""
        await self._read(cluster, "audit", self.add_events, follow=False)
        self.set_trouble("audit", "")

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
            if isinstance(data, audit.About):
                self.namespaces.add(data.workload.namespace)
            if isinstance(data, audit.Eviction) and data.by:
                self.namespaces.add(data.by.namespace)
            if (before := (at - _KEPT) // DAY * DAY) > max(self._forgotten_before, self._first_at):
                self._forgotten_before = before
                self._timelines.forget(before / 1000)
                self._books.forget(before)

    def add_totals(self, messages: Sequence[Message]) -> None:
        for key, row in self._changes.take(messages).items():
            self._totals.put(key, row)

    def _note_position(self, messages: Sequence[Message]) -> None:
        with suppress(msgspec.DecodeError):
            self.audited = msgspec.json.decode(messages[-1].value or b"", type=Position).offset

    async def _follow(self, cluster: Cluster, topic: str, add: Callable[[Sequence[Message]], None]) -> None:
        while True:
            try:
                await self._read(cluster, topic, add, follow=True)
            except Unavailable as error:
                self.set_trouble(topic, "Kafka cannot be read, so recent history is missing here")
                logger.warning("%s; the console will try again", error)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _read(
        self, cluster: Cluster, topic: str, add: Callable[[Sequence[Message]], None], *, follow: bool
    ) -> None:
        position = self._next[topic]
        async with open_reader(cluster, topic, committed=topic == CHANGELOG_TOPIC) as reader:
            extents = await reader.extents()
            if topic == "audit":
                self._starts = {index: extent.start for index, extent in extents.items()}
            for index, extent in extents.items():
                if topic == POSITION_TOPIC:
                    extents[index] = extent[-1:]
                elif extent.start <= position.get(index, -1) <= extent.stop:
                    extents[index] = range(position[index], extent.stop)
            async with aclosing(reader.read(extents, follow=follow)) as deliveries:
                async for messages, unfinished in deliveries:
                    for start in range(0, len(messages), _SLICE):
                        async with self._turn:
                            add(page := messages[start : start + _SLICE])
                        position |= {each.partition: each.offset + 1 for each in page}
                        self.version += topic != POSITION_TOPIC
                        await asyncio.sleep(0)
                    if not unfinished:
                        self.set_trouble(topic, "")

    def set_trouble(self, topic: str, trouble: str) -> None:
        """Says why the topic has not been read to its end, or with "" that it has."""
        self.version += self._troubles[topic] != trouble
        self._troubles[topic] = trouble
