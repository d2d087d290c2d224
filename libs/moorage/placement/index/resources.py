"""What each node has, and what its pods have asked for."""

from collections.abc import Iterable, Mapping

from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.placement.index.node_table import NodeTable, Reals
from moorage.placement.kernel import kernel

# Doubles hold whole numbers exactly below this. A node is taken to have less, and a request this large never fits.
_EXACT = 2.0**53
_NO_POD = 2**31 - 1


class Resources:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._none = table.reals()
        self._allocatable: dict[str, Reals] = {}
        self._requested: dict[str, Reals] = {}
        self._scored = table.reals(), table.reals()
        self._pods = self._column("pods")
        # The lowest priority on each node, which tells where preemption is worth a try.
        self.lowest_priority = table.ints(_NO_POD)

    def demand(self, resource: str, amount: int) -> kernel.Demand:
        none = self._none
        return kernel.Demand(self._requested.get(resource, none), self._allocatable.get(resource, none), amount)

    def allocatable(self, resource: str) -> Reals:
        return self._allocatable.get(resource, self._none)

    def requested(self, resource: str) -> Reals:
        return self._requested.get(resource, self._none)

    def free(self, resource: str, row: int) -> float:
        return self.allocatable(resource)[row] - self.requested(resource)[row]

    def scored_demand(self, resource: str, shape: Shape) -> kernel.Demand:
        """Of cpu or memory, counting containers that ask for none as asking for a little."""
        which = resource == "memory"
        return kernel.Demand(self._scored[which], self._allocatable.get(resource, self._none), shape.scored[which])

    def set_node(self, row: int, node: Node) -> None:
        for resource in node.allocatable:
            self._column(resource)
        for resource, column in self._allocatable.items():
            column[row] = min(node.allocatable.get(resource, 0), _EXACT - 1)

    def count(self, row: int, shape: Shape, sign: int, node_occupants: Mapping[str, Shape]) -> None:
        """Adds a pod to a node or takes it off. `residents` are all that are then on it."""
        if not self._add(row, shape, sign):
            # A sum has been rounded, so taking off would not undo adding.
            for column in (*self._requested.values(), *self._scored):
                column[row] = 0
            for occupant in node_occupants.values():
                self._add(row, occupant, 1)
        if sign > 0:
            if shape.priority < self.lowest_priority[row]:
                self.lowest_priority[row] = shape.priority
        elif shape.priority == self.lowest_priority[row]:
            self.lowest_priority[row] = _lowest(node_occupants.values(), shape.priority)

    def _add(self, row: int, shape: Shape, sign: int) -> bool:
        """Returns whether the sums were exact before."""
        cpu, memory = self._scored
        exact = cpu[row] < _EXACT and memory[row] < _EXACT
        cpu[row] += sign * shape.scored_placed[0]
        memory[row] += sign * shape.scored_placed[1]
        self._pods[row] += sign
        for resource, amount in shape.requests.items():
            column = self._requested.get(resource) or self._column(resource)
            before = column[row]
            if before >= _EXACT:
                exact = False
            column[row] = before + sign * amount
        return exact

    def _column(self, resource: str) -> Reals:
        column = self._requested.get(resource)
        if column is None:
            self._allocatable[resource] = self._table.reals()
            column = self._requested[resource] = self._table.reals()
        return column


def _lowest(pods: Iterable[Shape], floor: int) -> int:
    """Their lowest priority. None is below `floor`, and as a rule the first is at it."""
    lowest = _NO_POD
    for pod in pods:
        if pod.priority == floor:
            return floor
        lowest = min(lowest, pod.priority)
    return lowest
