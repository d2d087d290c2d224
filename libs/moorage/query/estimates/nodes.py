"""The room on nodes during a playout.

Most pods fit wherever their requests do, and for those it is enough to count how many each node takes. That count is
kept for each size of pod, and follows the nodes that have changed. Any other gang is given to the solver.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from heapq import heapify, heapreplace
from itertools import islice

from moorage.events.shape import Shape, derive
from moorage.placement.placer import Placer
from moorage.query.estimates.demands import Demand, Option, PodSize
from moorage.query.estimates.runs import Load, Run
from moorage.quota.steps import OutOfSteps
from moorage.solver.domain_search import fit
from moorage.solver.gang import Gang
from moorage.solver.queued import steps_for
from moorage.state.occupancy import Occupant

# By resource and row.
Free = dict[str, list[int]]
# By row and resource, the most that may be taken beside a reservation.
Spare = Mapping[int, Mapping[str, int]]
Found = tuple[list[Load], dict[str, Occupant]]

_EFFORT_OF_SEARCH, _EFFORT_OF_POD = 300, 40
_UNLIMITED = 2**31
_NOTHING = derive(Shape("-", {}, (0, 0), (0, 0)))
_ROWS_AT_ONCE, _FEW_CHANGES, _MOST_SIZES = 16, 64, 1024


def take(free: Free, loads: Iterable[Load], sign: int) -> None:
    for row, shape, pods in loads:
        free["pods"][row] -= sign * pods
        for resource, amount in shape.requests.items():
            if resource in free:
                free[resource][row] -= sign * pods * amount


class _Counts:
    """How many pods of one size each node takes. Nodes that take none are left out."""

    def __init__(self, free: Free, size: PodSize, seen: int) -> None:
        self.by_row: dict[int, int] = {}
        self.by_count: dict[int, dict[int, None]] = {}
        self.total = 0
        # How many of the changes to nodes it has seen.
        self.seen = seen
        self._columns = [(free[resource], amount) for resource, amount in size.asks if resource in free]
        # The rows that it has never looked at, without those that lack room when their turn comes.
        self.unseen: Iterator[int] | None = iter(size.rows) if len(self._columns) == len(size.asks) else None
        self._is_offered = self.unseen is not None
        for column, amount in reversed(self._columns):
            self.unseen = self.unseen and _with_room(self.unseen, column, amount)

    def look_further(self) -> int:
        rows = list(islice(self.unseen or (), _ROWS_AT_ONCE))
        if len(rows) < _ROWS_AT_ONCE:
            self.unseen = None
        return self.look_at(rows)

    def look_at(self, rows: Collection[int]) -> int:
        """Returns the effort."""
        for row in rows if self._is_offered else ():
            most = _UNLIMITED
            for column, amount in self._columns:
                if column[row] < most * amount:
                    most = column[row] // amount
            self._put(row, most if most > 0 else 0)
        return 1 + len(rows)

    def _put(self, row: int, count: int) -> None:
        if (old := self.by_row.get(row, 0)) == count:
            return
        self.total += count - old
        if old:
            del self.by_row[row], self.by_count[old][row]
            if not self.by_count[old]:
                del self.by_count[old]
        if count:
            self.by_row[row] = count
            self.by_count.setdefault(count, {})[row] = None


class Nodes:
    def __init__(self, placer: Placer, free: Free, runs: Iterable[Run], *, any_repels: bool) -> None:
        """`free` has the runs taken off already. If `any_repels`, some pod's anti-affinity may apply to any other."""
        self.free = {resource: list(amounts) for resource, amounts in free.items()}
        self.effort = 0
        # Once this is false, rules about other pods are passed over, and of a topology only its required level counts.
        self.is_exact = True
        self._placer = placer
        self._any_repels = any_repels
        self._changes: list[int] = []
        self._counts: dict[PodSize, _Counts] = {}
        # The runs that the solver's Cluster has yet to gain (True) or lose.
        self._unshown = dict.fromkeys(runs, True)
        self._shown: set[Run] = set()
        self._is_prepared = False

    def move(self, run: Run, sign: int) -> None:
        """Puts a run on its nodes (`sign` 1), or takes it off (-1)."""
        take(self.free, run.loads, sign)
        self._changes += [load[0] for load in run.loads]
        self.effort += 2 + 2 * len(run.loads)
        if (sign > 0) == (run in self._shown):
            self._unshown.pop(run, None)
        else:
            self._unshown[run] = sign > 0

    def prepare_solver(self) -> Iterator[int]:
        """Brings the solver's Cluster from wherever the last playout left it. The first search would do it too."""
        cluster, self._is_prepared = self._placer.cluster, True
        wanted = {id for run in self._unshown for id in run.occupants}
        for id in cluster.assumed.keys() - wanted:
            cluster.forget(id)
            yield _EFFORT_OF_POD // 2
        for run in list(self._unshown):
            moves = cluster.moves
            self._show(run, present=self._unshown.pop(run))
            yield 2 + (cluster.moves - moves) * _EFFORT_OF_POD // 2

    def may_fit(self, option: Option) -> bool:
        """False if it certainly does not."""
        for size, grant in zip(option.sizes, option.grants, strict=True):
            if self._counted(size, grant.count).total < grant.count:
                return option.can_provision
        return True

    def find(self, demand: Demand, option: Option, spare: Spare, holders: Iterable[Run] = ()) -> Found | None:
        """It keeps off the devices of the `holders` of reservations. It finds no loads if an autoscaler must act."""
        found: Found | None = None
        is_counted = not self.is_exact or (option.is_plain and not self._any_repels)
        if is_counted and (loads := self._by_counting(demand, option, spare)) is not None:
            found = loads, {}
        elif self.is_exact and not (is_counted and len(option.sizes) == 1) and self.may_fit(option):
            found = self._by_searching(demand, option, spare, holders)
        return found or (([], {}) if option.can_provision else None)

    def _by_counting(self, demand: Demand, option: Option, spare: Spare) -> list[Load] | None:
        loads: list[Load] = []
        parts = sorted(
            zip(option.sizes, option.grants, demand.workload.pod_sets, strict=True), key=lambda e: e[1].count
        )
        placed = []
        for index, (size, grant, pod_set) in enumerate(parts):
            level = grant.topology.request.required if grant.topology else ""
            if (chosen := self._choose(size, grant.count, less(spare, loads, 1), level)) is None:
                break
            loads += (own := [Load(row, pod_set.shape, pods) for row, pods in chosen.items()])
            if index + 1 < len(parts):
                placed.append(Run("", 0, 0, own))
                self.move(placed[-1], 1)
        for each in placed:
            self.move(each, -1)
        return None if chosen is None else loads

    def _choose(self, size: PodSize, pods: int, spare: Spare, level: str) -> dict[int, int] | None:
        """How many of the pods go to each row."""
        counts = self._counted(size, _UNLIMITED if level else pods)
        if counts.total < pods:
            return None
        shared = spare.keys() & counts.by_row.keys() if spare else ()
        capped = {row: min(counts.by_row[row], _copies(size, spare[row])) for row in shared}
        self.effort += 6 + 2 * len(capped)
        if capped and counts.total - sum(counts.by_row[row] - most for row, most in capped.items()) < pods:
            return None
        in_order = sorted(counts.by_count, reverse=not size.packs)
        rooms = (
            (row, most) for count in in_order for row in counts.by_count[count] if (most := capped.get(row, count))
        )
        if level:
            return self._in_one_domain(list(rooms), pods, level)
        return _packed(rooms, pods) if size.packs or pods == 1 else _spread(rooms, pods)

    def _in_one_domain(self, rooms: list[tuple[int, int]], pods: int, level: str) -> dict[int, int] | None:
        cluster, domains = self._placer.cluster, dict[str, list[tuple[int, int]]]()
        self.effort += len(rooms)
        for room in rooms:
            domains.setdefault(cluster.state.labels_of(cluster.table.names[room[0]])[level], []).append(room)
        totals = [(total, name) for name, each in domains.items() if (total := sum(most for _, most in each)) >= pods]
        return _packed(domains[min(totals)[1]], pods) if totals else None

    def _counted(self, size: PodSize, enough: int) -> _Counts:
        """Unless it must be exact, it stops looking at further nodes once they take `enough` pods."""
        counts, changes = self._counts.get(size), self._changes
        if counts is None or len(changes) - counts.seen > max(len(size.rows), _FEW_CHANGES):
            if len(self._counts) > _MOST_SIZES:
                self._counts.clear()
            counts = self._counts[size] = _Counts(self.free, size, len(changes))
            self.effort += 5 + len(size.rows) // 16
        elif counts.seen < len(changes):
            self.effort += counts.look_at(size.rows.intersection(changes[counts.seen :]))
            counts.seen = len(changes)
        while counts.unseen and (self.is_exact or counts.total < enough):
            self.effort += counts.look_further()
        return counts

    def _by_searching(self, demand: Demand, option: Option, spare: Spare, holders: Iterable[Run]) -> Found | None:
        cluster = self._placer.cluster
        self.effort += 0 if self._is_prepared else sum(self.prepare_solver())
        moves, fillers = cluster.moves, dict(self._fillers(spare, holders))
        for run, present in self._unshown.items():
            self._show(run, present=present)
        self._unshown.clear()
        for id, filler in fillers.items():
            cluster.assume(id, filler)
        occupants = None
        gang = Gang(self._placer, demand.workload, option.plan, option.grants)
        # This State has no pods, so the claims of any that the Cluster lacks count as about to be released.
        with cluster.counting_on_releases(), gang, suppress(OutOfSteps):
            occupants = list(gang.occupants.values()) if fit(gang, steps_for(gang, 0)) else None
        for id in fillers:
            cluster.forget(id)
        self.effort += _EFFORT_OF_SEARCH + (cluster.moves - moves) * _EFFORT_OF_POD // 2
        if occupants is None:
            return None
        loads = [Load(cluster.table.rows[each.node], each.shape, 1) for each in occupants]
        return loads, {f"found#{moves}#{index}": each for index, each in enumerate(occupants)}

    def _fillers(self, spare: Spare, holders: Iterable[Run]) -> Iterator[tuple[str, Occupant]]:
        for id, each in (each for holder in holders for each in holder.occupants.items()):
            if each.devices:
                yield f"reserved#{id}", Occupant(each.node, _NOTHING, devices=each.devices)
        for row, amounts in spare.items():
            beyond = {resource: self.free[resource][row] - max(most, 0) for resource, most in amounts.items()}
            if requests := {resource: each for resource, each in beyond.items() if each > 0 and resource != "pods"}:
                filler = derive(_NOTHING, requests=requests)
                yield f"reserved#{row}", Occupant(self._placer.cluster.table.names[row], filler)

    def _show(self, run: Run, *, present: bool) -> None:
        cluster = self._placer.cluster
        if not run.occupants:
            pods = (Occupant(cluster.table.names[row], shape) for row, shape, count in run.loads for _ in range(count))
            run.occupants = {f"counted#{run.id}#{run.start}#{index}": each for index, each in enumerate(pods)}
        for id, occupant in run.occupants.items():
            if present:
                cluster.assume(id, occupant)
            else:
                cluster.forget(id)
        (self._shown.add if present else self._shown.discard)(run)


