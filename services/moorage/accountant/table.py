"""The Faust table, with a changelog that Kafka fences.

Faust's own writes are not fenced, so one that the network held up could undo a successor's. Its exactly-once mode is
no cure, since it goes on counting after a commit has failed. So Faust assigns the partitions and holds the rows, and
`Partitions` loads and commits them.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from functools import cached_property
from typing import NamedTuple

import faust
from faust.tables import TableManager
from faust.tables.recovery import Recovery

from moorage.accountant.billing import Books, foreign, partition_of
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.changelog import Changelog, open_changelog, read_changelog
from moorage.events.usage import CHANGELOG_TOPIC


class Table(faust.Table[bytes, bytes]):
    """Keeps its changes back, for `Partitions` to commit."""

    @cached_property
    def changes(self) -> defaultdict[int | None, dict[bytes, bytes | None]]:
        """By partition. Each row is there once, in the order of the latest writes, so a mark follows what it covers."""
        return defaultdict(dict)

    def on_key_set(self, key: bytes, value: bytes | None) -> None:
        changes = self.changes[partition_of(key)]
        changes.pop(key, None)
        changes[key] = value

    def on_key_del(self, key: bytes) -> None:
        self.on_key_set(key, None)


class _NoReplay(Recovery):
    def need_recovery(self) -> bool:
        """Faust would replay aborted writes, and would begin before the last writer was fenced."""
        return False


class Tables(TableManager):
    @cached_property
    def recovery(self) -> Recovery:
        return _NoReplay(self.app, self, beacon=self.beacon, loop=self.loop)


class _Owned(NamedTuple):
    changelog: Changelog
    closing: AsyncExitStack


class Partitions:
    """The partitions that this worker counts. After any error, the worker must end."""

    def __init__(self, cluster: Cluster, table: Table, warn: Callable[[str], None]) -> None:
        self.books: dict[int, Books] = {}
        # How many records have been read from the changelog, which shows progress during a long replay.
        self.replayed = 0
        self._cluster = cluster
        self._table = table
        self._warn = warn
        self._owned: dict[int, _Owned] = {}

    async def keep(self, assigned: set[int]) -> None:
        """Lets go of the partitions that have moved away, and takes over those that are new."""
        gone, new = self._owned.keys() - assigned, assigned - self._owned.keys()
        rows = self._table.data
        for key in [key for key in rows if partition_of(key) in gone]:
            del rows[key]
        for index in gone:
            # The next owner counts again whatever was not committed.
            self._table.changes.pop(index, None)
            del self.books[index]
        await asyncio.gather(*(self._owned.pop(index).closing.aclose() for index in gone), *map(self._fence, new))
        if new:
            await self._replay(new)
            self.books |= {index: Books(self._table, index) for index in new}

    async def commit(self, index: int) -> None:
        self.books[index].write_mark()
        if changes := self._table.changes.pop(index, None):
            await self._owned[index].changelog.commit(changes)

    async def _fence(self, index: int) -> None:
        closing = AsyncExitStack()
        self._owned[index] = _Owned(await closing.enter_async_context(open_changelog(self._cluster, index)), closing)

    async def _replay(self, partitions: set[int]) -> None:
        rows = self._table.data
        async with aclosing(read_changelog(self._cluster, partitions)) as pages:
            async for page in pages:
                self.replayed += len(page)
                for partition, offset, key, value in page:
                    if partition_of(key) != partition:
                        self._warn(foreign(offset, partition, self._cluster.prefix + CHANGELOG_TOPIC))
                    elif value:
                        rows[key] = value
                    else:
                        rows.pop(key, None)
