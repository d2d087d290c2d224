"""The arithmetic of a cohort tree, whose leaves are ClusterQueues and whose inner nodes are cohorts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import cached_property
from itertools import takewhile
from math import inf
from typing import NamedTuple, Self

from sortedcontainers import SortedList

from moorage.model.quantity import amount, parse_quantity
from moorage.model.queues import ClusterQueueSpec, CohortSpec

# A flavor and a resource.
Key = tuple[str, str]
# Amounts by flavor and resource. Zero amounts are left out.
Usage = dict[Key, int]


class ChargeState(Enum):
    # Counted in memory, and not yet on the log.
    ASSUMED = auto()
    ADMITTED = auto()
    # Evicted, or the victim of an assumed plan. It stays charged until its pods have left.
    EVICTING = auto()
    # Evicted, but its pods are overdue. It stays charged, and nobody can count on its quota.
    STUCK = auto()


class Charged(NamedTuple):
    """A workload as quota sees it. These sort in the default victim order: lowest priority, then latest admitted."""

    priority: int
    negated_admitted_at: float
    id: str
    queue: str
    queued_at: float
    usage: Usage
    # How often it has been preempted.
    preemptions: int
    state: ChargeState
    # True for a reservation, whose quota is promised but not in use yet.
    reserved: bool = False
    # The lowest among its pods.
    pod_priority: int = 0


class FairShare(NamedTuple):
    """How much a node borrows, for its weight. Lower is more deserving."""

    # Infinite for a node that borrows with a weight of 0.
    weighted: float
    # For such a node, the share before weighting, so that two of them still compare. 0 for all others.
    zero_weight: float = 0.0


class Pool:
    """The quota and usage of one resource of one flavor, at one ClusterQueue or cohort."""

    __slots__ = ("borrowing_limit", "height", "parent", "potential", "quota", "used", "withheld")

    def __init__(self, node: "Node", key: Key) -> None:
        self.parent: Pool | None = node.parent.pools[key] if node.parent else None
        self.height = node.height
        # The node's nominal quota plus what its children lend it. A lendingLimit keeps the part `withheld` from being
        # lent on to the parent.
        self.quota = node.quota.get(key, 0)
        self.withheld = node.withheld.get(key, 0)
        self.borrowing_limit = node.borrowing_limits.get(key)
        # At a cohort, this counts only what each child uses beyond the part that the child withholds.
        self.used = 0
        # What would be available if nothing were in use.
        self.potential: int = self.withheld + self.parent.potential if self.parent else self.quota
        if self.borrowing_limit is not None:
            self.potential = min(self.potential, self.quota + self.borrowing_limit)

    def add(self, value: int) -> None:
        """Adds usage here and at each ancestor. Only usage beyond the withheld quota reaches the parent."""
        pool: Pool | None = self
        while pool and value:
            beyond = pool.used - pool.withheld
            pool.used += value
            if pool.withheld:
                value = max(0, beyond + value) - max(0, beyond)
            pool = pool.parent

    def available(self) -> int:
        """How much more can be used here, borrowing included.

        This is negative if quota has been lowered below usage, or while a preemptor is charged on top of its victims.
        """
        if self.parent is None:
            return self.quota - self.used
        available = self.parent.available()
        if self.withheld > self.used:
            available += self.withheld - self.used
        if self.borrowing_limit is None:
            return available
        return min(available, self.quota + self.borrowing_limit - self.used)

    def lender(self, value: int) -> "Pool":
        """The nearest pool, from this one up, whose own quota has room for `value` more. The root's if none has."""
        pool = self
        while pool.parent and pool.used + value > pool.quota:
            value = pool.passed_up(value)
            pool = pool.parent
        return pool

    def owed(self) -> int:
        """The most that fits in the unused quota here, or in a cohort above other than the root."""
        pool, most, withheld = self, 0, 0
        while pool.parent:
            most = max(most, withheld + max(pool.quota - pool.used, 0))
            withheld += max(pool.withheld - pool.used, 0)
            pool = pool.parent
        return most

    def passed_up(self, value: int) -> int:
        """How much of `value` more usage would count at the parent."""
        return max(0, value - max(0, self.withheld - self.used))


class _Pools(dict[Key, Pool]):
    """Makes pools on first use. Usage of a flavor that a queue no longer lists thus gets a pool with no quota."""

    def __init__(self, node: "Node") -> None:
        self._node = node

    def __missing__(self, key: Key) -> Pool:
        pool = self[key] = Pool(self._node, key)
        return pool


