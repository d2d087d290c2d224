"""Whose turn it is among the ClusterQueues of one cohort tree, as in the flavor assigner's cycle."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import takewhile

from moorage.query.estimates.admitting import Admitter
from moorage.query.estimates.backlogs import Backlog, Waiting
from moorage.query.estimates.demands import Option
from moorage.query.estimates.future import Future
from moorage.quota.cohort_tree import Queue, Trial
from moorage.quota.flavors.search import PlanDraft
from moorage.quota.preemption.base import may_preempt_for, preempts
from moorage.quota.strict_heads import Kept, kept_by
from moorage.quota.tenant_order import Head, TenantSorter

# The backlog whose current workload is to be tried, and the quota that blocked StrictFIFO heads keep from it.
Turn = tuple[Backlog, Waiting, Kept]
_EFFORT_OF_HEAD = 8


def turns(future: Future, admitter: Admitter, backlogs: list[Backlog]) -> Iterator[Turn]:
    """Before it asks for the next turn, the caller must move the backlog on."""
    for backlog in backlogs:
        backlog.rewind()
    if len(backlogs) == 1:
        while backlog.current:
            yield backlog, backlog.current, {}
        return
    state, queueing = future.present.empty.state, future.present.empty.settings.queueing
    sorter = TenantSorter(state.policies, queueing, future.last_turn)
    by_queue = {backlog.queue: backlog for backlog in backlogs}
    by_policy = backlogs[0].queue.tree.orders_tenants or queueing.tenant_order is not None
    blocked: list[Head] = []
    while backlogs := [backlog for backlog in backlogs if backlog.current]:
        heads = []
        for backlog in backlogs:
            # A head with no plan takes no quota, so the next workload of its queue joins this round instead.
            while (waiting := backlog.current) and not (options := admitter.options(backlog, waiting)):
                if preempts(backlog.queue) and not _lacks_victims(future, admitter, backlog, waiting):
                    options = waiting.demand.smallest
                    break
                yield backlog, waiting, {}
                blocked += _keeping(future, backlog, waiting)
            if waiting:
                heads.append(_head(backlog, waiting, options[0]))
        future.nodes.effort += _EFFORT_OF_HEAD * len(heads)
        firsts = {head.workload.id for head in heads}
        # As in the flavor assigner, a tenantOrder policy is asked again after each pick. A coarse playout saves that.
        one_pick = by_policy and future.nodes.is_exact
        for backlog, waiting, kept in _round(sorter, heads, blocked, by_queue, one_pick=one_pick) if heads else ():
            if blocked and waiting.workload.id not in firsts:
                # It has the turn of one that did not start, but may come after blocked heads that that one preceded.
                option = (admitter.options(backlog, waiting) or waiting.demand.smallest)[0]
                future.nodes.effort += _EFFORT_OF_HEAD * len(blocked)
                yield backlog, waiting, _kept_from(_head(backlog, waiting, option), sorter, blocked)
            else:
                yield backlog, waiting, kept
            blocked += _keeping(future, backlog, waiting)


def _round(
    sorter: TenantSorter, heads: list[Head], blocked: list[Head], backlogs: dict[Queue, Backlog], *, one_pick: bool
) -> Iterator[Turn]:
    """Quota goes in the order of tenants. Those that get it then get nodes in the scorers' order."""
    kept: Kept = {}
    heap = []
    with Trial(heads[0].queue.tree) as trial:
        for index, head in enumerate(sorter.order(heads + blocked)):
            queue, workload, draft = head
            if (backlog := backlogs[queue]).current is None:
                kept = kept | {queue.name: kept_by(head)}
            elif queue.fits(draft.usage):
                trial.add(queue, draft.usage)
                heap.append((0, workload.node_order, backlog, kept))
            else:
                heap.append((1 + index, workload.node_order, backlog, kept))
            if one_pick and heap:
                sorter.rounds[queue.name] += 1
                break
    heapify(heap)
    while heap:
        rank, _, backlog, kept = heappop(heap)
        passed = backlog.passed
        assert backlog.current
        yield backlog, backlog.current, kept
        if backlog.current and backlog.passed > passed:
            # It did not start, so its queue has not had its turn.
            heappush(heap, (rank, backlog.current.workload.node_order, backlog, kept))


def _kept_from(head: Head, sorter: TenantSorter, blocked: list[Head]) -> Kept:
    ahead = takewhile(lambda each: each.queue is not head.queue, sorter.order([head, *blocked]))
    return {each.queue.name: kept_by(each) for each in ahead}


def _lacks_victims(future: Future, admitter: Admitter, backlog: Backlog, waiting: Waiting) -> bool:
    """Asked only of a StrictFIFO head, which then keeps quota from this very round. A coarse playout does not ask."""
    return backlog.is_strict and future.nodes.is_exact and not admitter.can_get_quota(backlog, waiting)


def _head(backlog: Backlog, waiting: Waiting, option: Option) -> Head:
    return Head(backlog.queue, waiting.workload, PlanDraft((), (), option.usage, backlog.queue.level(option.usage)))


def _keeping(future: Future, backlog: Backlog, tried: Waiting) -> list[Head]:
    """The workload, if it now blocks a StrictFIFO queue for want of quota that it could preempt for."""
    if not backlog.is_strict or backlog.current or backlog.heads[backlog.passed : backlog.passed + 1] != [tried]:
        return []
    option, queueing = tried.demand.options[0], future.present.empty.settings.queueing
    short = backlog.queue.short_of(option.usage)
    keeps = short and all(may_preempt_for(queueing, backlog.queue, key, option.usage[key]) for key in short)
    return [_head(backlog, tried, option)] if keeps else []
