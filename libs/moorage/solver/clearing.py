"""Who is in the way of one pod on one node, and the cheapest of them to evict.

Each filter that refuses the node becomes an *obstacle*: an amount that must be freed, and how much of it each victim
would free. That is the same for a GPU, for a host port, and for anti-affinity with a pod elsewhere in the zone.
"""

from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from moorage.events.shape import Shape
from moorage.placement.index.resources import request_of
from moorage.placement.kernel import kernel
from moorage.placement.placer import Placer
from moorage.solver.victims import Victim, Victims

if TYPE_CHECKING:
    from moorage.placement.devices.needs import Need


class Obstacle(NamedTuple):
    amount: float
    shares: dict[Victim, float]
    # Where amounts cannot say who is enough, as for shares of devices, this says whether the obstacle has gone.
    is_gone: Callable[[], bool] | None = None


class Clearing:
    def __init__(self, placer: Placer, victims: Victims) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._victims = victims
        # All the nodes of a domain have the same pods to blame, and finding those is slow.
        self._blamed: dict[Hashable, dict[Victim, float]] = {}

    def forget(self) -> None:
        """Call this whenever a pod is placed or a victim is chosen, or either is undone."""
        self._blamed.clear()

    def obstacles(
        self, shape: Shape, node: str, ignoring: tuple[type, ...] = (), pods: int = 1
    ) -> list[Obstacle] | None:
        """None if no eviction can make so many `pods` fit. Filters of the types in `ignoring` are left out."""
        program, row = self._placer.program(shape), self._cluster.table.rows[node]
        if program.rejection:
            return None
        found, present = [], self.present(node)
        for index, each in enumerate(program.filters):
            if resource := each.reason.resource:
                if (lacking := pods * request_of(shape, resource) - self._cluster.resources.free(resource, row)) > 0:
                    found.append(Obstacle(lacking, _shares(present, resource)))
            elif isinstance(each, kernel.NoDevices):
                assert program.demand
                found += self._of_devices(program.demand.need, row, pods)
            elif not isinstance(each, ignoring) and not self._placer.sweep.accepts([each], row):
                if each.reason.hopeless:
                    return None
                found.append(self._of_peers(each, row, (shape.key, index)) or Obstacle(1, _shares(present, "pods")))
        return found

    def room(self, shape: Shape, node: str, *, cleared: bool) -> int:
        """How many such pods the node has the resources for, now or with every victim on it gone."""
        row, present = self._cluster.table.rows[node], self.present(node) if cleared else []
        resources = filter(None, (each.reason.resource for each in self._placer.program(shape).filters))
        free = {
            each: self._cluster.resources.free(each, row) + sum(_shares(present, each).values()) for each in resources
        }
        room = max(0, min((int(free[each] // request_of(shape, each)) for each in free), default=2**31 - 1))
        demand = None if cleared else self._placer.program(shape).demand
        return demand.need.filter.rooms.at(row, min(room, 2**31 - 1)) if demand else room

    def cheapest(self, obstacles: list[Obstacle]) -> list[Victim] | None:
        """Victims that remove the obstacles, at the lowest rank possible and with little work. None if none can."""
        chosen = unavoidable(obstacles)
        if chosen is None:
            return None
        # Fast path. A pod that needs the whole node leaves no choice.
        if all(map(set(chosen).issuperset, (each.shares for each in obstacles))):
            return chosen
        for obstacle in obstacles:
            if obstacle.is_gone and (chosen := self._by_trial(obstacle.is_gone, obstacle.shares, chosen)) is None:
                return None
        left = [each for each in _after(obstacles, chosen) if each.amount > 0]
        if not left:
            return chosen
        harm = {victim: self._victims.cost_of([victim])[:2] for each in left for victim in each.shares}
        ceiling = max(_harm_needed(each, harm.__getitem__) for each in left)
        pool = sorted((each for each in harm if harm[each] <= ceiling), key=lambda each: (harm[each], each.tie))
        picked: list[Victim] = []
        while left:
            gains = {victim: gain for victim in pool if (gain := _gain(victim, left))}
            picked.append(min(gains, key=lambda victim: victim.work / gains[victim]))
            left = [each for each in _after(left, picked[-1:]) if each.amount > 0]
        # A later pick may have made an earlier one needless.
        for victim in picked[:-1]:
            others = [each for each in picked if each is not victim]
            if all(each.amount <= 0 for each in _after(obstacles, chosen + others)):
                picked = others
        return chosen + picked

    def present(self, node: str) -> list[tuple[Victim, Shape]]:
        occupants = self._cluster.node_occupants.members(node).items()
        return [(victim, shape) for id, shape in occupants if (victim := self._victims.of(id))]

    def _of_devices(self, need: "Need", row: int, pods: int) -> list[Obstacle]:
        from moorage.solver.device_clearing import holders, is_countable, lacks

        def is_gone() -> bool:
            return need.filter.rooms.at(row, pods) == pods

        # A device that several nodes reach may be held on another, and the search must get to know of that victim.
        if need.is_local and is_gone():
            return []
        cluster, victim_of = self._cluster, self._victims.of
        in_the_way = holders(cluster, need, row, victim_of)
        if is_gone():
            return []
        found = [Obstacle(*each) for each in lacks(cluster, need, row, victim_of)]
        if found and pods == 1 and is_countable(cluster, need, row):
            return found
        return [*found, Obstacle(1, dict.fromkeys(in_the_way, 1), is_gone)]

    def _by_trial(
        self, is_gone: Callable[[], bool], holders: Iterable[Victim], chosen: list[Victim]
    ) -> list[Victim] | None:
        """Adds to the `chosen`: it lifts all the holders, and puts back those that can stay, the costliest first."""
        cluster, needed = self._cluster, list[Victim]()
        others = sorted((each for each in holders if each not in chosen), key=attrgetter("harm"), reverse=True)
        with cluster.without([id for victim in (*chosen, *others) for id in victim.occupants]):
            if not is_gone():
                return None
            for victim in others:
                for id in victim.occupants:
                    cluster.restore(id)
                if not is_gone():
                    needed.append(victim)
                    for id in victim.occupants:
                        cluster.lift(id)
        return chosen + needed[::-1]

    def _of_peers(self, refusing: kernel.Filter, row: int, key: Hashable) -> Obstacle | None:
        """The pods that the filter counts. None if it does not count pods, as a policy or a volume limit does not."""
        column, rows = refusing.culprits(row)
        if column is None or refusing.reason.help == "nodes":
            return None
        if (shares := self._blamed.get((key, *rows))) is None:
            shares = self._blamed[key, *rows] = {}
            for each in rows:
                for id in list(self._cluster.node_occupants.members(self._cluster.table.names[each])):
                    if victim := self._victims.of(id):
                        before = column[each]
                        with self._cluster.without([id]):
                            if column[each] < before:
                                shares[victim] = shares.get(victim, 0) + before - column[each]
        # For spread, one eviction may be enough. If it is not, the filter will refuse the node again.
        return Obstacle(1 if isinstance(refusing, kernel.Skewed) else sum(column[each] for each in rows), shares)


def unavoidable(obstacles: list[Obstacle]) -> list[Victim] | None:
    """The victims without whom the others would not free enough. None if not even all of them would."""
    found: dict[Victim, None] = {}
    for amount, shares, _ in obstacles:
        if (slack := sum(shares.values()) - amount) < 0:
            return None
        found |= {victim: None for victim, share in shares.items() if share > slack}
    return list(found)


def _after(obstacles: list[Obstacle], victims: list[Victim]) -> list[Obstacle]:
    gone = set(victims)
    return [
        Obstacle(
            amount - sum(share for victim, share in shares.items() if victim in gone),
            {victim: share for victim, share in shares.items() if victim not in gone},
        )
        for amount, shares, _ in obstacles
    ]


def _harm_needed(obstacle: Obstacle, harm: Callable[[Victim], tuple[object, ...]]) -> tuple[object, ...]:
    """The least harm that the worst victim can do, in any set that removes the obstacle."""
    left = obstacle.amount
    for victim in sorted(obstacle.shares, key=harm):
        if (left := left - obstacle.shares[victim]) <= 0:
            break
    return harm(victim)


def _gain(victim: Victim, obstacles: list[Obstacle]) -> float:
    return sum(min(shares.get(victim, 0) / amount, 1) for amount, shares, _ in obstacles)


def _shares(present: list[tuple[Victim, Shape]], resource: str) -> dict[Victim, float]:
    shares: dict[Victim, float] = {}
    for victim, shape in present:
        if amount := request_of(shape, resource):
            shares[victim] = shares.get(victim, 0) + amount
    return shares
