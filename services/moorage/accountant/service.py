"""The accountant, as `moorage run` sees it. It keeps a Faust worker running, and reports its status and metrics."""

import asyncio
import logging
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

import msgspec
from prometheus_client import Counter, Gauge

from moorage.accountant.worker_messages import Orders, Report
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.history import find
from moorage.bus.kafka.sender import Losses
from moorage.bus.kafka.topics import prepare_topics
from moorage.events.usage import CHANGELOG_TOPIC
from moorage.model.errors import Unavailable

logger = logging.getLogger(__name__)

EVENTS = Counter("moorage_accountant_events", "Records of audit that were read.", ["result"])
LAG = Gauge("moorage_accountant_lag_events", "Events in this replica's partitions that are yet to be counted.")
RESTARTS = Counter("moorage_accountant_restarts", "Times that the Faust worker was started again.")

# In seconds.
_PAUSE = 2.0
_CHECK_INTERVAL = 2.0
_LEAVING = 3.0
# About a minute. Checks are counted instead of seconds, so that a broker outage or a paused process is not blamed.
_STUCK_CHECKS = 30


class Accountant:
    name = "accountant"

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._status = "starting"
        # How many checks have passed since the worker last reported.
        self._checks = 0
        self._skipped = Losses()
        for result in ("counted", "repeated", "unreadable"):
            EVENTS.labels(result)

    def status(self) -> dict[str, str]:
        return {self.name: "stuck" if self._checks >= _STUCK_CHECKS else self._status}

    async def run(self) -> None:
        """Runs for ever. A bus that cannot be reached at the start is an error; later it is waited for."""
        await prepare_topics(self._cluster)
        while True:
            self._status = "standing by"
            try:
                await self._work()
            except Unavailable as error:
                logger.warning("%s; the accountant starts again from its changelog", error)
            self._status = "standing by"
            RESTARTS.inc()
            await asyncio.sleep(_PAUSE)

    async def _work(self) -> None:
        cluster = self._cluster
        await prepare_topics(cluster)
        async with cluster.admin() as admin:

            async def topics() -> list[tuple[str, int]]:
                found = [await find(cluster, admin, name) for name in ("audit", CHANGELOG_TOPIC)]
                return [(topic.id, topic.partitions) for topic in found]

            first = await topics()
            # With -P, no file in the working directory can stand in for a module.
            command = sys.executable, "-P", "-m", "moorage.accountant.worker"
            worker = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
            assert worker.stdin
            orders = Orders(cluster.servers, cluster.prefix, cluster.settings, partitions=first[0][1])
            worker.stdin.write(msgspec.json.encode(orders) + b"\n")
            ending = asyncio.gather(self._listen(worker), _last_error_line(worker))
            try:
                while not (await asyncio.wait([ending], timeout=_CHECK_INTERVAL))[0]:
                    if await topics() != first:
                        raise Unavailable(f"the topic {cluster.prefix}audit or its changelog was made again")
                    self._checks += 1
                    if self._checks == _STUCK_CHECKS:
                        logger.error("accountant is stuck: its Faust worker has said nothing for a minute")
            finally:
                self._checks = 0
                worker.stdin.close()
                await asyncio.wait([ending], timeout=_LEAVING)
                with suppress(ProcessLookupError):
                    worker.kill()
                await worker.wait()
        raise Unavailable(f"the Faust worker stopped: {(await ending)[1] or f'status {worker.returncode}'}")

    async def _listen(self, worker: Process) -> None:
        assert worker.stdout
        async for line in worker.stdout:
            report = msgspec.json.decode(line, type=Report)
            self._checks = 0
            if report.warning:
                self._skipped.report(report.warning)
                continue
            if report.counting and self._status != "deciding":
                logger.info("accountant is deciding")
            self._status = "deciding" if report.counting else "standing by"
            LAG.set(report.lag)
            for result, count in report.events.items():
                EVENTS.labels(result).inc(count)


async def _last_error_line(worker: Process) -> str:
    assert worker.stderr
    last = b""
    async for line in worker.stderr:
        last = line.strip() or last
    return last.decode(errors="replace")
