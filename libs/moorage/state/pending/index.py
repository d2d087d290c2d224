"""The pending workloads, indexed by id, by equivalence class and by queue."""

from collections.abc import Callable
from operator import attrgetter

from msgspec.structs import replace

from moorage.events.shape import Shape
from moorage.model.policy_views import LocalQueue
from moorage.state.facts import Facts
from moorage.state.pending.policy_keys import Group, PolicyKeys
from moorage.state.pending.queues import Queues
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import Comparable, Policies
from moorage.state.table import Index, Table

# Work in flight for a workload is void once any of these has changed.
_judged_by = attrgetter("full_key", "node_key", "policy_key", "ordered_local_queue")


class PendingIndex:
    def __init__(
        self,
        facts: Facts,
        policies: Policies,
        on_class_joined: Callable[[PendingWorkload], None],
        on_class_empty: Callable[[str], None],
        on_strict_head_left: Callable[[PendingWorkload], None],
    ) -> None:
        self.workloads = Table[PendingWorkload]()
        # Both are by class key: the workloads of each class, and the shape of its first pod set.
        self.classes = Index[str, PendingWorkload]()
        self.class_shapes = Table[Shape]()
        # The workloads by each key that is narrower than their class key.
        self.by_narrower_key = Index[str, None]()
        self.queues = Queues(facts)
        self.policy_keys = PolicyKeys(policies, facts)
        self._facts = facts
        # The groups that have a sort key, by each of their `causes` and their id.
        self._groups = Index[str, Group]()
        self._on_class_joined = on_class_joined
        self._on_class_empty = on_class_empty
        self._on_strict_head_left = on_strict_head_left

    def put(self, id: str, new: PendingWorkload | None) -> None:
        if self.policy_keys.idle:
            self._put(id, new)
        else:
            self._put(id, self.policy_keys.with_key(id, new))
            for group in self.policy_keys.take_regrouped():
                if (group in self.policy_keys.groups) != (group.id in self._groups.members(group.cluster_queue)):
                    self._rekey_group(group)
            self._put_reordered()

    def put_local_queue(self, id: str, cluster_queue: str, view: LocalQueue | None) -> None:
        """Sorts a LocalQueue in again. It has a `view` only if a policy orders the LocalQueues of its ClusterQueue."""
        self._rekey(cluster_queue, id, self.policy_keys.local_queue_key(id, cluster_queue, view))
        self.rekey_groups(id)

    def rekey_groups(self, cause: str) -> None:
        """Sorts in again the groups of a ClusterQueue, of a LocalQueue, or with the usage that has this id."""
        for group in list(self._groups.members(cause).values()):
            self._rekey_group(group)
        self._put_reordered()

    def _rekey_group(self, group: Group) -> None:
        for cause in filter(None, group.causes):
            if group in self.policy_keys.groups:
                self._groups.add(cause, group.id, group)
            else:
                self._groups.discard(cause, group.id)
        key = self.policy_keys.group_key(group, self.queues.local_queue_keys.get(group.local_queue, ()))
        self._rekey(group.cluster_queue, group.id, key)

    def _rekey(self, cluster_queue: str, id: str, key: Comparable | None) -> None:
        if key != self.queues.local_queue_keys.get(id):
            before = self._strict_head(cluster_queue)
            self.queues.rekey(cluster_queue, id, key)
            self._check_strict_head(cluster_queue, before)

    def set_stopped(self, class_key: str, cluster_queue: str, *, stopped: bool) -> None:
        """Notes whether a ResourceQuota or a LocalQueue's budget stops a class. See `pending.lanes`."""
        before = self._strict_head(cluster_queue)
        self.queues.lanes.set_stopped(class_key, cluster_queue, stopped=stopped)
        self._check_strict_head(cluster_queue, before)

    def touch(self, id: str) -> None:
        """Tells followers to look again at a workload that has not changed, but may have become ready or blocked."""
        if workload := self.workloads.get(id):
            self.workloads.put(id, workload)

    def _put_reordered(self) -> None:
        for workload in self.policy_keys.take_reordered():
            self._put(workload.id, workload)

    def _put(self, id: str, new: PendingWorkload | None) -> None:
        old = self.workloads.get(id)
        if new:
            since = old.since if old and _judged_by(old) == _judged_by(new) else self._facts.offset
            new = new if new.since == since else replace(new, since=since)
        if new == old:
            return
        heads: dict[str, PendingWorkload | None] = {}
        if new and new.queued:
            heads[new.cluster_queue] = self._strict_head(new.cluster_queue)
        if old and old.queued:
            heads = {old.cluster_queue: self._strict_head(old.cluster_queue), **heads}
            self.queues.remove(old)
            for key in old.keys[:-1]:
                self.by_narrower_key.discard(key, id)
        self.workloads.put(id, new)
        if new:
            if new.queued:
                self.queues.add(new)
                for key in new.keys[:-1]:
                    self.by_narrower_key.add(key, id, None)
            if new.class_key not in self.classes:
                self.class_shapes.put(new.class_key, new.shape)
            elif not (old and old.class_key == new.class_key):
                self._on_class_joined(new)
            self.classes.add(new.class_key, id, new)
        if old and not (new and new.class_key == old.class_key):
            self.classes.discard(old.class_key, id)
            if old.class_key not in self.classes:
                self.class_shapes.put(old.class_key, None)
                self._on_class_empty(old.class_key)
        for queue, before in heads.items():
            self._check_strict_head(queue, before)

    def _check_strict_head(self, cluster_queue: str, before: PendingWorkload | None) -> None:
        """When a StrictFIFO queue gets a new head, that one is no longer blocked and the old one may be."""
        after = self.queues.strict_head(cluster_queue)
        if after != (before.id if before else ""):
            self.touch(after)
            if before:
                self.touch(before.id)
                self._on_strict_head_left(before)

    def _strict_head(self, cluster_queue: str) -> PendingWorkload | None:
        return self.workloads.get(self.queues.strict_head(cluster_queue))
