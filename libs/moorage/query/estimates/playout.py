"""Plays the queues forward, from one end of running work to the next, and notes when each workload starts.

A long backlog could cost the square of its length. So after a fixed effort a playout turns *coarse*. Nobody preempts,
a Backfill queue is played as if it were StrictFIFO, each queue tries only its first few classes, and where very many
queues must be tried again, they are tried after several ends and not after each.
"""

from collections.abc import Collection, Iterator
from heapq import heappop, heappush, merge
from itertools import count

from msgspec.structs import replace

from moorage.query.estimates.admitting import Admitter, Start
from moorage.query.estimates.backlogs import Backlog, Waiting
from moorage.query.estimates.estimate import BEHIND, NEVER_NODES, NO_LIMIT, OVER_BUDGET, RESOURCE_QUOTA
from moorage.query.estimates.future import Future
from moorage.query.estimates.present import Present, Queued
from moorage.query.estimates.reservations import Reservations
from moorage.query.estimates.runs import Run
from moorage.query.estimates.turns import turns
from moorage.quota.cohort_tree import Tree
from moorage.quota.strict_heads import Kept
from moorage.state.pending_workload import PendingWorkload

# A century, in seconds. What would happen later never does, or long limits could add up to more than a date can hold.
_HORIZON = 100 * 365 * 86400
_EXACT_EFFORT = 1_000_000
_COARSE_CLASSES = 8
# When coarse, one more end is awaited for each so many workloads that were last tried in vain.
_FAILURES_PER_END = 16
_EFFORT_OF_TRY, _EFFORT_OF_START = 4, 12


