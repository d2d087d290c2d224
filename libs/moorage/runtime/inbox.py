"""Gathers a core's messages between its steps."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from moorage.events.work import Batch
from moorage.runtime.log import Log

# Watches pause at this many messages, which bounds the watcher's transactions.
_MAX_MESSAGES = 4096
# Work is only a hint, so past this many batches the oldest are dropped.
_MAX_BATCHES = 4096


class Inbox:
    def __init__(self, log: Log) -> None:
        self.alarm = asyncio.Event()
        self._log = log
        self._messages: list[object] = []
        self._batches: deque[tuple[int, Batch]] = deque(maxlen=_MAX_BATCHES)
        self._emptied = asyncio.Event()

    def put(self, message: object) -> None:
        self._messages.append(message)
        self.alarm.set()

    async def fill(self, source: AsyncGenerator[Sequence[object]]) -> None:
        async with aclosing(source):
            async for messages in source:
                self._messages += messages
                self.alarm.set()
                while len(self._messages) >= _MAX_MESSAGES:
                    self._emptied.clear()
                    await self._emptied.wait()

    async def fill_with_work(self, source: AsyncGenerator[list[Batch]]) -> None:
        async with aclosing(source):
            async for batches in source:
                self._batches += ((max(work.offset for work in b.items), b) for b in batches if b.items)
                self.alarm.set()

    def take(self) -> tuple[list[object], list[float]]:
        """The messages, and when each batch among them was sent. Work stays until its offset is folded."""
        messages, self._messages = self._messages, []
        self._emptied.set()
        sent = []
        for _ in range(len(self._batches)):
            offset, batch = self._batches.popleft()
            if offset > self._log.reached:
                self._batches.append((offset, batch))
            elif batch.epoch == self._log.state.synced_epoch:
                messages += batch.items
                sent.append(batch.sent_at)
        return messages, sent
