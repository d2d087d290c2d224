"""Many propose, one commits: every proposal is checked again, against the newest state and with the same kernel."""

from collections.abc import Sequence

from moorage.binder.attempts import try_again
from moorage.events.decisions import Admission, Eviction, Placement, Refusal
from moorage.events.records import Record, put
from moorage.events.shape import Shape
from moorage.events.work import Proposal
from moorage.placement.placer import Placer
from moorage.placement.preemption import evictable, reprieve
from moorage.quota.flavors import flavored
from moorage.quota.plans import Held, charge, has_quota
from moorage.runtime.settings import Settings
from moorage.state.fold import State
from moorage.state.line import Line
from moorage.state.unanswered import Unanswered
from moorage.state.workloads import Workload


class Judge:
    def __init__(self, state: State, settings: Settings, placer: Placer) -> None:
        self._state = state
        self._settings = settings
        self._placer = placer
        self._line = Line(state)
        self._proposals = Unanswered[Proposal](state)
        self._news = False
        # What this step has decided, and the log does not show yet.
        self._placed: list[str] = []
        self._held = Held()
        self._doomed: set[str] = set()

    def hear(self, now: float, proposals: Sequence[Proposal]) -> None:
        # The last step's records have been folded by now.
        for uid in self._placed:
            self._placer.cluster.forget(uid)
            self._line.put_back(uid)
        self._placed.clear()
        self._held.clear()
        self._doomed.clear()
        self._news |= self._line.update(now) or bool(proposals)
        self._proposals.take_answered()
        for proposal in proposals:
            self._proposals.add(proposal)

    def decide(self, now: float) -> list[Record]:
        if not self._news:
            return []
        self._news = False
        records: list[Record] = []
        refused: set[str] = set()
        for workload, proposal in self._proposals.in_order():
            if refusal := self._refusal(workload, proposal):
                if refusal.id not in refused:
                    refused.add(refusal.id)
                    records.append(put(refusal))
            elif self._line.outranked(workload, proposal.offset):
                # Set aside: that work may want the same room or quota.
                continue
            else:
                taken = self._accept(workload, proposal, now)
                records += taken or try_again(self._state, self._settings, workload.id, now, failed=False)
            self._proposals.remove(workload.id)
        return records

    def _refusal(self, workload: Workload, proposal: Proposal) -> Refusal | None:
        digest = workload.shape.digest
        if reason := self._placer.unsupported(workload.shape):
            return Refusal(id=digest, judged_at=self._state.offset, reason="Unsupported", message=reason)
        return proposal.refusal if proposal.refusal and proposal.refusal.id == digest else None

    def _accept(self, workload: Workload, proposal: Proposal, now: float) -> list[Record]:
        """Nothing, if it no longer holds."""
        state, uid, plan = self._state, workload.id, proposal.plan
        if not (has_quota(state, workload.shape, plan, self._held) if plan else not workload.shape.local_queue):
            return []
        found = self._find_room(flavored(state, workload.shape, plan), proposal)
        if found is None:
            return []
        node, leaving = found
        seat = self._placer.seat(workload.shape, node)
        self._placer.cluster.assume(uid, seat)
        self._placed.append(uid)
        self._line.take(uid)

        message = proposal.message if leaving else ""
        records = [put(Placement(id=uid, node=node, at=now, volumes=seat.volumes, waits_for=leaving, message=message))]
        if plan:
            self._held.hold(workload.shape, plan)
            admission = Admission(
                id=uid,
                attempt=workload.attempt,
                cluster_queue=plan.cluster_queue,
                flavors=plan.flavors,
                charge=charge(workload.shape, plan),
            )
            records.append(put(admission))
        for victim in leaving:
            if victim not in state.evictions and victim not in self._doomed:
                self._doomed.add(victim)
                records.append(put(Eviction(id=victim, preemptor=uid, node=node, profile=workload.shape.profile)))
        return records

    def _find_room(self, shape: Shape, proposal: Proposal) -> tuple[str, tuple[str, ...]] | None:
        """A node, and the pods that must leave it first."""
        placer = self._placer
        for node in proposal.nodes:
            if placer.fits(shape, node):
                return node, ()
        if proposal.victims is None or not (proposal.nodes and shape.preempts):
            return None
        node, doomed = proposal.nodes[0], self._doomed.union(self._state.evictions)
        allowed = evictable(placer.cluster, shape, node, doomed)
        victims = [uid for uid in proposal.victims if uid in allowed and uid not in doomed]
        going_anyway = [uid for uid in allowed if uid in doomed]
        with placer.cluster.without(victims + going_anyway):
            if not placer.fits(shape, node):
                return None
            # Others may have left since it was scored, so that fewer victims will do.
            return node, tuple(reprieve(placer, shape, node, victims + going_anyway))
