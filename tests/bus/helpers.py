"""Shorthand for the bus tests, and plain Kafka clients that work behind the bus's back."""

import asyncio
import random
from contextlib import aclosing, asynccontextmanager

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from moorage.events.codec import encode_headers, encode_record
from moorage.events.facts import Namespace
from moorage.events.records import put
from moorage.events.work import Batch, Nomination, Request


def namespace(name, **labels):
    return put(Namespace(id=name, labels=labels))


def nominations(*workloads):
    return Batch(epoch="e", items=tuple(Nomination(workload=name, attempt=0, offset=0) for name in workloads))


def requests(workload, owners):
    return Batch(epoch="e", items=tuple(Request(workload=workload, attempt=0, offset=0, owner=o) for o in owners))


def noise(length):
    """Text that does not compress."""
    return random.Random(0).randbytes(length // 2).hex()


def records(entries):
    return [entry.record for entry in entries]


async def commit(bus, *records, name="watcher"):
    async with bus.writer(name, "e") as writer:
        return await writer.commit(records)


async def read_until(pages, done):
    entries = []
    async with asyncio.timeout(60):
        while True:
            page = await anext(pages)
            entries += page.entries
            if done(page):
                return entries


async def read_to(pages, offset):
    return await read_until(pages, lambda page: page.reached >= offset)


async def catch_up(pages):
    return await read_until(pages, lambda page: page.caught_up)


async def replay(bus):
    async with aclosing(bus.read_state()) as pages:
        return await catch_up(pages)


async def until(condition):
    for _ in range(3000):
        if condition():
            return
        await asyncio.sleep(0.02)
    raise TimeoutError


@asynccontextmanager
async def receiving(bus, topic):
    """Gives a list that fills with the items received."""
    items = []

    async def collect():
        async with aclosing(bus.receive(topic)) as received:
            async for batches in received:
                items.extend(item for batch in batches for item in batch.items)

    task = asyncio.create_task(collect())
    await asyncio.sleep(0)
    try:
        yield items
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()


@asynccontextmanager
async def administering(kafka):
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


async def create_topic(kafka, topic, settings, partitions=1):
    async with administering(kafka) as admin:
        answer = await admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=settings)])
        assert answer.topic_errors[0][1] == 0


async def delete_topic(kafka, topic):
    async with administering(kafka) as admin:
        await admin.delete_topics([topic])
        while topic in await admin.list_topics():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


@asynccontextmanager
async def open_transaction(kafka, prefix, name, record):
    """A writer that has sent a record and not yet committed."""
    async with AIOKafkaProducer(bootstrap_servers=kafka.address, transactional_id=prefix + name) as producer:
        await producer.begin_transaction()
        key, value = encode_record(record)
        await producer.send_and_wait(prefix + "state", value, key, headers=encode_headers(name, "e"))
        yield producer
