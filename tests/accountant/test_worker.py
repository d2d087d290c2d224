"""The Faust app on real Kafka."""

import asyncio
from datetime import date

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from moorage.accountant.billing import decode_row
from moorage.accountant.service import Accountant
from moorage.accountant.statement import statement
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.history import extents_of
from moorage.bus.kafka.publisher import open_publisher
from moorage.bus.kafka.topics import prepare_topics
from moorage.cli.history import read_tables
from moorage.events.usage import CHANGELOG_TOPIC
from moorage.model.kafka import KafkaSettings
from tests.auditor.support import START, counted, translated


@pytest.fixture
async def cluster(kafka, prefix, log):
    """With the log's events on `audit`, and none of them counted."""
    # The simulator's day is long ago.
    cluster, events = Cluster(kafka.address, prefix, KafkaSettings(audit_retention="forever")), translated(log)
    await prepare_topics(cluster)
    async with open_publisher(cluster) as publisher:
        for event in events:
            await publisher.send(event)
        await publisher.save(START)
    assert (await read_tables(cluster)).uncounted == len(events)
    return cluster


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


async def write_rows(cluster, *rows):
    async with AIOKafkaProducer(bootstrap_servers=cluster.servers) as producer:
        for key, value in rows:
            await producer.send_and_wait(cluster.prefix + CHANGELOG_TOPIC, value, key, partition=0)


async def test_events_that_the_groups_offsets_have_skipped_are_still_counted(cluster, prefix, log):
    # As if Faust had committed them, and died before its writes landed.
    extents = await extents_of(cluster, "audit")
    async with AIOKafkaConsumer(
        bootstrap_servers=cluster.servers, group_id=f"{prefix}accountant", enable_auto_commit=False
    ) as consumer:
        # Half of the partitions have one event left, and half have none.
        ahead = {TopicPartition(f"{prefix}audit", n): each.stop - n % 2 for n, each in extents.items() if each}
        consumer.assign(list(ahead))
        await consumer.commit(ahead)

    await check_that_all_is_counted(cluster, log)


async def test_foreign_keys_in_the_changelog_are_reported_and_skipped(cluster, prefix, log, caplog, capsys):
    await write_rows(cluster, (b"stray", b"text"), (b"\xff", None), (b"0/other", b"{}"), (b"1/mark", b"misplaced"))

    await check_that_all_is_counted(cluster, log)

    warning = f"offset 0 in partition 0 of {prefix}{CHANGELOG_TOPIC}: no accountant wrote its key"
    assert warning in caplog.text
    assert warning in capsys.readouterr().err
    assert "starts again" not in caplog.text


async def test_a_row_of_its_own_that_it_cannot_read_is_named(cluster, caplog):
    async def stopped():
        return "starts again" in caplog.text

    await write_rows(cluster, (b"0/mark", b'{"type": "mark", "formatversion": 2}'))

    await run_accountant(cluster, stopped)

    assert "cannot read the row '0/mark' of the accountant's changelog" in caplog.text
