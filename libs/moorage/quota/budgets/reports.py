"""A queue's budgets as its status, the metrics, `get queues` and `simulate` show them."""

from fractions import Fraction

from moorage.events.audit import from_milliseconds
from moorage.model.budgets import Budget, BudgetStatus
from moorage.quota.budgets.balances import Balances
from moorage.state.facts import Facts
from moorage.state.pending_workload import Applied


def budget_reports(balances: Balances, queue: str) -> list[BudgetStatus]:
    """`queue` is the id of a ClusterQueue or a LocalQueue. They are in the order of its spec."""
    state = balances.state
    return [
        BudgetStatus(
            period=budget.period,
            resource=budget.resource,
            flavor=budget.flavor,
            hours=figure(budget.size) if budget.resource else None,
            cost=None if budget.resource else figure(budget.size),
            spent=figure(balances.spent(applied)),
            committed=figure(balances.committed(applied)),
            renews_at=from_milliseconds(balances.renews_at(applied)),
            message="; ".join(filter(None, (_inherited(state, queue), _of_no_effect(state, queue, budget)))),
        )
        for budget in state.queue_budgets.get(queue, ())
        for applied in (Applied(queue, budget),)
    ]


def figure(amount: Fraction) -> int | float:
    """Rounded as `moorage usage` rounds."""
    return int(amount) if amount.denominator == 1 else float(round(amount, 9))


def _inherited(facts: Facts, queue: str) -> str:
    local = facts.local_queues.get(queue)
    is_inherited = local and local.spec.budgets is None
    return "It is kept from an earlier LocalQueue of this name, until spec.budgets is set" if is_inherited else ""


def _of_no_effect(facts: Facts, queue: str, budget: Budget) -> str:
    name = local.spec.cluster_queue if (local := facts.local_queues.get(queue)) else queue
    if (known := facts.cluster_queues.get(name)) is None:
        return ""
    if budget.resource:
        fault = known.spec.why_uncounted(budget)
        return fault and f"It limits nothing, since ClusterQueue {name} {fault}"
    flavors = (facts.flavors.get(each.name) for group in known.spec.resource_groups for each in group.flavors)
    is_priced = any(each.spec.cost_per_hour for each in flavors if each)
    return "" if is_priced else f"It limits nothing, since no flavor of ClusterQueue {name} has a costPerHour"
