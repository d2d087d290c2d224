"""The least that a family of sleeping workloads must get from outside its own queue."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from moorage.model.queueing import Queueing
from moorage.quota.cohort_tree import Key, Queue
from moorage.quota.flavors.eligibility import inactive, total_of
from moorage.quota.preemption.base import preemptible, reclaims
from moorage.quota.preemption.givers import borrows_by_priority
from moorage.state.fold import State
from moorage.state.needs import mismatch
from moorage.state.pending_workload import PendingWorkload
from moorage.state.waking.family import MAX_CHOICES, Family, Nodes, Traits

# A family, or a cohort, is summed up in so many parts. One would pass for as small as its smallest in every resource,
# and as early as its earliest.
CELLS = 8


class Kind(NamedTuple):
    """Wants of the same kind can be compared by their amounts alone."""

    # For each choice of flavors, the flavor of each resource that has quota.
    choices: tuple[tuple[Key, ...], ...] = ((),)
    # Whether the quota may be taken from other queues.
    reclaims: bool = False
    # The nodes that must have room, if that is known.
    nodes: Nodes | None = None


class Want(NamedTuple):
    """Stands for some workloads of similar sizes."""

    kind: Kind
    # The earliest of them in the default order.
    senior: PendingWorkload
    # The least that they need of each resource of a choice.
    quota: tuple[int, ...] = ()
    # The least that one pod needs of each counted resource, and then the pod count.
    room: tuple[int, ...] = ()


def wants_of(state: State, queueing: Queueing, home: Queue, family: Family) -> Iterator[Want]:
    """Call it with the evictions that are under way taken out of the tree.

    A want of no quota has its queue called always. That is for work of which too little is known.
    """
    traits, cells = family.traits, family.index.cells(CELLS)
    is_known = not (
        traits.held_back or inactive(state, home) or (reclaims(home) and borrows_by_priority(queueing, home))
    )
    flavors, choices = _choices(state, home, traits, cells[0].senior) if is_known else ((), ())
    # Victims would give room as well, and on nodes that differ from queue to queue.
    nodes = family.nodes(flavors) if choices and not reclaims(home) else None
    for least, senior, _ in cells:
        freed = total_of(victim.usage for victim in preemptible(senior, home, home))
        if not choices or (freed and queueing.fair_sharing and reclaims(home)):
            yield Want(Kind(), senior)
            continue
        amounts = dict(zip(traits.charged, least, strict=False))
        lacking = (amounts[keys[0][1]] - max(freed.get(key, 0) for key in keys) for keys in zip(*choices, strict=True))
        kind = Kind(choices, reclaims(home), None if freed else nodes)
        yield Want(
            kind, senior, tuple(max(each, 0) for each in lacking), least[len(amounts) : -1] if kind.nodes else ()
        )


def _choices(
    state: State, home: Queue, traits: Traits, example: PendingWorkload
) -> tuple[tuple[tuple[str, ...], ...], tuple[tuple[Key, ...], ...]]:
    """Each choice of flavors, by resource group and then by resource. There are none if they are too many to test."""
    groups = [
        [
            (flavor.name, resources)
            for flavor in group.flavors
            if flavor.name not in traits.over_budget
            and (traits.several_pod_sets or not mismatch(state.flavors[flavor.name].spec, example.shape))
        ]
        for group in home.spec.resource_groups
        if (resources := sorted(set(traits.charged).intersection(group.covered_resources)))
    ]
    found = list(product(*groups)) if prod(map(len, groups)) <= (1 if traits.several_pod_sets else MAX_CHOICES) else []
    by_resource = (tuple((name, each) for name, resources in choice for each in resources) for choice in found)
    return tuple(tuple(name for name, _ in choice) for choice in found), tuple(by_resource)