def less(spare: Spare, loads: Iterable[Load], sign: int) -> Spare:
    """What is spare once these loads are taken (`sign` 1), or given back (-1)."""
    changed: dict[int, Mapping[str, int]] = {}
    for row, shape, pods in loads:
        if amounts := changed.get(row) or spare.get(row):
            asked = shape.requests | {"pods": 1}
            changed[row] = {name: left - sign * pods * asked.get(name, 0) for name, left in amounts.items()}
    return {**spare, **changed} if changed else spare


def _with_room(rows: Iterator[int], column: list[int], amount: int) -> Iterator[int]:
    return (row for row in rows if column[row] >= amount)


def _copies(size: PodSize, amounts: Mapping[str, int]) -> int:
    return max(min([amounts[resource] // amount for resource, amount in size.asks], default=_UNLIMITED), 0)


def _packed(rooms: Iterable[tuple[int, int]], pods: int) -> dict[int, int]:
    chosen = {}
    for row, most in rooms:
        if not pods:
            break
        chosen[row] = min(most, pods)
        pods -= chosen[row]
    return chosen


def _spread(rooms: Iterable[tuple[int, int]], pods: int) -> dict[int, int]:
    """Each pod goes to the row that has most room left."""
    heap, chosen = [(-most, row) for row, most in islice(rooms, pods)], Counter[int]()
    heapify(heap)
    for _ in range(pods):
        chosen[heapreplace(heap, (heap[0][0] + 1, heap[0][1]))[1]] += 1
    return chosen
