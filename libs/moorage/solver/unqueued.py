"""Finds a node for a pod in no queue."""

from moorage.events.decisions import MAX_MESSAGE, Refusal
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.placement.preemption import Preemption, occupant_after
from moorage.solver.solution import Solution
from moorage.state.pending_workload import PendingWorkload


def place(placer: Placer, workload: PendingWorkload) -> Solution | None:
    shape, nominated = workload.shape, placer.cluster.state.pods[workload.id].nominated_node
    # As in kube-scheduler, the node that an earlier preemption nominated is tried first, without scoring.
    nodes = [nominated] if nominated and placer.fits(shape, nominated) else placer.best_nodes_with_spares(shape)
    return Solution(tuple(nodes), {workload.id: placer.occupant(shape, nodes[0])}) if nodes else None


def preempt(placer: Placer, workload: PendingWorkload) -> Solution | None:
    shape, nominated = workload.shape, placer.cluster.state.pods[workload.id].nominated_node
    diagnosis = Diagnosis(placer, shape)
    if not (found := Preemption(placer, shape, diagnosis).best(nominated)):
        return None
    victims = tuple(victim.id for victim in found.victims)
    leaving = (id for id in placer.cluster.node_occupants.members(found.node) if id in placer.cluster.leaving)
    occupants = {workload.id: occupant_after(placer, shape, found.node, (*victims, *leaving))}
    return Solution((found.node,), occupants, victims=victims, message=diagnosis.message[:MAX_MESSAGE])


def solve(placer: Placer, workload: PendingWorkload) -> Solution | None:
    return place(placer, workload) or preempt(placer, workload)


def refusal(placer: Placer, workload: PendingWorkload) -> Refusal | None:
    """For a pod that fits on no node. None if it could preempt."""
    shape, state = workload.shape, placer.cluster.state
    diagnosis = Diagnosis(placer, shape)
    preemption = Preemption(placer, shape, diagnosis)
    if preemption.possible():
        return None
    filters, needs = placer.program(shape).profile.filters, diagnosis.needs
    return Refusal(
        id=workload.class_key,
        judged_at=state.offset,
        reason="Unschedulable",
        message=(diagnosis.message + preemption.message)[:MAX_MESSAGE],
        helped_by=tuple(sorted(diagnosis.helped_by | preemption.helped_by)),
        needs=needs,
        selective=bool(needs) and "NodeAffinity" in filters and "TaintToleration" in filters,
        watches=tuple(dict.fromkeys(diagnosis.watches + preemption.watches)),
        keys=diagnosis.keys,
        counted=diagnosis.counted,
    )
