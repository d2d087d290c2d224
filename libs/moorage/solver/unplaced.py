"""Finds nodes for the pods of an admitted workload that do not fit their slots. It evicts nobody.

They get the complete search, with their own slots out of the way, so a gang that must share a rack moves within it or
moves as a whole. With a topology, they stay in the domains of the pods that run.

First pods get nodes all together or not at all. Of replacements, as many as fit get one.
"""

from collections.abc import Hashable
from math import inf

from moorage.events.decisions import MAX_MESSAGE, Help, Refusal
from moorage.events.shape import Shape
from moorage.model.notifications import GaveUp, report
from moorage.model.selectors import Selector
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.quota.steps import BUDGETS, RAN_OUT, OutOfSteps, budget_of
from moorage.solver.admitted_gang import AdmittedGang
from moorage.solver.domain_plans import Planner
from moorage.solver.domain_search import fit
from moorage.solver.groups import Groups
from moorage.solver.nearest_domain import why_no_domain
from moorage.solver.queued import steps_for
from moorage.solver.solution import Solution
from moorage.state.pending_workload import PendingWorkload


class UnplacedSearch:
    def __init__(self, placer: Placer, entry: PendingWorkload) -> None:
        self._placer = placer
        self._state = state = placer.cluster.state
        self._gang = AdmittedGang(placer, entry, state.admissions[entry.admitted])
        self._budget = budget_of(state, entry.class_key)
        self._gave_up = False

    def solve(self) -> Solution | None:
        """In the solution, a replacement that fits nowhere has "" for a node."""
        with self._placer.cluster.without(self._gang.slots), self._gang as gang:
            if not (self._fit_all() or gang.all_or_none):
                self._place_each()
            if not gang.has_placed_a_pod:
                return None
            positions = range(len(gang.pods))
            nodes = tuple(gang.layout.get(position, "") for position in positions)
            order = (*gang.layout, *(position for position in positions if position not in gang.layout))
            spares = gang.spares if all(nodes) else ()
            return Solution(nodes, dict(gang.occupants), order=order, spares=spares)

    def refusal(self, now: float) -> Refusal:
        """For a search that has found nothing."""
        placer, gang = self._placer, self._gang
        helped_by: set[Help] = {"profiles"}
        watches: list[Selector | None] = []
        needs: tuple[tuple[str, int], ...] = ()
        with placer.cluster.without(gang.slots), gang:
            shapes = [shape for shape in gang.shapes if not placer.unsupported(shape)]
            # A pod that is rejected outright may lack something that is about to appear, such as its volume claim.
            rejected = [shape for shape in shapes if placer.program(shape).rejection]
            for shape in shapes:
                # With other nodes for the first pods, any filter may have been in the way.
                diagnosis, filters = Diagnosis(placer, shape), placer.program(shape).filters
                helped_by |= diagnosis.helped_by | {each.reason.help for each in filters if len(gang.pods) > 1}
                watches += (*diagnosis.watches, *(selector for each in filters for selector in each.reason.watches))
            if not (message := gang.unsupported or why_no_domain(gang)):
                diagnosis = Diagnosis(placer, rejected[0] if rejected else gang.place() or shapes[0])
                message, needs = diagnosis.message + diagnosis.example, diagnosis.needs
        # `needs` is compared with the room that is free, which leaves out the pods' own slots.
        measurable = not gang.slots and all(shape.requests == shapes[0].requests for shape in shapes)
        pause = BUDGETS[self._budget][1] if self._gave_up else inf
        if self._gave_up:
            report(GaveUp(gang.plan.cluster_queue))
            message = f"{message} But {RAN_OUT[1]}."
        return Refusal(
            id=gang.workload.class_key,
            judged_at=self._state.offset,
            reason="Unschedulable",
            message=message[:MAX_MESSAGE],
            helped_by=tuple(sorted(helped_by)),
            needs=needs if measurable else (),
            watches=tuple(each for each in dict.fromkeys(watches) if each is not None),
            retry_at=now + pause if pause < inf else None,
            budget=(self._budget + 1) % len(BUDGETS) if self._gave_up else 0,
            may_pass=not gang.unsupported and (bool(rejected) or pause < inf),
        )

    def _fit_all(self) -> bool:
        try:
            return not self._gang.unsupported and fit(self._gang, steps_for(self._gang, self._budget))
        except OutOfSteps:
            self._gave_up = self._gang.all_or_none
            return False

    def _place_each(self) -> None:
        gang, failed = self._gang, set[str]()
        if gang.ties and not gang.unsupported:
            self._place_in_domains(Planner(gang, gang.ties, Groups(gang)))
        for position in (each for each in gang.order if not (gang.ties and gang.ties.team_of[each])):
            shape = gang.pods[position].flavored
            if shape.key not in failed and (node := self._best_node(shape)):
                gang.put(position, node)
            else:
                failed.add(shape.key)

    def _place_in_domains(self, planner: Planner) -> None:
        """Pods to come keep the slots that they have. A domain is chosen only for all the pods that must share it."""
        gang, ties, failed = self._gang, planner.ties, set[Hashable]()
        for position in (each for each in gang.order if not gang.is_here(each)):
            gang.follow({position: gang.planned_node(position)})
        for position in sorted(gang.order, key=gang.is_here, reverse=True):
            team, opens = ties.team_of[position], ties.open_cells(position)[:1]
            kind = opens[0] if opens else (planner.group_of[position], ties.within(position))
            if not team or position in gang.layout or kind in failed:
                continue
            together = [e for e in team.positions if opens[0] in ties.cells[e]] if opens else [position]
            plan, before = planner.plan(team, together), len(gang.layout)
            if not (plan and plan.layout and gang.follow(plan.layout)):
                while len(gang.layout) > before:
                    gang.pop()
                # A plan does not see every filter, so another node may still suit a pod that chooses no domain.
                others = self._placer.ranked_nodes(gang.pods[position].flavored) if plan and not opens else ()
                if not any(gang.follow({position: node}) for node in others):
                    failed.add(kind)

    def _best_node(self, shape: Shape) -> str:
        nodes = [] if self._placer.unsupported(shape) else self._placer.best_nodes(shape, every_node=True)
        return nodes[0] if nodes else ""
