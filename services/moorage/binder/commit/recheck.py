"""Checks one proposal against the newest state, with the same code that the scorer used. It never searches.

If it still holds, the placement or admission goes into the transaction, and then the evictions that it needs.
"""

from functools import partial
from math import inf

from msgspec.structs import replace

from moorage.binder.commit.unplaced import accept_unplaced
from moorage.binder.lifecycle.requeue import preempt
from moorage.binder.transaction import Transaction
from moorage.events.admissions import Admission, Evicted
from moorage.events.decisions import Placement, Served
from moorage.events.shape import Shape, size_of
from moorage.events.work import Proposal
from moorage.model.meta import qualified
from moorage.placement.placer import Placer
from moorage.placement.preemption import evictable, occupant_after, reprieve, unit_of
from moorage.quota.admissions import admission_of, borrowed
from moorage.quota.ledger import Ledger
from moorage.quota.provisioning import with_requests
from moorage.solver.gang import Gang
from moorage.solver.reserved_room import ReservedRoom
from moorage.solver.solution import Solution
from moorage.solver.sparing import awaiting_evictions, without_needless_victims
from moorage.solver.victims import Victims, choosing_victims
from moorage.state.lifecycle import with_pods_placed, with_victims
from moorage.state.occupancy import slots_for
from moorage.state.pending_workload import PendingWorkload

# This is below Kafka's limit of 1 MB for a message, and leaves room for an admission to grow.
_MAX_BYTES = 768 * 1024


class TooLarge(Exception):
    """The workload's admission would not fit in one record."""


def _is_too_large(admission: Admission) -> bool:
    return size_of(admission) > _MAX_BYTES


def _count_on_leaving_work(gang: Gang, victims: Victims) -> None:
    """Adds to the victims the work on the gang's nodes that is being evicted anyway, perhaps since the scorer looked.

    Waiting for it may spare a victim that runs. What the gang does not need is put back with the other victims.
    """
    cluster, layout = gang.placer.cluster, dict(gang.layout)
    if all(each.leaving for each in victims.chosen):
        return
    here = [id for node in dict.fromkeys(layout.values()) for id in cluster.node_occupants.members(node)]
    found = dict.fromkeys(victims.of(id) for id in here if id in cluster.leaving)
    if not (leaving := [each for each in found if each and each.leaving]):
        return
    gang.clear()
    for victim in leaving:
        victims.add(victim)
    if not gang.follow(layout):
        # A pod's affinity or spread depends on them.
        gang.clear()
        for victim in leaving:
            victims.discard(victim)
        gang.follow(layout)


