"""Brings the log up to date with what Kubernetes knows and the log does not. This goes before any new decision."""

from collections.abc import Iterable

from msgspec.structs import replace

from moorage.binder.lifecycle.lost_requests import adopt_requests
from moorage.binder.lifecycle.requeue import evict
from moorage.binder.lifecycle.superseded import superseded
from moorage.binder.transaction import Transaction
from moorage.events.decisions import Attempt
from moorage.kinds.workload import Workload
from moorage.model.queueing import Queueing
from moorage.quota.admissions import adopt, recalled
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.lifecycle import Deadline

_SUPERSEDED = Deadline(0.0, "Superseded", "Its admission had been taken back, in a part of the log that was lost")
# How long a pod group that has only some of its pods is given to show whether more are coming.
_SETTLING_SECONDS = 5.0


class Adoption:
    def __init__(self, state: State, queueing: Queueing, ledger: Ledger, txn: Transaction) -> None:
        self._state = state
        self._queueing = queueing
        self._ledger = ledger
        self._txn = txn
        # Any loss of log starts a new binder. This is true until it has adopted all that was running by then.
        self._starting = True
        # Whether the admissions may show a loss of log that has not been looked for.
        self._in_doubt = True
        # Those adopted from a stamp since the start. A write that was decided on the lost log has landed late.
        self._late: list[str] = []

    def advance(self, changed: Iterable[str], now: float) -> bool:
        """Looks at the workloads that have changed. Returns whether there was anything to do."""
        workloads = list(filter(None, map(self._state.workloads.get, changed)))
        if not (workloads or self._starting or self._in_doubt):
            return False
        if self._recall(workloads, now) or self._adopt(workloads, now):
            return True
        return (self._starting and adopt_requests(self._state, self._ledger, self._txn, now)) or self._take_back(now)

    def _recall(self, workloads: list[Workload], now: float) -> bool:
        state = self._state
        attempts = [found for each in workloads if (found := recalled(state, each))] if self._starting else []
        attempts = attempts or [
            Attempt(id=each.id, number=1, not_before=now + _SETTLING_SECONDS)
            for each in workloads
            if self._may_be_a_new_run(each)
        ]
        for attempt in attempts:
            self._txn.put(attempt)
        return bool(attempts)

    def _may_be_a_new_run(self, workload: Workload) -> bool:
        """True if a group is complete only by counting pods that succeeded under an admission that has ended.

        Its living pods then either replace the ones that failed, or are the first of a new run under the same name.
        """
        pending = None if workload.controller else self._state.pending.get(workload.id)
        if pending is None or pending.problem or workload.id in self._state.attempts:
            return False
        return sum(each.size for each in pending.pod_sets) < workload.kind.size(workload.object)

    def _adopt(self, workloads: list[Workload], now: float) -> bool:
        """Gives an admission to each workload that is running without one."""
        state, txn = self._state, self._txn
        found = (adopt(state, self._ledger, each, now) for each in workloads if each.id not in state.pending)
        adopted = list(filter(None, found))
        for admission in adopted:
            txn.put(admission)
            if admission.evicted and txn.attempt(admission.id).number <= admission.attempt:
                # Its last run has not been counted yet.
                txn.put(replace(admission, evicted=None))
                txn.evict_workload(admission.id, admission.evicted, "")
            elif not self._starting and admission.at < now:
                self._late.append(admission.id)
        self._in_doubt |= bool(adopted)
        return bool(adopted)

    def _take_back(self, now: float) -> bool:
        """Evicts the admissions that the adopted ones had replaced, or that had been replaced themselves."""
        state = self._state
        stale = superseded(state, self._ledger, self._late) if self._in_doubt else []
        for admission in stale:
            evict(state, self._queueing, self._txn, state.workloads[admission.id], _SUPERSEDED, now)
        self._starting = self._in_doubt = False
        self._late.clear()
        return bool(stale)
