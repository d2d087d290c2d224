"""Finds the plan, the pod count, the nodes and the victims of a queued workload.

1. Each plan with as many pods as the first is tried as Kueue would take it, with no victims or with Kueue's.
2. Each of those plans is tried with any victims that policy allows.
3. If the workload can shrink, it gets the most pods that any plan can place in either of those ways.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from moorage.events.work import Plan, Request
from moorage.placement.placer import Placer
from moorage.quota.ledger import Ledger
from moorage.quota.preemption.base import preempts
from moorage.quota.provisioning import is_behind_requests
from moorage.quota.steps import BUDGETS, RAN_OUT, OutOfSteps, Steps, budget_of
from moorage.solver.domain_search import fit
from moorage.solver.domain_victims import DomainVictimSearch
from moorage.solver.emptying import move_to_later_node
from moorage.solver.gang import Gang
from moorage.solver.groups import Groups
from moorage.solver.reserved_room import ReservedRoom
from moorage.solver.solution import Solution
from moorage.solver.sparing import awaiting_evictions, without_needless_victims
from moorage.solver.victim_search import VictimSearch
from moorage.solver.victims import Victims, choosing_victims
from moorage.state.pending_workload import PendingWorkload

# A workload's plans share these steps.
_STEPS = 2_000
# Each search gets these too, so that a large cluster or a large gang is no reason to run out.
_STEPS_PER_POD, _STEPS_PER_NODE = 16, 1


class QueuedSearch:
    """`ledger` is called only if victims come into it, since most workloads need none.

    Without `room` it takes no notice of what Backfill queues have reserved.
    """

    def __init__(
        self,
        placer: Placer,
        ledger: Callable[[], Ledger],
        workload: PendingWorkload,
        request: Request,
        room: ReservedRoom | None = None,
    ) -> None:
        self._room = room
        self.placer = placer
        self.workload = workload
        self.request = request
        self._ledger = ledger
        self.plans = request.plans or ()
        self._largest: Iterable[Plan] = self.plans
        if workload.min_count and self.plans:
            self._largest = [plan for plan in self.plans if _count(plan) == _count(self.plans[0])]
        self.budget = budget_of(placer.cluster.state, workload.class_key)
        # Whether some search ran out of steps, and whether any could have evicted other workloads.
        self.gave_up, self.may_evict = RAN_OUT in request.passed_over, False
        # See `Ledger.take_protection`.
        self.protected_until: float | None = None

    def solve(self) -> Solution | None:
        return self.as_planned() or self.with_victims_or_fewer_pods()

    def without_reservations(self) -> "QueuedSearch":
        if self._room:
            self._room.clear()
        return QueuedSearch(self.placer, self._ledger, self.workload, self.request)

    def as_planned(self, *plans: Plan, will_assume: bool = False) -> Solution | None:
        """Step 1, for these plans if any are given.

        A caller that `will_assume` the solution's occupants may find them on their nodes already, which saves time.
        """
        return next(filter(None, (self._as_planned(plan, will_assume) for plan in plans or self._largest)), None)

    def with_victims_or_fewer_pods(self) -> Solution | None:
        """Steps 2 and 3."""
        if not self.plans:
            return None
        self._ledger().take_protection()
        found = next(filter(None, map(self._with_victims, self._largest)), None)
        found = found or (self._shrunk() if self.workload.min_count else None)
        self.protected_until = self._ledger().take_protection()
        return found

    def _as_planned(self, plan: Plan, will_assume: bool = False) -> Solution | None:
        return self._beside_reservations(plan, partial(self._find_as_planned, will_assume=will_assume))

    def _with_victims(self, plan: Plan) -> Solution | None:
        return self._beside_reservations(plan, self._find_with_victims)

    def _beside_reservations(self, plan: Plan, find: Callable[[Plan], Solution | None]) -> Solution | None:
        room = self._room
        return room.beside(self.workload, plan, partial(find, plan)) if room and room.reservations else find(plan)

    def _find_as_planned(self, plan: Plan, *, will_assume: bool) -> Solution | None:
        with Gang(self.placer, self.workload, plan) as gang:
            if not plan.victims:
                if is_behind_requests(self.placer.cluster.state, self.workload, gang.grants) and gang.can_provision:
                    return gang.solution()
                if (fits := self._fit(gang)) and self._room:
                    move_to_later_node(gang, self._room)
                found = gang.solution() if fits or gang.can_provision else None
                if will_assume:
                    gang.hand_over()
                return found
            with choosing_victims(gang, self._ledger()) as victims:
                found = self._with_kueue_victims(gang, victims)
        return self._completed(found)

    def _with_kueue_victims(self, gang: Gang, victims: Victims) -> Solution | None:
        chosen = [] if victims.quota.has_quota() else victims.quota.rules.kueue_victims()
        if chosen is None:
            return None
        for victim in filter(None, (victims.named(each.id) for each in chosen)):
            victims.add(victim)
        victims.add_neighbours_that_are_leaving()
        if victims.quota.suffices() and self._fit(gang):
            return without_needless_victims(gang, victims, self._steps(gang))
        # If evictions that are under way free its quota, they may free nodes for it too.
        found = None if chosen else self._search(gang, victims)
        return found if all(each.leaving for each in victims.chosen) else None

    def _find_with_victims(self, plan: Plan) -> Solution | None:
        with (gang := Gang(self.placer, self.workload, plan)), choosing_victims(gang, self._ledger()) as victims:
            by_policy = bool(plan.victims) or preempts(victims.quota.rules.home)
            self.may_evict |= by_policy
            if not ((by_policy or victims.outranks_a_pod) and victims.exist):
                return None
            found = self._search(gang, victims)
            # Evicting work on its own side may give the workload a better claim on other queues' work.
            if found is None and victims.hope_for_best():
                found = self._search(gang, victims)
        return self._completed(found)

    def _completed(self, found: Solution | None) -> Solution | None:
        """For a solution that counts on releases. If it needs nothing else, the workload waits for them to happen."""
        found, cluster = awaiting_evictions(self._ledger(), self.workload, found), self.placer.cluster
        if found and found.plan and not found.evicted and cluster.has_devices and cluster.devices.holdings.releasing:
            with Gang(self.placer, self.workload, found.plan) as gang:
                return gang.solution() if gang.follow(gang.layout_of(found.nodes, found.order) or {}) else None
        return found

    def _search(self, gang: Gang, victims: Victims) -> Solution | None:
        search: VictimSearch
        if gang.ties and gang.ties.is_strict:
            search = DomainVictimSearch(gang, gang.ties, Groups(gang), victims, self._steps(gang))
        else:
            search = VictimSearch(gang, Groups(gang), victims, self._steps(gang))
        try:
            return without_needless_victims(gang, victims, self._steps(gang)) if search.solve() else None
        except OutOfSteps:
            self.gave_up = True
            return None

    def _shrunk(self) -> Solution | None:
        """Between plans that place as many pods, one that evicts nobody wins, and otherwise the earlier."""
        best = None
        for plan in self.plans:
            fewest = self.workload.min_count if best is None else _worth(best)[0] + _worth(best)[1]
            counts = range(_count(plan) - (plan in self._largest), fewest - 1, -1)
            found = self._most_pods(plan, counts)
            if found and (best is None or _worth(found) > _worth(best)):
                best = found
        return best

    def _most_pods(self, plan: Plan, counts: range) -> Solution | None:
        """Whatever works for some pods also works for fewer, so the descending `counts` can be bisected."""
        found: dict[int, Solution | None] = {}

        def works(count: int) -> bool:
            smaller = replace(plan, shares=(replace(plan.shares[0], count=count),))
            found[count] = self._as_planned(smaller) or self._with_victims(smaller)
            return found[count] is not None

        index = bisect_left(counts, True, key=works) if counts and works(counts[-1]) else len(counts)
        return found[counts[index]] if index < len(counts) else None

    def _fit(self, gang: Gang) -> bool:
        try:
            return fit(gang, self._steps(gang))
        except OutOfSteps:
            self.gave_up = True
            return False

    def _steps(self, gang: Gang) -> Steps:
        return steps_for(gang, self.budget, len(self.plans))


def steps_for(gang: Gang, budget: int, plans: int = 1) -> Steps:
    allowance = _STEPS_PER_POD * len(gang.pods) + _STEPS_PER_NODE * len(gang.placer.cluster.table)
    return Steps(_STEPS * BUDGETS[budget][0] / plans + allowance)


def passed_over(request: Request, chosen: Plan) -> tuple[tuple[str, str], ...]:
    """Why the workload gets no better plan: first the plans that lacked nodes, then the flavors that lacked a plan."""
    flavors = [share.flavors for share in chosen.shares]
    higher = takewhile(lambda plan: [share.flavors for share in plan.shares] != flavors, request.plans or ())
    return (*((plan.name, "its nodes had no room for all the pods") for plan in higher), *request.passed_over)


def _count(plan: Plan) -> int:
    return plan.shares[0].count


def _worth(found: Solution) -> tuple[int, bool]:
    assert found.plan
    return _count(found.plan), not found.evicted
