"""The cohort trees, with their ClusterQueues and LocalQueues: quota, use, shares and budgets."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from moorage.model.meta import Struct, qualified
from moorage.model.quantity import Quantity, amount, amounts
from moorage.query.accounts import BudgetReport, UsageReport
from moorage.query.amounts import Numbers, number, numbers
from moorage.query.listed import listed_queues
from moorage.query.queues import LocalQueueReport, QueueReport, queue_reports
from moorage.query.snapshot import Snapshot
from moorage.quota.cohort_tree import Key, Node, Queue
from moorage.quota.status import weighted_share


class QuotaUse(Struct, frozen=True):
    flavor: str
    resource: str
    quota: float
    # By the work that has started, and the part of that which is borrowed.
    usage: float
    borrowed: float
    # Promised to work that waits for its victims.
    reserved: float


class Member(Struct, frozen=True):
    """A ClusterQueue, or a cohort with all that is below it."""

    name: str
    # The cohort that it is in, or "".
    cohort: str
    pending: int
    admitted: int
    reserved: int
    quotas: list[QuotaUse]
    # Thousandths of its cohort's quota that it borrows, over its weight.
    weighted_share: int
    # None for someone who may not read ClusterQueues.
    weight: float | None


class ClusterQueueUse(Member, frozen=True):
    strategy: str
    active: bool
    # Why it is not active.
    message: str
    budgets: list[BudgetReport[datetime]]
    # The decayed usage of its LocalQueues, or of a label's values, if it orders its work by that.
    fair_sharing: list[UsageReport]


class LocalQueueUse(Struct, frozen=True):
    namespace: str
    name: str
    cluster_queue: str
    pending: int
    admitted: int
    # Over all flavors.
    usage: Numbers
    budgets: list[BudgetReport[datetime]]


class Queues(Struct, frozen=True):
    queues: list[ClusterQueueUse]
    cohorts: list[Member]
    local_queues: list[LocalQueueUse]

    def seen_from(self, namespace: str) -> "Queues":
        """Its LocalQueues, their ClusterQueues, and the cohorts above those. The figures still count all work."""
        local = [each for each in self.local_queues if each.namespace == namespace]
        names, ids = {each.cluster_queue for each in local}, {qualified(namespace, each.name) for each in local}
        queues = [
            replace(each, fair_sharing=[used for used in each.fair_sharing if used.of in ids])
            for each in self.queues
            if each.name in names
        ]
        cohorts, above = {each.name: each for each in self.cohorts}, dict[str, Member]()
        for name in (each.cohort for each in queues):
            while name in cohorts:
                above[name] = cohorts.pop(name)
                name = above[name].cohort
        return Queues(queues, list(above.values()), local)


def all_queues(snapshot: Snapshot) -> Queues:
    reports = queue_reports(snapshot) if snapshot.whole else listed_queues(snapshot)
    queues = {each.name: _cluster_queue(snapshot, each) for each in reports}
    local = list(_local_queues(snapshot, reports))
    if not snapshot.whole:
        return Queues(list(queues.values()), [], local)
    roots = {snapshot.ledger.queue(name).tree.root for name in queues}
    cohorts = [_cohort(snapshot, node, queues) for root in roots for node in root.walk() if not isinstance(node, Queue)]
    return Queues(list(queues.values()), sorted(cohorts, key=lambda each: each.name), local)


def _quota_use(flavor: str, resource: str, *quantities: Quantity) -> QuotaUse:
    return QuotaUse(flavor, resource, *(number(resource, amount(resource, each)) for each in quantities))


def _cluster_queue(snapshot: Snapshot, report: QueueReport) -> ClusterQueueUse:
    quotas = [_quota_use(e.flavor, e.resource, e.quota, e.usage, e.borrowed, e.reserved) for e in report.quotas]
    return ClusterQueueUse(
        name=report.name,
        cohort=report.cohort,
        pending=report.pending,
        admitted=report.admitted,
        reserved=report.reserved,
        quotas=quotas,
        weighted_share=report.weighted_share,
        weight=snapshot.ledger.queue(report.name).weight if snapshot.whole else None,
        strategy=report.strategy,
        active=report.active,
        message=report.message,
        budgets=[each for each in report.budgets if each.queue == report.name],
        fair_sharing=list(report.fair_sharing),
    )


def _cohort(snapshot: Snapshot, node: Node, queues: dict[str, ClusterQueueUse]) -> Member:
    below = [queues[each.name] for each in node.walk() if isinstance(each, Queue)]
    quota, usage, reserved = (defaultdict[Key, float](float) for _ in range(3))
    for each in (each for queue in below for each in queue.quotas):
        key = each.flavor, each.resource
        quota[key] += each.quota
        usage[key] += each.usage
        reserved[key] += each.reserved
    # A cohort may have quota of its own, beside what its members bring.
    known = (snapshot.state.cohorts.get(each.name) for each in node.walk() if not isinstance(each, Queue))
    for flavor in (flavor for each in known if each for group in each.spec.resource_groups for flavor in group.flavors):
        for own in flavor.resources:
            quota[flavor.name, own.name] += number(own.name, amount(own.name, own.nominal_quota))
    quotas = [QuotaUse(*key, has, usage[key], max(usage[key] - has, 0), reserved[key]) for key, has in quota.items()]
    pending, admitted, reserving = (
        sum(getattr(e, name) for e in below) for name in ("pending", "admitted", "reserved")
    )
    parent = node.parent.name if node.parent else ""
    return Member(node.name, parent, pending, admitted, reserving, quotas, weighted_share(node), node.weight)


def _local_queues(snapshot: Snapshot, reports: list[QueueReport]) -> Iterator[LocalQueueUse]:
    """One whose ClusterQueue is missing is given too, since that is a mistake worth seeing."""
    known = {each.name: each for report in reports for each in report.local_queues}
    budgets = defaultdict[str, list[BudgetReport[datetime]]](list)
    for budget in (each for report in reports for each in report.budgets):
        budgets[budget.queue].append(budget)
    for id, queue in sorted(snapshot.state.local_queues.items()):
        own, names = known.get(id) or LocalQueueReport(id, 0, 0, {}), (queue.object.namespace, queue.object.name)
        usage = numbers(amounts(own.usage))
        yield LocalQueueUse(*names, queue.spec.cluster_queue, own.pending, own.admitted, usage, budgets[id])
