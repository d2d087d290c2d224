"""What the Kafka bus keeps out of the log."""

import asyncio
import gc

import pytest
import uvloop
from aiokafka.errors import ProducerFenced

import moorage.bus.kafka  # noqa: F401


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_kafka_errors_that_nobody_awaits_are_not_logged_and_other_errors_are(run, caplog):
    async def fail(error):
        raise error

    async def leave_behind():
        failed = []
        for kind in (ProducerFenced, ZeroDivisionError):
            future = asyncio.Future()
            future.set_exception(kind())
            failed += [future, asyncio.create_task(fail(kind()))]
        await asyncio.wait(failed)
        return failed

    gc.collect()
    caplog.clear()

    # They outlive their loop, as those in a cycle may.
    run(leave_behind())
    gc.collect()

    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 2
