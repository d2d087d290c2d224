"""Finds nodes and victims together: the search for nodes, in which a pod may also clear its node first.

For each pod it tries free nodes, and then the others, cheapest first. On each it tries every set of victims that would
make room and that queue policy allows beside those chosen already. Once all the pods have nodes, it adds victims for
any quota that is still short. After the first solution it spends a few more steps looking for a cheaper one.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import islice

from moorage.quota.steps import OutOfSteps, Steps
from moorage.solver.clearing import Clearing, Obstacle, unavoidable
from moorage.solver.domain_search import fit
from moorage.solver.gang import Gang, Layout
from moorage.solver.groups import Group, Groups
from moorage.solver.node_costs import NodeCosts
from moorage.solver.node_search import NODES_PER_STEP, Call, NodeSearch, Stop
from moorage.solver.symmetry import Symmetry
from moorage.solver.victims import FREE, IMPOSSIBLE, Cost, Victim, Victims

# The search for a cheaper solution gets this many steps, and tries this many nodes for each pod and this many ways to
# free the rest of the quota.
_IMPROVING_STEPS, _IMPROVING_NODES, _IMPROVING_WAYS = 150, 16, 12
# A branch is dropped if it could save no more than this part of the work.
_NEGLIGIBLE = 0.02


class VictimSearch(NodeSearch):
    def __init__(self, gang: Gang, groups: Groups, victims: Victims, steps: Steps) -> None:
        super().__init__(gang, groups, Symmetry(gang, groups, victims), steps)
        self._victims = victims
        self._clearing = Clearing(gang.placer, victims)
        self._costs = {group: NodeCosts(gang.placer, group, victims, self._clearing) for group in groups.all}
        self._cost, self._best = FREE, IMPOSSIBLE
        self._evictions_only_help = self._stops_at_dead_end = groups.evictions_only_help
        self._stuck = self._is_done = False
        # If set, the only layout to try.
        self._guide: Layout | None = None
        self._best_victims: list[Victim] = []

    def solve(self) -> bool:
        """Places the gang and chooses its victims, if it can. Raises OutOfSteps if it cannot tell."""
        if not all(costs.could_ever_fit for costs in self._costs.values()):
            return False
        try:
            self._search()
        except OutOfSteps:
            if self.layout is None:
                raise
        if self.layout is None:
            return False
        for victim in self._best_victims:
            if victim not in self._victims.chosen:
                self._victims.add(victim)
        return self._gang.layout == self.layout or self._gang.follow(self.layout)

    def _search(self) -> None:
        self.run()
        if self._stuck:
            # The first guesses led nowhere. Before trying all the others, see whether the gang would fit with every
            # victim gone. If so, those nodes are likely to work with fewer victims too.
            self._stops_at_dead_end = False
            if (guide := self._layout_without_victims()) is None:
                return
            self._run_guided(guide)
            if not self._is_done:
                self.run()

    def _run_guided(self, guide: Layout) -> None:
        self._guide = guide
        try:
            self.run()
        finally:
            self._guide = None

    def _layout_without_victims(self) -> Layout | None:
        for costs in self._costs.values():
            costs.ordered()
        with (
            self._placer.cluster.without(id for each in self._victims.seen for id in each.occupants),
            self._gang as gang,
        ):
            return dict(gang.layout) if fit(gang, self._steps, self._groups) else None

    def _next_groups(self, waiting: list[Group]) -> list[Group]:
        if self._guide:
            position = next(each for each in self._guide if each not in self._gang.layout)
            group = next(each for each in waiting if each.waiting[-1] == position or position in each.waiting)
            if group.waiting[-1] != position:
                # Ranks may have been put in order since the guide's pods were placed.
                self._trail.append(partial(group.waiting.__setitem__, slice(None), group.waiting[:]))
                group.waiting.remove(position)
                group.waiting.append(position)
            return [group]
        return self._groups.to_try(waiting)

    def _nodes(self, group: Group) -> Iterator[str]:
        groups, costs = self._groups, self._costs[group]
        if self._guide:
            yield self._guide[group.waiting[-1]]
        elif follower := groups.follower(group):
            by_domain, nodes = self._costs[follower].by_domain(groups), self._free_nodes(group) + costs.ordered()
            if groups.ties_down(group, follower):
                nodes = [node for node in nodes if groups.domain(follower, node) in by_domain]
            yield from sorted(nodes, key=lambda node: by_domain.get(groups.domain(follower, node), IMPOSSIBLE))
        else:
            yield from self._placer.best_nodes(group.shape, every_node=True)[:1]
            yield from filter(None, [costs.cheapest()])
            most = None if self.layout is None else _IMPROVING_NODES
            nodes = self._free_nodes(group)[:most] + costs.ordered(most)
            self._steps.spend(len(nodes) / NODES_PER_STEP)
            yield from nodes

    def _try(self, group: Group, node: str, spared: frozenset[Hashable] = frozenset()) -> Call:
        """Tries each way to clear the node for the group's next pod.

        Each victim in turn is first evicted and then spared. `spared` has the `_look` of those that must stay.
        """
        if self._placer.fits(group.shape, node):
            yield super()._try(group, node)
            return
        depth, obstacles = len(self._trail), self._clearing.obstacles(group.shape, node)
        while obstacles:
            self._steps.spend()
            if spared:
                obstacles = [self._without(each, spared) for each in obstacles]
            if (forced := unavoidable(obstacles)) is None or not self._could_improve(obstacles):
                return
            if not (victims := forced or (self._clearing.cheapest(obstacles) or [])[:1]):
                return
            if self._victims.cost_of(victims, self._cost) < self._best and all(map(self._evict, victims)):
                yield self._try(group, node, spared)
            self._undo(depth)
            if forced:
                return
            spared |= {self._look(victims[0])}

    def _could_improve(self, obstacles: list[Obstacle]) -> bool:
        if self.layout is None:
            return True
        violations, rank, work = self._cost
        rank = max(rank, *(min(victim.rank for victim in each.shares) for each in obstacles))
        work += max(
            amount * min(victim.work / share for victim, share in shares.items()) for amount, shares, _ in obstacles
        )
        return Cost(violations, rank, work * (1 + _NEGLIGIBLE)) < self._best

    def _finish(self) -> Call:
        """All the pods have nodes. Tries ways to free the quota that is still short."""
        victims, quota, depth = self._victims, self._victims.quota, len(self._trail)
        before = len(quota.victims)
        self._trail.append(partial(quota.truncate, before))
        for count, _ in enumerate(quota.completions(self._steps), 1):
            more = list(filter(None, map(victims.named, islice(quota.victims, before, None))))
            if victims.cost_of(more, self._cost) < self._best:
                yield self._consider(more)
            if self.layout is not None and count >= _IMPROVING_WAYS:
                break
        self._undo(depth)

    def _consider(self, for_quota: list[Victim]) -> Call:
        gang, layout, depth = self._gang, dict(self._gang.layout), len(self._trail)
        for victim in for_quota:
            self._choose(victim, self._victims.restore)
        holds = True
        if not self._evictions_only_help:
            self._take_all_back()
            with gang:
                holds = gang.follow(layout)
        if holds:
            if self.layout is None:
                self._steps = Steps(_IMPROVING_STEPS)
            self.layout, self._best_victims, self._best = layout, list(self._victims.chosen), self._cost
            # The steps that are left could change only a small part of a large solution. It is left in place.
            if self._best == FREE or len(self._best_victims) > _IMPROVING_STEPS:
                self._trail.clear()
                self._is_done = True
                raise Stop
        else:
            # A later eviction has broken an earlier pod's affinity or spread, so begin again with these victims gone.
            # The states that follow may have been visited, but in an order that no longer holds, so they are marked.
            mark = "again", self._symmetry.state
            self._symmetry.change((), mark, 1)
            self._trail.append(partial(self._symmetry.change, (), mark, -1))
            yield self._extend()
        self._undo(depth)

    def _at_dead_end(self) -> None:
        if self._stops_at_dead_end and self.layout is None and self._gang.layout:
            self._stuck = True
            raise Stop

    def _evict(self, victim: Victim) -> bool:
        if allowed := not victim.charged or self._victims.quota.try_add(victim.charged):
            self._choose(victim, self._victims.discard)
        return allowed

    def _choose(self, victim: Victim, put_back: Callable[[Victim], None]) -> None:
        """Takes a victim off its nodes. Its quota has been taken out already."""
        nodes, look, cost = victim.nodes, self._symmetry.of_victim(victim), self._cost

        def undo() -> None:
            self._change(nodes, look, -1)
            put_back(victim)
            self._cost = cost

        self._cost = self._victims.cost_of([victim], cost)
        self._change(nodes, look, 1)
        self._victims.lift(victim)
        self._trail.append(undo)

    def _change(self, nodes: list[str], what: Hashable, sign: int) -> None:
        super()._change(nodes, what, sign)
        self._clearing.forget()
        for costs in self._costs.values():
            costs.touch(nodes)

    def _look(self, victim: Victim) -> Hashable:
        return *victim.nodes, self._symmetry.of_victim(victim)

    def _without(self, obstacle: Obstacle, spared: frozenset[Hashable]) -> Obstacle:
        return obstacle._replace(
            shares={v: share for v, share in obstacle.shares.items() if self._look(v) not in spared}
        )
