"""Carries the log of the memory bus through a pipe, to the console's process.

The sender runs beside the services that decide, so it does as little as it can. It sends each fact as it now stands,
a few times a second, and a slow reader only makes it skip more of the versions between. That is what compaction does to
the log, so the fold is the same.

A record is a line with its key, a tab and its value. Two other lines begin a new log and end a round of changes.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import msgspec

from moorage.events.codec import decode_record
from moorage.events.records import Record
from moorage.model.policies import Registry
from moorage.runtime.log import Log
from moorage.state.fold import State

_NEW_LOG, _END_OF_ROUND = b"new\n", b"end\n"
_SECONDS_BETWEEN_ROUNDS = 0.25
# Encoding this many takes well under a millisecond, after which the other services get their turn.
_SLICE = 100
# No record is larger than Kafka would take.
LONGEST_LINE = 2**25


async def send_log(current: Callable[[], Log], pipe: asyncio.StreamWriter) -> None:
    """Runs until the reader has gone."""
    with suppress(ConnectionError):
        while True:
            log = current()
            # Before the watcher has listed everything, the log would show a cluster that is half empty.
            if log.state.synced_epoch:
                await _send(log.state, pipe, lambda log=log: current() is log)  # type: ignore[misc]
            await asyncio.sleep(_SECONDS_BETWEEN_ROUNDS)


async def _send(state: State, pipe: asyncio.StreamWriter, is_current: Callable[[], bool]) -> None:
    feeds = [(tag, table, table.follow()) for tag, table in state.tables.items()]
    await _write(pipe, _NEW_LOG)
    while is_current():
        # The facts are all looked up at one moment. They never change, so they can be encoded at leisure.
        taken = [(tag, ids, list(map(table.get, ids))) for tag, table, feed in feeds if (ids := list(feed.take()))]
        for tag, ids, facts in taken:
            for start in range(0, len(ids), _SLICE):
                pairs = zip(ids[start : start + _SLICE], facts[start : start + _SLICE], strict=True)
                await _write(pipe, b"".join(_line(f"{tag}/{id}", fact) for id, fact in pairs))
        if taken:
            await _write(pipe, _END_OF_ROUND)
        await asyncio.sleep(_SECONDS_BETWEEN_ROUNDS)


def _line(key: str, fact: object) -> bytes:
    return b"%b\t%b\n" % (msgspec.json.encode(key), b"" if fact is None else msgspec.json.encode(fact))


async def _write(pipe: asyncio.StreamWriter, data: bytes) -> None:
    if pipe.is_closing():
        raise ConnectionResetError
    pipe.write(data)
    await pipe.drain()
    await asyncio.sleep(0)


async def receive_log(pipe: asyncio.StreamReader, policies: Registry) -> AsyncIterator[State]:
    """Yields a State for each new log, and keeps it up to date. It ends when the pipe is closed."""
    state, is_new, records = State(policies), True, list[Record]()
    async for line in pipe:
        if line == _NEW_LOG:
            state, is_new, records = State(policies), True, []
        elif line == _END_OF_ROUND:
            for record in records:
                state.apply(state.offset + 1, record)
            records = []
            if is_new:
                is_new = False
                state.end_replay()
                yield state
        elif line.endswith(b"\n"):
            key, _, value = line[:-1].partition(b"\t")
            records.append(decode_record(msgspec.json.decode(key, type=str).encode(), value or None))
