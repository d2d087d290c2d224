"""State: the fold of the `state` topic, with the indexes that every service reads.

Records may come in any order, since compaction removes some and Kubernetes orders nothing across kinds. So when a
fact changes, its indexes are worked out afresh from all the facts under its id, and never from the difference between
two records.
"""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import force_setattr
from sortedcontainers import SortedList

from moorage.events import accounts, decisions, devices, facts, storage
from moorage.events.admissions import Admission, AdmissionPart, usage_of
from moorage.events.records import Fact, Record, Synced, put, tag
from moorage.events.reservations import Reservation
from moorage.events.shape import Shape
from moorage.events.work import Work
from moorage.kinds.members import MembersByWorkload
from moorage.kinds.pods import is_on_hold, needs_node
from moorage.kinds.workload import Workload, WorkloadObject
from moorage.model.policies import Registry
from moorage.state.admission_parts import AdmissionParts
from moorage.state.budgets.in_force import stated_or_inherited
from moorage.state.devices import could_help
from moorage.state.facts import Facts
from moorage.state.lifecycle import is_evicting
from moorage.state.occupancy import Occupancy, occupant_of
from moorage.state.pending.assembly import FIRST_ATTEMPT, assemble, unqueued_pod
from moorage.state.pending.equivalence import labels_read_by_profiles, victims_go_by_age
from moorage.state.pending.index import PendingIndex
from moorage.state.pending.unplaced import entry_id, unplaced_entry, workload_behind
from moorage.state.pending_workload import PendingWorkload
from moorage.state.pods_in_slots import pods_on_nodes
from moorage.state.policy.guard import Policies
from moorage.state.policy.inputs import PolicyInputs
from moorage.state.refusals.node_changes import annotation_changes, node_changes
from moorage.state.refusals.tracker import Change, RefusalTracker
from moorage.state.table import Index, Table

# It is called with the id of a fact that has changed, and the fact that the id had before.
Reaction = Callable[[str, Any], None]
_STORAGE = (storage.Claim, storage.Volume, storage.StorageClass, storage.VolumeLimits, storage.Driver)
# What a pending workload depends on in each of its pods, beside the pod's shape.
_queueing_fields = attrgetter("node", "phase", "on_hold", "gated", "terms")
# What quota and preemption read of an admission.
_charge_fields = attrgetter(
    "cluster_queue",
    "grants",
    "evicted",
    "stuck",
    "priority",
    "queued_at",
    "preemptions",
    "at",
    "waits_for_workloads",
    "waits_for_pods",
)


