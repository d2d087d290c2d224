"""Runs each admission: starts it when its victims have left, places its pods, resizes it, evicts it and releases it.

`state.lifecycle` defines the phases and their deadlines. This file decides when to look at an admission, and acts.
"""

from math import inf

from msgspec.structs import replace

from moorage.binder.lifecycle.adoption import Adoption
from moorage.binder.lifecycle.arriving_pods import ArrivingPods
from moorage.binder.lifecycle.charging import Charging
from moorage.binder.lifecycle.node_requests import NodeRequests
from moorage.binder.lifecycle.overdue import OverduePods
from moorage.binder.lifecycle.requeue import evict
from moorage.binder.lifecycle.reservations import Reservations
from moorage.binder.lifecycle.slots import SlotFiller, following_pods
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.config.settings import Settings
from moorage.events.admissions import RAN_TOO_LONG, Admission
from moorage.kinds.pods import is_staying
from moorage.kinds.workload import Workload
from moorage.placement.placer import Placer
from moorage.quota.ledger import Ledger
from moorage.rules.unsupported import LARGEST_GANG
from moorage.solver.slot_devices import with_held_devices
from moorage.state import lifecycle
from moorage.state.budgets.in_force import applied_to, limit_of, queues_of
from moorage.state.fold import State
from moorage.state.lifecycle import Deadline
from moorage.state.occupancy import workload_of_slot
from moorage.state.pending.unplaced import pods_to_place
from moorage.state.pods_in_slots import OnNodes, pods_on_nodes
from moorage.state.table import take_all

# How long a victim that was late to leave stays out of its queue, so that its preemptor has the first turn.
_YIELDING_SECONDS = 10.0


