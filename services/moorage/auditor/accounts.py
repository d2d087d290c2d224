"""What queues have spent, and their decayed usage, as events describe them."""

from msgspec.structs import asdict

from moorage.events import audit
from moorage.events.accounts import Account, Consumed
from moorage.model.budgets import bounds
from moorage.quota.budgets.reports import figure
from moorage.state.budgets.spending import spent
from moorage.state.fold import State


def spending_of(state: State, account: Account) -> audit.Spending:
    namespace, _, name = account.id.rpartition("/")
    local = state.local_queues.get(account.id)
    budgets = tuple(
        audit.BudgetUse(
            period=each.period,
            resource=each.resource,
            flavor=each.flavor,
            size=figure(each.size),
            spent=figure(spent(each, account, account.at)),
            renews_at=audit.from_milliseconds(bounds(each.period, account.at)[1]),
        )
        for each in state.queue_budgets.get(account.id, ())
    )
    periods = tuple(
        audit.PeriodUse(period=period, since=audit.from_milliseconds(each.since), used=each.used, cost=each.cost)
        for period, each in account.spent.items()
    )
    return audit.Spending(
        kind="LocalQueue" if namespace else "ClusterQueue",
        namespace=namespace,
        name=name,
        cluster_queue=(local.spec.cluster_queue if local else account.cluster_queue) if namespace else name,
        as_of=audit.from_milliseconds(account.at),
        budgets=budgets,
        periods=periods,
        held=tuple(audit.Share(**asdict(each)) for each in account.held),
    )


def consumption_of(consumed: Consumed) -> audit.Consumption:
    queue, _, group = consumed.id.partition("|")
    namespace, _, name = ("", "", queue) if "=" in group else group.partition("/")
    return audit.Consumption(
        kind="LocalQueue" if namespace else "ClusterQueue",
        namespace=namespace,
        name=name,
        cluster_queue=queue,
        as_of=audit.from_milliseconds(consumed.at),
        label="" if namespace else group,
        decayed_usage=consumed.used,
        held=consumed.held,
    )
