"""For each cohort of a tree, its children that have sleeping work: how little each needs, and how early it could come.

Each figure is a lower bound that depends only on the child's own side of the tree. So a change in one queue costs one
update for each cohort above it.
"""

from collections.abc import Iterable, Iterator
from math import inf
from typing import Any, NamedTuple, cast

from moorage.quota.cohort_tree import Key, Node, Queue, Tree
from moorage.quota.crowds.wants import CELLS, Kind, Want
from moorage.quota.tenant_order import default_key
from moorage.state.pending_workload import PendingWorkload
from moorage.state.waking.size_index import Entry, Size, SizeIndex

# An index cannot sort by an infinite share, so this stands for it.
_LARGEST_SHARE = 1e30


class Parts(NamedTuple):
    """An entry's size, taken apart."""

    # What it needs from the cohort, and from the nodes.
    quota: Size
    room: Size
    # The child's weighted share with that quota. It is 0 unless shares decide whom the work may evict.
    share: float

    @classmethod
    def of(cls, kind: Kind, size: Size) -> "Parts":
        split = len(kind.choices[0])
        return cls(size[:split], size[split:-1], size[-1])


class Standings:
    """Use it only with the evictions that are under way taken out of the tree."""

    def __init__(self, tree: Tree, *, fair: bool) -> None:
        self._tree = tree
        self._fair = fair
        # By cohort, the entries of its children. An entry's order ends with the child's place in `children`.
        self.indexes: dict[Node, dict[Kind, SizeIndex]] = {node: {} for node in tree.root.walk()}
        self.entries: dict[Node, dict[tuple[Kind, Any, Size], Entry]] = {}
        self.places = {child: place for node in tree.root.walk() for place, child in enumerate(node.children)}

    def put(self, changed: Iterable[tuple[Queue, Iterable[Want]]]) -> None:
        """Gives the wants of the queues whose usage or sleeping work has changed."""
        cohorts: dict[Node, None] = {}
        for queue, wants in changed:
            self._enter(
                queue, ((e.kind, self._entry(queue, e.kind, Parts(e.quota, e.room, 0), e.senior)) for e in wants)
            )
            cohorts |= dict.fromkeys(queue.path[1:-1])
        for cohort in sorted(cohorts, key=lambda each: each.height):
            self._enter(cohort, self._entries_of(cohort))

    def may_take_by_share(self, cohort: Node, share: float) -> bool:
        """Whether fair sharing might let a child of the cohort that would have this share evict from another."""
        return self._fair and any(self._tree.outranked(cohort, inf if share == _LARGEST_SHARE else share))

    def _entries_of(self, cohort: Node) -> Iterator[tuple[Kind, Entry | None]]:
        cells = ((kind, cell) for kind, index in self.indexes[cohort].items() for cell in index.cells(CELLS))
        for kind, (least, senior, first) in cells:
            parts = Parts.of(kind, least)
            if kind.reclaims and self.may_take_by_share(cohort, parts.share):
                parts = parts._replace(quota=(0,) * len(parts.quota))
            entry = self._entry(cohort, kind, parts, senior)
            if entry and not self._fair and first.order[0][0] < cohort.height:
                # That child need not borrow from this cohort, so nothing here or above decides on its level.
                entry = entry._replace(order=(*first.order[:-1], self.places[cohort]))
            yield kind, entry

    def _entry(self, node: Node, kind: Kind, parts: Parts, senior: PendingWorkload) -> Entry | None:
        """None if the node's own borrowing limits rule the work out."""
        keys, needs = [], []
        for choice in kind.choices:
            usage = {key: amount for key, amount in zip(choice, parts.quota, strict=True) if amount}
            if kind.reclaims or all(_is_within_limit(node, key, amount) for key, amount in usage.items()):
                level = node.height if node.within_nominal(usage) else node.path[1].height
                keys.append(default_key(node, node, usage, level, fair=self._fair))
                needs.append(self._passed_up(node, kind, choice, parts.quota))
        if not keys:
            return None
        share = min(key[1] for key in keys) if self._fair and kind.reclaims else 0
        # An index only compares amounts, so the share can be one though it is no whole number.
        size = cast(Size, (*map(min, zip(*needs, strict=True)), *parts.room, min(share, _LARGEST_SHARE)))
        return Entry((min(keys), senior.default_order, self.places[node]), size, senior)

    def _passed_up(self, node: Node, kind: Kind, choice: tuple[Key, ...], quota: Size) -> Size:
        """What it needs from the node's parent. What lies within the node's own quota can be reclaimed instead.

        Under fair sharing that goes resource by resource, and otherwise only if all of it lies within.
        """
        pairs = [(node.pools[key], amount) for key, amount in zip(choice, quota, strict=True)]
        owed = [kind.reclaims and (not amount or pool.used + amount <= pool.quota) for pool, amount in pairs]
        owed = owed if self._fair else [all(owed)] * len(owed)
        return tuple(
            0 if is_owed else pool.passed_up(amount) for (pool, amount), is_owed in zip(pairs, owed, strict=True)
        )

    def _enter(self, node: Node, entries: Iterable[tuple[Kind, Entry | None]]) -> None:
        indexes, old = self.indexes[node.path[1]], self.entries.pop(node, {})
        if new := {(kind, entry.order, entry.size): entry for kind, entry in entries if entry}:
            self.entries[node] = new
        for key, entry in old.items():
            if key not in new or new[key].workload is not entry.workload:
                indexes[key[0]].remove(entry)
                if not indexes[key[0]]:
                    del indexes[key[0]]
        for key, entry in new.items():
            if key not in old or old[key].workload is not entry.workload:
                if key[0] not in indexes:
                    indexes[key[0]] = SizeIndex()
                indexes[key[0]].add(entry)


def _is_within_limit(node: Node, key: Key, amount: int) -> bool:
    pool = node.pools[key]
    return pool.borrowing_limit is None or pool.used + amount <= pool.quota + pool.borrowing_limit
