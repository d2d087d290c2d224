"""The Faust app on real Kafka."""

import asyncio
from datetime import date

from aiokafka import AIOKafkaConsumer, TopicPartition

from moorage.accountant.billing import decode_row
from moorage.accountant.service import Accountant
from moorage.accountant.statement import statement
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.history import extents_of
from moorage.bus.kafka.publisher import open_publisher
from moorage.bus.kafka.topics import prepare_topics
from moorage.cli.history import read_tables
from moorage.model.kafka import KafkaSettings
from tests.history.support import START, counted, translated


async def test_events_that_the_groups_offsets_have_skipped_are_still_counted(kafka, prefix, log):
    def lines(rows):
        return statement(rows, ["day", "cluster_queue"], date.min, date.max, now=int(log[-1][1] * 1000))

    # The simulator's day is long ago.
    cluster, events = Cluster(kafka.address, prefix, KafkaSettings(audit_retention="forever")), translated(log)
    await prepare_topics(cluster)
    async with open_publisher(cluster) as publisher:
        for event in events:
            await publisher.send(event)
        await publisher.save(START)
    assert (await read_tables(cluster)).uncounted == len(events)
    # As if Faust had committed them, and died before its writes landed.
    extents = await extents_of(cluster, "audit")
    async with AIOKafkaConsumer(
        bootstrap_servers=kafka.address, group_id=f"{prefix}accountant", enable_auto_commit=False
    ) as consumer:
        # Half of the partitions have one event left, and half have none.
        ahead = {TopicPartition(f"{prefix}audit", n): each.stop - n % 2 for n, each in extents.items() if each}
        consumer.assign(list(ahead))
        await consumer.commit(ahead)

    async with asyncio.timeout(90), asyncio.TaskGroup() as tasks:
        accountant = tasks.create_task(Accountant(cluster).run())
        while (tables := await read_tables(cluster)).uncounted:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        accountant.cancel()

    assert lines(tables.rows) == lines(map(decode_row, counted(events).values()))
