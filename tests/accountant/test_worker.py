"""The Faust app on real Kafka."""

import asyncio

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from moorage.bus.kafka.history import extents_of
from moorage.cli.history import read_tables
from moorage.events.usage import CHANGELOG_TOPIC, changelog_writer
from tests.accountant.support import accounting, audited, check_that_all_is_counted
from tests.auditor.support import counted, translated
from tests.rig.process import wait_for


@pytest.fixture
async def cluster(kafka, prefix, log):
    return await audited(kafka, prefix, translated(log))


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
    await write_rows(cluster, (b"0/mark", b'{"type": "mark", "formatversion": 2}'))

    async with accounting(cluster):
        await asyncio.to_thread(wait_for, lambda: "starts again" in caplog.text, 90, "the worker to stop")

    assert "cannot read the row '0/mark' of the accountant's changelog" in caplog.text


async def test_it_goes_on_from_rows_written_without_transactions_and_drops_those_left_uncommitted(kafka, prefix, log):
    events = translated(log)
    cluster = await audited(kafka, prefix, events, audit_partitions=1)
    rows = counted(events[: len(events) // 2])
    await write_rows(cluster, *sorted(rows.items(), key=lambda row: row[0] == b"0/mark"))
    # With these events gone, only the rows know of their usage.
    async with cluster.admin() as admin:
        await admin.delete_records({TopicPartition(f"{prefix}audit", 0): RecordsToDelete(len(events) // 2)})
    async with cluster.producer(transactional_id=prefix + changelog_writer(0)) as dying:
        await dying.begin_transaction()
        await dying.send_and_wait(prefix + CHANGELOG_TOPIC, b'{"type": "mark", "applied": "z"}', b"0/mark", 0)
    assert (await read_tables(cluster)).uncounted == len(events) - len(events) // 2

    await check_that_all_is_counted(cluster, log)
