"""What is in the way of a queued workload on each flavor. The scorer and `explain` both word it here, and so agree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from moorage.events.admissions import Grant
from moorage.events.shape import Shape
from moorage.events.work import Plan
from moorage.quota.flavors.eligibility import needs_of
from moorage.quota.flavors.reasons import Prospect, Reasons, prospect_of
from moorage.quota.grants import flavored, grants
from moorage.quota.ledger import protection_notes
from moorage.quota.steps import RAN_OUT
from moorage.solver.queued import QueuedSearch
from moorage.solver.too_large import Pods, too_large, without_peers
from moorage.state.needs import Need


class _Verdict(NamedTuple):
    name: str
    reason: str
    prospect: Prospect


class Verdicts:
    def __init__(self, search: QueuedSearch, obstacles: Sequence[str]) -> None:
        """`obstacles` has one for each of the search's plans. It is empty for a plan that has quota and nodes."""
        self._placer, self._workload = placer, workload = search.placer, search.workload
        self._state = placer.cluster.state
        queue = self._state.cluster_queues.get(workload.cluster_queue)
        self._needs = needs_of(workload, queue) if queue else []
        # The pods that are too large for some flavor's nodes. A change to nodes can make that untrue.
        self.oversized: list[Shape] = []

        passed_over = search.request.passed_over
        reasons = {name: reason for name, reason in passed_over if name}
        if reasons and not search.plans:
            # A flavor that has quota is in no plan either if another resource group has none.
            reasons |= {each.name: "" for need in self._needs for each in need.flavors if each.name not in reasons}
        verdicts = [*map(self._of_plan, search.plans, obstacles), *self._of_flavors(reasons)]
        gave_up = (RAN_OUT,) if search.gave_up else ()
        general = *(pair for pair in passed_over if not pair[0]), *protection_notes(search.protected_until)
        ordered = (each[:2] for each in self._most_relevant_first(verdicts))
        self.reasons: Reasons = tuple(dict.fromkeys((*gave_up, *ordered, *general)))

    def _most_relevant_first(self, verdicts: list[_Verdict]) -> list[_Verdict]:
        """The most hopeful flavor leads. But the workload needs one flavor of each resource group, so the groups that
        have none to offer come before the others, and the most hopeless of those first.
        """
        prospects, hardness = {each.name: each.prospect for each in verdicts}, dict[str, int]()
        for need in self._needs:
            best = min(prospects.get(each.name, Prospect.ROOM) for each in need.flavors)
            hardness |= {each.name: max(best, hardness.get(each.name, 0)) for each in need.flavors}
        if any(each.prospect is Prospect.ROOM for each in verdicts):
            hardness.clear()
        return sorted(verdicts, key=lambda each: (-hardness.get(each.name, 0), each.prospect))

    def _of_plan(self, plan: Plan, obstacle: str) -> _Verdict:
        never = ""
        if obstacle and not any(map(self._is_autoscaled, plan.flavors)):
            granted = grants(self._state, self._workload, plan)
            never = self._too_large([self._pods(*each) for each in enumerate(granted)], together=True)
        if never:
            return _Verdict(plan.name, f"{never}. For now, {obstacle}", Prospect.MORE_CAPACITY)
        return _Verdict(plan.name, obstacle, Prospect.ROOM)

    def _of_flavors(self, reasons: dict[str, str]) -> Iterator[_Verdict]:
        for name, reason in reasons.items():
            usable = not reason or prospect_of(reason) is not Prospect.ANOTHER_SPEC
            if never := self._too_large_for(name) if usable else "":
                yield _Verdict(name, f"{never}. Besides, {reason}" if reason else never, Prospect.MORE_CAPACITY)
            elif reason:
                yield _Verdict(name, reason, prospect_of(reason))

    def _too_large_for(self, name: str) -> str:
        """The flavors of the other resource groups are not chosen yet, so each is taken to help as much as it could."""
        flavors = self._state.flavors
        own: list[Need] = [need for need in self._needs if any(each.name == name for each in need.flavors)]
        beside = [name, *(each.name for need in self._needs if need not in own for each in need.flavors)]
        if not own or any(each not in flavors or self._is_autoscaled(each) for each in beside):
            return ""
        tolerations = tuple(dict.fromkeys(each for other in beside for each in flavors[other].spec.tolerations))
        grant = Grant("", 0, {}, {}, node_labels=flavors[name].spec.node_labels, tolerations=tolerations)
        pod_sets = (self._pods(need.pod_set, grant) for need in own)
        return self._too_large(
            [Pods(without_peers(shape), number) for shape, number in pod_sets], together=len(own[0].flavors) == 1
        )

    def _pods(self, index: int, grant: Grant) -> Pods:
        pod_set = self._workload.pod_sets[index]
        return Pods(flavored(pod_set.shape, grant), self._workload.min_count or pod_set.size)

    def _too_large(self, pod_sets: list[Pods], *, together: bool) -> str:
        if never := too_large(self._placer, pod_sets, together=together):
            self.oversized += (each.shape for each in pod_sets)
        return never

    def _is_autoscaled(self, name: str) -> bool:
        flavor = self._state.flavors.get(name)
        return flavor is not None and flavor.spec.autoscaled
