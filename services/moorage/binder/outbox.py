"""The writes that are on their way to Kubernetes."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Literal

from moorage.events.writes import Announce, Write, Written

Lane = Literal["bindings", "evictions", "reports"]
# Called with the answer and the time.
Then = Callable[[Written, float], None]

_IN_FLIGHT: dict[Lane, int] = {"bindings": 48, "evictions": 16, "reports": 16}
# Events are a courtesy. Past this backlog the oldest are dropped.
_MAX_EVENTS = 100_000


class Outbox:
    """API writes are the scarce thing, so reports only trickle while there are pods to bind."""

    def __init__(self, *, events: bool) -> None:
        self.events: deque[Announce] = deque(maxlen=_MAX_EVENTS if events else 0)
        self._new: list[Write] = []
        self._flying = Counter[Lane]()
        # By the identity of the write, which is kept alive here.
        self._callbacks: dict[int, tuple[Write, Lane, Then | None]] = {}

    def has_room(self, lane: Lane) -> bool:
        trickle = lane == "reports" and self._flying["bindings"]
        return self._flying[lane] < (1 if trickle else _IN_FLIGHT[lane])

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
