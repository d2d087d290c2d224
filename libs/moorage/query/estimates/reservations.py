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
from moorage.query.estimates.backlogs import Backlog, Waiting
from moorage.query.estimates.demands import Demand, Option
from moorage.query.estimates.future import Future
from moorage.query.estimates.nodes import Spare, less
from moorage.query.estimates.runs import Load, Run
from moorage.quota.cohort_tree import Key, Queue, Trial, Usage
from moorage.quota.preemption.base import outranks_in_queue
from moorage.quota.reserved import as_charged
from moorage.state.pending_workload import PendingWorkload

_LEAVES = attrgetter("leaves")


@dataclass(slots=True, eq=False)
class Reserved:
    backlog: Backlog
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
            self.spare = less(self.spare, run.loads, sign)
        elif run.charged and run.charged.queue in self.backlog.queue.tree.queues:
            leaving = self.leaving.get(run.charged.queue) or self.leaving.setdefault(run.charged.queue, Counter())
            for key, value in run.charged.usage.items():
                leaving[key] += sign * value


class Reservations:
    def __init__(self, future: Future) -> None:
        self._future = future
        # The oldest first.
        self._by_backlog: dict[Backlog, Reserved] = {}
        # The demands that would not fit even if all work ended.
        self._hopeless: set[Demand] = set()
        # By backlog, until when work in it has given up a reservation with no time.
        self._rests: dict[Backlog, float] = {}
        future.listener = self._count

    def restore(self, backlog: Backlog, holder: Waiting, reservation: Reservation) -> None:
        """Takes over a reservation from the log. One that needs devices is planned afresh, so as to choose them."""
        future, cluster = self._future, self._future.present.empty.placer.cluster
        rows, needs_devices = cluster.table.rows, any(cluster.wants_devices(each.shape) for each in reservation.slots)
        reserved = self._by_backlog[backlog] = Reserved(backlog, holder)
        if reservation.at is not None:
            future.spending.note_committed(holder.workload, future.now)
        if not needs_devices and all(node in rows for node in reservation.nodes):
            loads = [Load(rows[node], slots.shape, 1) for slots in reservation.slots for node in slots.nodes]
            start = max(reservation.time, future.now)
            run = Run(f"holder#{reservation.id}", start, start + holder.workload.lasts, loads)
            waits_for = filter(None, map(future.runs.get, reservation.waits_for))
            self._settle(reserved, run, usage_of(reservation.grants), waits_for)
            reserved.borrows = reservation.borrows

    def blocked(self, backlog: Backlog, waiting: Waiting) -> None:
        """Gives the workload its queue's reservation, if that is its due."""
        workload, reserved = waiting.workload, self._by_backlog.get(backlog)
        if workload.rests_until > self._future.now:
            self._rests[backlog] = workload.rests_until
        elif waiting.demand in self._hopeless:
            return
        elif reserved is None or outranks_in_queue(
            backlog.queue.spec, workload, as_charged(reserved.holder.workload, {})
        ):
            self._by_backlog[backlog] = Reserved(backlog, waiting)

    def started(self, backlog: Backlog, workload: PendingWorkload) -> bool:
        """Returns whether it was a holder. The reservation then goes to the first of those that were passed over."""
        if not ((reserved := self._by_backlog.get(backlog)) and reserved.holder.workload is workload):
            return False
        del self._by_backlog[backlog]
        if backlog.passed:
            self._by_backlog[backlog] = Reserved(backlog, backlog.heads[0])
        return True

    def plan_again(self) -> None:
        """For when work has left before its limit."""
        for reserved in self._by_backlog.values():
            reserved.is_planned = False

    def plan_some(self) -> Iterator[None]:
        """Plans them one by one if there are several to plan, which would take too long to do in one go."""
        while len(self._by_backlog) > 2 and len(unplanned := self._unplanned()) > 2:
            self._plan(unplanned[0])
            yield

    def clear(self) -> None:
        self._by_backlog.clear()

    def binding(self, backlog: Backlog, workload: PendingWorkload, option: Option) -> list[Reserved]:
        """The reservations that the workload must keep off, if it starts now."""
        if not self._by_backlog:
            return []
        own = self._by_backlog.get(backlog)
        own = own if own and own.holder.workload is workload else None
        if own and len(self._by_backlog) == 1:
            return []
        now, binding = self._future.now, []
        self._future.nodes.effort += len(self._by_backlog)
        for reserved in self._unplanned():
            self._plan(reserved)
        is_senior = False
        for reserved in self._by_backlog.values():
            start = reserved.run.start
            if reserved is own:
                is_senior = True
            elif own and is_senior and (start == inf or own.run.start <= now):
                continue
            elif (start == inf or now + workload.lasts > start) and not self._outranks(
                backlog, workload, option, reserved
            ):
                binding.append(reserved)
        return binding

    def spare_beside(self, queue: Queue, id: str, usage: Usage, binding: list[Reserved]) -> Spare | None:
        """The most that a workload may take of each reserved node. None if it would take reserved quota."""
        spares = []
        for reserved in binding:
            # The holders of other reservations that will be running by then need their room too.
            others = (each for each in self._others(reserved) if each.holder.workload.id != id)
            begun = [each for each in others if each.run.start <= reserved.run.start < each.run.leaves]
            if self._takes_quota(queue, usage, reserved, begun):
                return None
            spares.append(less(reserved.spare, (load for each in begun for load in each.run.loads), 1))
        self._future.nodes.effort += len(binding) * len(self._by_backlog)
        if len(spares) == 1:
            return spares[0]
        spare: dict[int, dict[str, int]] = {}
        for row, amounts in chain.from_iterable(each.items() for each in spares):
            spare[row] = {name: min(left, spare.get(row, amounts)[name]) for name, left in amounts.items()}
        self._future.nodes.effort += 2 * len(spare)
        return spare

    def _unplanned(self) -> list[Reserved]:
        self._future.nodes.effort += len(self._by_backlog) // 4
        return [each for each in self._by_backlog.values() if not each.is_planned or each.run.start < self._future.now]

    def _count(self, run: Run, sign: int) -> None:
        for reserved in self._by_backlog.values():
            if reserved.is_planned:
                reserved.count(run, sign)
                self._future.nodes.effort += 3

    def _outranks(self, backlog: Backlog, workload: PendingWorkload, option: Option, reserved: Reserved) -> bool:
        holder, queue, home = reserved.holder.workload, backlog.queue, reserved.backlog.queue
        if not workload.queued:
            return workload.shape.preempts and workload.shape.priority > holder.shape.priority
        if queue is home:
            return outranks_in_queue(queue.spec, workload, as_charged(holder, {}))
        if not (reserved.borrows and queue.tree is home.tree):
            return False
        if queue.within_nominal(option.usage) and not option.usage.keys().isdisjoint(reserved.usage):
            return True
        with Trial(home.tree) as trial:
            trial.add(home, reserved.usage)
            return self._future.rules(queue, workload, option.usage).could_reclaim(as_charged(holder, reserved.usage))

    def _takes_quota(self, queue: Queue, usage: Usage, reserved: Reserved, begun: list[Reserved]) -> bool:
        home = reserved.backlog.queue
        if queue.tree is not home.tree or (queue is not home and queue.within_nominal(usage)):
            return False
        self._future.nodes.effort += 10
        with Trial(home.tree) as trial:
            for name, leaving in reserved.leaving.items():
                trial.add(home.tree.queues[name], leaving, -1)
            for other in begun:
                if other.backlog.queue.tree is home.tree:
                    trial.add(other.backlog.queue, other.usage)
            before = {key: home.pools[key].available() for key in reserved.usage}
            trial.add(queue, usage)
            return any(home.pools[key].available() < before[key] for key in home.short_of(reserved.usage))

    def _others(self, reserved: Reserved) -> list[Reserved]:
        return [each for each in self._by_backlog.values() if each is not reserved and each.is_planned]

    def _plan(self, reserved: Reserved) -> None:
        """If its holder could never fit, the reservation goes to the next that is blocked, or to nobody."""
        future, backlog = self._future, reserved.backlog
        for waiting in (reserved.holder, *backlog.heads[: backlog.passed]):
            reserved.holder = waiting
            if waiting.demand in self._hopeless or waiting.workload.rests_until > future.now:
                continue
            if future.why_stopped(waiting.workload, waiting.demand):
                continue
            if self._find(reserved):
                if reserved.run.start < inf or self._rests.get(backlog, 0) <= future.now:
                    return
            else:
                self._hopeless.add(waiting.demand)
        del self._by_backlog[backlog]

    def _find(self, reserved: Reserved) -> bool:
        """Takes running work away in the order in which it leaves, until the holder fits."""
        future, nodes, queue = self._future, self._future.nodes, reserved.backlog.queue
        _, workload, demand, _ = reserved.holder
        # The holder of each other reservation counts as work that has started already.
        others = [each.run for each in self._others(reserved) if each.run.start < inf]
        gone: list[Run] = []
        options = [each for each in demand.smallest if future.is_covered(workload, each)]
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
                for option in (each for each in options if queue.fits(each.usage)):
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
        rows = {load.row for load in found[0]}
        waits_for = (run for run in gone if any(load.row in rows for load in run.loads))
        run = Run(f"holder#{workload.id}", start, start + workload.lasts, *found)
        self._settle(reserved, run, option.usage, waits_for)
        reserved.borrows = borrows
        if start < inf:
            future.spending.commit(workload, option.plan, future.now)
        return True

    def _leavers(self, runs: list[Run]) -> Iterator[tuple[float, Iterable[Run]]]:
        """Work with no limit comes last, beginning with the nodes that have least of it."""
        yield self._future.now, ()
        yield from groupby(sorted((each for each in runs if each.leaves < inf), key=_LEAVES), _LEAVES)
        endless = [each for each in runs if each.leaves == inf and not each.stays]
        crowds = Counter(load.row for run in endless for load in run.loads)
        for run in sorted(endless, key=lambda run: min(((crowds[e.row], e.row) for e in run.loads), default=(inf, 0))):
            yield inf, (run,)

    def _settle(self, reserved: Reserved, run: Run, usage: Usage, waits_for: Iterable[Run]) -> None:
        future = self._future
        run.charged = as_charged(reserved.holder.workload, usage)
        reserved.run, reserved.usage, reserved.is_planned = run, usage, True
        reserved.waits_for = frozenset(waits_for if run.start == inf else ())
        rows, reserved.leaving = {load.row for load in run.loads}, {}
        spare: Spare = {row: {name: amounts[row] for name, amounts in future.nodes.free.items()} for row in rows}
        leavers = list(filter(reserved.outlasts, future.runs.values()))
        spare = less(spare, (load for each in leavers for load in each.loads), -1)
        reserved.spare = less(spare, run.loads, 1)
        for each in leavers:
            reserved.count(each, 1)
        future.nodes.effort += 20 + 5 * len(leavers) + 5 * len(rows) + len(future.runs) // 4
