"""An accountant that has been replaced cannot change a total, whenever its writes arrive."""

import asyncio

import pytest

from moorage.bus.kafka import Cluster
from moorage.bus.kafka.changelog import open_changelog
from moorage.bus.port import InDoubt
from moorage.cli.history import read_tables
from tests.accountant.support import accounting, all_counted, audited, check_that_all_is_counted, check_totals, publish
from tests.auditor.support import translated
from tests.rig.kafka import Kafka
from tests.rig.process import free_port, wait_for
from tests.rig.relay import Relay

pytestmark = pytest.mark.server


async def test_a_write_that_the_network_holds_up_past_a_rebalance_changes_nothing(prefix, log, tmp_path):
    relayed, events = f"127.0.0.1:{free_port()}", translated(log)
    with Kafka(relayed=relayed, log_dir=tmp_path) as kafka:
        cluster = await audited(kafka, prefix, events[: len(events) // 2], audit_partitions=1)
        async with Relay(relayed, kafka.addresses["RELAYED"]) as relay:
            async with accounting(Cluster(relayed, prefix, cluster.settings)):
                await relay.holding.wait()
            await publish(cluster, events[len(events) // 2 :])
            await check_that_all_is_counted(cluster, log)
            before = await read_tables(cluster)

            await relay.deliver()

        assert await read_tables(cluster) == before


async def test_a_writer_that_wakes_after_its_successor_has_started_is_refused(kafka, prefix, log):
    cluster = await audited(kafka, prefix, translated(log), audit_partitions=1)
    async with open_changelog(cluster, 0) as old:
        await check_that_all_is_counted(cluster, log)
        before = await read_tables(cluster)

        with pytest.raises(InDoubt, match="cannot commit to partition 0"):
            await old.commit({b"0/mark": b'{"type": "mark"}'})

    assert await read_tables(cluster) == before


async def test_partitions_move_and_come_back_with_exact_totals_and_no_restart(kafka, prefix, log, caplog):
    events = translated(log)
    third = len(events) // 3
    cluster = await audited(kafka, prefix, events[:third], audit_partitions=4)

    async with accounting(cluster):
        await all_counted(cluster)
        async with accounting(cluster) as second:
            await asyncio.to_thread(wait_for, lambda: "deciding" in second.status().values(), 90, "it to join")
            await publish(cluster, events[third : 2 * third])
            await all_counted(cluster)
        await publish(cluster, events[2 * third :])
        await all_counted(cluster)

    await check_totals(cluster, log)
    assert "starts again" not in caplog.text
