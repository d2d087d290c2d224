"""The best way to put some equal pods on a tree of nodes whose room is known. It is exact.

Best means the fewest domains, widest level first, and among equals the fewest that were empty, widest level first. Each
domain that is used adds a fixed price to that, so it is a knapsack over the tree: from the nodes up, each domain gets
the least price for each number of pods, and then the pods are shared out from the top down.

From the level of a slice up, pods are counted in whole slices. One thing may be unlike the rest, and the domain that
takes it has *the mark*: a leader, or else a last slice that is short. Pods with a leader have no slices.
"""

from array import array
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from moorage.placement.index.domains import Domain, Path, Tree
from moorage.placement.kernel import kernel

# What a domain is to the pods. Each costs more to use than the one before.
_THEIRS, _BUSY, _EMPTY = range(3)
# The kernel's doubles hold whole numbers exactly below this.
_EXACT = 2**53


class Packing(NamedTuple):
    """Some pods and the room for them. The lists are by a node's offset in the tree."""

    pods: int
    # How many of the pods each node could take, up to all of them.
    room: list[int]
    # Zero for a node that is empty.
    tenants: list[int]
    # The pods must share one domain of this depth, within this domain.
    depth: int = 0
    within: Path = ()
    # By depth, how many pods make a slice that must share a domain there.
    slices: Mapping[int, int] = {}
    # If there is also a leader: how many pods each node could take beside it, or -1 if it cannot take the leader.
    beside_leader: list[int] | None = None
    # The domains and nodes that cost nothing, because others of the same pods are there already.
    theirs: frozenset[Path] = frozenset()
    # The domains that the rest of the workload is in. They break ties.
    near: Container[Path] = ()


class Packed(NamedTuple):
    # The node of each pod, by rank.
    paths: list[Path]
    leader: Path | None


