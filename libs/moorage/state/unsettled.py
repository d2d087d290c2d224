"""The SlotMap of a large running pod set, worked out only for the few nodes on which anything has changed.

Pods get ranks node by node. A node is *settled* if it has as many of the pod set's pods as slots, and none of them is
being deleted. All its slots are then taken, and which pod has which makes no difference elsewhere.
"""

from collections.abc import Callable

from moorage.events.admissions import Admission
from moorage.events.facts import Pod
from moorage.kinds.pods import is_leaving
from moorage.state.dropped_slots import has_only_dropped, is_large
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, phase_of
from moorage.state.ranks import Settled, SlotMap


def slot_map_of(state: State, admission: Admission, index: int, pod_of: Callable[[str], Pod | None]) -> SlotMap | None:
    """None if the whole pod set must be ranked. `pod_of` gives the pod with a uid, if it is one of those to rank.

    `admission` may differ from the log's by slots that it has dropped on unsettled nodes.
    """
    workload, grant, slots = state.workloads[admission.id], admission.grants[index], admission.slots[index]
    logged = workload.admission
    if not (is_large(slots) and logged and phase_of(logged) is Phase.RUNNING and index < len(logged.slots)):
        return None
    if not has_only_dropped(logged.slots[index], slots):
        return None
    leaving = filter(None, map(state.occupants.get, workload.pods.where(is_leaving)))
    unsettled = state.unsettled_slots(logged, index, (each.node for each in leaving))
    pods = [pod for node in unsettled for pod in map(pod_of, state.node_occupants.members(node)) if pod]
    settled = Settled(slots, unsettled)
    if settled.count + sum(not pod.shape.terminating for pod in pods) > grant.count:
        # Some pod that stays must go without a slot, and it may be on any node.
        return None
    slot_map = SlotMap(state, state.occupants, grant, slots, pods, settled)
    # A pod with no slot on its node is ranked by the topology domains of all the others.
    return None if grant.topology and slot_map.has_strays else slot_map
