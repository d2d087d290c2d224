"""`audit` and `export` merge the partitions of a history that may be far larger than memory."""

from datetime import UTC, datetime
from zlib import crc32

from moorage.bus.kafka import Cluster
from moorage.bus.kafka import history as reading
from moorage.bus.kafka.publisher import open_publisher
from moorage.bus.kafka.topics import prepare_topics
from moorage.cli import history
from moorage.events import audit
from tests.auditor.support import START

EVENTS, FETCHED, PAGE = 6000, 20, 100


def id_of(index):
    return f"{1:013}-{index:015}-00-node"


def changed(index):
    """Every other one is about the same node, so that one partition is much longer than the rest."""
    name = f"node-{index % 2 and crc32(str(index).encode())}"
    data = audit.Object(kind="Node", name=name, manifest={})
    return audit.Changed(id=id_of(index), subject=name, time=datetime.now(UTC), data=data)


async def test_few_events_wait_for_the_other_partitions(kafka, prefix, monkeypatch):
    await prepare_topics(cluster := Cluster(kafka.address, prefix))
    async with open_publisher(cluster) as publisher:
        for index in range(EVENTS):
            await publisher.send(changed(index))
        await publisher.save(START)
    decoded, given, waiting = [], [], []
    monkeypatch.setattr(reading, "_PAGE_RECORDS", FETCHED)
    monkeypatch.setattr(history, "_PAGE_EVENTS", PAGE)
    monkeypatch.setattr(history, "decode_event", lambda value: decoded.append(None) or audit.decode_event(value))
    async for page in history.read_events(cluster):
        waiting.append(len(decoded) - len(given))
        given += (each.event.id for each in page)
    assert given == list(map(id_of, range(EVENTS)))
    assert max(waiting) <= PAGE + (publisher.topic.partitions + 1) * FETCHED
