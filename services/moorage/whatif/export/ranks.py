"""Works out how long each pod of an operator's object needs to run, rank by rank.

History does not say what a late pod waited for. It held its quota and its slot meanwhile, so in a replay it starts with
the others, and runs for that much longer.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from math import inf

from moorage.events import audit
from moorage.whatif.export.runtimes import Completion, PodRun
from moorage.whatif.export.timeline import Lifetime


def by_rank(
    pod_set: audit.PodSet,
    runs: Sequence[PodRun],
    admitted: Sequence[float],
    origin: float,
    is_running: Callable[[Lifetime], bool],
) -> list[Completion | None]:
    """None for a rank that never ran.

    `runs` are the pod set's, in order of starting, and `admitted` has the time of each of the workload's admissions.
    `is_running` says whether a pod runs at `origin`, which is when the workload enters the simulation.
    """
    ranks: list[list[PodRun]] = [[] for _ in range(pod_set.pods)]
    unused = iter(range(pod_set.pods))
    for run in runs:
        if not 0 <= (rank := run.pod.rank) < pod_set.pods and (rank := _free_rank(ranks, unused, run)) < 0:
            continue
        earlier, stint = ranks[rank], bisect_right(admitted, run.start)
        last = earlier[-1] if earlier else None
        if last and bisect_right(admitted, last.start) == stint:
            if last.whole:
                # One followed the other, as when a Job has more completions than run at once.
                earlier.pop()
                run = run._replace(pod=last.pod if is_running(last.pod) else run.pod, start=last.start)
        else:
            if last and last.whole and not pod_set.group_size:
                # Its operator began again after an eviction, and so will the simulated one.
                earlier.clear()
            if stint and (pod_set.late or not (run.whole or last)):
                began = admitted[stint - 1]
                run = run._replace(start=began if is_running(run.pod) or run.start < origin else max(began, origin))
        earlier.append(run)
    return [Completion(each) if each else None for each in ranks]


def _free_rank(ranks: Sequence[Sequence[PodRun]], unused: Iterator[int], run: PodRun) -> int:
    """For a pod whose labels gave none: one that has not run, or else a free one, first of those cut short."""
    if (rank := next((rank for rank in unused if not ranks[rank]), -1)) >= 0:
        return rank
    free = (rank for rank, each in enumerate(ranks) if (inf if each[-1].stop is None else each[-1].stop) <= run.start)
    return min(free, key=lambda rank: ranks[rank][-1].whole, default=-1)
