"""Each ClusterQueue's quota and usage, for `get queues`. Users' scripts read these structs as JSON."""

from collections import Counter
from collections.abc import Iterator

from moorage.model.meta import Struct
from moorage.model.quantity import format_amount
from moorage.query.snapshot import Snapshot


class QuotaReport(Struct, frozen=True):
    flavor: str
    resource: str
    quota: str
    usage: str
    borrowed: str


class QueueReport(Struct, frozen=True):
    name: str
    cohort: str
    strategy: str
    active: bool
    # Why it is not active.
    message: str
    pending: int
    admitted: int
    quotas: list[QuotaReport]


def queue_reports(snapshot: Snapshot) -> list[QueueReport]:
    state, made = snapshot.state, []
    pending = Counter(workload.cluster_queue for workload in state.pending.values())
    admitted = Counter(admission.cluster_queue for admission in state.admissions.values())
    for name, queue in sorted(state.cluster_queues.items()):
        _, message = snapshot.ledger.inactive(name) or ("", "")
        report = QueueReport(
            name=name,
            cohort=queue.spec.cohort_name,
            strategy=queue.spec.queueing_strategy,
            active=not message,
            message=message,
            pending=pending[name],
            admitted=admitted[name],
            quotas=list(_quotas(snapshot, name)),
        )
        made.append(report)
    return made


def _quotas(snapshot: Snapshot, queue: str) -> Iterator[QuotaReport]:
    pools = snapshot.ledger.queue(queue).pools
    for flavor in snapshot.ledger.status("ClusterQueue", queue)["flavorsReservation"]:
        for each in flavor["resources"]:
            quota = format_amount(each["name"], pools[flavor["name"], each["name"]].quota)
            yield QuotaReport(flavor["name"], each["name"], quota, each["total"], each["borrowed"])
