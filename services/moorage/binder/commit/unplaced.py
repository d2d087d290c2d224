"""Checks a scorer's nodes for admitted pods that did not fit their slots, and moves the slots to those nodes."""

from collections import Counter

from msgspec.structs import replace

from moorage.binder.lifecycle.slots import commit_placements, with_slots
from moorage.binder.transaction import Transaction
from moorage.events.admissions import Admission
from moorage.events.work import Proposal
from moorage.placement.placer import Placer
from moorage.quota.grants import flavored
from moorage.solver.unplaced import AdmittedGang
from moorage.state.lifecycle import phase_of, with_pods_placed
from moorage.state.pending_workload import PendingWorkload
from moorage.state.slot_holders import holders, pods_on_nodes


def accept_unplaced(placer: Placer, txn: Transaction, entry: PendingWorkload, proposal: Proposal, now: float) -> bool:
    cluster = placer.cluster
    logged, admission = cluster.state.admissions[entry.admitted], txn.get(Admission, entry.admitted)
    # The admission may have been evicted or shrunk earlier in this step, or some of these pods given their slots.
    if not (admission and _slotted(admission) == _slotted(logged)):
        return False
    with AdmittedGang(placer, entry, admission) as gang:
        if (layout := gang.layout_of(proposal.nodes, proposal.order)) is None:
            return False
        with cluster.without(gang.slots):
            for position, node in layout.items():
                supported = not placer.unsupported(gang.pods[position].flavored)
                if not (node and supported and gang.follow({position: node}, proposal.spares)) and gang.all_or_none:
                    return False
        if not gang.layout:
            return False
        for slot in gang.slots:
            txn.lift(slot)
        placed = gang.hand_over()
    commit_placements(txn, {uid: placed[uid] for uid in gang.uids if uid in placed}, now)
    left = () if gang.all_or_none else tuple(uid for uid in admission.unplaced if uid not in placed)
    txn.put(replace(_with_moved_slots(gang, with_pods_placed(admission)), unplaced=left))
    return True


def _slotted(admission: Admission) -> object:
    return admission.grants, admission.slots, phase_of(admission), admission.unplaced


def _with_moved_slots(gang: AdmittedGang, admission: Admission) -> Admission:
    """Each pod gets a slot on its node. A lifted slot is put back if a pod is still to come and would still fit it."""
    placer, cluster = gang.placer, gang.placer.cluster
    on_nodes = pods_on_nodes(cluster.occupants, cluster.state.workloads[admission.id])
    for index, (grant, slots) in enumerate(zip(admission.grants, admission.slots, strict=True)):
        if grant not in gang.grants:
            continue
        pods = holders(cluster.state, admission, on_nodes.get(grant.pod_set_name, []))
        # If there are too many, those that are being deleted have just been replaced.
        nodes = [node for _, node in sorted((pod.shape.terminating, cluster.occupants[pod.id].node) for pod in pods)]
        shape, vacant = flavored(slots.shape, grant), Counter(slots.nodes) - Counter(nodes)
        for id, group in gang.slots.items():
            wanted = group.pod_set_name == grant.pod_set_name and vacant[group.node] > 0 and len(nodes) < grant.count
            if wanted and not placer.unsupported(shape) and placer.fits(shape, group.node):
                cluster.restore(id)
                vacant[group.node] -= 1
                nodes.append(group.node)
        admission = with_slots(admission, index, nodes[: grant.count])
    return admission
