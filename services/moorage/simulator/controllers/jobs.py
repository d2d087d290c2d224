"""Jobs. A pod that is preempted is replaced at once, and counts against no backoff limit."""

import heapq
import re
from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from moorage.model.controllers import Job
from moorage.model.pods import Condition, Pod
from moorage.simulator import kubelet
from moorage.simulator.controllers.base import Controllers, PodController
from moorage.simulator.pods import active, disrupted
from moorage.simulator.store import Key, Store, key_of

_INDEX = "batch.kubernetes.io/job-completion-index"
_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


@dataclass(slots=True)
class _Progress:
    started: bool = False
    # Names of pods.
    active: dict[str, None] = field(default_factory=dict)
    succeeded: int = 0
    # The rest is for an Indexed Job. Indexes that are done or have a pod:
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


def ended(job: Job) -> bool:
    return any(c.type in ("Complete", "Failed") and c.status == "True" for c in job.status.conditions)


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
        if old is None and new:
            if active(new):
                progress.active[new.metadata.name] = None
            progress.succeeded += succeeded
            if (succeeded or active(new)) and (index := _index(new)) is not None:
                progress.taken.add(index)
        elif old and active(old) and not active(new):
            del progress.active[old.metadata.name]
            progress.succeeded += succeeded
            if disrupted(old, new) and (index := _index(old)) is not None:
                progress.taken.discard(index)
                if index < progress.next_index:
                    heapq.heappush(progress.lost, index)
            self.wake(owner)

    def sync(self, owner: Job) -> None:
        spec, progress = owner.spec, self._progress[key_of(owner)]
        if spec.suspend or ended(owner):
            for name in list(progress.active):
                if pod := self.store.get(Pod, (owner.metadata.namespace, name)):
                    kubelet.delete(pod, self.store, self.agenda)
            return
        if not progress.started:
            self._start(owner, progress)
        if spec.completions is None:
            left = 0 if progress.succeeded else max(spec.parallelism, 1)
        else:
            left = spec.completions - progress.succeeded
        if left <= 0 and not progress.active:
            end(owner, self.store, Condition("Complete", "True"))
        for _ in range(min(left, spec.parallelism) - len(progress.active)):
            self._make_pod(owner, progress)

    def _start(self, job: Job, progress: _Progress) -> None:
        progress.started = True
        # A dump may lack the pods that its status counts.
        progress.succeeded = max(progress.succeeded, job.status.succeeded)
        for first, last in _RANGE.findall(job.status.completed_indexes):
            progress.taken.update(range(int(first), min(int(last or first) + 1, job.spec.completions or 0)))
        if job.spec.active_deadline_seconds is not None:
            self.agenda.after(job.spec.active_deadline_seconds, self._expire, key_of(job))

    def _expire(self, key: Key) -> None:
        if (job := self.store.get(Job, key)) and not ended(job):
            end(job, self.store, Condition("Failed", "True", "DeadlineExceeded"))

    def _make_pod(self, job: Job, progress: _Progress) -> None:
        name, prefix = job.metadata.name, ""
        labels = {"job-name": name, "controller-uid": job.metadata.uid}
        labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
        if job.spec.completion_mode == "Indexed":
            labels[_INDEX] = str(progress.take_index())
            prefix = f"{name}-{labels[_INDEX]}-"
        self.controllers.make_pod(job, job.spec.template, prefix=prefix, labels=labels)


def _index(pod: Pod) -> int | None:
    text = pod.metadata.labels.get(_INDEX) or pod.metadata.annotations.get(_INDEX, "")
    return int(text) if text.isdecimal() and len(text) <= 10 else None
