"""Runs the accountant on real Kafka."""

import asyncio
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


async def run_accountant(cluster, until):
    async with asyncio.timeout(90), asyncio.TaskGroup() as tasks:
        accountant = tasks.create_task(Accountant(cluster).run())
        while not await until():  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        accountant.cancel()


async def check_that_all_is_counted(cluster, log):
    def entries(rows):
        return statement(rows, ["day", "cluster_queue"], date.min, date.max, now=int(log[-1][1] * 1000))

    async def caught_up():
        return not (await read_tables(cluster)).uncounted

    await run_accountant(cluster, caught_up)
    assert entries((await read_tables(cluster)).rows) == entries(map(decode_row, counted(translated(log)).values()))
