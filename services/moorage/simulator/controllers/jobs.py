"""Jobs. A pod that is preempted is replaced at once, and counts against no backoff limit."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from moorage.model.controllers import Job, index_ranges
from moorage.model.names import SIMULATE_RESUME, SIMULATE_RUNTIMES
from moorage.model.pods import Condition, Pod
from moorage.simulator.cluster import kubelet
from moorage.simulator.cluster.pods import COMPLETION_INDEX, active, completion_index, disrupted, ready
from moorage.simulator.cluster.store import Key, Store, key_of
from moorage.simulator.controllers.base import Controllers, PodController

_FAILED_INDEXES = Condition("Failed", "True", "FailedIndexes")


@dataclass(slots=True)
class _Progress:
    known: bool = False
    running: bool = False
    # How many times it has been started or resumed.
    runs: int = 0
    # Names of pods.
    active: dict[str, None] = field(default_factory=dict)
    ready: int = 0
    succeeded: int = 0
    # The rest is for an Indexed Job. How many indexes have failed for good, and those that are done or have a pod:
    failed: int = 0
    taken: set[int] = field(default_factory=set)
    # Every index below this one is taken, or else in the heap of those whose pod was lost.
    next_index: int = 0
    lost: list[int] = field(default_factory=list)

    def take_index(self) -> int:
        if self.lost:
            return heapq.heappop(self.lost)
        while self.next_index in self.taken:
            self.next_index += 1
        return self.next_index


def end(job: Job, store: Store, condition: Condition) -> None:
    """The controller then deletes the pods that it has left."""
    store.update(job, status=replace(job.status, conditions=(*job.status.conditions, condition)))


class Jobs(PodController[Job]):
    kind = Job

    def __init__(self, controllers: Controllers) -> None:
        super().__init__(controllers)
        self._progress: defaultdict[Key, _Progress] = defaultdict(_Progress)

    def pod_changed(self, owner: Key, old: Pod | None, new: Pod | None) -> None:
        progress = self._progress[owner]
        succeeded = new is not None and new.status.phase == "Succeeded"
        if change := ready(new) - ready(old):
            progress.ready += change
            self.wake(owner)
        if old is None and new:
            if active(new):
                progress.active[new.metadata.name] = None
            progress.succeeded += succeeded
            if (succeeded or active(new)) and (index := completion_index(new)) is not None:
                progress.taken.add(index)
        elif old and active(old) and not active(new):
            del progress.active[old.metadata.name]
            progress.succeeded += succeeded
            if disrupted(old, new) and (index := completion_index(old)) is not None:
                progress.taken.discard(index)
                if index < progress.next_index:
                    heapq.heappush(progress.lost, index)
            self.wake(owner)

    def sync(self, owner: Job) -> None:
        progress, status = self._progress[key_of(owner)], owner.status
        if not progress.known:
            _recall(owner, progress)
        if owner.spec.suspend or owner.finished:
            progress.running = False
            self._delete_pods(owner, progress)
        else:
            if not progress.running:
                status = replace(status, start_time=self._start(owner, progress))
            if not self._scale(owner, progress):
                ending = _FAILED_INDEXES if progress.failed else Condition("Complete", "True")
                status = replace(status, conditions=(*status.conditions, ending))
        status = replace(status, active=len(progress.active), ready=progress.ready, succeeded=progress.succeeded)
        if status != owner.status:
            self.store.update(owner, status=status)

    def _start(self, job: Job, progress: _Progress) -> datetime:
        """Returns its startTime. That and its deadline begin anew each time it is resumed."""
        progress.running = True
        progress.runs += 1
        if job.spec.active_deadline_seconds is not None:
            self.agenda.after(job.spec.active_deadline_seconds, self._expire, (key_of(job), progress.runs))
        return (progress.runs == 1 and job.status.start_time) or self.agenda.timestamp()

    def _scale(self, job: Job, progress: _Progress) -> bool:
        """Returns whether it has any work left."""
        spec = job.spec
        if spec.completions is None:
            left = 0 if progress.succeeded else max(spec.parallelism, 1)
        else:
            left = spec.completions - progress.succeeded - progress.failed
        for _ in range(min(left, spec.parallelism) - len(progress.active)):
            self._make_pod(job, progress)
        return left > 0 or bool(progress.active)

    def _delete_pods(self, job: Job, progress: _Progress) -> None:
        for name in list(progress.active):
            if pod := self.store.get(Pod, (job.metadata.namespace, name)):
                kubelet.delete(pod, self.store, self.agenda)

    def _expire(self, run: tuple[Key, int]) -> None:
        key, number = run
        progress = self._progress[key]
        if progress.running and progress.runs == number and (job := self.store.get(Job, key)) and not job.finished:
            end(job, self.store, Condition("Failed", "True", "DeadlineExceeded"))

    def _make_pod(self, job: Job, progress: _Progress) -> None:
        name, prefix, template = job.metadata.name, "", job.spec.template
        labels = {"job-name": name, "controller-uid": job.metadata.uid}
        labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
        if job.spec.completion_mode == "Indexed":
            labels[COMPLETION_INDEX] = str(progress.take_index())
            prefix = f"{name}-{labels[COMPLETION_INDEX]}-"
        elif SIMULATE_RUNTIMES in job.metadata.annotations or SIMULATE_RESUME in job.metadata.annotations:
            # The kubelet needs an index to tell the pods apart. It is an annotation, because a label would give
            # each pod a different shape.
            annotations = template.metadata.annotations | {COMPLETION_INDEX: str(progress.take_index())}
            template = replace(template, metadata=replace(template.metadata, annotations=annotations))
        self.controllers.make_pod(job, template, prefix=prefix, labels=labels)


def _recall(job: Job, progress: _Progress) -> None:
    """A dump may lack the pods that its status counts."""
    progress.known = True
    progress.succeeded = max(progress.succeeded, job.status.succeeded)
    completions = job.spec.completions or 0
    failed = index_ranges(job.status.failed_indexes, completions)
    progress.failed = sum(map(len, failed))
    progress.taken.update(*index_ranges(job.status.completed_indexes, completions), *failed)
