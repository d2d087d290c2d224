"""When a core steps: its messages, its timer, and the pauses between a writer's commits."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from moorage.bus.port import LogReset
from moorage.events.work import Batch
from moorage.events.writes import Written
from moorage.runtime.log import Log

# Watches pause when the inbox has this many observations, which bounds the size of the watcher's commits.
_MAX_OBSERVATIONS = 4096
# Lost work is sent again, so past this many batches the inbox drops the oldest.
_MAX_BATCHES = 4096
# While more writes than this are unanswered the API server has enough to do, so good answers need not wake the core.
_PLENTY_OF_WRITES = 128
# A commit to Kafka costs the broker and every reader much the same whatever it holds. So each puts off the next by so
# many seconds, and under load they grow large. A writer that has been idle has credit, so a lone pod never waits.
_PAUSE, _PAUSE_PER_RECORD, _LONGEST_PAUSE, _CREDIT = 0.025, 0.001, 0.1, 0.04

# Work from an epoch that is not on the log normally stops within a few seconds. If it goes on for this many, it is
# this reader that has the wrong log.
_DOUBT_SECONDS = 20


class Inbox:
    """Gathers a core's messages between its steps.

    Observations and work lead to commits. So during a pause they are kept back, and the next commit answers them all.
    """

    def __init__(self, log: Log) -> None:
        self.alarm = asyncio.Event()
        self.unanswered_writes = 0
        self._log = log
        self._answers: list[object] = []
        self._observations: list[object] = []
        self._batches: deque[tuple[int, Batch]] = deque(maxlen=_MAX_BATCHES)
        self._emptied = asyncio.Event()
        # By the event loop's clock: when the pauses for all commits so far are over.
        self._paid_at = 0.0
        self._pause: asyncio.Future[None] | None = None
        # The last unknown epoch that work came from, how far the log had been read, and when the first such was sent.
        self._doubt = "", -1, 0.0

    @property
    def awaits_the_log(self) -> bool:
        return bool(self._batches)

    def answer(self, written: Written) -> None:
        self._answers.append(written)
        self.unanswered_writes -= 1
        if self.unanswered_writes <= _PLENTY_OF_WRITES or not written.ok:
            self.alarm.set()

    async def fill(self, source: AsyncGenerator[Sequence[object]]) -> None:
        async with aclosing(source):
            async for observations in source:
                self._observations += observations
                self._ring()
                while len(self._observations) >= _MAX_OBSERVATIONS:
                    self._emptied.clear()
                    await self._emptied.wait()

    async def fill_with_work(self, source: AsyncGenerator[list[Batch]]) -> None:
        async with aclosing(source):
            async for batches in source:
                self._batches += ((max([work.offset for work in b.items]), b) for b in batches if b.items)
                self._ring()

    def take(self) -> tuple[list[object], list[float]]:
        """Returns the messages, and when each batch was sent. A batch is kept back until its offset is folded."""
        messages, self._answers, sent = self._answers, [], list[float]()
        if self._pause:
            return messages, sent
        if self._observations:
            messages += self._observations
            self._observations = []
            self._emptied.set()
        for _ in range(len(self._batches)):
            offset, batch = self._batches.popleft()
            if offset > self._log.reached:
                self._batches.append((offset, batch))
            elif batch.epoch == self._log.state.synced_epoch:
                messages += batch.items
                sent.append(batch.sent_at)
            elif batch.epoch not in self._log.written:
                self._doubt_the_log(batch)
        return messages, sent

    async def pace(self, records: int) -> None:
        """Call it before a commit. It waits for the present pause to end, and starts the next."""
        if self._pause:
            await asyncio.shield(self._pause)
        loop = asyncio.get_running_loop()
        self._paid_at = max(self._paid_at, loop.time()) + min(_PAUSE + records * _PAUSE_PER_RECORD, _LONGEST_PAUSE)
        if self._paid_at - _CREDIT > loop.time():
            self._pause = loop.create_future()
            loop.call_at(self._paid_at - _CREDIT, self._resume, self._pause)

    def _doubt_the_log(self, batch: Batch) -> None:
        """A log that was rolled back may have grown to just where this reader stood, and then no record shows it."""
        if self._doubt[:2] != (batch.epoch, self._log.reached):
            self._doubt = batch.epoch, self._log.reached, batch.sent_at
        elif batch.sent_at - self._doubt[2] > _DOUBT_SECONDS:
            raise LogReset("work keeps coming from an epoch that is not on the log as it was read")

    def _resume(self, pause: asyncio.Future[None]) -> None:
        self._pause = None
        pause.set_result(None)
        if self._observations or self._batches:
            self.alarm.set()

    def _ring(self) -> None:
        if not self._pause:
            self.alarm.set()


class Timer:
    """Sets an alarm at a time by the host's clock. Most steps ask for the same time again, which then costs nothing."""

    def __init__(self, clock: Callable[[], float], alarm: asyncio.Event) -> None:
        self._clock = clock
        self._alarm = alarm
        self._time: float | None = None
        self._handle: asyncio.Handle | None = None

    def set(self, time: float | None) -> None:
        if time == self._time:
            return
        if self._handle:
            self._handle.cancel()
        self._time, self._handle = time, None
        if time is not None:
            # It is set a little late, so that rounding never wakes the core early.
            self._handle = asyncio.get_running_loop().call_later(max(time - self._clock(), 0) + 1e-6, self._fire)

    def _fire(self) -> None:
        self._time = self._handle = None
        self._alarm.set()
