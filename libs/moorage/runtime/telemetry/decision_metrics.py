"""Counts the binder's decisions and their outcomes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from moorage.config.settings import Settings
from moorage.events.admissions import Admission
from moorage.events.decisions import Eviction, Placement
from moorage.events.records import Record
from moorage.events.writes import Bind
from moorage.kinds.pods import needs_node
from moorage.model.notifications import DeniedRequest, Judged, Verdict
from moorage.runtime.telemetry import metrics
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting

# kube-scheduler's label stops here too.
_MANY_ATTEMPTS = 15


@dataclass(slots=True)
class Binding:
    profile: str
    since: float
    attempts: int

    def count(self, now: float) -> None:
        """Call it once the Binding has succeeded."""
        metrics.ATTEMPTS.add(self.profile, "scheduled")
        metrics.POD_ATTEMPTS.observe(self.attempts)
        label = str(self.attempts) if self.attempts < _MANY_ATTEMPTS else f"{_MANY_ATTEMPTS}+"
        metrics.POD_SECONDS.observe(max(now - self.since, 0.0), label)


class Meter:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state = state
        self._pods = state.pods.follow()
        # For each pod that needs a node: when it was first seen so, and how often it has been judged.
        self._since: dict[str, float] = {}
        self._attempts: dict[str, int] = {}
        # A rate misses the first event of a series that does not start at 0.
        for verdict in get_args(Verdict):
            metrics.PROPOSALS.add(verdict, count=0)
        for request in get_args(DeniedRequest):
            metrics.DENIALS.add(request, count=0)
        for profile in settings.profiles:
            for result in ("scheduled", "unschedulable", "error"):
                metrics.ATTEMPTS.add(profile.name, result, count=0)

    def step(self, now: float, judged: Sequence[Judged], records: Sequence[Record]) -> None:
        """Call it before the records are folded, so that each can be compared with what it replaces."""
        state = self._state
        for uid in self._pods.take():
            if (pod := state.pods.get(uid)) and needs_node(pod):
                self._since.setdefault(uid, now)
            elif self._since.pop(uid, None) is not None:
                self._attempts.pop(uid, None)
        for each in judged:
            id = each.workload
            metrics.PROPOSALS.add(each.verdict)
            if id in self._since:
                self._attempts[id] = self._attempts.get(id, 0) + 1
            if each.verdict == "refused" and not ((workload := state.pending[id]).queued or workload.admitted):
                metrics.ATTEMPTS.add(workload.shape.profile, "unschedulable")
        if records:
            self._count(records)

    def binding(self, now: float, write: Bind) -> Binding:
        """Call it when the write is sent, because the watcher may report the pod as bound before the server answers."""
        state, uid = self._state, write.pod.uid
        admission = state.admissions.get(state.workload_ids.get(uid, ""))
        # The wait for quota is left out, as kube-scheduler leaves out the time behind a gate.
        since = max(self._since.get(uid, now), admission.at if admission else 0.0)
        return Binding(state.pods[uid].shape.profile, since, self._attempts.get(uid, 1))

    def _count(self, records: Sequence[Record]) -> None:
        state = self._state
        preemptors = []
        for record in records:
            fact = record.fact
            if isinstance(fact, Placement):
                if fact.withdrawn_at and (old := state.placements.get(fact.id)) and not old.withdrawn_at:
                    metrics.ATTEMPTS.add(state.pods[fact.id].shape.profile, "error")
            elif isinstance(fact, Admission):
                self._count_admission(fact)
            elif isinstance(fact, Eviction) and fact.preemptor and fact.id not in state.evictions:
                preemptors.append(fact.preemptor)
                if fact.id not in state.workload_ids:
                    metrics.EVICTIONS.add("", "Preempted")
        for victims in Counter(preemptors).values() if preemptors else ():
            metrics.VICTIMS.observe(victims)

    def _count_admission(self, admission: Admission) -> None:
        old = self._state.admissions.get(admission.id)
        # One that is adopted from a stamp was not waiting.
        if old is None and admission.id in self._state.pending:
            metrics.ADMISSION_WAIT.observe(max(admission.at - admission.queued_at, 0.0), admission.cluster_queue)
        if admission.evicted and not is_evicting(old):
            metrics.EVICTIONS.add(admission.cluster_queue, admission.evicted.reason)
