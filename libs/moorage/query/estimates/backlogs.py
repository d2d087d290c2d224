"""The work that still waits in one queue during a playout. Only the first of each class, its *head*, is tried."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import chain, takewhile
from operator import attrgetter
from typing import NamedTuple

from moorage.query.estimates.demands import Demand
from moorage.query.estimates.present import Queued
from moorage.quota.cohort_tree import Queue
from moorage.state.pending_workload import PendingWorkload

_PLACE = attrgetter("place")


class Waiting(NamedTuple):
    place: float
    workload: PendingWorkload
    demand: Demand
    # The places of the rest of its class.
    rest: Iterator[int]


class Backlog:
    def __init__(self, queue: Queue, queued: Queued) -> None:
        self.queue = queue
        self.is_strict = queue.spec.queueing_strategy == "StrictFIFO"
        self.backfills = queue.spec.queueing_strategy == "Backfill"
        self.heads: list[Waiting] = []
        # How many of the heads have been passed over since `rewind`, and the one to try next.
        self.passed = 0
        self.current: Waiting | None = None
        self._workloads = queued.workloads
        for demand, places in queued.classes.values():
            self._enter(demand, iter(places))
        # Nothing is tried from this place on. That is so behind a StrictFIFO workload that could never start.
        self.end = len(self._workloads)
        if self.is_strict:
            taken = set(chain.from_iterable(places for _, places in queued.classes.values()))
            self.end = sum(1 for _ in takewhile(taken.__contains__, range(self.end)))

    def rewind(self) -> None:
        self.passed = 0
        self._point()

    def pass_over(self) -> None:
        self.passed += 1
        self._point()

    def stop(self) -> None:
        """Nothing more is tried until `rewind`."""
        self.current = None

    def take(self) -> None:
        """The current workload has started."""
        started = self.heads.pop(self.passed)
        self._enter(started.demand, started.rest)
        self._point()

    def join(self, workload: PendingWorkload, demand: Demand) -> None:
        """It goes where its priority and age put it, since only the fold can ask a queueOrder policy."""
        place = bisect_left(self._workloads, workload.default_order, key=attrgetter("default_order"))
        insort(self.heads, Waiting(place - 0.5, workload, demand, iter(())), key=_place_and_age)

    def left(self) -> Iterator[tuple[Waiting, list[PendingWorkload]]]:
        """Each class that has not started, with its workloads. The backlog is of no use afterwards."""
        for head in self.heads:
            yield head, [head.workload, *map(self._workloads.__getitem__, head.rest)]

    def _enter(self, demand: Demand, places: Iterator[int]) -> None:
        if (place := next(places, None)) is not None:
            insort(self.heads, Waiting(place, self._workloads[place], demand, places), key=_PLACE)

    def _point(self) -> None:
        head = self.heads[self.passed] if self.passed < len(self.heads) else None
        self.current = head if head and head.place < self.end else None


def _place_and_age(waiting: Waiting) -> tuple[object, ...]:
    return waiting.place, waiting.workload.default_order
