"""Rebuilds the admissions that a lost log had made ProvisioningRequests for, so that they keep those requests."""

from msgspec.structs import replace

from moorage.binder.transaction import Transaction
from moorage.events.admissions import Admission, Slots
from moorage.events.provisioning import Requested
from moorage.kinds.workload import Workload
from moorage.quota.admissions import admission_of
from moorage.quota.grants import grants
from moorage.quota.ledger import Ledger
from moorage.quota.provisioning import with_requests
from moorage.state.fold import State
from moorage.state.lifecycle import Phase, phase_of

# No attempt's number comes near this.
_LARGEST_ATTEMPT = 2**31


def adopt_requests(state: State, ledger: Ledger, txn: Transaction, now: float) -> bool:
    """Returns whether there is anything to commit. Call it when running work has been adopted.

    A tenant may be able to write such a request. So it gets only a plan that its queue offers, from quota that is free.
    """
    changed: list[str] = []
    for fact in sorted(state.requested.values(), key=lambda each: (each.purpose.at, each.id)):
        id, workload = fact.purpose.workload, state.workloads.get(fact.purpose.workload)
        if id in changed or not (workload and _is_current(state, workload, fact)):
            continue
        known, pending, plan = workload.admission, state.pending.get(id), fact.purpose.plan
        if known and phase_of(known) is Phase.REQUESTING and fact.purpose.attempt > known.attempt:
            # The log was rolled back to an earlier request. The workload is pending in the next step, and adopted then.
            txn.delete(Admission, id)
            changed.append(id)
        elif pending and plan and not plan.victims and ledger.allows(pending, plan):
            slots = (Slots(each.shape, ()) for each in pending.pod_sets)
            rebuilt = admission_of(state, pending, plan.cluster_queue, grants(state, pending, plan), slots, now)
            rebuilt = replace(rebuilt, attempt=fact.purpose.attempt, at=fact.purpose.at, adopted=True)
            if fact.object.name in (rebuilt := with_requests(state, rebuilt)).requests:
                txn.put(replace(rebuilt, preemptions=pending.preemptions))
                ledger.assume(pending, plan)
                changed.append(id)
    for id in changed:
        ledger.forget(id)
    return bool(changed)


def _is_current(state: State, workload: Workload, fact: Requested) -> bool:
    """False for the request of an attempt that has ended, or of an earlier run of a pod group."""
    attempt = state.attempts.get(workload.id)
    if fact.deleting or not (attempt.number if attempt else 0) <= fact.purpose.attempt < _LARGEST_ATTEMPT:
        return False
    return any(each.ref.uid in fact.owners and not each.finished for each in workload.objects)
