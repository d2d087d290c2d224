"""One broker of three is frozen. No request times out here, so whatever waits for that broker waits for good."""

import asyncio
import signal
from contextlib import aclosing

import pytest

from moorage.bus.kafka import Cluster, KafkaBus, clients, writer
from moorage.model.kafka import KafkaSettings
from tests.bus.helpers import commit, namespace, read_to, receiving, records, replay, requests, until
from tests.rig.kafka import ThreeBrokers
from tests.rig.topics import Topics

pytestmark = pytest.mark.server

# The cluster drops a silent broker after 3 s instead of 9, and has one coordinator of each kind.
QUICK = {
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 300,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
}


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with ThreeBrokers(QUICK, log_dir=tmp_path_factory.mktemp("kafka")) as brokers:
        yield brokers


async def test_old_and_new_clients_go_on_once_the_cluster_has_dropped_the_leader_of_state(
    brokers, prefix, tidy, monkeypatch
):
    monkeypatch.setattr(clients, "REQUEST_TIMEOUT", 600)
    monkeypatch.setattr(writer, "TRANSACTION_TIMEOUT", 90)
    settings = KafkaSettings(replication_factor=3, request_partitions=3, audit_partitions=1)
    bus, facts = KafkaBus(Cluster(brokers.address, prefix, settings)), list(map(namespace, "abc"))
    async with bus.connect(), aclosing(bus.read_state()) as pages, receiving(bus, "requests") as items:
        await bus.send("requests", requests("before", "abcdefgh"))
        await until(lambda: len(items) == 8)
        async with bus.writer("binder", "e") as old:
            await read_to(pages, await old.commit(facts[:1]))
            [state] = await asyncio.to_thread(Topics(brokers.address, prefix).partitions, "state")

            brokers.nodes[state["leader"]].process.send_signal(signal.SIGSTOP)

            await bus.send("requests", requests("during", "abcdefgh"))
            assert records(await read_to(pages, await old.commit(facts[1:2]))) == facts[1:2]
        await until(lambda: {item.owner for item in items if item.workload == "during"} == set("abcdefgh"))
        async with bus.connect():
            await read_to(pages, await commit(bus, facts[2]))
            assert records(await replay(bus)) == facts
