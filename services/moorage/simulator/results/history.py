"""What a result needs and neither Kubernetes nor the log keeps: pods that are gone, and admissions that have ended."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from moorage.bus.memory import MemoryBus
from moorage.bus.port import StateWriter
from moorage.events.admissions import Admission
from moorage.events.records import Record, Writer, tag
from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.meta import Struct
from moorage.model.pods import Pod
from moorage.model.queues import ClusterQueue, LocalQueue
from moorage.model.topology import Spanned
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import disrupted
from moorage.simulator.cluster.store import Key, Store, key_of
from moorage.simulator.results.metering import Meter
from moorage.state.domains import spanned_by
from moorage.state.lifecycle import is_evicting, is_reservation

_ADMISSION = tag(Admission)


class Arrival(Struct, frozen=True):
    at: float
    # Whether it came already running, as from a dump.
    running: bool


@dataclass(slots=True)
class Admissions:
    """The admissions of one workload."""

    # As it was last on the log, and whether it still is.
    last: Admission | None = None
    on_log: bool = False
    # The latest to get past being a reservation, as it was then, and when that was.
    admission: Admission | None = None
    admitted_at: float | None = None
    first_admitted_at: float | None = None
    evictions: int = 0
    topology: tuple[Spanned, ...] = ()

    @property
    def in_use(self) -> Admission | None:
        """Its present admission, unless that is a reservation, whose quota is not in use yet."""
        return self.last if self.on_log and self.last and not is_reservation(self.last) else None


class History:
    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        # By uid, in order of creation: each as it was last seen.
        self.pods: dict[str, Pod] = {}
        self.deleted_jobs: dict[str, Job] = {}
        # Of Jobs and pods: when each was removed.
        self.gone: dict[str, float] = {}
        # By namespace and name: the ClusterQueue that each LocalQueue last led to.
        self.routes: dict[Key, str] = {}
        # By the uid of each pod that went because its Job was evicted: why.
        self.evicted: dict[str, str] = {}
        # Of Jobs and pods, by uid and in order.
        self.arrivals: dict[str, Arrival] = {}
        self.admissions: defaultdict[str, Admissions] = defaultdict(Admissions)
        # By ClusterQueue.
        self.meters: defaultdict[str, Meter] = defaultdict(Meter)
        # Pods that have a node, have been refused one, or are not waiting for one.
        self.judged = 0
        store.listen(Pod, self._pod_changed)
        store.listen(Job, self._job_changed)
        store.listen(ClusterQueue, self._queue_changed)
        store.listen(LocalQueue, self._route_changed)

    def committed(self, records: Sequence[Record]) -> None:
        for record in records:
            if record.tag == _ADMISSION:
                self._note(self.admissions[record.id], record.fact if isinstance(record.fact, Admission) else None)

    def _note(self, admissions: Admissions, admission: Admission | None) -> None:
        now, in_use, last = self._agenda.clock(), admissions.in_use, admissions.last if admissions.on_log else None
        if in_use:
            self.meters[in_use.cluster_queue].add(now, in_use.grants, -1)
        admissions.last, admissions.on_log = admission or admissions.last, admission is not None
        if admission is None:
            return
        if admission.evicted and not (last and is_evicting(last) and last.attempt == admission.attempt):
            admissions.evictions += 1
            self.meters[admission.cluster_queue].evictions[admission.evicted.reason] += 1
        if is_reservation(admission):
            return
        self.meters[admission.cluster_queue].add(now, admission.grants, 1)
        # Its slots go one by one as its pods finish, which says nothing of where it ran.
        if not (in_use and (admission.evicted or admission.count < in_use.count or not admission.slots)):
            admissions.topology = spanned_by(self._labels_of, admission)
        if not (in_use and in_use.attempt == admission.attempt):
            admissions.admission, admissions.admitted_at = admission, now
            if admissions.first_admitted_at is None:
                admissions.first_admitted_at = now

    def _labels_of(self, name: str) -> Mapping[str, str]:
        return node.metadata.labels if (node := self._store.get(Node, ("", name))) else {}

    def _queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        if queue := new or old:
            self.meters[queue.metadata.name].set_quotas(self._agenda.clock(), new.spec if new else None)

    def _route_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        if new:
            self.routes[key_of(new)] = new.spec.cluster_queue

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new and not old:
            self.arrivals[new.metadata.uid] = Arrival(self._agenda.clock(), not new.spec.suspend)
        elif old and not new:
            self.deleted_jobs[old.metadata.uid] = old
            self.gone[old.metadata.uid] = self._agenda.clock()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and self.admissions and disrupted(old, new) and (owner := old.metadata.controller):
            admissions = self.admissions.get(owner.uid)
            if admissions and admissions.last and admissions.last.evicted:
                self.evicted[old.metadata.uid] = admissions.last.evicted.message
        if new is None:
            if old is not None:
                self.gone[old.metadata.uid] = self._agenda.clock()
            return
        self.pods[new.metadata.uid] = new
        if old is None:
            self.arrivals[new.metadata.uid] = Arrival(self._agenda.clock(), bool(new.spec.node_name))
        if old is None or not old.spec.node_name:
            self.judged += _judged(new) - (old is not None and _judged(old))


def _judged(pod: Pod) -> bool:
    return bool(pod.spec.node_name or pod.status.conditions)


class _TappedWriter(NamedTuple):
    writer: StateWriter
    tap: Callable[[Sequence[Record]], None]

    async def commit(self, records: Sequence[Record]) -> int:
        offset = await self.writer.commit(records)
        self.tap(records)
        return offset


class TappedBus(MemoryBus):
    """Shows `tap` each of the binder's commits. A reader of the fold would miss what comes and goes in one instant."""

    def __init__(self, tap: Callable[[Sequence[Record]], None]) -> None:
        super().__init__()
        self._tap = tap

    @asynccontextmanager
    async def writer(self, name: Writer, epoch: str) -> AsyncIterator[StateWriter]:
        async with super().writer(name, epoch) as writer:
            yield _TappedWriter(writer, self._tap) if name == "binder" else writer
