"""Checks one proposal against the newest state, with the same code that the scorer used.

If it still holds, the placement or admission goes into the transaction, and then the evictions that it needs.
"""

import msgspec
from msgspec.structs import replace

from moorage.binder.lifecycle.requeue import preempt
from moorage.binder.transaction import Transaction
from moorage.events.admissions import Evicted
from moorage.events.decisions import Eviction, Placement, Served
from moorage.events.shape import Shape
from moorage.events.work import Plan, Proposal
from moorage.model.meta import qualified
from moorage.placement.placer import Placer
from moorage.placement.preemption import evictable, reprieve
from moorage.quota.admissions import admission_of, borrowed
from moorage.quota.ledger import Ledger
from moorage.solver.gang import Gang, can_provision, occupants_of
from moorage.state.lifecycle import with_pods_placed
from moorage.state.occupancy import slots_for
from moorage.state.pending_workload import PendingWorkload

# This is below Kafka's limit of 1 MB for a message, and leaves room for an admission to grow.
_MAX_BYTES = 768 * 1024


class TooLarge(Exception):
    """The workload's admission would not fit in one record."""


class Recheck:
    def __init__(self, placer: Placer, ledger: Ledger, txn: Transaction) -> None:
        self._placer = placer
        self._state = placer.cluster.state
        self._ledger = ledger
        self._txn = txn

    def accept(self, workload: PendingWorkload, proposal: Proposal, now: float) -> bool:
        if not workload.queued:
            return self._accept_pod(workload, proposal, now)
        plan = proposal.plan
        if plan is None or workload.problem or not workload.takes(plan):
            return False
        # Room or quota may have been released since the scorer looked, so the plan is first tried with no victims.
        if (plan.victims or proposal.victims) and self._admit(workload, replace(plan, victims=()), proposal, (), now):
            return True
        return self._admit(workload, plan, proposal, proposal.victims or (), now)

    def _accept_pod(self, workload: PendingWorkload, proposal: Proposal, now: float) -> bool:
        found = self._find_room(workload.shape, proposal)
        if found is None:
            return False
        node, leaving = found
        occupant = self._placer.occupant(workload.shape, node)
        self._txn.assume(workload.id, occupant)
        message = proposal.message if leaving else ""
        self._txn.put(
            Placement(id=workload.id, node=node, at=now, volumes=occupant.volumes, waits_for=leaving, message=message)
        )
        for uid in leaving:
            self._evict(self._state.workload_ids.get(uid, ""), workload, "for its nodes", now)
            self._txn.evict_pod(uid, workload.id, workload.shape.profile)
        return True

    def _find_room(self, shape: Shape, proposal: Proposal) -> tuple[str, tuple[str, ...]] | None:
        """The first proposed node that still suits the pod, and the uids of the pods that must leave it first."""
        placer = self._placer
        for node in proposal.nodes:
            if placer.fits(shape, node):
                return node, ()
        if proposal.victims is None or not (proposal.nodes and shape.preempts):
            return None
        node = proposal.nodes[0]
        doomed = self._doomed_on(node)
        allowed = evictable(placer.cluster, shape, node, doomed)
        lifted = [uid for uid in proposal.victims if uid in allowed and uid not in doomed]
        lifted += [uid for uid in allowed if uid in doomed]
        with placer.cluster.without(lifted):
            if not placer.fits(shape, node):
                return None
            # Other pods may have left since the scorer looked, so fewer victims may do.
            return node, tuple(reprieve(placer, shape, node, lifted))

    def _admit(
        self, workload: PendingWorkload, plan: Plan, proposal: Proposal, pods: tuple[str, ...], now: float
    ) -> bool:
        state, txn = self._state, self._txn
        if not self._ledger.allows(workload, plan):
            return False
        pods = tuple(uid for uid in pods if self._may_evict(workload.shape, uid))
        with (gang := Gang(self._placer, workload, plan)).trial():
            gang.lift(pods)
            # A gang's proposal has no spare nodes, so if one has been taken the binder looks for another itself.
            placed = gang.place(proposal.nodes)
        if not (placed or (not proposal.nodes and can_provision(state, workload, plan))):
            return False

        nodes = set(gang.nodes) if placed else set()
        victims = {id: admission.attempt for id in plan.victims if (admission := state.admissions.get(id))}
        evicted = (id for id in (*pods, *occupants_of(state, victims)) if id in state.pods)
        leaving = [uid for uid in evicted if state.occupants[uid].node in nodes]
        slots = [
            slots_for(each.shape, gang.occupants_in(i) if placed else ()) for i, each in enumerate(workload.pod_sets)
        ]
        admitted = replace(
            admission_of(state, workload, plan.cluster_queue, gang.grants, slots, now),
            preemptions=workload.preemptions,
            waits_for_workloads=victims,
            waits_for_pods=tuple(leaving),
            borrowed=borrowed(state, self._ledger, plan, gang.grants),
            passed_over=proposal.passed_over,
        )
        # A workload that needs no pods has none to wait for.
        admitted = admitted if gang.pods else with_pods_placed(admitted)
        if len(msgspec.json.encode(admitted)) > _MAX_BYTES:
            raise TooLarge(
                f"Moorage does not support a workload whose pod sets and nodes take over {_MAX_BYTES // 1024} KiB"
            )
        txn.put(admitted)
        self._ledger.assume(workload, plan)
        self._note_served(workload)
        for id, occupant in gang.occupants.items() if placed else ():
            txn.assume(id, occupant)
        for id in victims:
            self._evict(id, workload, f"in ClusterQueue {plan.cluster_queue}", now)
        for uid in leaving:
            txn.evict_pod(uid, workload.id, workload.shape.profile)
        return True

    def _note_served(self, workload: PendingWorkload) -> None:
        """Records that the queue has been served, for policies that take turns. Its admissions would not last."""
        queue, turn = workload.cluster_queue, self._txn.offset
        if workload.ordered_local_queue:
            self._txn.put(Served(id=workload.ordered_local_queue, turn=turn))
        if self._ledger.orders_tenants(queue):
            self._txn.put(Served(id=queue, turn=turn))

    def _may_evict(self, shape: Shape, uid: str) -> bool:
        occupant = self._state.occupants.get(uid)
        if occupant is None or uid not in self._state.pods:
            return False
        by_priority = shape.preempts and uid in evictable(self._placer.cluster, shape, occupant.node, ())
        return by_priority or bool(self._txn.get(Eviction, uid))

    def _doomed_on(self, node: str) -> set[str]:
        return {uid for uid in self._state.node_occupants.members(node) if self._txn.get(Eviction, uid)}

    def _evict(self, id: str, preemptor: PendingWorkload, where: str, now: float) -> None:
        message = f"Preempted by {qualified(preemptor.shape.namespace, preemptor.name)} {where}"
        preempt(self._state, self._txn, id, Evicted("Preempted", message, now, preemptor.id), preemptor.shape.profile)
