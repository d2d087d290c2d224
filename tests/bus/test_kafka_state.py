"""Transactions, compaction and damage on a real `state` topic."""

import asyncio
import math
import time
from contextlib import aclosing

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from moorage.bus.kafka import Cluster, KafkaBus, clients
from moorage.bus.port import InDoubt, LogReset, UnreadableRecord
from moorage.events.codec import encode_headers
from moorage.events.decisions import Attempt
from moorage.events.facts import Namespace
from moorage.events.records import Epoch, delete, put
from moorage.model.errors import BadInput, Unavailable
from tests.bus.helpers import (
    administering,
    catch_up,
    commit,
    create_topic,
    delete_topic,
    namespace,
    noise,
    open_transaction,
    read_to,
    read_until,
    records,
    replay,
)
from tests.rig.kafka import FAST_COMPACTION


async def test_an_aborted_transaction_is_never_seen(kafka, prefix, kafka_bus):
    await commit(kafka_bus, namespace("kept"))
    async with open_transaction(kafka, prefix, "binder", namespace("aborted")) as producer:
        await producer.abort_transaction()
    assert records(await replay(kafka_bus)) == [namespace("kept")]


async def test_a_reader_has_not_caught_up_while_an_open_transaction_hides_a_commit(kafka, prefix, kafka_bus):
    await commit(kafka_bus, namespace("before"))
    async with open_transaction(kafka, prefix, "binder", namespace("open")) as producer:
        await commit(kafka_bus, namespace("behind"))
        async with aclosing(kafka_bus.read_state()) as pages:
            page = await anext(pages)
            assert (records(page.entries), page.caught_up) == ([namespace("before")], False)
            await producer.commit_transaction()
            assert records(await catch_up(pages)) == [namespace("open"), namespace("behind")]


async def test_a_successor_clears_the_transaction_that_a_dead_writer_left_open(kafka, prefix, kafka_bus):
    async with open_transaction(kafka, prefix, "binder", namespace("orphan")):
        pass
    await commit(kafka_bus, namespace("successor"), name="binder")
    assert records(await replay(kafka_bus)) == [namespace("successor")]


async def test_at_a_new_epoch_a_reader_notices_that_the_last_record_it_read_is_gone(kafka, prefix, kafka_bus):
    topic = prefix + "state"
    await commit(kafka_bus, namespace("a"))
    async with aclosing(kafka_bus.read_state()) as pages:
        await catch_up(pages)
        offset = await commit(kafka_bus, put(Epoch(id="watcher", token="first")))
        await read_to(pages, offset)

        async with administering(kafka) as admin:
            # Only then may records be deleted.
            await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {"cleanup.policy": "delete"})])
            await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(offset + 1)})

        with pytest.raises(LogReset, match=f"no longer has the record that was read at offset {offset}"):
            await read_to(pages, await commit(kafka_bus, put(Epoch(id="watcher", token="second"))))


async def test_nothing_is_committed_when_the_broker_refuses_a_part(kafka, prefix, tidy):
    await create_topic(kafka, prefix + "state", {"cleanup.policy": "compact", "max.message.bytes": "100000"})
    bus = KafkaBus(Cluster(kafka.address, prefix))
    async with bus.connect():
        with pytest.raises(InDoubt, match="MessageSizeTooLarge"):
            await commit(bus, namespace("accepted"), namespace("refused", padding=noise(600_000)))
        assert await replay(bus) == []


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (namespace("huge", padding="x" * 1_100_000), r"namespace 'huge' .* takes 1,100,\d+ bytes"),
        (put(Attempt(id="never", number=1, not_before=math.inf)), r"attempt 'never' .*notBefore"),
    ],
    ids=["too large", "unreadable once encoded"],
)
async def test_a_record_that_cannot_be_written_is_named_and_nothing_is_committed(kafka_bus, record, message):
    large = namespace("large", padding=noise(990_000))
    async with kafka_bus.writer("watcher", "e") as writer:
        with pytest.raises(BadInput, match=message):
            await writer.commit([namespace("beside"), record])
        await writer.commit([namespace("small"), large])
    assert records(await replay(kafka_bus)) == [namespace("small"), large]


async def test_a_long_replay_comes_in_bounded_pages(kafka_bus):
    await commit(kafka_bus, *(namespace(str(n)) for n in range(10_000)))
    sizes = []
    async with aclosing(kafka_bus.read_state()) as pages:
        await read_until(pages, lambda page: sizes.append(len(page.entries)) or page.caught_up)
    assert sum(sizes) == 10_000
    assert max(sizes) <= 2000


@pytest.mark.parametrize(
    ("key", "value", "headers", "message"),
    [
        (b"comet/a", b'{"type":"comet","id":"a"}', encode_headers("watcher", "e"), "unknown tag 'comet'"),
        (b"namespace/a", b"{}", [("format", b"99")], "unknown format version '99'"),
        (b"namespace/a", b"not JSON", encode_headers("watcher", "e"), "JSON is malformed"),
    ],
    ids=["tag", "version", "value"],
)
async def test_an_unreadable_record_stops_the_reader(kafka, prefix, kafka_bus, key, value, headers, message):
    await commit(kafka_bus, namespace("fine"))
    async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
        sent = await producer.send_and_wait(prefix + "state", value, key, headers=headers)
    with pytest.raises(UnreadableRecord, match=f"{prefix}state at offset {sent.offset}: {message}"):
        await replay(kafka_bus)


