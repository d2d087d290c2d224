"""Takes the quota back from a workload that the API server will not let start, and decides when it may queue again.

There are two ways to be denied. If it is the write that starts the workload, a dry run of that write finds out when it
would pass. If it is the workload's pods, only a real attempt can tell, since Moorage may not create pods. That attempt
is made when something that could have denied them has changed, and otherwise seldom.

A denial is no false start, so it never puts a workload on hold.
"""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from moorage.binder.lifecycle.requeue import evict
from moorage.binder.sync.denial_causes import Causes, follows_usage, pod_denial, sources_of
from moorage.binder.sync.messages import workload_event
from moorage.binder.sync.outbox import Outbox
from moorage.binder.timers import Timers, doubled
from moorage.binder.transaction import Transaction
from moorage.events.admissions import PODS_DENIED, START_DENIED, Admission
from moorage.events.decisions import MAX_DENIAL, Denial
from moorage.events.shape import hash_of
from moorage.events.work import Plan, Share
from moorage.events.writes import ClearStartTime, DryRun, PatchJob, Written
from moorage.kinds.workload import Workload, WorkloadObject
from moorage.model.meta import qualified
from moorage.model.notifications import Denied, report
from moorage.model.queueing import Queueing
from moorage.quota.admissions import admission_of
from moorage.quota.grants import grants
from moorage.state.fold import State
from moorage.state.lifecycle import Deadline, may_run
from moorage.state.table import Grouping

# All in seconds. The Job controller tries again after 1 s and after 3 s, which gets it past a brief denial.
_PATIENCE = 5.0
# The Job controller drops Events once a Job has had many. So a Job that was denied before needs no new one.
_PATIENCE_WITHOUT_EVENT = 20.0
# The API server takes a moment to apply a policy that has changed.
_SETTLING = 2.0
# Each of these pauses doubles from the first number to the second.
_BETWEEN_DRY_RUNS = 2.0, 60.0
_AFTER_A_CHANGE = 5.0, 60.0
_WITHOUT_A_CHANGE = 60.0, 1800.0
# Kubernetes keeps an Event for an hour, and it may be all that says why a Job waits.
_DRY_RUNS_PER_EVENT = 30


class _Noticed(NamedTuple):
    """Since when an admitted workload has had no new pod, though it lacks some."""

    progress: object
    at: float
    denial: Denial


