"""Answers requests for nodes.

The simple rule is to take requests in order, give each the best nodes, and assume it there until the log answers.

There are two departures. A proposal may still be rejected, so it is never a reason to refuse another workload, which
waits instead. And the binder makes a proposal wait for the work ahead of it, so a request sees only the proposals that
are ahead of it. Otherwise the two could wait for each other.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any

from msgspec.structs import replace

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.bounds import bounded_refusal
from moorage.events.decisions import Refusal, unsupported
from moorage.events.work import Proposal, Refused, Request, Work
from moorage.quota.ledger import Ledger
from moorage.runtime.core import Core, Step
from moorage.scorer.assumed import AssumedProposals
from moorage.solver import backfill, refusals, unqueued
from moorage.solver.queued import QueuedSearch, passed_over
from moorage.solver.reserved_room import ReservedRoom
from moorage.solver.reserving import best_reservation, may_reserve
from moorage.solver.solution import Solution
from moorage.solver.unplaced import UnplacedSearch
from moorage.state.fold import State
from moorage.state.in_flight import InFlight
from moorage.state.pending_workload import PendingWorkload

Asked = tuple[PendingWorkload, Request]
Attempt = Callable[[PendingWorkload, Request], Solution | None]

# A search for victims tries hundreds of nodes, and during a step nothing is sent and no Lease is renewed. So each stage
# of a step ends once its trials have moved this many pods, and a step handles only so many preemptors.
_MAX_MOVES = 30_000
_MAX_PREEMPTORS = 64


class Feasibility(Enum):
    """Why a workload that could not be placed must not be refused."""

    FITS = "only unanswered work is in its way"
    PREEMPTS = "it would fit with victims, or with fewer pods"


class Scorer(Core[Request]):
    name = "scorer"
    elected = False
    listens = "requests"

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._placer = placer_for(state, settings, seed)
        self._cluster = self._placer.cluster
        self._requested = InFlight[Request](state)
        self._proposed = InFlight[Proposal](state)
        self._assumed = AssumedProposals(self._cluster, Ledger(state, settings.queueing))
        self._room = ReservedRoom(self._placer, self._assumed.ledger)
        self._patience = settings.queueing.backfill_patience
        # The Backfill queues for which this step has worked out a reservation.
        self._reserved: set[str] = set()
        # What this step's searches found on the log alone, by workload. It holds until something is assumed.
        self._searches: dict[str, QueuedSearch] = {}
        self._found: dict[str, Solution] = {}
        # The answers of the current step.
        self._out: list[Work] = []
        self._unfinished = False

    def step(self, now: float, inbox: Sequence[Request]) -> Step:
        self._cluster.sync()
        self._requested.take_answered()
        answered = self._proposed.take_answered()
        for workload, _ in answered:
            self._assumed.remove(workload.id)
        for request in inbox:
            # A work topic may carry garbage. Plans that do not suit the workload are dropped, so as not to crash here.
            if (asked := self._state.unanswered(request)) and all(map(asked.takes, request.plans or ())):
                self._requested.add(request)
                self._proposed.remove(asked.id)
                self._assumed.remove(asked.id)
        self._assumed.sync(now, idle=not (self._requested.items or self._proposed.items))
        self._room.sync(now)
        if self._requested.items and (inbox or answered or self._unfinished):
            self._unfinished = False
            unplaced = self._try_each(self._requested.in_order(), self._place)
            self._try_each(self._refuse_infeasible(unplaced, now), self._preempt)
            self._searches.clear()
            self._found.clear()
            self._reserved.clear()
            self._room.clear()
        if not self._requested.items:
            self._placer.trials.clear()
        work, self._out = self._out, []
        # Step again at once only if this step answered something. Otherwise the first requests are waiting for the log
        # to answer proposals, and another step would only repeat this one.
        self._unfinished &= bool(work)
        return Step(work=work, wake_at=now if self._unfinished else None, dozes=not self._requested.items)

    def _within_budget(self, asked: list[Asked]) -> Iterator[Asked]:
        """Yields requests until this stage has used up its trial moves."""
        last = self._cluster.moves + _MAX_MOVES
        for each in asked:
            if self._cluster.moves > last:
                self._unfinished = True
                return
            yield each

    def _try_each(self, asked: list[Asked], attempt: Attempt) -> list[Asked]:
        """Proposes a solution for each request that `attempt` solves, in order. Returns those that it does not."""
        if not asked:
            return []
        first, unplaced = asked[0][0].node_order, []
        behind = sorted((w.node_order for w, _ in self._proposed.items.values() if w.node_order > first), reverse=True)
        failed: dict[str, Request] = {}
        # Proposals that are behind the first request are hidden, and each is restored as the loop passes it.
        with self._assumed.without(key.id for key in behind):
            for workload, request in self._within_budget(asked):
                while behind and behind[-1] < workload.node_order:
                    self._assumed.show(behind.pop().id)
                # Skip the attempt if one of the same equivalence class has just failed with the same plans.
                earlier = failed.get(workload.full_key)
                if not (earlier and _asks(earlier) == _asks(request)) and (found := attempt(workload, request)):
                    self._propose(workload, request, found)
                else:
                    failed[workload.full_key] = request
                    unplaced.append((workload, request))
        return unplaced

    def _place(self, workload: PendingWorkload, request: Request) -> Solution | None:
        if workload.admitted:
            self._room.clear()
            return UnplacedSearch(self._placer, workload).solve()
        if self._placer.unsupported(workload.shape):
            return None
        if not workload.queued:
            self._room.keep_from(workload, None)
            return unqueued.place(self._placer, workload)
        search = self._search(workload, request)
        if not self._assumed.all:
            self._searches[workload.id] = search
        return search.as_planned(will_assume=True)

    def _refuse_infeasible(self, unplaced: list[Asked], now: float) -> list[Asked]:
        """Refuses the requests that cannot be solved, and returns those that preemption or shrinking could solve.

        A request that is blocked only by unanswered proposals is neither refused nor returned. A later step retries it.
        """
        verdicts: dict[str, tuple[Request, Refusal | Feasibility]] = {}
        preemptors: list[Asked] = []
        # A refusal must rest on the log alone, so the proposals are left out.
        with self._assumed.without(self._assumed.all if unplaced else ()):
            for workload, request in self._within_budget(unplaced):
                if len(preemptors) == _MAX_PREEMPTORS:
                    self._unfinished = True
                    break
                key = workload.full_key
                if key not in verdicts or _asks(verdicts[key][0]) != _asks(request):
                    verdicts[key] = request, self._judge(workload, request, now)
                verdict = verdicts[key][1]
                if verdict is Feasibility.PREEMPTS:
                    preemptors.append((workload, request))
                elif isinstance(verdict, Refusal):
                    self._refuse(workload, request, bounded_refusal(verdict))
        return preemptors

    def _refuse(self, workload: PendingWorkload, request: Request, refusal: Refusal) -> None:
        state, reservation, queue = self._state, None, workload.cluster_queue
        if queue in state.backfill_queues and refusal.reason == "WaitingForQuota":
            if workload.id in state.reservations or (queue not in self._reserved and may_reserve(state, workload)):
                ledger = self._assumed.ledger()
                reservation = best_reservation(self._placer, ledger, self._room, workload, self._patience)
                refusal, reservation = backfill.with_best_reservation(state, workload, refusal, reservation)
                self._reserved |= {queue} if reservation else set()
            else:
                refusal = backfill.without_reservation(workload, refusal)
        if request.over_budget:
            refusal = replace(refusal, over_budget=request.over_budget)
        about: dict[str, Any] = {"workload": workload.id, "attempt": request.attempt, "offset": state.offset}
        self._answer(Refused(**about, refusal=refusal, reservation=reservation))

    def _search(self, workload: PendingWorkload, request: Request) -> QueuedSearch:
        return QueuedSearch(self._placer, self._assumed.ledger, workload, request, self._room)

    def _judge(self, workload: PendingWorkload, request: Request, now: float) -> Refusal | Feasibility:
        placer, room = self._placer, self._room
        if workload.admitted:
            room.clear()
            again = UnplacedSearch(placer, workload)
            return Feasibility.FITS if again.solve() else again.refusal(now)
        if reason := placer.unsupported(workload.shape):
            return unsupported(workload.full_key, self._state.offset, reason)
        if not workload.queued:
            return self._judge_pod(workload)
        if not (search := self._searches.get(workload.id)):
            search = self._search(workload, request)
            if search.as_planned():
                return Feasibility.FITS
        if found := search.with_victims_or_fewer_pods():
            self._found[workload.id] = found
            return Feasibility.PREEMPTS
        if room.reservations:
            free = search.without_reservations()
            if (found := free.solve()) and not search.gave_up:
                return backfill.held_back(placer, room, workload, found, request.offset)
            search = search if found else free
        return refusals.refusal(search, now)

    def _judge_pod(self, workload: PendingWorkload) -> Refusal | Feasibility:
        placer, room = self._placer, self._room
        room.keep_from(workload, None)
        if placer.best_nodes(workload.shape):
            return Feasibility.FITS
        if not room.reservations:
            return unqueued.refusal(placer, workload) or Feasibility.PREEMPTS
        if room.beside(workload, None, lambda: unqueued.preempt(placer, workload)):
            return Feasibility.PREEMPTS
        room.clear()
        if found := unqueued.solve(placer, workload):
            return backfill.held_back(placer, room, workload, found, self._state.offset)
        return unqueued.refusal(placer, workload) or Feasibility.PREEMPTS

    def _preempt(self, workload: PendingWorkload, request: Request) -> Solution | None:
        if not workload.queued:
            return self._room.beside(workload, None, lambda: unqueued.preempt(self._placer, workload))
        if workload.id in self._found and not self._assumed.all:
            return self._found[workload.id]
        return self._search(workload, request).with_victims_or_fewer_pods()

    def _propose(self, workload: PendingWorkload, request: Request, found: Solution) -> None:
        self._assumed.add(workload, found)
        proposal = Proposal(
            workload=request.workload,
            attempt=request.attempt,
            offset=self._state.offset,
            nodes=found.nodes,
            plan=found.plan,
            victims=found.victims,
            message=found.message,
            passed_over=passed_over(request, found.plan) if found.plan else (),
            order=found.order,
            spares=found.spares,
        )
        self._proposed.add(proposal)
        self._answer(proposal)

    def _answer(self, answer: Proposal | Refused) -> None:
        self._requested.remove(answer.workload)
        self._out.append(answer)


def _asks(request: Request) -> object:
    """All that a search reads of the plans. It chooses the victims itself."""
    return request.plans and [(plan.shares, bool(plan.victims)) for plan in request.plans]
