"""Checks a scorer's nodes for admitted pods that did not fit their slots, and moves the slots to those nodes."""

from msgspec.structs import replace

from moorage.binder.lifecycle.slots import commit_pods, with_slots
from moorage.binder.transaction import Transaction
from moorage.events.admissions import Admission
from moorage.events.work import Proposal
from moorage.placement.placer import Placer
from moorage.quota.grants import flavored
from moorage.solver.admitted_gang import AdmittedGang
from moorage.solver.gang import Layout
from moorage.solver.slot_devices import with_held_devices
from moorage.state.lifecycle import phase_of, with_pods_placed
from moorage.state.pending_workload import PendingWorkload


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
                fits = node and supported and gang.follow({position: node}, proposal.spares)
                # The domain of one pod may have been chosen only because the others fitted it too.
                if not fits and (gang.all_or_none or (node and gang.tied)):
                    return False
        if not gang.has_placed_a_pod:
            return False
        for slot in gang.slots:
            txn.lift(slot)
        verified, placed = dict(gang.layout), set(gang.occupants)
        commit_pods(txn, gang, now)
    left = () if gang.all_or_none else tuple(uid for uid in admission.unplaced if uid not in placed)
    moved = _with_moved_slots(gang, with_pods_placed(admission), verified)
    txn.put(replace(with_held_devices(cluster, moved), unplaced=left))
    return True


def _slotted(admission: Admission) -> object:
    return admission.grants, admission.slots, phase_of(admission), admission.unplaced


def _with_moved_slots(gang: AdmittedGang, admission: Admission, layout: Layout) -> Admission:
    """Each pod gets a slot on its node. A lifted slot is put back if a pod is still to come and would still fit it.

    That is not so for pods that must share a domain, since the scorer has had the say on all their slots.
    """
    placer, cluster = gang.placer, gang.placer.cluster
    for index in sorted(gang.involved):
        grant, slot_map = admission.grants[index], gang.slot_maps[index]
        placed = {
            gang.pod_ranks[each].rank: node for each, node in layout.items() if gang.pod_ranks[each].pod_set == index
        }
        nodes, shape = (
            gang.late_slots(index) | slot_map.occupied | placed,
            flavored(admission.slots[index].shape, grant),
        )
        lifted: dict[str, list[str]] = {}
        for id, group in gang.slots.items():
            if group.pod_set_name == grant.pod_set_name:
                lifted.setdefault(group.node, []).append(id)
        for rank, node in slot_map.planned.items() if not (index in gang.tied or placer.unsupported(shape)) else ():
            if rank not in nodes and len(nodes) < grant.count and lifted.get(node) and placer.fits(shape, node):
                cluster.restore(lifted[node].pop())
                nodes[rank] = node
        # If there are too many, those that are being deleted have just been replaced.
        staying = (nodes.keys() - slot_map.leaving) | placed.keys()
        admission = with_slots(admission, index, slot_map.trimmed(nodes, staying, ()))
    return admission
