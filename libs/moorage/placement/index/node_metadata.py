"""Nodes' labels and annotations, as node policies read them.

A column of their values as numbers is built when first asked for, and then kept up to date.
"""

from collections.abc import Mapping
from math import isfinite, nan
from typing import Literal

from moorage.placement.index.node_table import NodeTable, Reals
from moorage.state.fold import State

Source = Literal["label", "annotation"]

# A policy may take its keys from pods' labels, so the number of columns needs a bound.
_MAX_COLUMNS = 256


class NodeMetadata:
    def __init__(self, state: State, table: NodeTable) -> None:
        # Rises when a node's annotations change. A change of labels raises the NodeTable's version instead.
        self.version = 0
        self._table = table
        self._annotations = state.node_annotations
        self._feed = state.node_annotations.follow()
        self._numbers: dict[tuple[Source, str], Reals] = {}

    def sync(self) -> None:
        for name in self._feed.take():
            self.version += 1
            if (row := self._table.rows.get(name)) is not None:
                self.set_node(row)

    def set_node(self, row: int) -> None:
        for (source, key), column in self._numbers.items():
            column[row] = _number(self.of(row, source).get(key, ""))

    def of(self, row: int, source: Source) -> Mapping[str, str]:
        node = self._table.nodes[row]
        assert node
        if source == "label":
            return node.labels
        annotations = self._annotations.get(node.id)
        return annotations.values if annotations else {}

    def numbers(self, source: Source, key: str) -> Reals:
        column = self._numbers.get((source, key))
        if column is None:
            if len(self._numbers) >= _MAX_COLUMNS:
                self._numbers.clear()
            column = self._numbers[source, key] = self._table.reals()
            for row in self._table.rows.values():
                column[row] = _number(self.of(row, source).get(key, ""))
        return column


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        return nan
    return number if isfinite(number) else nan
