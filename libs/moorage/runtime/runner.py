"""Runs any set of services in one process, on any bus, against any Kubernetes, and restarts them after any doubt."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from random import Random
from typing import Any

from moorage.bus.memory import MemoryBus
from moorage.bus.port import Bus, InDoubt, LogReset
from moorage.config.settings import Settings
from moorage.kube.port import Kubernetes
from moorage.model.errors import Unavailable
from moorage.runtime.core import Core
from moorage.runtime.leadership import Host, Term
from moorage.runtime.leases import Elector, LeaseLost
from moorage.runtime.log import Log
from moorage.runtime.telemetry import metrics
from moorage.state.fold import State

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0

Service = type[Core[Any]]


class Runner:
    def __init__(
        self,
        services: Sequence[Service],
        *,
        settings: Settings,
        bus: Bus,
        kubernetes: Kubernetes,
        elector: Elector,
        clock: Callable[[], float],
        seed: int,
    ) -> None:
        self._services = services
        self._host = Host(settings, bus, kubernetes, clock, Random(seed))
        self._elector = elector
        self._log = Log(settings.policies)
        self._terms: dict[str, Term] = {}

    @property
    def state(self) -> State:
        return self._log.state

    @property
    def parts(self) -> tuple[Bus, Log, list[Term]]:
        """The current bus, log and terms, for probes and gauges. Do not keep them, since a restart replaces them."""
        return self._host.bus, self._log, list(self._terms.values())

    def status(self) -> dict[str, str]:
        """By service: `starting` until the log is read, then `standing by` or `deciding`."""
        idle = "standing by" if self._log.caught_up else "starting"
        deciding = {name for name, term in self._terms.items() if term.deciding}
        return {service.name: "deciding" if service.name in deciding else idle for service in self._services}

    async def run(self) -> None:
        """Runs for ever. A bus that cannot be reached at the start is an error; later it is waited for."""
        private, connected = self._host.bus.private, False
        # Services on a private bus are useless apart, so they lead together or not at all.
        teams = [self._services] if private else [[service] for service in self._services]

        async def session(bus: Bus) -> None:
            nonlocal connected
            async with bus.connect(), asyncio.TaskGroup() as tasks:
                connected = True
                tasks.create_task(self._log.follow(bus))
                for team in teams:
                    tasks.create_task(self._serve(team))

        while True:
            try:
                await asyncio.create_task(session(self._host.bus))
            except Exception as error:
                cause = _cause(error)
                if not (connected and isinstance(cause, LogReset | Unavailable)):
                    raise cause from cause.__cause__
                self._log = Log(self._host.settings.policies)
                if private:
                    self._host = self._host._replace(bus=MemoryBus())
                await _start_over("starting over, empty" if private else "reading the log from its beginning", cause)

    async def _serve(self, team: Sequence[Service]) -> None:
        elected = [service.name for service in team if service.elected]

        async def lead() -> None:
            async with self._elector.lead(elected) if elected else nullcontext(), asyncio.TaskGroup() as tasks:
                for service in team:
                    term = self._terms[service.name] = Term(service, self._host, self._log)
                    tasks.create_task(term.run())

        while True:
            try:
                await asyncio.create_task(lead())
            except Exception as error:
                cause = _cause(error)
                if not isinstance(cause, LeaseLost | InDoubt):
                    raise
                if self._host.bus.private:
                    # The next leader cannot see this log, and may give away the room and quota committed on it.
                    raise LogReset(str(cause)) from None
                await _start_over(f"{', '.join(elected)} starting over at the Lease", cause)


def _cause(error: Exception) -> Exception:
    """The gravest error out of nested task groups: a bug, then trouble with the log, then doubt about a term."""
    if not isinstance(error, ExceptionGroup):
        return error
    return min(
        map(_cause, error.exceptions),
        key=lambda cause: (isinstance(cause, LeaseLost | InDoubt), isinstance(cause, LogReset | Unavailable)),
    )


async def _start_over(what: str, cause: Exception) -> None:
    # A TaskGroup swallows a cancellation that coincides with an error, so it is raised again here. A TaskGroup also
    # leaves `cancelling()` too high on its own task, which is why callers run each try in a new task.
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    logger.warning("%s; %s", cause, what)
    metrics.RESTARTS.labels(type(cause).__name__).inc()
    await asyncio.sleep(_PAUSE_SECONDS)
