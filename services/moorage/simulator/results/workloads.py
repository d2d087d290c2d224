"""Finds every workload that a simulation had, even those whose objects have gone."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from moorage.kinds import kind_of
from moorage.kinds.job import JOB_POD_SET
from moorage.kinds.pod_group import GROUP_PREFIX, POD, POD_GROUP
from moorage.model.names import queueing_label
from moorage.model.pods import Pod
from moorage.model.quantity import Amounts
from moorage.model.queue_labels import group_of
from moorage.model.requests import pod_requests
from moorage.query.amounts import number
from moorage.simulator.results.history import Arrival, History
from moorage.simulator.results.schema import PodResult, PodSetResult
from moorage.state.fold import State


class Found(NamedTuple):
    id: str
    kind: str
    namespace: str
    name: str
    local_queue: str
    arrival: Arrival
    pod_sets: list[PodSetResult]
    finished_at: float | None
    message: str


def workloads_of(history: History, state: State, pods: dict[str, PodResult], end: float) -> Iterator[Found]:
    """In order of arrival. A pod group has the place of its first member."""
    # By id: a controller's workload, or the uids of the pods that form one.
    places: dict[str, Found | list[str]] = {}
    for uid, arrival in history.arrivals.items():
        if uid in history.replicas:
            places |= {id: _of_controller(id, own, history, state) for id, own in history.replicas[uid].items()}
        elif _is_controller(uid, history, state):
            places[uid] = _of_controller(uid, arrival, history, state)
        elif (pod := history.pods.get(uid)) and _own_queue(pod, history, state):
            group = _group_of(pod, history)
            members = places.setdefault(f"{GROUP_PREFIX}{pod.metadata.namespace}/{group}" if group else uid, [])
            assert isinstance(members, list)
            members.append(uid)
    for id, each in places.items():
        yield each if isinstance(each, Found) else _of_pods(id, each, history, state, pods, end)


def _is_controller(id: str, history: History, state: State) -> bool:
    """True if it is a queued controller, or was when it was deleted. False if it has only left its queue."""
    return id in state.controllers or (id in history.controller_facts and id in history.gone)


def _of_controller(id: str, arrival: Arrival, history: History, state: State) -> Found:
    fact = history.controller_facts[id]
    kind, shape = kind_of(fact), fact.shape
    asked = kind.audit_fields(fact)
    if job := history.jobs.get(id):
        # Partial admission lowers the Job's own parallelism, and the fact has its owner's.
        size = replace(job.spec, parallelism=asked["template"].parallelism).size
        pod_sets = [_pod_set(JOB_POD_SET, size, shape.requests)]
    else:
        pod_sets = [_pod_set(each.name, each.pods, each.shape.requests) for each in asked["pod_sets"]]
    message, workload = "", state.workloads.get(id)
    if id in state.controllers and workload:
        # What cannot be suspended is told why it waits through its pods.
        speakers = [fact] if kind.suspends else (pod for pod in workload.living if not pod.node)
        message = next(filter(None, (kind_of(each).message(each) for each in speakers)), "")
    ended = history.ended.get(id)
    return Found(id, kind.name, shape.namespace, fact.name, shape.local_queue, arrival, pod_sets, ended, message)


def _of_pods(id: str, uids: list[str], history: History, state: State, pods: dict[str, PodResult], end: float) -> Found:
    first, living = history.pods[uids[0]], [uid for uid in uids if pods[uid].state in ("Pending", "Running")]
    group, queue = _group_of(first, history), _own_queue(first, history, state)
    names, requests = list[str](), dict[str, Amounts]()
    for uid in living or uids:
        fact = history.pod_facts.get(uid)
        names.append(fact.shape.pod_set_name if group and fact else JOB_POD_SET)
        requests.setdefault(names[-1], fact.shape.requests if fact else pod_requests(history.pods[uid]))
    counts = Counter(names)
    if (admission := id in history.admissions and history.admissions[id].admission) and group:
        # Its pods may include those that were replaced, and lack those that are done.
        counts = Counter({each.pod_set_name: each.count for each in admission.grants})
        known = filter(None, map(history.pod_facts.get, uids))
        requests |= {each.shape.pod_set_name: each.shape.requests for each in known}
    return Found(
        id=id,
        kind=(POD_GROUP if group else POD).name,
        namespace=first.metadata.namespace,
        name=group or first.metadata.name,
        local_queue=queue,
        arrival=history.arrivals[uids[0]],
        pod_sets=[_pod_set(name, count, requests.get(name, {})) for name, count in counts.items()],
        finished_at=None if living else max(history.ended.get(uid, end) for uid in uids),
        message=pods[(living or uids)[0]].message,
    )


def _pod_set(name: str, count: int, requests: Amounts) -> PodSetResult:
    return PodSetResult(name, count, {key: number(key, requests[key]) for key in sorted(requests)})


def _group_of(pod: Pod, history: History) -> str:
    """Only the log knows the group that a pod has through a PodGroup."""
    fact = history.pod_facts.get(pod.metadata.uid)
    return (fact.terms.group if fact else "") or group_of(pod.metadata, kueue=True)


def _own_queue(pod: Pod, history: History, state: State) -> str:
    owner, labels, fact = pod.metadata.controller, pod.metadata.labels, history.pod_facts.get(pod.metadata.uid)
    if not labels or (fact and fact.workload) or (owner and _is_controller(owner.uid, history, state)):
        return ""
    if fact and fact.terms.group:
        return fact.shape.local_queue
    return queueing_label(labels, "queue-name", kueue=True)