class Recheck:
    def __init__(self, placer: Placer, ledger: Ledger, txn: Transaction, room: ReservedRoom) -> None:
        self._room = room
        self._placer = placer
        self._state = placer.cluster.state
        self._ledger = ledger
        self._txn = txn

    def accept(self, workload: PendingWorkload, proposal: Proposal, now: float) -> bool:
        if not workload.queued:
            self._room.keep_from(workload, None)
        if workload.admitted:
            return accept_unplaced(self._placer, self._txn, workload, proposal, now)
        if not workload.queued:
            return self._accept_pod(workload, proposal, now)
        plan = proposal.plan
        if plan is None or workload.problem or not self._ledger.offers(workload, plan):
            return False
        self._room.keep_from(workload, plan)
        with Gang(self._placer, workload, plan) as gang:
            # A flavor may have lost its topology since the plan was made.
            asking = (grant for each, grant in zip(workload.pod_sets, gang.grants, strict=True) if each.shape.topology)
            if not all(grant.topology for grant in asking):
                return False
            if (verified := self._verify(gang, proposal)) is None or self._room.broken_by(workload, verified):
                return False
            self._admit(gang, verified, proposal, now)
        return True

    def _accept_pod(self, workload: PendingWorkload, proposal: Proposal, now: float) -> bool:
        found = self._find_room(workload.shape, proposal)
        if found is None:
            return False
        node, leaving = found
        occupant = occupant_after(self._placer, workload.shape, node, leaving)
        if leaving and self._room.broken_by(workload, Solution((node,), {workload.id: occupant}, victims=leaving)):
            return False
        self._txn.assume(workload.id, occupant)
        (self._txn.still_fitting.discard if leaving else self._txn.still_fitting.add)(workload.id)
        message = proposal.message if leaving else ""
        self._txn.put(
            Placement(
                id=workload.id,
                node=node,
                at=now,
                volumes=occupant.volumes,
                devices=occupant.devices,
                waits_for=leaving,
                message=message,
            )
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
        node, cluster = proposal.nodes[0], placer.cluster
        allowed, leaving = evictable(cluster, shape, node), cluster.leaving
        in_turn = [uid for uid in proposal.victims if uid in allowed and uid in self._state.pods and uid not in leaving]
        in_turn += [uid for uid in allowed if uid in leaving]
        units = {unit_of(cluster, uid) for uid in in_turn}
        lifted = [id for id in allowed if unit_of(cluster, id) in units]
        with cluster.preempting(lifted):
            if not placer.fits(shape, node):
                return None
            # Other pods may have left since the scorer looked, so fewer victims may do.
            return node, tuple(reprieve(placer, shape, node, in_turn, lifted))

    def _verify(self, gang: Gang, proposal: Proposal) -> Solution | None:
        """The proposal as it can be committed now, with the gang's pods on their nodes. None if it no longer holds."""
        ledger, workload, plan = self._ledger, gang.workload, gang.plan
        if gang.pods and not proposal.nodes:
            return gang.solution() if gang.can_provision and ledger.has_quota(workload, plan) else None
        if (layout := gang.layout_of(proposal.nodes, proposal.order)) is None:
            return None
        if not (plan.victims or proposal.victims):
            return (
                gang.solution() if ledger.has_quota(workload, plan) and gang.follow(layout, proposal.spares) else None
            )
        with choosing_victims(gang, ledger) as victims:
            # The plan may have been made when its quota was free, and so needed no right to preempt for it.
            if not victims.quota.rules.may_preempt_for_quota():
                return None
            for victim in filter(None, map(victims.named, dict.fromkeys((*plan.victims, *(proposal.victims or ()))))):
                victims.add(victim)
            if not (victims.quota.has_quota() and gang.follow(layout, proposal.spares)):
                return None
            # Room or quota may have been released since the scorer looked, so fewer victims may do.
            _count_on_leaving_work(gang, victims)
            # A victim may be needed only so that a reservation keeps its room.
            is_bound = self._room.binding(workload, plan, inf)
            veto = partial(self._room.broken_by, workload) if is_bound else None
            found = without_needless_victims(gang, victims, veto=veto)
            if not victims.quota.permitted():
                return None
        return awaiting_evictions(ledger, workload, found)

    def _admit(self, gang: Gang, verified: Solution, proposal: Proposal, now: float) -> None:
        state, txn, workload, plan = self._state, self._txn, gang.workload, verified.plan
        assert plan
        slots = [
            replace(slots_for(each.shape, gang.occupants_in(index)), early=each.early)
            for index, each in enumerate(workload.pod_sets)
        ]
        admitted = replace(
            admission_of(state, workload, plan.cluster_queue, gang.grants, slots, now),
            order=verified.order,
            preemptions=workload.preemptions,
            borrowed=borrowed(state, self._ledger, plan, gang.grants),
            passed_over=proposal.passed_over,
        )
        if plan.victims or verified.victims:
            admitted = with_victims(state, admitted, plan.victims, verified.victims or (), now)
        elif not proposal.nodes:
            admitted = with_requests(state, admitted)
        # A workload that needs no pods has none to wait for.
        admitted = admitted if gang.pods else with_pods_placed(admitted)
        if _is_too_large(admitted):
            # A vast group with a label for each pod can still run, though its slots then all have one pod's labels.
            admitted = replace(admitted, slots=tuple(replace(each, labels={}) for each in admitted.slots))
        if _is_too_large(admitted):
            raise TooLarge(
                f"Moorage does not support a workload whose pod sets and nodes take over {_MAX_BYTES // 1024} KiB"
            )
        txn.put(admitted)
        self._ledger.assume(workload, plan)
        self._note_served(workload)
        for id, occupant in gang.hand_over().items():
            txn.assume(id, occupant)
        for id in admitted.waits_for_workloads:
            self._evict(id, workload, f"in ClusterQueue {plan.cluster_queue}", now)
        for uid in verified.victims or ():
            txn.evict_pod(uid, workload.id, workload.shape.profile)

    def _note_served(self, workload: PendingWorkload) -> None:
        """Records that the queue has been served, for policies that take turns. Its admissions would not last."""
        queue, turn = workload.cluster_queue, self._txn.offset
        if workload.ordered_local_queue and self._state.policies.chosen[queue].orders_local_queues:
            self._txn.put(Served(id=workload.local_queue_id, turn=turn))
        if self._ledger.orders_tenants(queue):
            self._txn.put(Served(id=queue, turn=turn))

    def _evict(self, id: str, preemptor: PendingWorkload, where: str, now: float) -> None:
        message = f"Preempted by {qualified(preemptor.shape.namespace, preemptor.name)} {where}"
        preempt(self._state, self._txn, id, Evicted("Preempted", message, now, preemptor.id), preemptor.shape.profile)
