"""How a simulation ended. The JSON of these structs is what users' scripts read."""

from collections import Counter
from collections.abc import Container, Iterable
from typing import Literal

import msgspec

from moorage.model.cluster import Node
from moorage.model.names import queueing_label
from moorage.model.pods import Pod
from moorage.model.quantity import amounts
from moorage.model.queues import LocalQueue
from moorage.model.requests import pod_requests
from moorage.simulator.history import History
from moorage.simulator.pods import SCHEDULED, finished
from moorage.simulator.store import Store

PodState = Literal["Pending", "Running", "Succeeded", "Preempted", "Failed", "Deleted"]
WorkloadState = Literal["Pending", "Admitted", "Finished"]


class _Part(msgspec.Struct, frozen=True, rename="camel"):
    """Unlike a Kubernetes object, it prints every field."""


class PodResult(_Part, frozen=True):
    namespace: str
    name: str
    node: str | None
    state: PodState
    message: str


class WorkloadResult(_Part, frozen=True):
    namespace: str
    name: str
    # Empty if its LocalQueue does not exist.
    cluster_queue: str
    state: WorkloadState
    flavors: dict[str, str]
    count: int
    admitted_at: float | None
    evictions: int
    message: str


class Usage(_Part, frozen=True):
    """In cores for cpu, and in bytes or units for the rest."""

    requested: int | float
    allocatable: int | float


class Summary(_Part, frozen=True):
    simulated_seconds: float
    # False if it was cut short while more could happen.
    at_rest: bool
    nodes: int
    pods: dict[str, int]
    workloads: dict[str, int]
    # By the pods that are on nodes at the end.
    resources: dict[str, Usage]


class Result(_Part, frozen=True):
    pods: list[PodResult]
    workloads: list[WorkloadResult]
    summary: Summary


def result_of(store: Store, history: History, admitted: Container[str], *, seconds: float, at_rest: bool) -> Result:
    """`admitted` has the uids of the workloads that hold quota."""
    pods, workloads = [], []
    for uid, pod in history.pods.items():
        outcome = _pod_result(pod, gone=uid in history.gone)
        pods.append(outcome)
        if pod.metadata.labels and (queue := queueing_label(pod.metadata.labels, "queue-name", kueue=True)):
            local = store.get(LocalQueue, (outcome.namespace, queue))
            workloads.append(_workload_result(uid, outcome, local, history, holds_quota=uid in admitted))
    nodes = store.all(Node)
    summary = Summary(
        simulated_seconds=round(seconds, 3),
        at_rest=at_rest,
        nodes=len(nodes),
        pods=_count(pods, "Pending", "Running", "Succeeded", "Preempted"),
        workloads=_count(workloads, "Pending", "Admitted", "Finished"),
        resources=_usage(nodes, store.all(Pod)),
    )
    return Result(pods, workloads, summary)


def _pod_result(pod: Pod, *, gone: bool) -> PodResult:
    metadata, node = pod.metadata, pod.spec.node_name
    state: PodState = "Running" if node else "Pending"
    cause = None if node else pod.status.condition(SCHEDULED)
    if finished(pod):
        state, cause = "Succeeded" if pod.status.phase == "Succeeded" else "Failed", None
    elif gone or metadata.deletion_timestamp:
        cause = pod.status.condition("DisruptionTarget")
        if cause and cause.status == "True":
            state = "Preempted"
        else:
            state, cause = "Deleted" if gone else state, None
    return PodResult(metadata.namespace, metadata.name, node or None, state, cause.message if cause else "")


def _workload_result(
    uid: str, pod: PodResult, queue: LocalQueue | None, history: History, *, holds_quota: bool
) -> WorkloadResult:
    state: WorkloadState = "Finished"
    if pod.state in ("Pending", "Running"):
        state = "Admitted" if holds_quota or pod.node else "Pending"
    latest = history.admissions.get(uid)
    return WorkloadResult(
        namespace=pod.namespace,
        name=pod.name,
        cluster_queue=latest.admission.cluster_queue if latest else queue.spec.cluster_queue if queue else "",
        state=state,
        flavors=dict(sorted(latest.admission.flavors.items())) if latest else {},
        count=1 if latest or pod.node else 0,
        admitted_at=round(latest.at, 3) if latest else None,
        evictions=int(pod.state == "Preempted"),
        message=pod.message,
    )


def _count(results: Iterable[PodResult | WorkloadResult], *always: str) -> dict[str, int]:
    return dict.fromkeys(always, 0) | Counter(result.state for result in results)


def _usage(nodes: Iterable[Node], pods: Iterable[Pod]) -> dict[str, Usage]:
    allocatable: Counter[str] = Counter()
    requested: Counter[str] = Counter()
    for node in nodes:
        allocatable.update(amounts(node.status.allocatable))
    for pod in pods:
        if pod.spec.node_name and not finished(pod):
            requested["pods"] += 1
            for resource, value in pod_requests(pod).items():
                requested[resource] += value
    return {
        resource: Usage(_units(resource, requested[resource]), _units(resource, allocatable[resource]))
        for resource in sorted(allocatable + requested)
    }


def _units(resource: str, value: int) -> int | float:
    return value / 1000 if resource == "cpu" else value
