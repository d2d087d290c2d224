"""Keeps a view up with the log on Kafka."""

import asyncio
import logging
import time

from moorage.bus.kafka import Cluster, KafkaBus
from moorage.bus.kafka.topics import prepare_topics
from moorage.bus.port import LogReset
from moorage.config.settings import Settings
from moorage.console.view import View
from moorage.model.errors import Unavailable
from moorage.query.snapshot import Snapshot
from moorage.runtime.log import Log
from moorage.state.fold import State

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0


def show_live(view: View, state: State, settings: Settings) -> None:
    view.show(Snapshot(state, [], settings, None, time.time(), whole=True), time.time)


async def follow_log(view: View, cluster: Cluster, settings: Settings) -> None:
    """For ever. While the log is read again, the view keeps the last State and says that it is old."""
    while True:
        log = Log(settings.policies)
        try:
            if cluster.tenant:
                # The topics may have been made again for another cluster, which access reviews here do not speak for.
                await prepare_topics(cluster)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(log.follow(KafkaBus(cluster)))
                await log.until(lambda: log.caught_up)  # noqa: B023
                show_live(view, log.state, settings)
        except* (LogReset, Unavailable) as errors:
            logger.warning("%s; the console reads the log from its beginning", errors.exceptions[0])
            view.trouble = "the console has lost the log, and shows the cluster as it last saw it"
        await asyncio.sleep(_PAUSE_SECONDS)
