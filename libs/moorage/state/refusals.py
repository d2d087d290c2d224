"""Which refusals still stand.

The simple rule is that a refusal lapses at the first later change that could help it. Two things complicate that.
A refusal reaches the log after the offset it was judged at, so recent changes are kept and tried against it.
And a change must not cost a look at every refusal, so each kind of change has an index.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from sortedcontainers import SortedList

from moorage.events.decisions import Help, Refusal
from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.model.selectors import ANY_LABEL, Selector, anchors, matches
from moorage.model.taints import repels
from moorage.state.table import Index, Table

# A refusal with more changes of one kind behind it than this is tried again unexamined.
_RECENT = 256


class Change(NamedTuple):
    """With no particulars, it helps every refusal of its kind."""

    help: Help
    node: str = ""
    # The pod that came or went.
    peer: Shape | None = None
    cluster_queue: str = ""


class Refusals:
    def __init__(self, nodes: Mapping[str, Node], residents: Index[str, Shape], shapes: Mapping[str, Shape]) -> None:
        self.standing = Table[Refusal]()
        self._nodes = nodes
        self._residents = residents
        self._shapes = shapes
        self._recent: dict[Help, deque[tuple[int, Change]]] = {}
        # Under (help, None) are all of one kind; the other groups narrow that down.
        self._index = Index[tuple[Help, object], None]()
        # By scarcest resource, those that need the least of it first.
        self._by_need: dict[str, SortedList[tuple[int, str]]] = {}

    def record(self, refusal: Refusal) -> None:
        self.lapse(refusal.id)
        if any(self._overtaken(refusal, self._shapes[refusal.id], help) for help in refusal.helped_by):
            return
        self.standing.put(refusal.id, refusal)
        for group in _groups(refusal):
            self._index.add(group, refusal.id, None)
        resource, amount = _scarcest(refusal)
        self._by_need.setdefault(resource, SortedList()).add((amount, refusal.id))

    def lapse(self, digest: str) -> None:
        refusal = self.standing.get(digest)
        if refusal is None:
            return
        self.standing.put(digest, None)
        for group in _groups(refusal):
            self._index.discard(group, digest)
        resource, amount = _scarcest(refusal)
        self._by_need[resource].remove((amount, digest))

    def lapse_all(self) -> None:
        for digest in list(self.standing):
            self.lapse(digest)

    def notice(self, offset: int, change: Change) -> None:
        self._recent.setdefault(change.help, deque(maxlen=_RECENT)).append((offset, change))
        if (change.help, None) in self._index:
            room = _Room(self._nodes, self._residents, change)
            for digest in dict.fromkeys(self._candidates(change, room)):
                refusal = self.standing[digest]
                if change.help in refusal.helped_by and _helps(change, room, refusal, self._shapes[digest]):
                    self.lapse(digest)

    def _overtaken(self, refusal: Refusal, shape: Shape, help: Help) -> bool:
        recent = reversed(self._recent.get(help, ()))
        since = [change for _, change in takewhile(lambda entry: entry[0] > refusal.judged_at, recent)]
        return len(since) == _RECENT or any(
            _helps(change, _Room(self._nodes, self._residents, change), refusal, shape) for change in since
        )

    def _candidates(self, change: Change, room: "_Room") -> Iterator[str]:
        if change.node:
            for resource, needs in self._by_need.items():
                yield from (digest for _, digest in needs.irange(maximum=(room.allocatable(resource) + 1, "")))
        elif change.peer and not (change.peer.claims or _repelled(change.peer)):
            for label in (*change.peer.labels.items(), ANY_LABEL):
                yield from self._index.members(("peers", label))
        else:
            yield from self._index.members((change.help, change.cluster_queue or None))


class _Room:
    """What a changed node can offer. Pods that the asker could preempt are no obstacle."""

    def __init__(self, nodes: Mapping[str, Node], residents: Index[str, Shape], change: Change) -> None:
        self._node = nodes.get(change.node)
        # A node that has changed is judged as if empty. If it is full, the next refusal will wait for room.
        self._residents = residents.members(change.node) if change.help == "room" else {}
        self._free: dict[tuple[str, int | None], int] = {}

    def allocatable(self, resource: str) -> int:
        return self._node.allocatable.get(resource, 0) if self._node else 0

    def holds(self, refusal: Refusal, shape: Shape) -> bool:
        floor = shape.priority if shape.preempts else None
        if self._node is None or any(need > self._left(resource, floor) for resource, need in refusal.needs):
            return False
        return not refusal.selective or _selects(shape, self._node)

    def _left(self, resource: str, floor: int | None) -> int:
        if (resource, floor) not in self._free:
            staying = [shape for shape in self._residents.values() if floor is None or shape.priority >= floor]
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


def _helps(change: Change, room: _Room, refusal: Refusal, shape: Shape) -> bool:
    if change.node:
        return room.holds(refusal, shape)
    if peer := change.peer:
        # Namespaces are left out: waking too many is only slow.
        return (
            any(matches(selector, peer.labels) for selector in refusal.watches)
            or any(matches(selector, shape.labels) for selector in _repelled(peer))
            or any(claim.name == other.name for claim in shape.claims for other in peer.claims)
        )
    return change.cluster_queue in ("", refusal.cluster_queue)


def _groups(refusal: Refusal) -> Iterator[tuple[Help, object]]:
    for help in refusal.helped_by:
        yield help, None
    if "quota" in refusal.helped_by:
        yield "quota", refusal.cluster_queue
    for selector in refusal.watches:
        for label in anchors(selector):
            yield "peers", label


def _scarcest(refusal: Refusal) -> tuple[str, int]:
    return refusal.needs[0] if refusal.needs else ("", 0)


def _repelled(shape: Shape) -> list[Selector | None]:
    return [term.peers.selector for term in shape.peer_terms if term.kind == "antiAffinity"]