class State(Facts):
    def __init__(self, policies: Registry | None = None) -> None:
        """A State without the policies has the same facts, but may have other queue orders and equivalence classes."""
        super().__init__()
        self.policies = Policies(policies or Registry())
        self._occupancy = occupancy = Occupancy(self._notice)
        self.occupants, self.node_occupants = occupancy.occupants, occupancy.node_occupants
        self.vacant_slots, self.freed_nodes = occupancy.vacant_slots, occupancy.freed_nodes
        self.unsettled_slots = occupancy.unsettled_slots
        self.parts = AdmissionParts(self.admissions, self.admission_parts)
        self._pending = index = PendingIndex(
            self, self.policies, self._class_joined, self._class_emptied, self._strict_head_left
        )
        self.pending, self.classes, self.class_shapes = index.workloads, index.classes, index.class_shapes
        self.queues, self.policy_keys = index.queues, index.policy_keys
        self.policy_inputs = PolicyInputs(self, self.policies, index, self._notice)
        self.refusal_tracker = RefusalTracker(self.nodes, self.node_occupants, self.class_shapes, self.queues.root)
        self.active_refusals, self.eased_refusals = self.refusal_tracker.active, self.refusal_tracker.eased
        # The `held_back_at` of the refusals that have one. The last is a time that all readers agree has passed.
        self.held_back_times: SortedList[float] = SortedList()
        # These hold nothing. Their followers hear the name of each ClusterQueue in which quota is taken, or given back.
        self.charged_queues, self.released_queues = Table[None](), Table[None]()
        # The ids of the admissions. Its followers hear only of changes that matter to quota.
        self.charges = Table[bool]()

        # The pods of each queued workload, its stranded pods, and the uids of all pods by the id of their owner.
        self._workload_pods, self._stranded = MembersByWorkload(), Index[str, facts.Pod]()
        self._controlled = Index[str, None]()
        # The offsets of each class's latest refusal, and of the watcher's latest answer to a binder.
        self._refused_at: dict[str, int] = {}
        self._synced_at = -1
        # The ClusterQueues that may evict work of other queues.
        self._reclaiming: set[str] = set()
        self._shapes = WeakValueDictionary[str, Shape]()

        reactions: dict[type[Fact], Reaction] = {
            Synced: self._resynced,
            facts.Node: self._node_changed,
            facts.NodeAnnotations: self._annotations_changed,
            facts.PlacementProfile: self._profile_changed,
            facts.Pod: self._pod_changed,
            facts.Job: self._controller_changed,
            facts.Namespace: self._namespace_changed,
            **dict.fromkeys((facts.Service, facts.Owner), self._noticing(Change("peers"))),
            facts.ResourceQuota: self._resource_quota_changed,
            facts.Flaw: self._flaw_changed,
            **dict.fromkeys((facts.Topology, facts.Cohort), self._noticing(Change("queues"))),
            facts.Flavor: self._flavor_changed,
            facts.ClusterQueue: self._cluster_queue_changed,
            facts.LocalQueue: self._local_queue_changed,
            facts.PriorityClass: lambda id, old: self._index_queues(self.queues.members),
            **dict.fromkeys((*_STORAGE, storage.Capacity, storage.Attachment), self._noticing(Change("storage"))),
            devices.Slice: self._noticing(Change("devices")),
            devices.DeviceClass: self._device_class_changed,
            devices.ResourceClaim: self._resource_claim_changed,
            decisions.Placement: self._placement_changed,
            decisions.Overdue: self._overdue_changed,
            Admission: self._admission_changed,
            AdmissionPart: self._part_changed,
            Reservation: self._reservation_changed,
            decisions.Attempt: self._attempt_changed,
            decisions.Served: lambda id, old: self.policy_inputs.local_queue_changed(id),
            decisions.Refusal: self._refusal_changed,
            accounts.Account: self._account_changed,
            accounts.Consumed: lambda id, old: self.policy_inputs.consumed_changed(id),
            accounts.Sample: lambda id, old: self.policy_inputs.sampled(id),
        }
        self._reactions = {tag(kind): react for kind, react in reactions.items()}

    def apply(self, offset: int, record: Record) -> None:
        self.offset = offset
        fact = record.fact
        table = self.tables[record.tag]
        old = table.get(record.id)
        if isinstance(fact, WorkloadObject) and not (old and old.shape is fact.shape):
            force_setattr(fact, "shape", self.shared(fact.shape))
        table.put(record.id, fact)
        if react := self._reactions.get(record.tag):
            react(record.id, old)

    def shared(self, shape: Shape) -> Shape:
        """The one object for all equal shapes, which saves memory and lets `is` compare them."""
        return self._shapes.setdefault(shape.key, shape)

    def end_replay(self) -> None:
        """Takes the binder's word on which refusals are active.

        A replay cannot work that out, because a compacted log both hides changes and shows old facts as if new.
        """
        tracker = self.refusal_tracker
        tracker.forget_changes()
        tracker.clear_all()
        for key, refusal in self.refusals.items():
            if key not in self.class_shapes:
                continue
            if refusal.eased:
                tracker.restore_eased(refusal)
            elif not refusal.cleared and self._refused_at[key] > self._synced_at:
                tracker.record(refusal)

    def unanswered(self, work: Work) -> PendingWorkload | None:
        """The workload that `work` is for, unless the log has answered or outdated the work since it was sent."""
        workload = self.pending.get(work.workload)
        if workload is None or workload.attempt != work.attempt or workload.since > work.offset:
            return None
        refused = self._refused_at.get(workload.class_key, -1) > work.offset
        return None if refused or (workload.cluster_queue and self.queues.blocks(workload)) else workload

    def is_refused(self, class_key: str) -> bool:
        return class_key in self.active_refusals or class_key in self.eased_refusals

    def refusal_of(self, workload: PendingWorkload) -> decisions.Refusal | None:
        """The latest refusal of the workload's class, unless that was cleared before the workload joined the class."""
        key = workload.class_key
        applies = self.is_refused(key) or self._refused_at.get(key, -1) > workload.since
        return self.refusals.get(key) if applies else None

    def _notice(self, change: Change) -> None:
        self.refusal_tracker.notice(self.offset, change)

    def _noticing(self, change: Change) -> Reaction:
        return lambda id, old: self._notice(change)

    def _class_joined(self, workload: PendingWorkload) -> None:
        # An eased refusal may no longer be true, so a newcomer is not told of it, but judged.
        if workload.class_key in self.eased_refusals or self._is_older_than_its_class(workload):
            self.refusal_tracker.clear(workload.class_key)

    def _is_older_than_its_class(self, workload: PendingWorkload) -> bool:
        """True if it may have victims that the workload whose refusal answers for the class did not have."""
        queue = self.cluster_queues.get(workload.cluster_queue)
        if not (
            queue and workload.class_key in self.active_refusals and victims_go_by_age(queue, workload.preemptions)
        ):
            return False
        others = self.classes.members(workload.class_key).values()
        return all(workload.default_order < each.default_order for each in others)

    def _class_emptied(self, class_key: str) -> None:
        self.refusal_tracker.restless.discard(class_key)
        self.refusal_tracker.clear(class_key)

    def _strict_head_left(self, head: PendingWorkload) -> None:
        if head.class_key in self.refusals:
            # While it was refused, it may have kept others in its cohort from borrowing the quota that it waited for.
            self._notice(Change("quota", cluster_queue=head.cluster_queue))

    def _resynced(self, id: str, old: Synced | None) -> None:
        # A new binder may have replayed a compacted log. All must agree with it on who is ready, so all start afresh.
        self.refusal_tracker.clear_all()
        self._synced_at = self.offset

    def _node_changed(self, name: str, old: facts.Node | None) -> None:
        for change in node_changes(old, self.nodes.get(name)):
            self._notice(change)
        if (old is None or old.down) != self.is_down(name):
            # Its terminating pods hold their slots only while it is up.
            for uid in filter(self.workload_ids.__contains__, self.node_occupants.members(name)):
                self._workload_pods.add(self.workload_ids[uid], uid, self.pods[uid])

    def _annotations_changed(self, name: str, old: facts.NodeAnnotations | None) -> None:
        for change in annotation_changes(old, self.node_annotations.get(name)):
            self._notice(change)

    def _profile_changed(self, name: str, old: facts.PlacementProfile | None) -> None:
        self._notice(Change("profiles"))
        if (labels := labels_read_by_profiles(self.placement_profiles.values())) != self.profile_labels:
            self.profile_labels = labels
            self._index_queues(self.queues.members)

    def _flaw_changed(self, id: str, old: facts.Flaw | None) -> None:
        self._notice(Change("profiles" if id.startswith(f"{tag(facts.PlacementProfile)}/") else "queues"))

    def _namespace_changed(self, name: str, old: facts.Namespace | None) -> None:
        self._notice(Change("peers"))
        if self.device_classes:
            # Its labels say whether it may have admin access.
            self._notice(Change("devices"))
        if any(profile.spec.namespace_selector for profile in self.placement_profiles.values()):
            self._notice(Change("profiles"))
        self._index_queues(id for id in self.queues.members if id.startswith(f"{name}/"))

    def _device_class_changed(self, name: str, old: Fact | None) -> None:
        self._notice(Change("devices"))
        # It may back an extended resource that no node lists.
        self._notice(Change("nodes"))

    def _resource_claim_changed(self, id: str, old: devices.ResourceClaim | None) -> None:
        new = self.resource_claims.get(id)
        self._occupancy.set_claim(old, new)
        if could_help(old, new):
            self._notice(Change("devices"))

    def _resource_quota_changed(self, id: str, old: facts.ResourceQuota | None) -> None:
        namespace = id.partition("/")[0]
        if quota := self.resource_quotas.get(id):
            self.namespace_quotas.add(namespace, id, quota)
        else:
            self.namespace_quotas.discard(namespace, id)
        if not (old and quota and old.limits_alike(quota)):
            self._index_queues(each for each in self.queues.members if each.startswith(f"{namespace}/"))

    def _cluster_queue_changed(self, name: str, old: facts.ClusterQueue | None) -> None:
        self._notice(Change("queues"))
        queue = self.cluster_queues.get(name)
        if queue and queue.spec.cohort_name and queue.spec.preemption.reclaim_within_cohort != "Never":
            self._reclaiming.add(name)
        else:
            self._reclaiming.discard(name)
        self._index_budgets(name)
        self.policy_inputs.cluster_queue_changed(name)
        had_backfill = bool(self.backfill_queues)
        self.backfill_queues.pop(name, None)
        if queue and queue.spec.queueing_strategy == "Backfill":
            self.backfill_queues[name] = None
        # With the first Backfill queue, workloads everywhere begin to differ by their limits.
        everywhere = had_backfill != bool(self.backfill_queues)
        self._index_queues(e.id for e in self.local_queues.values() if everywhere or e.spec.cluster_queue == name)

    def _local_queue_changed(self, id: str, old: facts.LocalQueue | None) -> None:
        self._index_budgets(id)
        self.policy_inputs.local_queue_changed(id)
        self._index_queues([id])

    def _flavor_changed(self, name: str, old: facts.Flavor | None) -> None:
        self._notice(Change("queues"))
        if budgets := self.queue_budgets:
            # Its prices and its labels decide whether a budget could ever cover a workload.
            self._index_queues(
                e.id for e in self.local_queues.values() if e.id in budgets or e.spec.cluster_queue in budgets
            )

    def _account_changed(self, id: str, old: accounts.Account | None) -> None:
        if self._index_budgets(id):
            self._index_queues([id])

    def _index_budgets(self, queue: str) -> bool:
        """Returns whether the budgets in force for a ClusterQueue or a LocalQueue have changed."""
        budgets = stated_or_inherited(self, queue) or None
        if has_changed := budgets != self.queue_budgets.get(queue):
            self.queue_budgets.put(queue, budgets)
        return has_changed

    def _index_queues(self, local_queues: Iterable[str]) -> None:
        for id in [id for queue in local_queues for id in self.queues.members.members(queue)]:
            self._index_workload(id)
            # Even if the workload is unchanged, its queue may have become StrictFIFO or stopped being so.
            self._pending.touch(id)

    def _pod_changed(self, uid: str, old: facts.Pod | None) -> None:
        pod = self.pods.get(uid)
        owner = (pod.orphan_of or pod.workload or pod.controller) if pod else ""
        if old and (former := old.orphan_of or old.workload or old.controller) != owner:
            self._controlled.discard(former, uid)
        if owner:
            self._controlled.add(owner, uid, None)
        if overdue := self.overdue.get(uid):
            self._index_stranded(overdue.workload, uid)
        # The binder tells each pod of a large group why it waits. Each such write must not cost a look at all of them.
        alike = old and pod and uid in self.workload_ids and old.shape is pod.shape
        self._index_pod(uid, reassemble=not (alike and _queueing_fields(old) == _queueing_fields(pod)))

    def _overdue_changed(self, uid: str, old: decisions.Overdue | None) -> None:
        for overdue in filter(None, (old, self.overdue.get(uid))):
            self._index_stranded(overdue.workload, uid)
        self._index_pod(uid)
        if uid in self.occupants:
            # Nobody may evict it any more, so the followers of occupants must look again.
            self.occupants.put(uid, self.occupants[uid])

    def _index_stranded(self, id: str, uid: str) -> None:
        if not id:
            return
        if (pod := self.pods.get(uid)) and not pod.finished and self.is_stranded(uid):
            self._stranded.add(id, uid, pod)
        else:
            self._stranded.discard(id, uid)
        self._index_workload(id)

    def _placement_changed(self, uid: str, old: decisions.Placement | None) -> None:
        pod = self.pods.get(uid)
        if old and old.devices and uid not in self.occupants:
            # Its devices have outlasted its pod.
            self._notice(Change("devices"))
        # Fast path. Once a pod in no queue is bound, no index depends on its placement.
        if not (pod and pod.node) or uid in self.workload_ids:
            self._index_pod(uid)

    def _attempt_changed(self, id: str, old: Fact | None) -> None:
        if id in self.pods:
            self._index_pod(id)
        else:
            self._index_workload(id)
        if (attempt := self.attempts.get(id)) and attempt.refusals and (workload := self.pending.get(id)):
            # Its requeue policy acts on each refusal, so its class must be judged at every release that could help.
            self.refusal_tracker.restless.add(workload.class_key)
            self._class_joined(workload)

    def _reservation_changed(self, id: str, old: Reservation | None) -> None:
        new = self.reservations.get(id)
        if old and not (new and (old.slots, old.grants) == (new.slots, new.grants) and new.time <= old.time):
            self._notice(Change("reservations"))
        if not (old and new):
            self._index_workload(id)

    def _controller_changed(self, uid: str, old: Fact | None) -> None:
        if (old is None) != (uid not in self.controllers):
            self._index_pods_of(uid)
        self._index_workload(uid)

    def _part_changed(self, id: str, old: AdmissionPart | None) -> None:
        if head := self.parts.head_of(id):
            self.apply(self.offset, put(head))

    def _admission_changed(self, id: str, old: Admission | None) -> None:
        if admission := self.parts.joined(id, self.admissions.get(id)):
            self.admissions[id] = admission
        if id not in self.controllers and not (old and admission):
            # A deleted controller keeps its pods for just as long as it has an admission.
            self._index_pods_of(id)
        self._occupancy.set_slots(old, admission)
        if not (old and admission and _charge_fields(old) == _charge_fields(admission)):
            self.charges.put(id, True if admission else None)
            for table, each in (self.released_queues, old), (self.charged_queues, admission):
                if each:
                    table.put(each.cluster_queue, None)
        if old:
            # A preemptor can reserve the quota of evicted work at once, so an eviction counts as a release too.
            same_queue = admission and admission.cluster_queue == old.cluster_queue
            stays = same_queue and is_evicting(admission) == is_evicting(old)
            had, kept = usage_of(old.grants), usage_of(admission.grants if admission and stays else ())
            if released := {key: less for key, amount in had.items() if (less := amount - kept.get(key, 0)) > 0}:
                self._notice(Change("quota", cluster_queue=old.cluster_queue, released=released))
            if admission and admission.priority < old.priority:
                # With a lower priority it may have become a possible victim.
                self._notice(Change("queues"))
        if admission and not old and self._reclaiming:
            # Its queue or cohort may now borrow, or have a larger share, so that others may evict what it had already.
            self._notice(Change("quota", cluster_queue=admission.cluster_queue))
        if admission and admission.adopted and not (old and old.at == admission.at):
            # Its pods were in the way already, but only now may they be evicted.
            self._notice(Change("queues"))
        self._index_workload(id)

    def _index_pods_of(self, controller: str) -> None:
        for uid in self._controlled.members(controller):
            self._index_pod(uid)

    def _index_pod(self, uid: str, *, reassemble: bool = True) -> None:
        """Files the pod under its workload and its node. A pod in no queue is a pending workload by itself."""
        pod, placement, before = self.pods.get(uid), self.placements.get(uid), self.workload_ids.pop(uid, "")
        id, pod_set = self.workload_id(pod) if pod else "", ""
        if before and before != id:
            self._workload_pods.discard(before, uid)
        if pod and id:
            self.workload_ids[uid], pod_set = id, self.kind_of(id).pod_set_of(pod)
        self._occupancy.put_pod(uid, occupant_of(pod, placement), id, pod_set)
        if pod and id:
            # This comes after its occupant, which some selections of a workload's pods read.
            self._workload_pods.add(id, uid, pod)
        if before != id and uid in self.occupants:
            # Who may evict the pod depends on its workload, so the followers of occupants must look again.
            self.occupants.put(uid, self.occupants[uid])
        if before and before != id:
            self._index_workload(before)
        if id != uid:
            if pod and not (id or placement or pod.workload or uid in self.admissions) and needs_node(pod):
                self._pending.put(uid, unqueued_pod(pod, self.attempts.get(uid, FIRST_ATTEMPT), self.offset))
            elif uid in self.pending:
                self._pending.put(uid, None)
        if id and (reassemble or before != id):
            self._index_workload(id)
        elif id:
            # The workload shares the pods' index, so it has the new pod already. Its followers only need telling.
            self.workloads.put(id, self.workloads[id])

    def _index_workload(self, id: str) -> None:
        """Brings a queued workload up to date, and works out whether it, or its unplaced pods, are pending."""
        id = workload_behind(id)
        controller, pods, admission = self.controllers.get(id), self._workload_pods.members(id), self.admissions.get(id)
        workload = Workload(id, self.kind_of(id), controller, pods, admission, self._stranded.members(id))
        self.workloads.put(id, workload if controller or pods or admission else None)
        if (admission and admission.unplaced) or entry_id(id) in self.pending:
            self._pending.put(entry_id(id), unplaced_entry(self, self._occupancy, workload))
        if self.policies.chosen:
            self.policy_inputs.workload_changed(id)
        if id in self.pods and not pods:
            # This pod has left its queue. Once its admission has gone too, it is scheduled as a pod in no queue.
            self._index_pod(id)
            return
        # A workload that was evicted is not pending again until its pods have left their nodes.
        idle = admission is None and not (pods and (pods_on_nodes(self.occupants, workload) or pods.where(is_on_hold)))
        asked = workload.kind.asked(workload, self.attempts.get(id, FIRST_ATTEMPT)) if idle else None
        self._pending.put(id, assemble(self, self.policies, workload, asked) if asked else None)

    def _refusal_changed(self, key: str, old: decisions.Refusal | None) -> None:
        refusal = self.refusals.get(key)
        if old and old.held_back_at is not None:
            self.held_back_times.remove(old.held_back_at)
        if refusal and refusal.held_back_at is not None:
            self.held_back_times.add(refusal.held_back_at)
        if latest := next((each for each in (refusal, old) if each and each.stops_its_lane), None):
            self._pending.set_stopped(key, latest.cluster_queue, stopped=latest is refusal and not latest.cleared)
        # A refusal under a narrower key moves those workloads into their own class, and its deletion moves them back.
        regrouped = self._pending.by_narrower_key.members(key) if refusal else self.classes.members(key)
        for id in [id for id in regrouped if self.pending[id].queued]:
            self._index_workload(id)
        if refusal is None:
            self._refused_at.pop(key, None)
        elif not refusal.cleared:
            self._refused_at[key] = self.offset
        if refusal and not refusal.cleared and key in self.class_shapes:
            self.refusal_tracker.record(refusal)
        elif refusal and refusal.eased:
            self.refusal_tracker.ease(key)
        else:
            self.refusal_tracker.clear(key)
