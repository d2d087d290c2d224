"""Columns of what each node can allocate of each resource, and of what its occupants request.

Only a resource that some node has offered has columns, since a pod can request any number of made-up ones.
"""

from collections.abc import Collection, Container, Iterable, Mapping

from moorage.events.facts import Node
from moorage.events.shape import Shape
from moorage.model.requests import is_extended
from moorage.placement.index.node_table import NodeTable, Reals
from moorage.placement.kernel import kernel
from moorage.state.table import Index

# Doubles hold whole numbers exactly below this. Allocatable is capped just under it, so a request this large never
# fits.
_EXACT = 2.0**53
_NO_POD = 2**31 - 1
# What a node counts as having of an extended resource that it does not list and a DeviceClass backs.
UNLISTED = 2.0**40


class Resources:
    def __init__(self, table: NodeTable, occupants: Index[str, Shape], leaving: Container[str]) -> None:
        """`occupants` are by node, and `leaving` has the ids of those being evicted. Change both before counting."""
        self._table = table
        self._occupants = occupants
        self._leaving_ids = leaving
        self._none = table.reals()
        self._allocatable: dict[str, Reals] = {}
        self._requested: dict[str, Reals] = {}
        # The part of `_requested` that belongs to occupants which are being evicted.
        self._leaving: dict[str, Reals] = {}
        # CPU and memory as the NodeResourcesFit score counts them. See `scored_demand`.
        self._scored = table.reals(), table.reals()
        # The extended resources that a node has offered, even if none does now.
        self.extended: list[str] = []
        # The extended resources that DeviceClasses back.
        self.backed: Collection[str] = ()
        self._pods = self._column("pods")
        # The lowest priority on each node. Preemption skips the nodes that have no pod below the preemptor.
        self.lowest_priority = table.ints(_NO_POD)

    def demand(self, resource: str, amount: int) -> kernel.Demand:
        none = self._none
        return kernel.Demand(self._requested.get(resource, none), self._allocatable.get(resource, none), amount)

    def demand_on_empty(self, resource: str, amount: int) -> kernel.Demand:
        """The demand as it would be if no node had any occupants."""
        return kernel.Demand(self._none, self.allocatable(resource), amount)

    def allocatable(self, resource: str) -> Reals:
        return self._allocatable.get(resource, self._none)

    def requested(self, resource: str) -> Reals:
        return self._requested.get(resource) or self._summed(resource)

    def free(self, resource: str, row: int) -> float:
        return self.allocatable(resource)[row] - self._requested.get(resource, self._none)[row]

    def soon_free(self, resource: str) -> list[float]:
        """By row, what is free once the occupants that are being evicted have left."""
        columns = (each.get(resource, self._none) for each in (self._allocatable, self._requested, self._leaving))
        return [limit - used + leaving for limit, used, leaving in zip(*columns, strict=True)]

    def count_leaving(self, row: int, shape: Shape, sign: int) -> None:
        for resource, amount in (*shape.requests.items(), ("pods", 1)):
            if column := self._leaving.get(resource):
                exact = column[row] < _EXACT
                column[row] = column[row] + sign * amount if exact else self._sum(resource, row, self._leaving_ids)

    def scored_demand(self, resource: str, shape: Shape) -> kernel.Demand:
        """The demand for cpu or memory when scoring. A container that requests none counts as requesting a default."""
        which = resource == "memory"
        return kernel.Demand(self._scored[which], self._allocatable.get(resource, self._none), shape.scored[which])

    def set_node(self, row: int, node: Node) -> None:
        for resource in node.allocatable:
            self._column(resource)
        for resource, column in self._allocatable.items():
            column[row] = min(node.allocatable.get(resource, 0), _EXACT - 1)
        for resource in self.backed:
            self._allocatable[resource][row] = self._allocatable[resource][row] or UNLISTED

    def set_backed(self, resources: Collection[str]) -> None:
        self.backed = resources
        for resource in resources:
            self._column(resource)
        for row, node in enumerate(self._table.nodes):
            if node:
                self.set_node(row, node)

    def count(self, row: int, shape: Shape, sign: int, node_occupants: Mapping[str, Shape]) -> None:
        """Adds a pod to a node (`sign` 1) or removes it (-1). `node_occupants` must already reflect the change."""
        if not self._add(row, shape, sign):
            # A sum was too large to be exact, so subtracting would not undo adding. Count the node again from zero.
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
        """Updates the node's sums, and returns whether they were all exact beforehand."""
        cpu, memory = self._scored
        exact = cpu[row] < _EXACT and memory[row] < _EXACT
        cpu[row] += sign * shape.scored_placed[0]
        memory[row] += sign * shape.scored_placed[1]
        self._pods[row] += sign
        for resource, amount in shape.requests.items():
            if column := self._requested.get(resource):
                before = column[row]
                if before >= _EXACT:
                    exact = False
                column[row] = before + sign * amount
        return exact

    def _column(self, resource: str) -> Reals:
        column = self._requested.get(resource)
        if column is None:
            self._allocatable[resource] = self._table.reals()
            column = self._requested[resource] = self._summed(resource)
            self._leaving[resource] = self._summed(resource, self._leaving_ids)
            if is_extended(resource):
                self.extended.append(resource)
        return column

    def _summed(self, resource: str, only: Container[str] | None = None) -> Reals:
        column = self._table.reals()
        for row in self._table.rows.values():
            column[row] = self._sum(resource, row, only)
        return column

    def _sum(self, resource: str, row: int, only: Container[str] | None) -> int:
        occupants = self._occupants.members(self._table.names[row]).items()
        return sum(request_of(shape, resource) for id, shape in occupants if only is None or id in only)


def request_of(shape: Shape, resource: str) -> int:
    return 1 if resource == "pods" else shape.requests.get(resource, 0)


def _lowest(pods: Iterable[Shape], floor: int) -> int:
    """The lowest priority of the pods. No pod is below `floor`, so the search stops at the first that equals it."""
    lowest = _NO_POD
    for pod in pods:
        if pod.priority == floor:
            return floor
        lowest = min(lowest, pod.priority)
    return lowest
