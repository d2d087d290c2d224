"""Runs each admission: starts it when its victims have left, places its pods, shrinks it, evicts it and releases it.

`state.lifecycle` defines the phases and their deadlines. This file decides when to look at an admission, and acts.
"""

from msgspec.structs import replace

from moorage.binder.lifecycle.requeue import evict
from moorage.binder.lifecycle.slots import SlotFiller, vacant_nodes, with_slots
from moorage.binder.lifecycle.superseded import superseded
from moorage.binder.timers import Timers
from moorage.binder.transaction import Transaction
from moorage.config.settings import Settings
from moorage.events.admissions import Admission
from moorage.kinds.pods import needs_node
from moorage.kinds.workload import Workload
from moorage.placement.placer import Placer
from moorage.quota.admissions import adopt
from moorage.quota.ledger import Ledger
from moorage.state import lifecycle
from moorage.state.fold import State
from moorage.state.lifecycle import Deadline, Phase, phase_of
from moorage.state.pending.unplaced import arrivals, entry_id
from moorage.state.table import Index, Table, take_all

_SUPERSEDED = Deadline(0.0, "Superseded", "Its admission had been taken back, in a part of the log that was lost")
_NO_QUOTA = Deadline(0.0, "QuotaUnavailable", "The quota that was reserved for it is no longer there")


