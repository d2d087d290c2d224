"""State: the fold of the `state` topic.

Records may come in any order, since compaction removes some and Kubernetes orders nothing across kinds.
So every index is worked out afresh from the facts under one id, and never from the step between two records.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import force_setattr

from moorage.events import decisions, facts, storage
from moorage.events.records import Epoch, Fact, Record, Synced, tag
from moorage.events.shape import Shape
from moorage.events.work import Work
from moorage.model.meta import qualified
from moorage.state.refusals import Change, Refusals
from moorage.state.seats import Seat, seat_of
from moorage.state.table import Index, Table
from moorage.state.workloads import Workload, is_waiting, workload_of

F = TypeVar("F", bound=Fact)
# Called with an id and the fact that it had before.
Reaction = Callable[[str, Any], None]


class State:
    def __init__(self) -> None:
        # Of the last record folded.
        self.offset = -1
        self.tables: dict[str, Table[Any]] = {}
        self._reactions: dict[str, Reaction] = {}

        self.epochs = self._table(Epoch)
        self._synced = self._table(Synced, self._resynced)

        self.nodes = self._table(facts.Node, self._node_changed)
        self.pods = self._table(facts.Pod, self._pod_changed)
        self.namespaces = self._table(facts.Namespace, self._helping(Change("peers"), Change("quota")))
        self.services = self._table(facts.Service, self._helping(Change("peers")))
        self.owners = self._table(facts.Owner, self._helping(Change("peers")))
        self.budgets = self._table(facts.Budget)
        self.flaws = self._table(facts.Flaw, self._helping(Change("quota")))

        self.flavors = self._table(facts.Flavor, self._helping(Change("quota")))
        self.cluster_queues = self._table(facts.ClusterQueue, self._helping(Change("quota")))
        self.local_queues = self._table(facts.LocalQueue, self._helping(Change("quota")))

        storage_changed = self._helping(Change("storage"))
        self.claims = self._table(storage.Claim, storage_changed)
        self.volumes = self._table(storage.Volume, storage_changed)
        self.storage_classes = self._table(storage.StorageClass, storage_changed)
        self.volume_limits = self._table(storage.VolumeLimits, storage_changed)
        self.drivers = self._table(storage.Driver, storage_changed)
        self.capacities = self._table(storage.Capacity, storage_changed)
        self.attachments = self._table(storage.Attachment, storage_changed)

        self.placements = self._table(decisions.Placement, self._pod_changed)
        self.admissions = self._table(decisions.Admission, self._admission_changed)
        self.attempts = self._table(decisions.Attempt, self._pod_changed)
        self.evictions = self._table(decisions.Eviction)
        self.refusals = self._table(decisions.Refusal, self._refusal_changed)

        self.seats = Table[Seat]()
        self.residents = Index[str, Shape]()
        self.waiting = Table[Workload]()
        # Waiting workloads, by the digest of their shape.
        self.twins = Index[str, Workload]()
        self.waiting_shapes = Table[Shape]()
        self.refused = Refusals(self.nodes, self.residents, self.waiting_shapes)
        # By ClusterQueue, flavor and resource.
        self.usage = Counter[tuple[str, str, str]]()
        self._refused_at: dict[str, int] = {}
        self._shapes = WeakValueDictionary[str, Shape]()

    def apply(self, offset: int, record: Record) -> None:
        self.offset = offset
        fact = record.fact
        if type(fact) is facts.Pod:
            # Twins share one shape, which saves memory and lets `is` compare them.
            force_setattr(fact, "shape", self._shapes.setdefault(fact.shape.digest, fact.shape))
        table = self.tables[record.tag]
        old = table.get(record.id)
        table.put(record.id, fact)
        if react := self._reactions.get(record.tag):
            react(record.id, old)

    @property
    def synced_epoch(self) -> str:
        """The binder's epoch once the watcher has answered it. Until then it is empty, and nothing is decided."""
        epoch, synced = self.epochs.get("binder"), self._synced.get("binder")
        return epoch.token if epoch and synced and synced.token == epoch.token else ""

    def unanswered(self, work: Work) -> Workload | None:
        """The workload that `work` is for, unless the log has answered or outdated it since it was judged."""
        workload = self.waiting.get(work.workload)
        if workload is None or workload.attempt != work.attempt or workload.since > work.offset:
            return None
        return None if self._refused_at.get(workload.shape.digest, -1) > work.offset else workload

    def refusal_of(self, workload: Workload) -> decisions.Refusal | None:
        """Why it waits, as last heard. A refusal that had lapsed before it came says nothing about it."""
        digest = workload.shape.digest
        heard = digest in self.refused.standing or self._refused_at.get(digest, -1) > workload.since
        return self.refusals.get(digest) if heard else None

    def cluster_queue_of(self, shape: Shape) -> str:
        local_queue = self.local_queues.get(qualified(shape.namespace, shape.local_queue))
        return local_queue.spec.cluster_queue if local_queue else ""

    def _table(self, kind: type[F], react: Reaction | None = None) -> Table[F]:
        table = self.tables[tag(kind)] = Table[F]()
        if react:
            self._reactions[tag(kind)] = react
        return table

    def _helping(self, *changes: Change) -> Reaction:
        def react(id: str, old: Fact | None) -> None:
            for change in changes:
                self.refused.notice(self.offset, change)

        return react

    def _resynced(self, id: str, old: Synced | None) -> None:
        # A new binder may have replayed a compacted log, and all must agree with it on who is ready.
        self.refused.lapse_all()

    def _node_changed(self, name: str, old: facts.Node | None) -> None:
        node = self.nodes.get(name)
        if node and not (old and _same_but_for_images(old, node)):
            self.refused.notice(self.offset, Change("nodes", node=name))
        if not (old and node and old.labels == node.labels and old.taints == node.taints):
            # Topology domains may have come or gone, which can open other nodes.
            self.refused.notice(self.offset, Change("peers"))

    def _pod_changed(self, uid: str, old: Fact | None) -> None:
        pod, placement = self.pods.get(uid), self.placements.get(uid)
        self._reseat(uid, seat_of(pod, placement))
        waits = pod and is_waiting(pod) and not placement and uid not in self.admissions
        self._requeue(uid, pod if waits else None)

    def _reseat(self, uid: str, seat: Seat | None) -> None:
        old = self.seats.get(uid)
        if seat == old:
            return
        self.seats.put(uid, seat)
        if old:
            self.residents.discard(old.node, uid)
        if seat:
            self.residents.add(seat.node, uid, seat.shape)
            self.refused.notice(self.offset, Change("peers", peer=seat.shape))
        if old:
            self.refused.notice(self.offset, Change("room", node=old.node))
            self.refused.notice(self.offset, Change("peers", peer=old.shape))
            if old.volumes:
                self.refused.notice(self.offset, Change("storage"))

    def _requeue(self, uid: str, pod: facts.Pod | None) -> None:
        old = self.waiting.get(uid)
        reshaped = old is not None and (pod is None or pod.shape is not old.shape)
        since = old.since if old and not reshaped else self.offset
        new = workload_of(pod, self.attempts.get(uid), since) if pod else None
        if new == old:
            return
        self.waiting.put(uid, new)
        if new:
            if new.shape.digest not in self.twins:
                self.waiting_shapes.put(new.shape.digest, new.shape)
            self.twins.add(new.shape.digest, uid, new)
        if old and reshaped:
            self.twins.discard(old.shape.digest, uid)
            if old.shape.digest not in self.twins:
                self.waiting_shapes.put(old.shape.digest, None)
                self.refused.lapse(old.shape.digest)

    def _admission_changed(self, uid: str, old: decisions.Admission | None) -> None:
        for admission, sign in ((self.admissions.get(uid), 1), (old, -1)):
            if admission:
                for resource, amount in admission.charge.items():
                    self.usage[admission.cluster_queue, admission.flavors[resource], resource] += sign * amount
        if old:
            self.refused.notice(self.offset, Change("quota", cluster_queue=old.cluster_queue))
        self._pod_changed(uid, None)

    def _refusal_changed(self, digest: str, old: decisions.Refusal | None) -> None:
        refusal = self.refusals.get(digest)
        if refusal:
            self._refused_at[digest] = self.offset
        else:
            self._refused_at.pop(digest, None)
        if refusal and digest in self.waiting_shapes:
            self.refused.record(refusal)
        else:
            self.refused.lapse(digest)


def _same_but_for_images(a: facts.Node, b: facts.Node) -> bool:
    return (a.allocatable, a.labels, a.taints, a.cordoned) == (b.allocatable, b.labels, b.taints, b.cordoned)
