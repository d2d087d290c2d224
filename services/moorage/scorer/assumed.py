"""Nodes, quota and evictions that are assumed for proposals that the log has not answered yet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from moorage.placement.snapshot import Cluster
from moorage.quota.ledger import Ledger
from moorage.solver.solution import Solution
from moorage.solver.victims import occupants_of
from moorage.state.pending_workload import PendingWorkload

# The ledger's list of changes grows until it catches up. It does so when the scorer is idle, or after so many records.
_MAX_LAG = 20_000


class _Assumed(NamedTuple):
    workload: PendingWorkload
    solution: Solution
    # The ids of the occupants that it would evict.
    evicted: list[str]


class AssumedProposals:
    """Only a search for victims reads quota, so the ledger is brought up to date when one asks for it."""

    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster = cluster
        self._state = cluster.state
        self._ledger = ledger
        self.all: dict[str, _Assumed] = {}
        self._hidden: set[str] = set()
        # What the ledger assumes, and the ids for which that may be out of date.
        self._charged: set[str] = set()
        self._changed: dict[str, None] = {}
        self._now, self._synced = 0.0, (0, -1.0)

    def sync(self, now: float, *, idle: bool) -> None:
        self._now = now
        if idle or self._state.offset - self._synced[0] > _MAX_LAG:
            self.ledger()

    def ledger(self) -> Ledger:
        if self._synced != (self._state.offset, self._now):
            self._synced = self._state.offset, self._now
            self._ledger.sync(self._now)
        for id in self._changed:
            self._charged.discard(id)
            self._ledger.forget(id)
            if (assumed := self.all.get(id)) and assumed.solution.plan and id not in self._hidden:
                self._charged.add(id)
                self._ledger.assume(assumed.workload, assumed.solution.plan)
        self._changed.clear()
        return self._ledger

    def add(self, workload: PendingWorkload, solution: Solution) -> None:
        evicted = list(solution.victims or ())
        for victim in solution.plan.victims if solution.plan else ():
            evicted += occupants_of(self._state, victim)
        self.all[workload.id] = _Assumed(workload, solution, evicted)
        self._count(workload.id, 1)

    def remove(self, id: str) -> None:
        if id in self.all:
            self._count(id, -1)
            del self.all[id]

    @contextmanager
    def without(self, ids: Iterable[str]) -> Iterator[None]:
        """Hides these proposals until the end of the `with`, or until `show`."""
        for id in ids:
            self._hidden.add(id)
            self._count(id, -1)
        try:
            yield
        finally:
            for id in sorted(self._hidden):
                self.show(id)

    def show(self, id: str) -> None:
        self._hidden.remove(id)
        self._count(id, 1)

    def _count(self, id: str, sign: int) -> None:
        _, solution, evicted = self.all[id]
        for uid, occupant in solution.occupants.items():
            if sign > 0:
                self._cluster.assume(uid, occupant)
            else:
                self._cluster.forget(uid)
        for uid in evicted:
            self._cluster.assume_eviction(uid, sign)
        if solution.plan and (sign > 0 or id in self._charged):
            self._changed[id] = None
        elif solution.plan:
            self._changed.pop(id, None)
