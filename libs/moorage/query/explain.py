"""The result of `moorage explain`."""

from collections.abc import Iterable

from msgspec.structs import replace

from moorage.events.admissions import Grant
from moorage.events.facts import Pod
from moorage.events.shape import Shape, derive
from moorage.kinds.pod_group import GATED, POD
from moorage.kinds.workload import Workload
from moorage.model.errors import BadInput
from moorage.model.meta import Struct
from moorage.model.names import ON_HOLD
from moorage.placement.explanation import Explanation, NodeVerdict, Victims, explain
from moorage.query.listed import listed_queues
from moorage.query.queues import QuotaReport, quotas_of
from moorage.query.snapshot import Snapshot
from moorage.query.workloads import NOTHING_WRITTEN, Reporter, WorkloadReport, outcome
from moorage.quota.grants import flavored, grants
from moorage.quota.status import weighted_share
from moorage.state.pending.assembly import FIRST_ATTEMPT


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


class Result(Struct, frozen=True):
    pods: list[PodReport]
    workloads: list[WorkloadReport]
    # Given if the result is about one workload, and that has no quota yet.
    cluster_queue: QueueUse | None = None


class Explainer:
    def __init__(self, snapshot: Snapshot, reporter: Reporter | None = None, most_pods: int | None = None) -> None:
        """Only the first `most_pods` pods of a result are judged and given."""
        self._most_pods = most_pods
        self._snapshot = snapshot
        self._state = snapshot.state
        self._pods = [pod for pod in self._state.pods.values() if snapshot.covers(pod.shape.namespace)]
        self._reporter = reporter or Reporter(snapshot)
        self._known: dict[tuple[str, str, str], Explanation] = {}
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
            ids = [state.workload_ids[pod.id] for pod in members]
            pods = [pod for pod in members if _is_pending(pod)]
        if not (pods or ids):
            where = f"namespace {snapshot.namespace}" if snapshot.namespace else "any namespace"
            raise BadInput(f"there is no {kind} {name} in {where}")
        return self._result(pods, filter(None, map(state.workloads.get, dict.fromkeys(ids))))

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
        reports = [self._report(pod) for pod in by_name[: self._most_pods]]
        told = self._reporter.reports(workloads)
        return Result(
            reports, told, self._queue(told[0].cluster_queue) if [e.state for e in told] == ["Pending"] else None
        )

    def _queue(self, name: str) -> QueueUse | None:
        snapshot = self._snapshot
        if name in self._state.cluster_queues:
            return QueueUse(name, list(quotas_of(snapshot, name)), weighted_share(snapshot.ledger.queue(name)))
        listed = (each for each in listed_queues(snapshot) if each.name == name)
        return next((QueueUse(name, each.quotas, each.weighted_share) for each in listed), None)

    def _report(self, pod: Pod) -> PodReport:
        if self._snapshot.whole:
            found = self._judge(pod)
        else:
            found = Explanation("" if pod.node else POD.message(pod) or NOTHING_WRITTEN, None, [])
        held = pod.awaits or (GATED if pod.gated else ON_HOLD if pod.on_hold and not pod.node else "")
        message = held or self._apart_from_its_fit(pod)
        profiles = self._reporter.forecasts.placer.cluster.profiles.of(pod.shape).names
        return PodReport(
            pod.shape.namespace,
            pod.name,
            pod.node or None,
            message or found.message,
            found.preemption,
            found.nodes,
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

    def _judge(self, pod: Pod) -> Explanation:
        """A pod in a queue is tried only on the flavors that its workload has, or would get."""
        workload = self._state.workload_of(pod.id)
        if workload is None or pod.shape.unsupported or workload.ended:
            return self._explain(pod, pod.shape)
        found, pending = Explanation("", None, []), self._state.pending.get(workload.id)
        if workload.admission:
            found = self._explain(pod, _flavored(workload, pod, workload.admission.grants), workload.id)
        elif pending and (plan := self._reporter.forecasts.of(pending).plan):
            found = self._explain(pod, _flavored(workload, pod, grants(self._state, pending, plan)))
        # Its queue decides whom it may preempt, so the victims are in its workload's report and not in the pod's.
        return replace(found, preemption=None)

    def _explain(self, pod: Pod, shape: Shape, admitted: str = "") -> Explanation:
        """The room that is kept for the pods of the `admitted` workload is theirs to use."""
        placer, placed = self._reporter.forecasts.placer, pod.id in self._state.occupants
        if not shape.profile:
            # On the log, another scheduler's pod has no profile.
            shape = derive(shape, profile=self._snapshot.settings.profiles[0].name)
        key = shape.key, pod.id if placed else pod.nominated_node, admitted
        if key not in self._known:
            with placer.cluster.without([pod.id, *self._state.vacant_slots.members(admitted)]):
                self._known[key] = explain(placer, shape, pod.nominated_node)
        return self._known[key]


def _flavored(workload: Workload, pod: Pod, granted: tuple[Grant, ...]) -> Shape:
    pod_set = workload.kind.pod_set_of(pod)
    return next((flavored(pod.shape, grant) for grant in granted if grant.pod_set_name == pod_set), pod.shape)


def _is_pending(pod: Pod) -> bool:
    return not (pod.node or pod.finished or pod.shape.terminating)
