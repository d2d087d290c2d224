"""The auditor on real Kafka, with a log that is compacted or replaced behind its back."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from moorage.auditor.service import Auditor
from moorage.bus.kafka import Cluster, KafkaBus
from moorage.bus.kafka.history import saved_position
from moorage.bus.kafka.publisher import open_publisher
from moorage.bus.kafka.topics import prepare_topics
from moorage.cli.history import read_events
from moorage.config.settings import Settings
from moorage.events.facts import Namespace
from moorage.events.records import Epoch, Synced, delete, put
from tests.auditor.support import name_of, raw_records
from tests.bus.helpers import administering, commit, delete_topic, namespace, open_transaction, replay
from tests.pipeline.world import Unopposed
from tests.rig.kafka import FAST_COMPACTION

SYNCED = put(Epoch(id="binder", token="t")), put(Synced(id="binder", token="t"))


@pytest.fixture
def cluster(kafka, prefix):
    return Cluster(kafka.address, prefix)


@asynccontextmanager
async def auditing(cluster):
    async with asyncio.timeout(90), asyncio.TaskGroup() as tasks:
        task = tasks.create_task(Auditor(cluster, Unopposed(), Settings().policies).run())
        yield
        task.cancel()


async def audited(cluster, *records):
    """Writes the records, and runs an auditor until it has saved a position past them. Returns every event."""
    offset = await commit(KafkaBus(cluster), *records)
    before = await saved_position(cluster)
    async with auditing(cluster):
        while (now := await saved_position(cluster)) == before or now.offset < offset or now.gap:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return [f"{name_of(each.event)} {each.event.subject}" async for page in read_events(cluster) for each in page]


async def test_only_compaction_of_what_it_has_not_read_is_a_gap(cluster, kafka, prefix):
    await prepare_topics(cluster)
    bus = KafkaBus(cluster)

    async def compacted(record):
        while record in [entry.record for entry in await replay(bus)]:
            await commit(bus, put(Epoch(id=f"roll-{asyncio.get_running_loop().time()}", token="")))
            await asyncio.sleep(0.3)

    told = await audited(cluster, *SYNCED, namespace("a", v="1"), namespace("a", v="2"), namespace("b"))
    assert told == ["changed namespace/a", "changed namespace/a", "changed namespace/b"]

    settings = FAST_COMPACTION | {"cleanup.policy": "compact", "delete.retention.ms": "600000"}
    async with administering(kafka) as admin:
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, f"{prefix}state", settings)])
    await compacted(namespace("a", v="1"))
    told.append("changed namespace/c")
    assert await audited(cluster, namespace("c")) == told

    # It came and went, so what stood at the position is as it was.
    await commit(bus, namespace("brief"), delete(Namespace, "brief"))
    await compacted(namespace("brief"))
    told += ["gap log", *(f"existing namespace/{name}" for name in "abcd")]
    assert await audited(cluster, namespace("d")) == told


async def test_a_crash_repeats_ids_and_a_replaced_log_is_a_gap_with_new_ones(cluster, kafka, prefix):
    await prepare_topics(cluster)
    await audited(cluster, *SYNCED, namespace("a"))
    early = await saved_position(cluster)
    async with open_transaction(kafka, prefix, "watcher", namespace("aborted")) as producer:
        await producer.abort_transaction()
    await audited(cluster, namespace("b"))

    # As if it had died between publishing and saving.
    async with open_publisher(cluster) as publisher:
        await publisher.save(early)
    told = [f"changed namespace/{name}" for name in "abc"]
    assert await audited(cluster, namespace("c")) == told
    values = [record.value for record in await raw_records(kafka, f"{prefix}audit")]
    assert (len(values), len(set(values))) == (4, 3)

    await delete_topic(kafka, f"{prefix}state")
    await prepare_topics(cluster)
    await commit(KafkaBus(cluster), namespace("a"), *SYNCED, namespace("new"))
    told += ["gap log", "existing namespace/a", "changed namespace/new"]
    async with auditing(cluster), aclosing(read_events(cluster, follow=True)) as pages:
        followed = []
        while len(followed) < len(told):
            followed += [each.event for each in await anext(pages)]
    assert [f"{name_of(event)} {event.subject}" for event in sorted(followed, key=lambda event: event.id)] == told
    [gap] = (event for event in followed if name_of(event) == "gap")
    assert (gap.data.reason, gap.data.since) == ("LogReplaced", followed[2].time)
