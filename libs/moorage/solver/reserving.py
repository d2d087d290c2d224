"""Finds the earliest time at which a blocked workload has quota and nodes, if all running work lasts to its limit.

Running work is put in the order in which it leaves, and the ordinary search is asked whether the workload fits once the
first so many have gone. Work with no limit comes last, node by node, beginning with the nodes likeliest to empty.
"""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import chain, islice, takewhile
from math import inf
from operator import attrgetter
from typing import NamedTuple, Self

from msgspec.structs import replace

from moorage.events.admissions import Slots, usage_of
from moorage.events.bounds import MAX_ADMISSION
from moorage.events.reservations import Reservation
from moorage.events.shape import Shape, size_of
from moorage.events.work import Plan, Request, Share
from moorage.placement.index.domains import is_tenant
from moorage.placement.placer import Placer
from moorage.quota.cohort_tree import Trial, Usage
from moorage.quota.grants import flavored, grants
from moorage.quota.ledger import Ledger, usage_by
from moorage.quota.preemption.base import outranks_in_queue
from moorage.quota.reserved import as_charged
from moorage.solver.gang import Gang
from moorage.solver.queued import QueuedSearch
from moorage.solver.reserved_room import NO_REQUESTS, ReservedRoom
from moorage.solver.slot_devices import reserved_devices
from moorage.solver.solution import Solution
from moorage.state.fold import State
from moorage.state.occupancy import Occupant
from moorage.state.pending_workload import PendingWorkload
from moorage.state.slot_devices import with_devices

# The pods of these owners are replaced for ever, so their nodes are the last that will empty.
_SERVING = ("ReplicaSet/", "StatefulSet/", "ReplicationController/")
_AT = attrgetter("at")
_MOST_DOUBLINGS = 12


class _Leaver(NamedTuple):
    at: float
    occupants: Iterable[str]
    cluster_queue: str = ""
    usage: Usage = {}


def holder_in(state: State, cluster_queue: str) -> PendingWorkload | None:
    ids = (each.id for each in state.reservations.values() if each.cluster_queue == cluster_queue)
    return next(filter(None, map(state.pending.get, ids)), None)


def may_reserve(state: State, workload: PendingWorkload) -> bool:
    """True if its queue's reservation is its own, or nobody's, or that of work that it could preempt."""
    if workload.cluster_queue not in state.backfill_queues or workload.resting or workload.admitted:
        return False
    holder, spec = holder_in(state, workload.cluster_queue), state.cluster_queues[workload.cluster_queue].spec
    return holder is None or holder.id == workload.id or outranks_in_queue(spec, workload, as_charged(holder, {}))


def rest_ahead(state: State, workload: PendingWorkload) -> float | None:
    """When the last of the rests ends that work ahead of it in its queue is taking. None if there are none."""
    ahead = takewhile(lambda key: key.id != workload.id, state.queues.order(workload.cluster_queue))
    return max((state.pending[key.id].rests_until for key in ahead), default=0.0) or None


def patience_of(workload: PendingWorkload, patience: float) -> float:
    """How long a reservation with no time is kept. That doubles each time, so that it outlasts any work that ends."""
    return float(patience * 2 ** min(workload.gave_way, _MOST_DOUBLINGS))


def best_reservation(
    placer: Placer, ledger: Ledger, room: ReservedRoom, workload: PendingWorkload, patience: float
) -> Reservation | None:
    """Its present reservation, unless that is broken or a better one can be had. None if it could never fit."""
    room.clear()
    own = placer.cluster.state.reservations.get(workload.id)
    own = own if own and holds(placer, ledger, room, workload, own) else None
    with _Future(placer, ledger, room, workload) as future:
        made = future.earliest(patience, own.time if own else inf)
    if made is None or size_of(made) > MAX_ADMISSION:
        return own
    is_no_better = own and made.time >= own.time and (own.at is not None or _alike(made, own))
    return own if is_no_better else made


def holds(
    placer: Placer, ledger: Ledger, room: ReservedRoom, workload: PendingWorkload, reservation: Reservation
) -> bool:
    """Whether the workload would have the reservation's quota and nodes at its time. There must be no fillers."""
    cluster, plan = placer.cluster, _plan_of(reservation)
    if [each.shape for each in reservation.slots] != [each.shape for each in workload.pod_sets]:
        return False
    if not (ledger.offers(workload, plan) and room.is_intact(reservation)):
        return False
    if reservation.at is None:
        gone = [id for node in reservation.nodes for id in cluster.node_occupants.members(node)]
    else:
        gone = [id for leaver in room.leavers(reservation) for id in _occupants(cluster.state, leaver)]
    nodes = [node for slots in reservation.slots for node in slots.nodes]
    with cluster.without(gone), Gang(placer, workload, plan) as gang:
        kept = [each for _, each in reserved_devices(cluster.state, reservation)]
        if kept and reservation.at is not None and not cluster.devices.are_free(kept):
            return False
        layout = gang.layout_of(nodes, reservation.order)
        # With no time, nobody knows which pods will still be there for its affinity or its spread.
        fits = placer.has_room if reservation.at is None else None
        return gang.can_provision and not nodes if layout is None else gang.follow(layout, fits=fits)