class Denials:
    def __init__(self, state: State, queueing: Queueing, outbox: Outbox, txn: Transaction) -> None:
        self._state = state
        self._queueing = queueing
        self._outbox = outbox
        self._txn = txn
        self._workloads, self._failures = state.workloads.follow(), state.failed_creates.follow()
        # Anybody may write an Event about any uid, so one counts only in its own namespace.
        self._failures_of = Grouping(state.failed_creates, lambda each: qualified(each.namespace, each.controller))
        self._causes = Causes(state)
        # All by workload. What the API server answered to its start, and the number of the attempt that it denied.
        self._denied_starts: dict[str, tuple[str, int]] = {}
        self._noticed: dict[str, _Noticed] = {}
        # The last version of all that may have denied it, and since when that has been so.
        self._versions: dict[str, tuple[str, float]] = {}
        # How many dry runs have failed, and when the last one did. The time is None while one is in flight.
        self._dry_runs: dict[str, tuple[int, float | None]] = {}
        self._passed: dict[str, None] = {}
        self.timers = Timers()

    def start_denied(self, admission: Admission, message: str) -> None:
        self._denied_starts[admission.id] = message, admission.attempt

    def advance(self, now: float) -> None:
        state = self._state
        self._failures_of.sync()
        due = self._workloads.take() | self._causes.take_affected() | self.timers.take_due(now)
        due |= {each.controller: None for each in map(state.failed_creates.get, self._failures.take()) if each}
        for id in due | dict.fromkeys(self._denied_starts) | self._passed:
            attempt = state.attempts.get(id)
            if (
                state.failed_creates
                or (attempt and attempt.denial)
                or id in self._denied_starts
                or id in self._versions
            ):
                self._review(id, now)
            else:
                self._noticed.pop(id, None)
        self._denied_starts.clear()
        self._passed.clear()

    def _review(self, id: str, now: float) -> None:
        workload, denial = self._state.workloads.get(id), self._txn.attempt(id).denial
        noticed = self._noticed.pop(id, None)
        self.timers.cancel(id)
        if workload is None or (item := workload.controller) is None or workload.kind.is_finished(workload):
            self._forget(id)
        elif admission := self._txn.get(Admission, id):
            self._forget(id)
            if may_run(admission) and workload.admission and may_run(workload.admission):
                self._watch_start(workload, item, admission, noticed, now)
        elif denial is None or denial.lifted or not self._state.synced_epoch:
            # A command that rebuilds the State has no epoch. Nor has it the objects by which a denial is lifted.
            self._forget(id)
        elif self._may_pass(workload, item, denial, now):
            self._forget(id)
            self._txn.put(replace(self._txn.attempt(id), denial=replace(denial, lifted=True)))

    def _forget(self, id: str) -> None:
        self._causes.unwatch(id)
        self._versions.pop(id, None)
        self._dry_runs.pop(id, None)

    def _watch_start(
        self, workload: Workload, item: WorkloadObject, admission: Admission, noticed: _Noticed | None, now: float
    ) -> None:
        id, kind, grant = workload.id, workload.kind, admission.grants[0]
        message, number = self._denied_starts.get(id, ("", -1))
        if kind.is_suspended(workload):
            if number == admission.attempt:
                message = f"the API server denies the patch that starts it: {message}"[:MAX_DENIAL]
                denial = Denial(message, self._basis_of_start(item), count=grant.count, flavors=grant.flavors)
                self._evict(workload, item, START_DENIED, denial, now)
                self._outbox.events.append(workload_event(item, "Warning", START_DENIED, message, now))
            return
        attempt, living = self._txn.attempt(id), workload.living
        # Work that is running is not stopped for want of a replacement.
        needed = sum(min(each.count, kind.pods_needed(workload, each)) for each in admission.grants)
        if len(living) >= needed or any(pod.node for pod in living):
            if attempt.denial and attempt.denial.of_pods:
                self._txn.put(replace(attempt, denial=None))
            return
        # An Event's time is in whole seconds.
        since = max(int(admission.at), *(pod.created for pod in living)) if living else int(admission.at)
        failures = self._failures_of.members(qualified(item.shape.namespace, id))
        said = [(each.at, why) for each in failures if each.at >= since and (why := pod_denial(each.message))]
        message = max(said)[1] if said else attempt.denial.message if attempt.denial and attempt.denial.of_pods else ""
        if not message:
            return
        progress = admission.attempt, len(living), bool(said)
        if noticed is None or noticed.progress != progress:
            # The basis is taken now, so that a change while the binder waits counts as one.
            noticed = _Noticed(progress, now, Denial(message, self._basis_of_pods(item, message)))
        if now < (deadline := noticed.at + (_PATIENCE if said else _PATIENCE_WITHOUT_EVENT)):
            self._noticed[id] = noticed
            self.timers.set(id, deadline)
        else:
            self._evict(workload, item, PODS_DENIED, noticed.denial, now)
            report(Denied("pods", item.ref, noticed.denial.message))

    def _evict(self, workload: Workload, item: WorkloadObject, reason: str, denial: Denial, now: float) -> None:
        before = self._txn.attempt(workload.id)
        evict(self._state, self._queueing, self._txn, workload, Deadline(0.0, reason, denial.message), now)
        after = self._txn.attempt(workload.id)
        times = before.denial.times + 1 if before.denial and before.denial.of_pods == denial.of_pods else 0
        # Time in which no pod ran must not count against its max-exec-time-seconds.
        ran = after if any(pod.node for pod in workload.pods.values()) else before
        self._txn.put(replace(after, denial=replace(denial, at=now, times=times), ran_seconds=ran.ran_seconds))

    def _may_pass(self, workload: Workload, item: WorkloadObject, denial: Denial, now: float) -> bool:
        """For a workload that waits because of the denial. If the answer is no, this arranges to be asked again."""
        id, denied_at = workload.id, min(denial.at, now)
        sources = sources_of(denial.message, item.shape.namespace)
        self._causes.watch(id, sources)
        version = self._basis_of_pods(item, denial.message)
        if self._versions.setdefault(id, (version, denied_at))[0] != version:
            self._versions[id] = version, now
        settled_at = self._versions[id][1] + _SETTLING
        if not denial.of_pods:
            if id in self._passed or denial.basis != self._basis_of_start(item):
                return True
            self._dry_run(workload, denial, denied_at, settled_at, now)
            return False
        due = denied_at + doubled(_WITHOUT_A_CHANGE[0], denial.times, _WITHOUT_A_CHANGE[1])
        if version != denial.basis:
            # A ResourceQuota's usage changes all the time, and even with the workload's own attempts.
            most, settled_at = (
                (_WITHOUT_A_CHANGE[1], 0.0) if follows_usage(sources) else (_AFTER_A_CHANGE[1], settled_at)
            )
            due = min(due, max(settled_at, denied_at + doubled(_AFTER_A_CHANGE[0], denial.times, most)))
        self.timers.set(id, due)
        return now >= due

    def _dry_run(self, workload: Workload, denial: Denial, denied_at: float, settled_at: float, now: float) -> None:
        state, id = self._state, workload.id
        failed, last = self._dry_runs.setdefault(id, (0, denied_at))
        if last is None or (pending := state.pending.get(id)) is None:
            return
        # A webhook may pass a dry run and deny the real write, so the first pause grows with each denial.
        first = denied_at + doubled(_BETWEEN_DRY_RUNS[0], denial.times, _WITHOUT_A_CHANGE[1])
        due = last + doubled(_BETWEEN_DRY_RUNS[0], failed, _BETWEEN_DRY_RUNS[1])
        due = max(first, min(due, settled_at) if settled_at > last else due)
        if now < due or not self._outbox.has_room("reports"):
            self.timers.set(id, due if now < due else now + _SETTLING)
            return
        # Only a Job, which has one pod set, is started by a write that depends on its count and its flavors.
        plan = Plan(pending.cluster_queue, (Share(denial.count, denial.flavors),) * len(pending.pod_sets))
        admission = admission_of(state, pending, plan.cluster_queue, grants(state, pending, plan), (), now)
        write = workload.kind.start(workload, admission, state.attempts.get(id))
        if isinstance(write, PatchJob | ClearStartTime):
            self._dry_runs[id] = failed, None
            self._outbox.send("reports", DryRun(write), partial(self._answered, id))

    def _answered(self, id: str, written: Written, now: float) -> None:
        if id not in self._dry_runs:
            return
        self._dry_runs[id] = self._dry_runs[id][0] + 1, now
        self.timers.set(id, now)
        if written.ok:
            self._passed[id] = None
        elif written.is_denial and (item := self._state.controllers.get(id)):
            report(Denied("start", item.ref, written.message))
            if self._dry_runs[id][0] % _DRY_RUNS_PER_EVENT == 0 and (denial := self._txn.attempt(id).denial):
                self._outbox.events.append(workload_event(item, "Warning", START_DENIED, denial.message, now))

    def _basis_of_start(self, item: WorkloadObject) -> str:
        """While this stays the same, the plan that was denied is one that the workload could be given again."""
        local = self._state.local_queues.get(qualified(item.shape.namespace, item.shape.local_queue))
        queue = self._state.cluster_queues.get(local.spec.cluster_queue) if local else None
        flavors = [flavor.name for group in queue.spec.resource_groups for flavor in group.flavors] if queue else []
        return hash_of((item.shape.key, flavors), size=8)

    def _basis_of_pods(self, item: WorkloadObject, message: str) -> str:
        versions = [self._causes.version(source) for source in sources_of(message, item.shape.namespace)]
        return hash_of((item.shape.key, versions), size=8)
