"""The two services that only Kafka can host."""

import asyncio
import logging
from collections.abc import Sequence

from prometheus_client import Counter

from moorage.accountant.service import Accountant
from moorage.auditor.service import Auditor
from moorage.bus.kafka import Cluster
from moorage.bus.port import UnreadableRecord
from moorage.config.settings import Settings
from moorage.model.errors import BadInput, Unavailable
from moorage.runtime.leases import Elector

logger = logging.getLogger(__name__)

FAILURES = Counter("moorage_history_failures", "Times that a history service failed beside others.", ["service"])

# In seconds.
_CHECK_INTERVAL = 5.0
_PAUSE = 30.0


class Contained:
    """Keeps a service's faults from the others in its process, which an exit or a failed probe would stop."""

    def __init__(self, service: Auditor | Accountant) -> None:
        self._service = service
        self._failed = False
        self._failures = FAILURES.labels(service.name)

    def status(self) -> dict[str, str]:
        return {self._service.name: "failed"} if self._failed or self._stuck() else self._service.status()

    async def run(self) -> None:
        while True:
            self._failed = False
            # Not in a TaskGroup, which forgets a cancellation that comes while it ends on an error.
            running = asyncio.create_task(self._service.run())
            try:
                while not self._failed:
                    await asyncio.wait([running], timeout=_CHECK_INTERVAL)
                    self._failed = running.done() or self._stuck()
            finally:
                running.cancel()
                await asyncio.wait([running])
            self._failures.inc()
            error = Unavailable("it was stuck") if running.cancelled() else running.exception()
            trace = None if isinstance(error, BadInput | Unavailable | UnreadableRecord) else error
            logger.error("%s failed, and starts again in %g s: %s", self._service.name, _PAUSE, error, exc_info=trace)
            await asyncio.sleep(_PAUSE)

    def _stuck(self) -> bool:
        return "stuck" in self._service.status().values()


def history_services(
    names: Sequence[str], cluster: Cluster, elector: Elector, settings: Settings
) -> Sequence[Auditor | Accountant | Contained]:
    services: list[Auditor | Accountant] = []
    if Auditor.name in names:
        services.append(Auditor(cluster, elector, settings.policies))
    if Accountant.name in names:
        services.append(Accountant(cluster))
    return services if set(names) <= {Auditor.name, Accountant.name} else list(map(Contained, services))