class Admissions:
    def __init__(self, state: State, settings: Settings, placer: Placer, ledger: Ledger, txn: Transaction) -> None:
        self._state = state
        self._queueing = settings.queueing
        self._ledger = ledger
        self._txn = txn
        self._filler = SlotFiller(placer, txn)
        self._workloads = state.workloads.follow()
        self._occupants = state.occupants.follow()
        queues = state.cluster_queues, state.local_queues, state.priority_classes, state.flavors
        self._queues = [table.follow() for table in queues]
        self._refusals = state.refusals.follow()
        self._due: dict[str, None] = {}
        # The ids of reservations, by each workload or pod that they wait for.
        self._reservations = Index[str, None]()
        # Why a pod of an admitted workload has no node: a reason and a message, by uid. Then those uids by workload.
        self.notes = Table[tuple[str, str]]()
        self._noted: dict[str, list[str]] = {}
        self.timers = Timers()
        # Whether the admissions may show a loss of log that has not been looked for. Any loss starts a new binder.
        self._in_doubt = True

    def adopt(self, now: float) -> bool:
        """Gives an admission to each workload that is running without one, and then takes back those that it replaced.

        Returns whether there was anything to do.
        """
        state = self._state
        self._due |= self._workloads.take()
        if take_all(self._queues):
            self._due |= dict.fromkeys(id for id in state.workloads if id not in state.pending)
        others = [workload for id in self._due if id not in state.pending and (workload := state.workloads.get(id))]
        adopted = [found for workload in others if (found := adopt(state, self._ledger, workload, now))]
        for admission in adopted:
            self._txn.put(admission)
        stale = superseded(state, self._ledger) if self._in_doubt and not adopted else []
        for admission in stale:
            evict(state, self._queueing, self._txn, state.workloads[admission.id], _SUPERSEDED, now)
        self._in_doubt = bool(adopted)
        return bool(adopted or stale)

    def advance(self, now: float) -> None:
        due, self._due = self._due | self.timers.take_due(now), {}
        occupants = self._occupants.take()
        for id in (*due, *occupants) if self._reservations else ():
            due |= self._reservations.pop(id, {})
        for class_key in self._refusals.take():
            # An entry for unplaced pods is alone in its class.
            entry = next(iter(self._state.classes.members(class_key).values()), None)
            if entry and entry.admitted:
                due[entry.admitted] = None
        admitted = [admission for id in due if (admission := self._state.admissions.get(id))]
        for id in due:
            self.timers.cancel(id)
            for uid in self._noted.pop(id, ()):
                self.notes.put(uid, None)
        for admission in sorted(admitted, key=lambda each: (-each.priority, each.queued_at)):
            self._review(self._state.workloads[admission.id], admission, now)

    def _review(self, workload: Workload, admission: Admission, now: float) -> None:
        if why := admission.evicted:
            oldest = workload.oldest_living
            self._txn.evict_workload(workload.id, why, oldest.shape.profile if oldest else "")
        is_over = workload.kind.has_stopped(workload) if why else workload.kind.is_finished(workload)
        if is_over and not any(pod.id in self._state.occupants for pod in workload.living):
            self._txn.delete(Admission, workload.id)
        elif not why:
            self._run(workload, admission, now)

    def _run(self, workload: Workload, admission: Admission, now: float) -> None:
        state, kind = self._state, workload.kind
        if (started := self._started(admission, now)) is None and kind.expects_pods(workload):
            evict(state, self._queueing, self._txn, workload, _NO_QUOTA, now)
            return
        changed = self._shrunk(workload, started or admission)
        if not kind.expects_pods(workload):
            changed = replace(changed, slots=(), order=(), unplaced=())
        else:
            if self._queueing.wait_for_pods_ready and lifecycle.may_run(changed):
                changed = lifecycle.with_readiness(changed, kind.is_ready(workload, changed.count), now)
            if (priority := state.queue_priority(workload.object)) not in (None, changed.priority):
                changed = replace(changed, priority=priority)
            deadline = lifecycle.next_deadline(state, self._queueing, workload, changed)
            has_arrivals = any(uid not in state.occupants and needs_node(pod) for uid, pod in workload.pods.items())
            if has_arrivals and changed.slots and lifecycle.may_run(changed) and not (deadline and deadline.at <= now):
                changed, deadline = self._place_pods(workload, changed, now)
            elif changed.unplaced:
                changed = replace(changed, unplaced=())
            if deadline and deadline.at <= now:
                evict(state, self._queueing, self._txn, workload, deadline, now)
                return
            if deadline:
                self.timers.set(workload.id, deadline.at)
        if changed != admission:
            self._txn.put(changed)

    def _started(self, admission: Admission, now: float) -> Admission | None:
        """Starts a reservation once its victims have given up their quota and have left their nodes.

        Returns None if its quota is not free even then, and no other eviction will free it.
        """
        if not lifecycle.is_reservation(admission):
            return admission
        state, workloads = self._state, admission.waits_for_workloads.items()
        left = [id for id, attempt in workloads if (each := state.admissions.get(id)) and each.attempt == attempt]
        left += [uid for uid in admission.waits_for_pods if uid in state.occupants and uid in state.evictions]
        # Another reservation may have started first, with the quota that this one's victims freed.
        if not left:
            if (others := self._ledger.start(admission.id)) is None:
                return None
            if left := others:
                admission = lifecycle.with_victims(state, admission, left, (), now)
        for id in left:
            self._reservations.add(id, admission.id, None)
        return admission if left else lifecycle.with_victims_gone(admission, now)

    def _shrunk(self, workload: Workload, admission: Admission) -> Admission:
        """Gives back the quota and slots of pods that will not run again, and moves the others to their pods' nodes."""
        kind, occupied = workload.kind, self._state.nodes_of(workload)
        changed = admission
        for index, grant in enumerate(admission.grants):
            nodes = occupied.get(grant.pod_set_name, [])
            count = min(grant.count, max(kind.pods_needed(workload, grant), len(nodes)))
            if count < grant.count:
                grants = changed.grants
                changed = replace(changed, grants=(*grants[:index], replace(grant, count=count), *grants[index + 1 :]))
            elif admission.slots and admission.slots[index].nodes[: len(nodes)] == tuple(nodes):
                # Fast path. Its pods are on their slots, or have yet to come.
                continue
            if admission.slots:
                changed = with_slots(changed, index, (nodes + vacant_nodes(admission, index, nodes))[:count])
        if succeeded := kind.succeeded(workload):
            changed = replace(changed, succeeded=tuple(dict.fromkeys(admission.succeeded + succeeded)))
        # A log that was rolled back may have lost the commit that placed the pods.
        return lifecycle.with_pods_placed(changed) if occupied and not lifecycle.has_placed_pods(changed) else changed

    def _place_pods(self, workload: Workload, admission: Admission, now: float) -> tuple[Admission, Deadline | None]:
        state = self._state
        due, extra = arrivals(state, state.occupants, workload, admission)
        changed = self._filler.fill(workload, admission, due, now)
        notes = {pod.id: ("WaitingForQuota", "its workload was admitted for fewer pods") for pod in extra}
        entry = state.pending.get(entry_id(workload.id)) if changed.unplaced else None
        if entry and changed.unplaced == admission.unplaced and (refusal := state.refusal_of(entry)):
            if phase_of(admission) is Phase.AWAITING_PODS and not refusal.may_pass:
                message = f"Its pods did not fit as they came: {refusal.message}"
                return admission, Deadline(0.0, "PodsDidNotFit", message)
            # An autoscaler adds nodes only for pods whose reason is Unschedulable.
            notes |= {uid: ("Unschedulable", refusal.message) for pod_set in entry.pod_sets for uid in pod_set.pods}
        for uid, note in notes.items():
            self.notes.put(uid, note)
        if notes:
            self._noted[workload.id] = list(notes)
        return changed, lifecycle.next_deadline(self._state, self._queueing, workload, changed)
