"""Refused workloads that differ only in size and order, and the test of whether one of them could start now.

The test never says no to a workload that could start. It may say yes to one that cannot, which costs one more refusal.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from math import inf, prod
from operator import le
from typing import NamedTuple, Protocol

from moorage.events.decisions import Refusal
from moorage.events.devices import cost_in, shared_costs
from moorage.model.selectors import NodeSelector, Selector, having
from moorage.model.taints import CORDON, Toleration, tolerated
from moorage.state.fold import State
from moorage.state.outlook import Outlook
from moorage.state.pending_workload import PendingWorkload
from moorage.state.refusals.tracker import selects
from moorage.state.waking.node_room import NodeRoom, Room, Spaces
from moorage.state.waking.size_index import Entry, Fits, Size, SizeIndex

# With more choices of flavors than this, nodes are not tested.
MAX_CHOICES = 16
# Work with no limit is sorted as if it lasted this many seconds.
_FOR_EVER = 10**10
# The ids of the reservations that a workload must keep off.
Binding = tuple[str, ...]
# By flavor and resource.
Usage = dict[tuple[str, str], int]
# Gives the first workload of a ClusterQueue that is ready, or would be due if the queue were called.
HeadOf = Callable[[str], PendingWorkload | None]


class _Way(NamedTuple):
    """One choice of flavors under one Limit."""

    # The most quota of each charged resource.
    most: list[float]
    # The flavor of each resource that has quota. None if it is not known.
    flavors: dict[str, str] | None
    evicts: bool
    # The room on nodes, unless that is no limit.
    spaces: Callable[[Binding], Spaces] | None = None


class Limit(NamedTuple):
    """The most quota that a workload could have by one way of getting it, such as borrowing or reclaiming."""

    # For each resource group that it needs, and each flavor that it may have there, the amount of each resource.
    groups: Sequence[dict[str, dict[str, int]]]
    # Every workload that it might evict in that way.
    victims: Sequence[str] = ()


class Crowd(Protocol):
    """A cohort tree with so many queues that only those which could get a turn are looked at."""

    def changed(self, cluster_queue: str) -> None:
        """Call this when a queue's admissions or its families have changed."""

    def call(self, families: Callable[[str], Iterable["Family"]], awake: Iterable[str], head_of: HeadOf) -> list[str]:
        """The queues whose families may have a workload due. `awake` are those that have a ready workload."""


class Quota(Protocol):
    def crowd(self, cluster_queue: str) -> Crowd | None:
        """For the queue's tree, if that is large. It is of no use once any queue, cohort or flavor has been edited."""

    def limit(self, workload: PendingWorkload) -> Limit:
        """With victims only in its own queue. It is the same for any size, and no lower for work that is earlier."""

    def may_reclaim(self, workload: PendingWorkload, usage: Usage | None) -> bool:
        """False if it could evict nothing of another queue for this usage, nor for more. None stands for any usage."""

    def limit_by_reclaiming(self, workload: PendingWorkload, enough: Usage | None) -> Limit | None:
        """With victims in other queues too, if there are any. No more of those are counted than `enough` needs."""

    def rank(self, workload: PendingWorkload) -> object:
        """A value that the workloads of a family share if their limits are the same. None if they never evict."""

    def binding(
        self, outlook: Outlook, workload: PendingWorkload, usage: Usage, lasts: int, evicts: bool
    ) -> Binding | None:
        """The reservations that surely bind the workload. None if it would surely take quota that one of them needs."""


class Traits(NamedTuple):
    """What the workloads of a family have in common."""

    # None for pods in no queue.
    cluster_queue: str | None
    ordered_local_queue: str
    # How often they have been preempted, and if ever, their pod priority. Both can limit whom they may evict.
    preemptions: tuple[int, int]
    # The resources that it is charged for, and those that nodes must have. There are none of the latter unless nodes
    # refused it.
    charged: tuple[str, ...]
    counted: tuple[str, ...]
    several_pod_sets: bool
    # Whether only a reservation was in their way.
    held_back: bool
    # Its pods may evict pods of a lower priority than this.
    evicts_below: float
    node_selector: Selector
    node_affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...]
    # The flavors that a budget keeps it from. The binder clears its refusal when that changes.
    over_budget: tuple[str, ...]


