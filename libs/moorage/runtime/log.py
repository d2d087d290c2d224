"""A process's one reader of `state`. Its services share the fold."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import aclosing, contextmanager

from moorage.bus.port import Bus, Entry, LogReset
from moorage.events.records import Epoch, Record, Synced, Writer, tag
from moorage.model.policies import Registry
from moorage.state.fold import State

_ABOUT_EPOCHS = tag(Epoch), tag(Synced)


class Log:
    def __init__(self, policies: Registry | None = None) -> None:
        self.state = State(policies)
        self.reached = -1
        self.caught_up = False
        # By tag and id, the trace context of each fact's latest record.
        self.traces: dict[tuple[str, str], str] = {}
        # By the token of each epoch on this log, the offset of its latest record.
        self.written: dict[str, int] = {}
        # By the same tokens, the sequence number that each epoch's next record must have.
        self._due: dict[str, int] = {}
        # Each alarm, and the offset from which it is set.
        self._alarms: dict[asyncio.Event, int] = {}

    async def follow(self, bus: Bus) -> None:
        async with aclosing(bus.read_state()) as pages:
            async for page in pages:
                is_new_epoch = self._fold(page.entries)
                self.reached = max(page.reached, self.state.offset)
                if page.caught_up and not self.caught_up:
                    self.caught_up = True
                    self.state.end_replay()
                for alarm, offset in self._alarms.items():
                    if offset <= self.reached or is_new_epoch:
                        alarm.set()

    @contextmanager
    def ringing(self, alarm: asyncio.Event) -> Iterator[None]:
        """Sets `alarm` whenever more has been folded."""
        self._alarms[alarm] = -1
        try:
            yield
        finally:
            del self._alarms[alarm]

    def snooze(self, alarm: asyncio.Event, offset: int) -> None:
        """Keeps a ringing alarm quiet until this offset is reached, or until an epoch begins or is answered."""
        self._alarms[alarm] = offset

    async def reaching(self, offset: int) -> None:
        self._alarms[alarm := asyncio.Event()] = offset
        try:
            while self.reached < offset:
                await alarm.wait()
                alarm.clear()
        finally:
            del self._alarms[alarm]

    async def until(self, condition: Callable[[], object]) -> None:
        with self.ringing(alarm := asyncio.Event()):
            while not condition():
                await alarm.wait()
                alarm.clear()

    def _fold(self, entries: Iterable[Entry]) -> bool:
        """Returns whether an epoch began, or was answered."""
        apply, checked, is_new_epoch = self.state.apply, None, False
        for offset, writer, epoch, record, _, sequence in entries:
            if record.tag in _ABOUT_EPOCHS:
                checked, is_new_epoch = None, True
            if epoch != checked and self.caught_up:
                self._check_epoch(offset, writer, epoch, record)
                checked = epoch
            if sequence is not None:
                # A gap in sequence numbers shows a rollback, even if the log has grown back.
                if self.caught_up and sequence != self._due.get(epoch, 0):
                    raise LogReset(f"the record at offset {offset} does not follow the {writer}'s last")
                self._due[epoch] = sequence + 1
            self.written[epoch] = offset
            apply(offset, record)
            if record.traceparent:
                self.traces[record.tag, record.id] = record.traceparent
            elif self.traces:
                self.traces.pop((record.tag, record.id), None)
        return is_new_epoch

    def _check_epoch(self, offset: int, writer: Writer, token: str, record: Record) -> None:
        """Raises `LogReset` for a record whose epoch never began on this log, since it must be from another log."""
        epoch, fact = self.state.epochs.get(writer), record.fact
        known = isinstance(fact, Epoch) or (epoch and epoch.token == token)
        if not known or (isinstance(fact, Synced) and fact.token not in self.written):
            raise LogReset(f"the record at offset {offset} is from a different log")
