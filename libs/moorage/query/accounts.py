"""Budgets and decayed usage, for `explain`, `get queues` and `simulate`. Users' scripts read these structs as JSON."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Generic, TypeVar

import msgspec

from moorage.model.budgets import BudgetStatus, Period
from moorage.model.meta import Struct
from moorage.model.quantity import amount, parse_quantity
from moorage.quota.budgets.balances import Balances
from moorage.quota.budgets.reports import budget_reports
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.decay import decayed_usage, label_group

When = TypeVar("When", datetime, float)


class BudgetReport(msgspec.Struct, Generic[When], frozen=True, rename="camel"):
    # The name of a ClusterQueue, or NAMESPACE/NAME of a LocalQueue.
    queue: str
    period: Period
    # Both are empty for a budget of cost. The amounts are then money, and otherwise hours.
    resource: str
    flavor: str
    size: float
    spent: float
    committed: float
    # In a simulation it is in seconds from the start.
    renews_at: When
    message: str


class UsageReport(Struct, frozen=True):
    # NAMESPACE/NAME of a LocalQueue, or LABEL=VALUE.
    of: str
    # By resource, in cores, bytes or units.
    decayed_usage: dict[str, float]


def budgets_of(
    balances: Balances, queues: Iterable[str], when: Callable[[datetime], When]
) -> tuple[BudgetReport[When], ...]:
    return tuple(budget_report(id, each, when) for id in queues for each in budget_reports(balances, id))


def budget_report(queue: str, status: BudgetStatus, when: Callable[[datetime], When]) -> BudgetReport[When]:
    return BudgetReport(
        queue,
        status.period,
        status.resource,
        status.flavor,
        size=float(parse_quantity(status.hours or status.cost or 0)),
        spent=float(parse_quantity(status.spent)),
        committed=float(parse_quantity(status.committed)),
        renews_at=when(status.renews_at),
        message=status.message,
    )


def budgeted_queues(state: State) -> dict[str, list[str]]:
    """By ClusterQueue, the ids of those of its LocalQueues that have budgets."""
    within: dict[str, list[str]] = {}
    for local in filter(None, map(state.local_queues.get, sorted(state.queue_budgets))):
        within.setdefault(local.spec.cluster_queue, []).append(local.id)
    return within


def as_date(time: datetime) -> datetime:
    return time


def usage_within(state: State, cluster_queue: str) -> tuple[UsageReport, ...]:
    groups = (id.partition("|")[2] for id in sorted(state.policy_inputs.consumers.members(cluster_queue)))
    return tuple(_usage(state, cluster_queue, each) for each in groups)


def usage_behind(state: State, workload: PendingWorkload) -> tuple[UsageReport, ...]:
    """The usage that has a say in the workload's position in its queue."""
    chosen, groups = state.policies.chosen.get(workload.cluster_queue), []
    if chosen and chosen.orders_local_queues:
        groups.append(workload.local_queue_id)
    if chosen and chosen.shared_label:
        groups.append(label_group(chosen.shared_label, workload.labels))
    return tuple(_usage(state, workload.cluster_queue, each) for each in groups)


def _usage(state: State, cluster_queue: str, group: str) -> UsageReport:
    usage = decayed_usage(state, cluster_queue, group)
    return UsageReport(group, {name: round(used / amount(name, 1), 6) for name, used in usage.items()})