class Nodes(NamedTuple):
    """The nodes that a family could use, and the resources that it needs there. Equal for families that are alike."""

    state: State
    room: NodeRoom
    counted: tuple[str, ...]
    selector: Selector
    affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...]
    # Each choice of flavors.
    choices: tuple[tuple[str, ...], ...]

    def spaces(self, least: Sequence[int]) -> Spaces:
        tests = [_suiting(self.state, self.selector, self.affinity, self.tolerations, each) for each in self.choices]
        needs = dict(zip(self.counted, least, strict=True))
        return Spaces(self.room.spaces(needs, lambda node: any(suits(node) for suits in tests), {}))


def classify(workload: PendingWorkload, refusal: Refusal) -> tuple[Traits, Entry]:
    """A size has the total of each charged resource, then each counted resource for one pod, then the pod count.

    Last come the seconds that the workload lasts, if a reservation held it back.
    """
    shape, pod_sets, queued = workload.shape, workload.pod_sets, workload.queued
    counts = [workload.min_count or each.size for each in pod_sets]
    charges = [each.shape.charge | {"pods": 1} for each in pod_sets] if queued else []
    charged = tuple(sorted({resource for charge in charges for resource in charge}))
    needs = shape.requests | {"pods": 1}
    counted = tuple(filter(needs.get, refusal.counted))
    totals = [sum(n * charge.get(each, 0) for n, charge in zip(counts, charges, strict=True)) for each in charged]
    for shared in (shared_costs(each.shape.resource_claims) for each in pod_sets if each.shape.resource_claims):
        totals = [total + cost_in(shared, each) for total, each in zip(totals, charged, strict=True)]
    size = (
        *totals,
        *(needs[each] for each in counted),
        counts[0],
        0 if refusal.held_back_at is None else int(min(workload.lasts, _FOR_EVER)),
    )
    traits = Traits(
        workload.cluster_queue if queued else None,
        workload.ordered_local_queue,
        (workload.preemptions, workload.pod_priority if workload.preemptions else 0),
        charged,
        counted,
        len(pod_sets) > 1,
        refusal.held_back_at is not None,
        shape.priority if shape.preempts and counted else -inf,
        shape.node_selector,
        shape.node_affinity.required,
        shape.tolerations,
        refusal.over_budget.flavors if refusal.over_budget else (),
    )
    return traits, Entry(workload.queue_order if queued else workload.node_order, size, workload)


