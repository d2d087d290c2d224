"""Offers each nominated workload every flavor with quota left, in the queue's order."""

from collections.abc import Iterator, Sequence

from moorage.events.work import Nomination, Request
from moorage.quota.plans import Held, Options, has_quota, options
from moorage.runtime.core import Core, Step
from moorage.runtime.settings import Settings
from moorage.state.fold import State
from moorage.state.unanswered import Unanswered
from moorage.state.workloads import Workload


class FlavorAssigner(Core[Nomination]):
    name = "flavor-assigner"
    listens = "nominations"

    def __init__(self, state: State, settings: Settings, seed: int) -> None:
        self._state = state
        self._nominated = Unanswered[Nomination](state)
        # Each holds the quota of its first plan until it is answered.
        self._requested = Unanswered[Request](state)

    def step(self, now: float, inbox: Sequence[Nomination]) -> Step:
        self._nominated.take_answered()
        answered = self._requested.take_answered()
        for nomination in inbox:
            if self._nominated.add(nomination):
                self._requested.remove(nomination.workload)
        if not (self._nominated.items and (inbox or answered)):
            return Step()
        return Step(work=list(self._assign()))

    def _assign(self) -> Iterator[Request]:
        """Each yields only to the work ahead of it, which the binder never holds back on its account."""
        held, ahead = Held(), self._requested.in_order()[::-1]
        # Twins have the same options, and where one must wait so must those behind it.
        on_the_log: dict[str, Options | None] = {}
        for workload, _ in self._nominated.in_order():
            while ahead and ahead[-1][0].rank < workload.rank:
                _hold(held, *ahead.pop())
            shape = workload.shape
            if shape.digest not in on_the_log:
                on_the_log[shape.digest] = options(self._state, shape)
            offer = on_the_log[shape.digest]
            if offer is None:
                continue
            if offer.plans and not has_quota(self._state, shape, offer.plans[0], held):
                # Only unanswered work is in its way, and that may yet fail. Defer it, and do not refuse.
                on_the_log[shape.digest] = None
                continue
            request = Request(
                workload=workload.id,
                attempt=workload.attempt,
                offset=self._state.offset,
                owner=workload.owner,
                plans=offer.plans,
                passed_over=offer.passed_over,
            )
            self._nominated.remove(workload.id)
            self._requested.add(request)
            _hold(held, workload, request)
            yield request


def _hold(held: Held, workload: Workload, request: Request) -> None:
    if request.plans:
        held.hold(workload.shape, request.plans[0])