class Node:
    """A cohort, or the base of a ClusterQueue. A node adds up its children's quota, so they must be built first."""

    # The nodes of its tree whose usage may have changed since the tree last looked.
    moved: dict["Node", None]

    def __init__(self, name: str, spec: CohortSpec | ClusterQueueSpec, children: Iterable["Node"] = ()) -> None:
        self.name = name
        self.parent: Node | None = None
        self.children = list(children)
        self.height: int = max((child.height + 1 for child in self.children), default=0)
        self.weight = float(parse_quantity(spec.fair_sharing.weight))
        self.tenant_order = spec.policies.tenant_order if isinstance(spec, CohortSpec) else None
        self.pools = _Pools(self)
        self.quota: dict[Key, int] = {}
        self.borrowing_limits: dict[Key, int] = {}
        self.withheld: dict[Key, int] = {}
        for child in self.children:
            child.parent = self
            for key, quota in child.quota.items():
                self.quota[key] = self.quota.get(key, 0) + quota - child.withheld.get(key, 0)
        for flavor in (flavor for group in spec.resource_groups for flavor in group.flavors):
            for each in flavor.resources:
                key = flavor.name, each.name
                self.quota[key] = self.quota.get(key, 0) + amount(each.name, each.nominal_quota)
                if each.borrowing_limit is not None:
                    self.borrowing_limits[key] = amount(each.name, each.borrowing_limit)
                if each.lending_limit is not None:
                    self.withheld[key] = max(0, self.quota[key] - amount(each.name, each.lending_limit))

    @cached_property
    def path(self) -> list["Node"]:
        """This node, then its ancestors up to the root."""
        return [self, *self.parent.path] if self.parent else [self]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def add(self, usage: Usage, sign: int = 1) -> None:
        pools, self.moved[self] = self.pools, None
        for key, value in usage.items():
            pools[key].add(sign * value)

    def borrows(self, keys: Iterable[Key]) -> bool:
        return any((pool := self.pools[key]).used > pool.quota for key in keys)

    def within_nominal(self, usage: Usage) -> bool:
        return all((pool := self.pools[key]).used + value <= pool.quota for key, value in usage.items())

    def share(self) -> FairShare:
        """Kueue's dominant resource share, in thousandths.

        For each resource, divide what the node borrows by what its parent could lend. The share is the largest of these
        ratios, divided by the node's weight.
        """
        if self.parent is None:
            return FairShare(0.0)
        borrowed: dict[str, int] = {}
        for (_, resource), pool in self.pools.items():
            if pool.used > pool.quota:
                borrowed[resource] = borrowed.get(resource, 0) + pool.used - pool.quota
        lendable = self.parent.lendable
        ratio = max((value * 1000 / lendable[name] for name, value in borrowed.items() if name in lendable), default=0)
        return FairShare(ratio / self.weight) if self.weight else FairShare(inf if ratio else 0.0, ratio)

    @cached_property
    def lendable(self) -> dict[str, int]:
        """The most that this cohort could lend of each resource, summed over all flavors."""
        lendable: dict[str, int] = {}
        for key in self.path[-1].quota:
            if potential := self.pools[key].potential:
                lendable[key[1]] = lendable.get(key[1], 0) + potential
        return lendable


class Queue(Node):
    tree: "Tree"

    def __init__(self, name: str, spec: ClusterQueueSpec, evictable: list[Charged]) -> None:
        super().__init__(name, spec)
        self.spec = spec
        # The admitted workloads that are not being evicted, in the default victim order.
        self.evictable = evictable

    def fits(self, usage: Usage) -> bool:
        return all(value <= self.pools[key].available() for key, value in usage.items())

    def short_of(self, usage: Usage) -> list[Key]:
        return [key for key, value in usage.items() if value > self.pools[key].available()]

    def level(self, usage: Usage) -> int:
        """The borrowing level of `usage`: the height of the highest cohort that must lend, or 0 if none must."""
        return max((self.pools[key].lender(value).height for key, value in usage.items()), default=0)


