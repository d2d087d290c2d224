"""The recheck of one proposal. If it holds, the preemptor's claim and then the evictions go into the draft."""

import msgspec
from msgspec.structs import replace

from moorage.binder.lifecycle.requeue import preempt
from moorage.binder.transaction import Draft
from moorage.events.admissions import Evicted, Slots
from moorage.events.decisions import Eviction, Placement, Served
from moorage.events.shape import Shape, derive
from moorage.events.work import Plan, Proposal
from moorage.model.meta import qualified
from moorage.placement.placer import Placer
from moorage.placement.preemption import evictable, reprieve
from moorage.quota.admissions import admission_of, borrowed
from moorage.quota.ledger import Ledger
from moorage.solver.gang import Gang, can_provision, occupants_of
from moorage.state.pending.workload import PendingWorkload, PodSet

# Below Kafka's 1 MB, with room for an admission to grow.
_MAX_BYTES = 768 * 1024


class TooLarge(Exception):
    """Its admission would not fit in a record."""


class Acceptor:
    def __init__(self, placer: Placer, ledger: Ledger, draft: Draft) -> None:
        self._placer = placer
        self._state = placer.cluster.state
        self._ledger = ledger
        self._draft = draft

    def accept(self, workload: PendingWorkload, proposal: Proposal, now: float) -> bool:
        if not workload.queued:
            return self._accept_pod(workload, proposal, now)
        plan = proposal.plan
        if plan is None or workload.problem or not workload.takes(plan):
            return False
        # What was released since it was scored may make its victims needless.
        if (plan.victims or proposal.victims) and self._admit(workload, replace(plan, victims=()), proposal, (), now):
            return True
        return self._admit(workload, plan, proposal, proposal.victims or (), now)

    def _accept_pod(self, workload: PendingWorkload, proposal: Proposal, now: float) -> bool:
        found = self._find_room(workload.shape, proposal)
        if found is None:
            return False
        node, leaving = found
        occupant = self._placer.occupant(workload.shape, node)
        self._draft.assume(workload.id, occupant)
        message = proposal.message if leaving else ""
        self._draft.put(
            Placement(id=workload.id, node=node, at=now, volumes=occupant.volumes, waits_for=leaving, message=message)
        )
        for uid in leaving:
            self._evict(self._state.workload_ids.get(uid, ""), workload, "for its nodes", now)
            self._draft.evict_pod(uid, workload.id, workload.shape.profile)
        return True

    def _find_room(self, shape: Shape, proposal: Proposal) -> tuple[str, tuple[str, ...]] | None:
        """A node, and the pods that must leave it first."""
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
            # Others may have left since it was scored, so that fewer victims will do.
            return node, tuple(reprieve(placer, shape, node, lifted))

    def _admit(
        self, workload: PendingWorkload, plan: Plan, proposal: Proposal, pods: tuple[str, ...], now: float
    ) -> bool:
        state, draft = self._state, self._draft
        if not self._ledger.allows(workload, plan):
            return False
        pods = tuple(uid for uid in pods if self._may_evict(workload.shape, uid))
        with (gang := Gang(self._placer, workload, plan)).trial():
            gang.lift(pods)
            # A gang comes with no spare nodes, so the binder finds its own for any that have been taken.
            placed = gang.place(proposal.nodes)
        if not (placed or (not proposal.nodes and can_provision(state, workload, plan))):
            return False

        nodes = set(gang.nodes) if placed else set()
        victims = {id: admission.attempt for id in plan.victims if (admission := state.admissions.get(id))}
        leaving = [
            id
            for id in (*pods, *occupants_of(state, victims))
            if id in state.pods and state.occupants[id].node in nodes
        ]
        slots = [
            Slots(_slot_shape(each), gang.nodes_of(i) if placed else ()) for i, each in enumerate(workload.pod_sets)
        ]
        admitted = replace(
            admission_of(state, workload, plan.cluster_queue, gang.grants, slots, now),
            preemptions=workload.preemptions,
            placed=not gang.pods,
            waits_for_workloads=victims,
            waits_for_pods=tuple(leaving),
            borrowed=borrowed(state, self._ledger, plan, gang.grants),
            passed_over=proposal.passed_over,
        )
        if len(msgspec.json.encode(admitted)) > _MAX_BYTES:
            raise TooLarge(
                f"Moorage does not support a workload whose pod sets and nodes take over {_MAX_BYTES // 1024} KiB"
            )
        draft.put(admitted)
        self._ledger.assume(workload, plan)
        self._note_turn(workload)
        for id, occupant in gang.occupants.items() if placed else ():
            draft.assume(id, occupant)
        for id in victims:
            self._evict(id, workload, f"in ClusterQueue {plan.cluster_queue}", now)
        for uid in leaving:
            draft.evict_pod(uid, workload.id, workload.shape.profile)
        return True

    def _note_turn(self, workload: PendingWorkload) -> None:
        """An admission ends with its workload, but taking turns needs a longer memory."""
        queue, turn = workload.cluster_queue, self._draft.offset
        if workload.ordered_local_queue:
            self._draft.put(Served(id=workload.ordered_local_queue, turn=turn))
        if self._ledger.orders_tenants(queue):
            self._draft.put(Served(id=queue, turn=turn))

    def _may_evict(self, shape: Shape, uid: str) -> bool:
        occupant = self._state.occupants.get(uid)
        if occupant is None or uid not in self._state.pods:
            return False
        by_priority = shape.preempts and uid in evictable(self._placer.cluster, shape, occupant.node, ())
        return by_priority or bool(self._draft.get(Eviction, uid))

    def _doomed_on(self, node: str) -> set[str]:
        return {uid for uid in self._state.node_occupants.members(node) if self._draft.get(Eviction, uid)}

    def _evict(self, id: str, preemptor: PendingWorkload, where: str, now: float) -> None:
        message = f"Preempted by {qualified(preemptor.shape.namespace, preemptor.name)} {where}"
        preempt(self._state, self._draft, id, Evicted("Preempted", message, now, preemptor.id), preemptor.shape.profile)


def _slot_shape(pod_set: PodSet) -> Shape:
    """The first member's claims are not those of the others."""
    shape = pod_set.shape
    if len(pod_set.pods) > 1 and shape.volume_claims:
        return derive(shape, volume_claims=())
    return shape
