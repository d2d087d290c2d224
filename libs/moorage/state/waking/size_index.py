"""Finds the first workload in order that fits, without looking at most of those that do not.

It is a k-d tree over sizes. Each branch knows its first workload, and the least of every amount below it. If even that
least size does not fit, nothing in the branch does, and it is not looked at again until there is more room.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from moorage.state.pending_workload import PendingWorkload

Size = tuple[int, ...]
# Whether a size would fit for a workload. If so it must also fit when smaller, or for a workload that is earlier in the
# default order.
Fits = Callable[[Size, PendingWorkload], bool]

# A branch is rebuilt once one side has more than this part of its workloads.
_LOPSIDED = 0.75
# More entries than this make one cell, since it would take too long to sort them at every change.
_MOST_DIVIDED = 128


class Entry(NamedTuple):
    # The sort key, which no two entries share.
    order: Any
    size: Size
    workload: PendingWorkload


class Cell(NamedTuple):
    """Sums up some entries."""

    least: Size
    # The earliest in the default order, which may evict whatever any of the others may.
    senior: PendingWorkload
    first: Entry


class _Leaf:
    __slots__ = ("first", "least", "ruled_out", "senior")
    count = 1

    def __init__(self, entry: Entry) -> None:
        self.first, self.least, self.senior = entry, entry.size, entry.workload
        # The round in which nothing here was found to fit.
        self.ruled_out = -1


class _Branch:
    __slots__ = ("axis", "count", "first", "high", "least", "low", "pivot", "ruled_out", "senior")

    def __init__(self, entries: list[Entry]) -> None:
        columns = list(zip(*(entry.size for entry in entries), strict=True))
        self.axis = max(range(len(columns)), key=lambda axis: _spread(columns[axis]))
        entries.sort(key=self.position)
        half = len(entries) // 2
        self.pivot = self.position(entries[half])
        self.low, self.high = _built(entries[:half]), _built(entries[half:])
        self.summarize()

    def position(self, entry: Entry) -> tuple[int, Any]:
        return entry.size[self.axis], entry.order

    def summarize(self) -> None:
        low, high = self.low, self.high
        self.ruled_out: int = min(low.ruled_out, high.ruled_out)
        self.count: int = low.count + high.count
        self.first: Entry = low.first if low.first.order < high.first.order else high.first
        self.least: Size = tuple(map(min, low.least, high.least))
        is_low = low.senior.node_order.default < high.senior.node_order.default
        self.senior: PendingWorkload = low.senior if is_low else high.senior


_Tree = _Leaf | _Branch


class SizeIndex:
    def __init__(self) -> None:
        self._root: _Tree | None = None
        self._round = 0

    def __bool__(self) -> bool:
        return self._root is not None

    @property
    def least(self) -> Size:
        assert self._root
        return self._root.least

    def cells(self, most: int) -> list[Cell]:
        """Divides the entries into no more than so many sets, each of similar sizes.

        The sets depend only on the entries, and not on the shape of the tree, which differs from service to service.
        """
        assert self._root
        if self._root.count > _MOST_DIVIDED:
            return [Cell(self._root.least, self._root.senior, self._root.first)]
        entries = sorted(_entries(self._root), key=attrgetter("size", "order"))
        step = -(-len(entries) // most)
        return [_cell(entries[start : start + step]) for start in range(0, len(entries), step)]

    def reconsider(self) -> None:
        """Call this whenever a size that did not fit may have come to."""
        self._round += 1

    def add(self, entry: Entry) -> None:
        self._root = _with(self._root, entry) if self._root else _Leaf(entry)

    def remove(self, entry: Entry) -> None:
        assert self._root
        self._root = _without(self._root, entry)

    def first(self, fits: Fits, skip: Callable[[Entry], bool] | None = None) -> Entry | None:
        """An entry that is skipped stays out until the next `reconsider`."""
        best: Entry | None = None
        now = self._round

        def search(tree: _Tree) -> None:
            nonlocal best
            if tree.ruled_out == now or (best and best.order < tree.first.order):
                return
            if (skip and isinstance(tree, _Leaf) and skip(tree.first)) or not fits(tree.least, tree.senior):
                tree.ruled_out = now
            elif isinstance(tree, _Leaf):
                best = tree.first
            else:
                low, high = tree.low, tree.high
                for side in (low, high) if low.first is tree.first else (high, low):
                    search(side)
                tree.ruled_out = min(low.ruled_out, high.ruled_out)

        if self._root:
            search(self._root)
        return best

    def several(self, fits: Fits, most: int) -> list[Entry]:
        """The first entries that fit, each taken alone."""
        found: list[Entry] = []
        while len(found) < most and (entry := self.first(fits)):
            found.append(entry)
            self.remove(entry)
        for entry in found:
            self.add(entry)
        return found


def _cell(entries: list[Entry]) -> Cell:
    least = tuple(map(min, zip(*(each.size for each in entries), strict=True)))
    senior = min((each.workload for each in entries), key=attrgetter("node_order.default"))
    return Cell(least, senior, min(entries, key=attrgetter("order")))


def _spread(amounts: tuple[int, ...]) -> float:
    return 1 - min(amounts) / most if (most := max(amounts)) else 0.0


def _built(entries: list[Entry]) -> _Tree:
    return _Branch(entries) if len(entries) > 1 else _Leaf(entries[0])


def _entries(tree: _Tree) -> list[Entry]:
    return [tree.first] if isinstance(tree, _Leaf) else _entries(tree.low) + _entries(tree.high)


def _with(tree: _Tree, entry: Entry) -> _Tree:
    if isinstance(tree, _Leaf) or max(tree.low.count, tree.high.count) > _LOPSIDED * tree.count + 1:
        return _Branch([*_entries(tree), entry])
    if tree.position(entry) < tree.pivot:
        tree.low = _with(tree.low, entry)
    else:
        tree.high = _with(tree.high, entry)
    tree.summarize()
    return tree


def _without(tree: _Tree, entry: Entry) -> _Tree | None:
    if isinstance(tree, _Leaf):
        return None
    is_low = tree.position(entry) < tree.pivot
    rest = _without(tree.low if is_low else tree.high, entry)
    if rest is None:
        return tree.high if is_low else tree.low
    tree.low, tree.high = (rest, tree.high) if is_low else (tree.low, rest)
    tree.summarize()
    return tree
