"""Tracks which refusals are still active.

The simple rule is that the first later change that could help a refusal clears it. Two things complicate that. A
refusal reaches the log some time after the offset at which it was decided, so recent changes are kept and tried
against each new refusal. And a change must not cost a look at every refusal, so each kind of change has an index.

A release could help thousands of refusals, and has room for few. So a refusal for want of quota or room is not cleared
by a release, but *eased*, and `state.waking` picks from those. A refusal only goes from active to eased to cleared, and
a change that clears it while it is active also clears it once it is eased. A reader that has missed changes, as after a
replay, is therefore never ahead of the binder, and the binder's records bring it level.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace
from sortedcontainers import SortedList

from moorage.events.decisions import Help, Refusal
from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.model.selectors import ANY_LABEL, NodeSelector, Selector, anchors, matches
from moorage.model.taints import Toleration, repels
from moorage.state.refusals.released_quota import Pool, ReleasedQuota
from moorage.state.table import Index, Table

# How many recent changes of each kind are kept. A refusal that is older than all of them is cleared to be safe.
_RECENT = 256
# The kinds of change that come with every pod or workload that ends, or that starts on its reservation.
_RELEASES: tuple[Help, ...] = ("quota", "room", "peers", "reservations")
# A kind of change, a resource, and the priority below which a pod on the node can be preempted.
_Shortage = tuple[Help, str, int | None]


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
    # The priority of a pod that has taken a slot on the node. Unlike the vacant slot, it can be preempted.
    slot_taken_by: int | None = None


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
        # Both are by class key. An eased refusal is kept with only the kinds of change that would clear it.
        self.active = Table[Refusal]()
        self.eased = Table[Refusal]()
        # The classes whose refusals are never eased.
        self.restless: set[str] = set()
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
        self._by_need: dict[_Shortage, SortedList[tuple[int, str]]] = {}
        self._shortages: dict[str, list[_Shortage]] = {}
        # By priority, the offset at which a pod last took a slot.
        self._slot_taken_at: dict[int, int] = {}

    def record(self, refusal: Refusal) -> None:
        """Makes the refusal active, and then applies to it the changes since it was decided."""
        self.clear(refusal.id)
        self._put(self.active, refusal)
        short = self._still_short(refusal)
        self._released.add(refusal.id, short)
        if any(amount <= 0 for amount in short.values()):
            self._help(refusal.id, "quota")
        if any(at > refusal.judged_at and self._may_preempt(refusal, low) for low, at in self._slot_taken_at.items()):
            self.clear(refusal.id)
        for help in refusal.helped_by:
            waiting = self._waiting(refusal.id)
            if waiting and help in waiting.helped_by and self._helped_since(waiting, self._shapes[refusal.id], help):
                self._help(refusal.id, help)

    def restore_eased(self, refusal: Refusal) -> None:
        """Takes the binder's word that a refusal is eased, whatever this reader has made of it."""
        self.clear(refusal.id)
        rest = tuple(help for help in refusal.helped_by if help not in _RELEASES)
        self._put(self.eased, replace(refusal, helped_by=rest))

    def ease(self, class_key: str) -> None:
        if refusal := self.active.get(class_key):
            self.restore_eased(refusal)

    def clear(self, class_key: str) -> None:
        refusal = self._waiting(class_key)
        if refusal is None:
            return
        (self.active if class_key in self.active else self.eased).put(class_key, None)
        self._released.discard(class_key)
        for group in self._groups.pop(class_key):
            self._index.discard(group, class_key)
        for shortage in self._shortages.pop(class_key):
            self._by_need[shortage].remove((_scarcest(refusal)[1], class_key))
            if not self._by_need[shortage]:
                del self._by_need[shortage]

    def clear_all(self) -> None:
        for class_key in [*self.active, *self.eased]:
            self.clear(class_key)
        self.restless.clear()

    def forget_changes(self) -> None:
        self._recent.clear()
        self._slot_taken_at.clear()

    def notice(self, offset: int, change: Change) -> None:
        if change.slot_taken_by is not None:
            self._notice_slot_taken(offset, change, change.slot_taken_by)
            return
        self._recent.setdefault(change.help, deque(maxlen=_RECENT)).append((offset, change))
        if change.released or change.help == "room":
            self.freed_at = offset
        if change.help == "quota":
            # A refusal that gives no shortfalls is cleared by any release in its cohort tree.
            unmeasured = self._index.members(("quota", self._root_of(change.cluster_queue)))
            for class_key in [*unmeasured, *self._released.release(self._pools(change))]:
                self._help(class_key, "quota")
        elif (change.help, None) in self._index:
            room = _NodeRoom(self._nodes, self._node_occupants, change)
            for class_key in dict.fromkeys(self._candidates(change, room)):
                refusal = self.active.get(class_key) or self.eased[class_key]
                if change.help in refusal.helped_by and _helps(change, room, refusal, self._shapes[class_key]):
                    self._help(class_key, change.help)

    def _notice_slot_taken(self, offset: int, change: Change, priority: int) -> None:
        """A pod that takes its slot frees no room, so this is no release. It helps only pods that could preempt it."""
        self._slot_taken_at[priority] = offset
        higher = (needs for (_, _, floor), needs in self._by_need.items() if floor is not None and floor > priority)
        room = _NodeRoom(self._nodes, self._node_occupants, change)
        for class_key in [class_key for needs in higher for _, class_key in needs]:
            refusal = self._waiting(class_key)
            if refusal and self._may_preempt(refusal, priority) and room.could_take(refusal, self._shapes[class_key]):
                self.clear(class_key)

    def _may_preempt(self, refusal: Refusal, priority: int) -> bool:
        """Only a pod in no queue needs a victim to have a pod. Queued work can evict a workload that has only slots."""
        if refusal.cluster_queue or "room" not in refusal.helped_by:
            return False
        return (floor := _floor(self._shapes[refusal.id])) is not None and floor > priority

    def _waiting(self, class_key: str) -> Refusal | None:
        return self.active.get(class_key) or self.eased.get(class_key)

    def _help(self, class_key: str, help: Help) -> None:
        """Applies a change that could help the refusal."""
        refusal = self._waiting(class_key)
        if refusal and help in _RELEASES and _can_ease(refusal) and class_key not in self.restless:
            self.ease(class_key)
        elif refusal and help in refusal.helped_by:
            self.clear(class_key)

    def _put(self, table: Table[Refusal], refusal: Refusal) -> None:
        table.put(refusal.id, refusal)
        self._groups[refusal.id] = list(_groups(refusal, self._root_of(refusal.cluster_queue)))
        for group in self._groups[refusal.id]:
            self._index.add(group, refusal.id, None)
        (resource, amount), floor = _scarcest(refusal), _floor(self._shapes[refusal.id])
        possible: list[_Shortage] = [("nodes", resource, None), ("room", resource, floor)]
        self._shortages[refusal.id] = [each for each in possible if each[0] in refusal.helped_by]
        for shortage in self._shortages[refusal.id]:
            if shortage not in self._by_need:
                self._by_need[shortage] = SortedList()
            self._by_need[shortage].add((amount, refusal.id))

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
            for (help, resource, floor), needs in self._by_need.items():
                if help == change.help:
                    most = max(room.left(resource, floor), 0) if resource else 0
                    yield from (class_key for _, class_key in needs.irange(maximum=(most + 1, "")))
        elif change.peer and not (change.peer.volume_claims or _repelled(change.peer)):
            for label in (*change.peer.labels.items(), ANY_LABEL):
                yield from self._index.members(("peers", label))
        else:
            yield from self._index.members((change.help, None))


