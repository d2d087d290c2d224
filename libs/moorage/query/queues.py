"""Each ClusterQueue's quota and usage, for `get queues`. Users' scripts read these structs as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

from moorage.events.admissions import usage_of
from moorage.model.meta import Struct, qualified
from moorage.model.quantity import format_amount
from moorage.query.accounts import BudgetReport, UsageReport, as_date, budgeted_queues, budgets_of, usage_within
from moorage.query.snapshot import Snapshot
from moorage.quota.status import weighted_share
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


class LocalQueueReport(Struct, frozen=True):
    # NAMESPACE/NAME.
    name: str
    pending: int
    admitted: int
    # By resource, over all flavors.
    usage: dict[str, str]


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
    # As in a ClusterQueue's status: thousandths of the cohort's quota that it borrows, over its weight.
    weighted_share: int
    # Those of the namespaces that are asked about.
    local_queues: tuple[LocalQueueReport, ...] = ()
    # These two cover its LocalQueues too, and are left out if there are none.
    budgets: tuple[BudgetReport[datetime], ...] = ()
    fair_sharing: tuple[UsageReport, ...] = ()


def queue_reports(snapshot: Snapshot) -> list[QueueReport]:
    state, made = snapshot.state, []
    pending = Counter(workload.cluster_queue for workload in state.pending.values())
    admissions = Counter((each.cluster_queue, is_reservation(each)) for each in state.admissions.values())
    local_queues, budgeted = _local_queues(snapshot), budgeted_queues(state)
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
            quotas=list(quotas_of(snapshot, name)),
            weighted_share=weighted_share(snapshot.ledger.queue(name)),
            local_queues=tuple(local_queues.get(name, ())),
            budgets=budgets_of(snapshot.ledger.budgets, [name, *budgeted.get(name, ())], as_date),
            fair_sharing=usage_within(state, name),
        )
        made.append(report)
    return made


def _local_queues(snapshot: Snapshot) -> dict[str, list[LocalQueueReport]]:
    """By ClusterQueue."""
    state, made = snapshot.state, dict[str, list[LocalQueueReport]]()
    pending = Counter(each.local_queue_id for each in state.pending.values() if each.cluster_queue)
    admitted, used = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for admission in (each for each in state.admissions.values() if not is_reservation(each)):
        admitted[id := qualified(admission.namespace, admission.local_queue)] += 1
        for (_, resource), amount in usage_of(admission.grants).items():
            used[id][resource] += amount
    for id, local in sorted(state.local_queues.items()):
        if snapshot.covers(local.object.namespace):
            usage = {name: format_amount(name, amount) for name, amount in sorted(used[id].items()) if amount}
            made.setdefault(local.spec.cluster_queue, []).append(LocalQueueReport(id, pending[id], admitted[id], usage))
    return made


def quotas_of(snapshot: Snapshot, queue: str) -> Iterator[QuotaReport]:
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
