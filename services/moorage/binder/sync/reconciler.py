"""Writes that only make an object say what the log says, and so can be put off, repeated or dropped."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from moorage.binder.sync.outbox import Lane, Outbox
from moorage.binder.timers import Alarms
from moorage.events.writes import MarkPod, Write, Written

_RETRY_SECONDS = 5.0


class Errands:
    """`wanted` gives the write that an id needs, at the moment it can be sent. The same one is not sent twice."""

    def __init__(
        self,
        outbox: Outbox,
        lane: Lane,
        wanted: Callable[[str], Write | None],
        then: Callable[[str, Written, float], None],
    ) -> None:
        self._outbox = outbox
        self._lane = lane
        self._wanted = wanted
        self._then = then
        self._due = OrderedDict[str, None]()
        self._last: dict[str, Write] = {}
        self._flying: set[str] = set()
        self.alarms = Alarms()

    def __contains__(self, id: str) -> bool:
        return id in self._last

    def stir(self, ids: Iterable[str]) -> None:
        self._due.update(dict.fromkeys(ids))

    def advance(self, now: float) -> None:
        for id in self.alarms.take_due(now):
            self._last.pop(id, None)
            self._due[id] = None
        while self._due and self._outbox.has_room(self._lane):
            id = self._due.popitem(last=False)[0]
            if id in self._flying:
                continue
            write = self._wanted(id)
            if write is None:
                self._last.pop(id, None)
                self.alarms.cancel(id)
            elif write != self._last.get(id):
                self._last[id] = write
                self._flying.add(id)
                self.alarms.cancel(id)
                timed = replace(write, at=now) if isinstance(write, MarkPod) else write
                self._outbox.send(self._lane, timed, partial(self._answered, id))

    def _answered(self, id: str, written: Written, now: float) -> None:
        self._flying.remove(id)
        self._due[id] = None
        if not written.ok:
            self.alarms.set(id, now + _RETRY_SECONDS)
        self._then(id, written, now)
