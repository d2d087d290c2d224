"""The console, as `moorage run` sees it.

Answers can take seconds of CPU, and a thread would share the interpreter's lock with the services that decide. So the
server is a child process with a fold of its own, and nothing here ever waits for it.
"""

import asyncio
import logging
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import msgspec

from moorage.config.settings import Settings
from moorage.console.relay import send_log
from moorage.model.errors import Unavailable, describe
from moorage.model.meta import Struct
from moorage.runtime.log import Log
from moorage.runtime.tls import GivenFiles, Tls

logger = logging.getLogger(__name__)

# In seconds.
HEARTBEAT = 2.0
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
# About two minutes. Heartbeats are counted instead of seconds, so that a process that was paused is not blamed.
_STUCK_BEATS = 60


class Orders(Struct, frozen=True):
    """The first line of the worker's input. These are the options of `moorage run`."""

    kubeconfig: str | None
    bus: str
    config: tuple[str, ...]
    log_format: Literal["text", "json"]
    log_level: Literal["debug", "info", "warning", "error"]


class Report(Struct, frozen=True):
    """A line of the worker's output."""

    ready: bool = False
    # Why it is about to end.
    failure: str = ""


class Console:
    name = "console"

    def __init__(
        self, settings: Settings, worker: str, orders: Orders, log: Callable[[], Log] | None, *, alone: bool
    ) -> None:
        """`worker` is the module to run. `log` gives this process's log, if the worker cannot read it from Kafka."""
        if settings.console and settings.console.cert_file:
            # A certificate that cannot be used is an error in the configuration, which no restart would mend.
            GivenFiles(settings.console, Tls(self.name))
        self._worker = worker
        self._orders = orders
        self._log = log
        self._alone = alone
        self._last = Report()
        self._has_served = False
        self._silent_beats = 0

    def status(self) -> dict[str, str]:
        """Beside other services it never fails a probe, since that would take them out of service too."""
        return {self.name: "deciding" if self._last.ready else "starting" if self._alone else "standing by"}

    async def run(self) -> None:
        """Runs for ever. A failure at the start is an error, unless that would stop other services."""
        pause = _FIRST_PAUSE
        while True:
            why = await self._work()
            if self._alone and not self._has_served:
                raise Unavailable(why)
            pause = _FIRST_PAUSE if self._last.ready else min(2 * pause, _LONGEST_PAUSE)
            self._last = Report()
            logger.warning("%s; the console starts again in %g s", why, pause)
            await asyncio.sleep(pause)

    async def _work(self) -> str:
        """Returns why the worker ended."""
        try:
            # With -P, no file in the working directory can stand in for a module.
            worker = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", self._worker, stdin=PIPE, stdout=PIPE
            )
        except OSError as error:
            return f"the console's process cannot be started: {error}"
        assert worker.stdin
        worker.stdin.write(msgspec.json.encode(self._orders) + b"\n")
        tasks = [asyncio.create_task(self._listen(worker))]
        tasks += [asyncio.create_task(send_log(self._log, worker.stdin))] if self._log else []
        self._silent_beats = 0
        try:
            while not (await asyncio.wait(tasks[:1], timeout=HEARTBEAT))[0]:
                if tasks[-1].done() and (failure := tasks[-1].exception()):
                    return f"the log cannot be sent to the console: {describe(failure)}"
                self._silent_beats += 1
                if self._silent_beats > _STUCK_BEATS:
                    return "the console's process has said nothing for two minutes"
        finally:
            for task in tasks:
                task.cancel()
            # It has nothing to save.
            with suppress(ProcessLookupError):
                worker.kill()
            await worker.wait()
        return self._last.failure or f"the console's process ended with status {worker.returncode}"

    async def _listen(self, worker: Process) -> None:
        assert worker.stdout
        async for line in worker.stdout:
            self._last, self._silent_beats = msgspec.json.decode(line, type=Report), 0
            self._has_served |= self._last.ready
        await worker.wait()
