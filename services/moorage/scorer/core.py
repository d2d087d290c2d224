"""Answers requests for nodes.

The simple rule: take requests in order, give each the best node, and count it there until the log answers.
But a proposal may still be rejected, so it is never a reason to refuse another pod; that pod is deferred instead.
And the binder holds back a proposal for those ahead of it, so each request sees only the proposals ahead of it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from moorage.events.decisions import MAX_MESSAGE, Refusal
from moorage.events.shape import Shape
from moorage.events.work import Plan, Proposal, Request, Work
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.placement.preemption import Preemption
from moorage.quota.flavors import flavored
from moorage.runtime.core import Core, Step
from moorage.runtime.settings import Settings
from moorage.scorer.refusing import Hope, judge
from moorage.state.fold import State
from moorage.state.unanswered import Unanswered
from moorage.state.workloads import Workload

Asked = tuple[Workload, Request]


class Scorer(Core[Request]):
    name = "scorer"
    elected = False
    listens = "requests"

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._placer = Placer(state, settings.profiles, seed)
        self._cluster = self._placer.cluster
        self._requested = Unanswered[Request](state)
        self._proposed = Unanswered[Proposal](state)
        self._out: list[Work] = []

    def step(self, now: float, inbox: Sequence[Request]) -> Step:
        self._cluster.sync()
        self._requested.take_answered()
        answered = self._proposed.take_answered()
        for workload, _ in answered:
            self._cluster.forget(workload.id)
        for request in inbox:
            if self._requested.add(request):
                self._proposed.remove(request.workload)
                self._cluster.forget(request.workload)
        if self._requested.items and (inbox or answered):
            stuck = self._try_each(self._requested.in_order(), self._place)
            self._try_each(self._refuse_hopeless(stuck), self._preempt)
        work, self._out = self._out, []
        return Step(work=work)

    def _try_each(self, asked: list[Asked], attempt: Callable[[Workload, Request], bool]) -> list[Asked]:
        """Returns those that failed."""
        if not asked:
            return []
        first, stuck = asked[0][0].rank, []
        behind = sorted((w.rank for w, _ in self._proposed.items.values() if w.rank > first), reverse=True)
        failed: dict[str, Request] = {}
        with self._cluster.without(rank.id for rank in behind):
            for workload, request in asked:
                while behind and behind[-1] < workload.rank:
                    self._cluster.restore(behind.pop().id)
                twin = failed.get(workload.shape.digest)
                if (twin and twin.plans == request.plans) or not attempt(workload, request):
                    failed[workload.shape.digest] = request
                    stuck.append((workload, request))
        return stuck

    def _place(self, workload: Workload, request: Request) -> bool:
        placer, nominated = self._placer, self._state.pods[workload.id].nominated_node
        for plan, shape in self._shapes(workload, request):
            # The room that a preemption made for it comes first, unscored.
            if nodes := [nominated] if nominated and placer.fits(shape, nominated) else placer.offer(shape):
                self._cluster.assume(workload.id, placer.seat(workload.shape, nodes[0]))
                self._proposed.add(self._answer(request, nodes=tuple(nodes), plan=plan))
                return True
        return False

    def _refuse_hopeless(self, stuck: list[Asked]) -> list[Asked]:
        """Returns those that preemption could help. The rest are refused, or left deferred."""
        verdicts: dict[str, tuple[Request, Refusal | Hope]] = {}
        preemptors = []
        with self._cluster.without(self._cluster.assumed if stuck else ()):
            for workload, request in stuck:
                digest = workload.shape.digest
                if digest not in verdicts or verdicts[digest][0].plans != request.plans:
                    verdicts[digest] = request, judge(self._placer, workload.shape, request)
                verdict = verdicts[digest][1]
                if verdict is Hope.PREEMPTS:
                    preemptors.append((workload, request))
                elif isinstance(verdict, Refusal):
                    self._answer(request, refusal=verdict)
        return preemptors

    def _preempt(self, workload: Workload, request: Request) -> bool:
        placer = self._placer
        doomed = {uid for _, proposal in self._proposed.items.values() for uid in proposal.victims or ()}
        doomed.update(self._state.evictions)
        for plan, shape in self._shapes(workload, request):
            diagnosis = Diagnosis(placer, shape)
            preemption = Preemption(placer, shape, diagnosis, doomed)
            if found := preemption.best(self._state.pods[workload.id].nominated_node):
                self._cluster.assume(workload.id, placer.seat(workload.shape, found.node))
                victims, message = tuple(victim.id for victim in found.victims), diagnosis.message[:MAX_MESSAGE]
                self._proposed.add(
                    self._answer(request, nodes=(found.node,), plan=plan, victims=victims, message=message)
                )
                return True
        return False

    def _shapes(self, workload: Workload, request: Request) -> Iterator[tuple[Plan | None, Shape]]:
        if not self._placer.unsupported(workload.shape):
            for plan in request.options:
                yield plan, flavored(self._state, workload.shape, plan)

    def _answer(self, request: Request, **answer: Any) -> Proposal:
        proposal = Proposal(workload=request.workload, attempt=request.attempt, offset=self._state.offset, **answer)
        self._requested.remove(request.workload)
        self._out.append(proposal)
        return proposal
