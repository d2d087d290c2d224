"""What both buses promise."""

import asyncio
from contextlib import aclosing

import pytest

from moorage.bus.kafka import Cluster, KafkaBus
from moorage.bus.memory import MemoryBus
from moorage.bus.port import InDoubt
from moorage.events.codec import FACTS
from moorage.events.facts import Namespace
from moorage.events.records import delete, put
from moorage.events.work import TOPICS, Batch
from tests.bus.helpers import (
    catch_up,
    commit,
    namespace,
    nominations,
    read_to,
    receiving,
    records,
    replay,
    requests,
    until,
)
from tests.bus.samples import sample


@pytest.fixture(params=["memory", pytest.param("kafka", marks=pytest.mark.server)])
def unconnected(request, prefix):
    if request.param == "memory":
        return MemoryBus()
    return KafkaBus(Cluster(request.getfixturevalue("kafka").address, prefix))


@pytest.fixture
async def bus(unconnected, tidy):
    async with unconnected.connect():
        yield unconnected


async def test_a_reader_of_an_empty_log_is_told_it_has_caught_up(bus):
    async with aclosing(bus.read_state()) as pages:
        assert await anext(pages) == ([], -1, True)


async def test_records_come_in_order_with_their_writer_epoch_and_offset(bus):
    a, b, c, d = map(namespace, "abcd")
    async with aclosing(bus.read_state()) as pages, bus.writer("watcher", "w") as w, bus.writer("binder", "b") as bi:
        await catch_up(pages)
        offsets = [await w.commit([a, b]), await bi.commit([c]), await w.commit([d])]
        entries = await read_to(pages, offsets[-1])
    assert [(entry.writer, entry.epoch, entry.record) for entry in entries] == [
        ("watcher", "w", a),
        ("watcher", "w", b),
        ("binder", "b", c),
        ("watcher", "w", d),
    ]
    assert [entry.offset for entry in entries] == [offsets[0] - 1, *offsets]
    assert offsets == sorted(set(offsets))


async def test_a_replay_gives_the_state_that_a_live_reader_has(bus):
    changes = [namespace("a"), namespace("b"), namespace("c"), delete(Namespace, "b"), namespace("a", v="2")]
    async with aclosing(bus.read_state()) as pages:
        await catch_up(pages)
        live = await read_to(pages, await commit(bus, *changes))
    assert records(live) == changes
    replayed = await replay(bus)
    assert replayed == [entry for entry in live if entry in replayed]
    latest = {entry.record.id: entry for entry in replayed}
    assert {entry.offset for entry in latest.values() if entry.record.fact} == {live[2].offset, live[4].offset}


async def test_a_replay_reaches_a_final_deletion(bus):
    last = await commit(bus, namespace("a"), delete(Namespace, "a"))
    async with aclosing(bus.read_state()) as pages:
        entries = await read_to(pages, last)
    assert not any({entry.record.id: entry.record.fact for entry in entries}.values())


async def test_a_commit_of_20_000_records_arrives_whole(bus):
    many = [namespace(str(n), padding="x" * 200) for n in range(20_000)]
    last = await commit(bus, *many)
    entries = await replay(bus)
    assert records(entries) == many
    assert entries[-1].offset == last


@pytest.mark.parametrize("iterations", [1, 10, 40])
async def test_a_cancelled_commit_writes_all_or_nothing(bus, iterations):
    many = [namespace(str(n), padding="x" * 20_000) for n in range(200)]
    async with bus.writer("watcher", "e") as writer:
        await writer.commit([namespace("first")])
        committing = asyncio.create_task(writer.commit(many))
        for _ in range(iterations):
            await asyncio.sleep(0.001)
        committing.cancel()
        await asyncio.wait([committing])
    await commit(bus, namespace("last"))
    assert records(await replay(bus))[1:-1] in ([], many)


async def test_a_writer_fences_only_earlier_writers_of_its_name(bus):
    async with bus.writer("binder", "old") as old, bus.writer("watcher", "w") as watcher:
        await old.commit([namespace("before")])
        async with bus.writer("binder", "new") as new:
            for _ in range(2):
                with pytest.raises(InDoubt):
                    await old.commit([namespace("fenced"), namespace("fenced too")])
            await new.commit([namespace("after")])
            await watcher.commit([namespace("other")])
    assert [entry.record.id for entry in await replay(bus)] == ["before", "after", "other"]


async def test_the_log_outlives_a_connection(unconnected, tidy):
    async with unconnected.connect():
        await commit(unconnected, namespace("a"))
    async with unconnected.connect():
        assert records(await replay(unconnected)) == [namespace("a")]


async def test_every_kind_of_fact_arrives_as_written(bus):
    facts = [put(sample(kind)) for kind in FACTS.values()]
    await commit(bus, *facts)
    assert records(await replay(bus)) == facts


@pytest.mark.parametrize(("kind", "topic"), TOPICS.items(), ids=[kind.__name__ for kind in TOPICS])
async def test_every_kind_of_work_arrives_as_sent(bus, kind, topic):
    batch = Batch(epoch="e", items=(sample(kind),), sent_at=1.5)
    async with aclosing(bus.receive(topic)) as received:
        batches, _ = await asyncio.gather(anext(received), bus.send(topic, batch))
    assert batches == [batch]


async def test_every_receiver_of_nominations_gets_them_all_in_order(bus):
    names = [str(n) for n in range(100)]
    async with receiving(bus, "nominations") as one, receiving(bus, "nominations") as other:
        for name in names:
            await bus.send("nominations", nominations(name))
        await until(lambda: len(one) == len(other) == len(names))
    assert [item.workload for item in one] == [item.workload for item in other] == names


async def test_receivers_share_requests_by_owner_and_one_takes_over_from_another(bus):
    owners = [f"owner-{n}" for n in range(60)]

    def seen(items, workload):
        return [item.owner for item in items if item.workload == workload]

    async def send(workload, *receivers):
        await bus.send("requests", requests(workload, owners))
        await until(lambda: {owner for items in receivers for owner in seen(items, workload)} == set(owners))

    async with receiving(bus, "requests") as one:
        async with receiving(bus, "requests") as other:
            # Until both have joined.
            for round in range(300):
                await send(str(round), one, other)
                if seen(one, str(round)) and seen(other, str(round)):
                    break
            await send("first", one, other)
            await send("second", one, other)
        assert sorted(seen(one, "first") + seen(other, "first")) == sorted(owners)
        assert set(seen(one, "first")) == set(seen(one, "second"))
        assert 0 < len(seen(one, "first")) < len(owners)
        await send("alone", one)
