"""The cohort trees, with their ClusterQueues and LocalQueues: quota, use, shares and budgets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec.structs import replace

from moorage.events.admissions import usage_of
from moorage.model.meta import Struct, qualified
from moorage.model.quantity import Quantity, amount
from moorage.model.queue_status import LocalQueueStatus
from moorage.query.accounts import BudgetReport, UsageReport, as_date, budget_report, budgets_of
from moorage.query.amounts import number
from moorage.query.queues import QueueReport, queue_reports
from moorage.query.snapshot import Snapshot
from moorage.quota.cohort_tree import Key, Node, Queue
from moorage.quota.status import share_status
from moorage.state.lifecycle import is_reservation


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
    share: int
    weight: float


class ClusterQueueUse(Member, frozen=True):
    strategy: str
    active: bool
    # Why it is not active.
    message: str
    budgets: list[BudgetReport[datetime]]
    # The decayed usage of its LocalQueues, or of a label's values, if it orders its work by that.
    fair_sharing: list[UsageReport]


class Used(Struct, frozen=True):
    flavor: str
    resource: str
    usage: float


class LocalQueueUse(Struct, frozen=True):
    namespace: str
    name: str
    cluster_queue: str
    pending: int
    admitted: int
    usage: list[Used]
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
    local = list(_local_queues(snapshot))
    if not snapshot.whole:
        shared = {each.name: each for each in map(_as_written, snapshot.statuses.values()) if each}
        return Queues(list(shared.values()), [], local)
    queues = {each.name: _cluster_queue(snapshot, each) for each in queue_reports(snapshot)}
    roots = {snapshot.ledger.queue(name).tree.root for name in queues}
    cohorts = [_cohort(snapshot, node, queues) for root in roots for node in root.walk() if not isinstance(node, Queue)]
    return Queues(list(queues.values()), sorted(cohorts, key=lambda each: each.name), local)


def _quota_use(flavor: str, resource: str, *quantities: Quantity) -> QuotaUse:
    return QuotaUse(flavor, resource, *(number(resource, amount(resource, each)) for each in quantities))


def _share(node: Node) -> int:
    return int(share_status(node)["fairSharing"]["weightedShare"])


def _cluster_queue(snapshot: Snapshot, report: QueueReport) -> ClusterQueueUse:
    queue = snapshot.ledger.queue(report.name)
    quotas = [_quota_use(e.flavor, e.resource, e.quota, e.usage, e.borrowed, e.reserved) for e in report.quotas]
    return ClusterQueueUse(
        name=report.name,
        cohort=report.cohort,
        pending=report.pending,
        admitted=report.admitted,
        reserved=report.reserved,
        quotas=quotas,
        share=_share(queue),
        weight=queue.weight,
        strategy=report.strategy,
        active=report.active,
        message=report.message,
        budgets=_budgets(snapshot, report.name),
        fair_sharing=list(report.fair_sharing),
    )


def _as_written(status: LocalQueueStatus) -> ClusterQueueUse | None:
    """What a LocalQueue's status says of its ClusterQueue, for someone who may read nothing else."""
    if (shared := status.cluster_queue) is None:
        return None
    quotas = [
        _quota_use(flavor.name, each.name, each.nominal_quota, each.total, each.borrowed, 0)
        for flavor in shared.flavors_usage
        for each in flavor.resources
    ]
    share = shared.fair_sharing.weighted_share if shared.fair_sharing else 0
    counts = shared.pending_workloads, shared.admitted_workloads, 0
    return ClusterQueueUse(shared.name, "", *counts, quotas, share, 1.0, "", True, "", [], [])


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
    return Member(node.name, parent, pending, admitted, reserving, quotas, _share(node), node.weight)


def _local_queues(snapshot: Snapshot) -> Iterable[LocalQueueUse]:
    state = snapshot.state
    pending = Counter(
        (each.shape.namespace, each.shape.local_queue) for each in state.pending.values() if not each.admitted
    )
    admitted, usage = Counter[tuple[str, str]](), defaultdict[tuple[str, str], Counter[Key]](Counter)
    for admission in (each for each in state.admissions.values() if not is_reservation(each)):
        admitted[admission.namespace, admission.local_queue] += 1
        usage[admission.namespace, admission.local_queue].update(usage_of(admission.grants))
    for id, queue in sorted(state.local_queues.items()):
        key = queue.object.namespace, queue.object.name
        used = list(_used(usage[key]))
        yield LocalQueueUse(*key, queue.spec.cluster_queue, pending[key], admitted[key], used, _budgets(snapshot, id))


def _used(usage: Counter[Key]) -> Iterator[Used]:
    return (Used(flavor, resource, number(resource, value)) for (flavor, resource), value in usage.items())


def _budgets(snapshot: Snapshot, queue: str) -> list[BudgetReport[datetime]]:
    if snapshot.whole:
        return list(budgets_of(snapshot.ledger.budgets, [queue], as_date))
    written = snapshot.statuses[queue].budgets if queue in snapshot.statuses else ()
    return [budget_report(queue, each, as_date) for each in written]
