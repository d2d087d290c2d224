"""The result of `moorage explain`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

from msgspec.structs import replace

from moorage.events.admissions import Grant
from moorage.events.facts import Pod
from moorage.events.shape import Shape, derive
from moorage.kinds.pod_group import GATED, POD
from moorage.kinds.workload import Workload
from moorage.model.errors import BadInput
from moorage.model.meta import Struct
from moorage.model.names import ON_HOLD
from moorage.placement.explanation import Explanation, Fit, NodeVerdict, Victims, explain, verdicts
from moorage.query.listed import listed_queues
from moorage.query.queues import QuotaReport, quotas_of
from moorage.query.snapshot import Snapshot
from moorage.query.workloads import NOTHING_WRITTEN, Reporter, WorkloadReport, outcome
from moorage.quota.grants import flavored, grants
from moorage.quota.status import weighted_share
from moorage.state.pending.assembly import FIRST_ATTEMPT

# How many verdicts are kept, in all, for shapes that several pods have.
_MOST_KEPT = 100_000


class PodReport(Struct, frozen=True):
    namespace: str
    name: str
    # Set if it is already bound. It is then judged as if it were not.
    node: str | None
    message: str
    preemption: Victims | None
    nodes: list[NodeVerdict]
    # The PlacementProfiles that apply to it. A later one wins.
    profiles: tuple[str, ...]
    warnings: tuple[str, ...]


class QueueUse(Struct, frozen=True):
    name: str
    quotas: list[QuotaReport]
    weighted_share: int


class Trial(Struct, frozen=True):
    """How a pod was tried on the nodes. Pods with equal keys share one."""

    key: tuple[str, str, str]
    shape: Shape
    # The pod is taken off its node, if it has one. The room that is kept for an admitted workload is its pods' to use.
    pod: str
    admitted: str
    found: Explanation


class Result(Struct, frozen=True):
    # These have no `nodes`, which take room for each pod times each node. `Explainer.in_full` adds them.
    pods: list[PodReport]
    workloads: list[WorkloadReport]
    # Given if the result is about one workload, and that has no quota yet.
    cluster_queue: QueueUse | None = None
    # One for each pod. None if it was not tried.
    trials: Sequence[Trial | None] = ()

    @property
    def fits(self) -> list[Fit | None]:
        return [trial.found.fit if trial else None for trial in self.trials]


class Explainer:
    def __init__(self, snapshot: Snapshot, reporter: Reporter | None = None, most_pods: int | None = None) -> None:
        """Only the first `most_pods` pods of a result are judged and given."""
        self._most_pods = most_pods
        self._snapshot = snapshot
        self._state = snapshot.state
        self._pods = [pod for pod in self._state.pods.values() if snapshot.covers(pod.shape.namespace)]
        self._reporter = reporter or Reporter(snapshot)
        self._trials: dict[tuple[str, str, str], Trial] = {}
        self._members: dict[str, set[str]] = {}

    def pending(self) -> Result:
        workloads = [each for each in self._reporter.unfinished() if self._waits(each)]
        return self._result([pod for pod in self._pods if _is_pending(pod)], workloads)

    def _waits(self, workload: Workload) -> bool:
        report = self._reporter.report(workload)
        return report.state != "Admitted" or bool(report.message)

    def named(self, kind: str, name: str) -> Result:
        """`kind` is pod, group, or a controller's kind in lower case."""
        state, snapshot = self._state, self._snapshot
        if kind == "pod":
            pods = [pod for pod in self._pods if pod.name == name]
            ids = [state.workload_ids[pod.id] for pod in pods if pod.id in state.workload_ids]
        elif kind != "group":
            ids, pods = self._controlled(kind, name)
        else:
            own = (pod for pod in self._pods if not (pod.workload or pod.controller in state.controllers))
            members = [pod for pod in own if pod.terms.group == name]
            # A stranded member is in no workload.
            ids = [state.workload_ids[pod.id] for pod in members if pod.id in state.workload_ids]
            pods = [pod for pod in members if _is_pending(pod)]
        if not (pods or ids):
            where = f"namespace {snapshot.namespace}" if snapshot.namespace else "any namespace"
            raise BadInput(f"there is no {kind} {name} in {where}")
        workloads = filter(None, map(state.workloads.get, dict.fromkeys(ids)))
        # There is nothing to report of a workload that has only its admission left.
        return self._result(pods, (each for each in workloads if each.controller or each.pods))

    def in_full(self, result: Result) -> Iterator[PodReport]:
        """The result's pods with their `nodes`, which are worked out as each pod is taken."""
        placer, kept = self._reporter.forecasts.placer, dict[tuple[str, str, str], list[NodeVerdict]]()
        left = Counter(trial.key for trial in result.trials if trial)
        for report, trial in zip(result.pods, result.trials, strict=True):
            if trial is None:
                yield report
                continue
            if (nodes := kept.pop(trial.key, None)) is None:
                with self._with_its_room(trial.pod, trial.admitted):
                    nodes = verdicts(placer, trial.shape)
            left[trial.key] -= 1
            if left[trial.key] and len(kept) * len(nodes) < _MOST_KEPT:
                kept[trial.key] = nodes
            yield replace(report, nodes=nodes)

    def _controlled(self, kind: str, name: str) -> tuple[list[str], list[Pod]]:
        """The ids of the objects with this name and of their workloads, and their pending pods.

        An object with replicas stands for them all. A Job that an operator made stands for that operator's workload.
        """
        snapshot = self._snapshot
        named = [(ref.uid, ref, ref.name) for ref in snapshot.controllers]
        named += [
            (id, each.ref, called)
            for id, each in self._state.controllers.items()
            for called in {each.name, each.ref.name}
        ]
        ids = {
            id: None
            for id, ref, called in named
            if (ref.kind.lower(), called) == (kind, name) and snapshot.covers(ref.namespace)
        }
        # Only a label tells the pods of an object that is in no queue, if Jobs or the like stand between.
        label = next((each.name_label for each in snapshot.settings.adapters if each.kind.lower() == kind), "")
        pods = [
            pod
            for pod in self._pods
            if pod.controller in ids
            or pod.workload in ids
            or (label and not pod.workload and pod.shape.labels.get(label) == name)
        ]
        ids |= {pod.workload: None for pod in pods if pod.workload}
        return list(ids), list(filter(_is_pending, pods))

    def _result(self, pods: list[Pod], workloads: Iterable[Workload]) -> Result:
        by_name = sorted(pods, key=lambda pod: (pod.shape.namespace, pod.name))
        reports, trials = [], []
        for pod in by_name[: self._most_pods]:
            trials.append(trial := self._judge(pod) if self._snapshot.whole else None)
            reports.append(self._report(pod, trial))
        told = self._reporter.reports(workloads)
        queue = self._queue(told[0].cluster_queue) if [each.state for each in told] == ["Pending"] else None
        return Result(reports, told, queue, trials)

    def _queue(self, name: str) -> QueueUse | None:
        snapshot = self._snapshot
        if name in self._state.cluster_queues:
            return QueueUse(name, list(quotas_of(snapshot, name)), weighted_share(snapshot.ledger.queue(name)))
        listed = (each for each in listed_queues(snapshot) if each.name == name)
        return next((QueueUse(name, each.quotas, each.weighted_share) for each in listed), None)

    def _report(self, pod: Pod, trial: Trial | None) -> PodReport:
        written = "" if self._snapshot.whole or pod.node else POD.message(pod) or NOTHING_WRITTEN
        found = trial.found if trial else Explanation(written, None, [])
        not_tried = pod.awaits or (GATED if pod.gated else ON_HOLD if pod.on_hold and not pod.node else "")
        message = not_tried or self._apart_from_its_fit(pod)
        profiles = self._reporter.forecasts.placer.cluster.profiles.of(pod.shape).names
        return PodReport(
            pod.shape.namespace,
            pod.name,
            pod.node or None,
            message or found.message,
            # A queue decides whom its work may preempt, so those victims are in the workload's report.
            None if self._workload_of(pod) else found.preemption,
            [],
            profiles,
            found.warnings,
        )

    def _apart_from_its_fit(self, pod: Pod) -> str:
        """Why a pod waits whatever nodes it fits, or "" if nothing but its own fit matters."""
        workload = self._state.workload_of(pod.id)
        if workload is None and (pending := self._state.pending.get(pod.id)):
            return self._reporter.forecasts.why_pod_is_held_back(pending)
        if workload is None or pod.shape.unsupported or workload.ended or not _is_pending(pod):
            return ""
        if started := self._reporter.started(workload):
            return started.reasons.get(pod.id, "")
        if self._is_spare(workload, pod):
            return "it is a spare member: its group is complete without it"
        report = self._reporter.report(workload)
        return report.message or f"its workload is not admitted yet: {outcome(report)}"

    def _is_spare(self, workload: Workload, pod: Pod) -> bool:
        """For a workload that has not started."""
        if workload.id not in self._members:
            asked = workload.kind.asked(workload, FIRST_ATTEMPT) if not workload.controller else None
            self._members[workload.id] = {uid for each in asked.pod_sets for uid in each.pods} if asked else set()
        return bool(members := self._members[workload.id]) and pod.id not in members

    def _workload_of(self, pod: Pod) -> Workload | None:
        """None if the pod is judged as one in no queue."""
        workload = self._state.workload_of(pod.id)
        return None if workload is None or pod.shape.unsupported or workload.ended else workload

    def _judge(self, pod: Pod) -> Trial | None:
        """A pod in a queue is tried only on the flavors that its workload has, or would get."""
        if (workload := self._workload_of(pod)) is None:
            return self._try(pod, pod.shape)
        if workload.admission:
            return self._try(pod, _flavored(workload, pod, workload.admission.grants), workload.id)
        if (pending := self._state.pending.get(workload.id)) and (plan := self._reporter.forecasts.of(pending).plan):
            return self._try(pod, _flavored(workload, pod, grants(self._state, pending, plan)))
        return None

    def _try(self, pod: Pod, shape: Shape, admitted: str = "") -> Trial:
        if not shape.profile:
            # On the log, another scheduler's pod has no profile.
            shape = derive(shape, profile=self._snapshot.settings.profiles[0].name)
        key = shape.key, pod.id if pod.id in self._state.occupants else pod.nominated_node, admitted
        if key not in self._trials:
            with self._with_its_room(pod.id, admitted):
                found = explain(self._reporter.forecasts.placer, shape, pod.nominated_node, with_nodes=False)
            self._trials[key] = Trial(key, shape, pod.id, admitted, found)
        return self._trials[key]

    def _with_its_room(self, pod: str, admitted: str) -> AbstractContextManager[None]:
        return self._reporter.forecasts.placer.cluster.without([pod, *self._state.vacant_slots.members(admitted)])


def _flavored(workload: Workload, pod: Pod, granted: tuple[Grant, ...]) -> Shape:
    pod_set = workload.kind.pod_set_of(pod)
    return next((flavored(pod.shape, grant) for grant in granted if grant.pod_set_name == pod_set), pod.shape)


def _is_pending(pod: Pod) -> bool:
    return not (pod.node or pod.finished or pod.shape.terminating)
