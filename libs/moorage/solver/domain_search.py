"""Finds nodes for a gang in the room that is free, in the fewest topology domains if it has a topology.

Each team is planned in turn and put where its plan says. That is nearly always the end of it, since a plan that holds
is the best there is. If teams want the same nodes, or a plan breaks a filter that counts cannot see, a depth-first
search takes over. It tries each pod's planned node first, and plans again to see where a branch can lead.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice, permutations

from moorage.placement.index.domains import Path
from moorage.quota.steps import OutOfSteps, Steps
from moorage.solver import node_search
from moorage.solver.domain_plans import Planner, Span, TeamPlan
from moorage.solver.fewest_domains import in_rank_order
from moorage.solver.gang import Gang, Layout, size_of
from moorage.solver.groups import Group, Groups
from moorage.solver.node_search import NODES_PER_STEP, Call, NodeSearch, Stop
from moorage.solver.symmetry import Symmetry
from moorage.solver.ties import Team

# The teams are planned in up to this many orders before any search.
_ORDERS = 6
# The search for a better layout than the first gets the more steps if the gang has few pods, since it can then finish.
_FEW_PODS, _STEPS_FOR_FEW, _STEPS_FOR_MANY = 12, 3000, 100
# Planning this many pods takes about as long as one step.
_PODS_PER_STEP = 32


def fit(gang: Gang, steps: Steps, groups: Groups | None = None) -> bool:
    """Places all the gang's pods, or none. Raises OutOfSteps if it cannot tell whether they fit."""
    if not gang.ties:
        return node_search.fit(gang, steps, groups)
    groups = groups or Groups(gang)
    planner = Planner(gang, gang.ties, groups)
    if (plans := plans_of(planner)) is None:
        return False
    teams = in_planning_order(gang, planner)
    if follow_plans(gang, planner, groups, teams, plans) is None and len(teams) == 1 and plans[teams[0]].is_best:
        return True
    return _fit_with_choices(gang, planner, groups, plans, steps)


def could_fit(gang: Gang, groups: Groups) -> bool:
    """False if the gang, which has no pod placed, certainly does not fit. True says nothing."""
    if not groups.have_room(thorough=True):
        return False
    if not (gang.ties and gang.ties.is_strict):
        return True
    planner = Planner(gang, gang.ties, groups)
    return all(planner.knapsack(team, team.positions).holders() for team in gang.ties.teams)


def plans_of(planner: Planner) -> dict[Team, TeamPlan] | None:
    """A plan for each team that has pods waiting, as if it were the only one."""
    plans = {}
    for team in filter(planner.waiting, planner.ties.teams):
        if (plan := planner.plan(team)) is None:
            return None
        plans[team] = plan
    return plans


def in_planning_order(gang: Gang, planner: Planner) -> list[Team]:
    """Teams that may follow others come last. Otherwise the strict go first, and then the largest."""

    def key(team: Team) -> tuple[bool, bool, int]:
        last = team.positions[-1]
        size = size_of(gang.pods[last].shape) * len(team.positions)
        return bool(planner.group_of[last].leaders), not team.topology.request.is_strict, -size

    return sorted(planner.ties.teams, key=key)


def follow_plans(
    gang: Gang, planner: Planner, groups: Groups, teams: Sequence[Team], plans: dict[Team, TeamPlan]
) -> int | None:
    """Places the teams in turn, and then any other pods. Returns the position of the first that could not be placed.

    `plans` were made with no pod placed, so only the first team's is still good.
    """
    order, waiting = gang.order, [group.waiting for group in groups.all]
    try:
        for team in teams:
            plan = planner.plan(team) if gang.layout else plans.get(team)
            layout = {each: plan.layout[each] for each in order if each in plan.layout} if plan else {}
            if not (layout and gang.follow(layout)):
                return next(each for each in order if each not in gang.layout and planner.ties.team_of[each] is team)
            for group in groups.all:
                group.waiting = [each for each in group.waiting if each not in layout]
        return None if gang.place() is None else next(each for each in order if each not in gang.layout)
    finally:
        for group, positions in zip(groups.all, waiting, strict=True):
            group.waiting = positions


def _fit_with_choices(gang: Gang, planner: Planner, groups: Groups, plans: dict[Team, TeamPlan], steps: Steps) -> bool:
    """The gang comes as `follow_plans` left it."""
    found = [dict(gang.layout)] if len(gang.layout) == len(gang.pods) else []
    gang.clear()
    bound = planner.bound(plans)
    for teams in islice(permutations(in_planning_order(gang, planner)), 1, _ORDERS):
        if found and planner.span(found[-1]) <= bound:
            break
        with gang:
            if follow_plans(gang, planner, groups, teams, plans) is None:
                found.append(dict(gang.layout))
    layout = min(found, key=planner.span, default=None)
    if layout is None or planner.span(layout) > bound:
        # Without its ties, far more nodes are alike, so a gang that fits nowhere is found out much sooner.
        if (anywhere := layout or _layout_without_ties(gang, steps)) is None:
            return False
        try:
            layout = DomainSearch(gang, groups, planner, steps, bound).best(layout)
        except OutOfSteps:
            if planner.ties.is_strict:
                raise
            # A preference is never a reason to wait.
            layout = _with_ranks_in_order(planner, anywhere)
    return layout is not None and gang.follow(layout)


def _layout_without_ties(gang: Gang, steps: Steps) -> Layout | None:
    ties, gang.ties = gang.ties, None
    try:
        with gang:
            return dict(gang.layout) if node_search.fit(gang, steps) else None
    finally:
        gang.ties, gang.spares = ties, ()