class Playout:
    def __init__(self, present: Present, wanted: Collection[str], *, by_limits: bool) -> None:
        """It ends once all the `wanted` workloads have started, or nothing more can. Unless it goes
        `by_limits`, it also ends where it would turn coarse.
        """
        self.starts: dict[str, float] = {}
        self.admitted_at_once: set[str] = set()
        # For the wanted workloads that never start.
        self.reasons: dict[str, str] = {}
        self._present = present
        self._wanted = set(wanted)
        self._by_limits = by_limits
        self._future = future = Future(present)
        self._reservations = Reservations(future)
        self._admitter = Admitter(future, self._reservations)
        self._backlogs: dict[str, Backlog] = {}
        self._trees: dict[Tree, list[Backlog]] = {}
        # The trees that the next end of any work may help. The others wait for quota of their own.
        self._awake: dict[Tree, None] = {}
        # At each time a run ends, a workload joins its queue, or a tree is to be tried again.
        self._events: list[tuple[float, int, Run | PendingWorkload | Tree]] = []
        self._serial = count()
        self._awaited: set[tuple[float, Tree]] = set()
        self._effort = self._failures = 0
        self._is_coarse = False
        # The lanes of StrictFIFO queues that are passed over at this moment.
        self._stopped_lanes: set[tuple[Backlog, str | None]] = set()

    @property
    def now(self) -> float:
        return self._future.now

    def play(self) -> Iterator[int]:
        yield from self._prepare() if self._wanted else ()
        while self._wanted and (self._by_limits or not self._is_coarse):
            yield from self._start_all()
            if not self._events:
                yield from self._explain()
                return
            self._advance()

    def _prepare(self) -> Iterator[int]:
        present = self._present
        yield from self._future.prepare()
        for name, queued in present.by_queue.items():
            if queued.classes:
                self._backlog(name)
                yield 20 + 3 * len(queued.classes)
        for run in present.runs.values():
            self._await_end(run)
            yield 2
        for time, workload in present.joining:
            self._at(max(time, present.now), workload)
        for reservation in sorted(present.reservations, key=lambda each: each.seniority):
            backlog = self._backlog(reservation.cluster_queue)
            if holder := next((each for each in backlog.heads if each.workload.id == reservation.id), None):
                self._reservations.restore(backlog, holder, reservation)
                yield self._spent(0)

    def _backlog(self, name: str) -> Backlog:
        if name not in self._backlogs:
            backlog = self._backlogs[name] = Backlog(
                self._future.queue(name), self._present.by_queue.get(name) or Queued()
            )
            self._trees.setdefault(backlog.queue.tree, []).append(backlog)
            self._awake[backlog.queue.tree] = None
        return self._backlogs[name]

    def _start_all(self) -> Iterator[int]:
        """Starts all that can start at this moment."""
        trees, self._awake, self._failures = self._awake, {}, 0
        self._stopped_lanes.clear()
        by_tree = [turns(self._future, self._admitter, self._trees[tree]) for tree in trees]
        in_order = by_tree[0] if len(by_tree) == 1 else merge(*by_tree, key=lambda turn: turn[1].workload.node_order)
        for backlog, waiting, kept in in_order:
            for _ in self._reservations.plan_some():
                yield self._spent(0)
            self._try(backlog, waiting, kept)
            yield self._spent(_EFFORT_OF_TRY)
            if not self._wanted:
                return

    def _try(self, backlog: Backlog, waiting: Waiting, kept: Kept) -> None:
        workload, admitter = waiting.workload, self._admitter
        is_passed = backlog.is_strict and (backlog, workload.lane) in self._stopped_lanes
        stopped = RESOURCE_QUOTA if is_passed else self._future.why_stopped(workload, waiting.demand)
        options = [] if stopped else admitter.options(backlog, waiting)
        start = admitter.in_free_room(backlog, waiting, options, kept) if options else None
        if not (start or stopped or self._is_coarse):
            start = admitter.by_preempting(backlog, waiting, kept)
            if (until := self._future.victim_orders.protected_until) is not None:
                self._future.victim_orders.protected_until = None
                self._wake_at(until, backlog.queue.tree)
        if start:
            self._start(backlog, workload, start)
            return
        self._failures += 1
        if options or stopped or not self._is_coarse:
            self._awake[backlog.queue.tree] = None
        if workload.budgets:
            self._await_renewal(backlog, waiting)
        if backlog.is_strict and self._lets_others_pass(waiting, stopped):
            self._stopped_lanes.add((backlog, workload.lane))
            backlog.pass_over()
        elif backlog.is_strict or (self._is_coarse and self._events and self._ends_the_turn(backlog, stopped)):
            backlog.stop()
        else:
            if backlog.backfills and not (stopped or self._is_coarse):
                self._reservations.blocked(backlog, waiting)
            backlog.pass_over()

    def _await_renewal(self, backlog: Backlog, waiting: Waiting) -> None:
        future = self._future
        for option in waiting.demand.smallest:
            if (time := future.spending.covered_from(waiting.workload, option.plan, future.now)) > future.now:
                self._wake_at(time, backlog.queue.tree)

    def _lets_others_pass(self, waiting: Waiting, stopped: str) -> bool:
        """What stops only one namespace or LocalQueue must not stall the others in a StrictFIFO queue."""
        future, (_, workload, demand, _) = self._future, waiting
        is_local = stopped == OVER_BUDGET and future.spending.is_stopped_locally(workload, demand, future.now)
        return is_local or stopped == RESOURCE_QUOTA

    def _ends_the_turn(self, backlog: Backlog, stopped: str) -> bool:
        """When coarse. It is not asked once nothing is left to end, so that no class is left untried for good."""
        self._awake[backlog.queue.tree] = None
        return (backlog.backfills and not stopped) or backlog.passed >= _COARSE_CLASSES

    def _start(self, backlog: Backlog, workload: PendingWorkload, start: Start) -> None:
        future, present = self._future, self._present
        at = future.now + max((present.grace_of(each.id) for each in start.victims), default=0)
        if self._reservations.started(backlog, workload) and self._failures:
            # Work that the reservation held back a moment ago may now start.
            self._at(future.now, backlog.queue.tree)
        for victim in start.victims:
            self._requeue(victim)
        future.add(run := future.run_of(workload, start.option, start.found, at))
        future.note_turn(workload.cluster_queue)
        future.spending.commit(workload, start.option.plan, at)
        self._await_end(run)
        self.starts.setdefault(workload.id, at)
        if future.now == present.now:
            self.admitted_at_once.add(workload.id)
        self._wanted.discard(workload.id)
        future.nodes.effort += _EFFORT_OF_START
        backlog.take()

    def _requeue(self, victim: Run) -> None:
        present, now = self._present, self._future.now
        self._reservations.plan_again()
        gone = now + present.grace_of(victim.id)
        if victim.charged:
            self._at(gone, self._future.queue(victim.charged.queue).tree)
        if present.comes_back(victim.id) and (workload := present.workload_of(victim)):
            self._future.spending.note_committed(workload, now)
            # Only max-exec-time-seconds counts the time that it has run already.
            lasts = workload.lasts - max(now - victim.start, 0) if workload.max_seconds else workload.lasts
            self._at(gone, replace(workload, lasts=max(lasts, 0), preemptions=workload.preemptions + 1))

    def _await_end(self, run: Run) -> None:
        self._at(run.leaves if self._by_limits else run.likely_end(self._future.now), run)

    def _wake_at(self, time: float, tree: Tree) -> None:
        """Many workloads may wait for one later time, which is then awaited only once."""
        if (time, tree) not in self._awaited:
            self._awaited.add((time, tree))
            self._at(time, tree)

    def _at(self, time: float, event: Run | PendingWorkload | Tree) -> None:
        if time < self._present.now + _HORIZON:
            heappush(self._events, (time, next(self._serial), event))

    def _advance(self) -> None:
        future, events = self._future, self._events
        least = 1 + self._failures // _FAILURES_PER_END if self._is_coarse else 1
        while events and (least > 0 or events[0][0] <= future.now):
            time, _, event = heappop(events)
            future.now, least = max(time, future.now), least - 1
            if isinstance(event, Run):
                self._end(event)
            elif isinstance(event, Tree):
                self._wake(event)
            elif demand := self._present.demand_of(event):
                (backlog := self._backlog(event.cluster_queue)).join(event, demand)
                self._wake(backlog.queue.tree)

    def _end(self, run: Run) -> None:
        future = self._future
        if future.runs.get(run.id) is run:
            if future.now < run.leaves:
                self._reservations.plan_again()
            future.remove(run)
            if run.charged:
                self._wake(future.queue(run.charged.queue).tree)

    def _wake(self, tree: Tree) -> None:
        if tree in self._trees:
            self._awake[tree] = None

    def _spent(self, effort: int) -> int:
        nodes = self._future.nodes
        effort, nodes.effort = effort + nodes.effort, 0
        self._effort += effort
        if self._effort > _EXACT_EFFORT and not self._is_coarse:
            self._is_coarse, nodes.is_exact = True, False
            self._reservations.clear()
        return effort

    def _explain(self) -> Iterator[int]:
        """Why the rest never start. Only work with no limit still runs, so the test is whether they fit without it."""
        future = self._future
        left = [(backlog, head, workloads) for backlog in self._backlogs.values() for head, workloads in backlog.left()]
        stopped = [future.why_stopped(head.workload, head.demand) for _, head, _ in left]
        self._reservations.clear()
        for run in [each for each in future.runs.values() if not each.stays]:
            future.remove(run)
            yield self._spent(0)
        barred = {
            backlog for backlog in self._backlogs.values() if backlog.heads and backlog.heads[0].place >= backlog.end
        }
        for (backlog, head, workloads), why in zip(left, stopped, strict=True):
            if not any(future.nodes.find(head.demand, each, {}) for each in head.demand.smallest):
                why = NEVER_NODES
            reason = why or (BEHIND if backlog in barred else NO_LIMIT)
            if backlog.is_strict and why and not self._lets_others_pass(head, why):
                barred.add(backlog)
            self.reasons |= {each.id: reason for each in workloads}
            yield self._spent(_EFFORT_OF_TRY + len(workloads) // 4)
