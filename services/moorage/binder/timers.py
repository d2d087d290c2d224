"""Timers for a core, which has no clock of its own."""

from collections.abc import Iterable
from heapq import heappop, heappush


def doubled(base: float, times: int, most: float) -> float:
    """An exponential backoff."""
    return float(min(base * 2 ** min(times, 62), most))


class Timers:
    """When to look at each id again. An id has at most one time, and an outdated entry of the heap is skipped."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []

    def set(self, id: str, time: float) -> None:
        if self._times.get(id) != time:
            self._times[id] = time
            heappush(self._heap, (time, id))
            self._tidy()

    def bring_forward(self, id: str, time: float) -> None:
        self.set(id, min(time, self._times.get(id, time)))

    def cancel(self, id: str) -> None:
        if self._times.pop(id, None) is not None:
            self._tidy()

    @property
    def next(self) -> float | None:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take_due(self, now: float) -> dict[str, None]:
        due: dict[str, None] = {}
        while self._heap and (time := self.next) is not None and time <= now:
            id = heappop(self._heap)[1]
            del self._times[id]
            due[id] = None
        return due

    def _tidy(self) -> None:
        """An outdated entry stays while any earlier time stands, which may be for weeks. This clears them all."""
        if len(self._heap) > 2 * len(self._times):
            self._heap = sorted((time, id) for id, time in self._times.items())


def first_due(timers: Iterable[Timers]) -> float | None:
    times = [time for each in timers if each._heap and (time := each.next) is not None]
    return min(times) if times else None
