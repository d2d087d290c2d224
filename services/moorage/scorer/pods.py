"""Room for a pod in no queue."""

from collections.abc import Container

from moorage.events.decisions import MAX_MESSAGE, Refusal
from moorage.events.work import Request
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.placement.preemption import Preemption
from moorage.scorer.answers import Found, Hope
from moorage.state.workloads import Workload


def place(placer: Placer, workload: Workload, request: Request) -> Found | None:
    shape, nominated = workload.shape, placer.cluster.state.pods[workload.id].nominated_node
    # The room that a preemption made for it comes first, unscored.
    nodes = [nominated] if nominated and placer.fits(shape, nominated) else placer.offer_with_spares(shape)
    return Found(tuple(nodes), {workload.id: placer.seat(shape, nodes[0])}) if nodes else None


def preempt(placer: Placer, workload: Workload, request: Request, doomed: Container[str]) -> Found | None:
    shape, nominated = workload.shape, placer.cluster.state.pods[workload.id].nominated_node
    diagnosis = Diagnosis(placer, shape)
    if not (found := Preemption(placer, shape, diagnosis, doomed).best(nominated)):
        return None
    seats, victims = {workload.id: placer.seat(shape, found.node)}, tuple(victim.id for victim in found.victims)
    return Found((found.node,), seats, victims=victims, message=diagnosis.message[:MAX_MESSAGE])


def judge(placer: Placer, workload: Workload, request: Request) -> Refusal | Hope:
    shape, state = workload.shape, placer.cluster.state
    if placer.offer(shape):
        return Hope.FITS
    diagnosis = Diagnosis(placer, shape)
    preemption = Preemption(placer, shape, diagnosis, state.evictions)
    if preemption.possible():
        return Hope.PREEMPTS
    filters, needs = placer.program(shape).profile.filters, diagnosis.needs
    return Refusal(
        id=workload.digest,
        judged_at=state.offset,
        reason="Unschedulable",
        message=(diagnosis.message + preemption.message)[:MAX_MESSAGE],
        helped_by=tuple(sorted(diagnosis.helped_by | preemption.helped_by)),
        needs=needs,
        selective=bool(needs) and "NodeAffinity" in filters and "TaintToleration" in filters,
        watches=tuple(dict.fromkeys(diagnosis.watches + preemption.watches)),
        keys=diagnosis.keys,
    )
