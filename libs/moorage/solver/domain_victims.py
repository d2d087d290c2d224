"""Finds nodes and victims for a gang whose pods must share topology domains.

Taking the cheapest node for each pod in turn would choose a rack by its first node. So every node *offers* room for
each pod that it could take, at a price in victims. The offers are added up by slice and by domain, and the cheapest few
domains give whole layouts, which the search for victims then tries one by one. If none works, it tries everything.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

from moorage.events.shape import Shape
from moorage.placement.index.domains import Path
from moorage.placement.index.resources import request_of
from moorage.quota.steps import OutOfSteps, Steps
from moorage.solver.clearing import Clearing
from moorage.solver.domain_plans import Planner
from moorage.solver.gang import Gang, Layout, size_of
from moorage.solver.groups import Group, Groups
from moorage.solver.node_costs import SHIFTING, NodeCosts
from moorage.solver.node_search import NODES_PER_STEP
from moorage.solver.ties import Cell, Ties
from moorage.solver.victim_search import VictimSearch
from moorage.solver.victims import FREE, Cost, Victim, Victims, total

# This many layouts are tried, each with these steps and a few for each pod.
_LAYOUTS, _STEPS_PER_LAYOUT, _STEPS_PER_POD = 8, 200, 12
# On up to this many nodes, every other layout is tried too, in case it is cheaper. The fewer the nodes, the likelier
# that is to finish, so it gets these steps divided by their number.
_FEW_NODES, _IMPROVING_STEPS = 128, 24_000
_DEVICES = "*devices"


class _Offer(NamedTuple):
    """Room for one more pod on a node."""

    price: Cost
    # Breaks ties, so that the nodes of one victim are taken together.
    tie: tuple[float, str]
    node: str
    # All that must go for this pod and those before it on the node.
    victims: tuple[Victim, ...]


# The offers for one or more whole slices, and their price together.
_Bundle = tuple[Cost, Sequence[_Offer]]


class DomainVictimSearch(VictimSearch):
    def __init__(self, gang: Gang, ties: Ties, groups: Groups, victims: Victims, steps: Steps) -> None:
        super().__init__(gang, groups, victims, steps)
        self._ties = ties
        self._market = _Market(gang, Planner(gang, ties, groups), victims, self._clearing, self._costs)
        self._stops_at_dead_end = False

    def _search(self) -> None:
        steps = self._steps
        for layout in self._market.cheapest_layouts():
            self._steps = Steps(_STEPS_PER_LAYOUT + _STEPS_PER_POD * len(layout))
            with suppress(OutOfSteps):
                self._run_guided(layout)
            if self._is_done:
                return
        if self.layout is None:
            self._steps = steps
            if not self._market.could_fit():
                return
            if self._evictions_only_help:
                if (guide := self._layout_without_victims()) is None:
                    return
                self._run_guided(guide)
        if self.layout is not None:
            nodes = len(self._placer.cluster.table)
            self._steps = Steps(_IMPROVING_STEPS / nodes if nodes <= _FEW_NODES else 0)
        if not self._is_done:
            self.run()

    def _nodes(self, group: Group) -> Iterator[str]:
        position = group.waiting[-1]
        if self._guide or not self._ties.cells[position]:
            yield from super()._nodes(group)
            return
        nodes = self._costs[group].ordered()
        self._steps.spend(len(nodes) / NODES_PER_STEP)
        yield from (node for node in nodes if self._market.could_open(position, node))


class _Market:
    """Its prices are estimates, which only order the search. Make it while no pod is placed and no victim chosen."""

    def __init__(
        self, gang: Gang, planner: Planner, victims: Victims, clearing: Clearing, costs: dict[Group, NodeCosts]
    ) -> None:
        self._gang = gang
        self._placer, self._cluster = gang.placer, gang.placer.cluster
        self._planner, self._ties = planner, planner.ties
        self._victims = victims
        self._clearing = clearing
        self._costs = costs
        by_pod_set = [list(each) for _, each in groupby(range(len(gang.pods)), lambda at: gang.pods[at].pod_set)]
        # The largest chooses its domain first.
        self._pod_sets = sorted(
            by_pod_set, key=lambda each: (not self._ties.cells[each[0]], -size_of(gang.pods[each[0]].shape) * len(each))
        )
        # Whether a victim is paid for in equal parts by its nodes, or in full by each. Each suits some racks.
        self._shared = True
        self._saw_a_gang = False
        self._within_reach: dict[Group, dict[str, int]] = {}
        self._offers: dict[tuple[Group, bool], dict[str, list[_Offer]]] = {}
        self._sizes = Counter(chain(*self._ties.cells))
        self._room: dict[Cell, Counter[Path]] = {}

    def cheapest_layouts(self) -> list[Layout]:
        self._within_reach = {group: costs.room_within_reach() for group, costs in self._costs.items()}
        starts, (first, *others) = list(self._choices(self._pod_sets[0])), self._pod_sets
        if self._saw_a_gang:
            self._shared = False
            starts += self._choices(first)
            self._shared = True
        distinct = {tuple(offer.node for offer in offers): offers for offers in sorted(starts, key=self._merit)}
        found = []
        for offers in list(distinct.values())[:_LAYOUTS]:
            taken = dict(zip(first, offers, strict=True))
            with self._gang as gang:
                for positions in others:
                    # The pods so far count on their nodes, though their victims are still there.
                    for position in taken.keys() - gang.layout.keys():
                        gang.put(position, taken[position].node)
                    taken |= zip(positions, min(self._choices(positions), key=self._merit, default=()), strict=False)
            if len(taken) == len(gang.pods):
                found.append((self._merit([*taken.values()]), {each: taken[each].node for each in gang.order}))
        return [layout for _, layout in sorted(found, key=itemgetter(0))]

    def could_fit(self) -> bool:
        """False if some cell would find no domain even with every victim gone."""
        return all(max(self._room_for(cell).values(), default=0) >= size for cell, size in self._sizes.items())

    def could_open(self, position: int, node: str) -> bool:
        """False if the pod would choose a domain that its cell cannot fit, even with every victim gone."""
        cells = self._ties.open_cells(position)
        paths = ((self._ties.path(cell.team, node) or ())[: cell.depth] for cell in cells)
        return all(self._room_for(cell)[path] >= self._sizes[cell] for cell, path in zip(cells, paths, strict=True))

    def _room_for(self, cell: Cell) -> Counter[Path]:
        """The most of the team's pods that each domain of this depth could ever take. Each group is counted alone."""
        if (key := cell._replace(number=0)) not in self._room:
            room = self._room[key] = Counter()
            groups = (self._planner.group_of[position] for position in cell.team.positions)
            for group in dict.fromkeys(groups):
                for node, pods in self._costs[group].room_when_empty():
                    if path := self._ties.path(cell.team, node):
                        room[path[: cell.depth]] += pods
        return self._room[key]

    def _merit(self, offers: Sequence[_Offer]) -> tuple[Cost, int, float]:
        """What the offers really cost, with each victim counted once. Ties go to fewer nodes and newer victims."""
        victims = dict.fromkeys(victim for offer in offers for victim in offer.victims)
        newest = max((each.tie for each in victims), default=0.0)
        return self._victims.cost_of(victims), len({offer.node for offer in offers}), newest

    def _choices(self, positions: Sequence[int]) -> Iterator[Sequence[_Offer]]:
        """The cheapest offers for one pod set in each domain that could take it, in rank order."""
        ties, first, pods = self._ties, positions[0], len(positions)
        team, by_node = ties.team_of[first], self._offers_for(positions)
        bundles: list[tuple[Path, _Bundle]] = []
        for node, offers in by_node.items():
            if offers and ties.allows(first, node):
                path = (ties.path(team, node) or ()) if team else ()
                bundles += [(path, (offer.price, (offer,))) for offer in offers]
        required = team.depth_of(team.topology.request.required) if team else 0
        unit = 1
        for depth, size in (*reversed(team.layers if team else ()), (required, pods)):
            by_domain: dict[Path, list[_Bundle]] = {}
            for path, bundle in bundles:
                by_domain.setdefault(path[:depth], []).append(bundle)
            # A last slice that is short is priced as a whole one.
            number = -(-min(size, pods) // unit)
            bundles = [(path, each) for path, found in by_domain.items() for each in _bundled(found, number, pods)]
            unit *= number
        for _, alike in groupby(bundles, itemgetter(0)):
            yield next(alike)[1][1][:pods]

    def _offers_for(self, positions: Sequence[int]) -> dict[str, list[_Offer]]:
        group, team = self._planner.group_of[positions[0]], self._ties.team_of[positions[0]]
        most = min(self._planner.most_on_a_node(team, group), len(positions)) if team else len(positions)
        limits = {node: min(pods, most) for node, pods in self._within_reach[group].items()}
        placed = {node: self._price(group, node, limits[node]) for node in self._gang.layout.values() if node in limits}
        known = self._offers.setdefault((group, self._shared), {})
        for node in limits:
            if node not in known and node not in placed:
                known[node] = self._price(group, node, limits[node])
        return known | placed

    def _price(self, group: Group, node: str, most: int) -> list[_Offer]:
        """The node's offers, none cheaper than the one before: pods share the price of a victim in their way."""
        # Each run of pods has one price in work. For each of its pods it has the victims so far, and their cost.
        runs: list[tuple[float, list[tuple[tuple[Victim, ...], Cost]]]] = []
        gone: tuple[Victim, ...] = ()
        cost = FREE
        for more, pods in self._ways_to_clear(group, node, most):
            gone, cost = (*gone, *more), self._victims.cost_of(more, cost)
            work, run = sum(map(self._share, more)), [(gone, cost)] * pods
            while runs and runs[-1][0] * len(run) > work * len(runs[-1][1]):
                earlier_work, earlier = runs.pop()
                work, run = work + earlier_work, earlier + run
            runs.append((work, run))
        tie = (gone[-1].tie, gone[-1].id) if gone else (0.0, "")
        return [
            _Offer(Cost(violations, rank, work / len(run)), tie, node, victims)
            for work, run in runs
            for victims, (violations, rank, _) in run
        ]

    def _ways_to_clear(self, group: Group, node: str, most: int) -> Iterator[tuple[list[Victim], int]]:
        """Ever more victims, each time with how many more pods they make room for."""
        shape, row, clearing = group.shape, self._cluster.table.rows[node], self._clearing
        filters = self._placer.program(shape).filters
        others = [each for each in filters if not (each.reason.resource or isinstance(each, SHIFTING))]
        first: list[Victim] | None = []
        if most == 1 or not self._placer.sweep.accepts(others, row):
            obstacles = clearing.obstacles(shape, node, SHIFTING)
            first = None if obstacles is None else clearing.cheapest(obstacles)
        if first is not None:
            yield from [(first, 1)] if most == 1 else self._by_resources(shape, node, most, first)

    def _by_resources(
        self, shape: Shape, node: str, most: int, first: list[Victim]
    ) -> Iterator[tuple[list[Victim], int]]:
        """After the `first`, the cheapest victims that hold what the next pod lacks."""
        row, resources = self._cluster.table.rows[node], self._cluster.resources
        names = filter(None, (each.reason.resource for each in self._placer.program(shape).filters))
        asked: dict[str, float] = {name: amount for name in names if (amount := request_of(shape, name))}
        # Only the resources that could run short are followed.
        free = {name: left for name in asked if (left := resources.free(name, row)) < asked[name] * most}
        held: dict[Victim, dict[str, float]] = {}
        for victim, occupant in self._clearing.present(node) if free else ():
            had = held.get(victim)
            held[victim] = {name: request_of(occupant, name) + (had[name] if had else 0) for name in free}
        if (demand := self._placer.program(shape).demand) and demand.need.requests:
            from moorage.solver.device_clearing import pods_worth

            # Devices are followed as one more resource, of which a pod asks for 1.
            asked[_DEVICES], (free[_DEVICES], worth) = 1, pods_worth(self._cluster, demand.need, row, self._victims.of)
            held = {each: {_DEVICES: worth.get(each, 0)} | held.get(each, {}) for each in (*held, *worth)}
        queue, more, placed = sorted(held.keys() - first, key=_harm), list(first), 0
        for name, freed in (each for victim in first for each in held.get(victim, {}).items()):
            free[name] += freed
        while placed < most:
            room, scarcest = min([(free[name] // asked[name], name) for name in free], default=(most, ""))
            if (pods := min(int(room), most)) > placed:
                yield more, pods - placed
                more, placed = [], pods
            if placed == most or (found := next((each for each in queue if held[each].get(scarcest)), None)) is None:
                return
            queue.remove(found)
            more.append(found)
            for name, freed in held[found].items():
                free[name] += freed

    def _share(self, victim: Victim) -> float:
        nodes = len(victim.nodes) if len(victim.occupants) > 1 else 1
        self._saw_a_gang |= nodes > 1
        return victim.work / (min(nodes, len(self._gang.pods)) if self._shared else 1)


def _bundled(bundles: list[_Bundle], number: int, pods: int) -> Iterator[_Bundle]:
    """Joins the cheapest `number` bundles into one, and then the next, until they are enough for so many pods."""
    bundles.sort(key=lambda each: (each[0], each[1][0].tie))
    for start in range(0, len(bundles) - number + 1, number):
        chunk = bundles[start : start + number]
        offers = [offer for _, offers in chunk for offer in offers]
        yield total([price for price, _ in chunk]), offers
        if (pods := pods - len(offers)) <= 0:
            return


def _harm(victim: Victim) -> tuple[object, ...]:
    return *victim.harm, victim.id
