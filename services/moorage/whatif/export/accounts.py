"""What queues had spent and used when the period began, as the status of a ClusterQueue holds it."""

from collections.abc import Iterable

from moorage.events import audit
from moorage.events.accounts import Account, Consumed, Held, Spent, consumer, copy_text
from moorage.model.budgets import Budget
from moorage.model.meta import Json, qualified


def status_of(used: Iterable[audit.Spending | audit.Consumption]) -> Json:
    """The part of a ClusterQueue's manifest from which a simulation takes them up, as a binder does after a loss."""
    rows = [_account(each) if isinstance(each, audit.Spending) else _consumed(each) for each in used]
    return {"status": {"accounts": copy_text(rows)}} if rows else {}


def _account(data: audit.Spending) -> Account:
    """A LocalQueue's budgets are given too, since its manifest lacks those that it has kept from an earlier one."""
    budgets = tuple(
        Budget(each.period, each.resource, each.size, each.flavor)
        if each.resource
        else Budget(each.period, cost=each.size)
        for each in (data.budgets if data.namespace else ())
    )
    return Account(
        id=qualified(data.namespace, data.name),
        at=audit.milliseconds(data.as_of),
        held=tuple(Held(each.flavor, each.resource, each.amount, each.price) for each in data.held),
        until=None,
        spent={each.period: Spent(audit.milliseconds(each.since), each.used, each.cost) for each in data.periods},
        budgets=budgets,
        cluster_queue=data.cluster_queue if budgets else "",
    )


def _consumed(data: audit.Consumption) -> Consumed:
    id = consumer(data.cluster_queue, data.label or qualified(data.namespace, data.name))
    return Consumed(id=id, at=audit.milliseconds(data.as_of), used=data.decayed_usage, held=data.held)
