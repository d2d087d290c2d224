"""What the runner needs of a bus, and how every bus shares out requests. Any call may raise `Unavailable`."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol
from zlib import crc32

from msgspec.structs import replace

from moorage.events.records import Record, Writer
from moorage.events.work import Batch, Request, Topic, Work


class LogReset(Exception):
    """What was read so far no longer describes the log, so the reader must start again from empty."""


class UnreadableRecord(Exception):
    """A `state` record makes no sense to this version. Skipping it would corrupt the fold, so the reader stops."""


class InDoubt(Exception):
    """A writer was fenced, or cannot tell whether its commit landed. It must start over, at the Lease."""


class Entry(NamedTuple):
    offset: int
    writer: Writer
    # The token of the writer's epoch.
    epoch: str
    record: Record
    # When it was written, in seconds, by Kafka's timestamp. 0 on a bus that keeps no time.
    at: float = 0.0
    # How many records its epoch wrote before it. None if the record has no number, as on the memory bus.
    sequence: int | None = None


class Page(NamedTuple):
    """Committed records in order. It may end inside a transaction."""

    entries: Sequence[Entry]
    # Every offset up to this one has been read. Markers and aborted records use up offsets too.
    reached: int
    # Whether all that was committed when reading began has been read.
    caught_up: bool


class StateWriter(Protocol):
    async def commit(self, records: Sequence[Record]) -> int:
        """Writes all of the records or none, and returns the offset of the last. Raises `InDoubt`."""


class Bus(Protocol):
    # True if only this process can see it.
    private: bool

    def connect(self) -> AbstractAsyncContextManager[None]:
        """Creates missing topics. All other calls are made inside it; it can be entered again afterwards."""

    def read_state(self) -> AsyncGenerator[Page]:
        """Reads from the beginning for ever, and says so once caught up, even on an empty log.

        Raises `LogReset` if the offsets go back, if the reader may have fallen behind compaction, or if an epoch begins
        and the last record that was read is gone.
        """

    def state_heads(self) -> AsyncGenerator[int]:
        """Yields, each time it is asked, the `reached` of a reader that is up to date. It needs no `connect`."""

    def writer(self, name: Writer, epoch: str) -> AbstractAsyncContextManager[StateWriter]:
        """Fences every earlier writer of that name, by the end of its own first commit."""

    async def send(self, topic: Topic, batch: Batch) -> None:
        """May split the batch, and may lose it. It does not wait for delivery."""

    def receive(self, topic: Topic) -> AsyncGenerator[list[Batch]]:
        """Yields what is sent from now, and perhaps some that was sent just before.

        Receivers of `requests` share them out by owner. Unreadable batches are logged and skipped.
        """


def _number_of(request: Request) -> int:
    return crc32(request.owner.encode()) if request.owner_number is None else request.owner_number


def share(batch: Batch, ways: int) -> dict[int, Batch]:
    """Splits a batch among scorers, by each request's owner. Other kinds of work go to share 0."""
    if ways == 1:
        return {0: batch}
    shares: dict[int, list[Work]] = {}
    for item in batch.items:
        index = _number_of(item) % ways if isinstance(item, Request) else 0
        shares.setdefault(index, []).append(item)
    return {index: replace(batch, items=tuple(items)) for index, items in shares.items()}
