"""One term of one service, which lasts from taking its Lease until it loses the Lease or doubts the log."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, nullcontext, suppress
from random import Random
from typing import Any, NamedTuple

from moorage.bus.port import Bus, InDoubt, LogReset, StateWriter
from moorage.config.settings import Settings
from moorage.events.records import Epoch, Record, put
from moorage.events.work import TOPICS, Batch, Topic, Work
from moorage.events.writes import Bind, Write
from moorage.kube.port import Kubernetes
from moorage.model.notifications import Judged, Report, listening
from moorage.runtime.core import Core, Step
from moorage.runtime.log import Log
from moorage.runtime.telemetry import metrics, spans
from moorage.runtime.telemetry.decision_metrics import Binding, Meter
from moorage.runtime.telemetry.spans import Narrator, Telling

logger = logging.getLogger(__name__)

# How long a writer waits to read its own commit back. It is well past the time for
# which another writer's open transaction can hold readers back.
_READ_BACK_SECONDS = 60
_ASK_AGAIN_SECONDS = 30
# A transaction costs the broker and every reader much the same whatever it holds. So a commit puts off the next by this
# much for each of its records, up to a limit, and under load they grow large. A lone pod never waits.
_PAUSE_PER_RECORD = 0.003
_LONGEST_PAUSE = 0.1
# Watches pause when the inbox has this many messages, which bounds the size of the watcher's transactions.
_MAX_MESSAGES = 4096
# Lost work is sent again, so past this many batches the inbox drops the oldest.
_MAX_BATCHES = 4096
# A core that dozes catches up after this many offsets, so that its next message never finds it far behind.
_DOZE_OFFSETS = 128


class Host(NamedTuple):
    """What a process gives its services."""

    settings: Settings
    bus: Bus
    kubernetes: Kubernetes
    clock: Callable[[], float]
    random: Random


class Inbox:
    """Gathers a core's messages between its steps."""

    def __init__(self, log: Log) -> None:
        self.alarm = asyncio.Event()
        self._log = log
        self._messages: list[object] = []
        self._batches: deque[tuple[int, Batch]] = deque(maxlen=_MAX_BATCHES)
        self._emptied = asyncio.Event()

    @property
    def awaits_the_log(self) -> bool:
        return bool(self._batches)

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
                self._batches += ((max([work.offset for work in b.items]), b) for b in batches if b.items)
                self.alarm.set()

    def take(self) -> tuple[list[object], list[float]]:
        """Returns the messages, and when each batch was sent. A batch is kept back until its offset is folded."""
        messages, self._messages = self._messages, []
        if len(messages) >= _MAX_MESSAGES:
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


class _Timer:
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


