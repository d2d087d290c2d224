"""Gives each Backfill queue's reservation to its first blocked workload, and takes it back when that is due.

A scorer works a reservation out as it refuses the workload. So to get one made or mended, the binder clears that
workload's refusal, and meanwhile commits nothing that is behind it in the queue.
"""

from collections.abc import Iterator
from itertools import tee

from msgspec.structs import replace

from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.events.reservations import Reservation
from moorage.placement.placer import Placer
from moorage.quota.ledger import Ledger
from moorage.solver.reserved_room import ReservedRoom
from moorage.solver.reserving import holder_in, holds, may_reserve, patience_of
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.table import take_all


class Backfill:
    def __init__(self, placer: Placer, ledger: Ledger, room: ReservedRoom, txn: Transaction, patience: float) -> None:
        self._state: State = placer.cluster.state
        state = self._state
        self._placer = placer
        self._ledger = ledger
        self._room = room
        self._txn = txn
        self._patience = patience
        self._changes = [each.follow() for each in (state.pending, state.refusals, state.reservations)]
        self._nodes, self._occupants = state.nodes.follow(), state.occupants.follow()
        self._charged = state.charged_queues.follow()
        # By ClusterQueue, what `_candidates` has found in the State at this offset.
        self._found: dict[str, Iterator[PendingWorkload]] = {}
        self._found_at = state.offset
        self.timers = Timers()

    def advance(self, now: float) -> None:
        state = self._state
        changed, nodes, occupants = take_all(self._changes), self._nodes.take(), self._occupants.take()
        charged, due = self._charged.take(), self.timers.take_due(now)
        if not (state.backfill_queues or state.reservations):
            return
        crowded = {occupant.node for id in occupants if (occupant := state.occupants.get(id))}
        trees = set(map(state.queues.root, charged))
        for reservation in state.reservations.values():
            holder = state.pending.get(reservation.id)
            if not (holder and self._keeps(holder, reservation, now)):
                self._txn.delete(Reservation, reservation.id)
                self.timers.cancel(reservation.id)
                continue
            is_touched = state.queues.root(holder.cluster_queue) in trees or not crowded.isdisjoint(reservation.nodes)
            if not nodes.keys().isdisjoint(reservation.nodes) or (is_touched and not self._is_intact(reservation)):
                self._ask(holder)
        for queue in state.backfill_queues if changed or due else ():
            if first := self._first(queue):
                self._ask(first)

    def waits_for_a_reservation(self, workload: PendingWorkload) -> bool:
        """True if blocked work ahead of it in its queue must first be tried again, to get its reservation."""
        if workload.cluster_queue not in self._state.backfill_queues:
            return False
        first = self._first(workload.cluster_queue)
        if not (first and self._state.is_refused(first.class_key) and self._state.queues.precedes(first, workload)):
            return False
        self._ask(first)
        return True

    def accept(self, workload: PendingWorkload, reservation: Reservation | None) -> bool:
        """Takes what came with the workload's refusal. False if it should have been taken, but is out of date."""
        own = self._state.reservations.get(workload.id)
        if reservation is None or reservation.id != workload.id or reservation == own:
            return True
        first = None if own else self._first(workload.cluster_queue)
        if not (own or (first and first.id == workload.id)):
            return True
        self._room.clear()
        if not holds(self._placer, self._ledger, self._room, workload, reservation):
            return False
        if (holder := holder_in(self._state, workload.cluster_queue)) and not own:
            self._txn.delete(Reservation, holder.id)
        self._txn.put(reservation)
        return True

    def _keeps(self, holder: PendingWorkload, reservation: Reservation, now: float) -> bool:
        state = self._state
        is_queued = holder.cluster_queue == reservation.cluster_queue and holder.cluster_queue in state.backfill_queues
        refusal = state.active_refusals.get(holder.class_key)
        if not is_queued or holder.backing_off or holder.problem or (refusal and not refusal.may_reserve):
            return False
        # There is no point in giving way while no work is held back.
        if not (reservation.gives_way_at and state.held_back_times):
            self.timers.cancel(holder.id)
        elif reservation.gives_way_at > now:
            self.timers.set(holder.id, reservation.gives_way_at)
        else:
            attempt, rest = self._txn.attempt(holder.id), patience_of(holder, self._patience)
            self._txn.put(replace(attempt, gave_way=attempt.gave_way + 1, rests_until=now + rest))
            return False
        return True

    def _is_intact(self, reservation: Reservation) -> bool:
        self._room.clear()
        return self._room.is_intact(reservation)

    def _first(self, queue: str) -> PendingWorkload | None:
        """The workload that should get the queue's reservation if it is blocked. None if the holder is to keep it."""
        state = self._state
        holder = holder_in(state, queue)
        if holder and (self._txn.is_admitted(holder.id) or not self._txn.get(Reservation, holder.id)):
            holder = None
        if holder and state.cluster_queues[queue].spec.preemption.within_cluster_queue == "Never":
            return None
        for workload in self._candidates(queue):
            if not self._txn.is_admitted(workload.id):
                is_next = holder is None or (workload is not holder and may_reserve(state, workload))
                return workload if is_next else None
        return None

    def _candidates(self, queue: str) -> Iterator[PendingWorkload]:
        """The queue's workloads that could have a reservation, in order.

        Each proposal asks for them. So the others, which may be many, are passed over only once for each State.
        """
        if self._found_at != self._state.offset:
            self._found, self._found_at = {}, self._state.offset
        self._found[queue], found = tee(self._found.get(queue) or self._find_candidates(queue))
        return found

    def _find_candidates(self, queue: str) -> Iterator[PendingWorkload]:
        state = self._state
        for key in state.queues.order(queue):
            workload = state.pending[key.id]
            refusal = state.active_refusals.get(workload.class_key) or state.eased_refusals.get(workload.class_key)
            if not (workload.resting or (refusal and not refusal.may_reserve)):
                yield workload

    def _ask(self, workload: PendingWorkload) -> None:
        if self._state.is_refused(workload.class_key):
            self._txn.clear_refusal(workload.class_key)
