"""What the simulated cluster has yet to do, now and later."""

import asyncio
import heapq
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Any, NoReturn, TypeVar

from moorage.model.errors import BadInput

T = TypeVar("T")
Argument = TypeVar("Argument", bound=Hashable)


class Agenda:
    """Unlike asyncio's timers, it works without a loop, and keeps the order of what is due at the same time."""

    def __init__(self, start: datetime, clock: Callable[[], float]) -> None:
        self.start = start
        # Seconds since `start`.
        self.clock = clock
        self._soon: dict[tuple[Callable[[Any], None], Hashable], None] = {}
        self._later: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._order = count()
        self._changed = asyncio.Event()
        self._timestamp = (0.0, start)

    def timestamp(self) -> datetime:
        """In whole seconds, as Kubernetes keeps time."""
        now = self.clock()
        if now != self._timestamp[0]:
            try:
                self._timestamp = (now, (self.start + timedelta(seconds=now)).replace(microsecond=0))
            except OverflowError:
                raise BadInput("the simulation has run past the year 9999; end it sooner with --until") from None
        return self._timestamp[1]

    def soon(self, action: Callable[[Argument], None], argument: Argument) -> None:
        """Asked for many times before it runs, it runs once."""
        self._soon[action, argument] = None
        self._changed.set()

    def after(self, seconds: float, action: Callable[[T], None], argument: T) -> None:
        # Rounded, so that 0.1s after 0.2s is the same instant as 0.3s.
        entry = (round(self.clock() + seconds, 6), next(self._order), action, argument)
        heapq.heappush(self._later, entry)
        if self._later[0] is entry:
            self._changed.set()

    def settle(self) -> None:
        """Does all that takes no time, and all that follows from it."""
        while self._soon:
            batch, self._soon = self._soon, {}
            for action, argument in batch:
                action(argument)

    async def run(self) -> NoReturn:
        """Needs a loop whose time is `clock`. It leaves no timer there once nothing is left to do."""
        while True:
            self.settle()
            self._changed.clear()
            due = self._later[0][0] if self._later else None
            with suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    await self._changed.wait()
                continue
            while self._later and due is not None and self._later[0][0] <= due:
                _, _, action, argument = heapq.heappop(self._later)
                action(argument)
