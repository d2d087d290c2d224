"""Puts back every victim that can be spared, so that nobody is evicted in vain."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from operator import attrgetter

from msgspec.structs import replace

from moorage.quota.ledger import Ledger
from moorage.quota.preemption.victim_set import likeness
from moorage.quota.steps import OutOfSteps, Steps
from moorage.solver.domain_search import could_fit, fit
from moorage.solver.gang import Gang, Layout
from moorage.solver.groups import Groups
from moorage.solver.solution import Solution
from moorage.solver.victims import Victim, Victims
from moorage.state.pending_workload import PendingWorkload

Veto = Callable[[Solution], object]


def without_needless_victims(
    gang: Gang, victims: Victims, steps: Steps | None = None, veto: Veto | None = None
) -> Solution | None:
    """Discards the victims without which a gang that is placed can still start, the costliest first.

    With `steps` its pods may move to other nodes. Without, they stay where they are. A victim is kept if `veto` objects
    to the solution that spares it.
    """
    sparing = _Sparing(gang, victims, dict(gang.layout), steps, veto)
    gang.clear()
    # Once a victim in another queue is spared, one that only improved the preemptor's position may be needless too.
    while sparing.spares_any():
        pass
    if steps and gang.ties:
        # The nodes were chosen for their victims. The same victims may leave room in fewer domains.
        with suppress(OutOfSteps):
            fit(gang, steps)
    return _solution(gang, victims) if gang.layout or gang.follow(sparing.layout) else None


def _solution(gang: Gang, victims: Victims) -> Solution:
    plan = replace(gang.plan, victims=tuple(each.id for each in victims.chosen if each.is_workload))
    pods = tuple(each.id for each in victims.chosen if not each.is_workload)
    return gang.solution()._replace(plan=plan, victims=pods or None)


def awaiting_evictions(ledger: Ledger, workload: PendingWorkload, found: Solution | None) -> Solution | None:
    """Adds to the victims any workloads that are leaving anyway, and whose quota the plan needs."""
    if not (found and found.plan):
        return None
    return found._replace(plan=ledger.with_evictions_awaited(workload, found.plan))


class _Sparing:
    def __init__(self, gang: Gang, victims: Victims, layout: Layout, steps: Steps | None, veto: Veto | None) -> None:
        self._gang = gang
        self._veto = veto
        self._placer = gang.placer
        self._victims = victims
        self._steps = steps
        self._groups: Groups | None = None
        self._only_resources = self._is_local() and not any(shape.ports for shape in gang.shapes)
        self._has_devices = any(map(gang.placer.cluster.wants_devices, gang.shapes))
        self.layout = layout
        self._positions = _by_node(layout)

    def spares_any(self) -> bool:
        victims, before, needed = self._victims, len(self._victims.chosen), set[Hashable]()
        for victim in sorted(victims.chosen, key=attrgetter("harm"), reverse=True):
            if (look := self._look(victim)) not in needed and not self._spare(victim):
                needed.add(look)
        return len(victims.chosen) < before

    def _spare(self, victim: Victim) -> bool:
        """The tests go from the quickest to the slowest."""
        victims, quota = self._victims, self._victims.quota
        if victim.charged:
            quota.discard(victim.charged)
        if quota.has_quota():
            victims.restore(victim)
            layout = self.layout if self._holds_beside(victim) else self._other_layout()
            if layout is not None and quota.permitted() and not self._is_vetoed(layout):
                if layout is not self.layout:
                    self.layout, self._positions = layout, _by_node(layout)
                return True
            victims.lift(victim)
        if victim.charged:
            quota.add(victim.charged)
        return False

    def _is_vetoed(self, layout: Layout) -> bool:
        if self._veto is None:
            return False
        with self._gang as gang:
            return not gang.follow(layout) or bool(self._veto(_solution(gang, self._victims)))

    def _holds_beside(self, victim: Victim) -> bool:
        """Whether the layout still works, now that the victim is back."""
        beside = {position: node for node in victim.nodes for position in self._positions.get(node, ())}
        with self._gang as gang:
            placer = self._placer
            if not gang.follow(beside, fits=placer.fits if self._has_devices and self._is_local() else placer.has_room):
                return False
        if self._is_local():
            return True
        with self._gang as gang:
            return gang.follow(self.layout)

    def _other_layout(self) -> Layout | None:
        if self._steps and self._steps.left > 0:
            self._groups = self._groups or Groups(self._gang)
            with suppress(OutOfSteps), self._gang as gang:
                if could_fit(gang, self._groups):
                    self._steps.spend(len(gang.pods))
                    return dict(gang.layout) if fit(gang, self._steps, self._groups) else None
        return None

    def _is_local(self) -> bool:
        """Whether the gang's filters read nothing but a pod's own node."""
        programs = map(self._placer.program, self._gang.shapes)
        return all(program.filters == program.local_filters and program.lasts for program in programs)

    def _look(self, victim: Victim) -> Hashable:
        """The same for victims of which one can be spared only if any of them can."""
        if self._victims.quota.shortage or self._veto or self._has_devices:
            return victim
        if not self._only_resources or any(each.shape.peer_terms for each in victim.occupants.values()):
            return victim
        pods = ((each.node, *each.shape.requests.items()) for each in victim.occupants.values())
        return victim.charged and likeness(victim.charged), *pods


def _by_node(layout: Layout) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, node in layout.items():
        positions.setdefault(node, []).append(position)
    return positions
