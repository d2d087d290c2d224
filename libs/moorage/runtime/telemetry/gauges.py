"""The state of the cluster as gauges. They are worked out when Prometheus asks, so an event costs nothing."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily, Metric

from moorage.events.admissions import Admission, usage_of
from moorage.events.facts import Pod
from moorage.kinds.pods import is_over
from moorage.quota.budgets.balances import Balances
from moorage.runtime.telemetry.series import Labels
from moorage.state.budgets.in_force import applied_to
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload

_STATUSES = ("ready", "blocked", "refused", "backoff")
_POD_QUEUES = {"ready": "active", "backoff": "backoff", "refused": "unschedulable"}


def gauge(name: str, help: str, labels: Labels, values: Mapping[Labels, float]) -> Metric:
    family = GaugeMetricFamily(name, help, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def cluster_gauges(state: State, now: float) -> Iterator[Metric]:
    yield from _pending(state, now)
    yield from _quota(state)
    yield from _budgets(state, now)
    pods = Counter[Labels]({(queue,): 0 for queue in (*_POD_QUEUES.values(), "gated")})
    for pod in state.pods.values():
        if not pod.node and pod.shape.profile and pod.id not in state.placements and not is_over(pod):
            pods[_pod_queue(state, pod),] += 1
    yield gauge("scheduler_pending_pods", "Pods that have no node yet", ("queue",), pods)
    overdue = Counter[Labels]({("true",): 0, ("false",): 0})
    overdue.update((str(each.stranded).lower(),) for each in state.overdue.values())
    yield gauge("moorage_overdue_pods", "Deleted pods that are well past their grace period", ("stranded",), overdue)


def _status(state: State, workload: PendingWorkload) -> str:
    if workload.backing_off:
        return "backoff"
    if state.is_refused(workload.class_key):
        return "refused"
    return "blocked" if state.queues.blocks(workload) else "ready"


def _pod_queue(state: State, pod: Pod) -> str:
    if (workload := state.pending.get(pod.id)) and not workload.queued:
        return _POD_QUEUES[_status(state, workload)]
    if pod.gated or pod.on_hold or state.workload_ids.get(pod.id) not in state.admissions:
        return "gated"
    return "unschedulable" if pod.scheduled and pod.scheduled.reason == "Unschedulable" else "active"


def _pending(state: State, now: float) -> Iterator[Metric]:
    pending = Counter[Labels]({(name, status): 0 for name in state.cluster_queues for status in _STATUSES})
    longest: dict[Labels, float] = {(name,): 0.0 for name in state.cluster_queues}
    ready = 0
    for workload in state.pending.values():
        status = _status(state, workload)
        ready += status == "ready" and not workload.admitted
        if workload.queued:
            name = workload.cluster_queue if workload.cluster_queue in state.cluster_queues else ""
            pending[name, status] += 1
            longest[name,] = max(longest.get((name,), 0.0), now - workload.default_order.queued_at)
    yield gauge("moorage_ready_workloads", "Workloads, queued or not, that are owed an answer", (), {(): ready})
    yield gauge("moorage_pending_workloads", "Workloads that wait in a queue", ("cluster_queue", "status"), pending)
    yield gauge("moorage_longest_wait_seconds", "How long the oldest of them has waited", ("cluster_queue",), longest)


def _quota(state: State) -> Iterator[Metric]:
    nominal = {
        (queue.id, flavor, resource): quota
        for queue in state.cluster_queues.values()
        for (flavor, resource), quota in queue.spec.nominal_quotas().items()
    }
    by_queue: dict[str, list[Admission]] = {name: [] for name in state.cluster_queues}
    for admission in state.admissions.values():
        if admission.cluster_queue in by_queue:
            by_queue[admission.cluster_queue].append(admission)
    used = dict.fromkeys(nominal, 0)
    for name, admissions in by_queue.items():
        usage = usage_of(grant for admission in admissions for grant in admission.grants)
        used |= {(name, flavor, resource): total for (flavor, resource), total in usage.items()}
    admitted: dict[Labels, float] = {(name,): len(admissions) for name, admissions in by_queue.items()}
    labels = "cluster_queue", "flavor", "resource"
    yield gauge("moorage_admitted_workloads", "Workloads that hold quota", ("cluster_queue",), admitted)
    yield gauge("moorage_quota_nominal", "Nominal quota, in cores, bytes or units", labels, _in_base_units(nominal))
    yield gauge("moorage_quota_usage", "Quota held, in cores, bytes or units", labels, _in_base_units(used))


def _budgets(state: State, now: float) -> Iterator[Metric]:
    """If a queue has two budgets that differ only in size, the smaller is the one that counts."""
    balances = Balances(state)
    balances.sync(now)
    by_labels = {}
    for id in state.queue_budgets:
        local = state.local_queues.get(id)
        queues = (local.spec.cluster_queue, id) if local else (id, "")
        budgets = applied_to(state, id, "") if local or id in state.cluster_queues else ()
        for each in sorted(budgets, key=lambda each: -each.budget.size):
            by_labels[(*queues, each.budget.resource or "cost", each.budget.flavor, each.budget.period)] = each
    labels = "cluster_queue", "local_queue", "resource", "flavor", "period"
    for name, help, measure in (
        ("size", "A budget, in resource-hours or money", lambda each: each.budget.size),
        ("spent", "How much of it has been spent in this period", balances.spent),
        ("committed", "How much more admitted work may spend within its limits", balances.committed),
    ):
        yield gauge(f"moorage_budget_{name}", help, labels, {key: float(measure(e)) for key, e in by_labels.items()})


def _in_base_units(amounts: Mapping[tuple[str, str, str], int]) -> dict[Labels, float]:
    return {key: value / 1000 if key[2] == "cpu" else value for key, value in amounts.items()}
