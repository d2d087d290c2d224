"""Every node's kubelet: pods are ready at once, run for their runtime, and use all of their grace period."""

from datetime import timedelta

from msgspec.structs import replace

from moorage.model.controllers import Job
from moorage.model.duration import parse_duration
from moorage.model.names import SIMULATE_RESUME, SIMULATE_RUNTIME, SIMULATE_RUNTIMES
from moorage.model.pods import Condition, Pod, PodStatus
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

_SCHEDULED = Condition(SCHEDULED, "True")
# Their pods are meant to run for ever. A static pod's owner is its Node.
_SERVERS = frozenset({"ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Node"})


def running(pod: Pod, agenda: Agenda) -> PodStatus:
    """The status of a pod that has just reached its node."""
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
    """Kubernetes takes grace periods that no date can hold, so these stop at a century."""
    return timedelta(seconds=min(max(seconds, 0), 100 * 365 * 86400))


class Kubelet:
    def __init__(self, store: Store, agenda: Agenda, default_runtime: float | None) -> None:
        self._store = store
        self._agenda = agenda
        self._default_runtime = default_runtime
        # For Jobs that resume. By a running pod's uid, when it will be done; by Job and index, the seconds still to go.
        self._due: dict[str, tuple[tuple[str, int | None], float]] = {}
        self._left: dict[tuple[str, int | None], float] = {}
        store.listen(Pod, self._pod_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.metadata.uid in self._due and disrupted(old, new):
            share, due = self._due.pop(old.metadata.uid)
            self._left[share] = max(due - self._agenda.clock(), 0)
        if new is None:
            return
        if new.metadata.deletion_timestamp and not (old and old.metadata.deletion_timestamp):
            grace = _grace_of(new) if new.spec.node_name and not finished(new) else 0
            self._agenda.after(max(grace, 0), self._remove, new)
        elif (ends := new.metadata.deletion_timestamp) and old and ends != old.metadata.deletion_timestamp:
            self._agenda.after(max((ends - self._agenda.timestamp()).total_seconds(), 0), self._remove, new)
        elif new.spec.node_name and active(new):
            if old is None:
                # Its Job may come later in the same input.
                self._agenda.soon(self._start, key_of(new))
            elif not old.spec.node_name:
                self._run(new)

    def _start(self, key: Key) -> None:
        """For a pod that was created with its node."""
        if pod := self._store.get(Pod, key):
            if pod.status.phase != "Running" or pod.status.start_time is None or not ready(pod):
                self._store.update(pod, status=running(pod, self._agenda))
            self._run(pod)

    def _run(self, pod: Pod) -> None:
        owner = pod.metadata.controller
        job = self._store.get(Job, (pod.metadata.namespace, owner.name)) if owner and owner.kind == "Job" else None
        if (runtime := self._runtime(pod, job.metadata.annotations if job else {})) is None:
            return
        if job and job.metadata.annotations.get(SIMULATE_RESUME) == "true":
            share = job.metadata.uid, completion_index(pod)
            runtime = self._left.pop(share, runtime)
            self._due[pod.metadata.uid] = share, self._agenda.clock() + runtime
        self._agenda.after(runtime, self._finish, pod)

    def _runtime(self, pod: Pod, of_job: dict[str, str]) -> float | None:
        text = pod.metadata.annotations.get(SIMULATE_RUNTIME)
        if text is None and SIMULATE_RUNTIMES in of_job:
            runtimes = parse_runtimes(of_job[SIMULATE_RUNTIMES])
            if (listed := runtimes[min(completion_index(pod) or 0, len(runtimes) - 1)]) is not None:
                return listed
        if text := text or of_job.get(SIMULATE_RUNTIME):
            return parse_duration(text)
        owner = pod.metadata.controller
        return None if owner and owner.kind in _SERVERS else self._default_runtime

    def _finish(self, started: Pod) -> None:
        if pod := self._current(started):
            if pod.metadata.deletion_timestamp:
                self._store.remove(pod)
            else:
                self._store.update(pod, status=replace(pod.status, phase="Succeeded"))

    def _remove(self, deleted: Pod) -> None:
        if pod := self._current(deleted):
            self._store.remove(pod)

    def _current(self, earlier: Pod) -> Pod | None:
        pod = self._store.get(Pod, key_of(earlier))
        return pod if pod and pod.metadata.uid == earlier.metadata.uid else None