class DomainSearch(NodeSearch):
    def __init__(self, gang: Gang, groups: Groups, planner: Planner, steps: Steps, bound: Span) -> None:
        super().__init__(gang, groups, Symmetry(gang, groups), steps)
        self._planner = planner
        self._ties = planner.ties
        self._bound = bound
        self._best: Span | None = None
        # The node of each pod in the latest plans.
        self._hints: Layout = {}
        # The first run is a *dive*, which plans only when it must, and ends at its first layout or dead end.
        self._is_diving = True
        # The teams whose plans have been no use in the dive, even when they were new.
        self._misled: set[Team] = set()

    def best(self, known: Layout | None) -> Layout | None:
        """Raises OutOfSteps if it has found no layout by then."""
        if known is None:
            self.run()
        else:
            self._keep(known)
        self._is_diving = False
        if self._best is None or self._best > self._bound:
            try:
                self.run()
            except OutOfSteps:
                if self.layout is None:
                    raise
        return self.layout and _with_ranks_in_order(self._planner, self.layout)

    def _keep(self, layout: Layout) -> None:
        if self.layout is None:
            self._steps = Steps(_STEPS_FOR_FEW if len(layout) <= _FEW_PODS else _STEPS_FOR_MANY)
        span = self._planner.span(layout)
        if self._best is None or span < self._best:
            self.layout, self._best = layout, span

    def _finish(self) -> Call:
        self._keep(dict(self._gang.layout))
        if self._is_diving or (self._best and self._best <= self._bound):
            raise Stop
        yield from ()

    def _at_dead_end(self) -> None:
        if self._is_diving:
            raise Stop

    def _next_groups(self, waiting: list[Group]) -> list[Group]:
        groups = super()._next_groups(waiting)
        if self._is_diving or not groups:
            return groups
        for team in filter(self._planner.waiting, self._ties.teams):
            self._spend_on_a_plan(team)
        if (plans := plans_of(self._planner)) is None or (self._best and self._planner.bound(plans) >= self._best):
            return []
        self._hints = {position: node for plan in plans.values() for position, node in plan.layout.items()}
        return groups

    def _nodes(self, group: Group) -> Iterator[str]:
        position = group.waiting[-1]
        if not (team := self._ties.team_of[position]):
            yield from super()._nodes(group)
            return
        if self._is_diving and not self._suits(group):
            if team not in self._misled or self._ties.open_cells(position):
                self._spend_on_a_plan(team)
                if (plan := self._planner.plan(team)) is None:
                    return
                self._hints |= plan.layout
            self._misled |= set() if self._suits(group) else {team}
        hint = [self._hints[position]] if self._suits(group) else []
        if follower := self._groups.follower(group):
            yield from self._for_follower(group, follower, [*hint, *self._nearest_first(group, team)])
        else:
            yield from hint
            yield from self._nearest_first(group, team)

    def _suits(self, group: Group) -> bool:
        node = self._hints.get(position := group.waiting[-1], "")
        return self._placer.fits(group.shape, node) and self._ties.allows(position, node)

    def _nearest_first(self, group: Group, team: Team) -> Iterator[str]:
        """The nodes that the pod fits, from those that its team is on to the furthest. Some come more than once."""
        tree, within = self._planner.trees[team], self._ties.within(group.waiting[-1])
        if (program := self._placer.program(group.shape)).rejection:
            return
        room = tree.by_offset(self._placer.sweep.copies(program.filters, len(group.waiting))[0])
        theirs = {within, *(each for each in self._ties.paths_of(team, self._gang.layout) if _is_in(each, within))}
        for depth in range(tree.depth, len(within) - 1, -1):
            offsets = [each for path in theirs if len(path) == depth for each in tree.span(path) if room[each]]
            self._steps.spend(len(offsets) / NODES_PER_STEP)
            yield from (tree.paths[each][-1] for each in sorted(sorted(offsets), key=room.__getitem__, reverse=True))

    def _likeness(self, node: str) -> Hashable:
        cluster = self._placer.cluster
        return super()._likeness(node), not cluster.domains.tenants[cluster.table.rows[node]]

    def _spend_on_a_plan(self, team: Team) -> None:
        self._steps.spend(len(self._planner.trees[team].rows) / NODES_PER_STEP + len(team.workers) / _PODS_PER_STEP)


def _is_in(path: Path, domain: Path) -> bool:
    return path[: len(domain)] == domain


def _with_ranks_in_order(planner: Planner, layout: Layout) -> Layout:
    """Swaps alike pods so that neighbours in rank are neighbours in the tree. Nodes are filled in the same order."""
    ties, swapped = planner.ties, dict[int, int]()
    for team in ties.teams:
        if team.anchors or len({planner.group_of[each].shape.key for each in team.workers}) != 1:
            continue
        paths = {each: ties.path(team, layout[each]) or () for each in team.positions}
        first = None if team.leader is None else paths.pop(team.leader)
        is_short = any(len(team.workers) % size for _, size in team.layers)
        ranked = in_rank_order(paths.values(), first, paths[team.workers[-1]] if is_short else None)
        on_node: dict[Path, list[int]] = {}
        for position, path in zip(reversed(team.workers), reversed(ranked), strict=True):
            on_node.setdefault(path, []).append(position)
        swapped |= {position: on_node[paths[position]].pop() for position in layout if position in paths}
    return {swapped.get(position, position): node for position, node in layout.items()}
