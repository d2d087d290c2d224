"""The bus within one process. It passes objects as they are, and has no timers, so it runs on any clock."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from typing import Generic, TypeVar

from moorage.bus.port import Entry, InDoubt, Page, StateWriter, share
from moorage.events.records import Record, Writer
from moorage.events.work import Batch, Topic

T = TypeVar("T")


class Inbox(Generic[T]):
    """The items that one reader has yet to take."""

    def __init__(self) -> None:
        self._waiting: list[T] = []
        self._filled = asyncio.Event()

    def add(self, items: Iterable[T]) -> None:
        self._waiting.extend(items)
        self._filled.set()

    async def take(self) -> list[T]:
        await self._filled.wait()
        self._filled.clear()
        items, self._waiting = self._waiting, []
        return items


@contextmanager
def _subscribed(inboxes: list[Inbox[T]]) -> Iterator[Inbox[T]]:
    inbox = Inbox[T]()
    inboxes.append(inbox)
    try:
        yield inbox
    finally:
        inboxes.remove(inbox)


class MemoryLog:
    """`state`, always fully compacted."""

    def __init__(self) -> None:
        # In offset order, because a key that is set again is first taken out.
        self.latest: dict[tuple[str, str], Entry] = {}
        self.reached = -1
        self.readers: list[Inbox[Entry]] = []
        self.writers: dict[Writer, MemoryWriter] = {}

    def append(self, writer: Writer, epoch: str, records: Sequence[Record]) -> None:
        entries = [Entry(offset, writer, epoch, record) for offset, record in enumerate(records, self.reached + 1)]
        for entry in entries:
            record = entry.record
            key = record.tag, record.id
            self.latest.pop(key, None)
            if record.fact is not None:
                self.latest[key] = entry
        self.reached += len(entries)
        for reader in self.readers:
            reader.add(entries)


class MemoryWriter:
    def __init__(self, log: MemoryLog, name: Writer, epoch: str) -> None:
        self._log = log
        self._name = name
        self._epoch = epoch

    async def commit(self, records: Sequence[Record]) -> int:
        if self._log.writers[self._name] is not self:
            raise InDoubt(f"a newer {self._name} has fenced this one")
        if not records:
            raise ValueError("a commit needs at least one record")
        self._log.append(self._name, self._epoch, records)
        return self._log.reached


class MemoryBus:
    private = True

    def __init__(self) -> None:
        self._log = MemoryLog()
        self._receivers: defaultdict[Topic, list[Inbox[Batch]]] = defaultdict(list)

    def connect(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def read_state(self) -> AsyncGenerator[Page]:
        with _subscribed(self._log.readers) as inbox:
            yield Page(list(self._log.latest.values()), self._log.reached, caught_up=True)
            while True:
                entries = await inbox.take()
                yield Page(entries, entries[-1].offset, caught_up=True)

    async def state_heads(self) -> AsyncGenerator[int]:
        while True:
            yield self._log.reached

    @asynccontextmanager
    async def writer(self, name: Writer, epoch: str) -> AsyncIterator[StateWriter]:
        writer = self._log.writers[name] = MemoryWriter(self._log, name, epoch)
        yield writer

    async def send(self, topic: Topic, batch: Batch) -> None:
        inboxes = self._receivers[topic]
        if topic != "requests":
            for inbox in inboxes:
                inbox.add((batch,))
        elif inboxes:
            for index, part in share(batch, len(inboxes)).items():
                inboxes[index].add((part,))

    async def receive(self, topic: Topic) -> AsyncGenerator[list[Batch]]:
        with _subscribed(self._receivers[topic]) as inbox:
            while True:
                yield await inbox.take()
