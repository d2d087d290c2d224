"""The writes that are on their way to Kubernetes."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Literal

from moorage.config.settings import Settings
from moorage.events.writes import Announce, Write, Written

Channel = Literal["bindings", "evictions", "reports"]
# A callback, which is given the answer to a write and the time.
Then = Callable[[Written, float], None]

# How many writes each channel may have in flight. It is enough to keep the API server busy during a commit.
_IN_FLIGHT: dict[Channel, int] = {"bindings": 192, "evictions": 64, "reports": 16}
# A write that has been sent cannot be overtaken or taken back. Under a rate limit they wait long, so fewer are sent.
_IN_FLIGHT_LIMITED: dict[Channel, int] = {"bindings": 48, "evictions": 16, "reports": 16}
# Nothing depends on Events, so the oldest are dropped when this many are waiting.
_MAX_EVENTS = 100_000


class Outbox:
    """API writes are scarce, so conditions, status and Events go one at a time while there are pods to bind."""

    def __init__(self, settings: Settings) -> None:
        self.events: deque[Announce] = deque(maxlen=_MAX_EVENTS if settings.observed else 0)
        self._most = _IN_FLIGHT_LIMITED if settings.qps > 0 else _IN_FLIGHT
        self._new: list[Write] = []
        self._in_flight = Counter[Channel]()
        # The key is the `id()` of a write. The write is kept in the value, so that no other object can get that id.
        self._callbacks: dict[int, tuple[Write, Channel, Then | None]] = {}

    def has_room(self, channel: Channel) -> bool:
        trickle = channel == "reports" and self._in_flight["bindings"]
        return self._in_flight[channel] < (1 if trickle else self._most[channel])

    def send(self, channel: Channel, write: Write, then: Then | None = None) -> None:
        self._new.append(write)
        self._in_flight[channel] += 1
        self._callbacks[id(write)] = write, channel, then

    def answer(self, written: Written, now: float) -> None:
        # An answer that has no entry is to a write that was sent in an earlier epoch.
        if entry := self._callbacks.pop(id(written.write), None):
            _, channel, then = entry
            self._in_flight[channel] -= 1
            if then:
                then(written, now)

    def take(self) -> list[Write]:
        while self.events and self.has_room("reports"):
            self.send("reports", self.events.popleft())
        writes, self._new = self._new, []
        return writes
