"""One term of one service: from taking its Lease until any doubt."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from random import Random
from typing import Any, NamedTuple

from moorage.bus.port import Bus, InDoubt, LogReset, StateWriter
from moorage.events.records import Epoch, Record, put
from moorage.events.work import TOPICS, Batch, Topic, Work
from moorage.events.writes import Write
from moorage.kube.port import Kubernetes
from moorage.runtime import metrics, tracing
from moorage.runtime.core import Core, Step
from moorage.runtime.inbox import Inbox
from moorage.runtime.log import Log
from moorage.runtime.settings import Settings

logger = logging.getLogger(__name__)


class Host(NamedTuple):
    """What a process gives its services."""

    settings: Settings
    bus: Bus
    kubernetes: Kubernetes
    clock: Callable[[], float]
    random: Random


class Term:
    def __init__(self, service: type[Core[Any]], host: Host, log: Log) -> None:
        self.deciding = False
        self._service = service
        self._host = host
        self._log = log
        self._inbox = Inbox(log)
        self._tasks = asyncio.TaskGroup()
        self._token = f"{host.random.getrandbits(64):016x}"
        self._writer: StateWriter | None = None

    async def run(self) -> None:
        service, log, bus = self._service, self._log, self._host.bus
        async with AsyncExitStack() as stack:
            if service.writer:
                self._writer = await stack.enter_async_context(bus.writer(service.writer, self._token))
            await stack.enter_async_context(self._tasks)
            if not service.elected:
                # Joining the group takes work away from the others, so first be able to do it.
                await log.until(lambda: log.caught_up)
            if service.listens:
                self._tasks.create_task(self._inbox.fill_with_work(bus.receive(service.listens)))
            if service.writer:
                await self._commit([put(Epoch(id=service.writer, token=self._token))])
            await log.until(lambda: log.caught_up)
            # Only now, so that no list is older than what a predecessor wrote.
            for kind in service.watches:
                self._tasks.create_task(self._inbox.fill(self._host.kubernetes.watch(kind)))
            stack.enter_context(log.ringing(self._inbox.alarm))
            while True:
                await log.until(lambda: self._epoch)
                await self._decide()

    @property
    def _epoch(self) -> str:
        """What a core's memory is good for. The watcher's is its own term; the rest wait for its `synced`."""
        state, writer = self._log.state, self._service.writer
        if writer and state.epochs[writer].token != self._token:
            raise InDoubt(f"another {writer} has taken over the log")
        return self._token if writer == "watcher" else state.synced_epoch

    async def _decide(self) -> None:
        host, alarm, epoch = self._host, self._inbox.alarm, self._epoch
        core = self._service(self._log.state, host.settings, host.random.getrandbits(32))
        timer = None
        self._report(deciding=True)
        try:
            while self._epoch == epoch:
                alarm.clear()
                started = time.time_ns()
                messages, causes = self._inbox.take()
                step = core.step(host.clock(), messages)
                await self._carry_out(step, epoch, started, causes)
                if timer:
                    timer.cancel()
                if step.wake_at is not None:
                    # A little late, so that rounding never wakes it just before the time.
                    delay = max(step.wake_at - host.clock(), 0) + 1e-6
                    timer = asyncio.get_running_loop().call_later(delay, alarm.set)
                await alarm.wait()
        finally:
            self._report(deciding=False)
            if timer:
                timer.cancel()

    def _report(self, *, deciding: bool) -> None:
        self.deciding = deciding
        if deciding:
            logger.info("%s is deciding", self._service.name)
        metrics.DECIDING.labels(self._service.name).set(deciding)

    async def _carry_out(self, step: Step, epoch: str, started: int, causes: list[dict[str, str]]) -> None:
        for write in step.writes:
            self._tasks.create_task(self._write(write))
        if not (step.records or step.work):
            return
        by_topic: dict[Topic, list[Work]] = {}
        for work in step.work:
            by_topic.setdefault(TOPICS[type(work)], []).append(work)
        with tracing.span(self._service.name, started, causes, records=len(step.records), work=len(step.work)) as trace:
            for topic, items in by_topic.items():
                await self._host.bus.send(topic, Batch(epoch=epoch, items=tuple(items), trace=trace))
                metrics.WORK.labels(topic).inc(len(items))
            if step.records:
                await self._commit(step.records)

    async def _commit(self, records: Sequence[Record]) -> None:
        """Returns once the records are read back, so a writer's State is a plain fold, like any other's."""
        assert self._writer, f"{self._service.name} may not write state"
        log, before = self._log, self._log.reached
        offset = await self._writer.commit(records)
        if offset <= before:
            raise LogReset(f"a commit landed at offset {offset}, though {before} had been read")
        for tag, count in Counter(record.tag for record in records if record.fact).items():
            metrics.RECORDS.labels(tag).inc(count)
        await log.until(lambda: log.reached >= offset)

    async def _write(self, write: Write) -> None:
        written = await self._host.kubernetes.write(write)
        metrics.WRITES.labels(type(write).__name__, written.status).inc()
        self._inbox.put(written)
