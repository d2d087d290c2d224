"""Whether the nodes could still hold a queue's sleeping work, after the heads that a scorer would serve before it."""

from bisect import insort
from collections.abc import Iterator, Mapping
from itertools import takewhile
from operator import attrgetter, floordiv, ge

from moorage.quota.crowds.standings import Parts
from moorage.quota.crowds.wants import Kind
from moorage.quota.tenant_order import Head
from moorage.state.pending_workload import NodeSortKey, PendingWorkload
from moorage.state.waking.node_room import Spaces
from moorage.state.waking.size_index import Size, SizeIndex

# A release that has room for more heads than this calls every queue that could use it.
_MOST_SURE = 16


class RoomLeft:
    """For one round. It counts only on heads that are sure to get nodes, whichever nodes those turn out to be."""

    def __init__(self, indexes: Mapping[Kind, SizeIndex], queues: int) -> None:
        """`indexes` are those of the root, and `queues` is how many the tree has."""
        self._queues = queues
        self._least = {kind: Parts.of(kind, index.least).room[:-1] for kind, index in indexes.items() if kind.nodes}
        self._spaces: dict[Kind, Spaces] = {}
        # The heads that want the nodes of each kind, in the order in which a scorer serves them. Then the first of
        # those, which fit together wherever they are put.
        self._heads: dict[Kind, list[PendingWorkload]] = {kind: [] for kind in self._least}
        self._sure: dict[Kind, list[tuple[NodeSortKey, int, Size]]] = {}

    def could_hold(self, kind: Kind, room: Size) -> bool:
        """On the log alone."""
        return kind.nodes is None or self._spaces_of(kind).hold(room[-1], room[:-1])

    def is_taken(self, kind: Kind, room: Size, senior: PendingWorkload) -> bool:
        """Whether the heads before it surely leave too little. That may be so for one size and not for a larger."""
        if kind.nodes is None:
            return False
        spaces, needs, pods = self._spaces_of(kind), room[:-1], room[-1]
        order = NodeSortKey(-kind.nodes.priority, senior.default_order)
        if not (ahead := list(takewhile(lambda each: each[0] < order, self._sure.get(kind, ())))):
            return False
        if spaces.hold(pods + sum(count for _, count, _ in ahead), tuple(map(max, needs, *(e[2] for e in ahead)))):
            return False
        usable, others = spaces.split(needs)
        left = [sum(space[axis] for space in usable) for axis in range(len(needs))]
        for _, count, taken in ahead:
            # Those of its pods that fit nowhere else must take from the usable spaces.
            forced = max(count - sum(min(map(floordiv, space, taken)) for space in others), 0)
            left = [amount - forced * each for amount, each in zip(left, taken, strict=True)]
        return any(amount < pods * need for amount, need in zip(left, needs, strict=True))

    def assume(self, head: Head) -> None:
        workload, draft = head.workload, head.draft
        # If quota may run short, a queue that is left out here could change which others get theirs.
        if draft.victims or not head.queue.fits({key: each * self._queues for key, each in draft.usage.items()}):
            return
        for kind, heads in self._heads.items():
            if kind.nodes and kind.nodes.confine(workload, draft.flavors):
                insort(heads, workload, key=attrgetter("node_order"))
                if heads.index(workload) <= min(len(self._sure.get(kind, ())), _MOST_SURE):
                    self._sure[kind] = list(self._sure_of(kind))

    def _sure_of(self, kind: Kind) -> Iterator[tuple[NodeSortKey, int, Size]]:
        pods, most = 0, self._least[kind]
        for workload in self._heads[kind][:_MOST_SURE]:
            needs, count = _needs(kind, workload), workload.min_count or workload.pod_sets[0].size
            pods, most = pods + count, tuple(map(max, most, needs))
            # One that needs less than any sleeper might go to a space that is not counted here.
            if not (all(map(ge, needs, self._least[kind])) and self._spaces_of(kind).hold(pods, most)):
                return
            yield workload.node_order, count, needs

    def _spaces_of(self, kind: Kind) -> Spaces:
        assert kind.nodes
        if kind not in self._spaces:
            self._spaces[kind] = kind.nodes.spaces(self._least[kind])
        return self._spaces[kind]


def _needs(kind: Kind, workload: PendingWorkload) -> Size:
    assert kind.nodes
    requests = workload.shape.requests | {"pods": 1}
    return tuple(requests.get(each, 0) for each in kind.nodes.counted)
