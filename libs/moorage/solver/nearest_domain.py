"""Says why no topology domain can take some pods: which one comes nearest, how much it lacks, and what is in it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from moorage.model.quantity import format_amount
from moorage.placement.diagnosis import Diagnosis
from moorage.placement.index.domains import Path, is_tenant
from moorage.placement.index.resources import request_of
from moorage.solver.domain_plans import Planner
from moorage.solver.domain_search import follow_plans, in_planning_order
from moorage.solver.gang import Gang
from moorage.solver.groups import Groups
from moorage.solver.ties import Team
from moorage.state.occupancy import workload_of_slot
from moorage.state.waiting_reasons import name_of

# A message lists no more workloads and queues than this.
_MOST_NAMED = 4


def why_no_domain(gang: Gang) -> str:
    """For a gang that has no pod placed, and does not fit. Empty if its ties are not the reason."""
    if not (gang.ties and gang.ties.is_strict):
        return ""
    groups = Groups(gang)
    planner = Planner(gang, gang.ties, groups)
    teams = in_planning_order(gang, planner)
    # A pod that no node would take is explained better by its filters alone.
    if any(gang.placer.program(shape).rejection for shape in gang.shapes):
        return ""
    for team in teams:
        if message := _Shortage(gang, planner, team).message():
            return message
    with gang:
        plans = {team: plan for team in teams[:1] if (plan := planner.plan(team))}
        position = follow_plans(gang, planner, groups, teams, plans)
        if position is None or not (failed := gang.ties.team_of[position]):
            return ""
        if message := _Shortage(gang, planner, failed).message():
            return f"beside its other pods, {message}"
        within = next((gang.ties.chosen.get(cell, ()) for cell in gang.ties.cells[position]), ())
        where = f"the nearest, {_label(failed, within)}, has" if within else "there are nodes with"
        return (
            f"Topology {failed.topology.name} has no place for its pods that meets their affinity, spread and volumes: "
            f"{where} the resources, but only {len(gang.layout)} of {len(gang.pods)} pods fit as they were tried"
        )


class _Shortage:
    def __init__(self, gang: Gang, planner: Planner, team: Team) -> None:
        self._gang = gang
        self._cluster = gang.placer.cluster
        self._planner = planner
        self._team = team
        self._tree = planner.trees[team]

    def message(self) -> str:
        """Empty unless the counts alone show that some of the team's waiting pods have no room."""
        waiting = self._planner.waiting(self._team)
        return next(filter(None, map(self._of_part, self._planner.parts(waiting))), "") if waiting else ""

    def _of_part(self, part: Sequence[int]) -> str:
        team, tree, knapsack = self._team, self._tree, self._planner.knapsack(self._team, part)
        if knapsack.holders():
            return ""
        pods, within, shape = knapsack.packing.pods, knapsack.packing.within, self._gang.pods[part[-1]].flavored
        depth = max(knapsack.packing.depth, len(within))
        paths = [path for path in (tree.paths if depth == tree.depth else tree.domains) if len(path) == depth]
        if not (tree.rows and (paths := [path for path in paths if path[: len(within)] == within])):
            return f"no node has all the labels of Topology {team.topology.name}: {', '.join(team.topology.levels)}"
        empty = self._planner.knapsack(team, part, empty=True)
        nearest = max(paths, key=lambda path: (knapsack.most_pods(path), empty.most_pods(path)))
        asked, room = self._asked(part, pods), knapsack.most_pods(nearest)
        if within:
            message = f"{asked} must stay in {_label(team, within)}, which has"
        elif depth:
            message = (
                f"no {team.topology.levels[depth - 1]} has room for {asked}: the nearest, {'/'.join(nearest)}, has"
            )
        else:
            message = f"Topology {team.topology.name} has no room for {asked}: it has"
        if room < 0:
            message += " no room for the leader"
        else:
            message += f" room for {room} and lacks {self._lacking(part[-1], nearest, pods - room)}"
        if held := self._held(nearest):
            message += f"; it holds {held}"
        if not empty.holders():
            most = max(0, *map(empty.most_pods, paths))
            message += f". Even empty, {'none' if depth and not within else 'it'} has room for "
            message += f"more than {most}" if depth and not within else f"only {most}"
        if not self._gang.placer.best_nodes(shape, every_node=True):
            diagnosis = Diagnosis(self._gang.placer, shape)
            message += f". {diagnosis.message}{diagnosis.example}"
        return message

    def _asked(self, part: Sequence[int], pods: int) -> str:
        team = self._team
        asked = _pods(pods) + (f" of pod set {team.pod_set_name}" if len(self._gang.grants) > 1 else "")
        if part[0] == team.leader:
            return f"a leader and {asked}" if pods else "a leader"
        slices = " and ".join(f"{each.size} to a {each.topology}" for each in team.topology.request.slices)
        return f"{asked} in slices of {slices}" if slices else asked

    def _lacking(self, position: int, path: Path, pods: int) -> str:
        """With what so many pods ask of the resource that leaves room for the fewest."""
        shape, resources, tree = self._gang.pods[position].flavored, self._cluster.resources, self._tree
        program = self._gang.placer.program(shape)
        filters = program.filters
        asked = {name: amount for each in filters if (amount := request_of(shape, name := each.reason.resource))}

        def room(name: str) -> float:
            return sum(resources.free(name, tree.rows[offset]) // asked[name] for offset in tree.span(path))

        scarcest = min(asked, key=room, default="pods")
        if program.demand:
            rooms, most = program.demand.need.filter.rooms, len(self._gang.pods)
            if sum(rooms.at(tree.rows[offset], most) for offset in tree.span(path)) <= (
                room(scarcest) if asked else most
            ):
                return f"devices for {pods} more"
        worth = "" if scarcest == "pods" else f" ({format_amount(scarcest, asked[scarcest] * pods)} {scarcest})"
        return f"room for {pods} more{worth}"

    def _held(self, path: Path) -> str:
        """Work of the gang's own namespace is named. That of others is given by queue and count only."""
        counts = Counter(owner for offset in self._tree.span(path) for owner in self._owners(offset))
        listed = [f"{_pods(count)} {owner}" for owner, count in sorted(counts.items(), key=lambda e: (-e[1], e[0]))]
        return ", ".join(listed[:_MOST_NAMED]) + (", and others" if len(listed) > _MOST_NAMED else "")

    def _owners(self, offset: int) -> Iterator[str]:
        state, own = self._cluster.state, self._gang.workload
        for id, shape in self._cluster.node_occupants.members(self._tree.paths[offset][-1]).items():
            workload = state.workload_ids.get(id) or workload_of_slot(id)
            if not is_tenant(shape) or id in self._gang.occupants or (workload and workload == own.admitted):
                continue
            if (admission := state.admissions.get(workload)) is None:
                yield "in no queue"
            elif admission.namespace == own.shape.namespace:
                yield f"of {name_of(state, workload)}"
            else:
                yield f"of ClusterQueue {admission.cluster_queue}"


def _label(team: Team, path: Path) -> str:
    return f"{team.topology.levels[len(path) - 1]} {'/'.join(path)}"


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"