class _NodeRoom:
    """The room on a node that has changed. Pods that the refused workload could preempt count as free room."""

    def __init__(self, nodes: Mapping[str, Node], node_occupants: Index[str, Shape], change: Change) -> None:
        self._node = nodes.get(change.node)
        self._is_release = change.help == "room"
        # When the node itself has changed, it is taken to be empty. If it is full, the workload is refused again, and
        # that refusal waits for room.
        self._node_occupants = node_occupants.members(change.node) if self._is_release else {}
        self._free: dict[tuple[str, int | None], int] = {}

    def could_take(self, refusal: Refusal, shape: Shape) -> bool:
        # One resource is enough to ease a refusal. It then need not be looked at again at every release.
        needs = refusal.needs[:1] if self._is_release and refusal.counted else refusal.needs
        if self._node is None or any(need > self.left(resource, _floor(shape)) for resource, need in needs):
            return False
        affinity = shape.node_affinity.required
        return not refusal.selective or selects(shape.node_selector, affinity, shape.tolerations, self._node)

    def left(self, resource: str, floor: int | None) -> int:
        if (resource, floor) not in self._free:
            staying = [shape for shape in self._node_occupants.values() if floor is None or shape.priority >= floor]
            used = len(staying) if resource == "pods" else sum(shape.requests.get(resource, 0) for shape in staying)
            self._free[resource, floor] = (self._node.allocatable.get(resource, 0) if self._node else 0) - used
        return self._free[resource, floor]


def _floor(shape: Shape) -> int | None:
    return shape.priority if shape.preempts else None


def _can_ease(refusal: Refusal) -> bool:
    """Whether it is for want of something that `state.waking` can measure."""
    return not refusal.holds_reservation and ("quota" in refusal.helped_by or bool(refusal.counted))


def selects(selector: Selector, affinity: NodeSelector | None, tolerations: tuple[Toleration, ...], node: Node) -> bool:
    return (
        matches(selector, node.labels)
        and (affinity is None or affinity.accepts(node.id, node.labels))
        and not repels(node.taints, tolerations)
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
    for selector in refusal.watches if "running" in refusal.helped_by or "peers" in refusal.helped_by else ():
        for label in anchors(selector):
            yield ("running", (refusal.cluster_queue, label)) if "running" in refusal.helped_by else ("peers", label)


def _scarcest(refusal: Refusal) -> tuple[str, int]:
    return refusal.needs[0] if refusal.needs else ("", 0)


def _repelled(shape: Shape) -> list[Selector | None]:
    return [term.peers.selector for term in shape.peer_terms if term.kind == "antiAffinity"]
