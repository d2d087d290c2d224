"""Pods that join a queue by their own labels: a pod group, or a single pod, which is a group of one."""

from collections.abc import Iterable
from typing import Any, cast

from moorage.events.admissions import Grant
from moorage.events.decisions import Attempt
from moorage.events.facts import Pod
from moorage.kinds.pods import creation_order, is_over, needs_node
from moorage.kinds.workload import Asked, Outcome, PodSet, Workload, WorkloadKind, WorkloadObject

# A pod group has no uid, so its id is this prefix followed by NAMESPACE/NAME.
GROUP_PREFIX = "group/"
GATED = "it is held back by a scheduling gate"
# Every pod of a group is stamped with all the group's pod sets, so there cannot be many.
_MAX_POD_SETS = 32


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
        if not any(map(needs_node, workload.pods.values())):
            return None
        first = workload.object
        size, name, pods = self.size(first), self.name_of(first), []
        if len(workload.pods) >= size:
            size -= len(self.succeeded(workload))
            pods = self.by_rank(pod for pod in workload.living if pod.node or needs_node(pod))
        if len(pods) < size or size < 1:
            problem = f"pod group {name} is waiting for all its {first.terms.group_size} pods"
            return Asked(first, (PodSet(first.shape, 1),), problem)
        pod_sets = _pod_sets(pods[:size])
        terms = {(pod.shape.local_queue, pod.terms.group_size) for pod in pods}
        problem = f"the pods of group {name} disagree on its queue or its size" if len(terms) > 1 else ""
        if len(pod_sets) > _MAX_POD_SETS:
            pod_sets, problem = pod_sets[:1], f"Moorage does not support a pod group of over {_MAX_POD_SETS} shapes"
        return Asked(pods[0], pod_sets, next((pod.shape.unsupported for pod in pods if pod.shape.unsupported), problem))

    def why_not_asking(self, workload: Workload) -> str:
        return GATED if cast(Pod, workload.object).gated else "it runs, but no ClusterQueue can be charged for it"

    def pod_set_of(self, pod: Pod) -> str:
        return pod.shape.pod_set_name

    def is_on_hold(self, workload: Workload) -> bool:
        return any(pod.on_hold for pod in workload.pods.values())

    def is_ready(self, workload: Workload, pods: int) -> bool:
        return sum(pod.ready for pod in workload.living) >= pods

    def is_finished(self, workload: Workload) -> bool:
        return all(map(is_over, workload.pods.values()))

    def expects_pods(self, workload: Workload) -> bool:
        return any(pod.shape.local_queue for pod in workload.pods.values())

    def succeeded(self, workload: Workload) -> tuple[str, ...]:
        return tuple(sorted(pod.id for pod in workload.pods.values() if pod.phase == "Succeeded"))

    def pods_needed(self, workload: Workload, grant: Grant) -> int:
        counted = workload.admission.succeeded if workload.admission else ()
        newly = set(self.succeeded(workload)).difference(counted)
        return grant.count - sum(workload.pods[uid].shape.pod_set_name == grant.pod_set_name for uid in newly)

    def started(self, workload: Workload) -> WorkloadObject | None:
        bound = (pod for pod in workload.pods.values() if pod.node and not pod.finished)
        return max(bound, key=lambda pod: (pod.stamp.at if pod.stamp else 0.0, creation_order(pod)), default=None)

    def running(self, workload: Workload, started: WorkloadObject, attempt: Attempt) -> Asked:
        """The pods count as they are, even if the group is no longer complete."""
        return Asked(started, _pod_sets(self.by_rank(workload.living)))

    def message(self, item: WorkloadObject) -> str:
        return condition.message if (condition := cast(Pod, item).scheduled) else ""

    def outcome(self, item: WorkloadObject) -> Outcome:
        phase = cast(Pod, item).phase
        return phase if phase == "Succeeded" or (phase == "Failed" and not item.shape.terminating) else "Deleted"

    def audit_fields(self, item: WorkloadObject) -> dict[str, Any]:
        pod = cast(Pod, item)
        own = {"controller": pod.controller, "node": pod.node, "grace_seconds": pod.grace_seconds, "gated": pod.gated}
        return own | {"other_scheduler": not pod.shape.profile}


def _pod_sets(pods: Iterable[Pod]) -> tuple[PodSet, ...]:
    by_name: dict[str, list[Pod]] = {}
    for pod in pods:
        by_name.setdefault(pod.shape.pod_set_name, []).append(pod)
    return tuple(PodSet(alike[0].shape, len(alike), tuple(pod.id for pod in alike)) for alike in by_name.values())


POD_GROUP, POD = PodGroupKind("PodGroup"), PodGroupKind("Pod")
