"""Nodes in the order of what each would cost to clear for one more pod of a group.

The costs are estimates that only order the search. Pricing a node is slow and a cluster has thousands, so at first only
two kinds are priced: those that lack the least, and those with the lowest-ranked victims. If those are not enough,
a quick look at every node rules out those that cannot be cleared, and says which of the others to price next.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import islice

from sortedcontainers import SortedList

from moorage.placement.index.resources import request_of
from moorage.placement.kernel import kernel
from moorage.placement.placer import Placer
from moorage.solver.clearing import Clearing
from moorage.solver.groups import Domain, Group, Groups
from moorage.solver.victims import FREE, IMPOSSIBLE, Cost, Rank, Victims, total

# Nodes are priced this many at a time.
_BATCH = 32
# How many of the lowest-ranked victims are followed to their nodes.
_LOWEST_VICTIMS = 256
# These filters change their answer for many nodes with each pod that is placed, so an estimate leaves them out.
SHIFTING = (kernel.NoMatchingPod, kernel.Skewed)

_Entry = tuple[Cost, float, str]


class NodeCosts:
    def __init__(self, placer: Placer, group: Group, victims: Victims, clearing: Clearing) -> None:
        self._placer = placer
        self._group = group
        self._victims = victims
        self._clearing = clearing
        cluster, shape = placer.cluster, group.shape
        program = placer.program(shape)
        resources = {each.reason.resource: each.reason for each in program.filters if each.reason.resource}
        # The nodes that could take such a pod if they were empty, and how many pods in all.
        filters = program.filters_on_empty
        for resource in resources.keys() & shape.requests.keys():
            demand = cluster.resources.demand_on_empty(resource, shape.requests[resource])
            filters.append(kernel.Insufficient(resources[resource], demand))
        self._copies, room = placer.sweep.copies(filters, len(group.waiting))
        self.could_ever_fit = room >= len(group.waiting) and not program.rejection
        self._rows = kernel.rows_of(self._copies)
        self._entries: dict[str, _Entry] = {}
        self._sorted: SortedList[_Entry] = SortedList()
        self._stale: dict[str, None] = {}
        self._of_lowest, self._of_all = islice(victims.nodes_by_rank(), _LOWEST_VICTIMS), self._by_rank_needed()
        # No victim on a node that has not been priced ranks lower than this. None before the first look.
        self._unpriced_from: Rank | None = None
        self._all_priced = False

    def touch(self, nodes: Iterable[str]) -> None:
        self._stale |= dict.fromkeys(nodes)

    def room_when_empty(self) -> Iterator[tuple[str, int]]:
        """Each node that the group could use, and how many of its pods it has the resources for."""
        names = self._placer.cluster.table.names
        return ((names[row], self._copies[row]) for row in self._rows)

    def room_within_reach(self) -> dict[str, int]:
        """As `room_when_empty`, but it may leave out nodes that are too full and have no victim.

        In a shared cluster that is most of them. Where victims outnumber nodes, listing them would save no time.
        """
        room, cluster = dict(self.room_when_empty()), self._placer.cluster
        of_victims = [node for _, node in islice(self._victims.nodes_by_rank(), len(room))]
        if len(of_victims) == len(room):
            return room
        filters = [each for each in self._placer.program(self._group.shape).filters if each.reason.resource]
        with_room = (cluster.table.names[row] for row in kernel.rows_of(self._placer.sweep.copies(filters, 1)[0]))
        of_leaving = (occupant.node for id in cluster.leaving if (occupant := cluster.occupants.get(id)))
        reached = {*of_victims, *with_room, *of_leaving}
        return {node: pods for node, pods in room.items() if node in reached}

    def cheapest(self) -> str:
        """The node that looks best for the group's next pod, or ""."""
        self._price_enough()
        filters = self._placer.program(self._group.shape).filters
        shifting: list[kernel.Filter] = [each for each in filters if isinstance(each, SHIFTING)]
        nodes: Iterator[str] = (node for cost, _, node in self._sorted if cost < IMPOSSIBLE)
        if shifting:
            allowed, rows = self._placer.sweep.copies(shifting, 1)[0], self._placer.cluster.table.rows
            nodes = (node for node in nodes if allowed[rows[node]])
        return next(nodes, "")

    def ordered(self, most: int | None = None) -> list[str]:
        """Every node that the group could use, cheapest first, or the first `most` of those priced so far."""
        if most is None:
            self._price_by_rank(None)
        self._price_stale()
        return [node for _, _, node in islice(self._sorted, most)]

    def by_domain(self, groups: Groups) -> dict[Domain, Cost]:
        """For each domain that could take all the group's waiting pods, about what that would cost."""
        shape, count, costs = self._group.shape, len(self._group.waiting), defaultdict[Domain, list[Cost]](list)
        for node in self.ordered():
            # An estimate is for the next pod. The ones after it are taken to cost the same once the free room is used.
            if (cost := self._entries[node][0]) < IMPOSSIBLE:
                most = self._copies[self._placer.cluster.table.rows[node]]
                most = min(self._clearing.room(shape, node, cleared=True), count) if most > 1 else most
                free = min(self._clearing.room(shape, node, cleared=False), most) if cost == FREE else 0
                if cost == FREE and free < most:
                    cost = self._entry(node, free + 1)[0]
                costs[groups.domain(self._group, node)] += [FREE] * free + [cost] * (most - free)
        return {domain: total(sorted(each)[:count]) for domain, each in costs.items() if len(each) >= count}

    def _price_enough(self) -> None:
        """Prices nodes until there is one for each waiting pod, and no other node can have victims of a lower rank."""
        count, names = len(self._group.waiting), self._placer.cluster.table.names
        if self._unpriced_from is None:
            self._unpriced_from = ()
            resource = self._scarcest()
            soon_free, wanted = (
                self._placer.cluster.resources.soon_free(resource),
                request_of(self._group.shape, resource),
            )
            nearest = nlargest(count + _BATCH, self._rows, key=soon_free.__getitem__)
            self.touch(names[row] for i, row in enumerate(nearest) if i < _BATCH or soon_free[row] >= wanted)
            self._price_by_rank()
        self._price_stale()
        while not self._all_priced:
            cost = self._sorted[count - 1][0] if len(self._sorted) >= count else IMPOSSIBLE
            if not cost.violations and cost.highest_rank <= self._unpriced_from:
                return
            self._price_by_rank()

    def _price_by_rank(self, most: int | None = _BATCH) -> None:
        batch = (list(islice(self._of_lowest, most)) if most else []) or list(islice(self._of_all, most))
        self._all_priced = not (most and batch)
        self._unpriced_from = max(self._unpriced_from or (), batch[-1][0] if batch else ())
        self.touch(node for _, node in batch if node not in self._entries)
        self._price_stale()

    def _by_rank_needed(self) -> Iterator[tuple[Rank, str]]:
        """The nodes on which victims could free the scarcest resource, each with the highest rank that must go.

        Of those with the same rank, the ones that lack the least come first.
        """
        cluster, resource, found = self._placer.cluster, self._scarcest(), []
        wanted, rank_of = request_of(self._group.shape, resource), self._victims.rank_of
        for row in self._rows:
            node = cluster.table.names[row]
            lacking = left = wanted - cluster.resources.free(resource, row) if resource else 0
            present = cluster.node_occupants.members(node).items() if lacking > 0 else ()
            shares = [(rank, request_of(shape, resource)) for id, shape in present if (rank := rank_of(id)) is not None]
            needed: Rank = ()
            for rank, share in sorted(shares):
                if left > 0:
                    needed, left = rank, left - share
            if left <= 0:
                found.append((needed, lacking, node))
        yield from ((needed, node) for needed, _, node in sorted(found))

    def _price_stale(self) -> None:
        stale, self._stale, rows = self._stale, {}, self._placer.cluster.table.rows
        for node in stale:
            if node in rows and self._copies[rows[node]]:
                if old := self._entries.get(node):
                    self._sorted.remove(old)
                entry = self._entries[node] = self._entry(node, 1)
                self._sorted.add(entry)

    def _entry(self, node: str, pods: int) -> _Entry:
        obstacles = self._clearing.obstacles(self._group.shape, node, SHIFTING, pods)
        victims = None if obstacles is None else self._clearing.cheapest(obstacles)
        cost = IMPOSSIBLE if victims is None else self._victims.cost_of(victims)
        return cost, max((each.tie for each in victims or ()), default=0.0), node

    def _scarcest(self) -> str:
        """The resource that the fewest nodes have enough of. Empty if the pod's profile does not check resources."""
        sweep, filters = self._placer.sweep, self._placer.program(self._group.shape).filters
        rooms = {each.reason.resource: sweep.copies([each], 1)[1] for each in filters if each.reason.resource}
        return min(rooms, key=rooms.__getitem__, default="")
