"""What each node has, and what its pods have asked for."""

from collections import Counter
from collections.abc import Iterable

from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.placement.kernel import kernel
from moorage.placement.nodes import NodeTable, Reals

# Doubles hold whole numbers exactly below this. A node is taken to have less, and a request this large never fits.
_EXACT = 2**53
_NO_POD = 2**31 - 1


class Resources:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._none = table.reals()
        self._allocatable: dict[str, Reals] = {}
        self._requested: dict[str, Reals] = {}
        self._scored = {"cpu": table.reals(), "memory": table.reals()}
        self._pods = self._column("pods")
        # The lowest priority on each node, which tells where preemption is worth a try.
        self.lowest_priority = table.ints(_NO_POD)
        self._priorities: dict[int, Counter[int]] = {}

    def demand(self, resource: str, amount: int) -> kernel.Demand:
        none = self._none
        return kernel.Demand(self._requested.get(resource, none), self._allocatable.get(resource, none), amount)

    def allocatable(self, resource: str) -> Reals:
        return self._allocatable.get(resource, self._none)

    def requested(self, resource: str) -> Reals:
        return self._requested.get(resource, self._none)

    def scored_demand(self, resource: str, shape: Shape) -> kernel.Demand:
        """Of cpu or memory, counting containers that ask for none as asking for a little."""
        amount = shape.scored[resource == "memory"]
        return kernel.Demand(self._scored[resource], self._allocatable.get(resource, self._none), amount)

    def set_node(self, row: int, node: Node) -> None:
        for resource in node.allocatable:
            self._column(resource)
        for resource, column in self._allocatable.items():
            column[row] = min(node.allocatable.get(resource, 0), _EXACT - 1)

    def count(self, row: int, shape: Shape, sign: int, residents: Iterable[Shape]) -> None:
        """Adds a pod to a node or takes it off. `residents` are all that are then on it."""
        if self._add(row, shape, sign) >= _EXACT:
            # A sum has been rounded, so taking off would not undo adding.
            for column in (*self._requested.values(), *self._scored.values()):
                column[row] = 0
            for resident in residents:
                self._add(row, resident, 1)
        priorities = self._priorities.get(row)
        if priorities is None:
            priorities = self._priorities[row] = Counter()
        priorities[shape.priority] += sign
        if not priorities[shape.priority]:
            del priorities[shape.priority]
        self.lowest_priority[row] = min(priorities) if priorities else _NO_POD

    def _add(self, row: int, shape: Shape, sign: int) -> float:
        """Returns the largest of the sums as they were before."""
        cpu, memory = self._scored.values()
        largest = max(cpu[row], memory[row])
        cpu[row] += sign * shape.scored_placed[0]
        memory[row] += sign * shape.scored_placed[1]
        self._pods[row] += sign
        for resource, amount in shape.requests.items():
            column = self._column(resource)
            if column[row] > largest:
                largest = column[row]
            column[row] += sign * amount
        return largest

    def _column(self, resource: str) -> Reals:
        column = self._requested.get(resource)
        if column is None:
            self._allocatable[resource] = self._table.reals()
            column = self._requested[resource] = self._table.reals()
        return column