class Knapsack:
    def __init__(self, tree: Tree, packing: Packing) -> None:
        self._tree = tree
        self.packing = packing
        # By depth, how many pods a domain there counts as one unit. Below the nodes that is one pod.
        sizes = [packing.slices.get(depth, 1) for depth in range(tree.depth + 2)]
        self._unit = list(accumulate(reversed(sizes), max))[::-1]
        self._marked = packing.beside_leader is not None or packing.pods % self._unit[0] != 0
        self._beside = (
            (packing.room if self._marked else []) if packing.beside_leader is None else packing.beside_leader
        )
        # By node and by domain: how many units it could take without the mark, and with it or -1.
        size, rest = self._step(tree.depth)
        self._node_room = packing.room if size == 1 else [room // size for room in packing.room]
        self._node_beside = self._beside if size == 1 else [(room - rest) // size for room in self._beside]
        self._rooms: dict[Domain, tuple[int, int]] = {}
        self._own: dict[tuple[int, int], array[float]] = {}
        self._of_leaves: dict[int, kernel.Prices] = {}
        self._of_racks: dict[tuple[int, ...], kernel.Prices] = {}
        # The children of each priced domain that could get any pods, the tightest first.
        self._children: dict[Domain, dict[Domain, kernel.Prices]] = {}
        # With no mark and no domain that is theirs already, room alone says how many children a domain uses.
        self._is_plain = not (self._marked or packing.theirs)

    def holders(self) -> list[Path]:
        """The domains or nodes that could each take all the pods, at the narrowest level that has any.

        If some domains are theirs already, the narrowest need not be the best, and the widest allowed are returned.
        """
        tree, packing = self._tree, self.packing
        top, widest = self._top(), max(packing.depth, len(packing.within))
        for depth in [widest] if packing.theirs else range(tree.depth, widest - 1, -1):
            if depth < tree.depth:
                found = [each.path for each in top.at_depth(depth) if self._holds(each)]
            else:
                found = [tree.paths[offset] for offset in self._nodes_that_hold()]
            if found:
                return found
        return []

    def most_pods(self, path: Path) -> int:
        """How many of the pods a domain or a node could take, in whole slices. -1 if the leader cannot be there."""
        if len(path) < self._tree.depth:
            units, with_mark = self._room(self._tree.domains[path])
        else:
            offset = self._tree.offsets[path[-1]]
            units, with_mark = self._node_room[offset], self._node_beside[offset] if self._marked else -1
        unit, pods = self._unit[len(path)], self.packing.pods
        if self.packing.beside_leader is not None:
            return min(with_mark, pods)
        return min(max(units * unit, with_mark * unit + pods % unit), pods)

    def solve(self) -> Packed | None:
        if not (holders := self.holders()):
            return None
        tree, packing, depth = self._tree, self.packing, len(holders[0])
        self._set_prices(depth)
        if depth == tree.depth:
            best = min(holders, key=self._merit_of_node)
            return Packed([best] * packing.pods, None if packing.beside_leader is None else best)
        domain = min(self._with_fewest_children([tree.domains[path] for path in holders]), key=self._merit)
        shares = list(self._share_out(domain, self._marked, packing.pods // self._unit[depth]))
        mark = next((path for path, marked, _ in shares if marked), None)
        leader, last = (None, mark) if packing.beside_leader is None else (mark, None)
        return Packed(in_rank_order((path for path, _, pods in shares for _ in range(pods)), leader, last), leader)

    def _top(self) -> Domain:
        return self._tree.domains[self.packing.within[: self._tree.depth - 1]]

    def _step(self, depth: int) -> tuple[int, int]:
        """How many of its children's units make a unit of a domain at this depth, and how many come with the mark."""
        unit, inner = self._unit[depth], self._unit[depth + 1]
        return unit // inner, self.packing.pods % unit // inner

    def _nodes_that_hold(self) -> Iterator[int]:
        """Of those in one domain, only the best."""
        tree, packing = self._tree, self.packing
        room = self._beside if self._marked else packing.room
        if len(packing.within) == tree.depth:
            yield from (offset for offset in tree.span(packing.within) if room[offset] >= packing.pods)
            return
        for domain in self._top().at_depth(tree.depth - 1):
            if max(room[domain.start : domain.stop], default=-1) >= packing.pods:
                nodes = enumerate(
                    zip(self._leaves(domain), room[domain.start : domain.stop], strict=True), domain.start
                )
                yield min([(leaf % 3, pods, offset) for offset, (leaf, pods) in nodes if pods >= packing.pods])[-1]

    def _holds(self, domain: Domain) -> bool:
        return self._room(domain)[self._marked] >= self.packing.pods // self._unit[len(domain.path)]

    def _room(self, domain: Domain) -> tuple[int, int]:
        if (found := self._rooms.get(domain)) is None:
            rooms, with_mark = self._rooms_of_children(domain)
            total, (size, rest) = sum(rooms), self._step(len(domain.path))
            losses = [room - beside for room, beside in zip(rooms, with_mark, strict=False) if beside >= 0]
            found = self._rooms[domain] = total // size, (total - min(losses) - rest) // size if losses else -1
        return found

    def _rooms_of_children(self, domain: Domain) -> tuple[Sequence[int], Sequence[int]]:
        if not domain.children:
            return self._node_room[domain.start : domain.stop], self._node_beside[domain.start : domain.stop]
        rooms, with_mark = zip(*map(self._room, domain.children), strict=True)
        return rooms, with_mark

    def _with_fewest_children(self, domains: list[Domain]) -> list[Domain]:
        if not self._is_plain:
            return domains
        units = self.packing.pods // self._unit[len(domains[0].path) + 1]
        needed = [len(self._largest_children(each, units)) for each in domains]
        fewest = min(needed)
        return [domain for domain, children in zip(domains, needed, strict=True) if children == fewest]

    def _largest_children(self, domain: Domain, units: int) -> list[int]:
        """The room of the fewest children that would hold so many units, or of all if they cannot."""
        rooms = sorted(self._rooms_of_children(domain)[0], reverse=True)
        return rooms[: bisect_left(list(accumulate(rooms)), units) + 1]

    def _set_prices(self, holders_depth: int) -> None:
        """Packs the counts that make up a price into as few of the kernel's numbers as will hold them."""
        depths, words, weight = range(1, self._tree.depth + 1), 0, 1
        places: dict[tuple[int, int], tuple[int, int]] = {}
        for kind, depth in reversed([(kind, depth) for kind in (_BUSY, _EMPTY) for depth in depths]):
            most = min(self.packing.pods + 1, self._tree.widths[depth]) if depth > holders_depth else 1
            if weight * (most + 1) > _EXACT:
                words, weight = words + 1, 1
            places[kind, depth], weight = (words, weight), weight * (most + 1)
        for depth in range(self._tree.depth + 1):
            price = array("d", [0]) * (words + 1)
            for kind in (_THEIRS, _BUSY, _EMPTY):
                word, weight = places.get((kind, depth), (0, 0))
                price[words - word] += weight
                self._own[kind, depth] = price[:]

    def _kind(self, path: Path) -> int:
        if path in self.packing.theirs:
            return _THEIRS
        span = self._tree.span(path)
        return _BUSY if any(self.packing.tenants[span.start : span.stop]) else _EMPTY

    def _merit(self, domain: Domain) -> tuple[object, ...]:
        units = self.packing.pods // self._unit[len(domain.path)]
        price = self._prices(domain, units).at(self._marked, units)
        return self._with_ancestors(domain.path, price, self._room(domain)[0])

    def _merit_of_node(self, path: Path) -> tuple[object, ...]:
        room = self.packing.room[self._tree.offsets[path[-1]]]
        return self._with_ancestors(path, self._own[self._kind(path), len(path)], room)

    def _with_ancestors(self, path: Path, price: Iterable[float], room: int) -> tuple[object, ...]:
        """Lowest is best. Of equal prices, that is the nearest to the rest of the workload, and then the tightest."""
        ancestors = [self._tree.domains[path[:depth]] for depth in range(len(path) - 1, 0, -1)]
        prices = [self._own[self._kind(each.path), len(each.path)] for each in ancestors]
        distance = sum(each.path not in self.packing.near for each in ancestors) + (path not in self.packing.near)
        return [*map(sum, zip(price, *prices, strict=True))], distance, room, [*map(self._room, ancestors)]

    def _prices(self, domain: Domain, fewest: int) -> kernel.Prices:
        """`fewest` is the least number of units that the domain gets, if it gets any."""
        depth, (size, rest) = len(domain.path), self._step(len(domain.path))
        limit = self.packing.pods // self._unit[depth + 1]
        if domain.children:
            # A child gets at least what the largest of the others that could be used with it cannot take.
            share = fewest * size - sum(self._largest_children(domain, limit)[:-1]) if self._is_plain else 0
            usable = (each for each in domain.children if self._room(each) != (0, -1) and self._room(each)[0] >= share)
            children = self._children[domain] = {e: self._prices(e, share) for e in sorted(usable, key=self._room)}
            pooled = kernel.pooled([*children.values()] or self._prices_of([0]), limit)
        else:
            # Many racks have the same nodes, as when they are empty.
            leaves = tuple(sorted(self._leaves(domain)))
            if (known := self._of_racks.get(leaves)) is None:
                known = self._of_racks[leaves] = kernel.pooled(self._prices_of(leaves), limit)
            pooled = known
        return pooled.of_domain(self._own[self._kind(domain.path), depth], size, rest, fewest)

    def _leaves(self, domain: Domain) -> list[int]:
        """Each node as one number, which `_prices_of_leaf` reads. It sorts them by room."""
        packing, span, base = self.packing, slice(domain.start, domain.stop), self.packing.pods + 2
        nodes = zip(packing.room[span], packing.tenants[span], strict=True)
        leaves = [room * base * 3 + (_BUSY if tenants else _EMPTY) for room, tenants in nodes]
        if self._marked:
            leaves = [e + (min(room, packing.pods) + 1) * 3 for e, room in zip(leaves, self._beside[span], strict=True)]
        if domain.path in packing.theirs:
            paths = zip(leaves, self._tree.paths[span], strict=True)
            leaves = [leaf - leaf % 3 if path in packing.theirs else leaf for leaf, path in paths]
        return leaves

    def _prices_of(self, leaves: Sequence[int]) -> list[kernel.Prices]:
        for leaf in set(leaves).difference(self._of_leaves):
            self._of_leaves[leaf] = self._prices_of_leaf(leaf)
        return list(map(self._of_leaves.__getitem__, leaves))

    def _prices_of_leaf(self, leaf: int) -> kernel.Prices:
        pods, price = self.packing.pods, self._own[leaf % 3, self._tree.depth]
        room, beside = divmod(leaf // 3, pods + 2)
        return kernel.Prices(len(price), min(room, pods), beside - 1).of_domain(price, *self._step(self._tree.depth))

    def _share_out(self, domain: Domain, marked: bool, units: int) -> Iterator[tuple[Path, bool, int]]:
        """Yields nodes, each with whether that includes the mark, and its number of pods."""
        size, rest = self._step(len(domain.path))
        units = units * size + marked * rest
        if domain.children:
            children, prices = [*self._children[domain]], [*self._children[domain].values()]
            for index, has_mark, share in kernel.shares(prices, marked, units):
                yield from self._share_out(children[index], has_mark, share)
            return
        (size, rest), offsets = self._step(self._tree.depth), range(domain.start, domain.stop)
        # Fast path. A large gang takes all the room of most of its racks.
        if not marked and units == sum(rooms := self._node_room[domain.start : domain.stop]):
            yield from ((self._tree.paths[at], False, room * size) for at, room in zip(offsets, rooms, strict=True))
            return
        leaves = sorted(zip(self._leaves(domain), offsets, strict=True))
        for index, has_mark, share in kernel.shares(self._prices_of([leaf for leaf, _ in leaves]), marked, units):
            yield self._tree.paths[leaves[index][1]], has_mark, share * size + has_mark * rest


def in_rank_order(paths: Iterable[Path], first: Path | None, last: Path | None) -> list[Path]:
    """Sorts nodes so that each domain's are together, with the domains of `first` first and those of `last` last."""
    pivot, side = (first, -1) if first else (last, 1)
    if pivot is None:
        return sorted(paths)

    def key(path: Path) -> list[tuple[int, str]]:
        return [(side * (path[:depth] == pivot[:depth]), value) for depth, value in enumerate(path, 1)]

    return sorted(paths, key=key)
