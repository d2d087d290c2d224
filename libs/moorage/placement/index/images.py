"""Which nodes hold which images."""

from array import array

from moorage.events.facts import Node
from moorage.placement.index.node_table import Ints


class Images:
    def __init__(self) -> None:
        # By name: the size that was first reported, and the rows that hold it.
        self.on_nodes: dict[str, tuple[int, Ints]] = {}

    def replace(self, row: int, old: Node | None, new: Node | None) -> None:
        before, after = old.images if old else {}, new.images if new else {}
        for name in before:
            if name not in after:
                rows = self.on_nodes[name][1]
                rows.remove(row)
                if not rows:
                    del self.on_nodes[name]
        for name, size in after.items():
            if name not in before:
                self.on_nodes.setdefault(name, (size, array("i")))[1].append(row)
