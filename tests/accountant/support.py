"""Runs the accountant on real Kafka."""

import asyncio
from contextlib import asynccontextmanager
from datetime import date

from moorage.accountant.billing import decode_row
from moorage.accountant.service import Accountant
from moorage.accountant.statement import statement
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.publisher import open_publisher
from moorage.bus.kafka.topics import prepare_topics
from moorage.cli.history import read_tables
from moorage.model.kafka import KafkaSettings
from tests.auditor.support import START, counted, translated


async def audited(kafka, prefix, events, **settings):
    """New topics, with these events on `audit` and none of them counted."""
    # The simulator's day is long ago.
    cluster = Cluster(kafka.address, prefix, KafkaSettings(audit_retention="forever", **settings))
    await prepare_topics(cluster)
    await publish(cluster, events)
    assert (await read_tables(cluster)).uncounted == len(events)
    return cluster


async def publish(cluster, events):
    async with open_publisher(cluster) as publisher:
        for event in events:
            await publisher.send(event)
        await publisher.save(START)


async def all_counted(cluster):
    while (await read_tables(cluster)).uncounted:  # noqa: ASYNC110
        await asyncio.sleep(0.5)


@asynccontextmanager
async def accounting(cluster):
    async with asyncio.timeout(180), asyncio.TaskGroup() as tasks:
        running = tasks.create_task((accountant := Accountant(cluster)).run())
        yield accountant
        running.cancel()


async def check_totals(cluster, log):
    def entries(rows):
        return statement(rows, ["day", "cluster_queue"], date.min, date.max, now=int(log[-1][1] * 1000))

    assert entries((await read_tables(cluster)).rows) == entries(map(decode_row, counted(translated(log)).values()))


async def check_that_all_is_counted(cluster, log):
    async with accounting(cluster):
        await all_counted(cluster)
    await check_totals(cluster, log)
