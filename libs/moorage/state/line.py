"""The one definition of ready: waiting, not held, not backing off, and with no refusal standing against it."""

from collections.abc import Iterator
from heapq import heappop, heappush

from sortedcontainers import SortedList

from moorage.state.fold import State
from moorage.state.workloads import Rank, Workload


class _Twins:
    """Twins stand in line behind their head, so that a refusal parks any number of them in one move."""

    def __init__(self, cluster_queue: str) -> None:
        self.cluster_queue = cluster_queue
        self.ranks: SortedList[Rank] = SortedList()
        self.sinces: SortedList[int] = SortedList()
        self.head: tuple[Rank, str] | None = None


class Line:
    """The ready workloads in order, less those that its owner has taken out."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._waiting = state.waiting.follow()
        self._refused = state.refused.standing.follow()
        self._local_queues = state.local_queues.follow()
        self._members: dict[str, Workload] = {}
        self._twins: dict[str, _Twins] = {}
        # The head of each set of twins, under None and again under its ClusterQueue.
        self._heads: dict[str | None, SortedList[tuple[Rank, str]]] = {None: SortedList()}
        self._backing_off: list[tuple[float, str]] = []
        self._taken: set[str] = set()
        self._paused: set[str] = set()
        self._now = 0.0

    def update(self, now: float) -> bool:
        """Returns whether the order may have changed."""
        self._now = now
        uids, digests, queues = self._waiting.take(), self._refused.take(), self._local_queues.take()
        while self._backing_off and self._backing_off[0][0] <= now:
            uids[heappop(self._backing_off)[1]] = None
        for uid in uids:
            self._refresh(uid)
        for digest in digests:
            self._advance(digest)
        if queues:
            # A LocalQueue may have come to lead to another ClusterQueue.
            queued = [uid for uid, workload in self._members.items() if workload.shape.local_queue]
            for uid in queued:
                self._leave(uid)
            for uid in queued:
                self._refresh(uid)
        return bool(uids or digests or queues)

    @property
    def wake_at(self) -> float | None:
        """When the next backoff ends."""
        return self._backing_off[0][0] if self._backing_off else None

    def first(self) -> Workload | None:
        heads = self._heads[None]
        return self._members[heads[0][0].id] if heads else None

    def take(self, uid: str) -> None:
        self._taken.add(uid)
        self._leave(uid)

    def put_back(self, uid: str) -> None:
        self._taken.discard(uid)
        self._refresh(uid)

    def pause(self, digest: str, paused: bool) -> None:
        """Keeps a set of twins out of the order, or lets them back."""
        if paused != (digest in self._paused):
            self._paused ^= {digest}
            self._advance(digest)

    def outranked(self, workload: Workload, offset: int) -> bool:
        """Whether work that was ready at `offset` goes before it: by priority for room, and by rank in its queue."""
        return any(self._ready_since(digest) <= offset for digest in self._ahead(workload))

    def _ahead(self, workload: Workload) -> Iterator[str]:
        for rank, digest in self._heads[None]:
            if rank.negated_priority >= workload.rank.negated_priority:
                break
            yield digest
        if workload.shape.local_queue:
            for rank, digest in self._heads.get(self._state.cluster_queue_of(workload.shape), ()):
                if rank >= workload.rank:
                    break
                yield digest

    def _ready_since(self, digest: str) -> int:
        lapsed = self._state.refusals.get(digest)
        return max(self._twins[digest].sinces[0], lapsed.judged_at + 1 if lapsed else 0)

    def _refresh(self, uid: str) -> None:
        self._leave(uid)
        workload = self._state.waiting.get(uid)
        if workload is None or uid in self._taken:
            return
        if workload.not_before > self._now:
            heappush(self._backing_off, (workload.not_before, uid))
            return
        self._members[uid] = workload
        shape = workload.shape
        twins = self._twins.get(shape.digest)
        if twins is None:
            twins = self._twins[shape.digest] = _Twins(shape.local_queue and self._state.cluster_queue_of(shape))
        twins.ranks.add(workload.rank)
        twins.sinces.add(workload.since)
        self._advance(shape.digest)

    def _leave(self, uid: str) -> None:
        if workload := self._members.pop(uid, None):
            digest = workload.shape.digest
            twins = self._twins[digest]
            twins.ranks.remove(workload.rank)
            twins.sinces.remove(workload.since)
            self._advance(digest)
            if not twins.ranks:
                del self._twins[digest]

    def _advance(self, digest: str) -> None:
        twins = self._twins.get(digest)
        if twins is None:
            return
        parked = digest in self._paused or digest in self._state.refused.standing
        head = (twins.ranks[0], digest) if twins.ranks and not parked else None
        if head == twins.head:
            return
        for lane in (None, twins.cluster_queue) if twins.cluster_queue else (None,):
            if lane not in self._heads:
                self._heads[lane] = SortedList()
            if twins.head:
                self._heads[lane].remove(twins.head)
            if head:
                self._heads[lane].add(head)
        twins.head = head
