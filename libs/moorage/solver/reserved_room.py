"""Keeps work off the quota and nodes that Backfill queues have reserved, unless it will be gone in time.

What must stay free on a node is assumed there as a *filler*, so every search honours it without knowing.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.admissions import usage_of
from moorage.events.reservations import Reservation
from moorage.events.shape import Shape, derive
from moorage.events.work import Plan
from moorage.model.selectors import matches
from moorage.placement.placer import Placer
from moorage.quota.ledger import Ledger, usage_by
from moorage.quota.reserved import ReservedQuota, as_charged
from moorage.solver.slot_devices import reserved_devices
from moorage.solver.solution import Solution
from moorage.state.occupancy import Occupant
from moorage.state.outlook import Outlook
from moorage.state.pending_workload import PendingWorkload

# No pod can evict a filler.
_HIGHEST_PRIORITY = 2**31 - 2
# How often a search is repeated for victims whose room was promised already. After that it keeps off those nodes.
_RETRIES = 3
Search = Callable[[], Solution | None]


class _Filling(NamedTuple):
    """All that decides which fillers there are, while the log stays the same."""

    reservations: tuple[str, ...] = ()
    # The reservation of the workload that is being placed, which is not in its own way.
    own: str = ""
    # The keys of the reserved shapes whose labels that workload's anti-affinity selects.
    shunned: frozenset[str] = frozenset()
    # Whom that workload would evict.
    victims: frozenset[str] = frozenset()
    # Whether the nodes are filled completely.
    closed: bool = False


class ReservedRoom(Outlook):
    """Call `sync` after the State has changed, and `clear` before the Cluster is used without it."""

    def __init__(self, placer: Placer, ledger: Callable[[], Ledger]) -> None:
        super().__init__(placer.cluster.state)
        self._cluster = placer.cluster
        self._ledger = ledger
        self._filling, self._fillers = _Filling(), list[str]()

    def clear(self) -> None:
        if self._filling.reservations:
            self._fill(_Filling())

    def beside(self, workload: PendingWorkload, plan: Plan | None, search: Search) -> Solution | None:
        """What `search` finds for the workload while the room that it may not use is taken."""
        if not self.reservations:
            return search()
        if plan and not plan.victims and self._takes_quota(workload, plan, self.binding(workload, plan, 0), ()):
            return None
        self.keep_from(workload, plan)
        found, victims = search(), frozenset[str]()
        for retry in range(_RETRIES + 1):
            if not found or (found.nodes and not found.evicted) or not self.broken_by(workload, found):
                return found
            # Some of its victims' room was promised already, or its wait would make it end too late.
            more = victims | self._victims_in(found)
            closed, victims = plan is None or more == victims or retry == _RETRIES, more
            self.keep_from(workload, plan, victims, closed=closed)
            found = search()
            if closed:
                break
        return found if found and not self.broken_by(workload, found) else None

    def keep_from(
        self,
        workload: PendingWorkload,
        plan: Plan | None,
        victims: frozenset[str] = frozenset(),
        *,
        closed: bool = False,
    ) -> None:
        """Fills the reserved room that the workload may not use, until the next call or `clear`."""
        if not self.reservations:
            return
        binding = self.binding(workload, plan, inf if closed else self._longest_grace(victims))
        terms = [term for each in workload.pod_sets for term in each.shape.peer_terms if term.kind == "antiAffinity"]
        shapes = (slots.shape for each in binding for slots in each.slots) if terms else ()
        shunned = frozenset(each.key for each in shapes if any(matches(t.peers.selector, each.labels) for t in terms))
        own = workload.id if workload.id in self._state.reservations else ""
        ids = tuple(each.id for each in binding)
        self._fill(_Filling(ids, own, shunned, victims, closed) if ids else _Filling())

    def broken_by(self, workload: PendingWorkload, found: Solution) -> Reservation | None:
        """The oldest reservation from which a solution would take quota or resources that it needs."""
        if not self.reservations:
            return None
        plan, victims = found.plan, self._victims_in(found)
        # Nobody knows how long an autoscaler will take.
        delay = self._longest_grace(victims) if found.nodes else inf
        added: dict[str, Counter[str]] = {}
        for occupant in found.occupants.values():
            added.setdefault(occupant.node, Counter()).update(occupant.shape.requests)
        for reservation in self.binding(workload, plan, delay):
            # Victims that are slow to stop may still be there at its time.
            evicted = victims if self.now + delay <= reservation.time else frozenset()
            if plan and self._takes_quota(workload, plan, [reservation], evicted):
                return reservation
            gone = {*evicted, *found.occupants, *self._fillers}
            for node, needs in self.needs(reservation, workload.id).items():
                if node in added and not self._has_room(node, needs + added[node], reservation, gone, added[node]):
                    return reservation
            if self._cluster.has_devices:
                chosen = (choice for occupant in found.occupants.values() for choice in occupant.devices)
                if self._cluster.devices.overlap(
                    chosen, (each for _, each in reserved_devices(self._state, reservation))
                ):
                    return reservation
        return None

    def is_intact(self, reservation: Reservation) -> bool:
        """False if its room will not be free in time, as after work that it does not bind has taken some."""
        if reservation.at is None:
            return True
        needs = self.needs(reservation).items()
        has_quota = ReservedQuota(self, self._ledger()).will_be_free(reservation)
        return has_quota and all(self._has_room(node, each, reservation, self._fillers, each) for node, each in needs)

    def binding(self, workload: PendingWorkload, plan: Plan | None, delay: float) -> list[Reservation]:
        """The reservations that the workload must keep off, if it starts after so many seconds."""
        if workload.admitted:
            # A workload that has lost a node is first for the next room.
            return []
        own = self._state.reservations.get(workload.id)
        return [
            each
            for each in self.overlapped(delay + workload.lasts)
            if each.id != workload.id
            # Two holders must never wait for each other, so the older one gives way only while that costs it nothing.
            and not (own and own.seniority < each.seniority and (each.at is None or own.time <= self.now))
            and not self._outranks(workload, plan, each)
        ]

    def _victims_in(self, found: Solution) -> frozenset[str]:
        return frozenset(map(self.owner_of, found.evicted))

    def _longest_grace(self, victims: Collection[str]) -> float:
        state = self._state
        pods = (*(pod for id in victims for pod in state.pods_of(id).values()), *map(state.pods.get, victims))
        return max((pod.grace_seconds for pod in pods if pod), default=0)

    def _outranks(self, workload: PendingWorkload, plan: Plan | None, reservation: Reservation) -> bool:
        """Whether the workload could preempt the holder once that had started, or is a lender that wants its own."""
        if plan is None:
            return self.pod_outranks(workload, reservation)
        holder, ledger = self._state.pending[reservation.id], self._ledger()
        queue = ledger.queue(plan.cluster_queue)
        if reservation.cluster_queue != queue.name:
            if not (reservation.borrows and reservation.cluster_queue in queue.tree.queues):
                return False
            usage = usage_by(workload, plan)
            if queue.within_nominal(usage) and not usage.keys().isdisjoint(usage_of(reservation.grants)):
                return True
        return ledger.could_preempt(workload, plan, as_charged(holder, usage_of(reservation.grants)))

    def _takes_quota(
        self, workload: PendingWorkload, plan: Plan, binding: Sequence[Reservation], victims: Collection[str]
    ) -> bool:
        if not binding:
            return False
        ledger, usage = self._ledger(), usage_by(workload, plan)
        return ReservedQuota(self, ledger, workload.id).is_taken(
            binding, ledger.queue(plan.cluster_queue), usage, victims
        )

    def _has_room(
        self, node: str, needs: Counter[str], reservation: Reservation, gone: Collection[str], resources: Iterable[str]
    ) -> bool:
        known, held = self._state.nodes.get(node), Counter(needs)
        for id, shape in self._cluster.node_occupants.members(node).items():
            owner = self.owner_of(id)
            if not (id in gone or owner in gone or self.leaves_in_time(owner, reservation)):
                held.update(shape.requests)
        if known is None:
            return False
        # Devices stand in for a resource that a DeviceClass backs and the node does not list.
        backed = self._cluster.resources.backed
        counted = (each for each in resources if each not in backed or known.allocatable.get(each))
        return all(held[each] <= known.allocatable.get(each, 0) for each in counted)

    def _fill(self, filling: _Filling) -> None:
        if filling == self._filling:
            return
        for id in self._fillers:
            self._cluster.forget(id)
        self._filling, self._fillers = filling, []
        for index, filler in enumerate(self._fillers_for(filling)):
            self._fillers.append(id := f"reserved#{index}")
            self._cluster.assume(id, filler)

    def _fillers_for(self, filling: _Filling) -> Iterator[Occupant]:
        state = self._state
        for reservation in map(state.reservations.__getitem__, filling.reservations):
            for slots in reservation.slots:
                shape, is_shunned = slots.shape, slots.shape.key in filling.shunned
                repels = tuple(term for term in shape.peer_terms if term.kind == "antiAffinity")
                if is_shunned or repels or shape.ports:
                    # It has labels only if it must, or it would attract the pods that follow the holder's.
                    marker = replace(_EMPTY, namespace=shape.namespace, peer_terms=repels, ports=shape.ports)
                    marker = derive(marker, labels=shape.labels if is_shunned else {})
                    yield from (Occupant(node, marker) for node in dict.fromkeys(slots.nodes))
            yield from (Occupant(node, NO_REQUESTS, (), (each,)) for node, each in reserved_devices(state, reservation))
        shapes: dict[tuple[tuple[str, int], ...], Shape] = {}
        for node, needs in self._filled(filling).items():
            if key := tuple(needs.items()):
                yield Occupant(node, shapes.get(key) or shapes.setdefault(key, derive(_EMPTY, requests=dict(key))))

    def _filled(self, filling: _Filling) -> Mapping[str, Mapping[str, int]]:
        if not filling.closed:
            return self.kept(filling.reservations, filling.own, filling.victims)
        state, filled = self._state, dict[str, dict[str, int]]()
        for reservation in map(state.reservations.__getitem__, filling.reservations):
            for node, needs in self.needs(reservation, filling.own).items():
                allocatable = known.allocatable if (known := state.nodes.get(node)) else {}
                filled.setdefault(node, {}).update({each: allocatable.get(each, 0) for each in needs})
        return filled


# Its namespace is one that no pod can be in.
_EMPTY = Shape("-", {}, (0, 0), (0, 0), priority=_HIGHEST_PRIORITY)
NO_REQUESTS = derive(_EMPTY)
