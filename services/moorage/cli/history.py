"""What the commands read from Kafka. Nothing here joins a group, writes, or creates a topic."""

from bisect import bisect_right
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from moorage.accountant.whole_changes import WholeChanges
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.history import Message, extents_of, find, open_reader, saved_position
from moorage.bus.kafka.reader import read_state
from moorage.bus.port import LogReset, UnreadableRecord
from moorage.cli.output import warn
from moorage.events.audit import AnyEvent, Gap, decode_event
from moorage.events.usage import CHANGELOG_TOPIC, AnyRow
from moorage.model.errors import Unavailable
from moorage.state.fold import State

# After this many warnings, unreadable records are skipped silently.
_MOST_WARNINGS = 10
# A table's columns are as wide as a page needs, so pages are long.
_PAGE_EVENTS = 20_000
_ID = attrgetter("event.id")


class Received(NamedTuple):
    event: AnyEvent
    # The event's bytes on the topic, with any fields that a later version added.
    text: bytes


class _Skipped:
    def __init__(self) -> None:
        self._count = 0

    def report(self, message: str) -> None:
        self._count += 1
        if self._count <= _MOST_WARNINGS:
            warn(message + "; any more are skipped in silence" * (self._count == _MOST_WARNINGS))


class _Deduplicator:
    """Drops repeats and what cannot be read."""

    def __init__(self, topic: str) -> None:
        self._highest: dict[int, str] = {}
        self._topic = topic
        self._gaps: set[str] = set()
        self._skipped = _Skipped()

    def highest(self, partition: int) -> str:
        """The highest event id seen in the partition."""
        return self._highest.get(partition, "")

    def accept(self, message: Message) -> Received | None:
        try:
            event = decode_event(message.value)
        except ValueError as error:
            where = f"offset {message.offset} in partition {message.partition} of {self._topic}"
            self._skipped.report(f"skipped the record at {where}: {str(error)[:200]}")
            return None
        if event.id <= self.highest(message.partition):
            return None
        self._highest[message.partition] = event.id
        if isinstance(event, Gap):
            if event.id in self._gaps:
                return None
            self._gaps.add(event.id)
        return Received(event, message.value or b"")


async def read_events(
    cluster: Cluster, since: datetime | None = None, *, follow: bool = False
) -> AsyncGenerator[list[Received]]:
    """Yields each event once, in order. It may begin a little before `since`."""
    unique, buffered = _Deduplicator(cluster.prefix + "audit"), list[Received]()
    async with open_reader(cluster, "audit") as reader:
        extents = await reader.extents(since.timestamp() if since else None)
        async with aclosing(reader.read(extents, follow=follow, reached=unique.highest)) as deliveries:
            async for messages, unfinished in deliveries:
                buffered += filter(None, map(unique.accept, messages))
                buffered.sort(key=_ID)
                # An unfinished partition may still deliver any id above its highest, so later events must wait.
                limit = min(map(unique.highest, unfinished), default=None)
                count = len(buffered) if limit is None else bisect_right(buffered, limit, key=_ID)
                if count >= (_PAGE_EVENTS if unfinished else 1):
                    yield buffered[:count]
                    del buffered[:count]


class Tables(NamedTuple):
    rows: list[AnyRow]
    # Events that no accountant has counted, and offsets of `state` that the auditor has not reached.
    uncounted: int
    unaudited: int


async def read_tables(cluster: Cluster) -> Tables:
    rows: dict[bytes, AnyRow | None] = {}
    changes = WholeChanges(cluster.prefix + CHANGELOG_TOPIC, _Skipped().report)
    async with (
        open_reader(cluster, CHANGELOG_TOPIC, committed=True) as reader,
        aclosing(reader.read(await reader.extents())) as read,
    ):
        async for delivery in read:
            rows |= changes.take(delivery.messages)
    audit = await extents_of(cluster, "audit")
    uncounted = sum(len(range(max(e.start, changes.counted.get(index, 0)), e.stop)) for index, e in audit.items())
    return Tables(list(filter(None, rows.values())), uncounted, await unaudited_offsets(cluster))


async def unaudited_offsets(cluster: Cluster) -> int:
    try:
        position = await saved_position(cluster)
    except UnreadableRecord as error:
        raise Unavailable(str(error)) from None
    state, reached = (await extents_of(cluster, "state"))[0], position.offset + 1 if position else 0
    return state.stop - reached if reached <= state.stop else len(state)


async def fold_log(cluster: Cluster, state: State) -> None:
    async with cluster.admin() as admin:
        await find(cluster, admin, "state")
    try:
        async with aclosing(read_state(cluster)) as pages:
            async for page in pages:
                for entry in page.entries:
                    state.apply(entry.offset, entry.record)
                if page.caught_up:
                    break
    except (LogReset, UnreadableRecord) as error:
        raise Unavailable(str(error)) from None
    state.end_replay()
