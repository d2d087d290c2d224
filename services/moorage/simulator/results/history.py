"""What a result needs and neither Kubernetes nor the log keeps: pods that are gone, and admissions that have ended."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple, cast

from msgspec import UNSET

from moorage.bus.memory import MemoryBus
from moorage.bus.port import StateWriter
from moorage.events import facts
from moorage.events.admissions import Admission
from moorage.events.records import Record, Writer, tag
from moorage.kinds import CONTROLLER_TAG
from moorage.kinds.workload import WorkloadObject
from moorage.model.adapters import OperatorObject
from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.devices import ResourceClaim
from moorage.model.meta import Object, Struct
from moorage.model.names import SIMULATE_RESUME
from moorage.model.pods import Pod
from moorage.model.queues import ClusterQueue, LocalQueue
from moorage.model.topology import Spanned
from moorage.simulator.cluster.agenda import Agenda
from moorage.simulator.cluster.pods import claim_keys, disrupted, finished
from moorage.simulator.cluster.store import Key, Store, key_of
from moorage.simulator.results.metering import Meter
from moorage.simulator.results.schema import DeviceResult
from moorage.state.domains import spanned_by
from moorage.state.lifecycle import is_evicting, is_reservation

_ADMISSION, _POD = tag(Admission), tag(facts.Pod)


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
        self.start = agenda.start
        # By uid, in order of creation: each as it was last seen.
        self.pods: dict[str, Pod] = {}
        self.jobs: dict[str, Job] = {}
        # By uid, the devices of each pod that has been bound with any.
        self.devices: dict[str, tuple[DeviceResult, ...]] = {}
        # By id, the last that the log said of each queued controller and pod.
        self.controller_facts: dict[str, WorkloadObject] = {}
        self.pod_facts: dict[str, facts.Pod] = {}
        # By id, when each of those controllers, and each pod, finished or went.
        self.ended: dict[str, float] = {}
        self.bound_at: dict[str, float] = {}
        # The uids of the Jobs and operators' objects whose pods go on from where evicted ones stopped.
        self.resuming: set[str] = set()
        # Of Jobs, operators' objects and pods: when each was removed.
        self.gone: dict[str, float] = {}
        # By namespace and name: the ClusterQueue that each LocalQueue last led to.
        self.routes: dict[Key, str] = {}
        # By the uid of each pod that went because its controller was evicted: why.
        self.evicted: dict[str, str] = {}
        # Of Jobs, operators' objects and pods, by uid and in order. Then of each replica of such an object, by id.
        self.arrivals: dict[str, Arrival] = {}
        self.replicas: defaultdict[str, dict[str, Arrival]] = defaultdict(dict)
        self.admissions: defaultdict[str, Admissions] = defaultdict(Admissions)
        # By ClusterQueue.
        self.meters: defaultdict[str, Meter] = defaultdict(Meter)
        # Pods that have a node, have been refused one, or are not waiting for one.
        self.judged = 0
        store.listen(Pod, self._pod_changed)
        store.listen(Job, self._job_changed)
        for adapter in store.operated.adapters.values():
            store.listen(adapter.object_kind, self._operated_changed)
        store.listen(ClusterQueue, self._queue_changed)
        store.listen(LocalQueue, self._route_changed)

    def committed(self, records: Sequence[Record]) -> None:
        for record in records:
            if record.tag == _ADMISSION:
                self._note(self.admissions[record.id], record.fact if isinstance(record.fact, Admission) else None)
            elif record.tag == _POD:
                if isinstance(record.fact, facts.Pod) and record.fact.shape.local_queue:
                    self.pod_facts[record.id] = record.fact
            elif record.tag == CONTROLLER_TAG:
                self._note_controller(record.id, cast("WorkloadObject | None", record.fact))

    def _note_controller(self, id: str, fact: WorkloadObject | None) -> None:
        now = self._agenda.clock()
        if fact is None or fact.finished:
            self.ended.setdefault(id, now)
        else:
            self.ended.pop(id, None)
        if fact is None:
            return
        self.controller_facts[id] = fact
        if (uid := fact.ref.uid) != id:
            whole = self.arrivals[uid]
            self.replicas[uid].setdefault(id, whole if whole.at == now else Arrival(now, running=False))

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
        if new:
            self.jobs[new.metadata.uid] = new
        self._came_or_went(old, new, running=bool(new and not new.spec.suspend))

    def _operated_changed(self, old: OperatorObject | None, new: OperatorObject | None) -> None:
        reading = self._store.operated.reading(new) if new and not old else None
        # One that cannot be suspended has run only if it comes from a cluster.
        runs = reading and (not reading.suspended if reading.adapter.suspend else reading.item.status)
        self._came_or_went(old, new, running=bool(runs))

    def _came_or_went(self, old: Object | None, new: Object | None, *, running: bool) -> None:
        if new and not old:
            self.arrivals[new.metadata.uid] = Arrival(self._agenda.clock(), running)
            if new.metadata.annotations.get(SIMULATE_RESUME) == "true":
                self.resuming.add(new.metadata.uid)
        elif old and not new:
            self.gone[old.metadata.uid] = self._agenda.clock()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and self.admissions and disrupted(old, new) and (owner := old.metadata.controller):
            fact = self.pod_facts.get(old.metadata.uid)
            admissions = self.admissions.get((fact and fact.workload) or owner.uid)
            if admissions and admissions.last and admissions.last.evicted:
                self.evicted[old.metadata.uid] = admissions.last.evicted.message
        if (pod := new or old) and (new is None or finished(new)):
            self.ended.setdefault(pod.metadata.uid, self._agenda.clock())
        if new is None:
            if old is not None:
                self.gone[old.metadata.uid] = self._agenda.clock()
            return
        self.pods[new.metadata.uid] = new
        if new.spec.node_name and not (old and old.spec.node_name):
            self.bound_at[new.metadata.uid] = self._agenda.clock()
        if old is None:
            self.arrivals[new.metadata.uid] = Arrival(self._agenda.clock(), bool(new.spec.node_name))
        if old is None or not old.spec.node_name:
            if new.spec.node_name and (new.spec.resource_claims or new.status.extended_resource_claim_status):
                self.devices[new.metadata.uid] = tuple(self._devices_of(new))
            self.judged += _judged(new) - (old is not None and _judged(old))

    def _devices_of(self, pod: Pod) -> Iterator[DeviceResult]:
        for claim in filter(None, (self._store.get(ResourceClaim, key) for key in claim_keys(pod))):
            for each in claim.status.allocation.devices.results if claim.status.allocation else ():
                consumed = {name: str(amount) for name, amount in each.consumed_capacity.items()}
                yield DeviceResult(each.request, each.driver, each.pool, each.device, consumed or UNSET)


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
    """Shows `tap` each commit. A reader of the fold would miss what comes and goes in one instant."""

    def __init__(self, tap: Callable[[Sequence[Record]], None]) -> None:
        super().__init__()
        self._tap = tap

    @asynccontextmanager
    async def writer(self, name: Writer, epoch: str) -> AsyncIterator[StateWriter]:
        async with super().writer(name, epoch) as writer:
            yield _TappedWriter(writer, self._tap)
