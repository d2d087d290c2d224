"""The pods of one plan, put on nodes in memory one at a time."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple, Self

from moorage.events.admissions import Grant
from moorage.events.shape import Shape
from moorage.events.work import Plan
from moorage.model.devices import MAX_DEVICES
from moorage.model.requests import is_extended
from moorage.placement.placer import Placer
from moorage.quota.grants import flavored, grants
from moorage.solver.solution import Solution
from moorage.solver.ties import PodRank, Ties
from moorage.state.occupancy import Occupant
from moorage.state.pending_workload import PendingWorkload

# The node of each pod, by the pod's position in `Gang.pods`. It is in the order in which the pods were placed, since a
# pod with affinity or spread constraints passes its filters only before or after certain others.
Layout = dict[int, str]


class GangPod(NamedTuple):
    pod_set: int
    shape: Shape
    # With its flavors applied. This is the shape that the filters see.
    flavored: Shape


class Gang:
    """The end of a `with` takes all its pods off their nodes again."""

    def __init__(self, placer: Placer, workload: PendingWorkload, plan: Plan, granted: tuple[Grant, ...] = ()) -> None:
        """A workload that is admitted already gives the grants that it has, one for each pod set."""
        state = placer.cluster.state
        self.placer = placer
        self.workload = workload
        self.plan = plan
        self.grants = granted or grants(state, workload, plan)
        self.pods = self._pods()
        # None unless some of its pods have a topology.
        has_topology = any(grant.topology for grant in self.grants)
        ties = Ties(state.nodes, self.grants, self._pod_ranks()) if has_topology else None
        self.ties = ties if ties and ties.teams else None
        self.layout: Layout = {}
        # The placed pods, by the ids under which the Cluster assumes them.
        self.occupants: dict[str, Occupant] = {}
        # By the id of a pod that took devices from earlier ones, those pods as they were.
        self._before_trade: dict[str, dict[str, Occupant]] = {}
        # The other nodes that `place` could have given the last pod.
        self.spares: tuple[str, ...] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.clear()

    @property
    def shapes(self) -> list[Shape]:
        """The distinct shapes of its pods, with their flavors applied."""
        return list({pod.flavored.key: pod.flavored for pod in self.pods}.values())

    @property
    def order(self) -> Sequence[int]:
        """The best guess at an order to place the pods in.

        Pods with affinity come last, since they may follow the others. Otherwise the largest go first, while they have
        the most nodes to choose from.
        """
        if len(self.grants) == 1:
            return range(len(self.pods))
        shapes = [pod_set.shape for pod_set in self.workload.pod_sets]
        keys = [(any(term.kind == "affinity" for term in each.peer_terms), -size_of(each)) for each in shapes]
        return sorted(range(len(self.pods)), key=lambda position: keys[self.pods[position].pod_set])

    @property
    def can_provision(self) -> bool:
        """Whether the plan may be admitted without nodes, for an autoscaler to provide them.

        A plan with victims may not, because nobody should be evicted for nodes that may never come.
        """
        flavors = self.placer.cluster.state.flavors
        autoscaled = [name for name in self.plan.flavors if (flavor := flavors.get(name)) and flavor.spec.autoscaled]
        if not autoscaled or self.plan.victims or any(name in self.workload.timed_out for name in autoscaled):
            return False
        return not any(self.placer.program(shape).rejection for shape in self.shapes)

    def put(self, position: int, node: str) -> None:
        id, occupant = self._id(position), self.placer.occupant(self.pods[position].shape, node)
        self.layout[position], self.occupants[id] = node, occupant
        cluster = self.placer.cluster
        cluster.assume(id, occupant)
        if cluster.has_devices and cluster.wants_devices(occupant.shape):
            self._loosen(id)
        if self.ties:
            self.ties.put(position, node)

    def pop(self) -> None:
        """Takes back the last `put`."""
        _, node = self.layout.popitem()
        if self.ties:
            self.ties.pop(node)
        cluster, (id, _) = self.placer.cluster, self.occupants.popitem()
        cluster.forget(id)
        if cluster.has_devices:
            cluster.devices.gang.discard(id)
            if before := self._before_trade.pop(id, None):
                # The devices that they got instead may be those of a victim who is about to be put back.
                self._replace(before)
                cluster.devices.gang.add(before)

    def clear(self) -> None:
        while self.layout:
            self.pop()

    def place(self) -> Shape | None:
        """Gives each waiting pod its best node, with no going back. Returns the shape of the first that fits nowhere.

        It takes no notice of topology.
        """
        for position in (each for each in self.order if each not in self.layout):
            shape, is_last = self.pods[position].flavored, len(self.layout) + 1 == len(self.pods)
            find = self.placer.best_nodes_with_spares if is_last else self.placer.best_nodes
            if not (best := find(shape, every_node=len(self.pods) > 1)):
                return shape
            self.put(position, best[0])
            if is_last and not self.ties:
                self.spares = tuple(best[1:])
        return None

    def follow(
        self, layout: Layout, spares: Sequence[str] = (), fits: Callable[[Shape, str], bool] | None = None
    ) -> bool:
        """Puts each pod on its node in `layout`, or else on a spare. Stops at the first pod that fits on none.

        A gang with a topology takes no spare, which could be in any domain.
        """
        fits, ties = fits or self.placer.fits, self.ties
        for position, planned in layout.items():
            shape = self.pods[position].flavored
            if ties:
                node = planned if fits(shape, planned) and ties.allows(position, planned) else ""
            else:
                node = next((each for each in chain([planned], spares) if fits(shape, each)), "")
            if not node:
                return False
            self.put(position, node)
        return True

    def layout_of(self, nodes: Sequence[str], order: Sequence[int]) -> Layout | None:
        """Reads the fields of a Proposal. None if they do not suit the gang, as a work topic may carry anything."""
        positions = range(len(self.pods))
        if len(nodes) != len(positions) or (order and sorted(order) != list(positions)):
            return None
        return {position: nodes[position] for position in order or positions}

    def solution(self) -> Solution:
        """The plan with the nodes that the pods have now."""
        positions = sorted(self.layout)
        order = () if list(self.layout) == positions else tuple(self.layout)
        nodes = tuple(map(self.layout.__getitem__, positions))
        return Solution(nodes, dict(self.occupants), self.plan, order=order, spares=self.spares)

    def hand_over(self) -> dict[str, Occupant]:
        """Leaves the pods assumed on their nodes. The caller must make the Cluster forget them."""
        occupants, self.occupants, self.layout = self.occupants, {}, {}
        for id in occupants if self.placer.cluster.has_devices else ():
            self.placer.cluster.devices.gang.discard(id)
            self._before_trade.pop(id, None)
        return occupants

    def occupants_in(self, pod_set: int) -> list[Occupant]:
        positions = (each for each in sorted(self.layout) if self.pods[each].pod_set == pod_set)
        return [self.occupants[self._id(each)] for each in positions]

    def _loosen(self, id: str) -> None:
        """Lets later pods take this one's devices. If it has none, it takes earlier pods', which then get others."""
        cluster, occupant = self.placer.cluster, self.occupants[id]
        if self.placer.program(occupant.shape).demand or occupant.devices:
            moved = {} if occupant.devices else cluster.devices.gang.traded_for(id)
            if moved:
                self._before_trade[id] = {each: self.occupants[each] for each in moved if each != id}
                self._replace(moved)
            if occupant.devices or moved:
                cluster.devices.gang.add(moved or [id])

    def _replace(self, occupants: dict[str, Occupant]) -> None:
        self.occupants |= occupants
        for id, occupant in occupants.items():
            self.placer.cluster.assume(id, occupant)

    def _pods(self) -> list[GangPod]:
        state, pods = self.placer.cluster.state, list[GangPod]()
        for index, (pod_set, grant) in enumerate(zip(self.workload.pod_sets, self.grants, strict=True)):
            if pod_set.pods:
                shapes = (state.pods[uid].shape for uid in pod_set.pods)
                pods += [GangPod(index, shape, flavored(shape, grant)) for shape in shapes]
            else:
                pods += [GangPod(index, pod_set.shape, flavored(pod_set.shape, grant))] * grant.count
        return pods

    def _pod_ranks(self) -> list[PodRank]:
        by_pod_set = groupby(pod.pod_set for pod in self.pods)
        return [PodRank(index, rank) for index, pods in by_pod_set for rank, _ in enumerate(pods)]

    def _id(self, position: int) -> str:
        return f"{self.workload.id}#{position}"


def size_of(shape: Shape) -> int:
    """One number for how large a pod is. Accelerators outweigh any amount of CPU, and CPU any amount of memory."""
    size = _size(*shape.requests.items())
    if shape.resource_claims:
        requests = (each for use in shape.resource_claims if use.wanted for each in use.wanted.requests)
        size += sum(min(options[0].count or 1, MAX_DEVICES) for options in requests) << 128
    return size


@lru_cache(maxsize=1024)
def _size(*requests: tuple[str, int]) -> int:
    shifts = {"cpu": 64, "memory": 0} | {resource: 128 for resource, _ in requests if is_extended(resource)}
    return sum(amount << shifts[resource] for resource, amount in requests if resource in shifts)