class Family:
    def __init__(
        self, state: State, traits: Traits, quota: Quota | None, room: NodeRoom | None, outlook: Outlook
    ) -> None:
        self._outlook = outlook
        self.traits = traits
        self.index = SizeIndex()
        self._state = state
        self._quota = quota if traits.cluster_queue is not None else None
        self._room = room
        # Whether the test has ruled anything out for want of quota, or of room, since the last `reconsider`. If it has
        # not, more of that cannot help.
        self.lacks_quota = self.lacks_room = False

    def reconsider(self) -> None:
        self.index.reconsider()
        self.lacks_quota = self.lacks_room = False

    def could_use(self, node: str) -> bool:
        """False only if the node is of no use, whatever flavors are chosen."""
        known, traits = self._state.nodes.get(node), self.traits
        tolerations = traits.tolerations if traits.cluster_queue is None else (Toleration(operator="Exists"),)
        return known is not None and selects(traits.node_selector, traits.node_affinity, tolerations, known)

    def nodes(self, choices: Sequence[tuple[str, ...]]) -> Nodes | None:
        """For these choices of flavors, and with no workload evicted. None if room on nodes is no limit."""
        state, traits = self._state, self.traits
        if self._room is None or any(_is_autoscaled(state, each) for each in choices):
            return None
        terms = traits.node_selector, traits.node_affinity, traits.tolerations
        return Nodes(state, self._room, traits.counted, *terms, tuple(choices))

    def test(self, least: Size) -> Fits:
        """The test as of now, for sizes from `least` up. It is of no use once the State has changed."""
        quota, split = self._quota, len(self.traits.charged)
        ranks: dict[str, object] = {}
        # By rank: the ways with victims only in its own queue, and those with all that it might evict in others too.
        own: dict[object, list[_Way]] = {}
        reclaiming: dict[object, list[_Way]] = {}

        def ways(size: Size, workload: PendingWorkload) -> Iterator[_Way]:
            if workload.id not in ranks:
                ranks[workload.id] = quota.rank(workload) if quota else None
            if (rank := ranks[workload.id]) not in own:
                own[rank] = list(self._ways(quota.limit(workload) if quota else Limit(()), least))
            yield from own[rank]
            for way in own[rank] if quota and rank is not None else ():
                usage = self._usage(way, size)
                if not (quota and quota.may_reclaim(workload, usage)):
                    continue
                if usage is not None and not (self._room or self.traits.held_back):
                    # Only their quota matters, so a few victims may settle it.
                    yield from self._ways(quota.limit_by_reclaiming(workload, usage), least)
                    continue
                if rank not in reclaiming:
                    reclaiming[rank] = list(self._ways(quota.limit_by_reclaiming(workload, None), least))
                yield from reclaiming[rank]
                return

        def fits(size: Size, workload: PendingWorkload) -> bool:
            for way in ways(size, workload):
                binding = self._binding(way, size, workload) if all(map(le, size, way.most)) else None
                if binding is None:
                    self.lacks_quota = True
                elif way.spaces is None or way.spaces(binding).hold(size[-2], size[split:-2]):
                    return True
                else:
                    self.lacks_room = True
            return False

        return fits

    def _usage(self, way: _Way, size: Size) -> Usage | None:
        if way.flavors is None:
            return None
        amounts = zip(self.traits.charged, size, strict=False)
        return {(way.flavors[each], each): amount for each, amount in amounts if amount and each in way.flavors}

    def _binding(self, way: _Way, size: Size, workload: PendingWorkload) -> Binding | None:
        outlook = self._outlook
        if not (self.traits.held_back and outlook.reservations):
            return ()
        if self._quota is None:
            return tuple(each.id for each in outlook.overlapped(size[-1]) if not outlook.pod_outranks(workload, each))
        if (usage := self._usage(way, size)) is None:
            return ()
        return self._quota.binding(outlook, workload, usage, size[-1], way.evicts)

    def _ways(self, limit: Limit | None, least: Size) -> Iterator[_Way]:
        """One for each choice of flavors."""
        if limit is None:
            return
        if barred := self.traits.over_budget:
            groups = [{name: each for name, each in group.items() if name not in barred} for group in limit.groups]
            limit = limit._replace(groups=groups)
        traits, room, evicts = self.traits, self._room, bool(limit.victims)
        choices = prod(map(len, limit.groups))
        if (traits.several_pod_sets and choices > 1) or choices > MAX_CHOICES:
            # Each pod set may take another flavor, so all that is known is that the flavors must do together.
            yield _Way(self._most(amounts for group in limit.groups for amounts in group.values()), None, evicts)
            return
        cleared = room.without(limit.victims) if room else {}
        needs = dict(zip(traits.counted, least[len(traits.charged) : -2], strict=True))
        for choice in product(*limit.groups):
            amounts = [group[flavor] for group, flavor in zip(limit.groups, choice, strict=True)]
            flavors = {resource: flavor for each, flavor in zip(amounts, choice, strict=True) for resource in each}
            spaces = None
            if room and not _is_autoscaled(self._state, choice):
                suits = _suiting(self._state, traits.node_selector, traits.node_affinity, traits.tolerations, choice)
                spaces = cache(partial(self._spaces, room, needs, suits, cleared))
            yield _Way(self._most(amounts), flavors, evicts, spaces)

    def _spaces(
        self, room: NodeRoom, needs: dict[str, int], suits: Callable[[str], bool], cleared: Room, binding: Binding
    ) -> Spaces:
        return Spaces(
            room.spaces(needs, suits, room.less(cleared, self._outlook.kept(binding)) if binding else cleared)
        )

    def _most(self, flavors: Iterable[dict[str, int]]) -> list[float]:
        """The flavors' total of each charged resource. A queue need not cover `pods`, which then has no limit."""
        totals: dict[str, int] = {}
        for amounts in flavors:
            for resource, amount in amounts.items():
                totals[resource] = totals.get(resource, 0) + amount
        return [totals.get(resource, inf) for resource in self.traits.charged]


def _is_autoscaled(state: State, flavors: tuple[str, ...]) -> bool:
    return any(state.flavors[name].spec.autoscaled for name in flavors)


def _suiting(
    state: State,
    own: Selector,
    affinity: NodeSelector | None,
    tolerating: tuple[Toleration, ...],
    flavors: tuple[str, ...],
) -> Callable[[str], bool]:
    """Says which nodes pods with these terms can use, on these flavors."""
    nodes, specs = state.nodes, [state.flavors[name].spec for name in flavors]
    selector = own + having({k: v for spec in specs for k, v in spec.node_labels.items()})
    tolerations = tolerating + tuple(each for spec in specs for each in spec.tolerations)

    def suits(name: str) -> bool:
        cordoned = nodes[name].cordoned and not tolerated(CORDON, tolerations)
        return not cordoned and selects(selector, affinity, tolerations, nodes[name])

    return suits
