"""Decides whether a workload that found no node is refused, and says why."""

from enum import Enum

from moorage.events.decisions import MAX_MESSAGE, Help, Refusal
from moorage.events.shape import Shape
from moorage.events.work import Request
from moorage.model.selectors import Selector
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.placer import Placer
from moorage.placement.preemption import Preemption
from moorage.quota.flavors import flavored
from moorage.quota.plans import by_flavor


class Hope(Enum):
    FITS = "only unanswered work is in its way"
    PREEMPTS = "it would fit without some pods of lower priority"


def judge(placer: Placer, shape: Shape, request: Request) -> Refusal | Hope:
    """Call it with every assumption lifted: a refusal rests on the log alone."""
    state = placer.cluster.state
    if reason := placer.unsupported(shape):
        return Refusal(id=shape.digest, judged_at=state.offset, reason="Unsupported", message=reason)
    plans = request.options
    shapes = [flavored(state, shape, plan) for plan in plans]
    if any(placer.offer(each) for each in shapes):
        return Hope.FITS

    messages = []
    helped_by: set[Help] = {"quota"} if shape.local_queue else set()
    watches: list[Selector] = []
    needs: tuple[tuple[str, int], ...] = ()
    for plan, each in zip(plans, shapes, strict=True):
        diagnosis = Diagnosis(placer, each)
        preemption = Preemption(placer, each, diagnosis, state.evictions)
        if preemption.possible():
            return Hope.PREEMPTS
        messages.append((plan.name, diagnosis.message) if plan else ("", diagnosis.message + preemption.message))
        helped_by |= diagnosis.helped_by | preemption.helped_by
        watches += diagnosis.watches + preemption.watches
        needs = diagnosis.needs

    filters = placer.program(shape).profile.filters if plans else ()
    return Refusal(
        id=shape.digest,
        # Quota was judged before nodes were.
        judged_at=request.offset if shape.local_queue else state.offset,
        # Quota is not taken unless nodes fit, so a queued pod never asks an autoscaler for them.
        reason="WaitingForQuota" if shape.local_queue else "Unschedulable",
        message=by_flavor((*messages, *request.passed_over))[:MAX_MESSAGE],
        helped_by=tuple(sorted(helped_by)),
        needs=needs,
        selective=bool(needs) and "NodeAffinity" in filters and "TaintToleration" in filters,
        watches=tuple(dict.fromkeys(watches)),
        cluster_queue=state.cluster_queue_of(shape),
    )
