"""How long a Job's pods need, from how long they were seen to run."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from moorage.whatif.export.timeline import Lifetime

# An admission within this long of arrival was only slow, and had nothing to wait for.
_PROMPT_SECONDS = 10.0


class PodRun(NamedTuple):
    pod: Lifetime
    start: float
    # When it ended, or was told to. None if it runs on.
    stop: float | None
    # Whether it ran to its own end, be that a failure.
    whole: bool


class Completion(NamedTuple):
    """The pods that had a go at one of a Job's completions. All but the last were cut short."""

    runs: list[PodRun]

    @property
    def done(self) -> bool:
        return self.runs[-1].whole

    @property
    def resumed(self) -> bool:
        """Whether its last go was too short to have started from nothing."""
        *cut, last = (_seconds(each, each.start) for each in self.runs)
        return self.done and any(last <= seconds for seconds in cut)

    def runtime(self, origin: float, *, resumes: bool) -> float | None:
        """Of a Job that resumes, only what was still to do at `origin`."""
        if not self.done:
            return None
        last = self.runs[-1]
        return sum(_seconds(each, origin) for each in self.runs) if resumes else _seconds(last, last.start)


def completions(job: Lifetime, pods: Sequence[Lifetime], first: tuple[float, int] | None) -> list[Completion]:
    """Each pod that was cut short is followed by the next to be bound. `first` is an admission's time and pods."""
    found: list[Completion] = []
    unfinished: list[int] = []
    waiting: list[tuple[float, int]] = []
    for each in sorted((_run_of(job, pod) for pod in pods if pod.node), key=lambda each: each.start):
        while waiting and waiting[0][0] <= each.start:
            heapq.heappush(unfinished, heapq.heappop(waiting)[1])
        index = heapq.heappop(unfinished) if unfinished else len(found)
        if index == len(found):
            found.append(Completion([]))
        if first and index < first[1] and not (each.whole or found[index].runs):
            # Simulated pods start without delay, and must not be done before they are due to be evicted.
            each = each._replace(start=job.seen if first[0] - job.seen < _PROMPT_SECONDS else first[0])
        found[index].runs.append(each)
        if each.stop is not None and not each.whole:
            heapq.heappush(waiting, (each.stop, index))
    return found


def shutdown_seconds(pods: Sequence[Lifetime]) -> float | None:
    """The longest that any took to leave once it was told to. None if none was seen to."""
    return max((pod.end - pod.told_to_stop for pod in pods if pod.end and pod.told_to_stop), default=None)


def _run_of(job: Lifetime, pod: Lifetime) -> PodRun:
    start, end = pod.bound or pod.seen, pod.end
    if pod.told_to_stop is not None:
        return PodRun(pod, start, pod.told_to_stop, whole=False)
    if job.end is not None and job.outcome != "Deleted" and (end is None or end >= job.end):
        # The Job's end is its pods' too, as when it fails or passes its deadline.
        return PodRun(pod, start, job.end if end is None else end, whole=True)
    return PodRun(pod, start, end, whole=pod.outcome in ("Succeeded", "Failed"))


def _seconds(run: PodRun, since: float) -> float:
    return max((run.stop or since) - max(run.start, since), 0)
