"""Watches a runner from outside, for the liveness probe and for Prometheus."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress

from prometheus_client.core import Metric

from moorage.model.errors import BadInput, Unavailable
from moorage.runtime.runner import Runner
from moorage.runtime.telemetry import metrics
from moorage.runtime.telemetry.gauges import cluster_gauges, gauge
from moorage.runtime.telemetry.series import Labels, prune

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 5.0
# A minute, which is longer than any wait that ends by itself. Counting checks leaves out a pause of the whole process.
_STUCK_CHECKS = 12
_READER = "the reader of the state topic"
# Only the process that leads this service reports the cluster's gauges, so that a sum over all counts nothing twice.
_SPEAKER = "queue-manager"


class Watchdog:
    """A part is stuck if it has had something to do for a minute, with the bus answering, and has not moved."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        # Offsets that are yet to be read. None while the bus does not answer.
        self._lag: int | None = None
        # For each part that has something to do: where it stands, and for how many checks it has stood there.
        self._standing: dict[str, tuple[object, int]] = {}

    async def run(self) -> None:
        while True:
            bus = self._runner.parts[0]
            # The runner says what is wrong with the bus, and a restart would not mend it.
            with suppress(Unavailable, BadInput):
                async with aclosing(bus.state_heads()) as heads:
                    async for head in heads:
                        if bus is not self._runner.parts[0]:
                            break
                        self._check(head)
                        await asyncio.sleep(_CHECK_SECONDS)
            self._lag, self._standing = None, {}
            await asyncio.sleep(_CHECK_SECONDS)

    def status(self) -> dict[str, str]:
        """The services that are stuck."""
        stuck = {part for part, (_, checks) in self._standing.items() if checks >= _STUCK_CHECKS}
        return {name: "stuck" for name in self._runner.status() if stuck & {name, _READER}}

    def collect(self) -> Iterator[Metric]:
        _, log, terms = self._runner.parts
        status = self._runner.status()
        deciding: dict[Labels, float] = {(name,): each == "deciding" for name, each in status.items()}
        yield gauge("moorage_deciding", "1 while a service is at work in this process", ("service",), deciding)
        leading = {term.name for term in terms if term.running}
        leases: dict[Labels, float] = {(f"moorage-{name}",): name in leading for name in status if name != "scorer"}
        yield gauge("leader_election_master_status", "1 while this process holds the Lease", ("name",), leases)
        yield gauge("moorage_state_offset", "The offset of the state topic that is folded", (), {(): log.reached})
        lag: dict[Labels, float] = {} if self._lag is None else {(): self._lag}
        yield gauge("moorage_state_lag", "Offsets of the state topic that were unread at the last check", (), lag)
        yield gauge("moorage_bus_up", "1 if the bus answered the last check", (), {(): bool(lag)})
        if status.get(_SPEAKER) == "deciding":
            yield from cluster_gauges(log.state, time.time())
        self._forget_deleted_queues()
        for series in metrics.SERIES:
            yield series.collect()

    def _forget_deleted_queues(self) -> None:
        if (log := self._runner.parts[1]).caught_up:
            prune(metrics.SERIES, "cluster_queue", lambda name: not name or name in log.state.cluster_queues)

    def _check(self, head: int) -> None:
        _, log, terms = self._runner.parts
        # Nobody may ever scrape the metrics.
        self._forget_deleted_queues()
        self._lag = max(head - log.reached, 0)
        places: dict[str, object] = {term.name: (term, term.steps) for term in terms if term.owes_a_step}
        if self._lag:
            places[_READER] = log, log.reached
        before, self._standing = self._standing, {}
        for part, place in places.items():
            last, checks = before.get(part, (None, 0))
            self._standing[part] = place, checks + 1 if place == last else 0
            if self._standing[part][1] == _STUCK_CHECKS:
                logger.error("%s is stuck: it has had work for a minute, and has not moved", part)
