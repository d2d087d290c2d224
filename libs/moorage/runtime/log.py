"""A process's one reader of `state`. Its services share the fold."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager

from moorage.bus.port import Bus, Entry, LogReset
from moorage.events.records import Epoch, Synced
from moorage.model.policies import Registry
from moorage.state.fold import State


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
        self._alarms: list[asyncio.Event] = []

    async def follow(self, bus: Bus) -> None:
        async with aclosing(bus.read_state()) as pages:
            async for page in pages:
                for entry in page.entries:
                    if self.caught_up:
                        self._check_epoch(entry)
                    if entry.sequence is not None:
                        self._check_sequence(entry, entry.sequence)
                    record = entry.record
                    self.written[entry.epoch] = entry.offset
                    self.state.apply(entry.offset, record)
                    if record.traceparent:
                        self.traces[record.tag, record.id] = record.traceparent
                    elif self.traces:
                        self.traces.pop((record.tag, record.id), None)
                self.reached = max(page.reached, self.state.offset)
                if page.caught_up and not self.caught_up:
                    self.caught_up = True
                    self.state.end_replay()
                for alarm in self._alarms:
                    alarm.set()

    @contextmanager
    def ringing(self, alarm: asyncio.Event) -> Iterator[None]:
        """Sets `alarm` whenever more has been folded."""
        self._alarms.append(alarm)
        try:
            yield
        finally:
            self._alarms.remove(alarm)

    async def until(self, condition: Callable[[], object]) -> None:
        with self.ringing(alarm := asyncio.Event()):
            while not condition():
                await alarm.wait()
                alarm.clear()

    def _check_sequence(self, entry: Entry, sequence: int) -> None:
        """Raises `LogReset` at a gap in sequence numbers, which shows a rollback even if the log has grown back."""
        if self.caught_up and sequence != self._due.get(entry.epoch, 0):
            raise LogReset(f"the record at offset {entry.offset} does not follow the {entry.writer}'s last")
        self._due[entry.epoch] = sequence + 1

    def _check_epoch(self, entry: Entry) -> None:
        """Raises `LogReset` for a record whose epoch never began on this log, since it must be from another log."""
        epoch, fact = self.state.epochs.get(entry.writer), entry.record.fact
        known = isinstance(fact, Epoch) or (epoch and epoch.token == entry.epoch)
        if not known or (isinstance(fact, Synced) and fact.token not in self.written):
            raise LogReset(f"the record at offset {entry.offset} is from a different log")
