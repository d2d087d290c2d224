"""Every node's kubelet: pods are ready at once, run for their runtime, and use all of their grace period.

Nothing is heard from a node that is down or deleted. Its pods do not start, finish or leave until it is back.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.duration import parse_duration
from moorage.model.meta import Object
from moorage.model.names import SIMULATE_RESUME, SIMULATE_RUNTIME, SIMULATE_RUNTIMES
from moorage.model.pods import Condition, Phase, Pod, PodStatus
from moorage.rules.timing import parse_runtimes
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import (
    READY,
    SCHEDULED,
    active,
    completion_index,
    disrupted,
    finished,
    ready,
    with_conditions,
)
from moorage.simulator.cluster.store import Key, Store, key_of

# Kubernetes takes numbers of seconds that no date can hold, so here they stop at this many.
CENTURY = 100 * 365 * 86400

# People write an activeDeadlineSeconds of decades to mean none, and a simulation should not wait for it.
_NO_DEADLINE = 10**9
_SCHEDULED = Condition(SCHEDULED, "True")
_NOT_READY = Condition(READY.type, "False")
# Their pods are meant to run for ever. A static pod's owner is its Node.
_SERVERS = frozenset({"ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Node"})


def is_silent(name: str, store: Store) -> bool:
    """Whether the node of this name is down or has been deleted."""
    node = store.get(Node, ("", name))
    return node.down if node else name in store.deleted_nodes


def bound(pod: Pod, node: str, store: Store, agenda: Agenda) -> PodStatus:
    """The status of a pod that has just been bound."""
    if is_silent(node, store):
        return replace(pod.status, conditions=with_conditions(pod.status, _SCHEDULED), nominated_node_name="")
    return _running(pod, agenda)


def _running(pod: Pod, agenda: Agenda) -> PodStatus:
    return replace(
        pod.status,
        phase="Running",
        conditions=with_conditions(pod.status, _SCHEDULED, READY),
        nominated_node_name="",
        start_time=pod.status.start_time or agenda.timestamp(),
    )


def delete(pod: Pod, store: Store, agenda: Agenda, grace: int | None = None) -> None:
    """Only a pod that is running has a grace period to wait for. A second deletion can only shorten it."""
    metadata, given = pod.metadata, _grace_of(pod)
    grace = given if grace is None else grace
    if not pod.spec.node_name or finished(pod) or grace == 0:
        store.remove(pod)
    elif metadata.deletion_timestamp is None or grace < given:
        began = metadata.deletion_timestamp - _span(given) if metadata.deletion_timestamp else agenda.timestamp()
        ends = began + _span(grace)
        store.update(pod, replace(metadata, deletion_timestamp=ends, deletion_grace_period_seconds=grace))


def _grace_of(pod: Pod) -> int:
    given = pod.metadata.deletion_grace_period_seconds
    return pod.spec.termination_grace_period_seconds if given is None else given


def _span(seconds: int) -> timedelta:
    return timedelta(seconds=min(max(seconds, 0), CENTURY))


class Kubelet:
    def __init__(self, store: Store, agenda: Agenda, default_runtime: float | None) -> None:
        self._store = store
        self._agenda = agenda
        self._default_runtime = default_runtime
        # For Jobs that resume. By a running pod's uid, when it will be done; by Job and index, the seconds still to go.
        self._due: dict[str, tuple[tuple[str, int | None], float]] = {}
        self._left: dict[tuple[str, int | None], float] = {}
        # By the name of a silent node, what it will do to its pods once it is back.
        self._unheard: defaultdict[str, list[tuple[Callable[[Pod], None], Pod]]] = defaultdict(list)
        # The pods of each node, oldest first. It is made when needed, and lasts until a pod is made or bound.
        self._by_node: defaultdict[str, list[Pod]] | None = None
        store.listen(Pod, self._pod_changed)
        store.listen(Node, self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and new.down and not (old and old.down):
            self._agenda.soon(self._lose, new.metadata.name)
        elif new and not new.down and new.metadata.name in self._unheard:
            self._agenda.soon(self._catch_up, new.metadata.name)

    def _lose(self, node: str) -> None:
        """The control plane takes the pods of a node that is down to be not ready."""
        if self._by_node is None:
            self._by_node = defaultdict(list)
            for pod in self._store.all(Pod):
                self._by_node[pod.spec.node_name].append(pod)
        for pod in filter(None, map(self._current, self._by_node[node])):
            if ready(pod) and self._put_off(self._report_ready, pod):
                self._store.update(pod, status=replace(pod.status, conditions=with_conditions(pod.status, _NOT_READY)))

    def _catch_up(self, node: str) -> None:
        for action, pod in self._unheard.pop(node, ()):
            action(pod)

    def _put_off(self, action: Callable[[Pod], None], pod: Pod) -> bool:
        """True if the pod's node is silent. The action is then kept for when it is back."""
        if silent := is_silent(pod.spec.node_name, self._store):
            self._unheard[pod.spec.node_name].append((action, pod))
        return silent

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.metadata.uid in self._due and disrupted(old, new):
            share, due = self._due.pop(old.metadata.uid)
            self._left[share] = max(due - self._agenda.clock(), 0)
        if new is None:
            return
        if self._by_node is not None and not (old and old.spec.node_name):
            self._by_node = None
        if new.metadata.deletion_timestamp and old is None:
            self._agenda.soon(self._go_on_leaving, key_of(new))
        elif new.metadata.deletion_timestamp and old and not old.metadata.deletion_timestamp:
            self._agenda.after(_span(_grace_of(new)).total_seconds(), self._remove, new)
        elif (ends := new.metadata.deletion_timestamp) and old and ends != old.metadata.deletion_timestamp:
            self._agenda.after(max((ends - self._agenda.timestamp()).total_seconds(), 0), self._remove, new)
        elif new.spec.node_name and active(new):
            if old is None:
                # Its Job may come later in the same input.
                self._agenda.soon(self._take_over, key_of(new))
            elif not old.spec.node_name and not self._put_off(self._start, new):
                self._run(new)

    def _go_on_leaving(self, key: Key) -> None:
        """For a pod that is terminating in the input. It has one grace period, or less if it is due to go sooner."""
        if (pod := self._store.get(Pod, key)) is None or (ends := pod.metadata.deletion_timestamp) is None:
            return
        now, left = self._agenda.timestamp(), _span(_grace_of(pod) if pod.spec.node_name and not finished(pod) else 0)
        if ends > now + left:
            # Time 0 can be long before a dump was taken. This change sets the time for its removal.
            self._store.update(pod, replace(pod.metadata, deletion_timestamp=now + left))
        else:
            self._agenda.after((ends - now if ends > now else left).total_seconds(), self._remove, pod)

    def _take_over(self, key: Key) -> None:
        """For a pod that was created with its node. One that was running goes on, even if nobody hears of it."""
        if (pod := self._store.get(Pod, key)) is None:
            return
        if pod.status.phase == "Running" and self._put_off(self._report_ready, pod):
            self._run(pod)
        else:
            self._start(pod)

    def _start(self, bound: Pod) -> None:
        if (pod := self._current(bound)) and active(pod) and not self._put_off(self._start, pod):
            self._report_ready(pod)
            self._run(pod)

    def _report_ready(self, earlier: Pod) -> None:
        if (pod := self._current(earlier)) is None or not active(pod) or self._put_off(self._report_ready, pod):
            return
        if pod.status.phase != "Running" or pod.status.start_time is None or not ready(pod):
            self._store.update(pod, status=_running(pod, self._agenda))

    def _run(self, pod: Pod) -> None:
        # No backoffLimit is simulated, so a controller would make a pod that always fails again and again.
        if (
            deadline := pod.spec.active_deadline_seconds or _NO_DEADLINE
        ) < _NO_DEADLINE and not pod.metadata.controller:
            self._agenda.after(deadline, partial(self._finish, phase="Failed"), pod)
        owner, text = pod.metadata.controller, pod.metadata.annotations.get(SIMULATE_RUNTIME)
        job: Object | None = None
        if member := self._store.operated.member(pod):
            if member.stage.serves:
                return
            job, text = member.owner, text or member.stage.template.metadata.annotations.get(SIMULATE_RUNTIME)
            index: int | None = member.stage.offset + max(member.rank, 0)
        else:
            job = self._store.get(Job, (pod.metadata.namespace, owner.name)) if owner and owner.kind == "Job" else None
            index = completion_index(pod) if job else None
        if (runtime := self._runtime(pod, text, job.metadata.annotations if job else {}, index or 0)) is None:
            return
        if job and job.metadata.annotations.get(SIMULATE_RESUME) == "true":
            share = job.metadata.uid, index
            runtime = self._left.pop(share, runtime)
            self._due[pod.metadata.uid] = share, self._agenda.clock() + runtime
        self._agenda.after(runtime, self._finish, pod)

    def _runtime(self, pod: Pod, text: str | None, of_job: dict[str, str], index: int) -> float | None:
        """`text` is the pod's own runtime, if it has one."""
        if text is None and SIMULATE_RUNTIMES in of_job:
            runtimes = parse_runtimes(of_job[SIMULATE_RUNTIMES])
            if (listed := runtimes[min(index, len(runtimes) - 1)]) is not None:
                return listed
        if text := text or of_job.get(SIMULATE_RUNTIME):
            return parse_duration(text)
        owner = pod.metadata.controller
        return None if owner and owner.kind in _SERVERS else self._default_runtime

    def _finish(self, started: Pod, phase: Phase = "Succeeded") -> None:
        pod = self._current(started)
        if pod and not finished(pod) and not self._put_off(partial(self._finish, phase=phase), pod):
            if pod.metadata.deletion_timestamp:
                self._store.remove(pod)
            else:
                self._store.update(pod, status=replace(pod.status, phase=phase))

    def _remove(self, deleted: Pod) -> None:
        if (pod := self._current(deleted)) and (finished(pod) or not self._put_off(self._remove, pod)):
            self._store.remove(pod)

    def _current(self, earlier: Pod) -> Pod | None:
        pod = self._store.get(Pod, key_of(earlier))
        return pod if pod and pod.metadata.uid == earlier.metadata.uid else None
