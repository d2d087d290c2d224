"""What `moorage explain` shows for one pod: each node's verdict and scores, and whom the pod would preempt."""

from collections.abc import Iterable, Iterator
from itertools import compress
from operator import attrgetter

from msgspec.structs import replace

from moorage.events.shape import Shape
from moorage.model.meta import Struct, qualified
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.placement.preemption import Preemption


class ChosenDevice(Struct, frozen=True):
    request: str
    driver: str
    pool: str
    device: str


class NodeVerdict(Struct, frozen=True):
    name: str
    feasible: bool
    reasons: list[str]
    # Weighted points, by plugin. As in kube-scheduler, nothing is scored if only one node is feasible.
    scores: dict[str, int]
    total: int
    # If it lacks devices, each request that fails there and why. If it is feasible, the devices that the pod would get.
    details: tuple[str, ...] = ()
    devices: tuple[ChosenDevice, ...] = ()


class Victims(Struct, frozen=True):
    node: str
    victims: list[str]


class Fit(Struct, frozen=True):
    """What the verdicts on all nodes come to, for a pod that fits some."""

    feasible: int
    nodes: int
    best: str
    # How many others have the same total as the best.
    ties: int


class Explanation(Struct, frozen=True):
    # Why the pod fits nowhere. Empty if a node fits.
    message: str
    preemption: Victims | None
    # The feasible nodes, best first, and then the refused ones.
    nodes: list[NodeVerdict]
    # One message for each score policy that failed, and so gave no points, and for each contested pool of devices.
    warnings: tuple[str, ...] = ()
    fit: Fit | None = None


def explain(placer: Placer, shape: Shape, nominated: str = "", *, with_nodes: bool = True) -> Explanation:
    """Looks at every node, whatever the profile's sampling, and places nothing."""
    if reason := placer.unsupported(shape):
        return Explanation(reason, None, [])
    survey = _Survey(placer, shape)
    nodes, diagnosis = survey.verdicts() if with_nodes else [], survey.diagnosis
    if fit := survey.fit():
        return Explanation("", None, nodes, tuple(survey.warnings(fit.best)), fit)
    preemption = Preemption(placer, shape, diagnosis)
    if found := preemption.best(nominated):
        victims = [qualified(victim.shape.namespace, victim.name) for victim in found.victims]
        return Explanation(diagnosis.message, Victims(found.node, victims), nodes)
    return Explanation(diagnosis.message + preemption.message, None, nodes)


def verdicts(placer: Placer, shape: Shape) -> list[NodeVerdict]:
    """Only the `nodes` of an explanation."""
    return [] if placer.unsupported(shape) else _Survey(placer, shape).verdicts()


class _Survey:
    """One shape's filters and scores on every node. It keeps columns, since an object for each node costs far more."""

    def __init__(self, placer: Placer, shape: Shape) -> None:
        self._placer, self._shape = placer, shape
        self._program = program = placer.program(shape)
        self._table = placer.cluster.table
        self.diagnosis = Diagnosis(placer, shape)
        self._feasible = self.diagnosis.feasible
        # By plugin, the points of each feasible node, in the order of their rows.
        self._points: dict[str, Iterable[int]] = {}
        if len(self._feasible) > 1:
            (sweep := placer.sweep).narrow(program.filters)
            self._points = {name: sweep.points(*weighted).values() for name, weighted in program.scores.items()}

    def fit(self) -> Fit | None:
        if not self._feasible:
            return None
        totals = list(map(sum, self._points_by_node()))
        best = list(compress(self._feasible, map(max(totals).__eq__, totals)))
        return Fit(len(totals), len(self._table), min(map(self._table.names.__getitem__, best)), len(best) - 1)

    def warnings(self, best: str) -> Iterator[str]:
        program = self._program
        yield from (f"the score {name} failed ({e.error})" for name, e in program.policy_scores.items() if e.error)
        if program.demand:
            contested = self._placer.cluster.devices.contested()
            for driver, pool in dict.fromkeys((each.driver, each.pool) for each in self._devices(best)):
                if (driver, pool) in contested:
                    yield f"another scheduler allocates from the pool {pool} of {driver} too"

    def verdicts(self) -> list[NodeVerdict]:
        names, diagnosis, has_devices = self._table.names, self.diagnosis, bool(self._program.demand)
        feasible = [
            NodeVerdict(names[row], True, [], dict(zip(self._points, points, strict=True)), sum(points))
            for row, points in zip(self._feasible, self._points_by_node(), strict=True)
        ]
        if has_devices:
            feasible = [replace(each, devices=self._devices(each.name)) for each in feasible]
        feasible.sort(key=attrgetter("name"))
        feasible.sort(key=attrgetter("total"), reverse=True)
        refused = (
            NodeVerdict(names[row], False, reasons, {}, 0, tuple(diagnosis.details(row)) if has_devices else ())
            for row, reasons in diagnosis.reasons().items()
        )
        return feasible + sorted(refused, key=attrgetter("name"))

    def _points_by_node(self) -> Iterable[tuple[int, ...]]:
        return zip(*self._points.values(), strict=True) if self._points else [()] * len(self._feasible)

    def _devices(self, node: str) -> tuple[ChosenDevice, ...]:
        chosen = (each for choice in self._placer.occupant(self._shape, node).devices for each in choice.devices)
        return tuple(ChosenDevice(each.request, *each.id) for each in chosen)
