"""Works out how long each of a Job's pods needs to run, from how long its pods ran in history."""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from moorage.whatif.export.timeline import Lifetime

# A Job that was admitted within this long of its arrival is taken not to have waited for anything.
_PROMPT_SECONDS = 10.0


class PodRun(NamedTuple):
    """The time that one pod spent running on its node."""

    pod: Lifetime
    start: float
    # When the pod ended or was told to stop. None if it is still running.
    stop: float | None
    # True if the pod ran to its own end, in success or failure, and was not cut short.
    whole: bool


class Completion(NamedTuple):
    """The pods that worked in turn on one of a Job's completions. All but the last were cut short."""

    runs: list[PodRun]

    @property
    def done(self) -> bool:
        return self.runs[-1].whole

    @property
    def resumed(self) -> bool:
        """Whether the last pod needed no longer than an earlier one had run, and so must have had a checkpoint."""
        *cut, last = (_seconds(each, each.start) for each in self.runs)
        return self.done and any(last <= seconds for seconds in cut)

    def runtime(self, origin: float, *, resumes: bool) -> float | None:
        """How long the completion takes, or None if unknown. If the Job `resumes`, only work after `origin` counts."""
        if not self.done:
            return None
        last = self.runs[-1]
        return sum(_seconds(each, origin) for each in self.runs) if resumes else _seconds(last, last.start)


def completions(
    job: Lifetime, pods: Sequence[Lifetime], granted: Sequence[tuple[float, int]], *, from_its_start: bool
) -> list[Completion]:
    """Groups a Job's pods into completions. A pod that was cut short is continued by the next pod to be bound.

    `granted` has each time that the Job's quota changed, and its pod count from then. `from_its_start` is true if the
    first of those is the Job's first admission.
    """
    first = granted[0] if granted and from_its_start else None
    found: list[Completion] = []
    unfinished: list[int] = []
    waiting: list[tuple[float, int]] = []
    for each in runs_of(job, pods, granted):
        while waiting and waiting[0][0] <= each.start:
            heapq.heappush(unfinished, heapq.heappop(waiting)[1])
        index = heapq.heappop(unfinished) if unfinished else len(found)
        if index == len(found):
            found.append(Completion([]))
        if first and index < first[1] and not (each.whole or found[index].runs):
            # Simulated pods start without delay, so count from the admission. Otherwise a replayed pod could finish
            # before the time at which it was evicted.
            each = each._replace(start=job.seen if first[0] - job.seen < _PROMPT_SECONDS else first[0])
        found[index].runs.append(each)
        if each.stop is not None and not each.whole:
            heapq.heappush(waiting, (each.stop, index))
    return found


def shutdown_seconds(pods: Sequence[Lifetime]) -> float | None:
    """The longest that any of the pods took to end after being told to stop. None if history shows no such pod.

    A pod on a dead node is left out, since it is the node that keeps it, in a replay too.
    """
    took = (pod.end - pod.told_to_stop for pod in pods if pod.end and pod.told_to_stop and not pod.cut_off)
    return max(took, default=None)


def runs_of(job: Lifetime, pods: Sequence[Lifetime], granted: Sequence[tuple[float, int]]) -> list[PodRun]:
    """In order of starting. A pod that is replaced while it is still terminating stops when its replacement starts.

    History does not say when such a pod was deleted. It shows as one more pod on a node than the Job has quota for.
    """
    runs = sorted((_run_of(job, pod) for pod in pods if pod.node), key=lambda each: each.start)
    doubtful = deque(index for index, each in enumerate(runs) if _may_have_been_replaced(each.pod))
    stops = sorted(each.stop for each in runs if each.stop is not None)
    # A heap of the doubtful runs that have started and have not stopped, by their stops.
    there: list[tuple[float, int]] = []
    for position, new in enumerate(runs) if doubtful else ():
        changes = bisect_right(granted, (new.start, inf))
        if not changes or position - bisect_right(stops, new.start) < granted[changes - 1][1]:
            continue
        while doubtful and runs[doubtful[0]].start < new.start:
            index = doubtful.popleft()
            heapq.heappush(there, (runs[index].stop or inf, index))
        while there and there[0][0] <= new.start:
            heapq.heappop(there)
        if there:
            _, index = heapq.heappop(there)
            if (stop := runs[index].stop) is not None:
                del stops[bisect_left(stops, stop)]
            insort(stops, new.start)
            runs[index] = runs[index]._replace(stop=new.start, whole=False)
    return runs


def _may_have_been_replaced(pod: Lifetime) -> bool:
    was_deleted = pod.overdue is not None or (pod.outcome == "Deleted" and (pod.cut_off or pod.told_to_stop is None))
    return was_deleted and pod.outcome != "Succeeded"


def _run_of(job: Lifetime, pod: Lifetime) -> PodRun:
    start, end = pod.bound or pod.seen, pod.end
    if pod.told_to_stop is not None:
        return PodRun(pod, start, pod.told_to_stop, whole=False)
    if pod.overdue is not None and pod.outcome != "Succeeded":
        # It had been deleted by then, however long it stayed and whatever phase it was given in the end.
        return PodRun(pod, start, pod.overdue, whole=False)
    if job.end is not None and job.outcome != "Deleted" and (end is None or end >= job.end):
        # The pod ended because the Job did, as when the Job fails or passes its deadline.
        return PodRun(pod, start, job.end if end is None else end, whole=True)
    # An orphan runs until whatever ends it, since a replay has no way to delete one of a Job's pods.
    ended_as_orphan = job.left_orphans and end is not None and end > (job.end or 0)
    return PodRun(pod, start, end, whole=ended_as_orphan or pod.outcome in ("Succeeded", "Failed"))


def _seconds(run: PodRun, since: float) -> float:
    return max((run.stop or since) - max(run.start, since), 0)
