"""What `moorage explain` shows for one pod: each node's verdict and scores, and whom the pod would preempt."""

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


class Explanation(Struct, frozen=True):
    # Why the pod fits nowhere. Empty if a node fits.
    message: str
    preemption: Victims | None
    # The feasible nodes, best first, and then the refused ones.
    nodes: list[NodeVerdict]
    # One message for each score policy that failed, and so gave no points, and for each contested pool of devices.
    warnings: tuple[str, ...] = ()


def explain(placer: Placer, shape: Shape, nominated: str = "") -> Explanation:
    """Looks at every node, whatever the profile's sampling, and places nothing."""
    if reason := placer.unsupported(shape):
        return Explanation(reason, None, [])
    program, sweep, table = placer.program(shape), placer.sweep, placer.cluster.table
    diagnosis = Diagnosis(placer, shape)
    reasons = {row: diagnosis.reasons(row) for row in table.rows.values()}
    feasible = sum(not each for each in reasons.values())
    points = {}
    if feasible > 1:
        sweep.narrow(program.filters)
        points = {name: sweep.points(score, weight) for name, (score, weight) in program.scores.items()}
    nodes = []
    for row, refused in reasons.items():
        scores = {} if refused else {name: by_row[row] for name, by_row in points.items()}
        verdict = NodeVerdict(table.names[row], not refused, refused, scores, sum(scores.values()))
        if program.demand and refused:
            verdict = replace(verdict, details=tuple(diagnosis.details(row)))
        elif program.demand:
            chosen = (each for choice in placer.occupant(shape, verdict.name).devices for each in choice.devices)
            verdict = replace(verdict, devices=tuple(ChosenDevice(each.request, *each.id) for each in chosen))
        nodes.append(verdict)
    nodes.sort(key=lambda node: (not node.feasible, -node.total, node.name))
    if feasible:
        errors = ((name, each.error) for name, each in program.policy_scores.items() if each.error)
        warnings = [f"the score {name} failed ({error})" for name, error in errors]
        contested = placer.cluster.devices.contested() if program.demand else {}
        pools = dict.fromkeys((each.driver, each.pool) for each in nodes[0].devices)
        warnings += (f"another scheduler allocates from the pool {e[1]} of {e[0]} too" for e in pools if e in contested)
        return Explanation("", None, nodes, tuple(warnings))
    preemption = Preemption(placer, shape, diagnosis)
    if found := preemption.best(nominated):
        victims = [qualified(victim.shape.namespace, victim.name) for victim in found.victims]
        return Explanation(diagnosis.message, Victims(found.node, victims), nodes)
    return Explanation(diagnosis.message + preemption.message, None, nodes)
