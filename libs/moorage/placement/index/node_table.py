"""The NodeTable gives each node a row number, and makes the columns (arrays indexed by row) that the kernel reads."""

from array import array
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from moorage.events.facts import Node
from moorage.model.selectors import int64
from moorage.placement.index.tallies import tally

Ints: TypeAlias = "array[int]"
Reals: TypeAlias = "array[float]"
T = TypeVar("T")

# What gets cached depends on pods' selectors and tolerations, so the caches need bounds.
_MAX_REMEMBERED = 1024
_MAX_ATTRIBUTES = 256


class Attribute:
    """One property of every node, such as a label's value, with each distinct value numbered.

    `values` maps a value to its number, and `ids` is the column of those numbers. None is always number 0.
    """

    def __init__(self, read: Callable[[Node], Hashable], ids: Ints) -> None:
        self.ids = ids
        self.values: dict[Any, int] = {None: 0}
        self._read = read
        self._numbers: tuple[int, list[tuple[int, int]]] = 0, []

    def numbers(self) -> list[tuple[int, int]]:
        """Of a label's values, those that are whole numbers, in order. Each is paired with its place in `values`."""
        if self._numbers[0] != len(self.values):
            parsed = ((int64(value), id) for value, id in self.values.items())
            self._numbers = len(self.values), sorted((number, id) for number, id in parsed if number is not None)
        return self._numbers[1]

    def update(self, row: int, node: Node | None) -> None:
        self.ids[row] = self.values.setdefault(self._read(node), len(self.values)) if node else 0


class NodeTable:
    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        # These two are indexed by row. A removed node leaves None and "", until its row is reused.
        self.nodes: list[Node | None] = []
        self.names: list[str] = []
        # By image name: the size that was first reported, and the rows of the nodes that have the image.
        self.images: dict[str, tuple[int, Ints]] = {}
        # How many nodes have a value that Moorage does not know.
        self.unreadable = 0
        # Rises whenever what was derived from the nodes is no longer valid.
        self.version = 0
        self._capacity = 0
        self._free_rows: list[int] = []
        # Every column still in use, keyed by its id and fill value, so that all can be extended together.
        self._growing = WeakValueDictionary[tuple[int, float], "array[Any]"]()
        self._attributes: dict[Hashable, Attribute] = {}
        self._remembered: dict[Hashable, Any] = {}
        # By label key, how many nodes have it.
        self._labelled: dict[str, int] = {}
        # A mask of the rows that have no node.
        self.absent = self.ints(1)

    def __len__(self) -> int:
        return len(self.rows)

    def ints(self, fill: int = 0) -> Ints:
        """A new column of ints, which is extended in place when the table grows."""
        column = array("i", [fill]) * self._capacity
        self._growing[id(column), fill] = column
        return column

    def reals(self, fill: float = 0) -> Reals:
        column = array("d", [fill]) * self._capacity
        self._growing[id(column), fill] = column
        return column

    def put(self, node: Node) -> int:
        row = self.rows.get(node.id)
        if row is None:
            row = self.rows[node.id] = self._free_rows.pop() if self._free_rows else self._append()
        self._set(row, node)
        return row

    def remove(self, name: str) -> None:
        row = self.rows.pop(name)
        self._free_rows.append(row)
        self._set(row, None)

    def attribute(self, key: Hashable, read: Callable[[Node], Hashable]) -> Attribute:
        attribute = self._attributes.get(key)
        if attribute is None:
            attribute = self._attributes[key] = Attribute(read, self.ints())
            for row, node in enumerate(self.nodes):
                attribute.update(row, node)
        return attribute

    def label(self, key: str) -> Attribute:
        """All the keys that no node has share one Attribute, since pods can name any number of them."""
        if key not in self._labelled:
            return self.attribute("no label", lambda node: None)
        return self.attribute(("label", key), lambda node: node.labels.get(key))

    def has_label(self, key: str) -> bool:
        return key in self._labelled

    def remember(self, key: Hashable, work_out: Callable[[], T]) -> T:
        """The result of `work_out`, cached under `key` until any node changes."""
        result: T | None = self._remembered.get(key)
        if result is None:
            if len(self._remembered) >= _MAX_REMEMBERED:
                self.forget()
            result = self._remembered[key] = work_out()
        return result

    def _append(self) -> int:
        if len(self.nodes) == self._capacity:
            more = max(self._capacity // 2, 16)
            self._capacity += more
            for (_, fill), column in self._growing.items():
                column.extend(array(column.typecode, [fill]) * more)
        self.nodes.append(None)
        self.names.append("")
        return len(self.nodes) - 1

    def _set(self, row: int, node: Node | None) -> None:
        self._set_images(row, self.nodes[row], node)
        for each, sign in (node, 1), (self.nodes[row], -1):
            if each:
                self.unreadable += sign * each.unreadable
                for key in each.labels:
                    tally(self._labelled, key, sign)
        self.nodes[row] = node
        self.names[row] = node.id if node else ""
        self.absent[row] = node is None
        for attribute in self._attributes.values():
            attribute.update(row, node)
        self.forget()

    def _set_images(self, row: int, old: Node | None, new: Node | None) -> None:
        before, after = old.images if old else {}, new.images if new else {}
        for name in before:
            if name not in after:
                rows = self.images[name][1]
                rows.remove(row)
                if not rows:
                    del self.images[name]
        for name, size in after.items():
            if name not in before:
                self.images.setdefault(name, (size, array("i")))[1].append(row)

    def forget(self) -> None:
        """Drops all that `remember` has cached."""
        self.version += 1
        self._remembered.clear()
        # An Attribute never forgets a value, and values such as host names pile up as nodes are replaced. Dropping the
        # attributes is safe, since each is rebuilt on its next use.
        most = 2 * self._capacity
        if len(self._attributes) > _MAX_ATTRIBUTES or any(len(a.values) > most for a in self._attributes.values()):
            self._attributes.clear()
