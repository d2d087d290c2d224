"""Keeps the binder told of each LocalQueue's first pending workloads, and of when they will start.

Nothing that decides waits for this. A round of estimates starts a little after the State has changed, or a listed time
has passed. It works on a copy, a few milliseconds at a time. While the log is busy it rests for far longer in between,
and so takes a small and fixed share of the process, however long the backlog is.

It is part of the flavor assigner because that is the one elected service that Kafka's ACLs let write to the binder.
"""

import logging
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from math import ceil

from moorage.config.settings import Settings
from moorage.events.work import Estimates
from moorage.model.queue_status import PendingEntry
from moorage.query.estimates.estimate import FAILED, Estimate, whole_second
from moorage.query.estimates.estimator import Estimator
from moorage.query.estimates.present import Present
from moorage.runtime.core import earliest
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.table import take_all

logger = logging.getLogger(__name__)

_LISTED = 20
_LONGEST_REASON = 512
_SECONDS_BEFORE_ROUND = 1.0
# A slice ends after this much effort, which is roughly microseconds.
_SLICE = 2_000
# Each unit of effort is followed by so many seconds of rest: the second, once the log has been still for a while.
_BUSY_REST, _QUIET_REST, _QUIET_SECONDS = 50e-6, 2e-6, 1.0
# Each message costs an API write, so it is charged far more than it costs here.
_EFFORT_OF_MESSAGE = 1_000
# Work can be lost, so the last message for each LocalQueue is sent again after each of these many seconds.
_REPEATS = (5.0, 20.0)
# A time has moved much if it moved by a minute and by a tenth of the wait, and a position if by a tenth.
_MUCH_SECONDS, _MUCH = 60, 0.1


class Estimating:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state = state
        self._settings = settings
        self._estimator: Estimator | None = None
        tables = state.workloads, state.pending, state.occupants, state.reservations, state.nodes, state.resource_quotas
        queues = state.cluster_queues, state.local_queues, state.cohorts, state.flavors, state.topologies
        self._changes = [each.follow() for each in (*tables, *queues, state.placement_profiles, state.volume_claims)]
        self._round: Iterator[int] | None = None
        # When the next slice is due, and when the first time in any list will have been outlived.
        self._next: float | None = None
        self._stale_at: float | None = None
        self._now = self._quiet_at = 0.0
        self._offset = -1
        # By LocalQueue.
        self._sent: dict[str, Estimates] = {}
        self._repeats = [deque[tuple[float, Estimates]]() for _ in _REPEATS]
        self._out: list[Estimates] = []

    @property
    def wake_at(self) -> float | None:
        return earliest(
            self._stale_at if self._next is None else self._next, *(each[0][0] for each in self._repeats if each)
        )

    @property
    def dozes(self) -> bool:
        """True if a round is coming anyway, or if there are no queues. A queue's first workload is nominated."""
        return self._next is not None or not (self._state.local_queues or self._sent)

    def step(self, now: float) -> list[Estimates]:
        self._now = now
        if self._offset != self._state.offset:
            self._offset, self._quiet_at = self._state.offset, now + _QUIET_SECONDS
        if self._next is not None and self._next <= now:
            self._slice()
        if self._next is None:
            is_stale = take_all(self._changes) or (self._stale_at is not None and self._stale_at <= now)
            if is_stale and (self._state.queues.members or self._sent):
                self._next = now + _SECONDS_BEFORE_ROUND
            elif self._estimator and self._estimator.is_far_behind:
                self._estimator = None
        for repeats in self._repeats:
            while repeats and repeats[0][0] <= now:
                message = repeats.popleft()[1]
                self._out += [message] if self._sent.get(message.local_queue) is message else []
        out, self._out = self._out, []
        return out

    def _slice(self) -> None:
        self._round, spent = self._round or self._estimate(), 0
        try:
            for effort in self._round:
                if (spent := spent + effort) >= _SLICE:
                    self._next = self._now + spent * (_BUSY_REST if self._now < self._quiet_at else _QUIET_REST)
                    return
        except Exception:
            self._give_up()
        self._round = self._next = None

    def _give_up(self) -> None:
        """A fault in the estimates must never stop the flavor assigner, and with it all scheduling."""
        logger.exception("the estimates could not be made")
        self._estimator = None

    def _estimate(self) -> Iterator[int]:
        state = self._state
        take_all(self._changes)
        self._stale_at = None
        self._estimator = self._estimator or Estimator(state, self._settings)
        present, offset, made = self._estimator.present(self._now), state.offset, dict[str, Estimate]()
        kinds = {}
        firsts: dict[str, list[tuple[PendingWorkload, int | None]]] = {id: [] for id in self._sent}
        yield (len(present.pending) + len(state.occupants)) // 2
        for index, (workload, position) in enumerate(_in_order(present)):
            if len(listed := firsts.setdefault(workload.local_queue_id, [])) < _LISTED:
                listed.append((workload, position))
                kinds[workload.id] = state.kind_of(workload.id).name
            if index % 256 == 0:
                yield 256
        try:
            yield from self._estimator.estimating(present, kinds, made)
        except Exception:
            self._give_up()
            made = dict.fromkeys(kinds, Estimate(why_none=FAILED))
        # If work that could start at once does, that brings a new round. If it does not, all the times that follow from
        # its start would slide with the clock, and be written again for ever.
        is_settled = not any(each.at_once for each in made.values())
        for id, listed in firsts.items():
            entries = {each.id: _entry(kinds[each.id], each, position, made[each.id]) for each, position in listed}
            message = Estimates(
                workload="", attempt=0, offset=offset, local_queue=id, made_at=present.now, pending=entries
            )
            yield 10 * len(entries) + (_EFFORT_OF_MESSAGE if self._tell(message) else 0)
            if is_settled and (sent := self._sent.get(id)):
                self._stale_at = earliest(self._stale_at, _outlived_at(sent))

    def _tell(self, message: Estimates) -> bool:
        id = message.local_queue
        if not (message.pending and id in self._state.local_queues):
            # The binder leaves out by itself the workloads that are no longer pending.
            self._sent.pop(id, None)
            return False
        if (last := self._sent.get(id)) and not _has_moved_much(last, message):
            return False
        self._sent[id] = message
        self._out.append(message)
        for seconds, repeats in zip(_REPEATS, self._repeats, strict=True):
            repeats.append((self._now + seconds, message))
        return True