class _Future:
    """The Cluster and the Ledger with some leavers taken away. The end of a `with` puts them back."""

    def __init__(self, placer: Placer, ledger: Ledger, room: ReservedRoom, workload: PendingWorkload) -> None:
        self._placer, self._cluster, self._state = placer, placer.cluster, placer.cluster.state
        self._ledger = ledger
        self._room = room
        self._workload = workload
        self._queue = ledger.queue(workload.cluster_queue)
        self._own = self._state.reservations.get(workload.id)
        self._trial = Trial(self._queue.tree)
        self._others: list[str] = []
        # The leavers that have been looked at, the rest of them, and how many have been taken away.
        self._leavers: list[_Leaver] = []
        self._unseen: Iterator[_Leaver] = iter(())
        self._gone = 0
        self._plans = self._plans_in_an_empty_tree()

    def __enter__(self) -> Self:
        others = list(self._other_reservations())
        running = (self._leaver(at, id) for at, id in self._room.departures.until(inf))
        timed = merge(running, sorted((each for each in others if each.at < inf), key=_AT), key=_AT)
        self._unseen = chain(timed, self._without_limits(), (each for each in others if each.at == inf))
        return self

    def __exit__(self, *error: object) -> None:
        self._take_away(0)
        self._trial.__exit__()
        for id in self._others:
            self._cluster.forget(id)

    def earliest(self, patience: float, before: float = inf) -> Reservation | None:
        """None if it could never fit, or not `before` that time if one is given."""
        most = self._count_before(before) if before < inf else None
        found = self._earliest(self._plans, most) if self._plans else None
        return found and self._reservation(found, patience)

    def _plans_in_an_empty_tree(self) -> list[Plan]:
        """All that it could have if no quota were in use, each with the fewest pods that it can start with."""
        tree, workload = self._queue.tree, self._workload
        with Trial(tree) as trial:
            for queue in tree.queues.values():
                trial.add(queue, {key: pool.used for key, pool in queue.pools.items()}, -1)
            plans = [each for each in self._ledger.plans_for(workload).plans if not each.victims]
        if workload.min_count:
            return [replace(each, shares=(replace(each.shares[0], count=workload.min_count),)) for each in plans]
        return plans

    def _earliest(self, plans: list[Plan], most: int | None) -> Solution | None:
        """Leaves the fewest taken away with which the workload fits. With `most`, it tries no more than so many."""
        too_few, count = -1, 0 if most is None else most
        while (found := self._solve(plans, count)) is None:
            if most is not None or self._gone < count:
                return None
            too_few, count = count, count * 2 + 1
        enough = self._gone
        while enough - too_few > 1:
            middle = (enough + too_few) // 2
            if sooner := self._solve(plans, middle):
                found, enough = sooner, middle
            else:
                too_few = middle
        self._take_away(enough)
        return found

    def _solve(self, plans: list[Plan], gone: int) -> Solution | None:
        self._take_away(gone)
        workload = self._workload
        fitting = tuple(each for each in plans if self._queue.fits(usage_by(workload, each)))
        request = Request(workload=workload.id, attempt=0, offset=0, owner="", plans=fitting)
        return QueuedSearch(self._placer, lambda: self._ledger, workload, request).as_planned() if fitting else None

    def _reservation(self, found: Solution, patience: float) -> Reservation:
        assert found.plan
        workload, now, own = self._workload, self._room.now, self._own
        granted = grants(self._state, workload, found.plan)
        by_position = dict(zip(found.order or range(len(found.nodes)), found.occupants.values(), strict=True))
        placed = (by_position[each] for each in sorted(by_position))
        at = max(self._leavers[self._gone - 1].at, now) if self._gone else now
        gives_way_at = (own and own.gives_way_at) or now + patience_of(workload, patience)
        return Reservation(
            id=workload.id,
            cluster_queue=workload.cluster_queue,
            grants=granted,
            slots=tuple(
                _slots(each.shape, list(islice(placed, grant.count)))
                for each, grant in zip(workload.pod_sets, granted, strict=True)
            ),
            order=found.order,
            at=None if at == inf else at,
            since=own.since if own else now,
            waits_for=self._gone_from(found.nodes) if at == inf else (),
            gives_way_at=gives_way_at if at == inf else None,
            borrows=not self._queue.within_nominal(usage_of(granted)),
        )

    def _gone_from(self, nodes: Iterable[str]) -> tuple[str, ...]:
        here = (id for node in dict.fromkeys(nodes) for id in self._state.node_occupants.members(node))
        return tuple(sorted({self._room.owner_of(id) for id in here if id not in self._cluster.occupants}))

    def _count_before(self, time: float) -> int:
        count = 0
        while self._see(count + 1) and self._leavers[count].at < time:
            count += 1
        return count

    def _see(self, count: int) -> bool:
        """Whether there are so many leavers."""
        self._leavers += islice(self._unseen, max(count - len(self._leavers), 0))
        return len(self._leavers) >= count

    def _take_away(self, count: int) -> None:
        """Lifts the first so many leavers, or all there are, and puts the others back."""
        self._see(count)
        count, queues = min(count, len(self._leavers)), self._queue.tree.queues
        sign, move = (-1, self._cluster.lift) if count > self._gone else (1, self._cluster.restore)
        for leaver in self._leavers[min(count, self._gone) : max(count, self._gone)]:
            for id in leaver.occupants:
                move(id)
            if leaver.cluster_queue in queues:
                queues[leaver.cluster_queue].add(leaver.usage, sign)
        self._gone = count

    def _leaver(self, at: float, id: str) -> _Leaver:
        occupants, charged = _occupants(self._state, id), self._ledger.charged(id)
        return _Leaver(at, occupants, charged.queue, charged.usage) if charged else _Leaver(at, occupants)

    def _other_reservations(self) -> Iterator[_Leaver]:
        """Each that binds the workload counts as work that has started already, and runs to its limit."""
        own, queues = self._own, self._queue.tree.queues
        for other in self._room.reservations:
            is_junior = own is not None and own.seniority < other.seniority
            if other.cluster_queue == self._queue.name or (is_junior and other.at is None):
                continue
            first = len(self._others)
            for slots in other.slots:
                for node in slots.nodes:
                    self._others.append(id := f"holder#{len(self._others)}")
                    self._cluster.assume(id, Occupant(node, slots.shape))
            for node, choice in reserved_devices(self._state, other):
                self._others.append(id := f"holder#{len(self._others)}")
                self._cluster.assume(id, Occupant(node, NO_REQUESTS, (), (choice,)))
            if other.cluster_queue in queues:
                self._trial.add(queues[other.cluster_queue], usage_of(other.grants))
            yield _Leaver(self._room.end_of(other), self._others[first:], other.cluster_queue, usage_of(other.grants))

    def _without_limits(self) -> Iterator[_Leaver]:
        """The work that may leave some day. A DaemonSet's pods never do."""
        state, room, workload = self._state, self._room, self._workload
        shapes = {
            (shape := flavored(pod_set.shape, grant)).key: shape
            for plan in self._plans
            for pod_set, grant in zip(workload.pod_sets, grants(state, workload, plan), strict=True)
        }
        suiting = [[e for e in self._placer.program(shape).filters if e.reason.hopeless] for shape in shapes.values()]
        reserved, ranked = set(self._own.nodes if self._own else ()), []
        for node, row in self._cluster.table.rows.items():
            if any(self._placer.sweep.accepts(filters, row) for filters in suiting):
                here = {room.owner_of(id): each for id, each in state.node_occupants.members(node).items()}
                staying = [id for id, each in here.items() if is_tenant(each) and room.departures.of(id) == inf]
                serves = any(here[id].owner.startswith(_SERVING) for id in staying)
                ranked.append((serves, len(staying), node not in reserved, node, sorted(staying)))
        charged = sorted(each for queue in self._queue.tree.queues.values() for each in queue.evictable)
        on_nodes = (id for *_, staying in sorted(ranked) for id in staying)
        for id in dict.fromkeys(chain(on_nodes, (each.id for each in charged))):
            if room.departures.of(id) == inf:
                yield self._leaver(inf, id)


def _occupants(state: State, id: str) -> tuple[str, ...]:
    return (*state.pods_of(id), *state.vacant_slots.members(id)) or (id,)


def _slots(shape: Shape, occupants: list[Occupant]) -> Slots:
    nodes = tuple(each.node for each in occupants)
    return with_devices(Slots(shape, nodes), ((each.node, each.devices) for each in occupants))


def _plan_of(reservation: Reservation) -> Plan:
    return Plan(reservation.cluster_queue, tuple(Share(each.count, each.flavors) for each in reservation.grants))


def _alike(one: Reservation, other: Reservation) -> bool:
    return _plan_of(one) == _plan_of(other) and set(one.nodes) == set(other.nodes)
