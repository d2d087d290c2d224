"""Each ClusterQueue's quota and usage, for `get queues`. Users' scripts read these structs as JSON."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from moorage.model.meta import Struct
from moorage.model.quantity import format_amount
from moorage.query.accounts import BudgetReport, UsageReport, as_date, budgets_of, queues_within, usage_within
from moorage.query.snapshot import Snapshot
from moorage.state.lifecycle import is_reservation


class QuotaReport(Struct, frozen=True):
    flavor: str
    resource: str
    quota: str
    # By the work that has started, and the part of that which is borrowed.
    usage: str
    borrowed: str
    # Promised to work that waits for its victims, who count in `usage` until they have left.
    reserved: str


class QueueReport(Struct, frozen=True):
    name: str
    cohort: str
    strategy: str
    active: bool
    # Why it is not active.
    message: str
    pending: int
    admitted: int
    reserved: int
    quotas: list[QuotaReport]
    # These two cover its LocalQueues too, and are left out if there are none.
    budgets: tuple[BudgetReport[datetime], ...] = ()
    fair_sharing: tuple[UsageReport, ...] = ()


def queue_reports(snapshot: Snapshot) -> list[QueueReport]:
    state, made = snapshot.state, []
    pending = Counter(workload.cluster_queue for workload in state.pending.values())
    admissions = Counter((each.cluster_queue, is_reservation(each)) for each in state.admissions.values())
    for name, queue in sorted(state.cluster_queues.items()):
        _, message = snapshot.ledger.inactive(name) or ("", "")
        report = QueueReport(
            name=name,
            cohort=queue.spec.cohort_name,
            strategy=queue.spec.queueing_strategy,
            active=not message,
            message=message,
            pending=pending[name],
            admitted=admissions[name, False],
            reserved=admissions[name, True],
            quotas=list(_quotas(snapshot, name)),
            budgets=budgets_of(snapshot.ledger.budgets, queues_within(state, name), as_date),
            fair_sharing=usage_within(state, name),
        )
        made.append(report)
    return made


def _quotas(snapshot: Snapshot, queue: str) -> Iterator[QuotaReport]:
    home = snapshot.ledger.queue(queue)
    flavors = (flavor for group in home.spec.resource_groups for flavor in group.flavors)
    pools = {
        (flavor.name, each.name): home.pools[flavor.name, each.name] for flavor in flavors for each in flavor.resources
    }
    with home.tree.in_use():
        in_use = {key: pool.used for key, pool in pools.items()}
    for (flavor, resource), pool in pools.items():
        used = in_use[flavor, resource]
        amounts = pool.quota, used, max(used - pool.quota, 0) if home.parent else 0, pool.used - used
        yield QuotaReport(flavor, resource, *(format_amount(resource, each) for each in amounts))
