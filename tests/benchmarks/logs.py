"""Stands in for the watcher and the binder on real Kafka, so that one service can be measured with no other running."""

from contextlib import asynccontextmanager

from moorage.bus.kafka import Cluster, KafkaBus
from moorage.events.records import Epoch, Synced, put

# The tokens of the two writers' epochs.
WATCHER, BINDER = "watcher-0", "binder-0"
COMMIT_RECORDS = 500


def records_of(state):
    """One for each fact, as compaction leaves them."""
    return [put(fact) for table in state.tables.values() for fact in table.values()]


def synced(token):
    return put(Synced(id="binder", token=token))


@asynccontextmanager
async def log_of(kafka, prefix, records):
    """Makes the topics and writes `state`. Gives the bus, the watcher's writer and the last offset."""
    bus = KafkaBus(Cluster(kafka.address, prefix))
    async with bus.connect(), bus.writer("watcher", WATCHER) as watcher:
        async with bus.writer("binder", BINDER) as binder:
            await binder.commit([put(Epoch(id="binder", token=BINDER))])
        await watcher.commit([put(Epoch(id="watcher", token=WATCHER))])
        for start in range(0, len(records), COMMIT_RECORDS):
            await watcher.commit(records[start : start + COMMIT_RECORDS])
        yield bus, watcher, await watcher.commit([synced(BINDER)])
