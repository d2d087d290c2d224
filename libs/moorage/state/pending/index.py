"""The waiting workloads, and their indexes."""

from collections.abc import Callable

from msgspec.structs import replace

from moorage.events.shape import Shape
from moorage.model.policy_views import LocalQueue
from moorage.state.pending.policy_keys import Ranking
from moorage.state.pending.queues import Queues
from moorage.state.pending.workload import PendingWorkload
from moorage.state.table import Index, Table


class WaitingRoom:
    def __init__(
        self,
        queues: Queues,
        last_twin_left: Callable[[str], None],
        head_left: Callable[[PendingWorkload], None],
        ranking: Ranking,
    ) -> None:
        self.workloads = Table[PendingWorkload]()
        # By digest: the twins, and the shape of their first pod set.
        self.classes = Index[str, PendingWorkload]()
        self.shapes = Table[Shape]()
        # By their finer digest, those that have one.
        self.identical = Index[str, None]()
        self._queues = queues
        self._ranking = ranking
        self._last_twin_left = last_twin_left
        self._head_left = head_left

    def put(self, id: str, new: PendingWorkload | None, offset: int) -> None:
        if self._ranking.idle:
            self._put(id, new, offset)
        else:
            self._put(id, self._ranking.rank(id, new), offset)
            self._put_moved(offset)

    def put_lane(self, id: str, cluster_queue: str, view: LocalQueue | None, offset: int) -> None:
        key = self._ranking.lane_key(id, cluster_queue, view)
        if key != self._queues.lane_keys.get(id):
            before = self._head(cluster_queue)
            self._queues.rekey(cluster_queue, id, key)
            self._head_moved(cluster_queue, before)
        self._put_moved(offset)

    def _put_moved(self, offset: int) -> None:
        for workload in self._ranking.take_moved():
            self._put(workload.id, workload, offset)

    def _put(self, id: str, new: PendingWorkload | None, offset: int) -> None:
        old = self.workloads.get(id)
        same = old is not None and new is not None and old.class_key == new.class_key
        if new:
            # Work that was judged by another order is void.
            stays = (
                old
                and old.full_key == new.full_key
                and old.policy_key == new.policy_key
                and old.ordered_local_queue == new.ordered_local_queue
            )
            since = old.since if old and stays else offset
            new = new if new.since == since else replace(new, since=since)
        if new == old:
            return
        heads: dict[str, PendingWorkload | None] = {}
        if new and new.queued:
            heads[new.cluster_queue] = self._head(new.cluster_queue)
        if old and old.queued:
            heads = {old.cluster_queue: self._head(old.cluster_queue), **heads}
            self._queues.remove(old)
            self.identical.discard(old.finer_digest, id)
        self.workloads.put(id, new)
        if new:
            if new.queued:
                self._queues.add(new)
            if new.finer_digest:
                self.identical.add(new.finer_digest, id, None)
            if new.class_key not in self.classes:
                self.shapes.put(new.class_key, new.shape)
            self.classes.add(new.class_key, id, new)
        if old and not same:
            self.classes.discard(old.class_key, id)
            if old.class_key not in self.classes:
                self.shapes.put(old.class_key, None)
                self._last_twin_left(old.class_key)
        for queue, before in heads.items():
            self._head_moved(queue, before)

    def _head_moved(self, cluster_queue: str, before: PendingWorkload | None) -> None:
        after = self._queues.strict_head(cluster_queue)
        if after != (before.id if before else ""):
            self.stir(after)
            if before:
                self.stir(before.id)
                self._head_left(before)

    def stir(self, id: str) -> None:
        """Tells followers to look again at a workload that may have become ready, or stopped being so."""
        if workload := self.workloads.get(id):
            self.workloads.put(id, workload)

    def _head(self, cluster_queue: str) -> PendingWorkload | None:
        return self.workloads.get(self._queues.strict_head(cluster_queue))
