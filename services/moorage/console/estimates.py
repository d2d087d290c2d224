"""Keeps start times for all pending work. A round can take seconds, so no request waits for a slow one."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from moorage.query.estimates.estimate import Estimate, whole_second
from moorage.query.estimates.estimator import Estimator
from moorage.query.snapshot import Snapshot
from moorage.query.starts import Start, starts_of

logger = logging.getLogger(__name__)

FAILED = "its start time could not be worked out"
NOT_YET = "its start time is being worked out"

# In seconds.
_LONGEST_WAIT = 0.5
_STALE_AFTER = 30.0
_SLICE = 0.005
# While nobody asks, rounds take at most this share of a core.
_IDLE_SHARE = 0.05


class Estimates:
    def __init__(self, snapshot: Snapshot) -> None:
        self.made: dict[str, Estimate] = {}
        self.rounds = 0
        self._snapshot = snapshot
        self._estimator = Estimator(snapshot.state, snapshot.settings)
        # What the last round was made from, and the CPU seconds that it took.
        self._offset: int | None = None
        self._made_at = self._cost = 0.0
        self._has_failed = False
        self._asked, self._done = asyncio.Event(), asyncio.Event()

    @property
    def is_stale(self) -> bool:
        snapshot = self._snapshot
        return snapshot.whole and (snapshot.state.offset != self._offset or snapshot.now > self._made_at + _STALE_AFTER)

    async def freshen(self) -> None:
        """Asks for a round if one is due, and waits for it if it is likely to be quick."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT):
                # A round that is under way may have begun before the last change.
                for _ in range(2):
                    if self.is_stale:
                        self._asked.set()
                        if self._cost < _LONGEST_WAIT / 2:
                            await self._done.wait()

    def starts(self, snapshot: Snapshot, messages: Mapping[str, str]) -> dict[str, Start]:
        """As `starts_of`, but from the last round."""
        if not snapshot.whole:
            return starts_of(snapshot, messages)
        state, starts = snapshot.state, {}
        for id, message in messages.items():
            is_waiting = id in state.pending or id in state.admissions
            made = self.made.get(id, Estimate(why_none=NOT_YET)) if is_waiting else Estimate()
            why = None if made.likely is not None else made.why_none or message or None
            at = whole_second(self._made_at if id in self.made else snapshot.now)
            starts[id] = Start(whole_second(made.likely), whole_second(made.latest), at, why)
        return starts

    async def rest(self) -> None:
        """Returns when somebody asks for a round, or when it is time for one anyway."""
        await asyncio.sleep(self._cost)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._asked.wait(), max(_STALE_AFTER, self._cost / _IDLE_SHARE))

    async def make(self, wanted: set[str]) -> None:
        self._asked.clear()
        if not self.is_stale:
            return
        if not wanted and self._estimator.is_far_behind:
            self._estimator = Estimator(self._snapshot.state, self._snapshot.settings)
        now, offset, made = self._snapshot.now, self._snapshot.state.offset, dict[str, Estimate]()
        cost, started = 0.0, time.thread_time()
        try:
            for _ in self._estimator.estimating(self._estimator.present(now), wanted, made) if wanted else ():
                if (spent := time.thread_time() - started) > _SLICE:
                    cost += spent
                    self._cost = max(self._cost, cost)
                    await asyncio.sleep(0)
                    started = time.thread_time()
            self._has_failed = False
        except Exception:
            # Whatever one tenant's work may cause here must not take the pages from everyone.
            if not self._has_failed:
                logger.exception("the console failed to work out start times")
            self._has_failed, made = True, dict.fromkeys(wanted, Estimate(why_none=FAILED))
            self._estimator = Estimator(self._snapshot.state, self._snapshot.settings)
        self.made = dict.fromkeys(wanted, Estimate()) | made
        self._offset, self._made_at, self._cost = offset, now, cost + time.thread_time() - started
        self.rounds += 1
        done, self._done = self._done, asyncio.Event()
        done.set()
