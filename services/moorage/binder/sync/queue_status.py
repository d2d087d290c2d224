"""The status of ClusterQueues, LocalQueues and Cohorts, in Kueue's fields."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

from moorage.binder.sync.account_status import AccountStatus
from moorage.binder.sync.listings import Listings, count_fields
from moorage.binder.sync.outbox import Outbox
from moorage.binder.sync.policy_failures import PolicyFailureLog
from moorage.binder.sync.reconciler import Reconciler
from moorage.binder.timers import Timers
from moorage.events.admissions import Admission, usage_of
from moorage.events.facts import LocalQueue
from moorage.events.writes import SetStatus, Written
from moorage.model.meta import qualified
from moorage.model.quantity import format_amount
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.lifecycle import is_reservation
from moorage.state.table import take_all

# The least number of seconds between two writes of one object's status.
_SECONDS_BETWEEN = 2.0


class _Entry(NamedTuple):
    """What one workload adds to the figures of its two queues."""

    cluster_queue: str
    local_queue: str
    admission: Admission | None


class QueueStatuses(Reconciler):
    def __init__(self, state: State, ledger: Ledger, outbox: Outbox, accounts: AccountStatus) -> None:
        super().__init__(outbox, "reports")
        self._state = state
        self._ledger = ledger
        self._accounts = accounts
        self._workloads = state.pending.follow(), state.admissions.follow()
        self._objects = [
            table.follow()
            for table in (
                state.cluster_queues,
                state.local_queues,
                state.cohorts,
                state.flavors,
                state.topologies,
                state.flaws,
            )
        ]
        self._entries: dict[str, _Entry] = {}
        # These are by KIND/ID. Counts of workloads are by field, and amounts by field, flavor and resource.
        self._counts = defaultdict[str, Counter[str]](Counter)
        self._amounts = defaultdict[str, Counter[tuple[str, str, str]]](Counter)
        self._conditions: dict[str, list[dict[str, str]]] = {}
        self._not_before: dict[str, float] = {}
        self._last: dict[str, SetStatus] = {}
        self._now = 0.0
        self.failures = PolicyFailureLog(state)
        self.timers = Timers()
        self.listings = Listings(state, ledger, self._counts)

    def advance(self, now: float) -> None:
        state, self._now = self._state, now
        keys = self.timers.take_due(now) | {f"ClusterQueue/{name}": None for name in self.failures.take_changed()}
        for id in take_all(self._workloads):
            if id not in state.workloads and id not in self._entries:
                continue
            old, new = self._entries.pop(id, None), self._entry(id)
            if new:
                self._entries[id] = new
            for entry, sign in ((old, -1), (new, 1)) if old != new else ():
                if entry:
                    keys |= self._count(entry, sign)
        if take_all(self._objects):
            keys |= dict.fromkeys(f"ClusterQueue/{id}" for id in state.cluster_queues)
            keys |= dict.fromkeys(f"LocalQueue/{id}" for id in state.local_queues)
            keys |= dict.fromkeys(f"Cohort/{id}" for id in state.cohorts)
            # Objects that have been deleted are looked at too, so that they are forgotten.
            keys |= dict.fromkeys(self._last)
        keys |= self._accounts.take_changed(now)
        keys |= self.listings.take_changed(keys, self.timers, now)
        self.enqueue(keys)
        super().advance(now)

    def send_copies(self, now: float) -> None:
        """A copy of the accounts is all that outlasts the log, so it must not wait behind thousands of messages."""
        self._now = now
        self.hurry(self._accounts.copying, now)

    def _entry(self, id: str) -> _Entry | None:
        if admission := self._state.admissions.get(id):
            return _Entry(admission.cluster_queue, qualified(admission.namespace, admission.local_queue), admission)
        workload = self._state.pending.get(id)
        return _Entry(workload.cluster_queue, workload.local_queue_id, None) if workload and workload.queued else None

    def _count(self, entry: _Entry, sign: int) -> dict[str, None]:
        admission, keys = entry.admission, [f"ClusterQueue/{entry.cluster_queue}", f"LocalQueue/{entry.local_queue}"]
        started = admission is not None and not is_reservation(admission)
        for key in keys:
            counts = self._counts[key]
            counts["reservingWorkloads" if admission else "pendingWorkloads"] += sign
            counts["admittedWorkloads"] += sign * started
        if admission:
            amounts = self._amounts[keys[1]]
            for (flavor, resource), amount in usage_of(admission.grants).items():
                amounts["flavorsReservation", flavor, resource] += sign * amount
                amounts["flavorsUsage", flavor, resource] += sign * amount * started
            # Unary plus drops the zeros, which a binder that has just started would not know of.
            self._amounts[keys[1]] = +amounts
            keys += [f"Cohort/{name}" for name in self._state.queues.cohorts_above(entry.cluster_queue)]
        return dict.fromkeys(keys)

    def _wanted(self, key: str) -> SetStatus | None:
        state, (kind, _, id) = self._state, key.partition("/")
        if self._now < self._not_before.get(key, 0.0):
            self.timers.set(key, self._not_before[key])
            return self._last.get(key)
        counts = self._counts.get(key, Counter())
        status: dict[str, Any] = count_fields(counts)
        if kind == "Cohort" and (cohort := state.cohorts.get(id)):
            write = SetStatus(cohort.object, self._ledger.status(kind, id))
        elif kind == "ClusterQueue" and (queue := state.cluster_queues.get(id)):
            status["conditions"] = self._dated(key, _active(self._ledger.inactive(id)), self.failures.condition(id))
            status |= self._accounts.fields(kind, id)
            write = SetStatus(queue.object, status | self._ledger.status(kind, id))
        elif kind == "LocalQueue" and (local := state.local_queues.get(id)):
            status["conditions"] = self._dated(key, _active(self._local_inactive(local)))
            status |= self.listings.fields(local)
            status |= self._accounts.fields(kind, id)
            if shared := status.get("clusterQueue"):
                shared |= self._accounts.budgets("ClusterQueue", shared["name"])
            write = SetStatus(
                local.object,
                status | {name: self._totals(key, name) for name in ("flavorsReservation", "flavorsUsage")},
            )
        else:
            for memory in (self._conditions, self._not_before, self._last):
                memory.pop(key, None)
            # The counts are kept while workloads outlast their queue, since the queue may be created again.
            if not any(counts.values()):
                self._counts.pop(key, None)
                self._amounts.pop(key, None)
            return None
        self._last[key] = write
        return write

    def _written(self, key: str, written: Written, now: float) -> None:
        self._not_before[key] = now + _SECONDS_BETWEEN

    def _local_inactive(self, local: LocalQueue) -> tuple[str, str] | None:
        name = local.spec.cluster_queue
        if local.spec.stop_policy != "None":
            return "Stopped", "The LocalQueue is stopped"
        if name not in self._state.cluster_queues:
            return "ClusterQueueDoesNotExist", f"ClusterQueue {name} does not exist, or is refused"
        inactive = self._ledger.inactive(name)
        return ("ClusterQueueIsInactive", inactive[1]) if inactive else None

    def _dated(self, key: str, *conditions: dict[str, str] | None) -> list[dict[str, str]]:
        since = {(last["type"], last["status"]): last["lastTransitionTime"] for last in self._conditions.get(key, ())}
        now = datetime.fromtimestamp(self._now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._conditions[key] = [
            each | {"lastTransitionTime": since.get((each["type"], each["status"]), now)} for each in conditions if each
        ]
        return self._conditions[key]

    def _totals(self, key: str, field: str) -> list[dict[str, Any]]:
        by_flavor: dict[str, list[dict[str, str]]] = {}
        for (name, flavor, resource), amount in sorted(self._amounts.get(key, {}).items()):
            if name == field:
                by_flavor.setdefault(flavor, []).append({"name": resource, "total": format_amount(resource, amount)})
        return [{"name": flavor, "resources": resources} for flavor, resources in by_flavor.items()]


def _active(inactive: tuple[str, str] | None) -> dict[str, str]:
    reason, message = inactive or ("Ready", "Can admit new workloads")
    return {"type": "Active", "status": str(not inactive), "reason": reason, "message": message}
