"""Which tenant goes first, among the heads of the queues in one cohort tree."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from moorage.quota.cohort_tree import FairShare, Node, Queue, Trial, Usage
from moorage.quota.flavors.search import PlanDraft
from moorage.state.pending.workload import DefaultSortKey, PendingWorkload


class Head(NamedTuple):
    queue: Queue
    workload: PendingWorkload
    # Its first choice.
    draft: PlanDraft


def tenant_order(heads: Sequence[Head], fair: bool) -> Iterator[Head]:
    """Under fair sharing, what the caller charges for one head counts towards the choice of the next."""
    if not fair or len(heads) < 2:
        return iter(sorted(heads, key=lambda head: (head.draft.level, head.workload.default_order)))
    return _knockout(heads, depth=1)


def _knockout(heads: Sequence[Head], depth: int) -> Iterator[Head]:
    """Merges the winners of each child of the cohort that the heads share. A pick moves only its own child's share."""
    children: dict[Node, list[Head]] = {}
    for head in heads:
        children.setdefault(head.queue.path[-1 - depth], []).append(head)
    heap: list[tuple[tuple[bool, FairShare, DefaultSortKey], Head, Node, Iterator[Head]]] = []

    def enter(child: Node, winners: Iterator[Head]) -> None:
        if head := next(winners, None):
            heappush(heap, (_standing(child, head), head, child, winners))

    for child, members in children.items():
        enter(child, iter(members) if isinstance(child, Queue) else _knockout(members, depth + 1))
    while heap:
        _, head, child, winners = heappop(heap)
        yield head
        enter(child, winners)


def _standing(node: Node, head: Head) -> tuple[bool, FairShare, DefaultSortKey]:
    with Trial(head.queue.tree) as trial:
        trial.add(head.queue, head.draft.usage)
        return node.borrows(head.draft.usage), node.share(), head.workload.default_order


def quota_kept_by(head: Head) -> Usage:
    """The quota that a StrictFIFO head keeps from those after it, while it waits for a flavor with no victims."""
    if head.queue.spec.preemption.reclaim_within_cohort == "Any":
        # It can always take its quota back.
        return {}
    kept = {}
    for key, value in head.draft.usage.items():
        pool = head.queue.pools[key]
        limit = pool.borrowing_limit if head.draft.level else 0
        kept[key] = value if limit is None else min(value, pool.quota + limit - pool.used)
    return {key: value for key, value in kept.items() if value > 0}
