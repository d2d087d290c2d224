"""Makes workloads out of Jobs and pods."""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from moorage.events.decisions import Attempt
from moorage.events.facts import ClusterQueue, Job, LocalQueue, Namespace, Pod, PriorityClass
from moorage.events.shape import Shape
from moorage.model.meta import qualified
from moorage.model.selectors import flatten, matches
from moorage.state.pending.equivalence import class_keys, is_particular
from moorage.state.pending.workload import DefaultSortKey, NodeSortKey, PendingWorkload, PodSet
from moorage.state.policy.guard import Policies, only

# The role of every pod of a Job.
JOB_ROLE = "main"
# A pod group has no uid, so its id is this and then NAMESPACE/NAME.
GROUP_PREFIX = "group/"
# Every pod of a group bears a stamp that lists them all.
_MAX_POD_SETS = 32
_FIRST = Attempt(id="", number=0)


def is_over(pod: Pod | None) -> bool:
    """It holds nothing and never will. The API server does not bind a pod that is being deleted."""
    return pod is None or pod.finished or (pod.shape.terminating and not pod.node)


def needs_node(pod: Pod) -> bool:
    return bool(pod.shape.profile) and not (pod.node or pod.gated or pod.on_hold or is_over(pod))


def group_id(pod: Pod) -> str:
    """The workload of a pod that joins a queue by its own label."""
    return f"{GROUP_PREFIX}{pod.shape.namespace}/{pod.terms.group}" if pod.terms.group else pod.id


def in_order(pods: Iterable[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: (pod.created, pod.arrival, pod.id))


def plain_workload(pod: Pod, attempt: Attempt | None, since: int) -> PendingWorkload:
    shape, attempt = pod.shape, attempt or _FIRST
    rank = NodeSortKey(-shape.priority, DefaultSortKey(-shape.priority, pod.created, pod.arrival, pod.id))
    pod_sets = (PodSet(shape, 1, (pod.id,)),)
    owner, backing_off = pod.controller or pod.id, bool(attempt.not_before)
    return PendingWorkload(pod.id, pod.name, shape.key, pod_sets, rank, owner, attempt.number, backing_off, since)


class Assembly(NamedTuple):
    local_queues: Mapping[str, LocalQueue]
    cluster_queues: Mapping[str, ClusterQueue]
    namespaces: Mapping[str, Namespace]
    priority_classes: Mapping[str, PriorityClass]
    attempts: Mapping[str, Attempt]
    policies: Policies
    refusals: Container[str]

    def of_job(self, job: Job) -> PendingWorkload:
        attempt = self.attempts.get(job.id, _FIRST)
        shape = attempt.observed if attempt.observed and attempt.observed_for == job.shape.key else job.shape
        problem = "" if job.template.parallelism else "it asks for no pods: its parallelism is 0"
        return self.queued(job.id, job.name, job, (PodSet(shape, job.count),), problem)

    def of_pods(self, id: str, members: Mapping[str, Pod]) -> PendingWorkload | None:
        """A pod group is complete once its living and succeeded members make up its size. Later ones are spare."""
        first = next((pod for pod in members.values() if not is_over(pod)), None)
        if first is None:
            return None
        size, name = first.terms.group_size or 1, first.terms.group or first.name
        pods = []
        if len(members) >= size:
            size -= sum(pod.phase == "Succeeded" for pod in members.values())
            pods = in_order(pod for pod in members.values() if pod.node or needs_node(pod) if not is_over(pod))
        if len(pods) < size or size < 1:
            problem = f"pod group {name} is waiting for all its {first.terms.group_size} pods"
            return self.queued(id, name, first, (PodSet(first.shape, 1),), problem)
        by_role: dict[str, list[Pod]] = {}
        for pod in pods[:size]:
            by_role.setdefault(pod.shape.pod_set_name, []).append(pod)
        pod_sets = tuple(PodSet(set_[0].shape, len(set_), tuple(pod.id for pod in set_)) for set_ in by_role.values())
        terms = {(pod.shape.local_queue, pod.terms.group_size) for pod in pods}
        problem = f"the pods of group {name} disagree on its queue or its size" if len(terms) > 1 else ""
        if len(pod_sets) > _MAX_POD_SETS:
            pod_sets, problem = pod_sets[:1], f"Moorage does not support a pod group of over {_MAX_POD_SETS} shapes"
        problem = next((pod.shape.unsupported for pod in pods if pod.shape.unsupported), problem)
        return self.queued(id, name, pods[0], pod_sets, problem, [pod.shape.key for pod in pods[:size]])

    def priority(self, subject: Job | Pod) -> int | None:
        """None if its WorkloadPriorityClass is missing."""
        if not subject.terms.priority_class:
            return subject.shape.priority
        known = self.priority_classes.get(subject.terms.priority_class)
        return known.value if known else None

    def queued(
        self,
        id: str,
        name: str,
        subject: Job | Pod,
        pod_sets: tuple[PodSet, ...],
        problem: str = "",
        members: Iterable[str] = (),
    ) -> PendingWorkload:
        attempt, shape, priority = self.attempts.get(id, _FIRST), pod_sets[0].shape, self.priority(subject)
        local = self.local_queues.get(qualified(shape.namespace, shape.local_queue))
        if priority is None:
            problem = problem or f"WorkloadPriorityClass {subject.terms.priority_class} does not exist"
        problem = shape.unsupported or problem or (self._shut_out(local, shape) if local else "")
        min_count = subject.terms.min_count if subject.terms.min_count < pod_sets[0].size else 0
        cluster_queue = local.spec.cluster_queue if local else ""
        job_labels = subject.labels if isinstance(subject, Job) else {}
        chosen = self.policies.chosen.get(cluster_queue)
        terms = (
            cluster_queue,
            priority,
            min_count,
            attempt.timed_out,
            attempt.preemptions,
            problem,
            sorted(only(job_labels, chosen.label_keys).items()) if chosen else [],
        )
        particular = is_particular(self.cluster_queues.get(cluster_queue), attempt.preemptions)
        class_key, finer_digest = class_keys(pod_sets, members, terms, self.refusals, particular=particular)
        queued_at = subject.created if attempt.queued_at is None else attempt.queued_at
        turn = DefaultSortKey(-(priority or 0), queued_at, subject.arrival, id)
        return PendingWorkload(
            id=id,
            name=name,
            class_key=class_key,
            finer_digest=finer_digest,
            pod_sets=pod_sets,
            node_order=NodeSortKey(-shape.priority, turn),
            owner=id,
            attempt=attempt.number,
            backing_off=bool(attempt.not_before),
            since=0,
            cluster_queue=cluster_queue,
            min_count=min_count,
            timed_out=attempt.timed_out,
            problem=problem,
            preemptions=attempt.preemptions,
            job_labels=job_labels,
            max_seconds=subject.terms.max_seconds,
        )

    def _shut_out(self, local: LocalQueue, shape: Shape) -> str:
        """Reasons that hold for some of a ClusterQueue's workloads only, and so must not block the others."""
        if local.spec.stop_policy != "None":
            return f"LocalQueue {local.id} is stopped"
        queue, namespace = self.cluster_queues.get(local.spec.cluster_queue), self.namespaces.get(shape.namespace)
        if queue and not (namespace and matches(flatten(queue.spec.namespace_selector), namespace.labels)):
            return f"the namespaceSelector of ClusterQueue {queue.id} does not match namespace {shape.namespace}"
        return ""
