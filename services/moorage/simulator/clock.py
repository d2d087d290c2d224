"""An event loop on virtual time. Running code takes no time, and an idle loop jumps to its next timer."""

import asyncio
import math
import selectors
from collections.abc import Callable

# Timers this close fire together. asyncio's own nanosecond is lost in rounding once the clock passes 194 days.
_RESOLUTION = 1e-4


class _Selector(selectors.SelectSelector):
    """The loop tells its selector how long it may block, which is the time to the next timer."""

    def __init__(self, wait: Callable[[float | None], None]) -> None:
        super().__init__()
        self._wait = wait

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout != 0:
            self._wait(timeout)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """The clock starts at 0. The loop does no I/O."""

    def __init__(self) -> None:
        super().__init__(_Selector(self._wait))
        self._clock_resolution = _RESOLUTION
        self._now = 0.0
        self._until = math.inf
        self._rested: asyncio.Future[bool] | None = None

    def time(self) -> float:
        return self._now

    def rest(self, until: float | None = None) -> asyncio.Future[bool]:
        """Resolves to True once nothing more can happen, or to False once all that is left is due after `until`."""
        self._until = math.inf if until is None else until
        self._rested = self.create_future()
        return self._rested

    def _wait(self, timeout: float | None) -> None:
        waiter = self._rested if self._rested and not self._rested.done() else None
        if timeout is None:
            if waiter is None:
                raise RuntimeError("every task waits for something that cannot happen")
            waiter.set_result(True)
        elif waiter and self._now + timeout >= self._until + _RESOLUTION:
            self._now = max(self._now, self._until)
            waiter.set_result(False)
        else:
            self._now += timeout