def _in_order(present: Present) -> Iterator[tuple[PendingWorkload, int | None]]:
    """Each queued workload with its position. Those that have none come last."""
    pending = present.pending
    ordered = ((pending[key.default.id], n) for order in present.orders.values() for n, key in enumerate(order, 1))
    rest = (
        each
        for each in pending.values()
        if each.backing_off or each.problem or each.cluster_queue not in present.orders
    )
    return chain(ordered, ((each, None) for each in rest if each.queued and not each.admitted))


def _entry(kind: str, workload: PendingWorkload, position: int | None, estimate: Estimate) -> PendingEntry:
    times = whole_second(estimate.likely), whole_second(estimate.latest)
    return PendingEntry(kind, workload.name, position, *times, estimate.why_none[:_LONGEST_REASON])


def _outlived_at(message: Estimates) -> float | None:
    times = (each.estimated_start.timestamp() for each in message.pending.values() if each.estimated_start)
    first = min((each for each in times if each > ceil(message.made_at)), default=None)
    return first and first + _MUCH_SECONDS


def _has_moved_much(last: Estimates, new: Estimates) -> bool:
    if list(last.pending) != list(new.pending):
        return True
    for old, entry in zip(last.pending.values(), new.pending.values(), strict=True):
        before, after = old.position or 0, entry.position or 0
        if old.why_no_estimate != entry.why_no_estimate or abs(after - before) > _MUCH * after:
            return True
        likely = _moved(old.estimated_start, entry.estimated_start, new.made_at)
        latest = _moved(old.latest_start, entry.latest_start, new.made_at)
        # A latest time that is too early is a broken word, however far off it is.
        if latest[0] > _MUCH_SECONDS or any(
            abs(by) > max(_MUCH_SECONDS, _MUCH * wait) for by, wait in (likely, latest)
        ):
            return True
    return False


def _moved(old: datetime | None, new: datetime | None, now: float) -> tuple[float, float]:
    """By how many seconds a time has moved, and how far off it now is."""
    return ((new - old).total_seconds(), new.timestamp() - now) if old and new else (0, 0)
