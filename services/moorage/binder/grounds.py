"""What an admission records for history's sake."""

from typing import Literal

from moorage.events.admissions import Grant, usage_of
from moorage.events.work import Plan
from moorage.model.quantity import Amounts
from moorage.quota.ledger import Ledger
from moorage.state.assembly import GROUP_PREFIX
from moorage.state.fold import State


def kind_of(state: State, workload: str) -> Literal["Job", "PodGroup", "Pod"]:
    if workload in state.jobs:
        return "Job"
    return "PodGroup" if workload.startswith(GROUP_PREFIX) else "Pod"


def borrowed(state: State, ledger: Ledger, plan: Plan, grants: tuple[Grant, ...]) -> dict[str, Amounts]:
    """How much of `grants` lies beyond the queue's nominal quota once the plan's victims have gone."""
    victims = filter(None, map(state.admissions.get, dict.fromkeys(plan.victims)))
    freed = usage_of(grant for each in victims if each.cluster_queue == plan.cluster_queue for grant in each.grants)
    pools = ledger.queue(plan.cluster_queue).pools
    beyond: dict[str, Amounts] = {}
    for (flavor, resource), amount in usage_of(grants).items():
        pool = pools[flavor, resource]
        if (excess := min(pool.used - freed[flavor, resource] + amount - pool.quota, amount)) > 0:
            beyond.setdefault(flavor, {})[resource] = excess
    return beyond