async def test_a_reader_that_was_paused_does_not_blame_the_broker(kafka_bus, monkeypatch):
    async with aclosing(kafka_bus.read_state()) as pages:
        await catch_up(pages)
        with monkeypatch.context() as patch:
            patch.setattr(clients, "PATIENCE", 0.1)
            reading = asyncio.create_task(anext(pages))
            await asyncio.sleep(0)
        time.sleep(0.2)  # noqa: ASYNC251
        await commit(kafka_bus, namespace("after"))
        assert records((await reading).entries) == [namespace("after")]


async def test_a_reader_notices_that_the_topic_is_gone(kafka, prefix, kafka_bus):
    async with aclosing(kafka_bus.read_state()) as pages:
        await catch_up(pages)
        await delete_topic(kafka, prefix + "state")
        with pytest.raises(Unavailable, match=f"{prefix}state is gone"):
            await anext(pages)


@pytest.mark.parametrize("before", [50, 0], ids=["offsets go back", "offsets do not tell"])
async def test_a_topic_made_again_resets_its_reader(kafka, prefix, kafka_bus, before):
    if before:
        await commit(kafka_bus, *(namespace(str(n)) for n in range(before)))
    async with aclosing(kafka_bus.read_state()) as pages:
        await catch_up(pages)
        await delete_topic(kafka, prefix + "state")
        async with kafka_bus.connect():
            await commit(kafka_bus, namespace("new"))
        with pytest.raises(LogReset):
            await read_to(pages, math.inf)
    assert records(await replay(kafka_bus)) == [namespace("new")]


async def test_compaction_resets_a_reader_left_behind_and_no_other(kafka, prefix, tidy):
    settings = {"cleanup.policy": "compact", **FAST_COMPACTION, "delete.retention.ms": "5000"}
    await create_topic(kafka, prefix + "state", settings)
    bus = KafkaBus(Cluster(kafka.address, prefix))
    async with bus.connect(), aclosing(bus.read_state()) as behind, aclosing(bus.read_state()) as abreast:
        # Compaction empties the batch of this abort's marker, but keeps it as the binder's last word.
        async with open_transaction(kafka, prefix, "binder", namespace("aborted")):
            pass
        async with bus.writer("binder", "e"), bus.writer("watcher", "e") as writer, asyncio.TaskGroup() as tasks:
            await writer.commit([namespace("kept"), namespace("deleted")])
            assert namespace("deleted") in records(await catch_up(behind))
            following = tasks.create_task(read_until(abreast, lambda page: namespace("end") in records(page.entries)))
            await writer.commit([delete(Namespace, "deleted")])
            async with asyncio.timeout(50):
                while (ids := {entry.record.id for entry in await replay(bus)}) != {"kept", "tick"}:
                    assert ids <= {"kept", "tick", "deleted"}
                    await writer.commit([namespace("tick")])
                    await asyncio.sleep(0.2)
            await writer.commit([namespace("end")])
        assert delete(Namespace, "deleted") in records(following.result())
        with pytest.raises(LogReset, match="deletions are kept for only 5 s"):
            await anext(behind)


async def settled(writer, pages, *records):
    """Commits and reads back, as a service does."""
    await read_to(pages, offset := await writer.commit(records))
    return offset


async def test_only_a_first_or_a_large_commit_takes_a_transaction_and_so_a_marker(kafka_bus):
    large = [namespace(f"large-{index}", text=noise(300_000)) for index in range(3)]
    commits = [[namespace("first")], [namespace("a"), namespace("b")], [namespace("c")], large, [namespace("d")]]
    async with kafka_bus.writer("binder", "e") as writer, aclosing(kafka_bus.read_state()) as pages:
        offsets = [await settled(writer, pages, *each) for each in commits]
    assert offsets == [0, 3, 4, 7, 9]
    assert records(await replay(kafka_bus)) == [record for each in commits for record in each]


@pytest.mark.parametrize("limit", ["SECONDS_BETWEEN_TRANSACTIONS", "HIGH_EPOCH"])
async def test_a_writer_whose_successor_could_get_another_producer_id_uses_transactions(kafka_bus, monkeypatch, limit):
    monkeypatch.setattr(f"moorage.bus.kafka.writer.{limit}", 0)
    async with kafka_bus.writer("binder", "e") as writer, aclosing(kafka_bus.read_state()) as pages:
        assert [await settled(writer, pages, namespace(name)) for name in "abc"] == [0, 2, 4]


async def test_a_successors_first_commit_fences_commits_in_no_transaction(kafka, prefix, kafka_bus):
    async with kafka_bus.writer("binder", "old") as old, aclosing(kafka_bus.read_state()) as pages:
        assert [await settled(old, pages, namespace(name)) for name in "abc"] == [0, 2, 3]
        async with kafka_bus.writer("binder", "new") as new:
            await settled(new, pages, namespace("new"))
            with pytest.raises(InDoubt, match=r"fenced|newer"):
                await old.commit([namespace("late")])
            await settled(new, pages, namespace("newer"))
    assert [entry.record.id for entry in await replay(kafka_bus)] == ["a", "b", "c", "new", "newer"]
