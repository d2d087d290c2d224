"""Pods that join a queue by their own labels: a pod group, or a single pod, which is a group of one."""

from collections.abc import Iterable
from typing import Any, cast

from moorage.events.admissions import Grant
from moorage.events.attempts import attempt_text, is_recorded
from moorage.events.decisions import Attempt
from moorage.events.facts import Pod
from moorage.events.writes import PatchPod, Write
from moorage.kinds.pods import creation_order, has_succeeded, is_living, is_on_hold, last_bound, needs_node
from moorage.kinds.workload import Asked, Outcome, PodSet, Workload, WorkloadKind, WorkloadObject
from moorage.model.names import ATTEMPT
from moorage.rules.operators import MOST_POD_SETS

# A pod group has no uid, so its id is this prefix followed by NAMESPACE/NAME.
GROUP_PREFIX = "group/"
GATED = "it is held back by a scheduling gate"


def group_id(pod: Pod) -> str:
    """The id of the workload of a pod that joins a queue by its own labels."""
    return f"{GROUP_PREFIX}{pod.shape.namespace}/{pod.terms.group}" if pod.terms.group else pod.id


class PodGroupKind(WorkloadKind):
    def name_of(self, item: WorkloadObject) -> str:
        return item.terms.group or item.name

    def size(self, item: WorkloadObject) -> int:
        return item.terms.group_size or 1

    def asked(self, workload: Workload, attempt: Attempt) -> Asked | None:
        """A group is complete once its living and succeeded pods make up its size. Any later pods are spare."""
        if not workload.pods.where(needs_node):
            return None
        first = workload.object
        size, name, pods = self.size(first), self.name_of(first), []
        if len(workload.pods) >= size:
            pods = self.by_rank(pod for pod in workload.living if pod.node or needs_node(pod))
            size -= _succeeded_in_this_run(workload, size) if len(pods) < size else 0
        if len(pods) < size:
            problem = f"pod group {name} is waiting for all its {first.terms.group_size} pods"
            return Asked(first, (PodSet(first.shape, 1),), problem)
        pod_sets = _pod_sets(pods[:size])
        terms = {(pod.shape.local_queue, pod.terms.group_size) for pod in pods}
        problem = f"the pods of group {name} disagree on its queue or its size" if len(terms) > 1 else ""
        if len(pod_sets) > MOST_POD_SETS:
            pod_sets, problem = pod_sets[:1], f"Moorage does not support a pod group of over {MOST_POD_SETS} shapes"
        return Asked(pods[0], pod_sets, next((pod.shape.unsupported for pod in pods if pod.shape.unsupported), problem))

    def why_not_asking(self, workload: Workload) -> str:
        pod = cast(Pod, workload.object)
        return pod.awaits or GATED if pod.gated else "it runs, but no ClusterQueue can be charged for it"

    def pod_set_of(self, pod: Pod) -> str:
        return pod.shape.pod_set_name

    def is_on_hold(self, workload: Workload) -> bool:
        return bool(workload.pods.where(is_on_hold))

    def is_ready(self, workload: Workload, pods: int) -> bool:
        return len(workload.pods.where(_is_ready)) >= pods

    def is_finished(self, workload: Workload) -> bool:
        return not workload.living

    def has_run(self, workload: Workload) -> bool:
        """The pods of its next run may be there already when the last of this one is seen to end."""
        if self.is_finished(workload) or workload.admission is None:
            return True
        needed = sum(max(self.pods_needed(workload, grant), 0) for grant in workload.admission.grants)
        return not needed or (
            needed < self.size(workload.object) <= len(workload.living) and bool(self.succeeded(workload))
        )

    def may_grow(self, workload: Workload) -> bool:
        return workload.object.terms.may_grow

    def expects_pods(self, workload: Workload) -> bool:
        return any(pod.shape.local_queue for pod in workload.pods.values())

    def succeeded(self, workload: Workload, besides: tuple[str, ...] = ()) -> tuple[str, ...]:
        return tuple(sorted(workload.pods.besides(besides, has_succeeded)))

    def pods_needed(self, workload: Workload, grant: Grant) -> int:
        newly = workload.pods.besides(workload.admission.succeeded if workload.admission else (), has_succeeded)
        return grant.count + grant.given_back - sum(self.pod_set_of(e) == grant.pod_set_name for e in newly.values())

    def started(self, workload: Workload) -> WorkloadObject | None:
        return last_bound(workload.pods)

    def recorded(self, workload: Workload) -> Attempt | None:
        pod = workload.pods.greatest(_attempt_order)
        return pod.recorded if pod else None

    def running(self, workload: Workload, started: WorkloadObject, attempt: Attempt) -> Asked:
        """The pods count as they are, even if the group is no longer complete. Those beyond its size are spare."""
        bound = [pod for pod in workload.living if pod.node]
        staying = sum(not pod.shape.terminating for pod in bound)
        waiting = self.by_rank(pod for pod in workload.living if not pod.node)[: max(self.size(started) - staying, 0)]
        return Asked(started, _pod_sets(self.by_rank(bound + waiting)))

    def restore(self, workload: Workload, attempt: Attempt | None) -> Write | None:
        """A pod that is bound has the attempt from its Binding. While none is, one that waits is given it."""
        if attempt is None or is_recorded(attempt, self.recorded(workload)):
            return None
        pod = min((each for each in workload.living if not each.node), key=creation_order, default=None)
        return PatchPod(pod.ref, pod.version, pod.annotated, {ATTEMPT: attempt_text(attempt, pod.id)}) if pod else None

    def message(self, item: WorkloadObject) -> str:
        return condition.message if (condition := cast(Pod, item).scheduled) else ""

    def outcome(self, item: WorkloadObject) -> Outcome:
        phase = cast(Pod, item).phase
        return phase if phase == "Succeeded" or (phase == "Failed" and not item.shape.terminating) else "Deleted"

    def audit_fields(self, item: WorkloadObject) -> dict[str, Any]:
        pod = cast(Pod, item)
        own = {"controller": pod.controller, "node": pod.node, "grace_seconds": pod.grace_seconds, "gated": pod.gated}
        return own | {"other_scheduler": not pod.shape.profile}


def _is_ready(pod: Pod) -> bool:
    return pod.ready and is_living(pod)


def _attempt_order(pod: Pod) -> object:
    return (pod.recorded.number, pod.recorded.id) if pod.recorded and is_living(pod) else None


def _succeeded_in_this_run(workload: Workload, size: int) -> int:
    """A group can run again under its name, while the pods that succeeded in earlier runs are still there."""
    pods = [pod for pod in workload.pods.values() if pod.terms.group_size == size]
    # An admission for all the group's pods began a run.
    stamps = (pod.stamp for pod in pods if pod.stamp)
    began = max((each.at for each in stamps if sum(grant.count for grant in each.grants) >= size), default=0.0)
    return sum(pod.phase == "Succeeded" and not (pod.stamp and pod.stamp.at < began) for pod in pods) % size


def _pod_sets(pods: Iterable[Pod]) -> tuple[PodSet, ...]:
    by_name: dict[str, list[Pod]] = {}
    for pod in pods:
        by_name.setdefault(pod.shape.pod_set_name, []).append(pod)
    ranked = (sorted(alike, key=lambda pod: pod.rank) for alike in by_name.values())
    return tuple(PodSet(alike[0].shape, len(alike), tuple(pod.id for pod in alike)) for alike in ranked)


POD_GROUP, POD = PodGroupKind("PodGroup"), PodGroupKind("Pod")
