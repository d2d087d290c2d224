"""How long work may run, and so by when it will have left its nodes. Work with no limit leaves at infinity."""

from collections.abc import Iterator
from math import ceil, inf

from sortedcontainers import SortedList

from moorage.events.admissions import Admission
from moorage.events.facts import ClusterQueue, Pod, Terms
from moorage.kinds.workload import Workload
from moorage.model.duration import format_duration
from moorage.state.facts import Facts
from moorage.state.lifecycle import enforced_seconds, starts_by

# People write a limit of years to mean none, and no room should stand idle until then.
_LONGEST_SECONDS = 366 * 86400
# Moorage gives Kubernetes so long to enforce a deadline before it does so itself.
DEADLINE_SLACK = 60


def default_seconds(queue: ClusterQueue | None, terms: Terms) -> int:
    """The limit that the queue gives to work with these terms. 0 if the work has its own, or the queue has none."""
    if queue is None or terms.max_seconds or terms.deadline_seconds:
        return 0
    return queue.spec.default_seconds or queue.spec.max_seconds


def seconds_to_hold_to(facts: Facts, workload: Workload, queue: str) -> int:
    """A limit that holds a controller to the deadline that it is admitted with. 0 if nothing can have relied on that.

    Its owner could otherwise raise the deadline once it had got past a reservation or a maxExecTime.
    """
    known = facts.cluster_queues.get(queue)
    deadline = workload.controller.terms.deadline_seconds if workload.controller else 0
    if not (0 < deadline < _LONGEST_SECONDS and (facts.reservations or (known and known.spec.max_seconds))):
        return 0
    return ceil(facts.ran_seconds(workload.id)) + deadline + DEADLINE_SLACK


def why_too_long(queue: ClusterQueue | None, terms: Terms) -> str:
    stated = min(filter(None, (terms.max_seconds, terms.deadline_seconds)), default=0)
    if queue and 0 < queue.spec.max_seconds < stated:
        name = "max-exec-time-seconds" if stated == terms.max_seconds else "activeDeadlineSeconds"
        most = f"the maxExecTime of ClusterQueue {queue.id}, which is {queue.spec.max_exec_time}"
        return f"its {name} allows {format_duration(stated)}, more than {most}"
    return ""


def lasts(facts: Facts, workload: Workload, default: int) -> float:
    """The most seconds from its next or present start until its pods have left. `default` is its queue's limit."""
    terms = workload.object.terms
    if not (terms.max_seconds or default or terms.deadline_seconds):
        return inf
    running = runs_for(workload, default, facts.ran_seconds(workload.id))
    return _finite(running + workload.longest_grace)


def runs_for(workload: Workload, default: int, ran: float) -> float:
    """The most seconds from its start until it is stopped, if it `ran` for so long under earlier admissions."""
    # The first limit is summed over all its admissions, and Kubernetes counts the second afresh each time.
    summed = (enforced_seconds(workload.object.terms, default) or inf) - ran
    return max(min(summed, workload.longest_deadline), 0)


def pod_lasts(pod: Pod) -> float:
    """The same for a pod in no queue."""
    return _finite((pod.terms.deadline_seconds or inf) + pod.grace_seconds)


def _finite(seconds: float) -> float:
    return seconds if seconds <= _LONGEST_SECONDS else inf


def _workload_leaves(facts: Facts, workload: Workload, admission: Admission) -> float:
    if admission.stuck or not facts.overdue.keys().isdisjoint(workload.pods.keys()):
        return inf
    if evicted := admission.evicted:
        return evicted.at + _finite(max((pod.grace_seconds for pod in workload.living), default=0))
    if not (workload.controller or workload.pods):
        return admission.at
    return starts_by(admission) + lasts(facts, workload, admission.default_seconds)


def _pod_leaves(facts: Facts, pod: Pod) -> float:
    if pod.id in facts.overdue:
        return inf
    placement = facts.placements.get(pod.id)
    started = pod.started or (placement.at if placement else pod.created)
    is_leaving = pod.leaves_by is not None and pod.grace_seconds <= _LONGEST_SECONDS
    return min(started + pod_lasts(pod), (is_leaving and pod.leaves_by) or inf)


class Departures:
    """By when each admitted workload, and each pod on a node that is not part of one, will have left."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._feeds = facts.workloads.follow(), facts.pods.follow(), facts.placements.follow(), facts.overdue.follow()
        # These have only the work that has a limit.
        self._times: dict[str, float] = {}
        self._in_order: SortedList[tuple[float, str]] = SortedList()

    def sync(self) -> bool:
        """Returns whether any time has changed."""
        has_changed = False
        for id in (id for feed in self._feeds for id in feed.take()):
            old, new = self._times.get(id, inf), self._leaves(id)
            if old == new:
                continue
            has_changed = True
            if old < inf:
                self._in_order.remove((self._times.pop(id), id))
            if new < inf:
                self._times[id] = new
                self._in_order.add((new, id))
        return has_changed

    def of(self, id: str) -> float:
        return self._times.get(id, inf)

    def until(self, time: float) -> Iterator[tuple[float, str]]:
        """The time and the id of all that has a limit and leaves by then, in order."""
        for each in self._in_order:
            if each[0] > time:
                return
            yield each

    def _leaves(self, id: str) -> float:
        facts = self._facts
        if (workload := facts.workloads.get(id)) and workload.admission:
            return _workload_leaves(facts, workload, workload.admission)
        pod = facts.pods.get(id)
        is_on_node = pod and not pod.finished and (pod.node or id in facts.placements)
        return _pod_leaves(facts, pod) if pod and is_on_node and id not in facts.workload_ids else inf