class Tree:
    def __init__(self, root: Node, cycle: str = "") -> None:
        self.root = root
        # If not empty, names a cohort that is its own ancestor. Each queue below such a cohort is a tree of its own,
        # and admits nothing.
        self.cycle = cycle
        self.queues = {node.name: node for node in root.walk() if isinstance(node, Queue)}
        # The StrictFIFO queues in a cohort. The blocked head of one can keep quota from other queues.
        self.strict = [name for name, q in self.queues.items() if q.parent and q.spec.queueing_strategy == "StrictFIFO"]
        self.orders_tenants = any(node.tenant_order for node in root.walk())
        # The workloads that are being evicted. They stay charged until their pods have left.
        self.evicting: dict[str, Charged] = {}
        # Their total by queue, and that of the reservations that are not being evicted. There may be thousands of each.
        self.evicting_usage = defaultdict[str, Counter[Key]](Counter)
        self._reserved_usage = defaultdict[str, Counter[Key]](Counter)
        # Whether a policy has a say in the order of any queue's victims, and whether any quota is withheld.
        self.orders_victims = any(q.spec.policies.victim_order or q.spec.shares_by_usage for q in self.queues.values())
        self._withholds = any(node.withheld for node in root.walk())
        # The indexes below save preemption from visiting every queue. Each is updated only when it is asked for.
        self._moved: dict[Node, None] = dict.fromkeys(self.queues.values())
        self._borrowers: dict[Queue, None] = {}
        # Each node's weighted share, the nodes for which that may be outdated, and each cohort's children by share.
        self._shares: dict[Node, float] = {}
        self._reshared: dict[Node, None] = {}
        self._by_share: dict[Node, SortedList[tuple[float, str, bool, Node]]] = defaultdict(SortedList)
        self._evictable: SortedList[Charged] | None = None
        # How many evictable workloads use each set of flavors and resources.
        self._uses = Counter[tuple[Key, ...]]()
        for node in root.walk():
            node.moved = self._moved
        for queue in self.queues.values():
            queue.tree = self

    def borrowers(self) -> dict[Queue, None]:
        """The queues that borrow anything, in a dictionary of the caller's own and in no order."""
        self._catch_up()
        return self._borrowers.copy()

    def evictable(self) -> Iterable[Charged]:
        """The evictable workloads of all the queues, in the default victim order."""
        if self._evictable is None:
            self._evictable = SortedList(each for queue in self.queues.values() for each in queue.evictable)
        return self._evictable

    def outranked(self, cohort: Node, share: float) -> Iterator[Node]:
        """The children from which fair sharing might let one of this weighted share take, the highest share first."""
        self._catch_up()
        for node in self._reshared:
            old, new = self._shares.get(node), node.share().weighted
            if new != old and node.parent:
                order, self._shares[node] = self._by_share[node.parent], new
                order.discard((old or 0.0, node.name, isinstance(node, Queue), node))
                order.add((new, node.name, isinstance(node, Queue), node))
        self._reshared.clear()
        # Between equal shares, only a victim whose going leaves its side's share as it is may be evicted.
        return (
            node
            for _, _, _, node in takewhile(
                lambda each: each[0] > share or (each[0] == share and (share == inf or self._may_keep_a_share())),
                reversed(self._by_share[cohort]),
            )
        )

    def _may_keep_a_share(self) -> bool:
        used = {key for key, pool in self.root.pools.items() if pool.used}
        return self._withholds or not all(map(used.issubset, self._uses))

    def _catch_up(self) -> None:
        for node in self._moved:
            if isinstance(node, Queue) and node.borrows(node.pools):
                self._borrowers[node] = None
            elif isinstance(node, Queue):
                self._borrowers.pop(node, None)
            self._reshared.update(dict.fromkeys(node.path))
        self._moved.clear()

    def count(self, charged: Charged, sign: int) -> None:
        """Charges a workload (`sign` 1) or discharges it (-1)."""
        self.queues[charged.queue].add(charged.usage, sign)
        if charged.state is ChargeState.ADMITTED:
            self._uses[keys := tuple(charged.usage)] += sign
            if not self._uses[keys]:
                del self._uses[keys]
            if self._evictable is not None:
                (self._evictable.add if sign > 0 else self._evictable.remove)(charged)
        evicting = charged.state is ChargeState.EVICTING
        if evicting and sign > 0:
            self.evicting[charged.id] = charged
        elif evicting:
            del self.evicting[charged.id]
        if evicting or charged.reserved:
            totals = self.evicting_usage if evicting else self._reserved_usage
            totals[charged.queue] += Counter({key: sign * value for key, value in charged.usage.items()})
            if not totals[charged.queue]:
                del totals[charged.queue]

    def settled(self) -> "Trial":
        """The usage once every workload that is being evicted has left, for a `with`."""
        return self._without(self.evicting_usage)

    def in_use(self) -> "Trial":
        """The usage of the workloads that have started, for a `with`."""
        return self._without(self._reserved_usage)

    def _without(self, totals: Mapping[str, Usage]) -> "Trial":
        trial = Trial(self)
        for name, usage in totals.items():
            trial.add(self.queues[name], dict(usage), -1)
        return trial


class Trial:
    """Temporary changes to a tree's usage, undone at the end of a `with`. Workloads in `without` are removed."""

    def __init__(self, tree: Tree, without: Iterable[Charged] = ()) -> None:
        self._queues = tree.queues
        self._added: list[tuple[Queue, Usage, int]] = []
        # The workloads that have been removed, in the order of their removal.
        self.gone: dict[str, Charged] = {}
        for charged in without:
            self.remove(charged)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for queue, usage, sign in self._added:
            queue.add(usage, -sign)
        for charged in self.gone.values():
            self._queues[charged.queue].add(charged.usage)

    def add(self, queue: Queue, usage: Usage, times: int = 1) -> None:
        queue.add(usage, times)
        self._added.append((queue, usage, times))

    def remove(self, charged: Charged) -> None:
        self._queues[charged.queue].add(charged.usage, -1)
        self.gone[charged.id] = charged

    def restore(self, charged: Charged) -> None:
        self._queues[charged.queue].add(charged.usage)
        del self.gone[charged.id]
