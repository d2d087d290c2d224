"""Gathers a period of `audit` into each object's versions and each Job's and pod's lifetime, in epoch seconds."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from moorage.events import audit
from moorage.model.meta import part_of

ObjectKey = tuple[str, str, str]
# A deleted pod with the usual grace period has left by then, or is overdue.
_LEAVING_SECONDS = 90.0


@dataclass(slots=True)
class Lifetime:
    """What happened to one queued Job or operator's object, or to one pod."""

    name: audit.Name
    # The uid of its workload.
    workload: str
    seen: float
    # Each version of the request, with its time. A pod that a queued Job made may have none.
    requests: list[tuple[float, audit.Request]] = field(default_factory=list)
    node: str = ""
    devices: tuple[audit.Device, ...] = ()
    bound: float | None = None
    # True if the pod was already on its node when first seen, so that `bound` is only an estimate.
    found_bound: bool = False
    # For a pod on a node: when it was evicted, or when its Job was deleted.
    told_to_stop: float | None = None
    # For a pod: when it was first overdue, and whether its node was down or gone at any time under it.
    overdue: float | None = None
    cut_off: bool = False
    # For a Job: whether its pods went on after it was deleted.
    left_orphans: bool = False
    end: float | None = None
    outcome: str = ""
    # For a pod of an operator's object.
    pod_set: str = ""
    rank: int = -1

    @property
    def object_uid(self) -> str:
        """All the replicas of one object share it."""
        return self.name.uid.partition("/")[0]


