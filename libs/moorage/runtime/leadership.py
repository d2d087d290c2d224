"""One term of one service, which lasts from taking its Lease until it loses the Lease or doubts the log."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from math import inf
from random import Random
from typing import Any, NamedTuple

from moorage.bus.port import Bus, InDoubt, LogReset, StateWriter
from moorage.config.settings import Settings
from moorage.events.records import Epoch, Record, put
from moorage.events.work import TOPICS, Batch, Topic, Work
from moorage.events.writes import Bind, Write
from moorage.kube.port import Kubernetes
from moorage.model.notifications import Judged, Report, listening
from moorage.runtime.core import Core, Step, earliest
from moorage.runtime.inbox import Inbox, Timer
from moorage.runtime.log import Log
from moorage.runtime.telemetry import metrics, spans
from moorage.runtime.telemetry.decision_metrics import Binding, Meter
from moorage.runtime.telemetry.spans import Narrator, Telling

logger = logging.getLogger(__name__)

# How long a writer waits to read its own commit back. It is well past the time for which another writer's open
# transaction can hold readers back.
_READ_BACK_SECONDS = 60
_ASK_AGAIN_SECONDS = 30
# Records that can wait are committed with the next that cannot, or else after this many seconds.
_LONGEST_WAIT = 0.05
# A core that dozes catches up after this many offsets, so that its next message never finds it far behind.
_DOZE_OFFSETS = 128


class Host(NamedTuple):
    """What a process gives its services."""

    settings: Settings
    bus: Bus
    kubernetes: Kubernetes
    clock: Callable[[], float]
    random: Random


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
        # The records that wait for a later commit, and until when they may.
        self._waiting: list[Record] = []
        self._waiting_until: float | None = None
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
        timer = Timer(host.clock, alarm)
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
                if not host.bus.private:
                    self._gather(step)
                if step.records or step.work or step.writes or self._narrator:
                    await self._carry_out(step, epoch)
                timer.set(earliest(step.wake_at, self._waiting_until) if self._waiting else step.wake_at)
                await alarm.wait()
        finally:
            # The meter follows the fold, and would go on gathering its changes.
            self.deciding, self._meter = False, None
            self._waiting, self._waiting_until = [], None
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

    def _gather(self, step: Step) -> None:
        """Takes the step's records out of it if they can wait, or else adds those that have waited."""
        if not (records := step.records + self._waiting):
            return
        now = self._host.clock()
        until = min(self._waiting_until or inf, now + _LONGEST_WAIT)
        if (step.can_wait or not step.records) and now < until:
            step.records, self._waiting, self._waiting_until = [], records, until
        else:
            step.records, self._waiting, self._waiting_until = records, [], None

    async def _carry_out(self, step: Step, epoch: str) -> None:
        host = self._host
        self._inbox.unanswered_writes += len(step.writes)
        for write in step.writes:
            binding = self._meter.binding(host.clock(), write) if self._meter and isinstance(write, Bind) else None
            telling = self._narrator.write(write) if self._narrator else None
            self._tasks.create_task(self._write(write, binding, telling))
        with self._narrator.telling(step, self._judged) if self._narrator else nullcontext():
            by_topic: dict[Topic, list[Work]] = {}
            for work in step.work:
                by_topic.setdefault(TOPICS[type(work)], []).append(work)
            for topic, items in by_topic.items():
                await host.bus.send(topic, Batch(epoch=epoch, items=tuple(items), sent_at=host.clock()))
                metrics.WORK.add(topic, count=len(items))
            if step.records:
                if not host.bus.private:
                    await self._inbox.pace(len(step.records))
                await self._commit(step.records)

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
        self._inbox.answer(written)