class Admissions:
    def __init__(self, state: State, settings: Settings, placer: Placer, ledger: Ledger, txn: Transaction) -> None:
        self._state = state
        self._queueing = queueing = settings.queueing
        self._txn = txn
        self._cluster = placer.cluster
        self._budgets = ledger.budgets
        self._overdue = OverduePods(state, txn)
        self._adoption = Adoption(state, queueing, ledger, txn)
        self._reservations = Reservations(placer.cluster, queueing, ledger, txn)
        self._requests = NodeRequests(state, txn)
        self._charging = Charging(state, queueing, ledger)
        self._arriving = ArrivingPods(state, self._charging, SlotFiller(placer, txn))
        self._workloads = state.workloads.follow()
        self._occupants = state.occupants.follow()
        queues = state.cluster_queues, state.local_queues, state.priority_classes, state.flavors, state.topologies
        self._queues = [table.follow() for table in queues]
        self._refusals = state.refusals.follow()
        self._nodes = state.nodes.follow()
        self._releases = state.released_queues.follow(), state.cohorts.follow(), ledger.budgets.changed.follow()
        self._due: dict[str, None] = {}
        # Whether this step has found a victim stuck. The ledger counts on its quota until that is on the log.
        self.has_found_stuck = False
        self.notes = self._arriving.notes
        self.request_errors = self._requests.errors
        self.timers = Timers()
        self.overdue_timers = self._overdue.timers

    def folded(self) -> None:
        """Forgets the quota that the last step assumed, since its records are in the State now."""
        self._charging.folded()
        self.has_found_stuck = False

    def catch_up(self, now: float) -> bool:
        """Records what has happened without the binder. If it returns True, that must be committed first."""
        state = self._state
        self._due |= self._workloads.take()
        if take_all(self._queues):
            self._due |= dict.fromkeys(id for id in state.workloads if id not in state.pending)
        return self._overdue.mark(now) or self._adoption.advance(self._due, now)

    def advance(self, now: float) -> None:
        state = self._state
        due, self._due = self._due | self.timers.take_due(now), {}
        due |= self._reservations.waiting_for(due, self._occupants.take())
        due |= self._requests.take_answered()
        if take_all(self._releases):
            due |= self._arriving.short_of_quota
        for node in self._nodes.take():
            # If it has gone down or come back, the slots there are worth something else.
            for id in state.node_occupants.members(node) if state.admissions else ():
                if owner := self._owner(id, node):
                    due[owner] = None
        for class_key in self._refusals.take():
            # An entry for unplaced pods is alone in its class.
            entry = next(iter(state.classes.members(class_key).values()), None)
            if entry and entry.admitted:
                due[entry.admitted] = None
        if not due:
            return
        admitted = [admission for id in due if (admission := state.admissions.get(id))]
        for id in due:
            self.timers.cancel(id)
            self._arriving.forget(id)
        for admission in sorted(admitted, key=lambda each: (-each.priority, each.queued_at)):
            self._review(state.workloads[admission.id], admission, now)

    def _owner(self, occupant: str, node: str) -> str:
        """The workload of a terminating pod, or of a vacant slot on a node that is down."""
        if pod := self._state.pods.get(occupant):
            return self._state.workload_ids.get(occupant, "") if pod.shape.terminating else ""
        return workload_of_slot(occupant) if self._state.is_down(node) else ""

    def _review(self, workload: Workload, admission: Admission, now: float) -> None:
        state, kind = self._state, workload.kind
        if why := admission.evicted:
            oldest = workload.oldest_living
            self._txn.evict_workload(workload.id, why, oldest.shape.profile if oldest else "")
        on_nodes = pods_on_nodes(state.occupants, workload)
        if not on_nodes and (kind.has_stopped(workload) if why else kind.has_run(workload)):
            self._txn.delete(Admission, workload.id)
            if why and why.by and admission.stuck:
                # Its preemptor has lost its reservation. If the victim started first, it would only be evicted again.
                attempt = self._txn.attempt(workload.id)
                self._txn.put(replace(attempt, not_before=max(attempt.not_before, now + _YIELDING_SECONDS)))
            return
        outcome = (
            self._wind_down(workload, admission, on_nodes) if why else self._run(workload, admission, on_nodes, now)
        )
        if isinstance(outcome, Deadline):
            evict(state, self._queueing, self._txn, workload, outcome, now)
        elif (outcome := with_held_devices(self._cluster, outcome)) != admission:
            self._charging.assume(outcome)
            self._budgets.assume_growth(outcome)
            self._txn.put(outcome)

    def _wind_down(self, workload: Workload, admission: Admission, on_nodes: OnNodes) -> Admission:
        """An evicted workload gives its quota back pod by pod."""
        changed = self._charging.resized(workload, admission, on_nodes)
        stuck = bool(on_nodes) and all(uid in self._state.overdue for pods in on_nodes.values() for uid in pods)
        if changed is admission and stuck == admission.stuck and not admission.unplaced:
            return admission
        self.has_found_stuck |= stuck and not admission.stuck
        return replace(lifecycle.without_slots(changed), stuck=stuck)

    def _run(self, workload: Workload, admission: Admission, on_nodes: OnNodes, now: float) -> Admission | Deadline:
        state, kind = self._state, workload.kind
        if lifecycle.has_victims(admission):
            started = self._reservations.advance(admission, now)
        else:
            started = self._requests.advance(workload, admission, now)
        if isinstance(started, Deadline) and kind.expects_pods(workload):
            return started
        changed = self._resized(workload, admission if isinstance(started, Deadline) else started, on_nodes)
        if not kind.expects_pods(workload):
            return self._past_its_budget(workload, changed, now) or lifecycle.without_slots(changed)
        if self._queueing.wait_for_pods_ready and lifecycle.may_run(changed):
            changed = lifecycle.with_readiness(changed, kind.is_ready(workload, changed.count), now)
        if (priority := state.queue_priority(workload.object)) not in (None, changed.priority):
            changed = replace(changed, priority=priority)
        deadline = lifecycle.next_deadline(state, self._queueing, workload, changed)
        has_arrivals = pods_to_place(state.occupants, workload)
        if has_arrivals and changed.slots and lifecycle.may_run(changed) and not (deadline and deadline.at <= now):
            if isinstance(placed := self._arriving.place(workload, changed, now), Deadline):
                return placed
            changed, deadline = placed, lifecycle.next_deadline(state, self._queueing, workload, placed)
        elif changed.unplaced or changed.waiting or workload.stranded:
            changed = replace(changed, unplaced=(), waiting=_about_stranded(workload, changed))
        if deadline and deadline.at <= now:
            return deadline
        if deadline:
            self.timers.set(workload.id, deadline.at)
            for applied in (
                applied_to(state, *queues_of(changed)) if workload.id in self._arriving.short_of_quota else ()
            ):
                # A budget that does not cover a further pod may do so once it has renewed.
                self.timers.bring_forward(workload.id, self._budgets.renews_at(applied) / 1000)
        return changed

    def _past_its_budget(self, workload: Workload, admission: Admission, now: float) -> Deadline | None:
        """Pods that outlive their Job may otherwise run for ever, but a budget has covered only their limit."""
        if not (applied_to(self._state, *queues_of(admission)) and lifecycle.may_run(admission)):
            return None
        if not workload.pods.where(is_staying):
            return None
        end = limit_of(self._state, workload, admission).end / 1000
        if now < end < inf:
            self.timers.set(workload.id, end)
        return Deadline(end, RAN_TOO_LONG, "It has run for as long as its budget covered") if end <= now else None

    def _resized(self, workload: Workload, admission: Admission, on_nodes: OnNodes) -> Admission:
        """Makes its quota and its slots follow its pods."""
        changed = following_pods(self._state, workload, self._charging.resized(workload, admission, on_nodes))
        if succeeded := workload.kind.succeeded(workload, besides=admission.succeeded):
            # No group has more members than this, and an admission must fit in one record.
            changed = replace(changed, succeeded=(admission.succeeded + succeeded)[:LARGEST_GANG])
        # A log that was rolled back may have lost the commit that placed the pods.
        return lifecycle.with_pods_placed(changed) if on_nodes and not lifecycle.has_placed_pods(changed) else changed


def _about_stranded(workload: Workload, admission: Admission) -> str:
    is_short = workload.stranded and any(grant.given_back for grant in admission.grants)
    return f"{lifecycle.ADMITTED_BUT}{workload.kind.why_not_replaced(workload)}" if is_short else ""
