"""Why a workload waits, before quota and nodes are even looked at. The binder and `explain` both ask here."""

from typing import NamedTuple

from moorage.kinds.pod_group import GROUP_PREFIX
from moorage.model.meta import qualified
from moorage.model.names import ON_HOLD
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, phase_of


class Obstacle(NamedTuple):
    message: str
    # False for what soon passes or is plain to see. The binder then keeps the object's last message, which says more.
    worth_writing: bool = True


def obstacle(state: State, id: str, *, names_others: bool = False) -> Obstacle | None:
    """None if the workload has started, or if only quota and nodes can be in its way.

    With `names_others` the message may name another workload. That would change with every admission, so it does not
    suit a message that is written to Kubernetes.
    """
    if pending := state.pending.get(id):
        if pending.backing_off:
            return Obstacle("it is backing off before it is tried again", worth_writing=False)
        if not state.queues.blocks(pending):
            return None
        ahead = name_of(state, state.queues.strict_head(pending.cluster_queue)) if names_others else "others"
        return Obstacle(f"it is behind {ahead} in the StrictFIFO ClusterQueue {pending.cluster_queue}")
    workload = state.workloads[id]
    if workload.admission:
        reserved = phase_of(workload.admission) is Phase.RESERVED
        return Obstacle("it is admitted, and waits for the work that it preempted to leave") if reserved else None
    if workload.kind.is_on_hold(workload):
        # If Moorage itself put the workload on hold, the message that it wrote then also says why.
        written = workload.kind.message(workload.object)
        return Obstacle(written if written.endswith(ON_HOLD) else ON_HOLD)
    return Obstacle(workload.kind.why_not_asking(workload), worth_writing=False)


def name_of(state: State, id: str) -> str:
    """NAMESPACE/NAME of a workload or a pod."""
    item = state.object(id)
    return qualified(item.shape.namespace, item.name) if item else id.removeprefix(GROUP_PREFIX)
