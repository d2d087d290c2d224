"""The writes that are on their way to Kubernetes."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Literal

from moorage.config.settings import Settings
from moorage.events.writes import Announce, Write, Written

Lane = Literal["bindings", "evictions", "reports"]
# Called with the answer and the time.
Then = Callable[[Written, float], None]

# Enough to keep the API server busy while the binder waits for a commit.
_IN_FLIGHT: dict[Lane, int] = {"bindings": 192, "evictions": 64, "reports": 16}
# What has been sent cannot be overtaken or taken back, so under a rate limit there is less of it.
_IN_FLIGHT_LIMITED: dict[Lane, int] = {"bindings": 48, "evictions": 16, "reports": 16}
# Events are a courtesy. Past this backlog the oldest are dropped.
_MAX_EVENTS = 100_000


class Outbox:
    """API writes are the scarce thing, so reports only trickle while there are pods to bind."""

    def __init__(self, settings: Settings) -> None:
        self.events: deque[Announce] = deque(maxlen=_MAX_EVENTS if settings.observed else 0)
        self._most = _IN_FLIGHT_LIMITED if settings.qps > 0 else _IN_FLIGHT
        self._new: list[Write] = []
        self._flying = Counter[Lane]()
        # By the identity of the write, which is kept alive here.
        self._callbacks: dict[int, tuple[Write, Lane, Then | None]] = {}

    def has_room(self, lane: Lane) -> bool:
        trickle = lane == "reports" and self._flying["bindings"]
        return self._flying[lane] < (1 if trickle else self._most[lane])

    def send(self, lane: Lane, write: Write, then: Then | None = None) -> None:
        self._new.append(write)
        self._flying[lane] += 1
        self._callbacks[id(write)] = write, lane, then

    def answer(self, written: Written, now: float) -> None:
        # It may be for the core of an earlier epoch.
        if entry := self._callbacks.pop(id(written.write), None):
            _, lane, then = entry
            self._flying[lane] -= 1
            if then:
                then(written, now)

    def take(self) -> list[Write]:
        while self.events and self.has_room("reports"):
            self.send("reports", self.events.popleft())
        writes, self._new = self._new, []
        return writes
