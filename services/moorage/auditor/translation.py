"""Records of `state` in, events out. It does no I/O and has no clock, so a replay gives the same events again."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from moorage.auditor.changes import MEANINGS, News, restatement, subject_of
from moorage.auditor.devices import PodDevices
from moorage.auditor.refusals import Refusals
from moorage.events import audit
from moorage.events.decisions import Refusal
from moorage.events.records import Record, tag
from moorage.events.usage import Position
from moorage.model.policies import Registry
from moorage.state.fold import State

DAY_SECONDS = 86400
_REFUSAL = tag(Refusal)
_RANKS = {kind: rank for rank, kind in enumerate(audit.TYPES.values())}


class Fold:
    """State, and a checksum of the records that it consists of."""

    def __init__(self, policies: Registry) -> None:
        self.state = State(policies)
        self.checksum = 0
        self._offsets: dict[tuple[str, str], int] = {}

    def apply(self, offset: int, record: Record) -> None:
        self.state.apply(offset, record)
        key = record.tag, record.id
        # Counted from 1, so that the loss of the very first record shows too.
        self.checksum -= self._offsets.pop(key, 0)
        if record.fact is not None:
            self._offsets[key] = offset + 1
            self.checksum += offset + 1


class Translator:
    """Goes on from `position`, up to which `fold` has been replayed."""

    def __init__(self, fold: Fold, position: Position) -> None:
        self._fold = fold
        self._state = fold.state
        self._state.end_replay()
        self._start = position
        self._at, self._day = position.at, position.day
        self._refusals = Refusals(fold.state, position.unrefused)
        self._devices = PodDevices(fold.state)

    def position(self, reached: int) -> Position:
        """To be saved once every event so far has been published."""
        checksum, unrefused = self._fold.checksum, self._refusals.unrefused
        return replace(
            self._start, offset=reached, at=self._at, day=self._day, checksum=checksum, unrefused=unrefused, gap=None
        )

    def opening(self) -> Iterator[audit.AnyEvent]:
        """If it starts at the end of a gap: that gap, and all that there is after it."""
        if loss := self._start.gap:
            yield from self._events([(audit.Gap, loss)], self._start.offset)
            yield from self._events(restatement(self._state), self._start.offset, restating=True)

    def read(self, offset: int, at: float, record: Record) -> Iterator[audit.AnyEvent]:
        """Take all of its events before reading the next."""
        state, self._at = self._state, at
        if at // DAY_SECONDS > self._day:
            # Whatever stands still for longer than `audit` is kept would otherwise be lost to its readers.
            self._day = int(at // DAY_SECONDS)
            yield from self._events(restatement(state), offset, restating=True)
        old = state.tables[record.tag].get(record.id)
        self._fold.apply(offset, record)
        news = list(self._refusals.of_newcomers())
        if record.tag == _REFUSAL:
            news += self._refusals.of_class(record.id, old)
        elif meaning := MEANINGS.get(record.tag):
            news += meaning(state, old, state.tables[record.tag].get(record.id))
        if news:
            yield from sorted(self._events(news, offset), key=lambda event: event.id)

    def _events(self, news: Iterable[News], offset: int, *, restating: bool = False) -> Iterator[audit.AnyEvent]:
        time, start = audit.moment(self._at), f"{self._start.era:013}-{offset:015}"
        data: Any
        for kind, told in news:
            data = self._devices.added_to(kind, told)
            subject = subject_of(data)
            whom = (data.pod or data.workload).uid if isinstance(data, audit.About) else subject
            rank = _RANKS[kind]
            if restating and isinstance(data, audit.Used):
                # Its id must sort after those of the ongoing work, and before those of the record's own events.
                rank, whom = _RANKS[audit.Ongoing], f"~{rank:02}-{whom}"
            yield kind(id=f"{start}-{rank:02}-{whom}", subject=subject, time=time, data=data)
