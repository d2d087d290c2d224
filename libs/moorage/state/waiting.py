"""The waiting workloads, and their indexes."""

from collections.abc import Callable

from msgspec.structs import replace

from moorage.events.shape import Shape
from moorage.model.views import LocalQueue
from moorage.state.queues import Queues
from moorage.state.ranking import Ranking
from moorage.state.table import Index, Table
from moorage.state.workloads import Workload


class WaitingRoom:
    def __init__(
        self,
        queues: Queues,
        last_twin_left: Callable[[str], None],
        head_left: Callable[[Workload], None],
        ranking: Ranking,
    ) -> None:
        self.workloads = Table[Workload]()
        # By digest: the twins, and the shape of their first pod set.
        self.twins = Index[str, Workload]()
        self.shapes = Table[Shape]()
        # By their finer digest, those that have one.
        self.identical = Index[str, None]()
        self._queues = queues
        self._ranking = ranking
        self._last_twin_left = last_twin_left
        self._head_left = head_left

    def put(self, id: str, new: Workload | None, offset: int) -> None:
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

    def _put(self, id: str, new: Workload | None, offset: int) -> None:
        old = self.workloads.get(id)
        same = old is not None and new is not None and old.digest == new.digest
        if new:
            # Work that was judged by another order is void.
            stays = old and old.full_digest == new.full_digest and old.key == new.key and old.lane == new.lane
            since = old.since if old and stays else offset
            new = new if new.since == since else replace(new, since=since)
        if new == old:
            return
        heads: dict[str, Workload | None] = {}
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
            if new.digest not in self.twins:
                self.shapes.put(new.digest, new.shape)
            self.twins.add(new.digest, id, new)
        if old and not same:
            self.twins.discard(old.digest, id)
            if old.digest not in self.twins:
                self.shapes.put(old.digest, None)
                self._last_twin_left(old.digest)
        for queue, before in heads.items():
            self._head_moved(queue, before)

    def _head_moved(self, cluster_queue: str, before: Workload | None) -> None:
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

    def _head(self, cluster_queue: str) -> Workload | None:
        return self.workloads.get(self._queues.strict_head(cluster_queue))