class Timeline:
    """Reads events in order, starting at the beginning of `audit` or at a restatement.

    A restatement is a series of `existing` and `ongoing` events, in which the auditor repeats all that exists.
    """

    def __init__(self, since: float, until: float) -> None:
        self.start, self.until = since, until
        self.empty = True
        # Each object's manifests, with their times. None means that the object was removed at that time.
        self.objects: defaultdict[ObjectKey, list[tuple[float, dict[str, Any] | None]]] = defaultdict(list)
        self.lives: dict[str, Lifetime] = {}
        # The next three are keyed by a workload's uid. In `admissions`, None means that the quota was given back.
        self.pods: defaultdict[str, list[Lifetime]] = defaultdict(list)
        self.admissions: defaultdict[str, list[tuple[float, tuple[str, audit.Quota] | None]]] = defaultdict(list)
        # When a workload was first seen, if it was already admitted by then.
        self.found_admitted: dict[str, float] = {}
        # By ClusterQueue and subject, what had been spent and used when the period began.
        self.used: defaultdict[str, dict[tuple[str, str], audit.Spending | audit.Consumption]] = defaultdict(dict)
        self.gaps: list[audit.Gap] = []
        self._unfinished: set[str] = set()
        # The pods that have not ended, by node and uid, and the nodes that are down or gone.
        self._on_nodes: defaultdict[str, dict[str, Lifetime]] = defaultdict(dict)
        self._down: set[str] = set()
        # During the restatement that follows a gap: the gap's time, and what has not been restated yet.
        self._gap_at: float | None = None
        self._missing: set[ObjectKey | str] = set()
        self._now = since

    @property
    def complete(self) -> bool:
        """Whether no later event can add anything."""
        return self._now > self.until and not self._unfinished and not self.empty

    def read(self, event: audit.AnyEvent) -> None:
        self._now = at = event.time.timestamp()
        restated = isinstance(event, audit.Existing | audit.Ongoing)
        if self.empty and not restated:
            self.start = max(self.start, at)
        self.empty = False
        if not restated:
            self.close()
        if isinstance(event, audit.Gap):
            self._gap_at, self._missing = at, {*self.objects, *self._unfinished}
            since = event.data.since
            if at > self.start and (self._unfinished or since is None or since.timestamp() <= self.until):
                self.gaps.append(event)
        elif isinstance(event, audit.Existing | audit.Changed | audit.Removed):
            self._object(event, at)
        elif isinstance(event, audit.Accounted | audit.Consumed):
            if event.data.as_of.timestamp() < self.start:
                self.used[event.data.cluster_queue][type(event).__name__, event.subject] = event.data
        elif isinstance(event, audit.Ongoing):
            self._ongoing(event.data, at)
        else:
            self._work(event, at)

    def close(self) -> None:
        """Ends the restatement after a gap. Whatever it left out must have been deleted during the gap."""
        if (at := self._gap_at) is None:
            return
        for key in self._missing:
            if isinstance(key, str):
                self._end(key, at, "Deleted")
            elif at <= self.until:
                self._version(key, at, None)
        self._gap_at, self._missing = None, set()

    def find_orphans(self) -> None:
        """History does not say how a Job was deleted, but it shows whether the pods left as they would have had to."""
        for job in self.lives.values():
            if job.name.kind == "Pod" or job.outcome != "Deleted" or job.end is None:
                continue
            pods = [pod for pod in self.pods.get(job.workload, ()) if pod.told_to_stop == job.end]
            free = (pod for pod in pods if not (pod.overdue or pod.cut_off or pod.outcome == "Deleted"))
            if any((pod.end or self._now) > job.end + _LEAVING_SECONDS for pod in free):
                job.left_orphans = True
                for pod in pods:
                    pod.told_to_stop = None

    def _note_health(self, node: str, *, down: bool) -> None:
        if not down:
            self._down.discard(node)
            return
        self._down.add(node)
        for pod in self._on_nodes.pop(node, {}).values():
            pod.cut_off = True

    def _object(self, event: audit.Existing | audit.Changed | audit.Removed, at: float) -> None:
        key = event.data.kind, event.data.namespace, event.data.name
        self._missing.discard(key)
        if event.data.kind == "Node":
            # The auditor gives a node conditions only while it is down.
            is_gone = isinstance(event, audit.Removed)
            self._note_health(event.data.name, down=is_gone or "conditions" in part_of(event.data.manifest, "status"))
        if isinstance(event, audit.Existing) and self._gap_at is None and key not in self.objects:
            # No earlier event mentioned this object, so it is older than all the events that were read.
            at = min(at, self.start)
        if at <= self.until:
            self._version(key, at, None if isinstance(event, audit.Removed) else event.data.manifest)

    def _version(self, key: ObjectKey, at: float, manifest: dict[str, Any] | None) -> None:
        versions, at = self.objects[key], max(at, self.start)
        if versions and versions[-1][0] == at:
            versions.pop()
        if manifest != (versions[-1][1] if versions else None):
            versions.append((at, manifest))

    def _ongoing(self, data: audit.Standing, at: float) -> None:
        name, request, quota = data.pod or data.workload, data.request, data.quota
        self._missing.discard(name.uid)
        if self._gap_at is None:
            began = request.created_at if request else quota.admitted_at if quota else None
            at = min(at, began.timestamp()) if began else at
        if request and name.uid not in self.lives:
            self._submit(data, request, at)
        elif request and request.node:
            self._bind(self.lives[name.uid], request, self._now)
        if quota and data.workload.uid not in self.admissions:
            self.admissions[data.workload.uid].append((at, (data.cluster_queue, quota)))
            self.found_admitted[data.workload.uid] = at

    def _work(self, event: audit.AnyEvent, at: float) -> None:
        data = event.data
        if not isinstance(data, audit.About):
            return
        workload, uid = data.workload.uid, (data.pod or data.workload).uid
        match event:
            case audit.Submitted() if uid not in self.lives or self._set_aside(self.lives[uid]):
                self._submit(data, event.data.request, at)
            case audit.Updated() if uid in self.lives and at <= self.until:
                self.lives[uid].requests.append((at, event.data.request))
            case audit.Bound() if life := self.lives.get(uid) or self._begin(data, at):
                self._bind(life, event.data, at)
                life.pod_set, life.rank = event.data.pod_set, event.data.rank
            case audit.Admitted() | audit.Resized():
                if isinstance(event, audit.Admitted) and event.data.adopted and workload not in self.admissions:
                    self.found_admitted[workload] = at
                self.admissions[workload].append((at, (data.cluster_queue, event.data.quota)))
            case audit.Evicted():
                self._tell_to_stop(workload, None if data.local_queue else uid, at)
                self.admissions[workload].append((at, None))
            case audit.Overdue() if uid in self.lives:
                self.lives[uid].overdue = self.lives[uid].overdue or at
            case audit.Released():
                self.admissions[workload].append((at, None))
            case audit.Finished() if uid in self._unfinished:
                life, started = self.lives[uid], event.data.started_at
                if life.found_bound and started:
                    life.bound = min(started.timestamp(), max(life.seen, self.start))
                if life.name.kind != "Pod" and event.data.outcome == "Deleted":
                    self._tell_to_stop(uid, None, at)
                self._end(uid, at, event.data.outcome)

    def _set_aside(self, life: Lifetime) -> bool:
        """A replica that was scaled away leaves its uid to the next with its index. Returns whether it was one."""
        if life.end is None or life.object_uid == (uid := life.name.uid):
            return False
        life.workload = own = f"{uid}#{life.seen}"
        life.name = replace(life.name, uid=own)
        self.lives[own], self.pods[own] = self.lives.pop(uid), self.pods.pop(uid, [])
        self.admissions[own] = self.admissions.pop(uid, [])
        if uid in self.found_admitted:
            self.found_admitted[own] = self.found_admitted.pop(uid)
        for pod in self.pods[own]:
            pod.workload = own
        return True

    def _tell_to_stop(self, workload: str, only: str | None, at: float) -> None:
        for pod in self.pods.get(workload, ()):
            if pod.node and pod.end is None and pod.told_to_stop is None and only in (None, pod.name.uid):
                pod.told_to_stop = at

    def _submit(self, about: audit.About, request: audit.Request, at: float) -> None:
        if life := self._begin(about, at):
            life.requests.append((at, request))
            life.pod_set = request.shape.pod_set_name
            if request.node:
                life.found_bound = True
                self._bind(life, request, at)

    def _begin(self, about: audit.About, at: float) -> Lifetime | None:
        """Starts a Lifetime. After the period, only pods of unfinished workloads matter, for their runtimes."""
        if at > self.until and about.workload.uid not in self._unfinished:
            return None
        name = about.pod or about.workload
        self._unfinished.add(name.uid)
        life = self.lives[name.uid] = Lifetime(name, about.workload.uid, at)
        if about.pod:
            self.pods[life.workload].append(life)
        return life

    def _bind(self, life: Lifetime, where: audit.Request | audit.Placement, at: float) -> None:
        node, life.devices = where.node, life.devices or where.devices
        if life.bound is None:
            life.node, life.bound, life.cut_off = node, at, node in self._down
            self._on_nodes[node][life.name.uid] = life

    def _end(self, uid: str, at: float, outcome: str) -> None:
        self._unfinished.discard(uid)
        self._on_nodes[self.lives[uid].node].pop(uid, None)
        self.lives[uid].end, self.lives[uid].outcome = at, outcome
