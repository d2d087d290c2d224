"""The auditor: it replays `state` to its saved position, and from there publishes each record's events.

The position is saved after the events, so a crash repeats some, under the same ids, and loses none.
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import aclosing

from msgspec.structs import replace
from prometheus_client import Counter, Gauge

from moorage.auditor.progress import Progress
from moorage.auditor.translation import DAY_SECONDS, Fold, Translator
from moorage.bus.kafka import Cluster
from moorage.bus.kafka.compaction import Compaction, watch_compaction
from moorage.bus.kafka.head import state_heads
from moorage.bus.kafka.history import extents_of, saved_position
from moorage.bus.kafka.publisher import Publisher, open_publisher
from moorage.bus.kafka.reader import PAGE_RECORDS, read_state
from moorage.bus.kafka.topics import prepare_topics
from moorage.bus.port import LogReset
from moorage.events import audit
from moorage.events.usage import Position
from moorage.model.errors import Unavailable
from moorage.model.policies import Registry
from moorage.runtime.leases import Elector, LeaseLost

logger = logging.getLogger(__name__)

EVENTS = Counter("moorage_audit_events", "Events sent to audit, repeats included.", ["type"])
OFFSET = Gauge("moorage_audit_state_offset", "The offset of state up to which every event is on audit.")

# In seconds. Between pages it lets records gather, so that a trickle does not cost two writes each.
_GATHERING = 0.1
_PAUSE = 1.0

_LOSSES = {
    "Compacted": "records were compacted away before the auditor had read them",
    "LogReplaced": "the state topic was deleted, or lost its latest records",
    "AuditReplaced": "the audit topic was deleted and made again",
    "PositionLost": "the auditor's position was deleted",
}


class _Lost(Exception):
    """The log no longer goes on from `position`."""

    def __init__(self, position: Position, reason: str) -> None:
        self.position = position
        self.reason = reason


class Auditor:
    name = "auditor"

    def __init__(self, cluster: Cluster, elector: Elector, policies: Registry) -> None:
        self._cluster = cluster
        self._elector = elector
        self._policies = policies
        self._status = "starting"
        self._progress = Progress()
        # So that an alert on its increase sees the first one.
        EVENTS.labels("gap")

    def status(self) -> dict[str, str]:
        return {self.name: "stuck" if self._progress.stuck else self._status}

    async def run(self) -> None:
        """For ever. A bus that cannot be reached at the start is an error; later it is waited for."""
        await prepare_topics(self._cluster)
        self._status = "standing by"
        while True:
            try:
                async with self._elector.lead([self.name]):
                    watching = asyncio.create_task(self._progress.watch(lambda: state_heads(self._cluster)))
                    try:
                        await self._lead()
                    finally:
                        watching.cancel()
                        await asyncio.wait([watching])
            except LeaseLost as error:
                logger.warning("%s; auditor starting over at the Lease", error)

    async def _lead(self) -> None:
        while True:
            try:
                await prepare_topics(self._cluster)
                async with open_publisher(self._cluster) as publisher, watch_compaction(self._cluster) as compaction:
                    await self._audit(publisher, compaction)
            except (LogReset, Unavailable) as error:
                logger.warning("%s; the auditor starts again from its saved position", error)
                # It has said what is wrong, and a restart would not mend it.
                self._progress.moved(-1)
            finally:
                self._status = "standing by"
            await asyncio.sleep(_PAUSE)

    async def _audit(self, publisher: Publisher, compaction: Compaction) -> None:
        saved = await saved_position(self._cluster)
        position = saved or Position(log=compaction.log, audit=publisher.topic.id, era=_next_era(0))
        if saved is None and any((await extents_of(self._cluster, "audit")).values()):
            position = await self._bridge(publisher, compaction, position, "PositionLost")
        elif position.log != compaction.log:
            position = await self._bridge(publisher, compaction, position, "LogReplaced")
        elif position.audit != publisher.topic.id:
            position = await self._bridge(publisher, compaction, replace(position, at=0.0), "AuditReplaced")
        elif saved is None:
            await publisher.save(position)
        while True:
            try:
                await self._follow(publisher, compaction, position)
            except _Lost as lost:
                position = await self._bridge(publisher, compaction, lost.position, lost.reason)

    async def _follow(self, publisher: Publisher, compaction: Compaction, position: Position) -> None:
        fold, translator = Fold(self._policies), None
        async with aclosing(read_state(self._cluster)) as pages:
            async for page in pages:
                self._progress.moved(page.reached)
                entries = page.entries
                if translator is None:
                    told = [entry for entry in entries if entry.offset <= position.offset]
                    for entry in told:
                        fold.apply(entry.offset, entry.record)
                    if page.reached < position.offset:
                        if page.caught_up:
                            raise _Lost(position, "LogReplaced")
                        continue
                    if fold.checksum != position.checksum:
                        raise _Lost(position, "Compacted")
                    entries, translator = entries[len(told) :], Translator(fold, position)
                    await _send(publisher, translator.opening())
                    await publisher.save(position := translator.position(position.offset))
                    self._status = "deciding"
                    logger.info("auditor is deciding")
                if page.reached > position.offset:
                    if await compaction.has_removed(position.offset + 1, page.reached, written_since=position.at):
                        raise _Lost(position, "Compacted")
                    events = (event for each in entries for event in translator.read(each.offset, each.at, each.record))
                    await _send(publisher, events)
                    await publisher.save(position := translator.position(page.reached))
                OFFSET.set(position.offset)
                if len(page.entries) < PAGE_RECORDS:
                    await asyncio.sleep(_GATHERING)

    async def _bridge(self, publisher: Publisher, compaction: Compaction, lost: Position, reason: str) -> Position:
        """Finds the first point from which the log is whole again, and saves it as the far end of a gap.

        Before the watcher has synced, a new log would show old work as newly submitted.
        """
        logger.warning("there is a gap in the audit history: %s", _LOSSES[reason])
        since = audit.moment(lost.at) if lost.at else None
        loss = lost.gap or audit.Loss(reason=reason, message=_LOSSES[reason], since=since)
        # What came before the position has been told, unless it was on another log.
        fold, at, told = Fold(self._policies), 0.0, lost.offset if reason == "Compacted" else -1
        async with aclosing(read_state(self._cluster)) as pages:
            whole = False
            while not whole:
                page = await anext(pages)
                self._progress.moved(page.reached)
                for entry in page.entries:
                    fold.apply(entry.offset, entry.record)
                    at = entry.at
                    # Unless the log is new, nothing says how far an auditor without a position had come.
                    early = reason in ("Compacted", "LogReplaced") and entry.offset > told and compaction.spares(at)
                    if whole := early and bool(fold.state.synced_epoch):
                        offset = entry.offset
                        break
                else:
                    whole, offset = page.caught_up and bool(fold.state.synced_epoch), page.reached
        position = Position(
            log=compaction.log,
            audit=publisher.topic.id,
            era=_next_era(lost.era),
            offset=offset,
            at=at,
            day=int(at // DAY_SECONDS),
            checksum=fold.checksum,
            gap=loss,
        )
        await publisher.save(position)
        return position


def _next_era(last: int) -> int:
    return max(int(time.time() * 1000), last + 1)


async def _send(publisher: Publisher, events: Iterable[audit.AnyEvent]) -> None:
    for event in events:
        await publisher.send(event)
        EVENTS.labels(type(event).__name__.lower()).inc()
