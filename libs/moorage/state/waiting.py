"""The waiting workloads, and their indexes."""

from collections.abc import Callable

from moorage.events.shape import Shape
from moorage.state.queues import Queues
from moorage.state.table import Index, Table
from moorage.state.workloads import Workload


class WaitingRoom:
    def __init__(
        self, queues: Queues, last_twin_left: Callable[[str], None], head_left: Callable[[Workload], None]
    ) -> None:
        self.workloads = Table[Workload]()
        # By digest: the twins, and the shape of their first pod set.
        self.twins = Index[str, Workload]()
        self.shapes = Table[Shape]()
        self._queues = queues
        self._last_twin_left = last_twin_left
        self._head_left = head_left

    def put(self, id: str, new: Workload | None, offset: int) -> None:
        old = self.workloads.get(id)
        same = old is not None and new is not None and old.digest == new.digest
        if new:
            new = new._replace(since=old.since if old and same else offset)
        if new == old:
            return
        heads = {each.cluster_queue: self._head(each) for each in (old, new) if each and each.queued}
        self.workloads.put(id, new)
        if old and old.queued:
            self._queues.remove(old)
        if new:
            if new.queued:
                self._queues.add(new)
            if new.digest not in self.twins:
                self.shapes.put(new.digest, new.shape)
            self.twins.add(new.digest, id, new)
        if old and not same:
            self.twins.discard(old.digest, id)
            if old.digest not in self.twins:
                self.shapes.put(old.digest, None)
                self._last_twin_left(old.digest)
        for queue, before in heads.items():
            after = self._queues.strict_head(queue)
            if after != (before.id if before else ""):
                self.stir(after)
                if before:
                    self.stir(before.id)
                    self._head_left(before)

    def stir(self, id: str) -> None:
        """Tells followers to look again at a workload that may have become ready, or stopped being so."""
        if workload := self.workloads.get(id):
            self.workloads.put(id, workload)

    def _head(self, workload: Workload) -> Workload | None:
        return self.workloads.get(self._queues.strict_head(workload.cluster_queue))
