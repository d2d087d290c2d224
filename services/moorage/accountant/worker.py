"""The process that Faust runs in. It takes `Orders` on standard input, and ends when that is closed.

Faust cannot be stopped in bounded time, nor started again after a crash. But a crash costs the totals nothing, so on
any doubt this process ends at once, and the accountant starts another.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import msgspec
from faust.contrib.asgi import faust_app_running

from moorage.accountant.app import Counting
from moorage.accountant.worker_messages import Orders, Report
from moorage.bus.kafka import Cluster

# In seconds.
_IDLE = 2.0
_STUCK = 120.0
_LEAVING = 1.0
_TICK = 0.25
# An unchanged report is repeated this often, because the accountant takes a silent worker to be stuck.
_REPEAT = 5.0


class _Worker:
    def __init__(self, orders: Orders) -> None:
        cluster = Cluster(orders.servers, orders.prefix, orders.kafka)
        self._counting = Counting(cluster, orders.partitions, lambda text: _say(Report(warning=text[:500])))

    async def run(self) -> NoReturn:
        loop, dismissed = asyncio.get_running_loop(), asyncio.Event()
        dismiss = partial(loop.call_soon_threadsafe, dismissed.set)
        threading.Thread(target=_await_dismissal, args=[dismiss], daemon=True).start()
        parts = self._serve(dismissed), self._report()
        ended, _ = await asyncio.wait(
            [*map(asyncio.create_task, parts), self._counting.failure], return_when="FIRST_COMPLETED"
        )
        error = ended.pop().exception() or self._counting.app.crash_reason
        _end(f"{type(error).__name__}: {error}" if error else "")

    async def _serve(self, dismissed: asyncio.Event) -> None:
        async with faust_app_running(app := self._counting.app):
            await app.wait_for_stopped(dismissed.wait())
            if app.crash_reason:
                _end(f"{type(app.crash_reason).__name__}: {app.crash_reason}")

    async def _report(self) -> None:
        counting = self._counting
        last, progress, progressed, rewound = Report(), 0, time.monotonic(), 0.0
        said = 0.0
        while True:
            await asyncio.sleep(_TICK)
            report = Report(counting.active, dict(counting.results), counting.lag)
            counting.results.clear()
            if report != last or report.events or time.monotonic() - said > _REPEAT:
                _say(last := report)
                said = time.monotonic()
            replayed = counting.replayed
            if report.events or replayed != progress or (report.counting and not report.lag):
                progress, progressed = replayed, time.monotonic()
            elif time.monotonic() - progressed > _STUCK:
                _end(f"it has made no progress for {_STUCK:g} s")
            elif report.counting and time.monotonic() - max(progressed, rewound) > _IDLE:
                await counting.rewind()
                rewound = time.monotonic()


def _await_dismissal(dismiss: Callable[[], object]) -> None:
    sys.stdin.buffer.read()
    dismiss()
    # Give Faust time to leave the group, so that the other workers need not wait for its session to expire.
    time.sleep(_LEAVING)
    _end("")


def _say(report: Report) -> None:
    os.write(sys.stdout.fileno(), msgspec.json.encode(report) + b"\n")


def _end(why: str) -> NoReturn:
    try:
        print(why, file=sys.stderr, flush=True)
    finally:
        os._exit(1 if why else 0)


async def _main() -> None:
    await _Worker(msgspec.json.decode(sys.stdin.buffer.readline(), type=Orders)).run()


if __name__ == "__main__":
    # A terminal sends SIGINT to both processes. This one waits for the accountant to end it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    asyncio.run(_main())
