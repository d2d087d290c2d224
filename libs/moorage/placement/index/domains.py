"""The nodes as a tree of topology domains, and which of them are empty. Nothing is kept until a tree is asked for."""

from array import array
from collections.abc import Iterator
from itertools import groupby

from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.model.names import HOSTNAME
from moorage.placement.index import masks
from moorage.placement.index.node_table import Attribute, Ints, NodeTable
from moorage.placement.kernel import kernel
from moorage.state.table import Index

# A domain's label values, widest first, so that "r1" in two blocks is two racks. A node's path ends with its name,
# which stands in for the host name. The length of a path is its *depth*, and the whole tree has the empty path.
Path = tuple[str, ...]

# The pods of these owners are on every node, and so do not keep a node from being empty.
_ON_EVERY_NODE = ("DaemonSet/", "Node/")
_MAX_TREES = 64


def above_nodes(levels: tuple[str, ...]) -> tuple[str, ...]:
    return levels[:-1] if levels[-1] == HOSTNAME else levels


def path_of(node: Node | None, levels: tuple[str, ...]) -> Path | None:
    """None if the node is gone, or lacks the label of some level."""
    if node is None or not all(map(node.labels.__contains__, levels)):
        return None
    return *map(node.labels.__getitem__, above_nodes(levels)), node.id


class Domain:
    """Its nodes are those from `start` to `stop` in its tree. The lowest domains have no children."""

    __slots__ = ("children", "path", "start", "stop")

    def __init__(self, path: Path, start: int, stop: int, children: list["Domain"]) -> None:
        self.path = path
        self.start = start
        self.stop = stop
        self.children = children

    def at_depth(self, depth: int) -> list["Domain"]:
        """Its descendants at this depth, or itself if it is that deep already."""
        found = [self]
        for _ in range(depth - len(self.path)):
            found = [child for each in found for child in each.children]
        return found


class Tree:
    """The nodes that have every level's label, sorted by path. A node's *offset* is its position in that order."""

    def __init__(self, table: NodeTable, levels: tuple[str, ...]) -> None:
        found = sorted((path, row) for row, node in enumerate(table.nodes) if (path := path_of(node, levels)))
        self.paths = [path for path, _ in found]
        self.rows = array("i", [row for _, row in found])
        self.offsets = {path[-1]: offset for offset, path in enumerate(self.paths)}
        # The depth of its nodes.
        self.depth = len(above_nodes(levels)) + 1
        self.domains: dict[Path, Domain] = {}
        # How many domains there are at each depth.
        self.widths = [0] * self.depth + [len(found)]
        self.root = self._domain((), 0, len(found))

    def by_offset(self, column: Ints) -> list[int]:
        return kernel.lookup(self.rows, column).tolist() if self.rows else []

    def span(self, path: Path) -> range:
        """The offsets of the nodes of a domain, or of one node."""
        if len(path) == self.depth:
            return range(offset := self.offsets[path[-1]], offset + 1)
        return range(self.domains[path].start, self.domains[path].stop)

    def _domain(self, path: Path, start: int, stop: int) -> Domain:
        children = list(self._children(path, start, stop)) if len(path) + 1 < self.depth else []
        self.widths[len(path)] += 1
        self.domains[path] = Domain(path, start, stop, children)
        return self.domains[path]

    def _children(self, path: Path, start: int, stop: int) -> Iterator[Domain]:
        for value, members in groupby(each[len(path)] for each in self.paths[start:stop]):
            start, first = start + len(list(members)), start
            yield self._domain((*path, value), first, start)


class Domains:
    def __init__(self, table: NodeTable, node_occupants: Index[str, Shape]) -> None:
        self._table = table
        self._node_occupants = node_occupants
        self._trees: dict[tuple[str, ...], tuple[list[tuple[Attribute, Ints]], Tree]] = {}
        self._tenants: Ints | None = None
        # Until this is set, the Cluster need not call `count`.
        self.is_counting = False

    def tree(self, levels: tuple[str, ...]) -> Tree:
        """It is built again only if nodes have come or gone, or these labels have changed."""
        attributes = [masks.names(self._table), *map(self._table.label, levels)]
        built = self._trees.get(levels)
        if built is None or built[0] != [(each, each.ids) for each in attributes]:
            if len(self._trees) >= _MAX_TREES:
                self._trees.clear()
            built = self._trees[levels] = [(each, each.ids[:]) for each in attributes], Tree(self._table, levels)
        return built[1]

    @property
    def tenants(self) -> Ints:
        """A column of how many occupants keep each node from being empty."""
        if self._tenants is None:
            self._tenants, self.is_counting = self._table.ints(), True
            for node, shapes in self._node_occupants.items():
                if (row := self._table.rows.get(node)) is not None:
                    self._tenants[row] = sum(map(is_tenant, shapes.values()))
        return self._tenants

    def count(self, row: int, shape: Shape, sign: int) -> None:
        if self._tenants is not None and is_tenant(shape):
            self._tenants[row] += sign


def is_tenant(shape: Shape) -> bool:
    return not shape.owner.startswith(_ON_EVERY_NODE)
