"""Why a workload waits, before quota and nodes are even looked at. The binder and `explain` both ask here."""

import re
from typing import NamedTuple

from moorage.events.admissions import Admission
from moorage.kinds.pod_group import GROUP_PREFIX
from moorage.kinds.pods import needs_node
from moorage.kinds.workload import Workload
from moorage.model.meta import qualified
from moorage.model.names import ON_HOLD
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting, is_reservation

BACKING_OFF = "it is backing off before it is tried again"
OTHERS = "others"
SPARE = "it is a spare member: its workload was admitted for fewer pods"
_RESERVED = re.compile(r"ClusterQueue (\S+) has reserved quota for ([^;]+); it waits for ")
_SHARE = re.compile(r"\b(\d{1,9}) pods?(?: on flavor ([^\s,]+))?")


class Obstacle(NamedTuple):
    message: str
    # False for what soon passes or is plain to see. The binder then keeps the object's last message, which says more.
    worth_writing: bool = True


class Reservation(NamedTuple):
    cluster_queue: str
    # For each pod set, its pod count and its flavors.
    shares: list[tuple[int, list[str]]]


def obstacle(state: State, id: str) -> Obstacle | None:
    """None if the workload has started, or if only quota and nodes can be in its way.

    The message is written on a tenant's objects, so it names no other workload.
    """
    if pending := state.pending.get(id):
        if pending.backing_off:
            if failure := state.attempts[id].request_failure:
                return Obstacle(f"{failure}; {BACKING_OFF}")
            # The last message must not go on saying that it has a reservation.
            workload = state.workloads.get(id)
            return Obstacle(BACKING_OFF, bool(workload and read_reservation(last_written(workload))))
        # A workload that a ResourceQuota or its LocalQueue's budget stops is passed over, and its refusal says why.
        is_behind = state.queues.blocks(pending) and not state.queues.lanes.is_stopped(pending)
        return Obstacle(behind(OTHERS, pending.cluster_queue)) if is_behind else None
    workload = state.workloads[id]
    if workload.admission:
        waits = is_reservation(workload.admission) and not is_evicting(workload.admission)
        return Obstacle(_reserved(workload.admission)) if waits else None
    if workload.kind.is_on_hold(workload):
        # If Moorage itself put the workload on hold, the message that it wrote then also says why.
        written = workload.kind.message(workload.object)
        return Obstacle(written if written.endswith(ON_HOLD) else ON_HOLD)
    return Obstacle(workload.kind.why_not_asking(workload), worth_writing=False)


def behind(ahead: str, cluster_queue: str) -> str:
    return f"it is behind {ahead} in the StrictFIFO ClusterQueue {cluster_queue}"


def last_written(workload: Workload) -> str:
    """Why the workload waits, as Moorage last wrote on its controller or on its first pod that has no node."""
    kind = workload.kind
    items = [workload.controller] if workload.controller else kind.by_rank(filter(needs_node, workload.pods.values()))
    return next(filter(None, map(kind.message, items)), "")


def _reserved(admission: Admission) -> str:
    """A reservation has no stamp, since its workload has not started. Without the log this is the only record of it."""
    shares = []
    for grant in admission.grants:
        flavors = "+".join(dict.fromkeys(grant.flavors.values()))
        shares.append(f"{grant.count} pod{'s' * (grant.count != 1)}{flavors and f' on flavor {flavors}'}")
    reserved = f"ClusterQueue {admission.cluster_queue} has reserved quota for {', '.join(shares)}"
    return f"{reserved}; it waits for {admission.waits_for_request or 'the work that it preempted to leave'}"


def read_reservation(message: str) -> Reservation | None:
    """What `_reserved` wrote. It is for showing only: a tenant can write the same, so no decision may rest on it."""
    if not (found := _RESERVED.match(message)):
        return None
    shares = _SHARE.findall(found[2])
    return Reservation(found[1], [(int(count), flavors.split("+") if flavors else []) for count, flavors in shares])


def name_of(state: State, id: str) -> str:
    """NAMESPACE/NAME of a workload or a pod."""
    item = state.object(id)
    return qualified(item.shape.namespace, item.name) if item else id.removeprefix(GROUP_PREFIX)
