"""Tracks which refusals are still active.

The simple rule is that the first later change that could help a refusal clears it. Two things complicate that. A
refusal reaches the log some time after the offset at which it was decided, so recent changes are kept and tried
against each new refusal. And a change must not cost a look at every refusal, so each kind of change has an index.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from sortedcontainers import SortedList

from moorage.events.decisions import Help, Refusal
from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.model.selectors import ANY_LABEL, Selector, anchors, matches
from moorage.model.taints import repels
from moorage.state.refusals.released_quota import Pool, ReleasedQuota
from moorage.state.table import Index, Table

# How many recent changes of each kind are kept. A refusal that is older than all of them is cleared to be safe.
_RECENT = 256


class Change(NamedTuple):
    """Something that may help refusals. If only `help` is given, it clears every refusal that waits for that kind."""

    help: Help
    node: str = ""
    # The pod that came or went.
    peer: Shape | None = None
    cluster_queue: str = ""
    # The quota that was released, by flavor and resource.
    released: Mapping[tuple[str, str], int] | None = None
    # The labels or annotations of a node that have changed, if nothing else of it has.
    keys: frozenset[str] = frozenset()
    # The labels of the workload that has gained or lost quota.
    labels: Mapping[str, str] | None = None


class RefusalTracker:
    def __init__(
        self,
        nodes: Mapping[str, Node],
        node_occupants: Index[str, Shape],
        shapes: Mapping[str, Shape],
        root_of: Callable[[str], str],
    ) -> None:
        self._root_of = root_of
        self._released = ReleasedQuota()
        self._groups: dict[str, list[tuple[Help, object]]] = {}
        # By class key.
        self.active = Table[Refusal]()
        # The offset at which quota or room was last freed.
        self.freed_at = -1
        self._nodes = nodes
        self._node_occupants = node_occupants
        self._shapes = shapes
        self._recent: dict[Help, deque[tuple[int, Change]]] = {}
        # The class keys of active refusals. Under (help, None) are all that wait for that kind of change, and the
        # other groups narrow those down by cohort tree or by label.
        self._index = Index[tuple[Help, object], None]()
        # Refusals by the resource that they are shortest of, sorted by how much of it they need on one node.
        self._by_need: dict[str, SortedList[tuple[int, str]]] = {}

    def record(self, refusal: Refusal) -> None:
        """Makes the refusal active, unless something that could help it has happened since it was decided."""
        self.clear(refusal.id)
        if any(self._helped_since(refusal, self._shapes[refusal.id], help) for help in refusal.helped_by):
            return
        short = self._still_short(refusal)
        if any(amount <= 0 for amount in short.values()):
            return
        self._released.add(refusal.id, short)
        self.active.put(refusal.id, refusal)
        self._groups[refusal.id] = list(_groups(refusal, self._root_of(refusal.cluster_queue)))
        for group in self._groups[refusal.id]:
            self._index.add(group, refusal.id, None)
        resource, amount = _scarcest(refusal)
        self._by_need.setdefault(resource, SortedList()).add((amount, refusal.id))

    def clear(self, class_key: str) -> None:
        refusal = self.active.get(class_key)
        if refusal is None:
            return
        self.active.put(class_key, None)
        self._released.discard(class_key)
        for group in self._groups.pop(class_key):
            self._index.discard(group, class_key)
        resource, amount = _scarcest(refusal)
        self._by_need[resource].remove((amount, class_key))

    def forget_changes(self) -> None:
        self._recent.clear()

    def notice(self, offset: int, change: Change) -> None:
        self._recent.setdefault(change.help, deque(maxlen=_RECENT)).append((offset, change))
        if change.released or change.help == "room":
            self.freed_at = offset
        if change.help == "quota":
            # A refusal that gives no shortfalls is cleared by any release in its cohort tree.
            unmeasured = self._index.members(("quota", self._root_of(change.cluster_queue)))
            for class_key in [*unmeasured, *self._released.release(self._pools(change))]:
                self.clear(class_key)
        elif (change.help, None) in self._index:
            room = _NodeRoom(self._nodes, self._node_occupants, change)
            for class_key in dict.fromkeys(self._candidates(change, room)):
                refusal = self.active[class_key]
                if change.help in refusal.helped_by and _helps(change, room, refusal, self._shapes[class_key]):
                    self.clear(class_key)

    def _since(self, refusal: Refusal, help: Help) -> list[Change]:
        recent = reversed(self._recent.get(help, ()))
        return [change for _, change in takewhile(lambda entry: entry[0] > refusal.judged_at, recent)]

    def _pools(self, change: Change) -> Counter[Pool]:
        scopes = change.cluster_queue, self._root_of(change.cluster_queue)
        return Counter({(scope, *key): amount for key, amount in (change.released or {}).items() for scope in scopes})

    def _still_short(self, refusal: Refusal) -> Counter[Pool]:
        """The refusal's shortfalls, less the quota that has been released since it was decided."""
        short = Counter[Pool]()
        for each in refusal.shortfalls:
            scope = refusal.cluster_queue if each.own else self._root_of(refusal.cluster_queue)
            pool = scope, each.flavor, each.resource
            short[pool] = min(each.amount, short.get(pool, each.amount))
        for change in self._since(refusal, "quota") if short else ():
            short.subtract({pool: amount for pool, amount in self._pools(change).items() if pool in short})
        return short

    def _helped_since(self, refusal: Refusal, shape: Shape, help: Help) -> bool:
        since = self._since(refusal, help)
        if help == "quota" and len(since) < _RECENT:
            root = self._root_of(refusal.cluster_queue)
            return not refusal.shortfalls and any(self._root_of(change.cluster_queue) == root for change in since)
        return len(since) == _RECENT or any(
            _helps(change, _NodeRoom(self._nodes, self._node_occupants, change), refusal, shape) for change in since
        )

    def _candidates(self, change: Change, room: "_NodeRoom") -> Iterator[str]:
        """The refusals that the change might help, found through the narrowest index that applies."""
        if change.keys:
            for key in (*sorted(change.keys), ""):
                yield from self._index.members(("nodes", key))
        elif change.labels is not None:
            for label in (*change.labels.items(), ANY_LABEL):
                yield from self._index.members(("running", (change.cluster_queue, label)))
        elif change.node:
            for resource, needs in self._by_need.items():
                yield from (class_key for _, class_key in needs.irange(maximum=(room.allocatable(resource) + 1, "")))
        elif change.peer and not (change.peer.volume_claims or _repelled(change.peer)):
            for label in (*change.peer.labels.items(), ANY_LABEL):
                yield from self._index.members(("peers", label))
        else:
            yield from self._index.members((change.help, None))


