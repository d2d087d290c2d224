"""The budgets that are in force for a queue, and how long admitted work may go on spending them."""

from math import ceil, inf
from typing import NamedTuple

from moorage.events.accounts import milliseconds
from moorage.events.admissions import Admission
from moorage.kinds.workload import Workload
from moorage.model.budgets import Budget
from moorage.model.meta import qualified
from moorage.state.facts import Facts
from moorage.state.lifecycle import is_reservation
from moorage.state.limits import DEADLINE_SLACK, runs_for
from moorage.state.pending_workload import Applied


class Limit(NamedTuple):
    """In milliseconds: what an admission may run for, and when that ends. Either may be infinite."""

    length: float
    end: float


def stated_or_inherited(facts: Facts, id: str) -> tuple[Budget, ...]:
    """A LocalQueue that is made again and says nothing of budgets has those of the last one with its name."""
    if "/" not in id:
        return queue.spec.budgets if (queue := facts.cluster_queues.get(id)) else ()
    local, account = facts.local_queues.get(id), facts.accounts.get(id)
    if local and local.spec.budgets is not None:
        return local.spec.budgets
    return account.budgets if account and not (local and local.object.uid == account.stated_by) else ()


def applied_to(facts: Facts, cluster_queue: str, local_queue: str) -> tuple[Applied, ...]:
    """The LocalQueue's come first."""
    budgets = facts.queue_budgets
    queues = local_queue, cluster_queue
    return tuple(Applied(id, each) for id in queues for each in dict.fromkeys(budgets.get(id, ()))) if budgets else ()


def queues_of(admission: Admission) -> tuple[str, str]:
    """The ids of its ClusterQueue and its LocalQueue."""
    return admission.cluster_queue, qualified(admission.namespace, admission.local_queue)


def limit_of(facts: Facts, workload: Workload, admission: Admission) -> Limit:
    """A reservation's end is not known yet, so it is given as 0."""
    evicted, waits = admission.evicted, is_reservation(admission)
    if not (workload.controller or workload.pods) or (evicted and waits):
        return Limit(0, 0)
    ran = facts.ran_seconds(workload.id)
    # At an eviction this run is added to the earlier ones.
    earlier = max(ran - (evicted.at - admission.at), 0.0) if evicted else ran
    length = in_milliseconds(runs_for(workload, admission.default_seconds, earlier))
    return Limit(length, 0 if waits else milliseconds(admission.at) + length)


def seconds_paid_for(facts: Facts, workload: Workload, default: int) -> int:
    """A limit that holds work to what its budgets covered, even if its deadline is raised or its Job is deleted."""
    ran = facts.ran_seconds(workload.id)
    if (left := runs_for(workload, default, ran)) == inf:
        return 0
    summed = workload.object.terms.max_seconds or default
    return min(filter(None, (summed, ceil(ran + left) + DEADLINE_SLACK)))


def in_milliseconds(seconds: float) -> float:
    return seconds if seconds == inf else milliseconds(seconds)
