"""State: the fold of the `state` topic.

Records may come in any order, since compaction removes some and Kubernetes orders nothing across kinds.
So every index is worked out afresh from the facts under one id, and never from the step between two records.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import force_setattr

from moorage.events import decisions, facts, storage
from moorage.events.admissions import Admission, usage_of
from moorage.events.records import Epoch, Fact, Record, Synced, tag
from moorage.events.shape import Shape
from moorage.events.work import Work
from moorage.model.policies import Registry
from moorage.state.occupancy import Occupancy, occupant_of
from moorage.state.pending.assembly import JOB_ROLE, Assembly, group_id, is_over, needs_node, plain_workload
from moorage.state.pending.index import WaitingRoom
from moorage.state.pending.policy_keys import Ranking
from moorage.state.pending.queues import Queues
from moorage.state.pending.workload import PendingWorkload
from moorage.state.policy.admitted import Roll
from moorage.state.policy.guard import Policies
from moorage.state.policy.inputs import Policing
from moorage.state.refusals.node_changes import annotation_changes, node_changes
from moorage.state.refusals.tracker import Change, Refusals
from moorage.state.table import Index, Table

F = TypeVar("F", bound=Fact)
# Called with an id and the fact that it had before.
Reaction = Callable[[str, Any], None]

_SHAPED = (facts.Pod, facts.Job)


class State:
    def __init__(self, policies: Registry | None = None) -> None:
        """Without the policies it has the same facts, but not the same order or twins."""
        # Of the last record folded.
        self.offset = -1
        self.tables: dict[str, Table[Any]] = {}
        self._reactions: dict[str, Reaction] = {}

        self.epochs = self._table(Epoch)
        self._synced = self._table(Synced, self._resynced)

        self.nodes = self._table(facts.Node, self._node_changed)
        self.node_annotations = self._table(facts.NodeAnnotations, self._annotations_changed)
        self.placement_profiles = self._table(facts.PlacementProfile, self._helping(Change("profiles")))
        self.pods = self._table(facts.Pod, self._pod_changed)
        self.jobs = self._table(facts.Job, self._job_changed)
        self.namespaces = self._table(facts.Namespace, self._namespace_changed)
        self.services = self._table(facts.Service, self._helping(Change("peers")))
        self.owners = self._table(facts.Owner, self._helping(Change("peers")))
        self.budgets = self._table(facts.Budget)

        queues_changed = self._helping(Change("queues"))
        self.flaws = self._table(facts.Flaw, self._flaw_changed)
        self.flavors = self._table(facts.Flavor, queues_changed)
        self.cohorts = self._table(facts.Cohort, queues_changed)
        self.cluster_queues = self._table(facts.ClusterQueue, self._cluster_queue_changed)
        self.local_queues = self._table(facts.LocalQueue, self._local_queue_changed)
        self.priority_classes = self._table(facts.PriorityClass, lambda id, old: self._requeue(self.queues.members))

        storage_changed = self._helping(Change("storage"))
        self.volume_claims = self._table(storage.Claim, storage_changed)
        self.volumes = self._table(storage.Volume, storage_changed)
        self.storage_classes = self._table(storage.StorageClass, storage_changed)
        self.volume_limits = self._table(storage.VolumeLimits, storage_changed)
        self.drivers = self._table(storage.Driver, storage_changed)
        self.capacities = self._table(storage.Capacity, storage_changed)
        self.attachments = self._table(storage.Attachment, storage_changed)

        self.placements = self._table(decisions.Placement, self._placement_changed)
        self.admissions = self._table(Admission, self._admission_changed)
        self.attempts = self._table(decisions.Attempt, self._attempt_changed)
        self.evictions = self._table(decisions.Eviction)
        self.served = self._table(decisions.Served, lambda id, old: self._policing.lane_changed(id))
        self.refusals = self._table(decisions.Refusal, self._refusal_changed)

        self._occupancy = Occupancy(self._notice)
        self.occupants, self.node_occupants, self.vacant_slots = (
            self._occupancy.occupants,
            self._occupancy.node_occupants,
            self._occupancy.vacant_slots,
        )
        self.queues = Queues(self.cluster_queues, self.cohorts)
        self.policies = Policies(policies or Registry())
        self.policy_keys = ranking = Ranking(self.policies, self.cluster_queues)
        self._room = WaitingRoom(
            self.queues, lambda id: self.refusal_tracker.lapse(id), self._strict_head_left, ranking
        )
        self._policing: Policing = Policing(self, self._room, self._notice)
        self.pending, self.classes, self.class_shapes = self._room.workloads, self._room.classes, self._room.shapes
        self.refusal_tracker: Refusals = Refusals(self.nodes, self.node_occupants, self.class_shapes, self.queues.root)
        self.active_refusals = self.refusal_tracker.standing
        self.assembly = Assembly(
            self.local_queues,
            self.cluster_queues,
            self.namespaces,
            self.priority_classes,
            self.attempts,
            self.policies,
            self.refusals,
        )

        # The pods of each queued workload, and the other way round.
        self.members = Index[str, facts.Pod]()
        self.workload_ids: dict[str, str] = {}
        self.admitted_views = Roll(self.admissions, self.jobs, self.members)
        # Queued workloads that have not ended. Followers hear of any change to one's Job, pods or admission.
        self.queued = Table[bool]()
        self._controlled = Index[str, None]()
        self._refused_at: dict[str, int] = {}
        self._synced_at = -1
        self._shapes = WeakValueDictionary[str, Shape]()

    def apply(self, offset: int, record: Record) -> None:
        self.offset = offset
        fact = record.fact
        table = self.tables[record.tag]
        old = table.get(record.id)
        if isinstance(fact, _SHAPED) and not (old and old.shape is fact.shape):
            force_setattr(fact, "shape", self.shared(fact.shape))
        table.put(record.id, fact)
        if react := self._reactions.get(record.tag):
            react(record.id, old)

    def shared(self, shape: Shape) -> Shape:
        """Twins share one shape, which saves memory and lets `is` compare them."""
        return self._shapes.setdefault(shape.key, shape)

    def end_replay(self) -> None:
        """A compacted log both hides changes and shows old facts as new, so take the binder's word on refusals."""
        self.refusal_tracker.forget_changes()
        for class_key, refusal in self.refusals.items():
            if not refusal.cleared and self._refused_at[class_key] > self._synced_at and class_key in self.class_shapes:
                self.refusal_tracker.record(refusal)

    @property
    def synced_epoch(self) -> str:
        """The binder's epoch once the watcher has answered it. Until then it is empty, and nothing is decided."""
        epoch, synced = self.epochs.get("binder"), self._synced.get("binder")
        return epoch.token if epoch and synced and synced.token == epoch.token else ""

    def unanswered(self, work: Work) -> PendingWorkload | None:
        """The workload that `work` is for, unless the log has answered or outdated it since it was judged."""
        workload = self.pending.get(work.workload)
        if workload is None or workload.attempt != work.attempt or workload.since > work.offset:
            return None
        refused = self._refused_at.get(workload.class_key, -1) > work.offset
        return None if refused or (workload.cluster_queue and self.queues.blocks(workload)) else workload

    def refusal_of(self, workload: PendingWorkload) -> decisions.Refusal | None:
        """Why it waits, as last heard. A refusal that had lapsed before it came says nothing about it."""
        class_key = workload.class_key
        heard = class_key in self.active_refusals or self._refused_at.get(class_key, -1) > workload.since
        return self.refusals.get(class_key) if heard else None

    def pod_set_of(self, pod: facts.Pod) -> str:
        return JOB_ROLE if self.workload_ids.get(pod.id) == pod.controller else pod.shape.pod_set_name

    def _table(self, kind: type[F], react: Reaction | None = None) -> Table[F]:
        table = self.tables[tag(kind)] = Table[F]()
        if react:
            self._reactions[tag(kind)] = react
        return table

    def _notice(self, change: Change) -> None:
        self.refusal_tracker.notice(self.offset, change)

    def _helping(self, change: Change) -> Reaction:
        return lambda id, old: self._notice(change)

    def _resynced(self, id: str, old: Synced | None) -> None:
        # A new binder may have replayed a compacted log, and all must agree with it on who is ready.
        self.refusal_tracker.lapse_all()
        self._synced_at = self.offset

    def _node_changed(self, name: str, old: facts.Node | None) -> None:
        for change in node_changes(old, self.nodes.get(name)):
            self._notice(change)

    def _annotations_changed(self, name: str, old: facts.NodeAnnotations | None) -> None:
        for change in annotation_changes(old, self.node_annotations.get(name)):
            self._notice(change)

    def _flaw_changed(self, id: str, old: facts.Flaw | None) -> None:
        self._notice(Change("profiles" if id.startswith(f"{tag(facts.PlacementProfile)}/") else "queues"))

    def _namespace_changed(self, name: str, old: facts.Namespace | None) -> None:
        self._notice(Change("peers"))
        if any(profile.spec.namespace_selector for profile in self.placement_profiles.values()):
            self._notice(Change("profiles"))
        self._requeue(id for id in self.queues.members if id.startswith(f"{name}/"))

    def _cluster_queue_changed(self, name: str, old: facts.ClusterQueue | None) -> None:
        self._notice(Change("queues"))
        self._policing.cluster_queue_changed(name)
        self._requeue(queue.id for queue in self.local_queues.values() if queue.spec.cluster_queue == name)

    def _local_queue_changed(self, id: str, old: facts.LocalQueue | None) -> None:
        self._policing.lane_changed(id)
        self._requeue([id])

    def _requeue(self, local_queues: Iterable[str]) -> None:
        for id in [id for queue in local_queues for id in self.queues.members.members(queue)]:
            self._index_queued(id)
            # Its queue may have become StrictFIFO, or stopped being so.
            self._room.stir(id)

    def _strict_head_left(self, head: PendingWorkload) -> None:
        if head.class_key in self.refusals:
            # It may have been holding its cohort's quota.
            self._notice(Change("quota", cluster_queue=head.cluster_queue))

    def _pod_changed(self, uid: str, old: facts.Pod | None) -> None:
        pod = self.pods.get(uid)
        if old and old.controller and not (pod and pod.controller == old.controller):
            self._controlled.discard(old.controller, uid)
        if pod and pod.controller:
            self._controlled.add(pod.controller, uid, None)
        self._index_pod(uid, reassemble=not (old and pod and uid in self.workload_ids and _queues_alike(old, pod)))

    def _placement_changed(self, uid: str, old: Fact | None) -> None:
        pod = self.pods.get(uid)
        # Once a plain pod is bound, its placement has no say.
        if not (pod and pod.node) or uid in self.workload_ids:
            self._index_pod(uid)

    def _job_changed(self, uid: str, old: Fact | None) -> None:
        if (old is None) != (uid not in self.jobs):
            self._index_pods_of(uid)
        self._index_queued(uid)

    def _attempt_changed(self, id: str, old: Fact | None) -> None:
        if id in self.pods:
            self._index_pod(id)
        else:
            self._index_queued(id)

    def _admission_changed(self, id: str, old: Admission | None) -> None:
        admission = self.admissions.get(id)
        if id not in self.jobs and not (old and admission):
            self._index_pods_of(id)
        self._occupancy.set_slots(old, admission)
        if old:
            # A preemptor can claim the quota of evicted work at once, so that counts as a release too.
            stays = admission and admission.cluster_queue == old.cluster_queue and admission.evicted == old.evicted
            held, kept = usage_of(old.grants), usage_of(admission.grants if admission and stays else ())
            if released := {key: less for key, amount in held.items() if (less := amount - kept.get(key, 0)) > 0}:
                self._notice(Change("quota", cluster_queue=old.cluster_queue, released=released))
            if admission and admission.priority < old.priority:
                self._notice(Change("queues"))
        self._index_queued(id)

    def _index_pods_of(self, controller: str) -> None:
        for uid in self._controlled.members(controller):
            self._index_pod(uid)

    def _index_pod(self, uid: str, *, reassemble: bool = True) -> None:
        pod, placement, before = self.pods.get(uid), self.placements.get(uid), self.workload_ids.pop(uid, "")
        workload = ""
        if pod:
            # A deleted Job's pods stay its own for as long as it is charged for them.
            if pod.controller in self.jobs or (pod.controller in self.admissions and pod.controller not in self.pods):
                workload = pod.controller
            elif pod.shape.local_queue:
                workload = group_id(pod)
        if before and before != workload:
            self.members.discard(before, uid)
        if pod and workload:
            self.workload_ids[uid] = workload
            self.members.add(workload, uid, pod)
        self._occupancy.put_pod(
            uid, occupant_of(pod, placement), workload, self.pod_set_of(pod) if pod and workload else ""
        )
        if before and before != workload:
            self._index_queued(before)
        if workload != uid:
            if pod and not (workload or placement or uid in self.admissions) and needs_node(pod):
                self._room.put(uid, plain_workload(pod, self.attempts.get(uid), self.offset), self.offset)
            elif uid in self.pending:
                self._room.put(uid, None, self.offset)
        if workload and (reassemble or before != workload):
            self._index_queued(workload)
        elif workload:
            self.queued.put(workload, self.queued.get(workload))

    def _index_queued(self, id: str) -> None:
        if self.policies.chosen:
            self._policing.workload_changed(id)
        job, members, workload = self.jobs.get(id), self.members.members(id), None
        if id in self.pods and not members:
            # It has left its queue, and is a plain pod again once its admission is gone.
            self.queued.put(id, id in self.admissions or None)
            self._index_pod(id)
            return
        admitted = id in self.admissions
        alive = admitted or (not job.finished if job else not all(map(is_over, members.values())))
        self.queued.put(id, alive or None)
        if alive and not admitted and not any(pod.id in self.occupants or pod.on_hold for pod in members.values()):
            if job is None:
                ours = any(map(needs_node, members.values()))
                workload = self.assembly.of_pods(id, members) if ours else None
            elif job.suspended and not job.on_hold:
                workload = self.assembly.of_job(job)
        self._room.put(id, workload, self.offset)

    def _refusal_changed(self, class_key: str, old: decisions.Refusal | None) -> None:
        refusal = self.refusals.get(class_key)
        # A refusal by their full digest sets queued workloads apart from their twins, until it is deleted.
        regrouped = self._room.identical.members(class_key) if refusal else self.classes.members(class_key)
        for id in [id for id in regrouped if self.pending[id].queued]:
            self._index_queued(id)
        if refusal is None:
            self._refused_at.pop(class_key, None)
        elif not refusal.cleared:
            self._refused_at[class_key] = self.offset
        if refusal and not refusal.cleared and class_key in self.class_shapes:
            self.refusal_tracker.record(refusal)
        else:
            self.refusal_tracker.lapse(class_key)


def _queues_alike(a: facts.Pod, b: facts.Pod) -> bool:
    """Telling each pod of a large group why it waits must not cost a look at the whole group."""
    return a.shape is b.shape and (a.node, a.phase, a.on_hold, a.gated, a.terms) == (
        b.node,
        b.phase,
        b.on_hold,
        b.gated,
        b.terms,
    )
