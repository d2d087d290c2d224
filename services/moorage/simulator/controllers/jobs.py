"""Jobs. A pod that is deleted or fails is replaced, and only a failure counts against backoffLimitPerIndex."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from moorage.model.controllers import Job, index_ranges
from moorage.model.names import COMPLETION_INDEX, CONTROLLER_UIDS, JOB_NAMES, SIMULATE_RESUME, SIMULATE_RUNTIMES
from moorage.model.pods import Condition, Pod
from moorage.simulator.cluster import kubelet
from moorage.simulator.cluster.pods import active, completion_index, finished, ready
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
    # The pods that are being deleted, by name, with their indexes.
    terminating: dict[str, int | None] = field(default_factory=dict)
    ready: int = 0
    succeeded: int = 0
    # The rest is for an Indexed Job. How often each index has failed, and those that have failed for good:
    failures: Counter[int] = field(default_factory=Counter)
    failed: set[int] = field(default_factory=set)
    # The indexes that are done, have failed for good, or have an active pod.
    taken: set[int] = field(default_factory=set)
    # Every index below this one is taken, or else in the heap of those whose pod was lost.
    next_index: int = 0
    lost: list[int] = field(default_factory=list)

    def take_index(self, busy: Container[int | None]) -> int:
        """The lowest that is neither taken nor busy."""
        passed = []
        while True:
            if self.lost:
                index = heapq.heappop(self.lost)
            else:
                index, self.next_index = self.next_index, self.next_index + 1
            if index in self.taken:
                continue
            if index not in busy:
                break
            passed.append(index)
        for each in passed:
            heapq.heappush(self.lost, each)
        return index

    def free_index(self, index: int) -> None:
        self.taken.discard(index)
        if index < self.next_index:
            heapq.heappush(self.lost, index)


def end(job: Job, store: Store, condition: Condition) -> None:
    """The controller then deletes the pods that it has left."""
    store.update(job, status=replace(job.status, conditions=(*job.status.conditions, condition)))


class Jobs(PodController[Job]):
    kind = Job

    def __init__(self, controllers: Controllers) -> None:
        super().__init__(controllers)
        self._progress: defaultdict[Key, _Progress] = defaultdict(_Progress)
        # By uid. Their pods are nothing to a later Job of the same name.
        self._deleted: set[str] = set()
        self.store.listen(Job, self._job_changed)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old and new is None:
            self._deleted.add(old.metadata.uid)
            self._progress.pop(key_of(old), None)

    def pod_changed(self, owner: Key, old: Pod | None, new: Pod | None) -> None:
        if self._deleted and (pod := new or old) and (ref := pod.metadata.controller) and ref.uid in self._deleted:
            return
        progress = self._progress[owner]
        if new and new.metadata.deletion_timestamp and not finished(new):
            progress.terminating[new.metadata.name] = completion_index(new)
        elif old and old.metadata.name in progress.terminating:
            del progress.terminating[old.metadata.name]
            self.wake(owner)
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
            if progress.known and not progress.running:
                self.wake(owner)
        elif old and active(old) and not active(new):
            progress.active.pop(old.metadata.name, None)
            progress.succeeded += succeeded
            if not succeeded and (index := completion_index(old)) is not None:
                progress.failures[index] += new is not None and new.status.phase == "Failed"
                job = self.store.get(Job, owner)
                limit = job.spec.backoff_limit_per_index if job else None
                if limit is not None and progress.failures[index] > limit:
                    progress.failed.add(index)
                else:
                    progress.free_index(index)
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
        if progress.failures and progress.failed:
            status = replace(status, failed_indexes=",".join(map(str, sorted(progress.failed))))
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
            left = spec.completions - progress.succeeded - len(progress.failed)
        awaited = list(progress.terminating.values()) if spec.pod_replacement_policy == "Failed" else []
        busy = set(awaited)
        for lacking in range(min(left, spec.parallelism) - len(progress.active) - len(awaited), 0, -1):
            if not self._make_pod(job, progress, busy, lacking):
                break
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

    def _make_pod(self, job: Job, progress: _Progress, busy: Container[int | None], lacking: int) -> Pod | None:
        name, prefix, template, index = job.metadata.name, "", job.spec.template, None
        labels = dict.fromkeys(JOB_NAMES, name) | dict.fromkeys(CONTROLLER_UIDS, job.metadata.uid)
        if job.spec.completion_mode == "Indexed":
            labels[COMPLETION_INDEX] = str(index := progress.take_index(busy))
            prefix = f"{name}-{labels[COMPLETION_INDEX]}-"
        elif SIMULATE_RUNTIMES in job.metadata.annotations or SIMULATE_RESUME in job.metadata.annotations:
            # The kubelet needs an index to tell the pods apart. It is an annotation, because a label would give
            # each pod a different shape.
            annotations = template.metadata.annotations | {COMPLETION_INDEX: str(index := progress.take_index(busy))}
            template = replace(template, metadata=replace(template.metadata, annotations=annotations))
        pod = self.controllers.make_pod(job, template, prefix=prefix, labels=labels, lacking=lacking)
        if pod is None and index is not None:
            progress.free_index(index)
        return pod


def _recall(job: Job, progress: _Progress) -> None:
    """A dump may lack the pods that its status counts."""
    progress.known = True
    progress.succeeded = max(progress.succeeded, job.status.succeeded)
    completions = job.spec.completions or 0
    failed = index_ranges(job.status.failed_indexes, completions)
    progress.failed.update(*failed)
    progress.taken.update(*index_ranges(job.status.completed_indexes, completions), *failed)