class _NodeRoom:
    """The room on a node that has changed. Pods that the refused workload could preempt count as free room."""

    def __init__(self, nodes: Mapping[str, Node], node_occupants: Index[str, Shape], change: Change) -> None:
        self._node = nodes.get(change.node)
        # When the node itself has changed, it is taken to be empty. If it is full, the workload is refused again, and
        # that refusal waits for room.
        self._node_occupants = node_occupants.members(change.node) if change.help == "room" else {}
        self._free: dict[tuple[str, int | None], int] = {}

    def allocatable(self, resource: str) -> int:
        return self._node.allocatable.get(resource, 0) if self._node else 0

    def could_take(self, refusal: Refusal, shape: Shape) -> bool:
        floor = shape.priority if shape.preempts else None
        if self._node is None or any(need > self._left(resource, floor) for resource, need in refusal.needs):
            return False
        return not refusal.selective or _selects(shape, self._node)

    def _left(self, resource: str, floor: int | None) -> int:
        if (resource, floor) not in self._free:
            staying = [shape for shape in self._node_occupants.values() if floor is None or shape.priority >= floor]
            used = len(staying) if resource == "pods" else sum(shape.requests.get(resource, 0) for shape in staying)
            self._free[resource, floor] = self.allocatable(resource) - used
        return self._free[resource, floor]


def _selects(shape: Shape, node: Node) -> bool:
    affinity = shape.node_affinity.required
    return (
        matches(shape.node_selector, node.labels)
        and (affinity is None or affinity.accepts(node.id, node.labels))
        and not repels(node.taints, shape.tolerations)
    )


def _helps(change: Change, room: _NodeRoom, refusal: Refusal, shape: Shape) -> bool:
    if change.keys and refusal.keys is not None and change.keys.isdisjoint(refusal.keys):
        return False
    if change.labels is not None:
        watched = any(matches(selector, change.labels) for selector in refusal.watches)
        return watched and change.cluster_queue == refusal.cluster_queue
    if change.node:
        return room.could_take(refusal, shape)
    if peer := change.peer:
        # Namespaces are not compared. That clears too many refusals, which costs time but is never wrong.
        return (
            any(matches(selector, peer.labels) for selector in refusal.watches)
            or any(matches(selector, shape.labels) for selector in _repelled(peer))
            or any(claim.name == other.name for claim in shape.volume_claims for other in peer.volume_claims)
        )
    return True


def _groups(refusal: Refusal, root: str) -> Iterator[tuple[Help, object]]:
    for help in refusal.helped_by:
        yield help, None
    if "quota" in refusal.helped_by and not refusal.shortfalls:
        yield "quota", root
    if "nodes" in refusal.helped_by or "peers" in refusal.helped_by:
        for key in ("",) if refusal.keys is None else refusal.keys:
            yield "nodes", key
    for selector in refusal.watches:
        for label in anchors(selector):
            yield ("running", (refusal.cluster_queue, label)) if "running" in refusal.helped_by else ("peers", label)


def _scarcest(refusal: Refusal) -> tuple[str, int]:
    return refusal.needs[0] if refusal.needs else ("", 0)


def _repelled(shape: Shape) -> list[Selector | None]:
    return [term.peers.selector for term in shape.peer_terms if term.kind == "antiAffinity"]
