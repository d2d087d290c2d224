"""The reservations of Backfill queues during a playout, by the rules of `solver.reserving` and `solver.reserved_room`.

A reservation is planned only when some other work could start, since until then it makes no difference.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from math import inf
from operator import attrgetter

from moorage.events.admissions import usage_of
from moorage.events.reservations import Reservation
from moorage.query.estimates.demands import Demand, Option
from moorage.query.estimates.future import Future
from moorage.query.estimates.lines import Line, Waiting
from moorage.query.estimates.nodes import Spare, less
from moorage.query.estimates.runs import Run, Seat
from moorage.quota.cohort_tree import Key, Queue, Trial, Usage
from moorage.quota.preemption.base import outranks_in_queue
from moorage.quota.reserved import as_charged
from moorage.state.pending_workload import PendingWorkload

_LEAVES = attrgetter("leaves")


@dataclass(slots=True, eq=False)
class Promise:
    line: Line
    holder: Waiting
    is_planned: bool = False
    # The holder as it will run. It starts at infinity if it waits for work that has no limit.
    run: Run = field(default_factory=lambda: Run("", inf, inf, []))
    usage: Usage = field(default_factory=dict)
    borrows: bool = False
    # If it has no time, the runs that it counts on to end.
    waits_for: frozenset[Run] = frozenset()
    # What its nodes will have left beside the holder, and the quota that will have been given back, by ClusterQueue.
    spare: Spare = field(default_factory=dict)
    leaving: dict[str, Counter[Key]] = field(default_factory=dict)

    def outlasts(self, run: Run) -> bool:
        """Whether the run will have gone when the holder starts."""
        return run in self.waits_for if self.run.start == inf else run.leaves <= self.run.start

    def count(self, run: Run, sign: int) -> None:
        if not self.outlasts(run):
            self.spare = less(self.spare, run.seats, sign)
        elif run.charged and run.charged.queue in self.line.queue.tree.queues:
            leaving = self.leaving.get(run.charged.queue) or self.leaving.setdefault(run.charged.queue, Counter())
            for key, value in run.charged.usage.items():
                leaving[key] += sign * value


class Promises:
    def __init__(self, future: Future) -> None:
        self._future = future
        # The oldest first.
        self._by_line: dict[Line, Promise] = {}
        # The demands that would not fit even if all work ended.
        self._hopeless: set[Demand] = set()
        # By line, until when work in it has given up a reservation with no time.
        self._rests: dict[Line, float] = {}
        future.listener = self._count

    def restore(self, line: Line, holder: Waiting, reservation: Reservation) -> None:
        """Takes over a reservation from the log."""
        future, rows = self._future, self._future.present.empty.placer.cluster.table.rows
        promise = self._by_line[line] = Promise(line, holder)
        if all(node in rows for node in reservation.nodes):
            seats = [Seat(rows[node], slots.shape, 1) for slots in reservation.slots for node in slots.nodes]
            start = max(reservation.time, future.now)
            run = Run(f"holder#{reservation.id}", start, start + holder.workload.lasts, seats)
            waits_for = filter(None, map(future.runs.get, reservation.waits_for))
            self._settle(promise, run, usage_of(reservation.grants), waits_for)
            promise.borrows = reservation.borrows

    def blocked(self, line: Line, waiting: Waiting) -> None:
        """Gives the workload its queue's reservation, if that is its due."""
        workload, promise = waiting.workload, self._by_line.get(line)
        if workload.rests_until > self._future.now:
            self._rests[line] = workload.rests_until
        elif waiting.demand in self._hopeless:
            return
        elif promise is None or outranks_in_queue(line.queue.spec, workload, as_charged(promise.holder.workload, {})):
            self._by_line[line] = Promise(line, waiting)

    def started(self, line: Line, workload: PendingWorkload) -> bool:
        """Returns whether it was a holder. The reservation then goes to the first of those that were passed over."""
        if not ((promise := self._by_line.get(line)) and promise.holder.workload is workload):
            return False
        del self._by_line[line]
        if line.passed:
            self._by_line[line] = Promise(line, line.heads[0])
        return True

    def plan_again(self) -> None:
        """For when work has left before its limit."""
        for promise in self._by_line.values():
            promise.is_planned = False

    def plan_some(self) -> Iterator[None]:
        """Plans them one by one if there are several to plan, which would take too long to do in one go."""
        while len(self._by_line) > 2 and len(unplanned := self._unplanned()) > 2:
            self._plan(unplanned[0])
            yield

    def clear(self) -> None:
        self._by_line.clear()

    def binding(self, line: Line, workload: PendingWorkload, option: Option) -> list[Promise]:
        """The reservations that the workload must keep off, if it starts now."""
        if not self._by_line:
            return []
        own = self._by_line.get(line)
        own = own if own and own.holder.workload is workload else None
        if own and len(self._by_line) == 1:
            return []
        now, binding = self._future.now, []
        self._future.nodes.effort += len(self._by_line)
        for promise in self._unplanned():
            self._plan(promise)
        is_senior = False
        for promise in self._by_line.values():
            start = promise.run.start
            if promise is own:
                is_senior = True
            elif own and is_senior and (start == inf or own.run.start <= now):
                continue
            elif (start == inf or now + workload.lasts > start) and not self._outranks(line, workload, option, promise):
                binding.append(promise)
        return binding

    def spare_beside(self, queue: Queue, id: str, usage: Usage, binding: list[Promise]) -> Spare | None:
        """The most that a workload may take of each reserved node. None if it would take reserved quota."""
        spares = []
        for promise in binding:
            # The holders of other reservations that will be running by then need their room too.
            others = (each for each in self._others(promise) if each.holder.workload.id != id)
            begun = [each for each in others if each.run.start <= promise.run.start < each.run.leaves]
            if self._takes_quota(queue, usage, promise, begun):
                return None
            spares.append(less(promise.spare, (seat for each in begun for seat in each.run.seats), 1))
        self._future.nodes.effort += len(binding) * len(self._by_line)
        if len(spares) == 1:
            return spares[0]
        spare: dict[int, dict[str, int]] = {}
        for row, amounts in chain.from_iterable(each.items() for each in spares):
            spare[row] = {name: min(left, spare.get(row, amounts)[name]) for name, left in amounts.items()}
        self._future.nodes.effort += 2 * len(spare)
        return spare

    def _unplanned(self) -> list[Promise]:
        self._future.nodes.effort += len(self._by_line) // 4
        return [each for each in self._by_line.values() if not each.is_planned or each.run.start < self._future.now]

    def _count(self, run: Run, sign: int) -> None:
        for promise in self._by_line.values():
            if promise.is_planned:
                promise.count(run, sign)
                self._future.nodes.effort += 3

    def _outranks(self, line: Line, workload: PendingWorkload, option: Option, promise: Promise) -> bool:
        holder, queue, home = promise.holder.workload, line.queue, promise.line.queue
        if not workload.queued:
            return workload.shape.preempts and workload.shape.priority > holder.shape.priority
        if queue is home:
            return outranks_in_queue(queue.spec, workload, as_charged(holder, {}))
        if not (promise.borrows and queue.tree is home.tree):
            return False
        if queue.within_nominal(option.usage) and not option.usage.keys().isdisjoint(promise.usage):
            return True
        with Trial(home.tree) as trial:
            trial.add(home, promise.usage)
            return self._future.rules(queue, workload, option.usage).could_reclaim(as_charged(holder, promise.usage))

    def _takes_quota(self, queue: Queue, usage: Usage, promise: Promise, begun: list[Promise]) -> bool:
        home = promise.line.queue
        if queue.tree is not home.tree or (queue is not home and queue.within_nominal(usage)):
            return False
        self._future.nodes.effort += 10
        with Trial(home.tree) as trial:
            for name, leaving in promise.leaving.items():
                trial.add(home.tree.queues[name], leaving, -1)
            for other in begun:
                if other.line.queue.tree is home.tree:
                    trial.add(other.line.queue, other.usage)
            before = {key: home.pools[key].available() for key in promise.usage}
            trial.add(queue, usage)
            return any(home.pools[key].available() < before[key] for key in home.short_of(promise.usage))

    def _others(self, promise: Promise) -> list[Promise]:
        return [each for each in self._by_line.values() if each is not promise and each.is_planned]

    def _plan(self, promise: Promise) -> None:
        """If its holder could never fit, the reservation goes to the next that is blocked, or to nobody."""
        future, line = self._future, promise.line
        for promise.holder in (promise.holder, *line.heads[: line.passed]):  # noqa: B020
            waiting = promise.holder
            if waiting.demand in self._hopeless or waiting.workload.rests_until > future.now:
                continue
            if future.why_stopped(waiting.workload):
                continue
            if self._find(promise):
                if promise.run.start < inf or self._rests.get(line, 0) <= future.now:
                    return
            else:
                self._hopeless.add(waiting.demand)
        del self._by_line[line]

    def _find(self, promise: Promise) -> bool:
        """Takes running work away in the order in which it leaves, until the holder fits."""
        future, nodes, queue = self._future, self._future.nodes, promise.line.queue
        _, workload, demand, _ = promise.holder
        # The holder of each other reservation counts as work that has started already.
        others = [each.run for each in self._others(promise) if each.run.start < inf]
        gone: list[Run] = []
        nodes.effort += len(future.runs) // 2
        with Trial(queue.tree) as trial:

            def move(run: Run, sign: int) -> None:
                nodes.move(run, sign)
                if run.charged and run.charged.queue in queue.tree.queues:
                    trial.add(queue.tree.queues[run.charged.queue], run.charged.usage, sign)

            for run in others:
                move(run, 1)
            found = option = None
            for start, leavers in self._leavers([*future.runs.values(), *others]):  # noqa: B007
                for run in leavers:
                    move(run, -1)
                    gone.append(run)
                for option in (each for each in demand.smallest if queue.fits(each.usage)):
                    if found := nodes.find(demand, option, {}):
                        break
                if found:
                    break
            borrows = bool(option and not queue.within_nominal(option.usage))
        for run in gone:
            nodes.move(run, 1)
        for run in others:
            nodes.move(run, -1)
        if not (found and option):
            return False
        rows = {seat.row for seat in found[0]}
        waits_for = (run for run in gone if any(seat.row in rows for seat in run.seats))
        run = Run(f"holder#{workload.id}", start, start + workload.lasts, *found)
        self._settle(promise, run, option.usage, waits_for)
        promise.borrows = borrows
        return True

    def _leavers(self, runs: list[Run]) -> Iterator[tuple[float, Iterable[Run]]]:
        """Work with no limit comes last, beginning with the nodes that have least of it."""
        yield self._future.now, ()
        yield from groupby(sorted((each for each in runs if each.leaves < inf), key=_LEAVES), _LEAVES)
        endless = [each for each in runs if each.leaves == inf and not each.stays]
        crowds = Counter(seat.row for run in endless for seat in run.seats)
        for run in sorted(endless, key=lambda run: min(((crowds[e.row], e.row) for e in run.seats), default=(inf, 0))):
            yield inf, (run,)

    def _settle(self, promise: Promise, run: Run, usage: Usage, waits_for: Iterable[Run]) -> None:
        future = self._future
        run.charged = as_charged(promise.holder.workload, usage)
        promise.run, promise.usage, promise.is_planned = run, usage, True
        promise.waits_for = frozenset(waits_for if run.start == inf else ())
        rows, promise.leaving = {seat.row for seat in run.seats}, {}
        spare: Spare = {row: {name: amounts[row] for name, amounts in future.nodes.free.items()} for row in rows}
        leavers = list(filter(promise.outlasts, future.runs.values()))
        spare = less(spare, (seat for each in leavers for seat in each.seats), -1)
        promise.spare = less(spare, run.seats, 1)
        for each in leavers:
            promise.count(each, 1)
        future.nodes.effort += 20 + 5 * len(leavers) + 5 * len(rows) + len(future.runs) // 4
