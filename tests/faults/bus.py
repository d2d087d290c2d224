"""One process's connection to the simulated Kafka, and the work topics."""

import asyncio
import math
from collections import defaultdict, deque
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from unittest.mock import patch

from moorage.bus.kafka.writer import SECONDS_BETWEEN_TRANSACTIONS
from moorage.bus.memory import Inbox
from moorage.bus.port import InDoubt, LogReset, Page, share
from moorage.events.records import Epoch
from moorage.runtime.leadership import Term
from tests.faults.broker import TRANSACTION_TIMEOUT, Cursor

PARTITIONS = 12
# In seconds: how far back a new receiver reads, and how long a dead scorer keeps its partitions.
LOOK_BACK = {"nominations": 5, "requests": 1, "proposals": 5}
SESSION = 6
# Far fewer than a real batch holds, so that transactions stay common.
ONE_BATCH = 2

# The offset that the service in this task had read to at its latest step.
_read_at_step = ContextVar("read_at_step", default=math.inf)


def noting_steps():
    """A writer reads on during the pause before a commit, but its decisions can only be held to what the step saw."""
    step = Term._step

    def noted(self, core):
        _read_at_step.set(self._log.reached)
        return step(self, core)

    return patch.object(Term, "_step", noted)


class WorkTopics:
    def __init__(self, loop, weather, checks):
        self._loop, self._weather, self._checks = loop, weather, checks
        self._receivers = defaultdict(list)
        self._recent = defaultdict(lambda: deque(maxlen=32))
        # By sender and topic, when its last batch arrives.
        self._arrivals = defaultdict(float)

    def send(self, sender, topic, batch):
        weather, now = self._weather, self._loop.time()
        self._checks.sent(topic, [(work.workload, work.attempt, work.offset) for work in batch.items])
        if weather.strikes("work lost"):
            return
        arrival = self._arrivals[sender, topic] = max(now + weather.latency(), self._arrivals[sender, topic] + 1e-6)
        # A producer's retry comes after what it sent later.
        delays = [weather.random.uniform(0, 8) if weather.strikes("work delayed and overtaken") else arrival - now]
        if weather.strikes("work repeated"):
            delays.append(weather.random.uniform(0, 8))
        for delay in delays:
            self._loop.after(delay, self._append, topic, batch)

    def join(self, topic, inbox):
        self._receivers[topic].append(inbox)
        for at, batch in self._recent[topic]:
            if at >= self._loop.time() - LOOK_BACK[topic]:
                self._deliver(topic, batch, self._receivers[topic] if topic == "requests" else [inbox])

    def leave(self, topic, inbox, cleanly):
        self._loop.after(0 if cleanly else SESSION, self._receivers[topic].remove, inbox)

    def _append(self, topic, batch):
        self._recent[topic].append((self._loop.time(), batch))
        self._deliver(topic, batch, self._receivers[topic])

    def _deliver(self, topic, batch, inboxes):
        if topic != "requests":
            for inbox in inboxes:
                inbox.add([batch])
        elif inboxes:
            for partition, part in share(batch, PARTITIONS).items():
                inboxes[partition % len(inboxes)].add([part])


class Bus:
    private = False

    def __init__(self, process, loop, weather, broker, topics):
        self.process, self.loop, self.weather, self.broker, self._topics = process, loop, weather, broker, topics

    def connect(self):
        return nullcontext()

    async def travel(self):
        await asyncio.sleep(max(self.broker.down_until - self.loop.time(), 0) + self.weather.latency())

    async def read_state(self):
        broker, process, weather = self.broker, self.process, self.weather
        cursor, end, losses = Cursor(process, asyncio.Event()), broker.end, broker.losses
        process.read, process.misled, last = -1, False, None
        broker.cursors.append(cursor)
        try:
            while True:
                await self.travel()
                if weather.strikes("slow reader"):
                    await asyncio.sleep(weather.random.uniform(0, 4))
                await process.reach("while reading")
                cursor.news.clear()
                if cursor.doom or cursor.position > broker.end or (losses != broker.losses and not cursor.caught_up):
                    raise LogReset(cursor.doom or "the offsets have gone back")
                entries, position = broker.fetch(cursor.position), max(broker.stable, cursor.position)
                if len(entries) > 1 and weather.strikes("page cut short"):
                    entries = entries[: weather.random.randrange(1, len(entries))]
                    position = entries[-1].offset + 1
                    cursor.news.set()
                begins = any(isinstance(each.record.fact, Epoch) for each in entries)
                if begins and last and cursor.caught_up and last not in broker.entries:
                    raise LogReset("the last record that was read is gone")
                last = entries[-1] if entries else last
                cursor.position, process.read = position, position - 1
                cursor.caught_up |= position >= end
                yield Page(entries, position - 1, cursor.caught_up)
                await cursor.news.wait()
        finally:
            broker.cursors.remove(cursor)

    @asynccontextmanager
    async def writer(self, name, epoch):
        producer = Producer(self, name, epoch)
        await self.travel()
        await self.process.reach("before fencing")
        self.broker.fence(name, producer)
        yield producer

    async def send(self, topic, batch):
        await self.process.reach("before sending work")
        self._topics.send(self.process.name, topic, batch)

    async def receive(self, topic):
        await self.process.reach()
        self._topics.join(topic, inbox := Inbox())
        try:
            while True:
                yield await inbox.take()
        finally:
            self._topics.leave(topic, inbox, cleanly=topic != "requests" or not self.process.dead)


class Producer:
    def __init__(self, bus, name, epoch):
        self._bus, self._name, self.epoch = bus, name, epoch
        self._written = 0
        self._transaction_at = -math.inf

    async def commit(self, records):
        bus, process = self._bus, self._bus.process
        read, losses = None if process.misled else min(process.read, _read_at_step.get()), bus.broker.losses
        await process.reach("before a commit")
        transaction = await asyncio.shield(bus.loop.spawn(self._land(records, read, losses)))
        await process.reach("after a commit")
        if not (transaction and transaction.committed) or bus.weather.strikes("commit landed unanswered"):
            raise InDoubt("the commit was not acknowledged")
        self._written += len(records)
        return transaction.entries[-1].offset

    async def _land(self, records, read, losses):
        bus, broker, process = self._bus, self._bus.broker, self._bus.process
        is_plain = bus.loop.time() < self._transaction_at + SECONDS_BETWEEN_TRANSACTIONS and len(records) <= ONE_BATCH
        if not is_plain:
            self._transaction_at = bus.loop.time()
        await bus.travel()
        if (
            broker.has_heard_from_a_successor(self._name, self.epoch)
            if is_plain
            else broker.has_fenced(self._name, self)
        ):
            bus.weather.tally["commit fenced"] += 1
            return None
        if self.epoch in broker.out_of_sequence:
            return None
        read = read if losses == broker.losses else None
        transaction = broker.begin(self._name, self.epoch, records, self._written, read)
        if is_plain:
            broker.finish(transaction, committed=True, marker=False)
            return transaction
        timeout = bus.loop.after(TRANSACTION_TIMEOUT, broker.finish, transaction, False)
        process.risk("inside a commit")
        await process.awake()
        if not process.dead:
            await bus.travel()
            timeout.cancel()
            broker.finish(transaction, committed=not bus.weather.strikes("commit aborted"))
        return transaction
