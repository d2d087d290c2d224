"""Allowances, so that no caller can keep the console from the others, or load the API server through it."""

import time
from collections import OrderedDict
from collections.abc import Callable

from moorage.console.errors import Refused

_MOST_REMEMBERED = 10_000
_ROUNDING = 1e-6


class Allowance:
    """A token bucket for each caller. It can be overdrawn, since what an answer costs is known only afterwards."""

    def __init__(self, what: str, per_second: float, burst: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._what = what
        self._per_second = per_second
        self._burst = burst
        self._clock = clock
        # By caller, when the bucket will be full again. The callers that were charged longest ago come first.
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def check(self, caller: str) -> None:
        """Raises `Refused` if the caller has nothing left."""
        wait = self._full_at.get(caller, 0.0) - self._clock() - self._burst / self._per_second
        if wait > -_ROUNDING and caller in self._full_at:
            raise Refused(429, f"too many {self._what}: try again shortly", retry_after=max(wait, 1))

    def charge(self, caller: str, amount: float = 1) -> None:
        now = self._clock()
        self._full_at[caller] = max(self._full_at.pop(caller, now), now) + amount / self._per_second
        if len(self._full_at) > _MOST_REMEMBERED:
            self._full_at.popitem(last=False)

    def take(self, caller: str) -> None:
        self.check(caller)
        self.charge(caller)
