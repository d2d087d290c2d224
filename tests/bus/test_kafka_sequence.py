"""Sequence numbers let a reader tell that it has skipped records."""

import pytest

from moorage.bus.kafka.bus import KafkaBus
from moorage.bus.kafka.clients import Cluster
from moorage.model.errors import BadInput
from tests.bus.helpers import commit, namespace, replay


async def test_each_writer_numbers_the_records_that_it_commits_from_zero(kafka, prefix, tidy):
    bus = KafkaBus(Cluster(kafka.address, prefix))
    async with bus.connect(), bus.writer("watcher", "w") as watcher:
        await watcher.commit([namespace("a"), namespace("b")])
        await commit(bus, namespace("c"), name="binder")
        with pytest.raises(BadInput):
            await watcher.commit([namespace("beside"), namespace("huge", padding="x" * 1_100_000)])
        await watcher.commit([namespace("d")])
        assert {entry.record.id: entry.sequence for entry in await replay(bus)} == {"a": 0, "b": 1, "c": 0, "d": 2}
