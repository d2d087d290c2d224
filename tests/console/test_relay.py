"""The log of the memory bus, on its way to the console's process."""

import asyncio
import socket
from contextlib import asynccontextmanager

from moorage.console.relay import receive_log, send_log
from moorage.runtime.log import Log
from tests.console.support import SETTINGS


@asynccontextmanager
async def relaying(logs):
    """Gives the sender's end of the pipe, and the States that arrive once they are asked for."""
    near, far = socket.socketpair()
    (_, writer), (reader, other) = (
        await asyncio.open_connection(sock=near),
        await asyncio.open_connection(sock=far, limit=2**14),
    )
    sending = asyncio.create_task(send_log(lambda: logs[-1], writer))
    try:
        yield writer, receive_log(reader, SETTINGS.policies)
    finally:
        sending.cancel()
        writer.transport.abort()
        other.close()


def log_of(entries):
    log = Log(SETTINGS.policies)
    for offset, _, record in entries:
        log.state.apply(offset, record)
    return log


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def test_the_copy_has_the_same_facts_through_changes_and_a_new_log(recorded):
    half = len(recorded.log) // 2
    logs = [log_of(recorded.log[:half])]
    async with relaying(logs) as (_, states):
        copy = await anext(states)
        assert copy.tables == logs[0].state.tables
        following = asyncio.ensure_future(anext(states))
        for offset, _, record in recorded.log[half:]:
            logs[0].state.apply(offset, record)
        await until(lambda: copy.tables == logs[0].state.tables)
        assert copy.pending.keys() == logs[0].state.pending.keys()
        logs.append(log_of(recorded.log[:half]))
        assert (await following).tables == logs[1].state.tables


async def test_a_reader_that_has_stopped_costs_the_sender_no_memory(recorded):
    logs = [log_of(recorded.log)]
    state = logs[0].state
    async with relaying(logs) as (pipe, _):
        pipe.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        pipe.transport.set_write_buffer_limits(1024)
        await until(lambda: pipe.transport.get_write_buffer_size() > 1024)
        stalled = pipe.transport.get_write_buffer_size()
        for _ in range(4):
            for id, fact in state.controllers.items():
                state.controllers.put(id, fact)
            await asyncio.sleep(0.2)
        assert pipe.transport.get_write_buffer_size() <= stalled
