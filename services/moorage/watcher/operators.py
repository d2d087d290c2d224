"""Projects an operator's object that is in a queue, and gives each of its pods a workload, a pod set and a rank."""

from math import prod
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events import facts
from moorage.events.admissions import Template
from moorage.events.decisions import MAX_MESSAGE
from moorage.events.shape import Shape, derive, size_of
from moorage.model.adapters import Adapter, OperatorObject
from moorage.model.controllers import Job
from moorage.model.field_paths import steps_of, value_at
from moorage.model.meta import Path
from moorage.model.pods import Pod
from moorage.quota.charges import charge_of
from moorage.rules.errors import FieldError
from moorage.rules.mutation import waits_for_a_label
from moorage.rules.operators import PodSetReading, Reading, as_job, pod_set_of, rank_of
from moorage.rules.unsupported import unsupported_in_operators
from moorage.watcher.dependencies import Dependencies
from moorage.watcher.expected_tolerations import ExpectedTolerations
from moorage.watcher.jobs import project_queued_job, queue_of
from moorage.watcher.oversized import MAX_FACT

_TOO_LARGE = f"Moorage does not support pod sets with more than {MAX_FACT // 1024} KiB of scheduling constraints"


class _Queued(NamedTuple):
    adapter: Adapter
    local_queue: str
    pod_sets: list[PodSetReading]


class Member(NamedTuple):
    """What a pod's owner adds to its fact."""

    shape: Shape
    workload: str
    rank: int


def workload_id(uid: str, replica: int | str) -> str:
    return f"{uid}/{replica}"


class Operators:
    def __init__(self, settings: Settings, dependencies: Dependencies, tolerations: ExpectedTolerations) -> None:
        self.adapters = {each.kind: each for each in settings.adapters}
        self._dependencies = dependencies
        self._tolerations = tolerations
        self._queued: dict[str, _Queued] = {}

    def queue_of(self, item: OperatorObject, before: facts.Job | None) -> str:
        """The queue that it is in unless one of its owners is queued. "" if it is in none."""
        settings = self._dependencies.settings(item.metadata.namespace)
        adapter, managing = self.adapters[type(item).__name__], settings.queueing.manage_jobs_without_queue_name
        if managing and not waits_for_a_label(adapter, item, kueue=settings.kueue_labels):
            settings = replace(settings, queueing=replace(settings.queueing, manage_jobs_without_queue_name=False))
        return queue_of(item.metadata, settings, before)

    def forget(self, uid: str) -> None:
        self._queued.pop(uid, None)

    def project(self, item: OperatorObject, queue: str, before: facts.Job | None) -> list[facts.Job]:
        """One fact, or one for each replica. `before` is the first of its previous facts."""
        reading = Reading(self.adapters[type(item).__name__], item, self._dependencies.lookup)
        first, replicas = self._project_one(reading, queue, before, 0)
        if replicas is None:
            return [first]
        made, are_alike = [], replicas < 2 or reading.pod_sets(0) == reading.pod_sets(1)
        for index in range(replicas):
            fact = first if are_alike else self._project_one(reading, queue, before, index)[0]
            # The stamp and the messages of each replica are on its pods.
            id, name = workload_id(fact.id, index), f"{fact.name}-{index}"
            made.append(replace(fact, id=id, name=name, stamp=None, recorded=None, waiting=""))
        return made

    def _project_one(
        self, reading: Reading, queue: str, before: facts.Job | None, replica: int
    ) -> tuple[facts.Job, int | None]:
        """Also returns the number of replicas."""
        adapter, item, uid = reading.adapter, reading.item, reading.item.metadata.uid
        try:
            pod_sets, replicas = reading.pod_sets(replica), reading.replicas
            parts = [self._project_part(as_job(reading, each), queue, before) for each in pod_sets]
            operated = tuple(map(_operated, parts, pod_sets))
            self._queued[uid] = _Queued(adapter, queue, pod_sets)
            problem = unsupported_in_operators(reading, pod_sets, kueue_labels=self._settings(item).kueue_labels)
            problem = _TOO_LARGE if size_of(operated) > MAX_FACT // 2 else problem
        except (FieldError, ValueError, msgspec.ValidationError) as error:
            pod_sets, replicas, parts, operated, problem = [], 1 if adapter.replicas else None, [], (), str(error)
        whole = self._project_part(as_job(reading, None), queue, before)
        if not operated or problem == _TOO_LARGE:
            # It may be running, and then it goes on with the pod sets that it had.
            self._queued.setdefault(uid, _Queued(adapter, queue, []))
            operated = (
                before.operated.pod_sets if before and before.operated else (facts.OperatedPodSet(whole.shape, 0),)
            )
        problem = problem or next((each.shape.unsupported for each in operated if each.shape.unsupported), "")
        written = [part for part, each in zip(parts, pod_sets, strict=True) if each.is_written]
        fact = replace(
            whole,
            shape=derive(operated[0].shape, unsupported=problem[:MAX_MESSAGE]),
            template=Template(count := sum(each.count for each in operated)),
            count=count,
            grace_seconds=max((each.grace_seconds for each in parts), default=whole.grace_seconds),
            finished=whole.finished or bool(reading.outcome),
            ended=reading.outcome,
            replaces_late=any(each.replaces_late for each in pod_sets),
            foreign=bool(written) and all(part.foreign for part in written),
            operated=facts.Operated(item.ref, type(item).plural, *_suspend_field(adapter, item), operated),
        )
        return fact, replicas

    def member(self, pod: Pod, shape: Shape, top: str) -> Member | None:
        """`top` is the uid of its topmost queued owner."""
        if (queued := self._queued.get(top)) is None:
            return None
        labels, replicas = pod.metadata.labels, queued.adapter.replicas
        pod_set, cost = pod_set_of(queued.pod_sets, labels), charge_of(shape, self._settings(pod).queueing)
        shape = derive(
            shape, local_queue=queued.local_queue, charge=cost, pod_set_name=pod_set.name if pod_set else "?"
        )
        id = workload_id(top, labels.get(replicas.index_label, "")) if replicas else top
        return Member(shape, id, rank_of(pod_set, labels) if pod_set else -1)

    def _settings(self, item: OperatorObject | Pod) -> Settings:
        return self._dependencies.settings(item.metadata.namespace)

    def _project_part(self, job: Job, queue: str, before: facts.Job | None) -> facts.Job:
        namespace = job.metadata.namespace
        settings, added = self._dependencies.settings(namespace), self._tolerations.of(namespace)
        fact = project_queued_job(job, queue, settings, self._dependencies.shapes, added, before)
        return replace(fact, terms=replace(fact.terms, min_count=0))


def _operated(part: facts.Job, pod_set: PodSetReading) -> facts.OperatedPodSet:
    shape, resumes = derive(part.shape, pod_set_name=pod_set.name), any(each.done for each in pod_set.rule.count)
    # A pod set that is itself one group has lost that factor's index.
    others = pod_set.indexes[max(len(pod_set.indexes) - len(pod_set.rule.count) + 1, 0) :]
    group_size = prod(each.size for each in others) if resumes else 0
    return facts.OperatedPodSet(shape, pod_set.left, pod_set.size, pod_set.late, resumes, group_size)


def _suspend_field(adapter: Adapter, item: OperatorObject) -> tuple[Path, int]:
    """Its path, and how many of that path's steps lead through mappings that the object has."""
    path, content = steps_of(adapter.suspend), {"spec": item.spec}
    return path, sum(isinstance(value_at(content, path[:length]), dict) for length in range(1, len(path)))
