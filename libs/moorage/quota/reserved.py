"""Whether work would take quota that a Backfill reservation will need when its time comes."""

from collections import Counter
from collections.abc import Collection, Iterable

from moorage.events.admissions import usage_of
from moorage.events.reservations import Reservation
from moorage.quota.cohort_tree import Charged, ChargeState, Queue, Trial, Usage
from moorage.quota.ledger import Ledger
from moorage.state.outlook import Outlook
from moorage.state.pending_workload import PendingWorkload


class ReservedQuota:
    """`own` is the id of the workload that asks. Its own reservation is not in its way."""

    def __init__(self, outlook: Outlook, ledger: Ledger, own: str = "") -> None:
        self._outlook = outlook
        self._ledger = ledger
        self._own = own

    def will_be_free(self, reservation: Reservation) -> bool:
        with self._then(reservation):
            return self._ledger.queue(reservation.cluster_queue).fits(usage_of(reservation.grants))

    def is_taken(
        self, reservations: Iterable[Reservation], queue: Queue, usage: Usage, victims: Collection[str] = ()
    ) -> bool:
        """Whether one of them would lack quota at its time, if `queue` had this `usage` and the victims had gone."""
        ledger = self._ledger
        for reservation in (each for each in reservations if each.cluster_queue in queue.tree.queues):
            home, reserved = ledger.queue(reservation.cluster_queue), usage_of(reservation.grants)
            if home is not queue and queue.within_nominal(usage):
                continue
            with self._then(reservation) as trial:
                before = {key: home.pools[key].available() for key in reserved}
                for victim in filter(None, map(ledger.charged, victims)):
                    if victim.queue in queue.tree.queues and not self._outlook.leaves_in_time(victim.id, reservation):
                        trial.remove(victim)
                trial.add(queue, usage)
                if any(home.pools[key].available() < before[key] for key in home.short_of(reserved)):
                    return True
        return False

    def _then(self, reservation: Reservation) -> Trial:
        """The usage of its cohort tree just before its holder starts, for a `with`."""
        ledger, outlook = self._ledger, self._outlook
        tree = ledger.queue(reservation.cluster_queue).tree
        trial = Trial(tree)
        if (key := f"{reservation.cluster_queue}/{reservation.at}") not in outlook.leaving_quota:
            leaving = outlook.leaving_quota[key] = {}
            for id in outlook.leavers(reservation):
                if (charged := ledger.charged(id)) and charged.queue in tree.queues:
                    leaving.setdefault(charged.queue, Counter()).update(charged.usage)
        for name, usage in outlook.leaving_quota[key].items():
            trial.add(tree.queues[name], dict(usage), -1)
        in_tree = (each for each in outlook.reservations if each.cluster_queue in tree.queues)
        for other in outlook.begun(reservation, self._own, in_tree):
            trial.add(tree.queues[other.cluster_queue], usage_of(other.grants))
        return trial


def as_charged(workload: PendingWorkload, usage: Usage, at: float = 0.0) -> Charged:
    """The workload as a victim, if it had been admitted at this time."""
    order, queued_at = (workload.priority, -at, workload.id), workload.default_order.queued_at
    queue, state = workload.cluster_queue, ChargeState.ADMITTED
    return Charged(*order, queue, queued_at, usage, workload.preemptions, state, pod_priority=workload.pod_priority)
