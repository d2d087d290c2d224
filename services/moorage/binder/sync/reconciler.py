"""Writes that only make an object say what the log says. Any of them can be put off, repeated or dropped."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from moorage.binder.sync.outbox import Channel, Outbox
from moorage.binder.timers import Timers, doubled
from moorage.events.writes import MarkPod, Write, Written

_RETRY_SECONDS = 5.0
# The pause doubles up to this while an admission policy or a webhook denies an id's writes.
_LONGEST_RETRY_SECONDS = 60.0


class Reconciler(ABC):
    """A work queue of ids, as in a Kubernetes controller. Each id has at most one write in flight."""

    def __init__(self, outbox: Outbox, channel: Channel) -> None:
        self._outbox = outbox
        self._channel = channel
        self._due = OrderedDict[str, None]()
        # The last write for each id. The watcher may not have seen its effect yet, so it is not sent again.
        self._sent: dict[str, Write] = {}
        self._in_flight: set[str] = set()
        # How many of each id's writes in a row the API server has rejected.
        self._rejections: dict[str, int] = {}
        self.retries = Timers()

    @abstractmethod
    def _wanted(self, id: str) -> Write | None:
        """The write that the id needs. It is asked for only when it can be sent, so that it is up to date."""

    @abstractmethod
    def _written(self, id: str, written: Written, now: float) -> None: ...

    def _sending(self, id: str) -> None:  # noqa: B027
        """Called just before a write is sent."""

    def __contains__(self, id: str) -> bool:
        return id in self._sent

    def enqueue(self, ids: Iterable[str]) -> None:
        for id in ids:
            self._due[id] = None

    def advance(self, now: float) -> None:
        for id in self.retries.take_due(now):
            self._sent.pop(id, None)
            self._due[id] = None
        while self._due and self._outbox.has_room(self._channel):
            self._reconcile(next(iter(self._due)), now)

    def hurry(self, ids: Iterable[str], now: float) -> None:
        """Sends the writes of those of these ids that are due. Call it before the channel's room goes to others."""
        for id in ids if self._due else ():
            if id in self._due and self._outbox.has_room(self._channel):
                self._reconcile(id, now)

    def _reconcile(self, id: str, now: float) -> None:
        del self._due[id]
        if id in self._in_flight:
            return
        write = self._wanted(id)
        if write is None:
            self._sent.pop(id, None)
            self._rejections.pop(id, None)
            self.retries.cancel(id)
        elif write != self._sent.get(id):
            self._sent[id] = write
            self._in_flight.add(id)
            self._sending(id)
            self.retries.cancel(id)
            timed = replace(write, at=now) if isinstance(write, MarkPod) else write
            self._outbox.send(self._channel, timed, partial(self._answered, id))

    def _answered(self, id: str, written: Written, now: float) -> None:
        self._in_flight.remove(id)
        self._due[id] = None
        rejections = self._rejections.pop(id, 0)
        if written.is_rejection:
            self._rejections[id] = rejections + 1
        if not written.ok:
            # A server error is not backed off from, since an outage must not delay the recovery from it.
            self.retries.set(id, now + doubled(_RETRY_SECONDS, rejections * written.is_denial, _LONGEST_RETRY_SECONDS))
        self._written(id, written, now)