class Term:
    """Steps one service's core and does its I/O, for as long as this process leads that service."""

    def __init__(self, service: type[Core[Any]], host: Host, log: Log) -> None:
        self.name = service.name
        self.running = self.deciding = False
        self.steps = 0
        self._service = service
        self._host = host
        self._log = log
        self._inbox = Inbox(log)
        self._tasks = asyncio.TaskGroup()
        self._token = f"{host.random.getrandbits(64):016x}"
        self._writer: StateWriter | None = None
        self._next_commit = 0.0
        self._judged: list[Judged] = []
        self._meter: Meter | None = None
        self._narrator = Narrator(service.name, log) if spans.is_wanted() else None

    @property
    def owes_a_step(self) -> bool:
        return self.deciding and self._inbox.alarm.is_set()

    async def run(self) -> None:
        service, log, bus = self._service, self._log, self._host.bus
        async with AsyncExitStack() as stack:
            self.running = True
            stack.callback(setattr, self, "running", False)
            stack.enter_context(listening(self._hear))
            if service.writer:
                self._writer = await stack.enter_async_context(bus.writer(service.writer, self._token))
            await stack.enter_async_context(self._tasks)
            if not service.elected:
                # Joining the consumer group takes work from the other replicas, so catch up before joining.
                await log.until(lambda: log.caught_up)
            if service.listens:
                self._tasks.create_task(self._inbox.fill_with_work(bus.receive(service.listens)))
            if service.writer:
                await self._commit([put(Epoch(id=service.writer, token=self._token))])
            await log.until(lambda: log.caught_up)
            # Watches start after the replay, so that no list is older than what a predecessor wrote.
            for kind in service.watches(self._host.settings):
                self._tasks.create_task(self._inbox.fill(self._host.kubernetes.watch(kind)))
            stack.enter_context(log.ringing(self._inbox.alarm))
            while True:
                await self._until_synced()
                await self._decide()

    async def _until_synced(self) -> None:
        """Waits for the watcher's `synced`. The binder repeats its epoch, in case the watcher missed it."""
        repeats = self._service.writer == "binder"
        while not self._epoch:
            try:
                async with asyncio.timeout(_ASK_AGAIN_SECONDS if repeats else None):
                    await self._log.until(lambda: self._epoch)
            except TimeoutError:
                await self._commit([put(Epoch(id="binder", token=self._token))])

    @property
    def _epoch(self) -> str:
        """The epoch in which a core's memory is valid, or empty if the core must wait.

        For the watcher that is its own epoch. For the others it is the binder's, once the watcher has answered it.
        """
        state, writer = self._log.state, self._service.writer
        if writer and state.epochs[writer].token != self._token:
            raise InDoubt(f"another {writer} has taken over the log")
        return self._token if writer == "watcher" else state.synced_epoch

    async def _decide(self) -> None:
        host, alarm, epoch = self._host, self._inbox.alarm, self._epoch
        core = self._service(self._log.state, host.settings, host.random.getrandbits(32))
        timer = _Timer(host.clock, alarm)
        if self._service.writer == "binder" and host.settings.observed:
            self._meter = Meter(self._log.state, host.settings)
        self.deciding = True
        logger.info("%s is deciding", self.name)
        try:
            while self._epoch == epoch:
                alarm.clear()
                step = self._step(core)
                dozes = step.dozes and not self._inbox.awaits_the_log
                self._log.snooze(alarm, self._log.reached + _DOZE_OFFSETS if dozes else -1)
                if step.records or step.work or step.writes or self._narrator:
                    await self._carry_out(step, epoch)
                timer.set(step.wake_at)
                await alarm.wait()
        finally:
            # The meter follows the fold, and would go on gathering its changes.
            self.deciding, self._meter = False, None
            timer.set(None)

    def _hear(self, report: Report) -> None:
        if isinstance(report, Judged):
            self._judged.append(report)

    def _step(self, core: Core[Any]) -> Step:
        now, started = self._host.clock(), time.perf_counter()
        self.steps += 1
        self._judged.clear()
        messages, sent = self._inbox.take()
        for sent_at in sent:
            metrics.WORK_LAG.observe(max(now - sent_at, 0.0), str(self._service.listens))
        if self._narrator:
            self._narrator.begin(messages)
        step = core.step(now, messages)
        if self._host.settings.observed:
            metrics.STEP_SECONDS.observe(time.perf_counter() - started, self.name)
        if self._meter:
            self._meter.step(now, self._judged, step.records)
        return step

    async def _carry_out(self, step: Step, epoch: str) -> None:
        host, writes = self._host, []
        for write in step.writes:
            binding = self._meter.binding(host.clock(), write) if self._meter and isinstance(write, Bind) else None
            telling = self._narrator.write(write) if self._narrator else None
            writes.append(self._tasks.create_task(self._write(write, binding, telling)))
        with self._narrator.telling(step, self._judged) if self._narrator else nullcontext():
            by_topic: dict[Topic, list[Work]] = {}
            for work in step.work:
                by_topic.setdefault(TOPICS[type(work)], []).append(work)
            for topic, items in by_topic.items():
                await host.bus.send(topic, Batch(epoch=epoch, items=tuple(items), sent_at=host.clock()))
                metrics.WORK.add(topic, count=len(items))
            if step.records:
                if not host.bus.private:
                    await self._pace(len(step.records), writes)
                await self._commit(step.records)

    async def _pace(self, records: int, writes: list[asyncio.Task[None]]) -> None:
        """Pauses between commits. It stops once the step's writes are answered, so the API server is not left idle."""
        clock = asyncio.get_running_loop().time
        if (pause := self._next_commit - clock()) > 0:
            await (asyncio.wait(writes, timeout=pause) if writes else asyncio.sleep(pause))
        self._next_commit = clock() + min(records * _PAUSE_PER_RECORD, _LONGEST_PAUSE)

    async def _commit(self, records: Sequence[Record]) -> None:
        """Returns once the records are read back, so a writer's State is a plain fold, like any other's."""
        assert self._writer, f"{self._service.name} may not write state"
        log, before, started = self._log, self._log.reached, time.perf_counter()
        offset = await self._writer.commit(records)
        if offset - len(records) < before:
            raise LogReset(f"a commit landed at offset {offset}, though {before} had been read")
        for record in records if self._host.settings.observed else ():
            if record.fact:
                metrics.RECORDS.add(record.tag)
        if self._host.bus.private:
            await log.reaching(offset)
        elif log.reached < offset:
            with suppress(TimeoutError):
                async with asyncio.timeout(_READ_BACK_SECONDS if log.caught_up else None):
                    await log.reaching(offset)
        if log.written.get(self._token) != offset:
            raise InDoubt(f"the commit at offset {offset} was acknowledged, but is not on the log")
        metrics.COMMIT_SECONDS.observe(time.perf_counter() - started, self.name)

    async def _write(self, write: Write, binding: Binding | None, telling: Telling | None) -> None:
        written = await self._host.kubernetes.write(write)
        metrics.WRITES.add(type(write).__name__, str(written.status))
        if binding and written.ok:
            binding.count(self._host.clock())
        if telling:
            telling.answered(written)
        self._inbox.put(written)
