"""What a simulation's workloads did not get: a start, or the use of the GPU time that they ran for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from moorage.model.requests import gpus_in, pod_requests
from moorage.simulator.results.history import History
from moorage.simulator.results.schema import NeverStarted, PodResult, WorkloadResult


def never_started(workloads: Iterable[WorkloadResult], end: float) -> NeverStarted:
    waits = [
        (end if each.finished_at is None else each.finished_at) - each.submitted_at
        for each in workloads
        if each.admitted_at is None
    ]
    return NeverStarted(len(waits), round(max(waits), 3) if waits else None)


def gpu_hours_lost(history: History, pods: Mapping[str, PodResult], end: float) -> dict[str, float]:
    """By ClusterQueue, with "" for pods in no queue: how long evicted pods had run, unless their work resumes."""
    lost = defaultdict[str, float](float)
    for uid, result in pods.items():
        if result.state != "Preempted" or uid not in history.bound_at:
            continue
        pod, fact = history.pods[uid], history.pod_facts.get(uid)
        owner = (fact and fact.workload) or (pod.metadata.controller.uid if pod.metadata.controller else "")
        if owner.partition("/")[0] not in history.resuming:
            queue = history.routes.get((result.namespace, fact.shape.local_queue), "") if fact else ""
            gpus = gpus_in(pod_requests(pod) | (fact.shape.charge if fact else {}))
            lost[queue] += gpus * (history.ended.get(uid, end) - history.bound_at[uid]) / 3600
    return lost
