"""Works out the result from what a simulation leaves behind."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from moorage.events.records import Record
from moorage.model.cluster import Node
from moorage.model.pods import Pod
from moorage.model.quantity import amounts
from moorage.model.requests import pod_requests
from moorage.query.accounts import budgeted_queues, budgets_of, usage_within
from moorage.query.amounts import number
from moorage.quota.budgets.balances import Balances
from moorage.simulator.cluster.pods import SCHEDULED, finished
from moorage.simulator.cluster.resource_quotas import ResourceQuotas
from moorage.simulator.cluster.store import Store
from moorage.simulator.results.history import Admissions, Arrival, History
from moorage.simulator.results.losses import gpu_hours_lost, never_started
from moorage.simulator.results.metering import Meter, utilisation
from moorage.simulator.results.recording import Recording
from moorage.simulator.results.schema import (
    PodResult,
    PodsNotMade,
    PodState,
    QueueResult,
    QuotaUse,
    Result,
    Summary,
    Usage,
    Waits,
    WorkloadResult,
    WorkloadState,
)
from moorage.simulator.results.workloads import Found, workloads_of
from moorage.state.fold import State
from moorage.state.lifecycle import is_evicting

_NEVER_ADMITTED = Admissions()
_WORKLOAD_STATES = ("Pending", "Admitted", "Finished")


class Fate(NamedTuple):
    """A workload, with more than the result tells of it."""

    id: str
    outcome: WorkloadResult
    arrival: Arrival
    # Until its first admission. None if it had none.
    wait: float | None


class Run(NamedTuple):
    result: Result
    seconds: float
    fates: list[Fate]
    history: History
    recording: Recording | None = None
    # Each record of `state` after its time, if the simulation was told to keep them.
    log: Sequence[tuple[float, Record]] = ()


def run_of(
    store: Store, history: History, state: State, quotas: ResourceQuotas, *, seconds: float, at_rest: bool
) -> Run:
    pods = {uid: _pod_result(pod, history, at_rest=at_rest) for uid, pod in history.pods.items()}
    pods |= {uid: replace(pods[uid], devices=devices) for uid, devices in history.devices.items()}
    workloads, fates = [], []
    members: defaultdict[str, list[WorkloadResult]] = defaultdict(list)
    waits: defaultdict[str, list[float]] = defaultdict(list)
    for workload in workloads_of(history, state, pods, seconds):
        admissions = history.admissions.get(workload.id, _NEVER_ADMITTED)
        outcome = _workload_result(workload, admissions, history)
        workloads.append(outcome)
        members[outcome.cluster_queue].append(outcome)
        wait = None if admissions.first_admitted_at is None else admissions.first_admitted_at - workload.arrival.at
        fates.append(Fate(workload.id, outcome, workload.arrival, wait))
        if wait is not None and not workload.arrival.running:
            waits[outcome.cluster_queue].append(wait)
    nodes, balances, budgeted = store.all(Node), Balances(state), budgeted_queues(state)
    lost = gpu_hours_lost(history, pods, seconds)
    balances.sync(history.start.timestamp() + seconds)
    summary = Summary(
        simulated_seconds=round(seconds, 3),
        at_rest=at_rest,
        nodes=len(nodes),
        pods=_count(pods.values(), "Pending", "Running", "Succeeded", "Preempted"),
        workloads=_count(workloads, *_WORKLOAD_STATES),
        never_started=never_started(workloads, seconds),
        gpu_hours_lost=round(sum(lost.values()), 3),
        resources=_usage(nodes, store.all(Pod), state),
        queues={
            name: QueueResult(
                workloads=_count(members[name], *_WORKLOAD_STATES),
                wait_seconds=_waits(sorted(waits[name])) if waits[name] else None,
                quotas=list(_quotas(meter, seconds)),
                evictions=dict(sorted(meter.evictions.items())),
                never_started=never_started(members[name], seconds),
                gpu_hours_lost=round(lost.get(name, 0.0), 3),
                budgets=budgets_of(
                    balances, [name, *budgeted.get(name, ())], lambda at: (at - history.start).total_seconds()
                ),
                fair_sharing=usage_within(state, name),
            )
            for name, meter in history.meters.items()
        },
    )
    not_made = [
        PodsNotMade(ref.namespace, ref.kind, ref.name, sum(each.pods for each in lacks), lacks[-1].message)
        for ref, by_node in quotas.lacking.items()
        for lacks in (list(by_node.values()),)
    ]
    return Run(Result(list(pods.values()), workloads, summary, not_made), seconds, fates, history)


def _pod_result(pod: Pod, history: History, *, at_rest: bool) -> PodResult:
    metadata, node = pod.metadata, pod.spec.node_name
    gone = metadata.uid in history.gone
    state: PodState = "Running" if node else "Pending"
    cause = None if node else pod.status.condition(SCHEDULED)
    if metadata.uid in history.evicted:
        return PodResult(metadata.namespace, metadata.name, node or None, "Preempted", history.evicted[metadata.uid])
    if finished(pod):
        state, cause = "Succeeded" if pod.status.phase == "Succeeded" else "Failed", None
    elif gone or metadata.deletion_timestamp:
        cause = pod.status.condition("DisruptionTarget")
        if cause and cause.status == "True":
            state = "Preempted"
        else:
            # At rest, a pod that is still terminating is stuck on a node that is down.
            state, cause = "Deleted" if gone or at_rest else state, None
    return PodResult(metadata.namespace, metadata.name, node or None, state, cause.message if cause else "")


def _workload_result(workload: Found, admissions: Admissions, history: History) -> WorkloadResult:
    state: WorkloadState = "Admitted" if admissions.in_use and not is_evicting(admissions.in_use) else "Pending"
    route = history.routes.get((workload.namespace, workload.local_queue), "")
    latest = admissions.admission
    flavors: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for grant in latest.grants if latest else ():
        for resource, flavor in grant.flavors.items():
            flavors[resource][flavor] = None
    return WorkloadResult(
        kind=workload.kind,
        namespace=workload.namespace,
        name=workload.name,
        cluster_queue=latest.cluster_queue if latest else route,
        state=state if workload.finished_at is None else "Finished",
        flavors={resource: ",".join(flavors[resource]) for resource in sorted(flavors)},
        count=latest.count if latest else 0,
        admitted_at=None if admissions.admitted_at is None else round(admissions.admitted_at, 3),
        evictions=admissions.evictions,
        message=workload.message,
        topology=admissions.topology,
        pod_sets=workload.pod_sets,
        submitted_at=round(workload.arrival.at, 3),
        finished_at=None if workload.finished_at is None else round(workload.finished_at, 3),
    )


def _waits(ascending: Sequence[float]) -> Waits:
    figures = median(ascending), ascending[ceil(len(ascending) * 95 / 100) - 1], ascending[-1]
    return Waits(*(round(seconds, 3) for seconds in figures))


def _quotas(meter: Meter, end: float) -> Iterator[QuotaUse]:
    for (flavor, resource), gauge in meter.gauges.items():
        gauge.advance(end)
        yield QuotaUse(
            flavor=flavor,
            resource=resource,
            nominal=number(resource, gauge.nominal),
            utilisation=utilisation([gauge]),
            peak_borrowed=number(resource, max(gauge.peak_borrowed, gauge.borrowing)),
            borrowed_hours=round(number(resource, gauge.borrowed) / 3600, 3),
        )


def _count(results: Iterable[PodResult | WorkloadResult], *always: str) -> dict[str, int]:
    return dict.fromkeys(always, 0) | Counter(result.state for result in results)


def _usage(nodes: Iterable[Node], pods: Iterable[Pod], state: State) -> dict[str, Usage]:
    allocatable: Counter[str] = Counter()
    requested: defaultdict[str, int] = defaultdict(int)
    for node in nodes:
        allocatable.update(amounts(node.status.allocatable))
    for pod in pods:
        if pod.spec.node_name and not finished(pod):
            requested["pods"] += 1
            known = state.pods.get(pod.metadata.uid)
            for resource, value in (known.shape.requests if known else pod_requests(pod)).items():
                requested[resource] += value
    return {
        resource: Usage(number(resource, requested[resource]), number(resource, allocatable[resource]))
        for resource in sorted(allocatable + Counter(requested))
    }
